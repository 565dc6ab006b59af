"""Find the header among a table's first rows, and name its columns."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from rdes.errors import InputError
from rdes.io.cells import fold
from rdes.io.columns import TEXT_NAMES, Wanted
from rdes.io.source import Source
from rdes.io.terminal import one_line

log = logging.getLogger(__name__)

HEAD_ROWS = 200
TITLE_ROWS = 20
RULE = re.compile(r"\s*:?-{2,}:?\s*")

LISTS = ("", ".txt")
"""The suffixes of files that may be a plain list of texts, without a header."""
ADVICE = 'If every line is a text, add a first line that says "text". Otherwise name the column with --text-column.'

Record = tuple[int, list[str]]  # the line that a row starts on, and its cells


@dataclass(frozen=True)
class Header:
    line: int
    cells: list[str]
    evidence: tuple[int, int]  # the names that were recognised, then the rows below that are as wide

    @cached_property
    def width(self) -> int:
        """Columns up to the last one that has a name."""
        return max(filled(self.cells)) + 1

    @cached_property
    def names(self) -> list[str]:
        return [fold(cell) for cell in self.cells[: self.width]]

    def is_data(self, line: int, cells: list[str], source: Source) -> bool:
        """False for the header, what is above it, a rule of dashes under it, and its copies in joined files."""
        if line <= self.line:
            return False
        if self.width == 1:
            return True
        if line == self.line + 1 and all(RULE.fullmatch(cells[position]) for position in filled(cells)):
            return False
        if not all(fold(cell) in self.names for cell in cells[: self.width]):
            return True
        names = [fold(cell) for cell in cells[: self.width]]
        if names != self.names and sorted(names) == sorted(self.names):
            raise InputError(
                f"{source}, line {line}: the header comes again with its columns in another order. "
                "Give the files that were joined the same order of columns."
            )
        return names != self.names


def filled(cells: Sequence[str]) -> list[int]:
    return [position for position, cell in enumerate(cells) if cell.strip()]


def find_header(head: Iterable[Record], wanted: Wanted) -> Header | None:
    """The row that has the most expected or common names; failing that, the first that is as wide as most rows."""
    records = [(line, cells) for line, cells in head if filled(cells)]
    if not records:
        return None
    expected = wanted.expected
    names = [{fold(cell) for cell in cells} for _, cells in records[:TITLE_ROWS]]
    scores = [2 * len(row & expected) + bool(row & TEXT_NAMES) + bool(row & wanted.label_names) for row in names]
    sizes = [len(filled(cells)) for _, cells in records]

    def could_be_header(row: int) -> bool:
        """Common names may be mere values, such as a label "question", so the rows above must look like a title."""
        if names[row] & wanted.named_by_user:
            return True
        if any(scores[above] and sizes[above] >= sizes[row] for above in range(row)):
            return False
        known = names[row] & wanted.known
        return len(known) != 1 or sizes[row] == 1 == max(sizes[: row + 1]) or max(sizes[:row], default=0) < sizes[row]

    best = max(filter(could_be_header, range(len(scores))), key=scores.__getitem__)
    if not scores[best]:
        usual = Counter(reversed(sizes)).most_common(1)[0][0]
        best = next((row for row in range(len(scores)) if sizes[row] >= min(usual, max(2, usual - 1))), 0)
    line, cells = records[best]
    as_wide = sum(len(other) == len(cells) for _, other in records[best:]) if len(cells) > 1 else 0
    return Header(line, cells, (scores[best], as_wide))


def check_header(head: Iterable[Record], header: Header, source: Source, wanted: Wanted) -> None:
    """Say that the rows above the header are left out. Refuse where they or the header could just as well be data."""
    above = [line for line, cells in head if line < header.line and filled(cells)]
    names = [header.cells[position].strip() for position in filled(header.cells)]
    named_by_user = not wanted.named_by_user.isdisjoint(header.names)
    known = len(set(header.names) & wanted.known)
    could_be_a_text = len(names) == 1 or (source.suffix in LISTS and wanted.task is None and known < 2)
    if above and could_be_a_text and not named_by_user:
        raise InputError(f"{source}: either line {above[0]} or line {header.line} could be the header. {ADVICE}")
    if above:
        log.warning("%s: the header is on line %d; what stands above it is left out.", source, header.line)
    elif len(names) == 1 and not header.evidence[0]:
        if not _is_one_word(names[0]):
            raise InputError(f'{source} starts with "{one_line(names[0], 60)}", which could be a text. {ADVICE}')
        log.warning("%s: line %d is taken for the header, and not for a text. %s", source, header.line, ADVICE)


def _is_one_word(name: str) -> bool:
    """In a script without letter case, a whole sentence may have no space."""
    return bool(re.fullmatch(r"\w{1,30}", name)) and name.lower() != name.upper()


def column_names(cells: Sequence[str], used: Collection[int], source: Source, wanted: Wanted) -> dict[int, str]:
    """Distinct names by position, for every column that has a name or is among the `used` ones."""
    given = {position: cells[position].strip() for position in filled(cells)}
    names: dict[int, str] = {}
    for position in sorted({*given, *used}):
        name = given.get(position, f"column_{position + 1}")
        if name in names.values():
            if fold(name) in wanted.known:
                raise InputError(f'{source} has two columns named "{one_line(name)}". Rename one of them.')
            taken = {*given.values(), *names.values()}
            name = next(f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in taken)
        names[position] = name
    return names
