"""The vllm back end, with a stand-in for the engine."""

import time
from concurrent.futures import ThreadPoolExecutor
from math import exp, log
from types import SimpleNamespace as Fields

import pytest

from rdes.llm import ChoiceRequest, LikelihoodRequest, LLMSettings, Message, WriteRequest, complete
from rdes.llm.backends.vllm_engine import VLLM


def engine(generate, chat):
    llm = VLLM(LLMSettings(spec="vllm:HuggingFaceTB/SmolLM2-135M-Instruct", chat_template=chat))
    llm._vllm = Fields(SamplingParams=dict, sampling_params=Fields(StructuredOutputsParams=dict))
    llm._engine = Fields(
        generate=lambda prompts, sampling, use_tqdm: list(map(generate, prompts, sampling, strict=True))
    )
    return llm


@pytest.mark.parametrize(("eos", "last"), [("<|im_end|>", 11), ("<|endoftext|>", 11), ("<|endoftext|>", 0)])
def test_the_templates_own_ending_tells_a_label_from_a_longer_one(eos, last):
    def generate(prompt, sampling):
        assert 2 in sampling["stop_token_ids"]
        second = {11: (" lost", 0.55), 2: ("<|im_end|>", 0.45), 0: ("<|endoftext|>", 1e-9)}
        steps = [{10: (" card", 1.0)}, second]
        logprobs = [{i: Fields(decoded_token=text, logprob=log(p)) for i, (text, p) in top.items()} for top in steps]
        text = " card lost" if last else " card"
        return Fields(outputs=[Fields(text=text, token_ids=[10, last], logprobs=logprobs, finish_reason="stop")])

    llm = engine(generate, chat=True)
    llm._local.tokenizer.eos_token = eos
    (reply,) = complete(llm, [ChoiceRequest("Classify.", "hello", "Label:", ("card", "card lost"))])
    assert list(map(exp, reply.logprobs)) == pytest.approx([0.45, 0.55])


@pytest.mark.parametrize(("chat", "stop"), [(False, ["\n"]), (True, [])])
def test_a_stop_is_for_the_plain_prompt_alone(chat, stop):
    def generate(prompt, sampling):
        return Fields(outputs=[Fields(text=repr(sampling["stop"]), token_ids=[1], logprobs=None, finish_reason="stop")])

    request = WriteRequest("Copy.", "hello", stop=("\n",), messages=(Message("user", "hello"),))
    assert complete(engine(generate, chat), [request])[0].text == repr(stop)


def test_an_outputs_likelihood_is_that_of_its_own_tokens_and_the_stop():
    def generate(prompt, sampling):
        assert sampling["prompt_logprobs"] == 0
        return Fields(prompt_logprobs=[None, *({i: Fields(logprob=-i / 1000)} for i in prompt["prompt_token_ids"][1:])])

    llm = engine(generate, chat=False)
    (reply,) = complete(llm, [LikelihoodRequest("Copy.", "hello", "Output:", stop=("\n",), output=" hi there")])
    assert reply.logprobs == pytest.approx([-sum(llm._local.tokenizer.encode(" hi there\n")) / 1000])


def test_threads_take_turns_at_the_engine():
    inside = []

    def generate(prompt, sampling):
        inside.append(prompt)
        time.sleep(0.05)
        text = str(len(inside))
        inside.pop()
        return Fields(outputs=[Fields(text=text, token_ids=[1], logprobs=None, finish_reason="stop")])

    llm, request = engine(generate, chat=False), WriteRequest("Copy.", "hello")
    complete(llm, [request])  # loads the tokenizer
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda _: complete(llm, [request])[0].text, range(3))) == ["1"] * 3
