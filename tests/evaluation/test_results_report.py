import csv
import json
import subprocess
import sys
from dataclasses import replace

import pytest
from made_runs import POOL, TEST, made

from rdes.data.ingest import audit
from rdes.evaluation.report import Experiment, Training, write_report
from rdes.llm import LLMSettings

LLM = LLMSettings(spec="openai:/secret/path", base_url="https://secret.example/v1", input_price=1)
CURVE = [
    {"episode": 12, "reward": 0.25, "accuracy_reward": 0.125, "diversity": 0.8, "lambda": 0.5},
    {"episode": 24, "reward": 0.75, "accuracy_reward": 0.5, "diversity": 0.6, "lambda": 0.4, "validation_reward": 0.7},
]
TRAINING = {"rdes-b": Training(600, CURVE, ()), "rdes": Training(90, [], ["No policy was trained."])}


def experiment(dataset, right, n=100, training=TRAINING):
    runs = [made(method, "1" * count + "0" * (n - count)) for method, count in right.items()]
    return Experiment(dataset, "test", "small", LLM, 5, 0, runs, training)


BANK = experiment("bank", {"top-k": 60, "no-llm": 80, "rdes-c": 70, "rdes": 81})
SHOP = experiment("shop", {"top-k": 10, "no-llm": 10, "rdes": 11}, n=20, training={})


def written(folder, *experiments):
    write_report(experiments, {"bank": audit({"pool": POOL, "test": TEST})}, folder)
    return {path.name: path.read_text(encoding="utf-8") for path in folder.iterdir()}


def table(text):
    return list(csv.DictReader(text.splitlines()))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return written(tmp_path_factory.mktemp("report"), BANK, SHOP)


def test_results_have_a_row_for_each_method_with_its_training_calls_and_differences(files):
    assert files["results.csv"].startswith(
        "dataset,split,llm,method,k,seed,n,accuracy,ci_low,ci_high,invalid,"
        "llm_calls,prompt_tokens,completion_tokens,seconds,train_calls,"
    )
    names = ("method", "train_calls", "vs_top_k_difference", "vs_no_llm_difference", "vs_no_llm_beyond_noise")
    assert [[row[name] for name in names] for row in table(files["results.csv"])[:4]] == [
        ["top-k", "0", "", "-0.2", "True"],
        ["no-llm", "0", "0.2", "", ""],
        ["rdes-c", "600", "0.1", "-0.1", "True"],
        ["rdes", "90", "0.21", "0.01", "False"],
    ]
    assert json.loads(files["metrics.json"])["shop"] == {"test": {"small": {"top-k": 0.5, "no-llm": 0.5, "rdes": 0.55}}}


def test_a_loss_is_reported_as_plainly_as_a_win(files):
    assert "| rdes-c | top-k | better, beyond noise | +10.0 |" in files["report.md"]
    assert "| rdes-c | no-llm | worse, beyond noise | -10.0 |" in files["report.md"]
    assert "not corrected for multiple comparisons" in files["report.html"]


def test_means_weigh_datasets_equally_and_need_every_dataset(files):
    assert "| rdes | 68.0% | 81.0% | 55.0% |" in files["report.md"]
    assert "| rdes-c | – | 70.0% | – |" in files["report.md"]
    assert "| rdes | top-k | +13.0 | 1 | 1 | 0 |" in files["report.md"]


def test_only_the_small_sample_is_marked(files):
    overall, bank, shop, _ = files["report.md"].split("\n## ")[1:]
    assert "| bank | shop † |" in overall
    assert "too small" in shop
    assert "too small" not in bank


def test_training_and_the_audit_are_reported(files):
    for name in ("report.md", "report.html"):
        assert "0.250 in the first quarter, 0.750 in the last" in files[name]
        assert "There is no reward curve. No policy was trained." in files[name]
    assert f"| Rows | {len(POOL)} | {len(TEST)} |" in files["report.md"]


def test_no_file_holds_a_text_a_path_or_a_host(files):
    assert len(files) == 5
    assert not any(word in text for text in files.values() for word in ("secret", "://", "/tmp"))


def test_the_same_results_give_the_same_bytes(files, tmp_path):
    assert written(tmp_path, BANK, SHOP) == files


def test_a_curve_is_listed_once_however_many_splits_there_are(tmp_path):
    rows = table(written(tmp_path, BANK, replace(BANK, split="challenge"))["curves.csv"])
    assert [(row["learner"], row["episode"], row["reward"], row["validation_reward"]) for row in rows] == [
        ("rdes-b", "12", "0.25", ""),
        ("rdes-b", "24", "0.75", "0.7"),
    ]


@pytest.mark.parametrize("methods", [None, [], ["zs"], ["rdes-ppo"], ["no-llm", "a-new-one"]])
def test_any_subset_of_methods_gives_a_report(methods, tmp_path):
    experiments = [] if methods is None else [experiment("bank", dict.fromkeys(methods, 1), n=1, training={})]
    files = written(tmp_path, *experiments)
    assert [row["method"] for row in table(files["results.csv"])] == (methods or [])
    assert files["curves.csv"] == "dataset,llm,learner,episode,reward\n"


def test_an_incomplete_run_is_not_passed_off_as_a_result(tmp_path):
    runs = [made("rdes", "1" * 37 + "0" * 63, status="over_budget"), made("no-llm", "1" * 100)]
    files = written(tmp_path, replace(BANK, runs=runs, training={}))
    assert "37.0" not in files["report.md"]
    assert "| rdes | no-llm | incomplete |" in files["report.md"]
    assert [row["incomplete"] for row in table(files["results.csv"])] == ["True", "False"]
    assert json.loads(files["metrics.json"]) == {"bank": {"test": {"small": {"no-llm": 1}}}}


def test_a_datasets_name_stays_text(tmp_path):
    files = written(tmp_path, replace(SHOP, dataset="=a|<b>[c](d)"))
    assert "<b>" not in files["report.html"]
    assert r"## =a\|\<b\>\[c\](d)" in files["report.md"]
    assert table(files["results.csv"])[0]["dataset"] == "'=a|<b>[c](d)"


def test_a_verdict_needs_neither_matplotlib_nor_jinja():
    code = "import sys, rdes.evaluation.verdict; sys.exit('matplotlib' in sys.modules or 'jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
