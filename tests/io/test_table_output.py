import datetime
import io
import json
import random
import resource
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rdes.errors import InputError, RDESError
from rdes.io.labelled import cell_texts
from rdes.io.output import add_columns, write_chunks
from rdes.io.tables import read_chunks

SUFFIXES = ["csv", "tsv", "jsonl", "parquet", "xlsx"]


def frame(**columns):
    return pd.DataFrame(columns, dtype=object)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_awkward_texts_survive_writing_and_reading(tmp_path, suffix):
    rng = random.Random(0)
    pieces = [*'ab ,;"\n\r\\é字🙂\x1b\u2028', "_x000D_", "NA"]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(7))) + "." for _ in range(150)]
    chunks = [frame(id=[f"r{row}" for row in range(at, at + 50)], text=texts[at : at + 50]) for at in (0, 50, 100)]
    write_chunks(chunks, tmp_path / f"out.{suffix}")
    assert [text for chunk in read_chunks(tmp_path / f"out.{suffix}") for text in cell_texts(chunk["text"])] == texts


def test_csv_defuses_formulas_but_not_numbers(capsys):
    write_chunks([frame(**{"=name": ["=1+1", "+A1", " -2+3", "@SUM(A1)", "-5", "+1.5e3", -7, "a=b"]})], None)
    expected = ["'=name", "'=1+1", "'+A1", "' -2+3", "'@SUM(A1)", "-5", "+1.5e3", "-7", "a=b"]
    assert capsys.readouterr().out.splitlines() == expected


def test_workbook_holds_text_as_text_and_numbers_as_numbers(tmp_path):
    write_chunks([frame(cell=["=1+1", "#N/A", "007", np.float64(0.5), 2**60])], tmp_path / "out.xlsx")
    cells = [(cell.value, cell.data_type) for (cell,) in openpyxl.load_workbook(tmp_path / "out.xlsx").active][1:]
    assert cells == [("=1+1", "s"), ("#N/A", "s"), ("007", "s"), (0.5, "n"), (str(2**60), "s")]


def test_text_too_long_for_excel_is_refused_not_cut(tmp_path):
    with pytest.raises(InputError, match="row 2: Excel holds at most"):
        write_chunks([frame(text=["a" * 40_000])], tmp_path / "out.xlsx")


@pytest.mark.parametrize(("terminal", "expected"), [(True, "text\n\\x1b[2J字\n"), (False, "text\n\x1b[2J字\n")])
def test_stdout_is_utf8_and_only_a_terminal_gets_escapes(monkeypatch, terminal, expected):
    class Stream(io.BytesIO):
        def isatty(self):
            return terminal

    stdout = io.TextIOWrapper(Stream(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", stdout)
    write_chunks([frame(text=["\x1b[2J字"])], None)
    assert stdout.buffer.getvalue().decode() == expected


def test_each_chunk_is_printed_before_the_next_is_made(capsys):
    def chunks():
        yield frame(text=["a"])
        assert capsys.readouterr().out == "text\na\n"
        yield frame(text=["b"])

    write_chunks(chunks(), None)
    assert capsys.readouterr().out == "b\n"


def test_printable_loads_without_pandas():
    code = "import sys, rdes.io.terminal; sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_bad_suffix_is_refused_before_any_work(tmp_path):
    chunks = iter([frame(text=["a"])])
    with pytest.raises(InputError, match=r"ends in \.csv"):
        write_chunks(chunks, tmp_path / "out.doc")
    assert len(list(chunks)) == 1


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_failure_midway_leaves_the_old_file(tmp_path, suffix):
    def chunks():
        yield frame(text=["a"])
        raise KeyboardInterrupt

    path = tmp_path / f"out.{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_chunks(chunks(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_parquet_types_are_settled_over_all_chunks(tmp_path):
    first = frame(late=[None], number=[1], mixed=[1], nested=[{"a": 1}], empty=[{}])
    second = frame(late=[3], number=[0.5], mixed=["x"], nested=[{"b": "y"}], empty=[{}])
    write_chunks([first, second], tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {
        "late": [None, 3],
        "number": [1.0, 0.5],
        "mixed": ["1", "x"],
        "nested": [{"a": 1, "b": None}, {"a": None, "b": "y"}],
        "empty": ["{}", "{}"],
    }


def test_parquet_columns_pass_through_with_their_types(tmp_path, capsys):
    source = pa.table({"id": [2**60, None], "day": [datetime.date(2024, 2, 1), None], "tags": [["a"], None]})
    pq.write_table(source, tmp_path / "in.parquet")
    for target in (tmp_path / "out.parquet", tmp_path / "out.jsonl", None):
        write_chunks(read_chunks(tmp_path / "in.parquet", 1), target)
    assert pq.read_table(tmp_path / "out.parquet").equals(source)
    assert [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()] == [
        {"id": 2**60, "day": "2024-02-01", "tags": ["a"]},
        {"id": None, "day": None, "tags": None},
    ]
    assert capsys.readouterr().out == f'id,day,tags\n{2**60},2024-02-01,"[""a""]"\n,,\n'


@pytest.mark.parametrize(
    ("own", "prefix"), [(["text"], ""), (["Status"], "rdes_"), (["status", "rdes_status"], "rdes_rdes_")]
)
def test_added_columns_never_overwrite_the_users(own, prefix):
    mine = dict.fromkeys(own, "mine")
    result = add_columns(pd.DataFrame(mine, index=[7]), {"prediction": ["a"], "status": np.array(["llm"])})
    assert result.to_dict("records") == [{**mine, f"{prefix}prediction": "a", f"{prefix}status": "llm"}]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [20, 2000])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_full_disk_is_named_and_leaves_the_old_file(tmp_path, suffix, rows):
    path, rng = tmp_path / f"out.{suffix}", random.Random(0)
    path.write_text("old")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(RDESError, match=f"Cannot write .*out.{suffix}"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (3500, usual[1]))
        try:
            write_chunks([frame(text=[rng.randbytes(100).hex() for _ in range(rows)])], path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists((st.text() | st.text("=+-@_x0D1 \t\r\n")).filter(str.strip), min_size=1, max_size=10))
def test_any_text_comes_back_from_a_workbook_unchanged(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "texts.xlsx"
    write_chunks([frame(id=range(len(texts)), text=texts)], path)
    assert next(read_chunks(path))["text"].tolist() == texts
