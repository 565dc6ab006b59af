"""The fast path against one plain forward pass per answer, on tiny random models of each architecture."""

import copy

import numpy as np
import pytest
import torch
from tiny_models import tiny

from rdes.llm.engine import packed, prefixes
from rdes.llm.engine.int8 import Int8Linear, quantise
from rdes.llm.engine.packed import PACKED_ARCHITECTURES, Context, PackedEngine, PlainEngine, Step, engine_for
from rdes.llm.engine.trie import Search, score, shortest_beginnings


def plain_score(model, prompt, answer):
    logprobs = model(torch.tensor([[*prompt, *answer]])).logits[0].log_softmax(-1)
    return sum(logprobs[len(prompt) - 1 + i, token].item() for i, token in enumerate(answer))


def random_case(rng):
    prompt = [3, 4, 5, *rng.integers(3, 12, rng.integers(1, 14)).tolist()]
    return prompt, sorted({(*rng.integers(3, 7, rng.integers(1, 5)).tolist(), 2) for _ in range(8)})


@pytest.mark.parametrize("architecture", [*PACKED_ARCHITECTURES, "starcoder2", "lfm2", "bloom"])
@pytest.mark.parametrize("block", [4, 1000])
@torch.inference_mode()
def test_trie_scores_equal_one_plain_pass_per_answer(architecture, block, monkeypatch):
    monkeypatch.setattr(packed, "CPU_BLOCK", block)
    reference = tiny(architecture)
    engine = engine_for(copy.deepcopy(reference))
    assert isinstance(engine, PackedEngine if architecture in PACKED_ARCHITECTURES else PlainEngine)
    rng = np.random.default_rng(0)
    cases = [random_case(rng) for _ in range(6)]
    expected = [[plain_score(reference, prompt, answer) for answer in answers] for prompt, answers in cases]

    exact = score(engine, [Search(Context(prompt, shared=3), answers, True) for prompt, answers in cases])
    lazy = score(engine, [Search(Context(prompt, shared=3), answers, False) for prompt, answers in cases])

    for want, whole, best_first in zip(expected, exact, lazy, strict=True):
        assert whole == pytest.approx(want, abs=1e-3)
        assert np.argmax(best_first) == np.argmax(want)
        assert max(best_first) == pytest.approx(max(want), abs=1e-3)


@pytest.mark.parametrize("changes", [{}, {"scale_attn_by_inverse_layer_idx": True}, {"scale_attn_weights": False}])
@torch.inference_mode()
def test_gpt2_is_scored_where_its_attention_gets_no_keyword_arguments(changes):
    """As in transformers 5.0."""
    reference = tiny("gpt2", **changes)
    model = copy.deepcopy(reference)
    passed_on = ("position_ids", "use_cache", "cache", "past_key_values")
    model.transformer.register_forward_pre_hook(
        lambda _, args, options: (args, {name: options[name] for name in passed_on if name in options}),
        with_kwargs=True,
    )
    prompt, answers = random_case(np.random.default_rng(0))
    (scores,) = score(engine_for(model), [Search(Context(prompt), answers, True)])
    assert scores == pytest.approx([plain_score(reference, prompt, answer) for answer in answers], abs=1e-3)


@pytest.mark.parametrize("architecture", ["llama", "mistral", "starcoder2"])
@torch.inference_mode()
def test_reading_token_by_token_equals_reading_at_once(architecture):
    reference = tiny(architecture)
    engine = engine_for(copy.deepcopy(reference))
    context = Context([3, 4, 5, 6], shared=2)
    for token in [7, 8, 9, 3, 4, 10]:
        (logits,) = engine.run([Step(context)])
        assert torch.allclose(logits[0], reference(torch.tensor([context.tokens])).logits[0, -1], atol=1e-3)
        context.tokens.append(token)


@pytest.mark.parametrize("architecture", [name for name in PACKED_ARCHITECTURES if name != "gpt2"])
@torch.inference_mode()
def test_int8_scores_are_close_to_the_plain_ones_and_the_same_in_any_batch(architecture):
    reference = tiny(architecture, hidden_size=64, intermediate_size=128, initializer_range=0.1)
    model = copy.deepcopy(reference)
    quantise(model, "int8")
    assert any(isinstance(module, Int8Linear) for module in model.modules())
    engine, rng = engine_for(model), np.random.default_rng(0)
    cases = [random_case(rng) for _ in range(6)]

    together = score(engine, [Search(Context(prompt), answers, True) for prompt, answers in cases])

    for (prompt, answers), scores in zip(cases, together, strict=True):
        assert scores == pytest.approx([plain_score(reference, prompt, answer) for answer in answers], abs=0.2)
        assert score(engine, [Search(Context(prompt), answers, True)])[0] == pytest.approx(scores, abs=1e-4)


def counting_tokens(model):
    counts = []
    model.register_forward_pre_hook(lambda _, __, given: counts.append(given["input_ids"].numel()), with_kwargs=True)
    return counts


@pytest.mark.parametrize("architecture", ["llama", "mistral"])
@pytest.mark.parametrize("seed", range(5))
@torch.inference_mode()
def test_a_known_beginning_is_not_read_again_and_changes_no_bit_of_the_scores(architecture, seed, monkeypatch):
    monkeypatch.setattr(packed, "CPU_BLOCK", 4)
    model, rng = tiny(architecture, hidden_size=64, intermediate_size=128), np.random.default_rng(seed)
    quantise(model, "int8")
    read, common = counting_tokens(model), rng.integers(3, 12, 3 + rng.integers(4, 20)).tolist()
    earlier, later = ([*common, first, *rng.integers(3, 12, rng.integers(6)).tolist()] for first in (3, 4))

    def scored(engine, prompt):
        return score(engine, [Search(Context(list(prompt), shared=3), [(5, 2), (6, 2)], True)])

    used = engine_for(model)
    scored(used, earlier)
    recalled = scored(used, later)
    assert read[-1] == len(later) - 3 - (len(common) - 3) // 4 * 4 + 2
    assert recalled == scored(engine_for(model), later)


@torch.inference_mode()
def test_only_recent_beginnings_are_kept(monkeypatch):
    monkeypatch.setattr(packed, "CPU_BLOCK", 4)
    monkeypatch.setattr(prefixes, "KEPT_TOKENS", 8)
    model = tiny("llama")
    engine, read = engine_for(model), counting_tokens(model)
    for token in (3, 4, 3, 5, 3, 4):
        list(engine.run([Step(Context([token] * 5))]))
    assert read == [5, 5, 1, 5, 1, 5]


def test_an_answer_is_cut_where_it_first_differs_from_all_others():
    answers = [(1, 2, 3, 0), (1, 2, 0), (1, 4, 5, 0), (6, 7, 0), (8, 0), (8, 0)]
    assert shortest_beginnings(answers) == [(1, 2, 3), (1, 2, 0), (1, 4), (6,), (8, 0), (8, 0)]
