"""The commands, with a scripted server as the LLM."""

import io
import json
import re
import subprocess
import sys

import pandas as pd
import pytest
from fake_server import FakeServer, error
from scripted import EXAMPLE, knowing, read_prompt

from rdes import RDESClassifier
from rdes.cli import main

TABLE = pd.DataFrame({"Message": EXAMPLE.texts, "Category": EXAMPLE.labels})
KNOWING = knowing(EXAMPLE.texts, EXAMPLE.labels)


def answer(prompt):
    text, shown = read_prompt(prompt) if "Text: " in prompt else ("", [])
    return KNOWING(text, shown, ["ok"])


@pytest.fixture(scope="module")
def server():
    with FakeServer(answer) as running:
        yield running


@pytest.fixture(scope="module")
def folder(tmp_path_factory, server):
    folder = tmp_path_factory.mktemp("cli")
    TABLE[:400].to_csv(folder / "train.csv", index=False, sep=";", encoding="utf-8-sig")
    TABLE[400:].to_excel(folder / "test.xlsx", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RDES_CACHE_DIR", str(folder / "cache"))
        assert main(["fit", str(folder / "train.csv"), "--out", str(folder / "model"), *fit_options(server)]) == 0
    return folder


def fit_options(server):
    return ["--llm", "openai:fake", "--base-url", server.url, "--encoder", "none", "--budget", "400"]


@pytest.fixture
def rdes(folder, server, capsys, monkeypatch):
    monkeypatch.chdir(folder)
    server.bodies.clear()

    def run(*arguments, code=0):
        assert main([str(argument) for argument in arguments]) == code
        return capsys.readouterr()

    return run


def table(output):
    return pd.read_csv(io.StringIO(output), dtype=str, keep_default_na=False)


def test_help_needs_none_of_the_slow_libraries():
    script = "import sys, rdes.cli; rdes.cli.parser().format_help(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pandas", "pydantic", "torch"} & set(loaded)


def test_predict_keeps_every_row_and_column_and_agrees_with_the_library(rdes, server):
    out, err = rdes("predict", "model", "test.xlsx")
    rows = table(out)
    assert list(rows) == ["Message", "Category", "prediction", "confidence", "status"]
    assert rows.Message.tolist() == EXAMPLE.texts[400:]
    assert (rows.status == "llm").sum() == len(server.bodies) > 50
    assert rows.prediction.tolist() == RDESClassifier.load("model").predict(EXAMPLE.texts[400:]).tolist()
    assert f"Texts go to 127.0.0.1:{server.port}" in err


def test_predict_never_overwrites_the_users_columns_and_keeps_rows_without_text(rdes, tmp_path):
    (tmp_path / "in.csv").write_text("id,text,status\n007,,open\n008,=1+1,closed\n")
    rdes("predict", "model", tmp_path / "in.csv", "--out", tmp_path / "out.xlsx", "--threshold", 1)
    rows = pd.read_excel(tmp_path / "out.xlsx", engine="openpyxl", dtype=str, keep_default_na=False)
    assert rows[["id", "text", "status", "rdes_prediction", "rdes_status"]].to_numpy().tolist() == [
        ["007", "", "open", "", "error"],
        ["008", "=1+1", "closed", "", "abstained"],
    ]


def test_predict_keeps_order_across_chunks(rdes, tmp_path):
    pd.DataFrame({"n": range(4500), "text": (EXAMPLE.texts[:9] * 500)}).to_parquet(tmp_path / "in.parquet")
    rows = table(rdes("predict", "model", tmp_path / "in.parquet").out)
    assert rows.n.tolist() == [str(n) for n in range(4500)]
    assert rows.prediction.tolist() == EXAMPLE.labels[:9] * 500


def test_a_spent_budget_marks_the_rows_and_the_exit_code(rdes, server):
    out, err = rdes("predict", "model", "test.xlsx", "--budget", 10, code=3)
    rows = table(out)
    assert (rows.status == "llm").sum() == len(server.bodies) == 10
    assert "over_budget" in set(rows.status)
    assert all(rows.prediction)
    assert "budget of 10 LLM calls ran out" in err


def test_a_dry_run_spends_nothing_and_foresees_the_calls(rdes, server):
    fit = rdes(
        "fit", "train.csv", "--out", "unmade", *fit_options(server), "--dry-run", "--set", "llm.input_price=2"
    ).out
    estimate = rdes("predict", "model", "test.xlsx", "--dry-run").out
    rdes("evaluate", "model", "test.xlsx", "--dry-run")
    assert not server.bodies
    assert "about 400 LLM calls" in fit
    assert "costing" in fit
    assert "The budget is 5,000 calls" in estimate
    rdes("predict", "model", "test.xlsx")
    assert re.search(r"about (\d+) LLM", estimate)[1] == str(len(server.bodies))


def test_select_prints_demonstrations_and_prompt_without_a_call(rdes, server):
    selection = json.loads(rdes("select", "model", "my parcel {0} is late", "--json").out)
    assert len(selection["demonstrations"]) == 5
    assert selection["prompt"].endswith("Text: my parcel {0} is late\nLabel:")
    assert selection["prompt"] in rdes("select", "model", "my parcel {0} is late").out
    assert "\x1b" not in rdes("select", "model", "\x1b[2J late").out
    assert not server.bodies


def test_evaluate_finds_that_a_strong_llm_helps_at_the_same_cost_cold_or_warm(rdes, folder):
    cold, warm = (json.loads(rdes("evaluate", "model", "test.xlsx", "--json").out) for _ in range(2))
    assert cold["methods"]["rdes"]["accuracy"] > cold["methods"]["no-llm"]["accuracy"] + 0.1
    assert cold["outcome"] == "helps"
    assert cold["methods"]["no-llm"]["llm_calls"] == 0
    for count in ("llm_calls", "prompt_tokens"):
        assert cold["methods"]["rdes"][count] == warm["methods"]["rdes"][count] > 0
    assert "<svg" in (folder / "model-report.html").read_text()


def test_another_llm_is_announced_and_not_called_calibrated(rdes, folder, tmp_path):
    with FakeServer(answer) as other:
        other.respond = lambda path, headers, body, respond=other.respond: respond(
            path, headers, body and body | {"model": "fake"}
        )
        out, err = rdes("evaluate", "model", "test.xlsx", "--json", "--llm", "openai:other", "--base-url", other.url)
    assert "not calibrated" in err
    assert json.loads(out)["calibrated"] is False


def test_an_outage_during_fit_leaves_the_old_model_whole(rdes, folder):
    before = {file: file.read_bytes() for file in (folder / "model").iterdir()}
    with FakeServer(lambda prompt: error(503)) as down:
        rdes("fit", "train.csv", "--out", "model", *fit_options(down), "--set", "llm.retries=0", code=1)
    assert {file: file.read_bytes() for file in (folder / "model").iterdir()} == before


def test_a_key_reaches_neither_model_nor_cache_nor_log(rdes, tmp_path, monkeypatch):
    monkeypatch.setenv("RDES_CACHE_DIR", str(tmp_path / "cache"))
    with FakeServer(answer, key="sk-very-secret") as guarded:
        monkeypatch.setenv(f"RDES_KEY_127_0_0_1_HTTP_{guarded.port}", "sk-very-secret")
        out, err = rdes("fit", "train.csv", "--out", tmp_path / "model", *fit_options(guarded), "--budget", 40)
    assert guarded.bodies
    assert "very-secret" not in out + err
    assert not any(b"very-secret" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit missing.csv --out m", "missing.csv"),
        ("fit train.csv --out m --label-column team", "Its columns are: Message, Category"),
        ("fit train.csv --out m --llm gpt-4", "must be hf:"),
        ("fit train.csv --out m --set training.discount=2", "training.discount"),
        ("fit train.csv --out m --set nonsense", "must look like"),
        ("fit train.csv --out .", "not part of an RDES model"),
        ("predict cache test.xlsx", "not an RDES model"),
        ("predict model test.xlsx --out test.xlsx", "never overwritten"),
        ("predict model test.xlsx --out model/out.csv", "inside the model"),
        ("predict model test.xlsx --out out.docx", "docx"),
        ("predict model test.xlsx --threshold 7", "threshold"),
        ("evaluate model test.xlsx --set k=3", "fixed by"),
    ],
)
def test_a_mistake_gets_one_line_before_any_call(arguments, message, rdes, server):
    out, err = rdes(*arguments.split(), code=1)
    assert err.splitlines()[-1].startswith("rdes: ")
    assert message in err.splitlines()[-1]
    assert not out
    assert not server.bodies
