from pathlib import Path

import pandas as pd
import pytest

from rdes.data.examples import Examples, cell_texts, read_examples, text_column
from rdes.errors import InputError


def choose(columns, given=None):
    return text_column(pd.DataFrame(columns=columns), Path("in.csv"), given)


@pytest.mark.parametrize(
    ("columns", "given", "chosen"),
    [
        (["id", "MESSAGE"], None, "MESSAGE"),
        (["complaint"], None, "complaint"),
        (["text", "Notes"], "notes", "Notes"),
        (["Text", "text"], "text", "text"),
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
        (["Where is my card?"], None, "looks like a text and not a header"),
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
    assert read_examples(tmp_path / "in.csv") == Examples(["a", "c", "d"], ["Refund?", "refund?", "007"], skipped=2)


def test_integer_labels_stay_integers_beside_gaps(tmp_path):
    pd.DataFrame({"text": ["a", "b", "c"], "label": [0, None, 2]}).to_parquet(tmp_path / "in.parquet")
    assert read_examples(tmp_path / "in.parquet") == Examples(["a", "c"], ["0", "2"], skipped=1)


@pytest.mark.parametrize(
    ("content", "label", "message"),
    [
        ('{"text": "a", "team": "x"}', None, 'no column "label". Its columns are: text, team.*--label-column'),
        ('{"text": "a", "label": null}', None, "no row with both a text"),
        ('{"text": "a", "label": ["x", "y"]}', None, "Give each text one label"),
        ('{"text": "a"}', "text", "both the texts and the labels"),
    ],
)
def test_file_without_usable_labels_is_refused(tmp_path, content, label, message):
    (tmp_path / "in.jsonl").write_text(content)
    with pytest.raises(InputError, match=message):
        read_examples(tmp_path / "in.jsonl", label_column=label)
