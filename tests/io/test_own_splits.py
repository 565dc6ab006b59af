"""A test file of the user's own, and a split by time."""

import numpy as np
import pandas as pd
import pytest

from rdes.errors import InputError
from rdes.io.ingest import read_folder_of_splits, split_file

DAYS = pd.date_range("2025-01-05", periods=40, freq="3D")[np.random.default_rng(0).permutation(40)]


def split(folder, times, name="a.csv", column="When"):
    frame = pd.DataFrame({"text": [f"text {i}" for i in range(len(times))], "label": "a", "when": times})
    (frame.to_csv if name.endswith("csv") else frame.to_excel)(folder / name, index=False)
    return split_file(folder / name, time_column=column, test_share=0.25)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%S+02:00",
        "%d/%m/%Y",
        "%m/%d/%Y %H:%M",
        "%d %b %Y",
        "%s",
        "%Y/%m/%d",
        None,
        "%m/%d/%y",
        "%d.%m.%y",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%Y%m%d",
    ],
)
def test_the_latest_rows_are_the_test_split_however_times_are_written(form, tmp_path):
    splits = split(tmp_path, DAYS.strftime(form)) if form else split(tmp_path, DAYS, "a.xlsx")
    assert splits["test"].texts == [f"text {i}" for i in sorted(np.argsort(DAYS)[30:])] and len(splits["pool"]) == 30


@pytest.mark.parametrize(
    ("times", "column", "message"),
    [
        (["01/02/2025", "02/01/2025", "01/01/2025"], "when", "day first or the month first"),
        (["2025-01-01", "soon", "2025-01-03"], "when", '1 cell.* such as "soon"'),
        (["13/01/2025", "01/13/2025"], "when", "some dates with the day first"),
        (["24/01/18", "24/02/03", "24/03/11"], "when", "could have the year first"),
        (["12.2023", "01.2024"], "when", "look like dates"),
        (["31122023", "01012024"], "when", "look like dates"),
        (["May 3", "June 4"], "when", 'such as "May 3"'),
        (["2025-01-01", "", "2025-01-03"], "when", "an empty one"),
        (["2025-01-01"] * 3, "when", "pool empty.*Rows of one time stay together"),
        (["2025-01-01"] * 3, "date", 'no column "date" for the times'),
    ],
)
def test_times_that_give_no_split_are_named(times, column, message, tmp_path):
    with pytest.raises(InputError, match=message):
        split(tmp_path, times, column=column)


def test_a_folder_gives_its_own_two_splits(tmp_path):
    (tmp_path / "train.csv").write_text("title,body,team\na,b,1\nc,d,2\n")
    with pytest.raises(InputError, match=r"a name such as test.csv. It has none"):
        read_folder_of_splits(tmp_path, text_column=["title", "body"], label_column="team")
    (tmp_path / "Test.jsonl").write_text('{"team": 2.0, "body": "f", "title": "e"}\n')
    splits = read_folder_of_splits(tmp_path, text_column=["title", "body"], label_column="team")
    assert (splits["pool"].texts, splits["test"].texts, splits["test"].labels) == (["a\nb", "c\nd"], ["e\nf"], ["2"])


def test_a_file_that_dvc_tracks_is_one_file(tmp_path):
    for name in ("train.csv", "train.csv.dvc", "test.csv"):
        (tmp_path / name).write_text("text,label\na,b\n")
    assert read_folder_of_splits(tmp_path)["pool"].texts == ["a"]


def test_no_later_label_reaches_the_pool(tmp_path):
    (tmp_path / "a.csv").write_text("text,label,when\nlate,a,1\nlate,b,2\nlost,a,3\nlate,c,4\n")
    splits = split_file(tmp_path / "a.csv", task="multilabel", time_column="when", test_share=0.25)
    assert (splits["pool"].labels, splits["test"].labels) == (['["a", "b"]', '["a"]'], ['["c"]'])
