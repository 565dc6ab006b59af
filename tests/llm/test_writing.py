"""Drafted writing against one plain forward pass per token, on tiny random models."""

import copy

import numpy as np
import pytest
import torch
from tiny_models import tiny

from rdes.llm import Reply, WriteRequest
from rdes.llm.engine import writing
from rdes.llm.engine.draft import draft
from rdes.llm.engine.packed import Context, PlainEngine, engine_for
from rdes.llm.engine.writing import Writer, write

END = 2


def decode(tokens):
    """Two letters a token, so that a stop can begin or end inside one."""
    return "".join(chr(ord("a") + token) + chr(ord("A") + token) for token in tokens if token != END)


def write_plainly(model, request, prompt):
    written, generator = [], torch.Generator().manual_seed(request.seed)
    for _ in range(request.max_tokens):
        logits = model(torch.tensor([prompt + written])).logits[0, -1]
        if request.temperature:
            written.append(int(torch.multinomial((logits / request.temperature).softmax(-1), 1, generator=generator)))
        else:
            written.append(int(logits.argmax()))
        text = decode(written)
        stops = [text.index(stop) for stop in request.stop if stop in text]
        if stops or written[-1] == END:
            return Reply(text[: min(stops, default=None)], None, len(prompt), len(written)), written
    return Reply(text, None, len(prompt), len(written), cut=True), written


def random_cases(model, rng, count):
    for seed in range(count):
        prompt = [3, 4, 5, *rng.integers(3, 12, rng.integers(1, 40)).tolist()]
        options = {"max_tokens": int(rng.integers(1, 14)), "temperature": float(seed % 3 == 0), "seed": seed}
        reply, tokens = write_plainly(model, WriteRequest("", "", **options), prompt)
        start = rng.integers(len(reply.text) + 1)
        stops = (reply.text[start : start + 3] or "?", "?") if seed % 2 else ()
        yield WriteRequest("", "", stop=stops, **options), prompt, tokens


def run(engine, cases, limit=3):
    writers = [Writer(request, Context(list(prompt), shared=3), decode, {END}) for request, prompt, _ in cases]
    finished = [pair for pairs in write(engine, enumerate(writers), lambda _: 1, limit) for pair in pairs]
    assert sorted(position for position, _ in finished) == list(range(len(cases)))
    return [reply for _, reply in sorted(finished)]


@pytest.mark.parametrize("architecture", ["llama", "gemma3_text", "gpt2", "starcoder2", "bloom"])
@torch.inference_mode()
def test_drafted_writing_equals_plain_writing_whatever_is_drafted(architecture, monkeypatch):
    reference, rng = tiny(architecture), np.random.default_rng(0)
    engine, cases = engine_for(copy.deepcopy(reference)), list(random_cases(reference, rng, 10))
    expected = [write_plainly(reference, request, prompt)[0] for request, prompt, _ in cases]
    assert {reply.cut for reply in expected} == {True, False}
    assert run(engine, cases) == expected

    def mostly_right(tokens, limit):
        whole = next(prompt + written for _, prompt, written in cases if tokens[: len(prompt)] == prompt)
        guesses = [*whole[len(tokens) :], 5, 6][:limit]
        return [guess if rng.random() < 0.8 else int(rng.integers(12)) for guess in guesses]

    monkeypatch.setattr(writing, "draft", mostly_right)
    assert run(engine, cases) == expected


@pytest.mark.parametrize(("make_engine", "passes"), [(engine_for, 1), (PlainEngine, 2)])
@torch.inference_mode()
def test_a_right_draft_takes_one_pass_and_no_token_is_read_twice(make_engine, passes, monkeypatch):
    model, prompt, request = tiny("llama"), [3, 4, 5, 6, 7], WriteRequest("", "", max_tokens=10)
    model.lm_head.weight[END] = 0
    reply, written = write_plainly(model, request, prompt)
    assert len(written) == 10
    monkeypatch.setattr(writing, "draft", lambda tokens, limit: (prompt + written)[len(tokens) :][:limit])
    read = []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: read.append(inputs[0][0].tolist()))

    (finished,) = write(
        make_engine(model), [(0, Writer(request, Context(list(prompt)), decode, {END}))], lambda _: 1, 1
    )

    assert finished == [(0, reply)]
    assert len(read) == passes
    assert [token for tokens in read for token in tokens] == prompt + written[:-1]


def test_a_draft_follows_the_longest_match_and_then_the_latest():
    assert draft([1, 2, 3, 4, 50, 51, 9, 4, 60, 61, 1, 2, 3, 4], 2) == [50, 51]
    assert draft([1, 2, 3, 50, 1, 2, 3, 60, 1, 2, 3], 1) == [60]


def test_a_draft_is_as_long_as_its_match_deserves():
    run_on = list(range(20, 60))
    assert draft([1, 2, 3], 32) == []
    assert 0 < len(draft([*run_on, 20], 32)) < len(draft([*run_on, *run_on[:12]], 32))
    assert draft([*run_on, *run_on[:12]], 3) == [32, 33, 34]
