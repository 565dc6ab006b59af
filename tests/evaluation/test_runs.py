from dataclasses import replace

import pandas as pd
import pytest
from made_runs import POOL, TEST, fitted, runs_with_controls, scripted
from scripted import ScriptedLLM
from structured import WritingLLM

from rdes import RDESGenerator
from rdes.errors import InputError
from rdes.estimators.presets import before_training, with_controls
from rdes.evaluation import encoded
from rdes.evaluation.run import load_runs, run_model, save_runs
from rdes.io.labelled import LabelledTexts
from rdes.llm import Meter


def run(name, examples=TEST, meter=None):
    models = with_controls(fitted().model_) | {"rdes-untrained": before_training(fitted().model_)}
    return run_model(name, models[name], examples, meter or Meter(scripted()))


def test_rows_hold_what_the_classifier_predicts_and_the_prompts_that_were_sent():
    llm = scripted()
    rows, expected = run("rdes", meter=Meter(llm)).rows, fitted().classify(TEST.texts)
    assert rows.prediction.tolist() == expected.prediction.tolist()
    assert rows.confidence.tolist() == pytest.approx(expected.confidence.tolist())
    assert rows.prompt[rows.asked].tolist() == [request.text for request in llm.requests]
    for row in rows.itertuples():
        assert row.offered == len(set(row.demonstration_labels))
        assert row.label_offered == (row.label in row.demonstration_labels)
        assert all(text in row.prompt for text in row.demonstration_texts)


def test_margins_explain_which_inputs_the_gate_let_through():
    rows = run("rdes").rows
    assert 0 < rows.asked.mean() < 1
    assert rows.asked.equals(rows.margin < fitted().model_.decider.combination.gate)
    assert run("top-k").rows.margin.isna().all()


def test_test_labels_change_no_prompt_or_prediction():
    shuffled = run("rdes", replace(TEST, labels=TEST.labels[::-1])).rows
    assert shuffled[["prompt", "prediction"]].equals(run("rdes").rows[["prompt", "prediction"]])


def test_chunks_change_nothing(monkeypatch):
    whole = run("rdes")
    monkeypatch.setattr(encoded, "TEXTS_AT_ONCE", 50)
    pd.testing.assert_frame_equal(run("rdes").rows, whole.rows, atol=1e-4)


def test_runs_that_share_their_vectors_are_those_that_each_model_gives_alone(monkeypatch):
    monkeypatch.setattr(encoded, "TEXTS_AT_ONCE", 50)
    together = runs_with_controls(fitted().model_, TEST, Meter(scripted()))
    assert list(together) == list(with_controls(fitted().model_))
    for name, shared in together.items():
        alone = run(name)
        pd.testing.assert_frame_equal(shared.rows, alone.rows, check_exact=True)
        assert shared.usage == alone.usage


def test_a_near_copy_overlaps_the_pool_only_with_the_same_label():
    text, label = max(zip(POOL.texts, POOL.labels, strict=True), key=lambda row: len(row[0]))
    examples = LabelledTexts([f"{text} x", f"{text} y"], [label, "another"])
    assert run("no-llm", examples).rows.overlaps_pool.tolist() == [True, False]


def test_a_generators_run_has_its_metric_of_tidied_outputs_and_keeps_its_task(tmp_path):
    llm = WritingLLM(lambda text, shown: "red apple")
    generator = RDESGenerator(llm, budget=0, encoder=None, metric=lambda ours, true: len(ours) / max(len(true), 9))
    model = generator.fit(["one", "two"], ["a", "b"]).model_
    examples = LabelledTexts(["three", "four"], ["red apple\r\n", "red apple or pears"])
    save_runs([run_model("rdes", model, examples, Meter(llm))], tmp_path / "runs")
    (loaded,) = load_runs(tmp_path / "runs")
    assert (loaded.task, loaded.rows.correct.tolist()) == ("generate", [1, 0.5])


def test_each_run_counts_its_own_share_of_a_meter():
    meter = Meter(scripted())
    first, second, third = (run(name, meter=meter) for name in ("top-k", "no-llm", "rdes"))
    assert [r.usage.llm_calls for r in (first, second, third)] == [first.rows.asked.sum(), 0, third.rows.asked.sum()]
    assert first.usage.prompt_tokens + third.usage.prompt_tokens == meter.usage.prompt_tokens


def test_inputs_past_the_budget_do_not_count_as_asked():
    rows = run("rdes", meter=Meter(scripted(), budget=7)).rows
    assert rows.asked.sum() == 7
    assert (rows.status == "over_budget").any()


def test_an_unusable_reply_is_kept_and_scored_wrong():
    rows = run("top-k", meter=Meter(ScriptedLLM(lambda *_: "no idea \ud83d"))).rows.query("asked")
    assert set(zip(rows.prediction, rows.correct, rows.status, rows.reply, strict=True)) == {
        (None, False, "invalid", "no idea ?")
    }
    assert rows.confidence.isna().all()


def test_a_label_that_the_pool_lacks_is_wrong_and_a_pool_text_is_marked():
    rows = run("rdes", LabelledTexts([POOL.texts[0].upper(), TEST.texts[0]], [POOL.labels[0], "None"])).rows
    assert rows.correct.tolist() == rows.overlaps_pool.tolist() == [True, False]


def test_no_inputs_is_an_error_that_says_so():
    with pytest.raises(InputError, match="no labelled texts"):
        run("rdes", LabelledTexts([], []))


def test_saved_runs_come_back_equal_and_replace_earlier_ones(tmp_path):
    runs = [run("rdes"), run("no-llm"), run("top-k", meter=Meter(scripted(), budget=9))]
    save_runs([run("rdes-untrained")], tmp_path / "runs")
    save_runs(runs, tmp_path / "runs")
    for saved, loaded in zip(runs, load_runs(tmp_path / "runs"), strict=True):
        assert (loaded.method, loaded.usage, loaded.seconds) == (saved.method, saved.usage, saved.seconds)
        pd.testing.assert_frame_equal(loaded.rows, saved.rows, check_exact=True)
    assert not (tmp_path / "runs/rdes-untrained.parquet").exists()
