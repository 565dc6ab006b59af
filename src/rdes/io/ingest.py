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
from rdes.io.columns import Task
from rdes.io.files import atomic
from rdes.io.labelled import LabelledTexts, read_examples
from rdes.io.splits import first_per_label, held_out
from rdes.io.tables import read_chunks

SCHEMA = pa.schema({"text": pa.string(), "label": pa.string()})


def split_file(
    source: Path,
    *,
    text_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    task: Task = "classify",
    test_share: float,
) -> dict[str, LabelledTexts]:
    """A user's file divided into `pool` and `test`. The pool counts the file's skipped rows."""
    examples = read_examples(source, text_column, label_column, task=task, sheet=sheet, encoding=encoding)
    test = held_out(examples.texts, test_share, examples.labels)
    if test.all() or not test.any():
        side, change = ("pool", "lower") if test.all() else ("test split", "raise")
        raise InputError(
            f"{source}: a test_share of {test_share} of its {len(examples)} rows leaves the {side} empty. "
            f"Add rows, or {change} test_share. Texts that differ only in a number stay together."
        )
    return {"pool": examples.where(~test, skipped=examples.skipped), "test": examples.where(test)}


def with_first_per_label(splits: dict[str, LabelledTexts], count: int) -> dict[str, LabelledTexts]:
    """The pool keeps its first `count` rows of each label. The other splits stay whole."""
    pool = splits["pool"]
    return splits | {"pool": pool.where(first_per_label(pool.labels, count), skipped=pool.skipped)}


def audit(splits: dict[str, LabelledTexts], task: Task = "classify") -> dict[str, Any]:
    """Counts by split of what could make a score misleading. They hold no text and no label."""
    report = {name: _contents(examples) for name, examples in splits.items()}
    for name in report:
        if name != "pool":
            report[name] |= _against_pool(splits["pool"], splits[name])
    return report if task == "classify" else {name: _of_outputs(counts) for name, counts in report.items()}


def _of_outputs(counts: dict[str, int]) -> dict[str, int]:
    """Most outputs come once, so the rarest says nothing."""
    return {name.replace("label", "output"): count for name, count in counts.items() if name != "rows_of_rarest_label"}


def _wording(text: str) -> tuple[str, ...]:
    """Equal for texts that have the same words. "top up" and "topup" differ here, and count as near-duplicates."""
    return normalise(text), *re.findall(r"\w+", text.casefold())


def _contents(examples: LabelledTexts) -> dict[str, int]:
    texts = [_wording(text) for text in examples.texts]
    labels_of_text = Counter(text for text, _ in set(zip(texts, examples.labels, strict=True)))
    rows_of_label = Counter(examples.labels)
    return {
        "rows": len(examples),
        "labels": len(rows_of_label),
        "rows_of_rarest_label": min(rows_of_label.values(), default=0),
        "skipped": examples.skipped,
        "duplicates": len(texts) - len(labels_of_text),
        "conflicting_texts": sum(count > 1 for count in labels_of_text.values()),
    }


def _against_pool(pool: LabelledTexts, examples: LabelledTexts) -> dict[str, int]:
    pool_texts = set(map(_wording, pool.texts))
    return {
        "exact_overlap": sum(_wording(text) in pool_texts for text in examples.texts),
        "near_overlap": int(overlaps(pool.texts, examples.texts, pool.labels, examples.labels).sum()),
        "labels_not_in_pool": len(set(examples.labels) - set(pool.labels)),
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
