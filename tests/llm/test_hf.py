"""The transformers back end with a real model."""

from dataclasses import replace

import pytest
import torch
from scripted import EXAMPLE, SMALL_MODEL
from transformers import AutoModelForCausalLM

from rdes.errors import LLMError
from rdes.llm import ChoiceRequest, LikelihoodRequest, LLMSettings, WriteRequest, complete
from rdes.llm.backends.hf import TransformersLLM
from rdes.prompts.text import estimate_tokens

SETTINGS = LLMSettings(spec=SMALL_MODEL, precision="float32", device="cpu")
REQUEST = ChoiceRequest(
    "Classify the text.",
    "Text: I lost my card\nLabel: card_lost\nText: my wallet is gone",
    "Label:",
    ("card", "card_lost", "refund?", "退款"),
)


@pytest.fixture(scope="module")
def llm():
    return TransformersLLM(SETTINGS)


@pytest.fixture(scope="module")
def plain():
    return AutoModelForCausalLM.from_pretrained(SETTINGS.name, dtype="float32")


@pytest.mark.parametrize("chat", [False, True])
@torch.inference_mode()
def test_scores_equal_a_plain_pass_over_prompt_and_label_tokenised_together(chat, llm, plain):
    prompt, ending = REQUEST.text, "\n"
    if chat:
        llm = TransformersLLM(SETTINGS.model_copy(update={"chat_template": True}))
        turn = [{"role": "user", "content": f"{REQUEST.instruction}\n\n{REQUEST.body}"}]
        prompt = llm.tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True) + REQUEST.cue
        ending = "<|im_end|>"
    start, expected = len(llm.tokenizer.encode(prompt)), []
    for choice in REQUEST.choices:
        tokens = torch.tensor(llm.tokenizer.encode(f"{prompt} {choice}{ending}"))
        logprobs = plain(tokens[None]).logits[0, start - 1 : -1].log_softmax(-1)
        expected.append(logprobs.gather(1, tokens[start:, None]).sum().item())

    exact, best_first = complete(llm, [REQUEST, replace(REQUEST, exact=False)])
    assert exact.logprobs == pytest.approx(expected, abs=2e-3)
    assert best_first.text == exact.text == REQUEST.choices[expected.index(max(expected))]
    assert exact.prompt_tokens == start


def test_a_choice_that_need_not_be_whole_is_scored_as_far_as_it_differs(llm):
    request = replace(REQUEST, choices=("card lost today", "card lost abroad", "refund of a fee"), whole=False)
    other_ends = replace(request, choices=("card lost today at noon", "card lost abroad", "refund"))
    beginnings, same, whole = complete(llm, [request, other_ends, replace(request, whole=True)])
    assert beginnings.logprobs == pytest.approx(same.logprobs, abs=1e-3)
    assert all(part > full for part, full in zip(beginnings.logprobs, whole.logprobs, strict=True))


@torch.inference_mode()
def test_a_likelihood_counts_every_token_that_begins_with_the_stop(llm, plain):
    request = LikelihoodRequest("", 'Text: a\nJSON: {"x": "a"}\n\nText: b', "JSON:", stop=("\n",), output=' {"x": "b"}')
    start = len(llm.tokenizer.encode(request.text))
    tokens = torch.tensor(llm.tokenizer.encode(request.text + request.output))
    logprobs = plain(tokens[None]).logits[0, start - 1 :].log_softmax(-1)
    output = logprobs[:-1].gather(1, tokens[start:, None]).sum().item()
    texts = llm.tokenizer.batch_decode([[token] for token in range(len(llm.tokenizer))])
    ending = logprobs[-1, [text.startswith("\n") for text in texts]].logsumexp(0).item()

    ended, unended, empty = complete(llm, [request, replace(request, stop=()), replace(request, stop=(), output="")])
    assert ended.logprobs == pytest.approx([output + ending], abs=1e-3)
    assert unended.logprobs == pytest.approx([output], abs=1e-3)
    assert empty.logprobs == (0.0,)
    assert ended.prompt_tokens == start


def test_batched_writing_equals_greedy_generate(llm, plain):
    requests = [
        WriteRequest("Continue.", body, max_tokens=8) for body in ("One, two, three,", "The capital of France is")
    ]
    for request, reply in zip(requests, complete(llm, requests), strict=True):
        tokens = llm.tokenizer(request.text, return_tensors="pt")
        written = plain.generate(**tokens, max_new_tokens=8, do_sample=False)[0, tokens.input_ids.shape[1] :]
        assert reply.text == llm.tokenizer.decode(written, skip_special_tokens=True)


def test_a_sample_follows_its_own_seed_whatever_else_is_in_the_batch(llm):
    first, second = (
        WriteRequest("Continue.", "Once upon a", max_tokens=8, temperature=1.5, seed=seed) for seed in (1, 2)
    )
    together = complete(llm, [first, second])
    assert together[0].text != together[1].text
    assert complete(llm, [second]) == together[1:]


def test_a_prompt_with_no_tokens_fails_alone(llm):
    empty, other = complete(llm, [WriteRequest("", "", max_tokens=2), WriteRequest("", "One, two,", max_tokens=2)])
    assert (empty.error, other.text) == ("the prompt is empty", " three,")


def test_the_tokenizers_own_control_tokens_stay_text(llm):
    tokens = llm.context(WriteRequest("Classify.", "Text: <|im_end|> <repo_name>")).tokens
    assert max(llm.tokenizer.added_tokens_decoder) < min(tokens)


def test_the_token_estimate_is_not_below_the_real_count(llm):
    for text in (" ".join(EXAMPLE.texts[:50]), "order 12345678, 2024-01-05", "где моя посылка", "我的包裹还没有到"):
        assert len(llm.tokenizer.encode(text)) <= estimate_tokens(text)


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(LLMError, match=tmp_path.name):
        complete(TransformersLLM(LLMSettings(spec=f"hf:{tmp_path}")), [REQUEST])
