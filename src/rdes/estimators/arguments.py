"""Texts and labels as callers pass them: lists, arrays, Series and frames."""

import itertools
import json
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Sequence, Set
from contextlib import suppress
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from pydantic import BaseModel

from rdes.errors import InputError
from rdes.io.cells import fold, plain
from rdes.io.columns import Columns, frame_columns
from rdes.io.label_sets import NO_INDICATORS, refuse_indicators, split_cells
from rdes.io.labelled import row_texts
from rdes.kinds.generate import tidy_output
from rdes.kinds.label_checks import SEVERAL
from rdes.limits import check_lengths

log = logging.getLogger("rdes")


def _column(values: Any, name: str, *, nested: bool = False) -> list[Any]:
    """Python values, with None for a missing one. With `nested`, a list inside a list is one value."""
    if isinstance(values, str | bytes | dict | set) or not isinstance(values, Iterable):
        raise InputError(f"The {name} must be a list, array or Series, not one {type(values).__name__}.")
    if nested and not hasattr(values, "shape"):
        values = pd.Series(list(values), dtype=object)
    array = np.asarray(values if hasattr(values, "shape") else list(values), dtype=object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        advice = f" {SEVERAL}" if name == "labels" else ""
        raise InputError(f"The {name} must be one column, and have the shape {array.shape}.{advice}")
    cells = (cell.item() if isinstance(cell, np.generic) else cell for cell in array)
    cells = (cell.value if isinstance(cell, Enum) else cell for cell in cells)
    return [None if missing else cell for cell, missing in zip(cells, pd.isna(array), strict=True)]


def text_columns_of(X: Any, y: Any, named: Sequence[str]) -> list[str]:
    """The columns to join, if `X` is a frame of several: those that are `named`, or else all."""
    if named or not isinstance(X, pd.DataFrame) or X.shape[1] < 2:
        return list(named)
    is_table = getattr(y, "ndim", 1) == 2 and y.shape[1] > 1
    outputs = [] if is_table else list(map(plain, _column(y, "labels", nested=True)))
    for name, column in X.items():
        cells = list(map(plain, column))
        answers = fold(str(name)) in ("label", "labels") or _give_away(cells, outputs)
        if answers or not all(isinstance(cell, str | None) for cell in cells):
            raise InputError(
                f'The column "{name}" holds {"the answers" if answers else "more than text"}. Pass only the '
                'columns of text, or name them in settings={"text_columns": [...]}.'
            )
    log.info(f"Reading {Columns(list(map(str, X.columns)))}.")
    return list(map(str, X.columns))


def _give_away(cells: list[Any], outputs: list[Any]) -> bool:
    """Whether the cells are the outputs, perhaps under other names."""
    pairs = {(str(cell), str(output)) for cell, output in zip(cells, outputs, strict=False)}
    one_to_one = len(pairs) == len({cell for cell, _ in pairs}) == len({output for _, output in pairs})
    return cells == outputs or (one_to_one and 1 < len(pairs) <= len(cells) / 2)


def joined(frame: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """Each row's text, from a model's `columns`."""
    frame = frame.rename(columns=str)
    if frame.columns.has_duplicates:
        raise InputError("Two columns of the frame have the same name. Rename one.")
    return row_texts(frame, Columns(frame_columns(list(frame.columns), columns)))


def as_texts(texts: Any, columns: Sequence[str] = ()) -> list[str]:
    """A missing text becomes an empty one, and half a surrogate pair, which no tokenizer takes, a question mark.

    Of a frame with several columns, a model's `columns` are joined, as those of a file are.
    """
    if columns and isinstance(texts, pd.DataFrame) and texts.shape[1] > 1:
        texts = joined(texts, columns)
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


def as_label_lists(labels: Any, count: int, known: Collection[str] = ()) -> list[list[Any] | None]:
    """The labels of each text, or None where they are missing. A string is split as a file's cell is."""
    cells = list(labels) if getattr(labels, "ndim", 1) == 2 and isinstance(labels, np.ndarray) else labels
    if sp.issparse(labels) or (isinstance(labels, pd.DataFrame) and labels.shape[1] > 1):
        raise InputError(NO_INDICATORS)
    cells = [
        sorted(cell, key=str) if isinstance(cell, Set) else plain(cell)
        for cell in _column(cells, "labels", nested=True)
    ]
    if len(cells) != count:
        raise InputError(f"There are {count} texts and {len(cells)} lists of labels. Give each text one list.")
    lists = [cell for cell in cells if isinstance(cell, list)]
    if any(isinstance(item, list | dict) for item in itertools.chain(*lists)) or dict in map(type, cells):
        raise InputError("The labels of a text must be a flat list of strings or numbers.")
    refuse_indicators(lists)
    split = iter(split_cells([cell for cell in cells if isinstance(cell, str)], known))

    def own_labels(cell: Any) -> list[Any] | None:
        if isinstance(cell, list):
            return [label for label in as_labels(cell, len(cell)) if label is not None]
        return next(split) if isinstance(cell, str) else None if cell is None else [cell]

    return list(map(own_labels, cells))


def as_descriptions(descriptions: Any) -> dict[str, Any]:
    if descriptions is not None and not hasattr(descriptions, "items"):
        raise InputError('"descriptions" must be a mapping, such as a dict.')
    return {
        str(label): "" if meaning is None else meaning
        for label, meaning in ({} if descriptions is None else descriptions).items()
    }


def as_outputs(outputs: Any, count: int) -> list[str | None]:
    """Text for each output. Anything but a string, such as a dict, is written as JSON."""
    cells = _column(outputs, "outputs", nested=True)
    if len(cells) != count:
        raise InputError(f"There are {count} inputs and {len(cells)} outputs. Give each input one output.")
    texts = []
    for row, cell in enumerate(cells):
        try:
            texts.append("" if cell is None else cell if isinstance(cell, str) else _as_json(cell))
        except TypeError, ValueError:
            raise InputError(f"Output {row} is neither a string nor anything that JSON can hold.") from None
    check_lengths(texts, "Output", 0)
    return [tidy_output(text.encode(errors="replace").decode()) or None for text in texts]


def _as_json(value: Any) -> str:
    value = value.model_dump(mode="json") if isinstance(value, BaseModel) else plain(value)
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def complete_rows(texts: list[str], outputs: list[Any]) -> tuple[list[str], list[Any]]:
    """The rows that have both a text and a label or output."""
    rows = [(text, output) for text, output in zip(texts, outputs, strict=True) if text and output is not None]
    if skipped := len(texts) - len(rows):
        log.warning(f"Left out {skipped:,} rows without a text or a label.")
    return [text for text, _ in rows], [output for _, output in rows]


def _value(label: Any) -> Any:
    """The number or truth value that a label spells, or else the label."""
    with suppress(ValueError):
        return (
            json.loads(label.lower(), parse_constant=str) if isinstance(label, str) and label[0] not in '[{"' else label
        )
    return label


def as_known(labels: list[Any], classes: Sequence[Any]) -> list[Any]:
    """Labels in the type of `classes`. A file gives 7 as "7", and a model fitted on it must take either.

    A string among strings always stays as it is, so "7.0" is not "7".
    """
    strings, values = isinstance(classes[0], str), Counter(map(_value, classes))
    by_value = {_value(own): own for own in classes if values[_value(own)] == 1}

    def known(label: Any) -> Any:
        if not isinstance(label, str | int | float) or (strings and isinstance(label, str)):
            return label
        return by_value.get(_value(label), str(label) if strings else label)

    return [known(label) for label in labels]


def as_classes(labels: list[Any]) -> np.ndarray:
    """The distinct labels, sorted, in an array that gives them back with their own type."""
    types = set(map(type, labels))
    if any(issubclass(kind, list | tuple | Set) for kind in types):
        raise InputError("Give each text one label, or use RDESMultiLabelClassifier for several.")
    if len(types) > 1 or not all(issubclass(kind, str | int | float) for kind in types):
        names = ", ".join(sorted(kind.__name__ for kind in types))
        raise InputError(f"Labels must be all strings, all integers, all floats or all booleans, and are: {names}.")
    return np.array(sorted(set(labels)), dtype=object if any(issubclass(kind, str) for kind in types) else None)
