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
    "form", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S+02:00", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d %b %Y", "%s", "%Y/%m/%d", None]
)
def test_the_latest_rows_are_the_test_split_however_times_are_written(form, tmp_path):
    splits = split(tmp_path, DAYS.strftime(form)) if form else split(tmp_path, DAYS, "a.xlsx")
    assert splits["test"].texts == [f"text {i}" for i in sorted(np.argsort(DAYS)[30:])] and len(splits["pool"]) == 30


@pytest.mark.parametrize(
    ("times", "column", "message"),
    [
        (["01/02/2025", "02/01/2025", "01/01/2025"], "when", "day first or the month first"),
        (["2025-01-01", "soon", "2025-01-03"], "when", '1 cell.* such as "soon"'),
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
