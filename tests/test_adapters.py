"""The LangChain selector and the DSPy module, with the real packages."""

import asyncio
import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path
from typing import Literal

import pytest
from fake_server import FakeServer
from langchain_core.prompts import (
    ChatPromptTemplate,
    FewShotChatMessagePromptTemplate,
    FewShotPromptTemplate,
    FewShotPromptWithTemplates,
    PromptTemplate,
)
from pydantic import BaseModel
from scripted import SMALL_MODEL
from structured import POOL, WritingLLM

from rdes import RDESClassifier, RDESGenerator
from rdes.errors import InputError
from rdes.integrations.langchain import RDESExampleSelector

OPTIONS = {"llm": SMALL_MODEL, "k": 2, "encoder": None, "budget": 0}


@pytest.fixture
def model():
    texts = ["refund {input} now", "I want my money", "parcel is late", "where is the parcel"]
    return RDESClassifier(**OPTIONS).fit(texts, ["refund", "refund", "late", "late"])


@pytest.fixture(scope="module")
def generator():
    return RDESGenerator(**OPTIONS).fit(POOL.texts[:40], POOL.labels[:40])


def templates(selector):
    """Each kind of few-shot template. All give one text, apart from the names of a chat's roles."""
    one, shared = PromptTemplate.from_template("<{input}|{output}>"), {"example_selector": selector}
    shared["input_variables"] = ["input"]
    yield FewShotPromptTemplate(example_prompt=one, suffix="end", **shared)
    yield FewShotPromptTemplate(example_prompt=one, suffix="end", template_format="jinja2", **shared)
    for syntax in ("f-string", "mustache"):
        suffix = PromptTemplate.from_template("end")
        yield FewShotPromptWithTemplates(example_prompt=one, suffix=suffix, template_format=syntax, **shared)
    turns = ChatPromptTemplate([("human", "<{input}|{output}>")])
    yield ChatPromptTemplate([FewShotChatMessagePromptTemplate(example_prompt=turns, **shared), ("human", "end")])


@pytest.mark.parametrize("escape_braces", [False, True])
def test_every_langchain_template_shows_any_braces_as_they_are(escape_braces):
    rng = random.Random(0)
    pieces = ["{", "}", "{{", "}}", "{code}", "{input}", "{%", "{#", "{0}", '{"a": {"b": 1}}', " ", "x"]
    texts, outputs = ([f"w{row} {''.join(rng.choices(pieces, k=6))}." for row in range(8)] for _ in range(2))
    model = RDESGenerator(**OPTIONS).fit(texts, outputs)
    for text in texts:
        wanted = [f"<{one.input}|{one.output}>" for one in model.select(text)[0].demonstrations]
        assert wanted
        for template in templates(RDESExampleSelector(model, escape_braces=escape_braces)):
            for shown in (template.format(input=text), asyncio.run(template.aformat(input=text))):
                assert [line.removeprefix("Human: ") for line in shown.split("\n") if line] == [*wanted, "end"]


def test_a_direct_call_escapes_braces_only_when_asked(model):
    plain, escaping = RDESExampleSelector(model), RDESExampleSelector(model, escape_braces=True)
    assert plain.select_examples({"input": "refund"})[-1] == {"input": "refund {input} now", "output": "refund"}
    assert asyncio.run(plain.aselect_examples({"input": "refund"}))[-1]["input"] == "refund {input} now"
    assert escaping.select_examples({"input": "refund"})[-1]["input"] == "refund {{input}} now"


def test_langchain_can_add_an_example(model):
    selector = RDESExampleSelector(model, "question", "team")
    selector.add_example({"question": "reset my password", "team": "login"})
    assert selector.select_examples({"question": "password"})[-1] == {"question": "reset my password", "team": "login"}


@pytest.mark.parametrize("estimator", [RDESClassifier, RDESGenerator])
def test_concurrent_additions_all_survive(estimator):
    model = estimator(**OPTIONS).fit(["parcel is late", "I want my money"], ["late", "refund"])
    added = [f"{word} broke" for word in ("lamp", "desk", "sofa", "oven", "door", "roof", "sink", "bulb")]

    async def add_all(selector):
        await asyncio.gather(*(selector.aadd_example({"input": text, "output": "repair"}) for text in added))

    asyncio.run(add_all(RDESExampleSelector(model)))
    assert sorted(model.model_.pool.inputs) == sorted([*added, "parcel is late", "I want my money"])


def test_langchain_examples_may_have_several_keys_of_any_type():
    examples = [
        {"question": "count the orders", "tables": {"orders": ["id"]}, "sql": "SELECT COUNT(*) FROM orders", "rows": 1},
        {"question": "list the users", "tables": {"users": ["name"]}, "sql": "SELECT name\nFROM users", "rows": 9},
    ]
    keys = ["question", "tables"], ["sql", "rows"]
    selector = RDESExampleSelector.from_examples(examples[:1], RDESGenerator(**OPTIONS | {"k": 1}), *keys)
    selector.add_example(examples[1])
    one = PromptTemplate.from_template("{tables} {question}: {sql}")
    prompt = FewShotPromptTemplate(example_selector=selector, example_prompt=one, suffix="{question}:")

    assert selector.select_examples({"question": "all", "tables": {"users": ["name"]}, "other": 0}) == [examples[1]]
    assert prompt.format(question="count", tables={"orders": []}) == one.format(**examples[0]) + "\n\ncount:"
    with pytest.raises(InputError, match='The input has no "tables"'):
        selector.select_examples({"question": "all"})
    with pytest.raises(InputError, match='Example 0 has no "rows"'):
        selector.add_example({"question": "all", "tables": {}, "sql": "SELECT 1"})
    with pytest.raises(InputError, match="Use RDESGenerator"):
        RDESExampleSelector.from_examples(examples, RDESClassifier(**OPTIONS), *keys)


def test_langchain_keys_that_the_model_was_not_fitted_with_are_refused(model):
    with pytest.raises(InputError, match="not a JSON object with the keys subject, body"):
        RDESExampleSelector(model, ["subject", "body"]).select_examples({"subject": "refund", "body": "now"})


@pytest.fixture(scope="module")
def dspy(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        patch.setenv("DSPY_CACHEDIR", str(tmp_path_factory.mktemp("dspy")))
        import dspy

        yield dspy


@pytest.fixture
def RDESPredict(dspy):
    from rdes.integrations.dspy import RDESPredict

    return RDESPredict


@pytest.fixture
def server(dspy):
    """DSPy's LM. It gives those of `server.fields` that it is asked for."""

    def answer(_):
        asked = server.bodies[-1]["messages"][0]["content"]
        return "".join(f"<{name}>{value}</{name}>" for name, value in server.fields.items() if f"<{name}>" in asked)

    with FakeServer(answer) as server:
        server.fields = {"team": "late"}
        lm = dspy.LM("openai/fake", model_type="chat", api_base=server.url, api_key="none", cache=False)
        with dspy.context(lm=lm):
            yield server


def demo_turns(server):
    return [message["content"] for message in server.bodies[-1]["messages"][1:-1]]


def test_dspy_sends_each_inputs_own_demonstrations_also_when_awaited(model, RDESPredict, server):
    program = RDESPredict(model, "message -> team")
    assert program(message="my parcel").team == "late"
    turns, shown = demo_turns(server), model.select("my parcel")[0].demonstrations
    assert len(turns) == 4
    assert all(one.text in turns[2 * i] and one.label in turns[2 * i + 1] for i, one in enumerate(shown))

    assert asyncio.run(program.acall(message="my parcel")).team == "late"
    assert server.bodies[1]["messages"] == server.bodies[0]["messages"]
    with pytest.raises(InputError, match='The call has no "message"'):
        program(text="my parcel")


def test_plain_examples_fill_the_first_input_and_the_last_output(model, RDESPredict, server):
    server.fields = {"why": "It is slow.", "team": "late"}
    assert RDESPredict(model, "message, customer -> why, team")(message="late", customer="Ann").team == "late"
    assert "parcel is late" in demo_turns(server)[-2] and "<team>\nlate" in demo_turns(server)[-1]


class Item(BaseModel):
    name: str
    count: int


def test_typed_fields_reach_the_lm_exactly_as_dspys_own_demos_do(dspy, RDESPredict, server):
    class Order(dspy.Signature):
        message: str = dspy.InputField()
        basket: list[Item] = dspy.InputField()
        age: int = dspy.InputField()
        kind: Literal["add", "drop"] = dspy.OutputField()
        item: Item = dspy.OutputField()
        tags: list[str] = dspy.OutputField()

    def example(name, kind, count):
        item = Item(name=name, count=count)
        inputs = {"message": f'{kind} "{name}"\nplease', "basket": [item], "age": 30 + count}
        return dspy.Example(**inputs, kind=kind, item=item, tags=["é", name]).with_inputs(*inputs)

    trainset = [example("pears", "add", 1), example("soap", "drop", 2), example("rice", "add", 3)]
    program = RDESPredict.fit(Order, trainset, RDESGenerator(**OPTIONS | {"k": 1}))
    server.fields = {"kind": "drop", "item": '{"name": "soap", "count": 2}', "tags": '["soap"]'}
    inputs = dict(trainset[1].inputs()) | {"age": 50}

    assert program(**inputs).item == Item(name="soap", count=2)
    dspy.Predict(Order)(demos=[trainset[1]], **inputs)
    assert server.bodies[0]["messages"] == server.bodies[-1]["messages"]


@pytest.mark.parametrize(
    ("estimator", "kind", "values"),
    [
        (RDESClassifier, "Literal[1, 2]", [1, 2]),
        (RDESClassifier, "bool", [True, False]),
        (RDESGenerator, "int", [7, 8]),
        (RDESGenerator, "Literal['1', 'null']", ["1", "null"]),
        (RDESGenerator, "list[int]", [[1], [2, 3]]),
        (RDESGenerator, "Optional[str]", ["1.50", None]),
        (RDESGenerator, "dict[str, int]", [{"answer": 1}, {"answer": 2}]),
        (RDESGenerator, "dict[str, int]", [{"answer": 1, "sure": 0}, {"answer": 2}]),
    ],
)
def test_one_output_keeps_its_type_beside_a_reasoning_field(estimator, kind, values, RDESPredict):
    trainset = [{"text": text, "answer": value} for text, value in zip(["red apple", "blue sky"], values, strict=True)]
    program = RDESPredict.fit(f"text -> answer: {kind}", trainset, estimator(**OPTIONS | {"k": 1}), reasoning=True)
    for example in trainset:
        (demo,) = program.predict.selector.demos(program.predict.signature, {"text": example["text"]})
        assert repr(demo.toDict()) == repr(example)


@pytest.mark.parametrize("written", [{}, {"reasoning": "Two and two."}])
def test_reasoning_is_asked_for_as_in_chain_of_thought_and_shown_where_examples_have_it(
    written, dspy, RDESPredict, server
):
    example = dspy.Example(question="2 + 2", **written, answer=4)
    program = RDESPredict.fit("question -> answer: int", [example], RDESGenerator(**OPTIONS), reasoning=True)
    server.fields = {"plan": "Add.", "reasoning": "Add.", "answer": 5}

    prediction = program(question="2 + 3")
    dspy.ChainOfThought("question -> answer: int")(question="2 + 3", demos=[example])
    assert (prediction.reasoning, prediction.answer) == ("Add.", 5)
    assert server.bodies[0]["messages"] == server.bodies[-1]["messages"]


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("text -> action, city", "outputs action, city, and the model's outputs have the keys action, budget, city"),
        ("text -> action, budget, city, day, guest, time, price", "has the outputs action, .*, price"),
        ("text -> action: int, budget, city, day, guest, time", 'for "action", whose type is int'),
        ("text -> parse: list[str]", r'for "parse", whose type is list\[str\]'),
        ("count: int -> parse", 'for "count", whose type is int'),
    ],
)
def test_a_model_that_does_not_fit_the_signature_is_refused(signature, message, generator, RDESPredict):
    with pytest.raises(InputError, match=message):
        RDESPredict(generator, signature)


def test_labels_and_inputs_that_do_not_fit_the_signature_are_refused(model, RDESPredict):
    with pytest.raises(InputError, match="'refund' for \"team\""):
        RDESPredict(model, "text -> team: Literal['late', 'lost']")
    trainset = [{"subject": "late", "body": "my parcel", "team": "post"}, {"subject": "pay", "team": "money"}]
    model = RDESPredict.fit("subject, body -> team", trainset, model).model
    with pytest.raises(InputError, match="inputs subject, text, and the model's inputs have the keys body, subject"):
        RDESPredict(model, "subject, text -> team")


@pytest.mark.parametrize(
    ("trainset", "message"),
    [
        ([], "no examples"),
        ([{"text": "a", "count": 1}, {"text": "b"}], 'Example 1 has no "count"'),
        ([{"question": "a", "count": 1}], 'Example 0 has no "text"'),
        ([{"text": "a", "count": "many"}], "'many' for \"count\""),
        ([{"text": object(), "count": 1}], '"text" holds a value of the type object'),
    ],
)
def test_bad_examples_are_refused_before_fitting(trainset, message, RDESPredict):
    model = RDESGenerator(**OPTIONS)
    with pytest.raises(InputError, match=message):
        RDESPredict.fit("text -> count: int", trainset, model)
    assert not hasattr(model, "model_")


def test_optimisers_share_the_model_and_the_result_still_selects(model, dspy, RDESPredict, server):
    program = RDESPredict(model, "message -> team")
    program(message="my parcel")
    trainset = [dspy.Example(message="it is slow", team="late").with_inputs("message")]
    compiled = dspy.BootstrapFewShot(metric=lambda *_: True).compile(program, trainset=trainset)
    compiled(message="my parcel")

    assert compiled.model is program.deepcopy().model is program.reset_copy().model is model
    assert compiled.predict is not program.predict
    assert server.bodies[-1]["messages"] == server.bodies[0]["messages"]


LOADING = """
import sys, dspy
from rdes.integrations.dspy import RDESPredict

from_state = dspy.Module()
from_state.steps = [RDESPredict(None, "message -> team"), RDESPredict(None, "message -> parse: dict")]
from_state.load("state.json")
dspy.configure(lm=dspy.LM("openai/fake", model_type="chat", api_base=sys.argv[1], api_key="none", cache=False))
for program in (from_state, dspy.load("whole", allow_pickle=True)):
    for step in program.steps:
        step(message="book my parcel in Oslo")
"""


def test_a_saved_program_asks_alike_in_a_new_process(model, generator, dspy, RDESPredict, server, tmp_path):
    program = dspy.Module()
    program.steps = [RDESPredict(model, "message -> team"), RDESPredict(generator, "message -> parse: dict")]
    server.fields = {"team": "late", "parse": '{"action": "book"}'}
    for step in program.steps:
        step(message="book my parcel in Oslo")
    before = [body["messages"] for body in server.bodies]
    program.save(tmp_path / "state.json")
    program.save(tmp_path / "whole", save_program=True)

    paths = os.pathsep.join(str(Path(path).resolve()) for path in sys.path)
    command = [sys.executable, "-c", LOADING, server.url]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, check=True)
    assert all(len(messages) > 2 for messages in before)
    assert [body["messages"] for body in server.bodies] == before * 3


def test_a_state_without_a_model_keeps_the_one_given_and_a_damaged_one_changes_nothing(model, RDESPredict):
    program = RDESPredict(model)
    state = program.dump_state()
    files = state["predict"].pop("rdes")
    program.load_state(state)
    assert program.model is model

    state["predict"]["rdes"] = files | {"pool.parquet": ""}
    with pytest.raises(InputError, match="saved program's model cannot be read"):
        program.load_state(state)
    assert program.model is model
    with pytest.raises(InputError, match="no fitted model"):
        RDESPredict(None)(text="my parcel")


def test_saving_says_that_an_llm_object_has_to_be_given_again(RDESPredict, caplog):
    llm = WritingLLM()
    model = RDESGenerator(llm, encoder=None, budget=0).fit(POOL.texts[:9], POOL.labels[:9])
    state = json.loads(json.dumps(RDESPredict(model).dump_state()))
    assert "give RDESPredict a model with that llm" in caplog.text

    with pytest.raises(InputError, match="give RDESPredict a model with that llm"):
        RDESPredict(None).load_state(state)
    loaded = RDESPredict(RDESGenerator(llm))
    loaded.load_state(state)
    assert loaded.model.select("book a table") == model.select("book a table")


def test_the_manuals_examples_run_and_print_what_it_shows(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page, names = (Path(__file__).parents[1] / "docs/integrations.md").read_text(), {}
    server.fields = {"sql": "SELECT COUNT(*) FROM users", "tables": '["users"]'}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)

    printed, held = re.findall(r"```text\n(.*?)```", page, re.S)
    assert capsys.readouterr().out == printed
    assert names["prediction"].tables == ["users"]
    assert held.strip() in names["loaded"].model.model_.pool.inputs
