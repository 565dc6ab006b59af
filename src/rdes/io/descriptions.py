"""Read a table of labels and what they mean."""

import re
from collections.abc import Collection
from pathlib import Path

from rdes.errors import InputError
from rdes.io.cells import as_seen, fold
from rdes.io.columns import LABEL_NAMES, Columns, Wanted
from rdes.io.labelled import cell_texts, tidied
from rdes.io.source import Source, open_source
from rdes.io.tables import read_frames
from rdes.io.terminal import one_line

HEADER = re.compile(r"\W*label\W*$|.*\bdescription\b", re.IGNORECASE)


def read_descriptions(path: Path, sheet: str | None, encoding: str | None, known: Collection[str]) -> dict[str, str]:
    """By label, spelt as the `known` labels are. A description may be empty, and so may their whole column."""
    with open_source(path, sheet, encoding) as source:
        rows = [(label, meaning.strip()) for cell, meaning in _rows(source) if (label := as_seen(cell))]
    if not rows:
        raise InputError(f"{source} has no labels. Add a row for each.")
    descriptions: dict[str, str] = {}
    for label, (_, meaning) in zip(tidied([label for label, _ in rows], known), rows, strict=True):
        if (earlier := descriptions.get(label)) and meaning not in ("", earlier):
            raise InputError(f'{source} describes "{one_line(label)}" twice. Keep one description.')
        descriptions[label] = earlier or meaning
    return descriptions


def _rows(source: Source) -> list[tuple[str, str]]:
    """A text file without a header is a list of names."""
    if source.suffix == ".txt" and (lines := list(source.lines())) and not HEADER.match(lines[0]):
        return [(line, "") for line in lines]
    rows: list[tuple[str, str]] = []
    for frame in read_frames(source, Wanted(remembered=Columns(["description"], "label"), task="classify")):
        column_of = {fold(name): name for name in frame.columns}
        named = ["label"] if "label" in column_of else [name for name in column_of if name in LABEL_NAMES]
        if len(named) != 1 or (len(column_of) > 1 and "description" not in column_of):
            listing = one_line(", ".join(frame.columns), 400)
            raise InputError(f'{source} needs a column "label", alone or with "description". It has: {listing}.')
        meanings = cell_texts(frame[column_of["description"]]) if len(column_of) > 1 else [""] * len(frame)
        rows += zip(cell_texts(frame[column_of[named[0]]]), meanings, strict=True)
    return rows
