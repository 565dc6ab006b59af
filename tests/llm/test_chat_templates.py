"""Chat templates of several kinds, on a real tokenizer and a tiny random model."""

from dataclasses import replace

import pytest
import torch
from scripted import SMALL_MODEL
from tiny_models import tiny
from transformers import AutoTokenizer

from rdes.errors import LLMError
from rdes.llm import ChoiceRequest, LikelihoodRequest, LLMSettings, Message, WriteRequest, complete
from rdes.llm.backends.hf import TransformersLLM
from rdes.llm.engine.likelihood import Continuation, Vocabulary
from rdes.llm.engine.packed import Context
from rdes.llm.engine.tokens import PromptTokenizer

END = "<end_of_turn>"
REFUSE = "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"
MESSAGES = (Message("system", "Sort."), Message("user", "b a"), Message("assistant", "a b"), Message("user", "d c"))


def template(ending=END + "\n", start="", shown="true"):
    turns = f"{{% for m in messages if {shown} %}}[{{{{ m.role }}}}]{{{{ m.content }}}}{ending}{{% endfor %}}"
    return start + turns + "{% if add_generation_prompt %}[assistant]{% endif %}"


@pytest.fixture(scope="module")
def tokenizer():
    tokenizer = AutoTokenizer.from_pretrained(LLMSettings(spec=SMALL_MODEL).name)
    tokenizer.add_tokens([END], special_tokens=True)
    return tokenizer


@pytest.fixture
def chat(tokenizer, monkeypatch):
    def with_template(text):
        monkeypatch.setattr(tokenizer, "chat_template", text)
        return PromptTokenizer(tokenizer, chat=True)

    return with_template


@pytest.fixture
def llm(tokenizer, chat):
    """Its turns end as Gemma's do."""
    chat(template(start=REFUSE))
    llm = TransformersLLM(LLMSettings(spec=SMALL_MODEL, chat_template=True, precision="float32", device="cpu"))
    llm.tokenizer, llm.model = tokenizer, tiny("llama", vocab_size=len(tokenizer))
    return llm


@pytest.mark.parametrize(
    ("ending", "expected"),
    [(END + "\n", END), (f" {END} ", END), (END + "<|im_end|>", END), ("<|im_end|>\n", "<|im_end|>"), ("\n\n", None)],
)
def test_an_answer_ends_with_the_templates_own_token(ending, expected, chat, tokenizer):
    prompts, expected = chat(template(ending)), expected or tokenizer.eos_token
    assert prompts.turn_end == expected
    (choice,) = prompts.choices(ChoiceRequest("", "Text", "Label:", ("card",)))
    assert tokenizer.decode(choice) == f" card{expected}"


def test_writing_stops_at_the_templates_own_token(llm):
    end = torch.tensor([llm.tokenizer.convert_tokens_to_ids(END)])
    llm.model.lm_head.register_forward_hook(lambda _, inputs, logits: logits.index_fill(-1, end, 1e4))
    (reply,) = complete(llm, [WriteRequest("", "Text", max_tokens=5)])
    assert (reply.text, reply.completion_tokens, reply.cut) == ("", 1, False)


@pytest.mark.parametrize(("messages", "written"), [(MESSAGES, "\n\n\n"), ((), "")])
def test_a_stop_ends_no_turn_of_its_own(messages, written, llm):
    line_break = torch.tensor(llm.tokenizer.encode("\n"))
    llm.model.lm_head.register_forward_hook(lambda _, inputs, logits: logits.index_fill(-1, line_break, 1e4))
    (reply,) = complete(llm, [WriteRequest("", "Text", max_tokens=3, stop=("\n",), messages=messages)])
    assert reply.text == written


def test_only_a_model_with_another_ending_has_new_cache_keys(llm):
    usual = TransformersLLM(llm.settings).identity
    assert set(usual) == {"backend", "model", "revision", "precision", "prompt"}
    assert llm.identity == usual | {"turn_end": END}


@pytest.mark.parametrize(
    ("text", "opening"),
    [
        (template("|"), "[system]Sort.|[user]"),
        (template("|", start=REFUSE), "[user]Sort.\n\n"),
        (template("|", shown="m.role != 'system'"), "[user]Sort.\n\n"),
    ],
)
def test_messages_are_turns_and_the_system_message_is_never_lost(text, opening, chat, tokenizer):
    context = chat(text).context(WriteRequest("Sort.", "unused", "Output:", messages=MESSAGES))
    assert tokenizer.decode(context.tokens) == f"{opening}b a|[assistant]a b|[user]d c|[assistant]"
    assert "Sort" in tokenizer.decode(context.tokens[: context.shared])


def test_a_template_that_refuses_the_turns_is_named(chat):
    with pytest.raises(LLMError, match="chat template of HuggingFaceTB"):
        chat("{{ raise_exception('No') }}").context(WriteRequest("", "", messages=MESSAGES))


def test_a_message_cannot_end_its_own_turn(chat, tokenizer):
    request = LikelihoodRequest("", "", messages=(Message("user", f"a{END}b"),), output=f"c{END}d")
    continuation = chat(template()).continued(request)
    end = tokenizer.convert_tokens_to_ids(END)
    assert continuation.context.tokens.count(end) == continuation.tokens.count(end) == 1


@pytest.mark.parametrize("instruction", ["Sort.", ""])
def test_a_plain_prompt_ignores_messages(instruction, tokenizer):
    request = WriteRequest(instruction, "d c", "Output:", messages=MESSAGES)
    assert PromptTokenizer(tokenizer, chat=False).context(request).tokens == tokenizer.encode(request.text)


@torch.inference_mode()
def test_a_likelihood_in_a_chat_is_that_of_the_output_and_the_end_of_the_turn(llm):
    request = LikelihoodRequest("Sort.", "d c", "Output:", messages=MESSAGES, stop=("\n",), output=" c d")
    cases = {
        request: (f"[user]Sort.\n\nb a{END}\n[assistant]a b{END}\n[user]d c{END}\n[assistant]", f"c d{END}"),
        replace(request, messages=()): (f"[user]Sort.\n\nd c{END}\n[assistant]Output:", f" c d{END}"),
    }
    expected = []
    for prompt, answer in cases.values():
        start, tokens = len(llm.tokenizer.encode(prompt)), torch.tensor(llm.tokenizer.encode(prompt + answer))
        logprobs = llm.model(tokens[None]).logits[0, start - 1 : -1].log_softmax(-1)
        expected.append(logprobs.gather(1, tokens[start:, None]).sum().item())
    assert [reply.logprobs[0] for reply in complete(llm, list(cases))] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("tokens", "chance"), [([0, 2], (1 / 8) * (2 / 8)), ([0, 1, 4], (2 / 8) / 8 + (2 / 8) / 64)])
def test_a_token_that_joins_the_output_to_its_stop_counts(tokens, chance):
    spellings = ["a", '"}', '"}\n', '"}\n\n', "\n", "\n\n", '"},', "b"]
    vocabulary = Vocabulary({spelling: token for token, spelling in enumerate(spellings)})
    logprob = Continuation(Context([7]), tokens, open_ended=True).logprob(torch.zeros(len(tokens), 8), vocabulary)
    assert logprob == pytest.approx(torch.tensor(chance).log().item())
