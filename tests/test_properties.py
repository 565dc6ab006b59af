"""What holds for any pool, however odd."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scripted import ScriptedLLM, majority

from rdes import RDESClassifier, RDESError
from rdes.examples import example_id
from rdes.limits import LONGEST_TEXT, MOST_LABELS, MOST_ROWS
from rdes.llm import CachedLLM

WORDS = st.sampled_from(
    ["late", "parcel", "refund", "card", "lost", "twice", "where", "money", "back", "退款", "где", "{0}", "=1+1", "?"]
)
TEXTS = st.lists(WORDS, min_size=1, max_size=6).map(" ".join) | st.text(min_size=1, max_size=12).filter(str.strip)
LABELS = st.sampled_from([["a", "b", "c"], ["007", "7", "NA"], [3, -1, 10], [0.5, 2.0, 1e9], ["退", "A b", "a_b"]])
OPTIONS = st.fixed_dictionaries(
    {
        "preset": st.sampled_from(["default", "paper"]),
        "agent": st.sampled_from(["q", "ppo"]),
        "k": st.integers(1, 7),
        "seed": st.integers(0, 9),
    }
)
quick = settings(max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)


@st.composite
def pools(draw):
    texts = draw(
        st.lists(
            TEXTS, min_size=draw(st.sampled_from([2, 18])), max_size=40, unique_by=lambda text: example_id(text, True)
        )
    )
    labels = draw(LABELS)
    return texts, [labels[row % 3] for row in range(len(texts))]


def fitted(pool, options, llm=None):
    return RDESClassifier(llm or ScriptedLLM(majority, scores=True), encoder=None, budget=90, **options).fit(*pool)


@quick
@given(pools(), OPTIONS, TEXTS)
def test_a_selection_is_k_distinct_examples_and_training_never_shows_an_input_to_itself(pool, options, new):
    model = fitted(pool, options)
    for request in model.llm.requests:
        *shown, text = [line for line in request.body.split("\n") if line.startswith("Text:")]
        assert text not in shown and len(set(shown)) == len(shown)
    examples = {(text.strip(), label) for text, label in zip(*pool, strict=True)}
    for selection in model.select([new, pool[0][0]]):
        shown = {(one.text, one.label) for one in selection.demonstrations}
        assert len(shown) == len(selection.demonstrations) == min(options["k"], len(examples))
        assert shown <= examples


@quick
@given(pools(), OPTIONS, st.lists(TEXTS, min_size=1, max_size=4))
def test_a_loaded_model_is_the_saved_one(tmp_path, pool, options, new):
    model = fitted(pool, options)
    model.save(tmp_path / "model")
    loaded = RDESClassifier.load(tmp_path / "model", llm=model.llm)
    assert loaded.select(new) == model.select(new)
    assert np.array_equal(loaded.predict_proba(new), model.predict_proba(new))
    assert repr(loaded.predict(new)) == repr(model.predict(new))


@settings(quick, max_examples=10)
@given(pools(), OPTIONS)
def test_a_cold_and_a_warm_cache_give_the_same_model(tmp_path, pool, options):
    llm, saved = ScriptedLLM(majority, scores=True), []
    llm.identity = {"pool": repr((pool, options))}
    for _ in range(2):
        llm.requests.clear()
        fitted(pool, options, CachedLLM(llm)).save(tmp_path / "model")
        saved.append({path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()})
    assert saved[0] == saved[1] and not llm.requests


@pytest.mark.parametrize(
    ("rows", "labels", "length", "message"),
    [
        (MOST_ROWS + 1, 2, 1, "more than 500,000 labelled texts"),
        (MOST_LABELS + 1, MOST_LABELS + 1, 1, "5,001 distinct labels"),
        (2, 2, LONGEST_TEXT + 1, "1,000,001 characters"),
    ],
)
def test_past_a_limit_nothing_is_indexed(rows, labels, length, message, monkeypatch):
    monkeypatch.delattr("rdes.retrieval.reading.Corpus.of")
    with pytest.raises(RDESError, match=message):
        fitted(([str(row).ljust(length, "a") for row in range(rows)], np.arange(rows) % labels), {})


def test_two_thousand_labels_work_and_the_papers_prompt_says_why_not():
    words = ["".join(word) for word in np.random.default_rng(0).choice([*"abcdefgh"], (2000, 8))]
    pool = words, [f"label {n}" for n in range(2000)]
    assert fitted(pool, {}).score(words[:50], pool[1][:50]) == 1
    with pytest.raises(RDESError, match="use the default preset"):
        fitted(pool, {"preset": "paper"})
