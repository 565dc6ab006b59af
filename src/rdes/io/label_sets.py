"""Several labels for a text, from a list, a separated cell, or a row for each label.

A pool holds a set of labels as one output: the sorted labels as a JSON list.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from rdes.examples import example_id
from rdes.io.cells import as_seen

SEPARATORS = ("|", ";", "\n", ",")
"""The first of these that a file uses is its separator, so that "a, b; c" has two labels."""
_BRACKETED = re.compile(r"\[(.*)]|\{(.*)}|\((\s*['\"].*)\)|set\(()\)", re.DOTALL)
_ITEM = re.compile(r"""'([^']*)'|("(?:[^"\\]|\\.)*")|([^\s,][^,]*)""")


def as_output(labels: Iterable[str]) -> str:
    return json.dumps(sorted(set(labels)), ensure_ascii=False)


def labels_in(output: str) -> list[str]:
    """Undoes `as_output`."""
    return list(json.loads(output))


def _printed_list(cell: str) -> list[str] | None:
    """The items of a list as JSON, Python, NumPy or PostgreSQL print it; None for any other cell."""
    if not (bracketed := _BRACKETED.fullmatch(cell)):
        return None
    inside = next(group for group in bracketed.groups() if group is not None)
    if re.fullmatch(r"[\d\s.-]*", inside):
        return inside.split()
    items = _ITEM.findall(inside)
    if any(re.match(r"[^\[{]*[]}]", bare) for _, _, bare in items):  # the brackets belong to names: [WIP]; [urgent]
        return None
    return [single or bare or _unquoted(double) for single, double, bare in items]


def _unquoted(item: str) -> str:
    try:
        return str(json.loads(item))
    except ValueError:
        return item[1:-1]


def _split(cell: str, separator: str) -> list[str]:
    return [as_seen(part) for part in cell.split(separator) if as_seen(part)]


def _separator(cells: Collection[str], known: Collection[str]) -> str | None:
    """A comma may belong to a name. It separates only if some part also occurs apart from the rest of its cell."""
    separator = next((mark for mark in SEPARATORS if any(mark in cell for cell in cells)), None)
    if separator != ",":
        return separator
    times = Counter([*known, *(part for cell in cells for part in set(_split(cell, ",")))])
    return "," if any(times[part] > 1 for cell in cells if "," in cell for part in _split(cell, ",")) else None


def split_cells(cells: Sequence[str | list[str]], known: Collection[str] = ()) -> list[list[str]]:
    """Each cell's labels. A cell that is one of a model's `known` labels stays whole."""
    lists: dict[str, list[str] | None] = {}
    for cell in cells:
        if isinstance(cell, str) and cell not in lists:
            lists[cell] = [as_seen(cell)] if as_seen(cell) in known else _printed_list(cell.strip())
    written = [cell for cell, items in lists.items() if items is None]
    separator = _separator({cell.strip() for cell in written}, known)
    lists |= {cell: _split(cell, separator) if separator else [cell] for cell in written}
    labels = {as_seen(label) for items in lists.values() for label in items or ()}.union(known)

    def apart(label: str) -> list[str]:
        """A file that was edited by several people may mix separators."""
        parts = [as_seen(part) for part in re.split(r"[|;,\n]", label)]
        return parts if label not in known and labels.issuperset(parts) else [label]

    lists |= {cell: [part for label in lists[cell] or () for part in apart(label)] for cell in written}
    return [list(filter(None, map(as_seen, lists[cell] or () if isinstance(cell, str) else cell))) for cell in cells]


def merge_rows(texts: Sequence[str], label_lists: Sequence[Iterable[str]]) -> dict[int, set[str]]:
    """By the first row of each distinct text, in any case or spacing, the labels of all its rows."""
    first_row: dict[str, int] = {}
    merged: dict[int, set[str]] = {}
    for row, (text, labels) in enumerate(zip(texts, label_lists, strict=True)):
        merged.setdefault(first_row.setdefault(example_id(text, fold_case=True), row), set()).update(labels)
    return merged
