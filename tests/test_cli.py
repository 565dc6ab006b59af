"""The commands, with a scripted server as the LLM."""

import errno
import io
import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
from fake_server import HANG, FakeServer, error
from scripted import EXAMPLE, knowing, read_prompt
from structured import REQUESTS
from tagged import TAGS, TEXTS

from rdes import RDESClassifier
from rdes.cli import main
from rdes.duplicates import overlaps
from rdes.limits import LONGEST_TEXT
from rdes.retrieval.index import Index

TABLE = pd.DataFrame({"Message": EXAMPLE.texts, "Category": EXAMPLE.labels})
KNOWING = knowing(EXAMPLE.texts, EXAMPLE.labels)
MAIN = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
from rdes.cli import main
sys.exit(main())
"""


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


def fit_options(server, budget=400):
    return ["--llm", "openai:fake", "--base-url", server.url, "--encoder", "none", "--budget", str(budget)]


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
    script = "import sys, rdes.cli; rdes.cli.arguments.parser().format_help(); print(*sys.modules)"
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
    assert 1 < len(selection["demonstrations"]) <= 12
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
    assert "<svg" in (folder / "model/evaluation/report.html").read_text()


def test_a_budget_that_cuts_only_a_control_short_is_no_failure(rdes):
    needed = json.loads(rdes("evaluate", "model", "test.xlsx", "--json").out)["methods"]["rdes"]["llm_calls"]
    result = json.loads(rdes("evaluate", "model", "test.xlsx", "--json", "--budget", needed).out)
    assert (result["outcome"], result["methods"]["top-k"]["incomplete"]) == ("helps", True)
    assert "No verdict" in rdes("evaluate", "model", "test.xlsx", "--budget", needed - 1, code=3).out


@pytest.mark.parametrize("budget", [(), ("--budget", 0)])
def test_a_model_that_never_asks_is_evaluated_without_the_llm_and_says_what_top_k_costs(budget, rdes, server, tmp_path):
    said = rdes("fit", "train.csv", "--out", tmp_path / "m", *fit_options(server, 0)).err
    command = ["evaluate", tmp_path / "m", "test.xlsx", "--json"]
    out, err = rdes(*command, *budget)
    result = json.loads(out)
    assert "No text goes to the LLM" in rdes(*command, *budget, "--dry-run").out
    assert not server.bodies and "Texts go to" not in said + err
    assert (list(result["methods"]), result["outcome"]) == (["rdes", "no-llm"], "not_asked")
    advised = re.search(r"top-k too, add --budget (\d+)\. That would take about", " ".join(result["remarks"]))[1]
    paid = json.loads(rdes(*command, "--budget", advised).out)
    assert paid["methods"]["top-k"]["llm_calls"] == result["skipped"]["top-k"]["llm_calls"] > 50
    assert not paid["methods"]["top-k"]["incomplete"] and not paid["skipped"]


@pytest.mark.parametrize("rows", [1, 2])
def test_a_budget_of_0_sends_no_text_however_small_the_pool(rows, rdes, server, tmp_path):
    TABLE.groupby("Category").head(rows).to_csv(tmp_path / "few.csv", index=False)
    rdes("fit", tmp_path / "few.csv", "--out", tmp_path / "m", *fit_options(server, 0))
    server.headers.clear()
    assert set(table(rdes("predict", tmp_path / "m", "test.xlsx").out).status) == {"prior"}
    rdes("evaluate", tmp_path / "m", "test.xlsx")
    assert not server.bodies and not server.headers


def test_a_budget_of_0_needs_none_of_the_llms_files(rdes, tmp_path):
    (empty := tmp_path / "no-llm-here").mkdir()
    model = tmp_path / "m"
    rdes("fit", "train.csv", "--out", model, "--budget", 0, "--encoder", "none", "--llm", f"hf:{empty}")
    assert all(table(rdes("predict", model, "test.xlsx").out).prediction)
    assert "Prompt:" in rdes("select", model, "my parcel is late").out
    assert "did not ask the LLM" in rdes("evaluate", model, "test.xlsx").out
    assert "no-llm-here" in rdes("evaluate", model, "test.xlsx", "--budget", 5, code=1).err


def test_evaluate_encodes_each_text_and_looks_for_overlaps_once(rdes, monkeypatch):
    encoded, vectors_of = [], Index.vectors_of
    monkeypatch.setattr(Index, "vectors_of", lambda index, texts: encoded.extend(texts) or vectors_of(index, texts))
    monkeypatch.setattr("rdes.evaluation.run.overlaps", counted := Mock(wraps=overlaps))
    assert "top-k" in rdes("evaluate", "model", "test.xlsx").out
    assert (encoded, counted.call_count) == (EXAMPLE.texts[400:], 1)


def test_another_llm_is_announced_and_not_called_calibrated(rdes, folder, tmp_path):
    with FakeServer(answer) as other:
        other.respond = lambda path, headers, body, respond=other.respond: respond(
            path, headers, body and body | {"model": "fake"}
        )
        out, err = rdes("evaluate", "model", "test.xlsx", "--json", "--llm", "openai:other", "--base-url", other.url)
    assert "not calibrated" in err
    assert json.loads(out)["calibrated"] is False


def test_an_outage_during_fit_leaves_the_old_model_whole(rdes, folder):
    before = outputs(folder / "model")
    with FakeServer(lambda prompt: error(503)) as down:
        rdes("fit", "train.csv", "--out", "model", *fit_options(down), "--set", "llm.retries=0", code=1)
    assert outputs(folder / "model") == before


def outputs(folder):
    """Reports are left out, since they hold timings."""
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".html"}


STOPPED = {
    "fit": "fit train.csv --out {}/out --llm openai:fake --encoder none --budget 40 --agent q",
    "predict": "predict model test.xlsx --out {}/out.csv",
    "evaluate": "evaluate model test.xlsx --report {}/out.html",
}


@pytest.mark.parametrize(
    ("command", "sign", "code"), [*((name, signal.SIGKILL, -9) for name in STOPPED), ("predict", signal.SIGINT, 130)]
)
def test_a_stopped_command_keeps_its_old_output_and_the_rerun_gives_the_same(command, sign, code, rdes, tmp_path):
    with FakeServer(answer) as own:
        arguments = [*STOPPED[command].format(tmp_path).split(), "--base-url", own.url, "--set", "llm.concurrency=1"]
        rdes(*arguments)
        before, asked, (output,) = outputs(tmp_path), len(own.bodies), tmp_path.iterdir()
        stamp = output.stat().st_mtime_ns
        rdes("purge-cache")

        def stop_midway(prompt):
            if len(own.bodies) == asked + 20:
                process.send_signal(sign)
                return HANG
            return answer(prompt)

        own.answer = stop_midway
        process = subprocess.Popen([sys.executable, "-c", MAIN, *arguments], stderr=subprocess.PIPE, text=True)
        assert "Traceback" not in process.communicate(timeout=300)[1]
        assert process.returncode == code and output.stat().st_mtime_ns == stamp
        rdes(*arguments)
    assert outputs(tmp_path) == before and list(tmp_path.iterdir()) == [output]
    assert len(own.bodies) < 2 * asked + 10  # it repeats the request in flight, and the back end's probes


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("fit train.csv --out {} --encoder none --budget 0 --llm openai:fake", "out"),
        ("predict model test.xlsx --out {}", "out.csv"),
        ("evaluate model test.xlsx --report {}", "out.html"),
    ],
)
def test_a_full_disk_is_named_and_spoils_nothing(command, output, rdes, tmp_path, monkeypatch):
    arguments = command.format(tmp_path / output).split()
    rdes(*arguments)
    before, stamp = outputs(tmp_path), (tmp_path / output).stat().st_mtime_ns
    monkeypatch.setattr("os.fsync", Mock(side_effect=OSError(errno.ENOSPC, "")))
    assert f"Cannot write {tmp_path / output}: No space left" in rdes(*arguments, code=1).err
    assert outputs(tmp_path) == before and (tmp_path / output).stat().st_mtime_ns == stamp


@pytest.mark.parametrize("labels", [[1.0, 2.0], ["cafe\u0301", "two  words"]])
def test_labels_fitted_in_python_match_themselves_in_a_file(labels, rdes, server, tmp_path):
    rows = pd.DataFrame({"text": ["red apple", "ripe banana"], "label": labels})
    RDESClassifier("openai:fake", base_url=server.url, encoder=None).fit(rows.text, rows.label).save(tmp_path / "m")
    rows.to_csv(tmp_path / "in.csv", index=False)
    verdict = json.loads(rdes("evaluate", tmp_path / "m", tmp_path / "in.csv", "--json", "--budget", 0).out)
    assert verdict["methods"]["no-llm"]["accuracy"] == 1


def test_a_file_with_too_many_rows_is_refused(rdes, monkeypatch):
    monkeypatch.setattr("rdes.limits.MOST_ROWS", 127)
    assert "more than 127 labelled texts" in rdes("evaluate", "model", "test.xlsx", code=1).err


def test_a_label_that_the_pool_lacks_counts_as_wrong_and_is_mentioned(rdes, tmp_path):
    TABLE[:4].assign(Category=[*EXAMPLE.labels[:3], "unheard of"]).to_csv(tmp_path / "in.csv", index=False)
    verdict = json.loads(rdes("evaluate", "model", tmp_path / "in.csv", "--json").out)
    assert verdict["methods"]["rdes"]["accuracy"] == 0.75
    assert "Inputs with a label that the model lacks count as wrong: 1 here." in verdict["remarks"]


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_text_past_the_limit_in_the_last_row_is_refused_before_any_call(command, rdes, server, tmp_path):
    texts = [*EXAMPLE.texts[400:] * 40, "a" * (LONGEST_TEXT + 1)]
    pd.DataFrame({"text": texts, "label": "x"}).to_parquet(tmp_path / "in.parquet")
    assert "data row 5121 has 1,000,001 characters" in rdes(command, "model", tmp_path / "in.parquet", code=1).err
    assert not server.bodies


@pytest.mark.parametrize("page", ["README.md", "docs/cli.md"])
def test_the_manuals_commands_run(page, rdes, server, folder, tmp_path, monkeypatch):
    lines = re.findall(r"^rdes .*", (Path(__file__).parents[1] / page).read_text(), re.M)
    monkeypatch.chdir(tmp_path)
    TABLE[:400].to_csv("tickets.csv", index=False)
    TABLE[400:].to_csv("held-back.csv", index=False)
    TABLE[400:].to_excel("new.xlsx", index=False)
    for name, rows in (("requests.jsonl", slice(6)), ("more-requests.jsonl", slice(6, 9))):
        pd.DataFrame({"input": REQUESTS.texts, "output": REQUESTS.labels})[rows].to_json(
            name, orient="records", lines=True
        )
    TABLE[:100].to_csv("chats.csv", index=False)
    issues = pd.DataFrame({"title": "Help", "body": TEXTS[:12], "labels": TAGS[:12]})
    issues.to_json("issues.jsonl", orient="records", lines=True)
    for _, *arguments in (shlex.split(line, comments=True) for line in lines):
        rdes(*arguments, *fit_options(server) if arguments[0] == "fit" else ())
    assert Path("model/evaluation/report.html").exists()
    assert pd.read_excel("labelled.xlsx", engine="openpyxl").prediction.isin(EXAMPLE.labels).sum() == len(TABLE) - 400


def test_a_key_reaches_neither_model_nor_cache_nor_log(rdes, tmp_path, monkeypatch):
    monkeypatch.setenv("RDES_CACHE_DIR", str(tmp_path / "cache"))
    with FakeServer(answer, key="sk-very-secret") as guarded:
        monkeypatch.setenv(f"RDES_KEY_127_0_0_1_HTTP_{guarded.port}", "sk-very-secret")
        out, err = rdes("fit", "train.csv", "--out", tmp_path / "model", *fit_options(guarded, 40))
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
        ("fit train.csv --out .", "the working directory"),
        ("fit train.csv --out cache", "not part of an RDES model"),
        ("fit train.csv --out m --llm openai:a --set llm.spec=openai:b", "differ"),
        ("predict model test.xlsx --sheet Data", "Its sheets are: Sheet1"),
        ("predict cache test.xlsx", "not an RDES model"),
        ("predict model test.xlsx --out test.xlsx", "never overwritten"),
        ("predict model test.xlsx --out model/out.csv", "inside the model"),
        ("predict model test.xlsx --out out.docx", "docx"),
        ("evaluate model test.xlsx --report cache", "a folder or a device"),
        ("fit train.csv --out m --set llm.device=gpu", 'no device "gpu"'),
        ("fit train.csv --out m --set llm.concurency=2", "docs/llms.md"),
        ("predict model test.xlsx --threshold 7", "threshold"),
        ("evaluate model test.xlsx --set k=3", "fixed by"),
        ("fit train.csv --out m --metric json", "--metric is for the task generate"),
        ("fit train.csv --out m --task classify --template t.txt", "--template is for the task generate"),
        ("fit train.csv --out m --example-template t.txt", "--example-template is for"),
        ("fit train.csv --out m --max-prompt-tokens 0", "--max-prompt-tokens is for"),
        ("fit train.csv --out m --set max_output_tokens=9", "--set max_output_tokens is for"),
        ("evaluate model test.xlsx --metric exact", "--metric is for the task generate"),
    ],
)
def test_a_mistake_gets_one_line_before_any_call(arguments, message, rdes, server):
    out, err = rdes(*arguments.split(), code=1)
    assert err.splitlines()[-1].startswith("rdes: ")
    assert message in err.splitlines()[-1]
    assert not out
    assert not server.bodies


@pytest.fixture
def titled(rdes, server, tmp_path, monkeypatch):
    """A model fitted on `title`, beside a file whose `body` and `label` point the other way."""
    monkeypatch.chdir(tmp_path)
    rows = {"title": ["café apple", "ripe banana"], "body": ["ripe banana", "café apple"], "team": ["a", "b"]}
    pd.DataFrame(rows | {"label": ["b", "a"]}).to_csv("in.csv", index=False)
    command = [
        "fit",
        "in.csv",
        "--out",
        "m",
        *fit_options(server, 0),
        "--text-column",
        "title",
        "--label-column",
        "team",
    ]
    assert 'texts from "title" and labels from "team"' in rdes(*command).err
    return command


def test_a_model_reads_the_columns_that_it_was_fitted_on(titled, rdes):
    out, err = rdes("predict", "m", "in.csv")
    assert table(out).prediction.tolist() == ["a", "b"]
    assert err.count('Reading texts from "title".') == 1
    out, err = rdes("evaluate", "m", "in.csv", "--json")
    assert json.loads(out)["methods"]["no-llm"]["accuracy"] == 1
    assert 'texts from "title" and labels from "team"' in err
    out, err = rdes("predict", "m", "in.csv", "--text-column", "body")
    assert table(out).prediction.tolist() == ["b", "a"]
    assert 'fitted on texts from "title"' in err
    RDESClassifier.load("m").save("copy")
    assert RDESClassifier.load("copy").model_.settings.text_columns == ["title"]


def test_predict_reads_stdin_in_another_encoding(titled, rdes, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("café apple\nripe banana\n".encode("cp1252"))))
    rows = table(rdes("predict", "m", "-", "--encoding", "cp1252").out)
    assert rows[["text", "prediction"]].to_numpy().tolist() == [["café apple", "a"], ["ripe banana", "b"]]


def test_git_sees_no_default_output_and_a_new_fit_takes_the_report_away(titled, rdes):
    subprocess.run(["git", "init", "--quiet"], check=True)
    report = Path("m/evaluation/report.html").resolve()
    assert str(report) in rdes("evaluate", "m", "in.csv").err
    Path("m/.gitignore").write_text("!*\n.gitignore\n")  # the user has chosen to commit the model
    seen = subprocess.run(["git", "ls-files", "--others", "--exclude-standard"], capture_output=True, text=True).stdout
    assert report.exists() and "in.csv" in seen and "report" not in seen
    (notes := report.with_name("notes.txt")).touch()
    assert "not part of an RDES model" in rdes(*titled, code=1).err
    notes.unlink()
    rdes(*titled)
    assert not report.exists()


@pytest.mark.parametrize("switch", ["--trust-labels", "--task=classify"])
def test_json_labels_are_refused_unless_trusted(switch, rdes, server, tmp_path):
    pd.DataFrame({"text": ["red", "ripe"], "label": ['{"a": 1}', '{"a": 2}']}).to_csv(tmp_path / "in.csv", index=False)
    command = ["fit", tmp_path / "in.csv", "--out", tmp_path / "m", *fit_options(server, 0)]
    assert "--task generate" in rdes(*command, code=1).err
    assert "--task generate" in rdes(*command, "--dry-run", code=1).err
    rdes(*command, switch)
    assert len(RDESClassifier.load(tmp_path / "m").add_examples(["raw"], ['{"a": 3}']).classes_) == 3


@pytest.mark.parametrize("options", ["--label-column a --label-column b", "--k 1 --k=2", "--set a=1 --set a=2"])
def test_an_option_with_two_values_is_wrong_usage(options, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "in.csv", "--out", "m", "--out", "m", *options.split()])
    assert re.search(f"argument {options.split()[0]}: .*given twice", capsys.readouterr().err)


def test_select_prints_any_text_in_an_ascii_locale(rdes, monkeypatch):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii", write_through=True))
    assert main(["select", "model", "café 字", "--json"]) == 0
    assert "café 字" in json.loads(written.getvalue())["prompt"]
