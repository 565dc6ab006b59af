"""Read texts, and their labels or outputs, from a table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import pandas as pd

from rdes.errors import InputError
from rdes.io.cells import as_seen, cell_text, json_text, plain
from rdes.io.columns import NO_COLUMNS, Columns, Task, Wanted
from rdes.io.source import Source, open_source
from rdes.io.tables import read_frames
from rdes.limits import check_lengths, check_rows

GAPS = frozenset({"\\N", "#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"})
"""What database exports and failed formulas leave in place of a value."""
NO_BREAK_SPACE = re.compile("[\xa0\u2007\u202f]")
WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")  # pandas saves integer labels as floats as soon as one is missing


@dataclass(frozen=True)
class LabelledTexts:
    """Texts, each with its label or, for generation, its output."""

    texts: list[str]
    labels: list[str]
    skipped: int = 0  # rows of the source that had no text or no label
    columns: Columns = field(default=NO_COLUMNS, compare=False)
    """The columns that they were read from."""

    def __len__(self) -> int:
        return len(self.texts)

    def spelt_as(self, labels: Collection[str]) -> "LabelledTexts":
        """With a model's own spellings, such as 2.0 for 2, wherever only one of its labels can be meant."""
        spellings = Counter(map(_plainest, labels))
        own = {_plainest(label): label for label in labels if spellings[_plainest(label)] == 1}
        return replace(self, labels=[own.get(_plainest(label), label) for label in self.labels])

    def where(self, keep: Iterable[bool], *, skipped: int = 0) -> "LabelledTexts":
        """The rows that `keep` marks."""
        keep = list(keep)
        texts, labels = list(compress(self.texts, keep)), list(compress(self.labels, keep))
        return replace(self, texts=texts, labels=labels, skipped=skipped)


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
    verbatim: bool = False,
) -> LabelledTexts:
    """Read the rows that have both a text and a label, and count the others.

    Several text columns are joined in order. Where none is named, a model's `remembered` columns are read, or else
    those with common names. Labels are tidied, and spelt as the `known_labels` of a model. With the task "generate",
    they are outputs and stay exactly as they are. With `verbatim`, a text loses only the whitespace around it, so that
    a benchmark stays as it was published.
    """
    text_columns = [text_column] if isinstance(text_column, str) else text_column or ()
    wanted = Wanted(Columns(text_columns, label_column), remembered, task)
    texts: list[str] = []
    labels: list[str] = []
    rows = 0
    with open_source(path, sheet, encoding) as source:
        for frame in read_frames(source, wanted):
            columns = wanted.choose(list(frame.columns), source.name)
            texts += [text.strip() for text in row_texts(frame, columns, verbatim=verbatim)]
            cells = frame[columns.label].tolist()
            new = list(map(_output, cells)) if task == "generate" else _labels(cells, source)
            labels += new
            check_rows(rows := rows + sum(map(bool, new)))
    check_lengths(texts, f"{source}, data row", 1)
    if not texts:
        raise InputError(f"{source} has a header and no rows. Add a row for each text.")
    complete = [bool(text and label) for text, label in zip(texts, labels, strict=True)]
    if not any(complete):
        raise InputError(
            f"{source} has no row with both a text and a label ({columns}). "
            "Fill them in, or choose other columns with --text-column and --label-column."
        )
    examples = LabelledTexts(texts, labels, columns=columns).where(complete, skipped=complete.count(False))
    if task == "generate":
        return examples
    return examples.spelt_as(known_labels) if known_labels else _with_whole_numbers(examples)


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


def _output(cell: object) -> str:
    text = json_text(cell) if isinstance(plain(cell), bool) else cell_text(cell)
    return text if _value(text) else ""


def _labels(cells: list[object], source: Source) -> list[str]:
    if any(isinstance(cell, list | dict) for cell in cells):
        raise InputError(
            f"{source} has lists or objects as labels. Give each text one label, "
            "or use --task generate to have them written as JSON."
        )
    return [_value(cell_text(cell)) for cell in cells]


def _plainest(label: str) -> str:
    return WHOLE_NUMBER.sub(r"\1", as_seen(label))


def _with_whole_numbers(examples: LabelledTexts) -> LabelledTexts:
    """2.0 becomes 2, unless the file tells two spellings of a number apart."""
    whole = {label: _plainest(label) for label in set(examples.labels)}
    if len(set(whole.values())) < len(whole):
        return examples
    return replace(examples, labels=[whole[label] for label in examples.labels])
