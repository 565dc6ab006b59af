"""A classifier's pool as it changes, and the classifier inside other programs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scripted import EXAMPLE, ScriptedLLM, accuracy, majority
from sklearn.model_selection import cross_val_score

from rdes import RDESClassifier, RDESError
from rdes.io.splits import first_per_label

IN_POOL = first_per_label(EXAMPLE.labels, 10)
POOL, TEST = EXAMPLE.where(IN_POOL), EXAMPLE.where(~IN_POOL)
FRUIT = ["red apple", "green apple", "apple pie", "ripe banana", "banana split", "banana bread"]


def classifier(rule=majority, **options):
    return RDESClassifier(ScriptedLLM(rule), **{"encoder": None, "budget": 0, **options})


@pytest.mark.parametrize("each", [1, 2, 10])
def test_with_a_budget_of_0_no_text_reaches_the_llm_in_any_state_of_the_model(each, tmp_path):
    pool = EXAMPLE.where(first_per_label(EXAMPLE.labels, each))
    model = classifier().fit(pool.texts, pool.labels)
    model.predict(TEST.texts)
    model.add_examples(TEST.texts[:30], TEST.labels[:30]).remove_examples(pool.texts[:1]).predict(TEST.texts)
    model.save(tmp_path)
    assert set(RDESClassifier.load(tmp_path, llm=model.llm).classify(TEST.texts).status) == {"prior"}
    assert not model.llm.requests


def test_a_model_that_never_asks_needs_none_of_the_llms_files(tmp_path):
    RDESClassifier(f"hf:{tmp_path}/absent", budget=0, encoder=None).fit(FRUIT, [*"aaabbb"]).save(tmp_path / "model")
    model = RDESClassifier.load(tmp_path / "model")
    assert model.predict(["apple"]).tolist() == ["a"] and model.select("apple")[0].demonstrations


@pytest.mark.parametrize("agent", ["q", "ppo"])
@pytest.mark.parametrize(("budget", "seed"), [(100, 0), (100, 1), (300, 0), (600, 2)])
def test_the_papers_agents_do_not_end_below_the_nearest_examples(agent, budget, seed):
    def fitted(budget):
        return classifier(preset="paper", agent=agent, budget=budget, seed=seed).fit(POOL.texts, POOL.labels)

    model = fitted(budget)
    assert model.score(TEST.texts, TEST.labels) >= fitted(0).score(TEST.texts, TEST.labels) - 0.03
    assert "was kept" in model.notes_[0]


def test_exploration_falls_within_a_small_budget():
    settings = {"training": {"batch_episodes": 2}}
    model = classifier(preset="paper", agent="q", budget=100, settings=settings).fit(POOL.texts, POOL.labels)
    assert model.model_.training.curve[-1]["epsilon"] < 0.1


@pytest.mark.parametrize("spelling", [str, str.upper, " {} ".format])
def test_a_correction_replaces_the_old_label_and_says_so(spelling, caplog):
    text, other = POOL.texts[0], next(label for label in POOL.labels if label != POOL.labels[0])
    model = classifier(lambda *_: POOL.labels[0], budget=1).fit(POOL.texts, POOL.labels)
    model.add_examples([spelling(text)], [other])
    shown = [one.label for one in model.select(text)[0].demonstrations if one.text.lower() == text.lower()]
    assert shown == [other] and "replaced the old one for 1 text" in caplog.text
    assert model.predict([text, f"{text} thanks"]).tolist() == [other, other]


def test_mistakes_that_are_added_are_not_made_again_and_the_pool_is_known():
    model = classifier().fit(POOL.texts, POOL.labels)
    mistakes = TEST.where(model.predict(TEST.texts) != np.array(TEST.labels))
    model.add_examples(mistakes.texts, mistakes.labels)
    assert len(mistakes) > 20
    assert model.score(mistakes.texts + POOL.texts, mistakes.labels + POOL.labels) == 1


def test_a_slip_among_many_repeats_is_outvoted_reported_and_never_shown():
    model = classifier().fit(["red apple"] * 201 + FRUIT[1:], [*"a" * 200, "b", *"aabbb"])
    assert model.predict(["red apple"]).tolist() == ["a"]
    assert [one.label for one in model.select("red apple")[0].demonstrations if one.text == "red apple"] == ["a"]
    assert any("1 text came with more than one label" in note for note in model.notes_)


def test_forgetting_a_text_takes_its_copies_and_a_label_that_has_no_example_left(tmp_path):
    model = classifier().fit([*FRUIT, "Call Zyxwv.", "call zyxwv!"], [*"aaabbb", "qzlabel", "qzlabel"])
    model.remove_examples(["CALL ZYXWV"]).save(tmp_path)
    assert model.model_.pool.inputs == FRUIT and model.classes_.tolist() == ["a", "b"]
    assert "qzlabel" not in (tmp_path / "rdes-model.json").read_text()


def test_a_tiny_pool_that_has_grown_is_calibrated_and_its_notes_are_true():
    tiny = EXAMPLE.where(first_per_label(EXAMPLE.labels, 1))
    model = classifier().fit(tiny.texts, tiny.labels)
    assert not model.model_.calibrated and "skipped" in " ".join(model.notes_)
    fresh = classifier().fit(POOL.texts, POOL.labels)
    model.add_examples(POOL.texts, POOL.labels)
    assert model.model_.calibrated and model.notes_ == fresh.notes_
    answers = model.classify(TEST.texts)
    assert answers.confidence.mean() == pytest.approx(accuracy(answers.prediction, TEST.labels), abs=0.06)


def test_a_call_sees_one_whole_model_while_a_label_is_added():
    asked, added = threading.Event(), threading.Event()

    def slow(text, shown, choices):
        asked.set()
        assert added.wait(30)
        return majority(text, shown, choices)

    model = classifier(slow, budget=1).fit(["red apple", "red banana"], ["m", "z"])
    with ThreadPoolExecutor() as threads:
        answers = threads.submit(model.predict, ["red", "red banana"])
        assert asked.wait(30)
        model.add_examples(["blue sky"], ["a"])  # it sorts first, so every other label's place moves
        added.set()
        assert answers.result()[0] in ("m", "z") and answers.result()[1] == "z"


def test_no_concurrent_add_is_lost():
    model = classifier().fit(FRUIT, [*"aaabbb"])
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: model.add_examples([f"kiwi {'x' * n}"], [f"new{n}"]), range(8)))
    assert len(model.model_.pool) == 14 and len(model.classes_) == 10


@pytest.mark.parametrize(
    ("in_file", "given"),
    [(["7", "10"], [7, 10]), (["7", "10"], [7.0, 10.0]), (["TRUE", "FALSE"], [True, False]), ([7, 10], ["7", "10"])],
)
def test_labels_count_whether_they_come_as_numbers_or_as_a_file_spells_them(in_file, given):
    model = classifier().fit(FRUIT, np.repeat(in_file, 3))
    assert model.score(["apple", "banana"], given) == 1
    assert model.score(["apple", "banana"], given[::-1]) == 0
    assert len(model.add_examples(["apple juice"], given[:1]).classes_) == 2


@pytest.mark.parametrize("as_numbers", [False, True])
def test_scikit_learns_scores_take_the_predictions_of_a_model_that_abstains(as_numbers):
    labels = np.unique(POOL.labels, return_inverse=True)[1] if as_numbers else POOL.labels
    sure, plain = (
        cross_val_score(classifier(threshold=p), POOL.texts, labels, cv=2, scoring="f1_macro", error_score="raise")
        for p in (0.15, None)
    )
    assert 0 < sure.mean() < plain.mean()
    model = classifier(threshold=0.15).fit(POOL.texts, labels)
    abstained = model.classify(TEST.texts).status == "abstained"
    assert model.no_answer_ == (-1 if as_numbers else "")
    assert abstained.any() and np.array_equal(model.predict(TEST.texts) == model.no_answer_, abstained)


def test_an_add_that_fails_leaves_the_model_as_it_was():
    model = classifier().fit(FRUIT, [1, 1, 1, 2, 2, 2])
    before = model.model_
    with pytest.raises(RDESError, match="all strings"):
        model.add_examples(["kiwi"], ["green"])
    assert model.model_ is before
