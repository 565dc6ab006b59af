"""Read texts, and their labels or outputs, from a table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd

from rdes.errors import InputError
from rdes.io.cells import as_seen, cell_text, fold, json_text, plain
from rdes.io.columns import NO_COLUMNS, Columns, Wanted
from rdes.io.label_sets import as_output, labels_in, merge_rows, split_cells
from rdes.io.source import Source, open_source
from rdes.io.tables import read_frames
from rdes.io.terminal import one_line
from rdes.limits import check_lengths, check_rows
from rdes.settings import Task

GAPS = frozenset({"\\N", "#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"})
"""What database exports and failed formulas leave in place of a value."""
NEEDED = {"classify": "a text or a label", "multilabel": "a text", "generate": "a text or an output"}
"""By task, what a row is left out for want of."""
NO_BREAK_SPACE = re.compile("[\xa0\u2007\u202f]")
WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")  # pandas saves integer labels as floats as soon as one is missing


@dataclass(frozen=True)
class LabelledTexts:
    """Texts, each with its label, its set of labels as a JSON list, or for generation its output."""

    texts: list[str]
    labels: list[str]
    skipped: int = 0  # rows of the source that had no text or no label
    columns: Columns = field(default=NO_COLUMNS, compare=False)
    """The columns that they were read from."""
    times: list[str] = field(default_factory=list, compare=False)
    """Each row's time as its file spells it, if a column of times was read."""

    def __len__(self) -> int:
        return len(self.texts)

    def spelt_as(self, labels: Collection[str]) -> LabelledTexts:
        """With a model's own spellings, such as 2.0 for 2, wherever only one of its labels can be meant."""
        return replace(self, labels=in_known_spellings(self.labels, labels))

    def where(self, keep: Iterable[bool], *, skipped: int = 0) -> LabelledTexts:
        """The rows that `keep` marks."""
        keep = list(keep)
        texts, labels = list(compress(self.texts, keep)), list(compress(self.labels, keep))
        return replace(self, texts=texts, labels=labels, skipped=skipped, times=list(compress(self.times, keep)))


def each_label(examples: LabelledTexts, task: Task) -> list[str]:
    """Every label of every row."""
    if task == "multilabel":
        return [label for output in examples.labels for label in labels_in(output)]
    return examples.labels


def read_examples(
    path: Path,
    text_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    *,
    task: Task = "classify",
    sheet: str | None = None,
    encoding: str | None = None,
    remembered: Columns = NO_COLUMNS,
    known_labels: Collection[str] = (),
    time_column: str | None = None,
    verbatim: bool = False,
) -> LabelledTexts:
    """Read the rows that have both a text and a label, and count the others.

    Several text columns are joined in order. Where none is named, a model's `remembered` columns are read, or else
    those with common names. Labels are tidied, and spelt as the `known_labels` of a model. With the task "generate",
    they are outputs and stay exactly as they are. With "multilabel", an empty cell says that no label fits, and the
    rows of one text merge unless they have times. With `verbatim`, a text loses only the whitespace around it, so that
    a benchmark stays as it was published.
    """
    text_columns = [text_column] if isinstance(text_column, str) else text_column or ()
    wanted = Wanted(Columns(text_columns, label_column), remembered, task)
    texts: list[str] = []
    cells: list[Any] = []
    times: list[str] = []
    read, rows = {"classify": _label, "multilabel": _labels, "generate": _output}[task], 0
    with open_source(path, sheet, encoding) as source:
        for frame in read_frames(source, wanted):
            columns = wanted.choose(list(frame.columns), source.name)
            texts += [text.strip() for text in row_texts(frame, columns, verbatim=verbatim)]
            cells += (new := [read(cell, source) for cell in frame[columns.label].tolist()])
            times += _times(frame, time_column, source) if time_column else []
            check_rows(rows := rows + sum(map(bool, new)))
    check_lengths(texts, f"{source}, data row", 1)
    if not texts:
        raise InputError(f"{source} has a header and no rows. Add a row for each text.")
    complete = [bool(text and (cell or task == "multilabel")) for text, cell in zip(texts, cells, strict=True)]
    if not any(compress(cells, complete)):
        raise InputError(
            f"{source} has no row with both a text and a label ({columns}). "
            "Fill them in, or choose other columns with --text-column and --label-column."
        )
    examples = LabelledTexts(texts, cells, columns=columns, times=times).where(complete, skipped=complete.count(False))
    if task == "multilabel":
        examples = _with_label_sets(examples, known_labels)
        return examples if time_column else with_rows_merged(examples)
    return examples if task == "generate" else replace(examples, labels=tidied(examples.labels, known_labels))


def _with_label_sets(examples: LabelledTexts, known_labels: Collection[str]) -> LabelledTexts:
    """`examples` still has each row's cell in the place of its label."""
    label_lists = split_cells(examples.labels, set(known_labels))
    distinct = list({label for labels in label_lists for label in labels})
    spelling = dict(zip(distinct, tidied(distinct, known_labels), strict=True))
    return replace(examples, labels=[as_output(map(spelling.__getitem__, labels)) for labels in label_lists])


def with_rows_merged(examples: LabelledTexts) -> LabelledTexts:
    """For sets of labels: each text once, with the labels of all its rows."""
    merged = merge_rows(examples.texts, list(map(labels_in, examples.labels)))
    first_rows = examples.where((row in merged for row in range(len(examples))), skipped=examples.skipped)
    return replace(first_rows, labels=list(map(as_output, merged.values())))


def _times(frame: pd.DataFrame, column: str, source: Source) -> list[str]:
    if not (matches := [name for name in frame.columns if fold(name) == fold(column)]):
        listing = one_line(", ".join(frame.columns), 400)
        raise InputError(f'{source} has no column "{one_line(column)}" for the times. Its columns are: {listing}.')
    return list(map(cell_text, frame[column if column in matches else matches[0]].tolist()))


def row_texts(frame: pd.DataFrame, columns: Columns, *, verbatim: bool = False) -> list[str]:
    """Each row's text: the cells of the text columns that are not empty, each on a line of its own."""
    parts = [map(cell_text, frame[name]) if verbatim else cell_texts(frame[name]) for name in columns.texts]
    return ["\n".join(filter(None, cells)) for cells in zip(*parts, strict=True)]


def cell_texts(series: pd.Series) -> list[str]:
    """The texts to learn from or classify: composed, with plain spaces, and "" where a cell shows none."""
    texts = (unicodedata.normalize("NFC", NO_BREAK_SPACE.sub(" ", cell_text(cell))) for cell in series.tolist())
    return [text if _value(text) else "" for text in texts]


def _value(text: str) -> str:
    return "" if (seen := as_seen(text)) in GAPS else seen


def _output(cell: object, source: Source) -> str:
    text = json_text(cell) if isinstance(plain(cell), bool) else cell_text(cell)
    return text if _value(text) else ""


def _label(cell: object, source: Source) -> str:
    if isinstance(cell, list | dict):
        raise InputError(
            f"{source} has lists or objects as labels. For several labels a text, use --task multilabel. "
            "To have them written as JSON, use --task generate."
        )
    return _value(cell_text(cell))


def _labels(cell: object, source: Source) -> str | list[str]:
    """A list's labels, or a cell that is still to be split."""
    cell = plain(cell)
    if isinstance(cell, dict) or (isinstance(cell, list) and any(isinstance(item, list | dict) for item in cell)):
        raise InputError(f"{source} has objects or nested lists as labels. Give each text a flat list of names.")
    if isinstance(cell, list):
        return [_value(cell_text(item)) for item in cell]
    return cell_text(cell) if _value(cell_text(cell)) else ""


def _plainest(label: str) -> str:
    return WHOLE_NUMBER.sub(r"\1", as_seen(label))


def in_known_spellings(
    labels: list[str], known: Collection[str], meaning: Callable[[str], Hashable] = _plainest
) -> list[str]:
    """Each label as the `known` one with the same `meaning`, where only one has it."""
    spellings = Counter(map(meaning, known))
    own = {meaning(label): label for label in known if spellings[meaning(label)] == 1}
    return [own.get(meaning(label), label) for label in labels]


def tidied(labels: list[str], known: Collection[str]) -> list[str]:
    """As a model spells them. Without one, 2.0 becomes 2, unless the file tells two spellings of a number apart."""
    if known:
        return in_known_spellings(labels, known)
    whole = {label: _plainest(label) for label in set(labels)}
    return labels if len(set(whole.values())) < len(whole) else [whole[label] for label in labels]
