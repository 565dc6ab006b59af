"""Labelled texts, and the columns that hold them."""

import logging
import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import pandas as pd

from rdes.errors import InputError
from rdes.io.cells import as_seen, cell_text
from rdes.io.headers import LABEL_NAMES, TEXT_NAMES, fold
from rdes.io.tables import read_chunks
from rdes.io.terminal import one_line
from rdes.limits import check_lengths, check_rows

log = logging.getLogger(__name__)

GAPS = frozenset({"\\N", "#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"})
"""What database exports and failed formulas leave in place of a value."""
NO_BREAK_SPACE = re.compile("[\xa0\u2007\u202f]")
WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")  # pandas saves integer labels as floats as soon as one is missing


@dataclass(frozen=True)
class LabelledTexts:
    texts: list[str]
    labels: list[str]
    skipped: int = 0  # rows of the source that had no text or no label
    solutions: list[str] | None = None
    """Worked solutions, where the texts are problems and the labels are open, numeric answers."""

    def __len__(self) -> int:
        return len(self.texts)

    def spelt_as(self, labels: Collection[str]) -> "LabelledTexts":
        """With a model's own spellings, such as 2.0, for the labels that reading a file has made plain."""
        own = {_label(label): label for label in labels} | {label: label for label in labels}
        return replace(self, labels=[own.get(label, label) for label in self.labels])

    def where(self, keep: Iterable[bool], *, skipped: int = 0) -> "LabelledTexts":
        keep = list(keep)
        solutions = self.solutions and list(compress(self.solutions, keep))
        return LabelledTexts(list(compress(self.texts, keep)), list(compress(self.labels, keep)), skipped, solutions)


def read_examples(
    path: Path, text_column: str | None = None, label_column: str | None = None, *, verbatim: bool = False
) -> LabelledTexts:
    """Read the rows that have both a text and a label, and count the others.

    With `verbatim`, a text loses only the whitespace around it, so that a benchmark stays as it was published.
    """
    texts: list[str] = []
    labels: list[str] = []
    rows = 0
    for frame in read_chunks(path, expect=[name for name in (text_column, label_column) if name]):
        text, label = _text_and_label_columns(frame, path, text_column, label_column)
        texts += [cell.strip() for cell in (map(cell_text, frame[text]) if verbatim else cell_texts(frame[text]))]
        labels += _cell_labels(frame[label], path)
        check_rows(rows := rows + sum(map(bool, labels[-len(frame) :])))
    check_lengths(texts, f"{path}, data row", 1)
    if not texts:
        raise InputError(f"{path} has a header and no rows. Add a row for each text.")
    complete = [bool(text and label) for text, label in zip(texts, labels, strict=True)]
    if not any(complete):
        raise InputError(
            f'{path} has no row with both a text in "{one_line(text)}" and a label in "{one_line(label)}". '
            "Fill them in, or choose other columns with --text-column and --label-column."
        )
    _warn_of_doubtful_labels(labels, path)
    return LabelledTexts(texts, labels).where(complete, skipped=complete.count(False))


def text_column(frame: pd.DataFrame, path: Path, given: str | None) -> str:
    """The column that the user named, the one with a common name, or the only one."""
    if given is None and len(frame.columns) == 1 and fold(frame.columns[0]) not in LABEL_NAMES:
        name = frame.columns[0]
        if len(name.split()) > 3 or name.endswith((".", "?", "!")):
            raise InputError(
                f'{path} starts with "{one_line(name, 60)}", which looks like a text and not a header. '
                'Add a first line that says "text", or name the column with --text-column.'
            )
        return name
    return _column(frame, path, given, "text", TEXT_NAMES)


def cell_texts(series: pd.Series) -> list[str]:
    """The texts to learn from or classify: composed, with plain spaces, and "" where a cell shows none."""
    texts = (unicodedata.normalize("NFC", NO_BREAK_SPACE.sub(" ", cell_text(cell))) for cell in series.tolist())
    return [text if _value(text) else "" for text in texts]


def _value(text: str) -> str:
    return "" if (seen := as_seen(text)) in GAPS else seen


def _cell_labels(series: pd.Series, path: Path) -> list[str]:
    cells = series.tolist()
    if any(isinstance(cell, list | dict) for cell in cells):
        raise InputError(f'{path}: "{one_line(str(series.name))}" holds lists or objects. Give each text one label.')
    return [_label(cell_text(cell)) for cell in cells]


def _label(text: str) -> str:
    return WHOLE_NUMBER.sub(r"\1", _value(text))


def _warn_of_doubtful_labels(labels: list[str], path: Path) -> None:
    """Only the user knows whether these are meant, so they are kept. Logs hold no label, so rows are named."""
    first_rows: dict[str, int] = {}
    for row, label in enumerate(labels, 1):
        first_rows.setdefault(label, row)
    spellings: dict[str, list[int]] = {}
    for label, row in first_rows.items():
        spellings.setdefault(re.sub(r"^0+(?=\d+$)", "", fold(label)), []).append(row)
    if alike := [" and ".join(map(str, rows)) for rows in spellings.values() if len(rows) > 1]:
        log.warning(
            "%s, data rows %s: the labels differ only in case, width or leading zeros, and are kept apart. "
            "If they mean the same, spell them alike.",
            path,
            one_line("; ".join(alike)),
        )
    if nulls := spellings.get("null") or spellings.get("nan"):
        log.warning("%s, data row %d: NULL or NaN is read as a label. If it means none, empty it.", path, nulls[0])


def _text_and_label_columns(frame: pd.DataFrame, path: Path, text: str | None, label: str | None) -> tuple[str, str]:
    text = text_column(frame, path, text)
    label = _column(frame, path, label, "label", LABEL_NAMES)
    if text == label:
        raise InputError(
            f'{path}: "{one_line(text)}" cannot hold both the texts and the labels. '
            "Choose two columns with --text-column and --label-column."
        )
    return text, label


def _column(frame: pd.DataFrame, path: Path, given: str | None, role: str, common: Collection[str]) -> str:
    columns = list(frame.columns)
    if given in columns:
        return str(given)
    matches = [name for name in columns if fold(name) in (common if given is None else [fold(given)])]
    if len(matches) == 1:
        return matches[0]
    if matches:
        problem = f"has several columns that could hold the {role}s: {one_line(', '.join(matches))}"
    else:
        problem = f'has no column "{one_line(given or role)}". Its columns are: {one_line(", ".join(columns), 400)}'
    raise InputError(f"{path} {problem}. Choose one with --{role}-column.")
