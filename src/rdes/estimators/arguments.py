"""Texts and labels as callers pass them: lists, arrays, Series and one-column frames."""

from collections.abc import Iterable
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from rdes.errors import InputError
from rdes.limits import check_lengths


def _column(values: Any, name: str) -> list[Any]:
    """Python values, with None for a missing one."""
    if isinstance(values, str | bytes | dict | set) or not isinstance(values, Iterable):
        raise InputError(f"The {name} must be a list, array or Series, not one {type(values).__name__}.")
    array = np.asarray(values if hasattr(values, "shape") else list(values), dtype=object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"The {name} must be one column, and have the shape {array.shape}.")
    cells = (cell.item() if isinstance(cell, np.generic) else cell for cell in array)
    cells = (cell.value if isinstance(cell, Enum) else cell for cell in cells)
    return [None if missing else cell for cell, missing in zip(cells, pd.isna(array), strict=True)]


def as_texts(texts: Any) -> list[str]:
    """A missing text becomes an empty one, and half a surrogate pair, which no tokenizer takes, a question mark."""
    cells = ["" if cell is None else cell for cell in _column(texts, "texts")]
    for row, cell in enumerate(cells):
        if not isinstance(cell, str):
            raise InputError(f"Text {row} has the type {type(cell).__name__}. Texts must be strings.")
    check_lengths(cells, "Text", 0)
    return [cell.encode(errors="replace").decode().strip() for cell in cells]


def as_labels(labels: Any, count: int) -> list[Any]:
    cells = _column(labels, "labels")
    if len(cells) != count:
        raise InputError(f"There are {count} texts and {len(cells)} labels. Give each text one label.")
    return [None if isinstance(cell, str) and not cell.strip() else cell for cell in cells]


def complete_rows(texts: Any, labels: Any) -> tuple[list[str], list[Any], int]:
    """The rows that have both a text and a label, and how many do not."""
    texts = as_texts(texts)
    rows = [row for row in zip(texts, as_labels(labels, len(texts)), strict=True) if row[0] and row[1] is not None]
    return [text for text, _ in rows], [label for _, label in rows], len(texts) - len(rows)


def as_classes(labels: list[Any]) -> np.ndarray:
    """The distinct labels, sorted, in an array that gives them back with their own type."""
    types = set(map(type, labels))
    if len(types) > 1 or not all(issubclass(kind, str | int | float) for kind in types):
        names = ", ".join(sorted(kind.__name__ for kind in types))
        raise InputError(f"Labels must be all strings, all integers, all floats or all booleans, and are: {names}.")
    return np.array(sorted(set(labels)), dtype=object if any(issubclass(kind, str) for kind in types) else None)
