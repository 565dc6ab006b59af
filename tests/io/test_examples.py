import unicodedata

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rdes.errors import InputError
from rdes.io.columns import Columns, Wanted
from rdes.io.labelled import LabelledTexts, cell_texts, read_examples
from rdes.io.output import write_chunks

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def choose(columns, given=None):
    return Wanted(Columns([given] if given else [])).choose(columns, "in.csv").texts[0]


@pytest.mark.parametrize(
    ("columns", "given", "chosen"),
    [
        (["id", "MESSAGE"], None, "MESSAGE"),
        (["complaint"], None, "complaint"),
        (["text", "Notes"], "notes", "Notes"),
        (["Text", "text"], "text", "text"),
        (["id", "Texts"], None, "Texts"),
        (["id", "ｔｅｘｔ\u200b"], None, "ｔｅｘｔ\u200b"),
        (["id", "E\u0301nonce\u0301"], "énoncé", "E\u0301nonce\u0301"),
    ],
)
def test_text_column_is_the_given_the_common_or_the_only_one(columns, given, chosen):
    assert choose(columns, given) == chosen


@pytest.mark.parametrize(
    ("columns", "given", "message"),
    [
        (["id", "notes"], None, "Its columns are: id, notes"),
        (["text"], "body", 'no column "body"'),
        (["text", "body"], None, "several columns that could hold the texts: text, body"),
        (["label"], None, 'no column "text"'),
        (["id", "\x1b[2J"], None, r"id, \\x1b\[2J"),
    ],
)
def test_unclear_text_column_is_refused(columns, given, message):
    with pytest.raises(InputError, match=f"{message}.*--text-column"):
        choose(columns, given)


def test_missing_cells_are_empty_texts():
    assert cell_texts(pd.Series(["NA", None, float("nan"), pd.NA, 7], dtype=object)) == ["NA", "", "", "", "7"]


def test_incomplete_rows_are_counted_and_labels_stay_as_typed(tmp_path):
    (tmp_path / "in.csv").write_text("Message,Intent\n a , Refund? \nb,\n ,x\nc,refund?\nd,007\n")
    assert read_examples(tmp_path / "in.csv") == LabelledTexts(
        ["a", "c", "d"], ["Refund?", "refund?", "007"], skipped=2
    )


def test_integer_labels_stay_integers_beside_gaps(tmp_path):
    pd.DataFrame({"text": ["a", "b", "c"], "label": [0, None, 2]}).to_parquet(tmp_path / "in.parquet")
    assert read_examples(tmp_path / "in.parquet") == LabelledTexts(["a", "c"], ["0", "2"], skipped=1)


@pytest.mark.parametrize(
    ("content", "label", "message"),
    [
        ('{"text": "a", "team": "x"}', None, 'no column "label". Its columns are: text, team.*--label-column'),
        ('{"text": "a", "label": null}', None, "no row with both a text"),
        ('{"text": "a", "label": ["x", "y"]}', None, "use --task multilabel"),
        ('{"text": "a"}', "text", "both the texts and the labels"),
    ],
)
def test_file_without_usable_labels_is_refused(tmp_path, content, label, message):
    (tmp_path / "in.jsonl").write_text(content)
    with pytest.raises(InputError, match=message):
        read_examples(tmp_path / "in.jsonl", label_column=label)


@pytest.fixture
def read(tmp_path):
    def read(*rows):
        (tmp_path / "in.csv").write_text("\n".join(["text,label", *rows]), encoding="utf-8")
        return read_examples(tmp_path / "in.csv")

    return read


@pytest.mark.parametrize(
    ("label", "spellings"),
    [
        ("café", ["cafe\u0301", "ca\xadfé", "café\0\0"]),
        ("top up", ["top\xa0up", "top  up", "top\u3000up", "top up\u200b", '"top\nup"']),
        ("שלום", ["\u200fשלום"]),
        ("می\u200cخواهم", []),
        ("1.10", []),
    ],
)
def test_labels_that_look_the_same_are_one(read, caplog, label, spellings):
    assert set(read(*(f"a,{spelling}" for spelling in [label, *spellings])).labels) == {label}
    assert not caplog.text


@pytest.mark.parametrize("labels", [["250", "250.0", "250.00"], ["1.0", "1.00", "2.0"], ["07", "7"], ["x", "NULL"]])
def test_spellings_that_a_file_keeps_apart_stay_apart(read, labels):
    assert read(*(f"a,{label}" for label in labels)).labels == labels


def test_json_numbers_keep_their_spelling(tmp_path):
    labels = ["250", "250.0", "250.00", "1.10"]
    (tmp_path / "in.jsonl").write_text("".join(f'{{"text": "a", "label": {label}}}\n' for label in labels))
    assert read_examples(tmp_path / "in.jsonl").labels == labels


@pytest.mark.parametrize(("known", "label"), [([], "2"), (["2"], "2"), (["2.00"], "2.00"), (["2", "2.0"], "2.0")])
def test_whole_number_is_spelt_as_the_model_spells_it(tmp_path, known, label):
    (tmp_path / "in.csv").write_text("text,label\na,2.0\n")
    assert read_examples(tmp_path / "in.csv", known_labels=known).labels == [label]


@pytest.mark.parametrize(
    ("header", "remembered", "given", "chosen"),
    [
        (["Title", "body"], ["title"], [], ["Title"]),
        (["title", "body"], ["title"], ["body"], ["body"]),
        (["text", "body"], ["body"], [], ["body"]),
        (["body", "title"], ["title", "body"], [], ["title", "body"]),
        (["id", "message"], ["text"], [], ["message"]),
        (["notes"], ["title"], [], ["notes"]),
    ],
)
def test_model_reads_its_own_columns_unless_told_otherwise(header, remembered, given, chosen):
    assert Wanted(Columns(given), Columns(remembered)).choose(header, "in.csv").texts == chosen


@pytest.mark.parametrize(
    "remembered", [Columns(["title"], "label"), Columns(["title", "body"], "label"), Columns(["body"], "team")]
)
def test_nothing_stands_in_for_a_models_own_column(remembered):
    with pytest.raises(InputError, match=r'no column "(title|team)", which the model was fitted on'):
        Wanted(remembered=remembered, task="classify").choose(["body", "label"], "in.csv")


def test_text_columns_are_joined_in_the_order_given(tmp_path):
    (tmp_path / "in.csv").write_text("body,title,label\nb,t,x\nc,,y\n,,z\n")
    examples = read_examples(tmp_path / "in.csv", ["title", "body"])
    assert (examples.texts, examples.columns) == (["t\nb", "c"], Columns(["title", "body"], "label"))


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("column", ["Output", "answer", "target"])
def test_outputs_stay_verbatim(tmp_path, suffix, column):
    outputs = ["  if a:\n\n\treturn  1\n", "250.0", "007", "e\u0301\xa0"]
    write_chunks([pd.DataFrame({"input": list("abcde"), column: [*outputs, " "]})], tmp_path / f"in.{suffix}")
    assert read_examples(tmp_path / f"in.{suffix}", task="generate") == LabelledTexts(list("abcd"), outputs, skipped=1)


def test_structured_outputs_become_json(tmp_path):
    outputs = ['{"price": 1.50, "to": ["é", null], "ok": true}', "[]", "true", "1e3"]
    (tmp_path / "in.jsonl").write_text("".join(f'{{"input": "a", "output": {out}}}\n' for out in outputs), "utf-8")
    assert read_examples(tmp_path / "in.jsonl", task="generate").labels == outputs
    pd.DataFrame({"input": ["a"], "output": [{"n": 1, "to": ["x"]}]}).to_parquet(tmp_path / "in.parquet")
    assert read_examples(tmp_path / "in.parquet", task="generate").labels == ['{"n": 1, "to": ["x"]}']


def test_cells_that_show_no_value_are_gaps(read):
    assert read("a,\\N", "b,#N/A", "#NAME?,x", "\u200b,x", "c,NA") == LabelledTexts(["c"], ["NA"], skipped=4)


def test_texts_are_composed_and_keep_their_layout(read):
    assert read('"cafe\u0301\xa0 60 ㎡\nok",x').texts == ["café  60 ㎡\nok"]


def test_header_alone_is_named(read):
    with pytest.raises(InputError, match="has a header and no rows"):
        read()


words = st.text("aZéñ字한йש🙂 ,;|\"'", max_size=8).map("<{}>".format)


@quick
@given(rows=st.lists(st.tuples(words, words | st.integers(-9, 99)), min_size=1, max_size=6))
@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
def test_format_normal_form_and_spaces_do_not_change_the_examples(tmp_path_factory, suffix, rows):
    def untidy(cell):
        return unicodedata.normalize("NFD", cell).replace(" ", "\xa0") + " " if isinstance(cell, str) else float(cell)

    path = tmp_path_factory.getbasetemp() / f"untidy.{suffix}"
    write_chunks([pd.DataFrame([map(untidy, row) for row in rows], columns=["Text ", "LABEL"], dtype=object)], path)
    assert read_examples(path) == LabelledTexts([text for text, _ in rows], [" ".join(str(y).split()) for _, y in rows])
