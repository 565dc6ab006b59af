"""Several labels for a text, from a list, a separated cell, or a row for each label.

A pool holds a set of labels as one output: the sorted labels as a JSON list.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from rdes.errors import InputError
from rdes.examples import example_id
from rdes.io.cells import as_seen

SEPARATORS = "|;\n,"
"""A cell counts for the first of these that it has, so that "a, b; c" has two labels."""
NO_INDICATORS = (
    "The labels are a table of zeros and ones. Give each text the list of its labels' names, as scikit-learn's "
    "MultiLabelBinarizer.inverse_transform makes it."
)
_INDICATORS = {"0", "1", "0.", "1.", "0.0", "1.0", "false", "true"}
_NUMPY_SCALAR = re.compile(r"np\.(?:str_|int\d+)\(('[^']*'|\"[^\"]*\"|-?\d+)\)")
_BRACKETED = re.compile(r"\[(.*)]|\{(.*)}|\((\s*['\"].*)\)|set\(()\)", re.DOTALL)
_ITEM = re.compile(r"""'([^']*)'|("(?:[^"\\]|\\.)*")|([^\s,][^,]*)""")


def as_output(labels: Iterable[str]) -> str:
    return json.dumps(sorted(set(labels)), ensure_ascii=False)


def labels_in(output: str) -> list[str]:
    """Undoes `as_output`."""
    return list(json.loads(output))


def _printed_list(cell: str) -> list[str] | None:
    """The items of a list as JSON, Python, NumPy or PostgreSQL print it; None for any other cell."""
    if not (bracketed := _BRACKETED.fullmatch(_NUMPY_SCALAR.sub(r"\1", cell))):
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


def _split(cell: str, separators: str) -> list[str]:
    return list(filter(None, map(as_seen, re.split(f"[{separators}]", cell))))


def _commas_separate(cells: Collection[str], known: Collection[str]) -> bool:
    """A comma may belong to a name. It separates only if some part also occurs apart from the rest of its cell."""
    times = Counter([*known, *(part for cell in cells for part in set(_split(cell, ",")))])
    return any(times[part] > 1 for cell in cells if "," in cell for part in _split(cell, ","))


def _separators(cells: Collection[str], known: Collection[str]) -> str:
    """The mark that most of these distinct cells use, and those that come before it."""
    marks = SEPARATORS if _commas_separate(cells, known) else SEPARATORS.removesuffix(",")
    votes = Counter(next((mark for mark in marks if mark in cell), None) for cell in cells)
    return marks[: marks.index(max(marks, key=votes.__getitem__)) + 1]


def refuse_indicators(label_lists: Sequence[Sequence[object]]) -> None:
    """Lists such as [1, 0, 0] would give every text the labels 0 and 1."""
    is_table = len(set(map(len, label_lists))) == 1 and len(label_lists[0]) > 1
    if is_table and all(str(label).lower() in _INDICATORS for labels in label_lists for label in labels):
        raise InputError(NO_INDICATORS)


def split_cells(cells: Sequence[str | list[str]], known: Collection[str] = ()) -> list[list[str]]:
    """Each cell's labels. A cell that is one of a model's `known` labels stays whole."""
    lists: dict[str, list[str] | None] = {}
    for cell in cells:
        if isinstance(cell, str) and cell not in lists:
            lists[cell] = [as_seen(cell)] if as_seen(cell) in known else _printed_list(cell.strip())
    written = [cell for cell, items in lists.items() if items is None]
    separators = _separators({cell.strip() for cell in written}, known)
    lists |= {cell: _split(cell, separators) for cell in written}
    labels = {as_seen(label) for items in lists.values() for label in items or ()}.union(known)

    def apart(label: str) -> list[str]:
        """A file that was edited by several people may mix separators."""
        parts = _split(label, SEPARATORS)
        return parts if label not in known and labels.issuperset(parts) else [label]

    lists |= {cell: [part for label in lists[cell] or () for part in apart(label)] for cell in written}
    by_cell = [lists[cell] or [] if isinstance(cell, str) else cell for cell in cells]
    refuse_indicators(by_cell)
    return [list(filter(None, map(as_seen, own))) for own in by_cell]


def merge_rows(texts: Sequence[str], label_lists: Sequence[Iterable[str]]) -> dict[int, set[str]]:
    """By the first row of each distinct text, in any case or spacing, the labels of all its rows."""
    first_row: dict[str, int] = {}
    merged: dict[int, set[str]] = {}
    for row, (text, labels) in enumerate(zip(texts, label_lists, strict=True)):
        merged.setdefault(first_row.setdefault(example_id(text, fold_case=True), row), set()).update(labels)
    return merged
