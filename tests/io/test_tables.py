import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import os
import random
import threading
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rdes.errors import InputError
from rdes.io import delimited
from rdes.io.columns import Columns, Wanted
from rdes.io.output import write_chunks
from rdes.io.source import open_source
from rdes.io.tables import read_chunks, read_frames

CLEAN = [["text", "label"], ["Hello, café", "007"], ["NA", "None"]]


def table(path, expect=(), sheet=None, encoding=None, rows=2048):
    with open_source(path, sheet, encoding) as source:
        frames = list(read_frames(source, Wanted(Columns(expect)), rows))
    return [list(frames[0].columns), *(row for frame in frames for row in frame.to_numpy().tolist())]


@pytest.fixture
def read(tmp_path):
    def read(content, name="in.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return table(tmp_path / name, **options)

    return read


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


MESSY = {
    "clean": 'text,label\n"Hello, café",007\nNA,None\n',
    "semicolons": "text;label\nHello, café;007\nNA;None",
    "tabs": "text\tlabel\nHello, café\t007\nNA\tNone\n",
    "bom and crlf": '\ufefftext,label\r\n"Hello, café",007\r\nNA,None\r\n',
    "cr": 'text,label\r"Hello, café",007\rNA,None\r',
    "blank rows": '\ntext,label\n,\n"Hello, café",007\n\n  \nNA,None\n,\n',
    "title": 'Tickets,\n\ntext,label\n"Hello, café",007\nNA,None\n',
    "title with a comma and a quote": '"Tickets, March\nExport, final\ntext,label\n"Hello, café",007\nNA,None\n',
    "sep line": "sep=;\ntext;label\nHello, café;007\nNA;None\n",
    "padded names": ' text ,label \n"Hello, café",007\nNA,None\n',
    "spaces after commas": '"text", "label"\n"Hello, café", "007"\nNA, None\n',
    "empty columns": ',text,label,,\n,"Hello, café",007,,\n,NA,None,,\n',
    "rows end in a comma": 'text,label\n"Hello, café",007,\nNA,None,\n',
    "joined files": 'text,label\n"Hello, café",007\n\ufefftext,label\nNA,None\n',
    "joined and quoted": '\ufeff"text","label"\n"Hello, café","007"\n\ufeff"Text","Label"\n"NA","None"\n',
    "joined by copy": 'text,label\r\n"Hello, café",007\r\nNA,None\r\n\x1a',
    "powershell": '#TYPE System.Object\r\n"text","label"\r\n"Hello, café","007"\r\n"NA","None"\r\n',
    "sqlcmd": "text;label\n----;-----\nHello, café;007\nNA;None\n\n(2 rows affected)\n",
    "psql": "text|label\nHello, café|007\nNA|None\n(2 rows)\n",
    "markdown": "|text|label|\n| --- | :-- |\n|Hello, café|007|\n|NA|None|\n",
    "code fence": '```csv\ntext,label\n"Hello, café",007\nNA,None\n```\n',
}


@pytest.mark.parametrize("form", MESSY)
def test_messy_csv_reads_like_a_clean_one(read, form):
    assert read(MESSY[form]) == CLEAN


@pytest.mark.parametrize("expect", [(), ["Complaint"]])
def test_unusual_header_is_found_below_a_title(read, expect):
    assert read("Export\ncomplaint;team\na, b;x\nc;y\n", expect=expect)[:2] == [["complaint", "team"], ["a, b", "x"]]


def test_values_that_are_common_column_names_are_not_the_header(read):
    assert read("complaint,team\na,x\nb,question\n")[0] == ["complaint", "team"]
    assert read("text,kind,area\na,bug,x\nb,question,class\n")[0] == ["text", "kind", "area"]


def test_one_column_file_keeps_commas_and_quoted_gaps(read):
    assert read('text\na, b\n"c, d"\n\n""\ne; f, g\n') == [["text"], ["a, b"], ["c, d"], [""], ["e; f, g"]]


def test_one_column_file_with_two_possible_headers_needs_the_name(read):
    with pytest.raises(InputError, match="line 1 or line 2 could be the header"):
        read("Tickets\ntext\nhello\n")
    assert read("Tickets\ntext\nhello\n", expect=["text"]) == [["text"], ["hello"]]


def test_letters_that_open_and_close_alike_are_not_taken_for_swallowed_rows(read):
    assert read("text,label\nhi,a\n" + '"Hi,\nThanks",a\n' * 2)[2:] == [["Hi,\nThanks", "a"]] * 2


def test_quoted_line_breaks_stay_in_their_cell(read):
    assert read('text,label\n"Hi,\r\nmy card",a\nb,a\n')[1:] == [["Hi,\r\nmy card", "a"], ["b", "a"]]
    assert read('text\tlabel\n"one\n""two"""\ta\n', "in.tsv")[1:] == [['one\n"two"', "a"]]


@pytest.mark.parametrize("texts", [['"unclosed', "b"], ['"hi" he said', "b"], ['"opens', "b", 'a screen of 5"']])
def test_tsv_with_stray_quotes_keeps_every_row(read, texts):
    content = "text\tlabel\n" + "".join(f"{text}\tx\n" for text in texts)
    assert read(content, "in.tsv")[1:] == [[text, "x"] for text in texts]


def test_unnamed_and_repeated_columns_get_distinct_names(read):
    assert read(",text,note,note\n0,a,b,c\n") == [["column_1", "text", "note", "note_2"], ["0", "a", "b", "c"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.csv", 'text,label\na,x\n"open,x\nb,y\n', "line 3: a quote opens a cell"),
        ("in.csv", 'text\n"open\nb\n', "line 2: a quote opens a cell"),
        ("in.csv", 'text,label\na,x\n"open,x\nsize 5",x\n', "joins lines 3 to 4"),
        ("in.csv", 'id,text\n1,a\n2,"open\n3,size 5"\n', "joins lines 3 to 4"),
        ("in.csv", 'text,label\n"a\nb",x\nHello, you,y\n', "line 4: the row has 3 cell"),
        ("in.csv", "text,label\na,x\nHello, you,\n", "line 3: the row has 3 cell"),
        ("in.csv", "text,label,\nHello, you,y\n", "line 2: the row has 3 cell"),
        ("in.tsv", "text\tlabel\na\tx\ncut off", "line 3: the row has 1 cell"),
        ("in.csv", "text,text\na,b\n", 'two columns named "text"'),
        ("in.csv", "\n\n", "is empty"),
        ("in.csv", "text\ncafé\n".encode("cp1252"), "not UTF-8.*--encoding"),
        ("in.csv", "text\na\n".encode("utf-16"), "not UTF-8"),
        ("in.csv", "text\na\n".encode("utf-16-le"), "not UTF-8"),
        ("in.csv", "\0" * 100, "damaged"),
        ("in.csv", "text,label\na,x\nlabel,text\ny,b\n", "line 3: the header comes again .* another order"),
        ("in.jsonl", '{"text": "é'.encode()[:-1], "cut off"),
        ("in.jsonl", '{"text": "a"}\n\n{"text": \n', "line 3: not valid JSON"),
        ("in.jsonl", '{"text": "a"}\n[1]', "line 2: not a JSON object"),
        ("in.json", '[{"text": "a"}, 1]', "item 2: not a JSON object"),
        ("in.json", '[\n{"text": "a"},\n{"te', "line 3: not valid JSON"),
        ("in.json", '{"text": {"0": "a", "1": "b"}}', "one object that holds whole columns"),
        ("in.json", "[]", "is empty"),
        ("in.csv.gz", gzip.compress(b"text\na\n", mtime=0)[:-6], "Cannot unpack"),
        ("in.csv.zst", pa.compress(b"text\na\n", "zstd", asbytes=True)[:-3], "Cannot unpack"),
        ("in.csv.xz", "text\na\n", "Cannot unpack"),
        ("in.csv", "cancel my order\nwhere is it\n", "could be a text"),
        ("in.csv", "取消订单\n包裹在哪里\n", "could be a text"),
        ("in.txt", "cannot log in\n\nquestion\nwhere is it\n", "line 1 or line 3 could be the header"),
        ("in.txt", "cannot log in\nquestion, about a bill\nhi, there\n", "line 1 or line 2 could be the header"),
        ("in.parquet", "text\na\n", "not a readable Parquet file"),
        ("in.xlsx", "text\na\n", "not a readable Excel workbook"),
        ("in.pdf", "text\na\n", "Save it as .csv"),
    ],
)
def test_unreadable_file_is_refused_with_its_cause(read, name, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(content, name)
    assert name in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_missing_file_and_folder_are_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: No such file"):
        table(tmp_path / "gone.csv")
    with pytest.raises(InputError, match="is a folder"):
        table(tmp_path)


def test_bad_last_row_is_found_before_the_first_chunk(tmp_path):
    (tmp_path / "in.csv").write_text("text,label\n" + "a,x\n" * 500 + "a,b,c\n")
    with pytest.raises(InputError, match="line 502"):
        next(read_chunks(tmp_path / "in.csv", 2))


def test_header_alone_gives_one_empty_frame(read, tmp_path):
    pq.write_table(pa.table({"text": pa.array([], pa.string())}), tmp_path / "in.parquet")
    assert read("text\n") == table(tmp_path / "in.parquet") == [["text"]]


def test_json_lines_keep_types_and_share_columns_over_chunks(read):
    content = '{"text": "a", "id": 9007199254740993}\n{"text": "b"}\n{"text": "cut \\ud83d", "tags": [1]}\n'
    expected = [["text", "id", "tags"], ["a", 9007199254740993, None], ["b", None, None], ["cut \ufffd", None, [1]]]
    assert read(content, "in.jsonl", rows=2) == expected


def test_workbook_cells_read_as_typed_from_the_sheet_with_the_data(tmp_path, caplog):
    rows = [["Tickets"], [], [None, "text", "n"], [None, "007", 12], [], [None, "NA", 0.1]]
    rows += [[None, True, datetime.date(2024, 2, 1)], [None, "x"]]
    path = workbook(tmp_path / "in.xlsx", Notes=[["Read me"]], Empty=[], Data=rows)
    assert table(path) == [["text", "n"], ["007", "12"], ["NA", "0.1"], ["TRUE", "2024-02-01"], ["x", ""]]
    assert "only 'Data' is read" in caplog.text
    assert "header is on line 3" in caplog.text


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_whatever_a_csv_writer_wrote_comes_back(tmp_path, delimiter):
    rng = random.Random(0)
    for _ in range(25):
        texts = ["".join(rng.choices("ab ,;|\"'\n\r\\é字", k=rng.randrange(9))) for _ in range(8)]
        rows = [["text", "label"], *([text, f"label {row}"] for row, text in enumerate(texts))]
        with (tmp_path / "in.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
        assert table(tmp_path / "in.csv", rows=3) == rows


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_memory_is_far_below_the_size_of_the_file(tmp_path, suffix):
    path, text = tmp_path / f"in.{suffix}", "word " * 400
    path.write_text("text\n" + f"{text}\n" * 4000 if suffix == "csv" else (json.dumps({"text": text}) + "\n") * 4000)
    tracemalloc.start()
    sizes = [len(frame) for frame in read_chunks(path, 100)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sizes == [100] * 40
    assert peak < path.stat().st_size / 2


def test_texts_that_look_like_rules_and_footers_stay(read):
    assert read("text\n---\n(2 rows)\n") == [["text"], ["---"], ["(2 rows)"]]
    assert read("text,label\n---,x\n(2 rows),y\n--,--\n")[1:] == [["---", "x"], ["(2 rows)", "y"], ["--", "--"]]


def test_joined_json_lines_may_each_have_a_bom(read):
    assert read('\ufeff{"text": "a"}\r\n\ufeff{"text": "b"}\r\n', "in.jsonl") == [["text"], ["a"], ["b"]]


@pytest.mark.parametrize("above", [0, 300])
def test_huge_cell_is_refused_for_its_size(read, monkeypatch, request, above):
    monkeypatch.setattr(delimited, "LONGEST_CELL", 100)
    usual = csv.field_size_limit(100)
    request.addfinalizer(lambda: csv.field_size_limit(usual))
    with pytest.raises(InputError, match="a cell has more than"):
        read("text,label\n" + "a,x\n" * above + "a" * 101 + ",x\n")


def test_workbook_keeps_long_numbers_and_errors(tmp_path):
    path = workbook(tmp_path / "in.xlsx", Data=[["id"], [1234567890123456], [1e17], [-3.0], ["#N/A"]])
    assert table(path)[1:] == [["1234567890123456"], ["100000000000000000"], ["-3"], ["#N/A"]]


@pytest.mark.parametrize(("down", "right"), [(0, 0), (3, 2)])
def test_cell_merged_over_rows_belongs_to_each(tmp_path, down, right):
    book = openpyxl.Workbook()
    for row in [[]] * down + [["label", "text"], ["x", "a"], [None, "b"], [None, "c"], ["y", "d"], [None, "e"]]:
        book.active.append([None] * right + row)
    for top, bottom in [(2, 3), (5, 9)]:
        book.active.merge_cells(None, down + top, right + 1, down + bottom, right + 1)
    book.save(tmp_path / "in.xlsx")
    assert table(tmp_path / "in.xlsx")[1:] == [["x", "a"], ["x", "b"], ["", "c"], ["y", "d"], ["y", "e"]]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_damaged_file_is_refused_or_read_right(tmp_path, suffix):
    path, rows, rng = tmp_path / f"in.{suffix}", [[f"text {n}", f"label {n % 3}"] for n in range(30)], random.Random(0)
    write_chunks([pd.DataFrame(rows, columns=["text", "label"], dtype=object)], path)
    whole = path.read_bytes()
    for at in rng.sample(range(len(whole)), 200):
        path.write_bytes(whole[:at])
        with pytest.raises(InputError, match="is not a readable"):
            table(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :])
        with suppress(InputError):
            assert table(path)[1:] == rows


@pytest.mark.parametrize("name", ["in.txt", "in"])
@pytest.mark.parametrize(
    "lines",
    [
        ["cancel my order", "help"],
        ["help"],
        ["hi, you", "no, thanks"],
        ['"open', "a;b", 'size 5"'],
        ["[URGENT] a", "b"],
    ],
)
def test_every_line_of_a_plain_list_is_a_text(read, name, lines):
    assert read("\n".join(lines), name) == [["text"], *([line] for line in lines)]


def test_text_file_with_a_header_is_still_a_table(read):
    assert read("Message\na, b\n", "in.txt") == [["Message"], ["a, b"]]
    assert read("complaint\na\n", "in.txt", expect=["complaint"]) == [["complaint"], ["a"]]
    assert read("complaint\tteam\na\tx\n", "in.txt") == [["complaint", "team"], ["a", "x"]]


def test_unknown_word_above_one_column_is_a_header_and_the_doubt_is_named(read, caplog):
    assert read("complaint\nmy card is lost\n") == [["complaint"], ["my card is lost"]]
    assert "line 1 is taken for the header" in caplog.text


@pytest.mark.parametrize("first", [[["text"], ["a"]], [["Text", "id"], *[["a", 1]] * 3], [["notes"], *[["a"]] * 3]])
def test_sheets_that_could_each_be_meant_are_listed_and_one_can_be_chosen(tmp_path, first):
    path = workbook(tmp_path / "in.xlsx", Jan=first, Feb=[["text"], ["b"], ["c"]])
    with pytest.raises(InputError, match=r'"Jan" \(rows: \d\), "Feb" \(rows: 2\).*--sheet'):
        table(path)
    assert table(path, sheet="feb") == [["text"], ["b"], ["c"]]
    with pytest.raises(InputError, match=r'no sheet "Mar"\. Its sheets are: Jan, Feb'):
        table(path, sheet="Mar")


def test_sheet_with_a_header_alone_is_no_rival(tmp_path):
    assert table(workbook(tmp_path / "in.xlsx", Template=CLEAN[:1], Data=CLEAN)) == CLEAN


@pytest.mark.parametrize(("option", "message"), [("sheet", "has no sheets"), ("encoding", 'no encoding "hex"')])
def test_option_that_cannot_apply_is_refused(read, option, message):
    with pytest.raises(InputError, match=message):
        read("text\na\n", **{option: "hex"})


RECORDS = [dict(zip(CLEAN[0], row, strict=True)) for row in CLEAN[1:]]
TEXTS = {
    "csv": MESSY["bom and crlf"].lstrip("\ufeff"),
    "json": json.dumps(RECORDS, indent=1, ensure_ascii=False),
    "jsonl": "\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS),
}


def zipped(members):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    return archive.getvalue()


@pytest.mark.parametrize("suffix", TEXTS)
def test_encoding_and_compression_do_not_change_the_table(read, suffix):
    content = TEXTS[suffix].encode()
    for encoding in ("cp1252", "utf-16", "utf-16-be"):
        assert read(TEXTS[suffix].encode(encoding), f"in.{suffix}", encoding=encoding) == CLEAN
    for ending, module in {"gz": gzip, "BZ2": bz2, "xz": lzma}.items():
        assert read(module.compress(content), f"in.{suffix}.{ending}") == CLEAN
    assert read(pa.compress(content, "zstd", asbytes=True), f"in.{suffix}.zst") == CLEAN
    assert read(zipped({f"a.{suffix}": content, "__MACOSX/._a": ""}), "in.zip") == CLEAN


def test_other_workbooks_are_read(read, tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in CLEAN)
    ods = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<office:spreadsheet><table:table table:name="Data">{rows}</table:table></office:spreadsheet>',
    }
    assert read(zipped(ods), "in.ods") == CLEAN
    assert table(workbook(tmp_path / "in.xlsm", Data=CLEAN)) == CLEAN
    assert table(Path(__file__).with_name("clean.xls")) == CLEAN


@pytest.mark.parametrize("suffix", [*TEXTS, "xlsx", "parquet"])
def test_stdin_and_named_pipes_are_read(tmp_path, monkeypatch, suffix):
    if suffix not in TEXTS:
        write_chunks([pd.DataFrame(RECORDS)], tmp_path / f"in.{suffix}")
    content = TEXTS[suffix].encode() if suffix in TEXTS else (tmp_path / f"in.{suffix}").read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert table(Path("-")) == CLEAN
    os.mkfifo(pipe := tmp_path / f"pipe.{suffix}")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert table(pipe) == CLEAN


@pytest.mark.parametrize("header", ["message,kind", "complaint,kind"])
def test_value_that_is_spelt_like_a_models_column_is_not_the_header(tmp_path, header):
    (tmp_path / "in.csv").write_text(f"{header}\na,bug\nb,question\nc,bug\n")
    (frame,) = read_chunks(tmp_path / "in.csv", wanted=Wanted(remembered=Columns(["question"])))
    assert (",".join(frame.columns), len(frame)) == (header, 3)
