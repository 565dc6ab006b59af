"""The LangChain selector and the DSPy module, with the real packages."""

import pytest
from fake_server import FakeServer
from langchain_core.prompts import (
    ChatPromptTemplate,
    FewShotChatMessagePromptTemplate,
    FewShotPromptTemplate,
    PromptTemplate,
)

from rdes import RDESClassifier
from rdes.integrations.langchain import RDESExampleSelector


@pytest.fixture
def model():
    texts = ["refund {input} now", "I want my money", "parcel is late", "where is the parcel"]
    llm = "openai:never-asked"
    return RDESClassifier(llm, k=2, encoder=None).fit(texts, ["refund", "refund", "late", "late"])


def test_langchain_prompts_show_the_selection_with_its_braces_intact(model):
    chat = FewShotChatMessagePromptTemplate(
        example_selector=RDESExampleSelector(model),
        example_prompt=ChatPromptTemplate([("human", "{input}"), ("ai", "{output}")]),
        input_variables=["input"],
    )
    plain = FewShotPromptTemplate(
        example_selector=RDESExampleSelector(model, escape_braces=True),
        example_prompt=PromptTemplate.from_template("{input} -> {output}"),
        suffix="{input} ->",
        input_variables=["input"],
    )
    assert [message.content for message in chat.format_messages(input="refund")][2:] == ["refund {input} now", "refund"]
    assert plain.format(input="refund").endswith("refund {input} now -> refund\n\nrefund ->")


def test_langchain_can_add_an_example(model):
    selector = RDESExampleSelector(model, "question", "team")
    selector.add_example({"question": "reset my password", "team": "login"})
    assert selector.select_examples({"question": "password"})[-1] == {"question": "reset my password", "team": "login"}


def test_dspy_sends_each_inputs_own_demonstrations(model, monkeypatch, tmp_path):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("DSPY_CACHEDIR", str(tmp_path))
    import dspy

    from rdes.integrations.dspy import RDESPredict

    program = RDESPredict(model, "message -> team").deepcopy()
    with FakeServer(lambda prompt: "<team>late</team>") as server:
        program.set_lm(dspy.LM("openai/fake", model_type="chat", api_base=server.url, api_key="none", cache=False))
        assert program(message="my parcel").team == "late"
    turns = [message["content"] for message in server.bodies[0]["messages"]]
    shown = model.select("my parcel")[0].demonstrations
    assert len(turns) == 6
    assert all(one.text in turns[1 + 2 * i] and one.label in turns[2 + 2 * i] for i, one in enumerate(shown))
