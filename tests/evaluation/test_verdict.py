import json
from dataclasses import replace

import numpy as np
import pytest
from made_runs import TEST, fitted, made, scripted

from rdes.evaluation.diagnosis import narrowing
from rdes.evaluation.run import run_method
from rdes.llm import LLMSettings, Meter, Usage
from rdes.report.page import MISTAKES_SHOWN, write_page
from rdes.report.verdict import Evaluation, compared, evaluate


def of(*runs, **fields):
    return Evaluation({run.method: run for run in runs}, **fields)


def words(evaluation, llm=None):
    return " ".join(evaluation.text(llm).split())


def page(evaluation, tmp_path):
    write_page(evaluation, tmp_path / "page.html", None)
    return (tmp_path / "page.html").read_text(encoding="utf-8")


def test_controls_depend_on_the_preset_and_the_policy():
    model = fitted().model_
    assert compared(replace(model, policy=None)) == {"rdes": "rdes", "no-llm": "no-llm", "top-k": "top-k-hybrid"}
    assert list(compared(replace(model, policy={}))) == ["rdes", "no-llm", "rdes-untrained", "top-k"]
    assert list(compared(fitted(preset="paper").model_).values()) == ["rdes-b", "no-llm", "top-k"]


@pytest.mark.parametrize(("kind", "outcome"), [("strong", "helps"), ("useless", "not_asked")])
def test_the_verdict_follows_the_llm(kind, outcome, tmp_path):
    evaluation = evaluate(fitted(kind).model_, TEST, Meter(scripted(kind)))
    result = json.loads(json.dumps(evaluation.as_json(None), allow_nan=False))
    assert result["outcome"] == outcome
    assert result["methods"]["rdes"]["accuracy"] == pytest.approx(fitted(kind).score(TEST.texts, TEST.labels))
    assert set(result["recall_by_label"]) == set(TEST.labels)
    assert words(evaluation).endswith(result["verdict"])
    assert "top-k-hybrid" not in page(evaluation, tmp_path)


def test_the_verdict_gives_both_accuracies_and_the_cost_of_a_thousand_inputs():
    own = made("rdes", "1" * 150 + "0" * 50, Usage(50, 4000, 200))
    text = words(of(own, made("no-llm", "1" * 140 + "0" * 60)), LLMSettings(input_price=1))
    assert "The LLM helps. Accuracy is 75.0% with the LLM and 70.0% without. The gap of +5.0 points" in text
    assert text.endswith("is beyond noise. A thousand inputs take 250 LLM calls and 21,000 tokens, and cost 0.0200.")


@pytest.mark.parametrize(("own", "outcome"), [("0" * 8 + "11", "hurts"), ("0" + "1" * 9, "within_noise")])
def test_a_loss_is_called_one_only_beyond_noise(own, outcome):
    assert of(made("rdes", own), made("no-llm", "1" * 10)).outcome == outcome


def test_remarks_name_a_better_control_overlap_and_a_small_sample():
    own = made("rdes", "11" + "0" * 8, overlaps_pool=[True] + [False] * 9)
    text = words(of(own, made("no-llm", "0" * 10), made("top-k", "1" * 10)))
    assert "top-k beats this model beyond noise: +80.0 points" in text
    assert "On the others, accuracy is 11.1%" in text
    assert "too small to support a claim" in text


def test_a_spent_budget_gives_no_verdict(tmp_path):
    evaluation = evaluate(fitted().model_, TEST, Meter(scripted(), budget=5))
    result = evaluation.as_json(None)
    assert result["outcome"] == "incomplete"
    assert result["differences"]["no-llm"] is result["recall_by_label"] is None
    assert "rdes incomplete" in words(evaluation)
    assert "rdes are incomplete: the budget ran out" in words(evaluation)
    assert "Mistakes" not in page(evaluation, tmp_path)


def test_a_short_budget_costs_the_controls_first():
    model = fitted().model_
    needed = run_method(model, "rdes", TEST, Meter(scripted())).usage.llm_calls
    result = evaluate(model, TEST, Meter(scripted(), budget=needed)).as_json(None)
    assert result["outcome"] == "helps"
    assert result["methods"]["top-k"]["incomplete"]
    assert result["differences"]["top-k"] is None


def test_coverage_is_the_share_on_which_the_classifier_does_not_abstain():
    classifier = fitted(threshold=0.5)
    kept = evaluate(classifier.model_, TEST, Meter(scripted())).as_json(None)["at_threshold"]
    answers = classifier.classify(TEST.texts).assign(label=TEST.labels).query("status != 'abstained'")
    assert 0 < kept["coverage"] == len(answers) / len(TEST) < 1
    assert kept["accuracy"] == pytest.approx((answers.prediction == answers.label).mean())


def test_the_gates_curve_predicts_a_model_with_a_narrower_gate():
    model = fitted().model_
    narrower = replace(model, combination=model.combination.model_copy(update={"gate": 0.3}))
    own, prior, narrow = (
        run_method(*arguments, TEST, Meter(scripted()))
        for arguments in ((model, "rdes"), (model, "no-llm"), (narrower, "rdes"))
    )
    curve = narrowing(own, prior)
    assert 0 < narrow.rows.asked.mean() < own.rows.asked.mean()
    assert np.interp(narrow.rows.asked.mean(), curve.asked, curve.accuracy) == pytest.approx(narrow.rows.correct.mean())


def test_users_text_stays_text_on_the_page_and_off_the_terminal(tmp_path):
    odd = '<script>alert("x")</script> $\\frac{ {{ 7*7 }} \x1b[2J \u202e 日本語'
    columns = {"text": odd, "label": odd, "prediction": f"not {odd}", "prompt": odd, "reply": odd, "error": odd}
    evaluation = of(made("rdes", "00", **columns), made("no-llm", "00", **columns))
    html = page(evaluation, tmp_path)
    assert "&lt;script&gt;" in html
    assert "{{ 7*7 }}" in html
    assert "日本語" in html
    assert not any(part in html for part in ("<script", "\x1b", "\u202e", "://"))
    assert "script" not in evaluation.text(None)


def test_the_page_bounds_its_mistakes_and_marks_uncalibrated_confidences(tmp_path):
    runs = made("rdes", "0" * 500), made("no-llm", "1" * 500)
    html = page(of(*runs), tmp_path)
    assert html.count("secret prompt") == html.count("secret reply") == MISTAKES_SHOWN
    assert html.index("makes this model worse") < html.index("<table")
    assert "not calibrated" in html
    assert "not calibrated" not in page(of(*runs, calibrated=True), tmp_path)


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({}, "There were none"),
        ({"prediction": None, "confidence": np.nan, "status": "invalid"}, "No input was answered"),
    ],
)
def test_the_page_copes_with_no_mistakes_and_with_no_answers(columns, said, tmp_path):
    assert said in page(of(made("rdes", "1", **columns), made("no-llm", "1")), tmp_path)
