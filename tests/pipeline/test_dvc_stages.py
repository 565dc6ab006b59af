import json
import shutil

import numpy as np
import pandas as pd
import pytest
from tiny_workspace import BUDGET, CLASSIFYING, FIRST_ROWS, STAGES, Workspace

from rdes import RDESClassifier
from rdes.classify.storage import load_label_index
from rdes.cli.workspace import PACKAGE, init_workspace
from rdes.evaluation.run import load_runs
from rdes.io.splits import held_out
from rdes.paper.fair_prompts import LABELLED_ROWS
from rdes.paper.methods import LEARNERS

CHECK, INGEST, FEATURES, TRAIN, EVALUATE, REPORT = STAGES
BASELINES = [name for name, learner in LEARNERS.items() if learner.baseline]


def test_every_method_is_scored_on_the_same_sample_of_the_test_split(finished):
    runs = load_runs(finished.root / "data/runs/tickets/fake/test")
    results = pd.read_csv(finished.root / "reports/results.csv").set_index("method")
    assert [run.method for run in runs] == list(results.index) == CLASSIFYING
    (texts,) = {tuple(run.rows.text) for run in runs}
    assert len(texts) == 12 and held_out(texts, 0.3).all()
    assert results.accuracy.tolist() == pytest.approx([run.rows.correct.mean() for run in runs], abs=1e-5)
    steps = 3 if "tickets/fake/rdes-b/policy.safetensors" in finished.models() else 1
    assert results.llm_calls[["no-llm", "top-k", "rdes-b", "rdes-c"]].tolist() == [0, 12, steps * 12, (steps + 1) * 12]
    assert results.train_calls[["top-k", "rdes-b", "rdes-ppo"]].tolist() == [0, BUDGET, BUDGET]


@pytest.mark.parametrize("learner", [name for name in LEARNERS if name not in BASELINES])
def test_the_library_opens_a_trained_model_and_predicts_as_the_stage_did(finished, learner):
    (run,) = [run for run in load_runs(finished.root / "data/runs/tickets/fake/test") if run.method == learner]
    model = RDESClassifier.load(finished.root / "models/tickets/fake" / learner)
    assert model.instruction == "Route the ticket."
    assert model.predict(run.rows.text).tolist() == run.rows.prediction.tolist()


@pytest.mark.parametrize("learner", BASELINES)
def test_a_baseline_is_evaluated_on_the_rows_that_it_chose(finished, learner):
    (run,) = [run for run in load_runs(finished.root / "data/runs/tickets/fake/test") if run.method == learner]
    pool = load_label_index(finished.root / "data/features/tickets/paper").pool
    chosen = {pool.inputs[row] for row in json.loads(finished.models()[f"tickets/fake/{learner}/rows.json"])}
    assert {text for shown in run.rows.demonstration_texts for text in shown} <= chosen


def test_a_second_run_runs_nothing(finished):
    assert finished.stages_run_by("dvc repro") == []
    assert finished.run("git status --porcelain") == ""


def test_git_holds_no_text_of_the_data(finished):
    history = finished.run("git log --patch --text")
    assert "b/reports/report.md" in history and "b/dvc.lock" in history and "b/reports/report.html" not in history
    assert not [text for text, _ in FIRST_ROWS if text in history]


def test_an_experiment_with_an_evaluation_setting_trains_nothing_and_shows_in_metrics_and_plots(workspace):
    assert workspace.stages_run_by("dvc exp run -S evaluate.n=31") == [CHECK, EVALUATE, REPORT]
    results = pd.read_csv(workspace.root / "reports/results.csv").set_index("method")
    change = json.loads(workspace.run("dvc metrics diff --json"))["reports/metrics.json"]["tickets.test.fake.fs"]
    assert set(results.n) == {31}
    assert change["new"] == results.accuracy["fs"] != change["old"]
    plots = json.loads(workspace.run("dvc plots show --json"))["data"]
    points = {name: plots[name][0]["content"]["data"]["values"] for name in ("Accuracy", "Reward", "Diversity")}
    assert [point["method"] for point in points["Accuracy"]] == CLASSIFYING
    assert {point["learner"] for point in points["Reward"]} >= {"rdes-b", "rdes-ppo"}
    assert "data/tickets.csv" not in workspace.run("git log --all --name-only")


def test_editing_a_module_outdates_the_stages_that_list_its_folder(workspace):
    library = workspace.root / "src/rdes"
    library.unlink()
    shutil.copytree(PACKAGE, library)

    def stale_after_editing(module):
        with (library / module).open("a") as file:
            file.write("# edited\n")
        return workspace.stale()

    assert stale_after_editing("report/report.py") == {REPORT}
    assert stale_after_editing("rl/ppo.py") == set(STAGES) - {INGEST}


def test_a_clone_pulls_the_trained_models_from_a_folder_remote(workspace, tmp_path):
    for command in (f"dvc remote add -d store {tmp_path}/store", "dvc push", "git commit -am Remote"):
        workspace.run(command)
    workspace.run(f"git clone . {tmp_path}/clone")
    clone = Workspace(tmp_path / "clone", workspace.home)
    init_workspace(clone.root)
    clone.export(FIRST_ROWS)
    assert clone.models() == {}
    clone.run("dvc pull")
    assert "tickets/fake/rdes-ppo/rdes-model.json" in clone.models()
    assert clone.models() == workspace.models()
    assert clone.stale() == {REPORT}, "git does not hold report.html"


def test_shuffling_the_test_labels_changes_no_policy(workspace):
    before, (texts, labels) = workspace.models(), map(np.array, zip(*FIRST_ROWS, strict=True))
    test = held_out(texts.tolist(), 0.3)
    labels[test] = np.random.default_rng(0).permutation(labels[test])
    workspace.export(zip(texts, labels, strict=True))
    assert workspace.stages_run_by("dvc repro train") == [INGEST]
    assert EVALUATE in workspace.stale()
    assert workspace.stages_run_by("dvc repro --force train") == [CHECK, INGEST, FEATURES, TRAIN]
    assert workspace.models() == before


def test_a_spent_budget_fails_the_evaluation_and_leaves_no_scores(workspace):
    workspace.change(evaluate={"remote_budget": 30, "methods": ["zs", "fs", "top-k"]})
    failed = workspace.attempt("dvc repro")
    assert failed.returncode != 0
    assert "The budget is 30 calls. Texts go to 127.0.0.1" in failed.stderr
    assert "The budget of 30 LLM calls ran out during top-k." in failed.stderr and "Traceback" not in failed.stderr
    assert not (workspace.root / "data/runs/tickets/fake").exists()


def test_the_estimate_asks_nothing_and_covers_what_evaluation_spends(finished, server, tmp_path):
    asked = len(server.headers)
    lines = finished.attempt("python -m tasks.estimate", RDES_CACHE_DIR=str(tmp_path)).stderr.splitlines()
    assert len(server.headers) == asked
    *training, evaluation = (int(line.split("about ")[1].split()[0]) for line in lines[1:])
    spent = pd.read_csv(finished.root / "reports/results.csv").llm_calls.sum()
    assert training == [BUDGET] * len(LEARNERS)
    untrained = [
        name for name in ("rdes-b", "rdes-ppo") if f"tickets/fake/{name}/policy.safetensors" not in finished.models()
    ]
    spared = 2 * 12 * (len(untrained) + ("rdes-b" in untrained))  # no calls in choosing, for rdes-c either
    spared += 4 * LABELLED_ROWS  # the two trials of prompts end at once, since this LLM gives no scores
    assert 0.9 * (spent + spared) <= evaluation <= 1.2 * (spent + spared)
