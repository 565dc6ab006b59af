"""Read a table of labels and what they mean."""

from collections.abc import Collection
from pathlib import Path

from rdes.errors import InputError
from rdes.io.cells import as_seen, fold
from rdes.io.columns import LABEL_NAMES, Columns, Wanted
from rdes.io.labelled import cell_texts, tidied
from rdes.io.source import open_source
from rdes.io.tables import read_frames
from rdes.io.terminal import one_line


def read_descriptions(path: Path, encoding: str | None = None, known_labels: Collection[str] = ()) -> dict[str, str]:
    """By label, spelt as the `known_labels` are. A description may be empty, and so may their whole column."""
    labels: list[str] = []
    meanings: list[str] = []
    with open_source(path, None, encoding) as source:
        for frame in read_frames(source, Wanted(remembered=Columns(["description"], "label"), task="classify")):
            column_of = {fold(name): name for name in frame.columns}
            named = ["label"] if "label" in column_of else [name for name in column_of if name in LABEL_NAMES]
            if len(named) != 1 or (len(column_of) > 1 and "description" not in column_of):
                listing = one_line(", ".join(frame.columns), 400)
                raise InputError(f'{source} needs a column "label", alone or with "description". It has: {listing}.')
            labels += map(as_seen, cell_texts(frame[column_of[named[0]]]))
            meanings += cell_texts(frame[column_of["description"]]) if len(column_of) > 1 else [""] * len(frame)
    rows = [(label, meaning.strip()) for label, meaning in zip(labels, meanings, strict=True) if label]
    if not rows:
        raise InputError(f"{source} has no labels. Add a row for each.")
    descriptions: dict[str, str] = {}
    for label, (_, meaning) in zip(tidied([label for label, _ in rows], known_labels), rows, strict=True):
        descriptions[label] = meaning or descriptions.get(label, "")
    return descriptions
