"""From a user's file to a pool and a test split, with an account of what is in them."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rdes.duplicates import normalise, overlaps
from rdes.errors import InputError
from rdes.io.files import atomic
from rdes.io.labelled import LabelledTexts, each_label, read_examples, with_rows_merged
from rdes.io.splits import first_per_label, held_out
from rdes.io.tables import read_chunks
from rdes.io.times import latest
from rdes.settings import Task

SCHEMA = pa.schema({"text": pa.string(), "label": pa.string()})


def split_file(
    source: Path,
    *,
    text_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    task: Task = "classify",
    time_column: str | None = None,
    test_share: float,
) -> dict[str, LabelledTexts]:
    """A user's file divided into `pool` and `test`. The pool counts the file's skipped rows.

    With a `time_column`, the latest rows are the test split.
    """
    reading: dict[str, Any] = {"task": task, "sheet": sheet, "encoding": encoding, "time_column": time_column}
    examples = read_examples(source, text_column, label_column, **reading)
    if time_column:
        test, together = latest(examples.times, test_share, f'{source}: "{time_column}"'), "Rows of one time"
    else:
        test, together = held_out(examples.texts, test_share, examples.labels), "Texts that differ only in a number"
    if test.all() or not test.any():
        side, change = ("pool", "lower") if test.all() else ("test split", "raise")
        raise InputError(
            f"{source}: a test_share of {test_share} of its {len(examples)} rows leaves the {side} empty. "
            f"Add rows, or {change} test_share. {together} stay together."
        )
    splits = {"pool": examples.where(~test, skipped=examples.skipped), "test": examples.where(test)}
    if time_column and task == "multilabel":  # only now, so that no later label reaches the pool
        return {name: with_rows_merged(own) for name, own in splits.items()}
    return splits


def read_folder_of_splits(
    folder: Path, *, text_column: str | Sequence[str] | None = None, label_column: str | None = None, **reading: Any
) -> dict[str, LabelledTexts]:
    """A user's own `pool` and `test`, from the files train.* and test.*. `reading` is as for `read_examples`."""

    def file(stem: str) -> Path:
        names = (path.name for path in folder.iterdir() if path.suffix != ".dvc")
        found = sorted(name for name in names if name.casefold().startswith(f"{stem}."))
        if len(found) != 1:
            has = f"{len(found)} of them: {', '.join(found)}" if found else "none"
            raise InputError(
                f"{folder} is a folder, so it needs one file with a name such as {stem}.csv. It has {has}."
            )
        return folder / found[0]

    pool = read_examples(file("train"), text_column, label_column, **reading)
    task = reading.get("task", "classify")
    known = set() if task == "generate" else set(each_label(pool, task))
    test = read_examples(file("test"), remembered=pool.columns, known_labels=known, **reading)
    return {"pool": pool, "test": test}


def with_first_per_label(splits: dict[str, LabelledTexts], count: int) -> dict[str, LabelledTexts]:
    """The pool keeps its first `count` rows of each label. The other splits stay whole."""
    pool = splits["pool"]
    return splits | {"pool": pool.where(first_per_label(pool.labels, count), skipped=pool.skipped)}


def audit(splits: dict[str, LabelledTexts], task: Task = "classify") -> dict[str, Any]:
    """Counts by split of what could make a score misleading. They hold no text and no label."""
    report = {name: _contents(examples, task) for name, examples in splits.items()}
    for name in report:
        if name != "pool":
            report[name] |= _against_pool(splits["pool"], splits[name], task)
    return report if task != "generate" else {name: _of_outputs(counts) for name, counts in report.items()}


def _of_outputs(counts: dict[str, int]) -> dict[str, int]:
    """Most outputs come once, so the rarest says nothing."""
    return {name.replace("label", "output"): count for name, count in counts.items() if name != "rows_of_rarest_label"}


def _wording(text: str) -> tuple[str, ...]:
    """Equal for texts that have the same words. "top up" and "topup" differ here, and count as near-duplicates."""
    return normalise(text), *re.findall(r"\w+", text.casefold())


def _contents(examples: LabelledTexts, task: Task) -> dict[str, int]:
    texts = [_wording(text) for text in examples.texts]
    labels_of_text = Counter(text for text, _ in set(zip(texts, examples.labels, strict=True)))
    rows_of_label = Counter(each_label(examples, task))
    return {
        "rows": len(examples),
        "labels": len(rows_of_label),
        "rows_of_rarest_label": min(rows_of_label.values(), default=0),
        "skipped": examples.skipped,
        "duplicates": len(texts) - len(labels_of_text),
        "conflicting_texts": sum(count > 1 for count in labels_of_text.values()),
    }


def _against_pool(pool: LabelledTexts, examples: LabelledTexts, task: Task) -> dict[str, int]:
    pool_texts = set(map(_wording, pool.texts))
    return {
        "exact_overlap": sum(_wording(text) in pool_texts for text in examples.texts),
        "near_overlap": int(overlaps(pool.texts, examples.texts, pool.labels, examples.labels).sum()),
        "labels_not_in_pool": len(set(each_label(examples, task)) - set(each_label(pool, task))),
    }


def write_split(examples: LabelledTexts, path: Path) -> None:
    """The same rows give the same bytes, so DVC reruns nothing after an ingest that changed nothing."""
    table = pa.table([examples.texts, examples.labels], schema=SCHEMA)
    with atomic(path) as draft:
        pq.write_table(table, draft)


def read_split(path: Path) -> LabelledTexts:
    columns = pd.concat(read_chunks(path)).to_dict("list")
    if not set(SCHEMA.names) <= columns.keys():
        raise InputError(f'{path} is not a split: it needs the columns "text" and "label". Run the ingest stage again.')
    return LabelledTexts(columns["text"], columns["label"])
