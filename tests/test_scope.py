"""Texts that fit no label, and the threshold for a precision."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scripted import EXAMPLE, ScriptedLLM, majority, read_prompt, useless
from sklearn.metrics import roc_auc_score
from tagged import TOPICS, chats

from rdes import RDESClassifier, RDESError
from rdes.classify.precision import TrackRecord
from rdes.cli import main
from rdes.kinds.classify import NONE_OF_THESE

UNKNOWN = TOPICS[::5]
POOL, TEST = chats([topic for topic in TOPICS if topic not in UNKNOWN], 14, seed=0), chats(TOPICS, 10, seed=1)
OTHERS = chats(UNKNOWN, 14, seed=2).texts
TRUE = np.where(np.isin(TEST.labels, UNKNOWN), "other", TEST.labels)


def classifier(rule=majority, **options):
    return RDESClassifier(ScriptedLLM(rule, True), **{"encoder": None, "budget": 0, "out_of_scope": "other", **options})


def auroc(model):
    return roc_auc_score(TRUE != "other", model.classify(TEST.texts).in_scope)


@pytest.fixture(scope="module")
def fitted():
    return classifier().fit(POOL.texts, POOL.labels)


def test_without_examples_it_rejects_what_is_far_from_every_label():
    model = classifier(encoder="sentence-transformers/all-MiniLM-L6-v2").fit(EXAMPLE.texts[::2], EXAMPLE.labels[::2])
    far = ["who won the football last night", "give me a recipe for lentil soup", "asdf qwerty"]
    assert model.predict(far).tolist() == ["other"] * 3
    chances = pd.DataFrame(model.predict_proba(EXAMPLE.texts[1::2]), columns=model.classes_)
    understood = chances.drop(columns="other").idxmax(axis=1) == EXAMPLE.labels[1::2]
    assert (chances.idxmax(axis=1) == "other")[understood].mean() < 0.15


def test_examples_of_it_help(fitted):
    helped = classifier().fit(POOL.texts + OTHERS, POOL.labels + ["other"] * len(OTHERS))
    assert auroc(helped) > auroc(fitted) + 0.05 > 0.75
    assert helped.score(TEST.texts, TRUE) > fitted.score(TEST.texts, TRUE)


def test_the_score_the_prediction_and_the_probabilities_agree(fitted):
    answers, probabilities = fitted.classify(TEST.texts), fitted.predict_proba(TEST.texts)
    assert 0 < (rejected := answers.prediction == "other").sum() < len(TEST)
    assert ((answers.in_scope < 0.5) == rejected).all() and answers.in_scope.between(0, 1).all()
    assert probabilities.sum(1) == pytest.approx(1, abs=1e-5)
    assert fitted.classes_[probabilities.argmax(1)].tolist() == answers.prediction.tolist()
    assert fitted.predict(POOL.texts).tolist() == POOL.labels
    assert fitted.score(TEST.texts, TEST.labels) == fitted.score(TEST.texts, TRUE)


def test_a_larger_share_rejects_more(fitted):
    wary = classifier(settings={"out_of_scope_share": 0.5}).fit(POOL.texts, POOL.labels)
    assert (wary.predict(TEST.texts) == "other").sum() > (fitted.predict(TEST.texts) == "other").sum()


def test_an_llm_that_can_say_none_of_these_is_heard(fitted):
    truth = dict(zip(POOL.texts + TEST.texts, POOL.labels + TEST.labels, strict=True))
    model = classifier(lambda text, shown, _: truth[text] if truth[text] in shown else NONE_OF_THESE, budget=600)
    model.fit(POOL.texts, POOL.labels)
    assert auroc(model) > auroc(fitted) + 0.03
    assert model.score(TEST.texts, TRUE) > fitted.score(TEST.texts, TRUE) + 0.05
    request = model.llm.requests[-1]
    assert request.choices[-1] == NONE_OF_THESE and NONE_OF_THESE not in read_prompt(request.text)[1]


@pytest.mark.parametrize("rule", [useless, lambda *_: NONE_OF_THESE])
def test_an_llm_that_cannot_tell_changes_nothing(rule, fitted):
    model = classifier(rule, budget=300).fit(POOL.texts, POOL.labels)
    assert model.predict(TEST.texts).tolist() == fitted.predict(TEST.texts).tolist()


@pytest.mark.parametrize("labels", [["a", "b", "b"], ["a", "other", "other"]])
def test_a_tiny_pool_keeps_its_label_through_saving_and_changes(labels, tmp_path):
    classifier().fit(["red apple", "ripe banana", "banana bread"], labels).save(tmp_path / "model")
    model = RDESClassifier.load(tmp_path / "model", llm=ScriptedLLM(majority))
    model.add_examples(["a hedgehog"], ["other"]).remove_examples(["a hedgehog"])
    assert "other" in model.classes_ and model.predict(["a red apple"]).tolist() == ["a"]


def test_the_label_has_the_type_of_the_others():
    texts, numbers = POOL.texts, np.unique(POOL.labels, return_inverse=True)[1]
    model = classifier(out_of_scope=-1).fit(texts, numbers)
    assert model.predict(["zzz qqq"]).tolist() == [-1] and model.no_answer_ == -2
    with pytest.raises(RDESError, match="must be of the type int"):
        classifier().fit(texts, numbers)


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({"out_of_scope": "OTHER"}, ["a", "other"], "Spell them alike"),
        ({"out_of_scope": " "}, ["a", "b"], "out_of_scope"),
        ({}, ["a", "a"], "examples of at least two labels"),
        ({"precision": 0.9, "threshold": 0.5}, ["a", "b"], "Give one of the two"),
        ({"precision": 95}, ["a", "b"], 'Bad setting "precision"'),
        ({"precision": 0.9}, ["a", "b"], "under three examples a label"),
    ],
)
def test_bad_input_is_named(options, labels, message):
    with pytest.raises(RDESError, match=message):
        classifier(**options).fit(["one", "two"], labels)


def test_a_precision_that_is_out_of_reach_is_refused_before_any_call():
    model = classifier(precision=0.9999, budget=100)
    with pytest.raises(RDESError, match=r"No threshold reaches a precision of 0\.9999"):
        model.fit(POOL.texts, POOL.labels)
    assert not model.llm.requests


def test_a_precision_is_met_on_new_texts_and_follows_the_pool(tmp_path):
    known = TEST.where(TRUE != "other")
    model = classifier(out_of_scope=None, precision=0.85).fit(POOL.texts, POOL.labels)
    model.save(tmp_path / "model")
    model = RDESClassifier.load(tmp_path / "model", llm=model.llm)
    answers, point = model.classify(known.texts), model.threshold_for(0.85)
    kept = answers.status != "abstained"
    assert (answers.prediction == known.labels)[kept].mean() >= 0.85
    assert kept.mean() == pytest.approx(point.coverage, abs=0.2)
    assert (kept == (answers.confidence >= point.threshold)).all()
    assert f"the threshold is {point.threshold:g}" in " ".join(model.notes_)
    assert model.add_examples(known.texts, known.labels).threshold_for(0.85).coverage > point.coverage


@pytest.mark.parametrize("seed", range(20))
def test_an_operating_point_is_true_of_its_rows(seed):
    rng = np.random.default_rng(seed)
    confidence = np.where(rng.random(300) < 0.1, np.nan, rng.beta(4, 1, 300).round(2))
    record = TrackRecord(confidence, rng.random(300) < confidence)
    low, high = record.point_for(0.7), record.point_for(0.85)
    kept = confidence >= high.threshold
    assert (high.coverage, high.precision) == (kept.mean(), record.right[kept].mean())
    assert high.precision > 0.85 and low.coverage >= high.coverage and record.point_for(0.999) is None


def test_a_few_lucky_answers_give_no_threshold():
    assert TrackRecord(np.linspace(1, 0, 200), np.arange(200) < 10).point_for(0.8) is None


def test_the_commands_reject_count_and_find_a_threshold(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": POOL.texts, "label": POOL.labels}).to_csv("train.csv", index=False)
    pd.DataFrame({"text": TEST.texts, "label": TRUE}).to_csv("test.csv", index=False)

    def rdes(command):
        assert main(command.split()) == 0
        return capsys.readouterr().out

    rdes("fit train.csv --out m --out-of-scope other --encoder none --budget 0")
    rdes("predict m test.csv --out all.csv")
    rows, found = pd.read_csv("all.csv"), json.loads(rdes("evaluate m test.csv --json --precision 0.7"))
    scores, point = found["methods"]["rdes"], found["for_precision"]
    assert scores["accuracy"] == pytest.approx((rows.prediction == rows.label).mean())
    assert scores["in_scope_auroc"] == pytest.approx(roc_auc_score(rows.label != "other", rows.in_scope), abs=1e-3)
    assert scores["out_of_scope_recall"] == (rows.prediction[rows.label == "other"] == "other").mean() > 0
    assert found["coverage"][-1]["coverage"] == pytest.approx((rows.prediction != "other").mean())
    assert "Accuracy against coverage" in Path("m/evaluation/report.html").read_text()

    rdes(f"predict m test.csv --out sure.csv --threshold {point['threshold']}")
    labelled = pd.read_csv("sure.csv").query("status != 'abstained' and prediction != 'other'")
    assert len(labelled) / len(rows) == pytest.approx(point["coverage"])
    assert (labelled.prediction == labelled.label).mean() == pytest.approx(point["precision"])
    assert point["precision"] > 0.7
    assert "abstained" in rdes("predict m test.csv --precision 0.7")
    assert main(["predict", "m", "test.csv", "--precision", "0.9999"]) == 1


def test_a_precision_that_is_lost_after_fitting_is_reported(caplog):
    model = classifier(precision=0.6).fit(POOL.texts, POOL.labels).set_params(precision=0.9999)
    assert set(model.classify(TEST.texts).prediction) == {None, "other"}
    assert "abstains on every text" in caplog.text and "precision of 0.9999" in " ".join(model.notes_)
