"""Read CSV and TSV. The whole file is checked before its first row is handed out."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from rdes.errors import InputError
from rdes.io.columns import Wanted
from rdes.io.headers import HEAD_ROWS, LISTS, Header, Record, check_header, column_names, filled, find_header
from rdes.io.source import Source

DELIMITERS = ",;\t|"
NO_DELIMITER = "\uffff"  # a noncharacter: with it, a line is one cell
LONGEST_CELL = 2**26
FOOTER = re.compile(r"\(\d+ rows?( affected)?\)|```|\x1a")  # of psql and sqlcmd, Markdown, and Windows' `copy`
NO_HEADER = Header(0, ["text"], (0, 0))
QUOTING_ADVICE = 'Put the cell in quotes, and write each quote inside it twice ("").'
TOO_LONG = f"a cell has more than {LONGEST_CELL:,} characters. Shorten it, or close the quote that opens it."


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool = True
    spaced: bool = False  # a space follows each delimiter

    def reader(self, lines: Iterable[str], *, strict: bool) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )


def read_delimited(source: Source, wanted: Wanted) -> tuple[list[str], Iterator[list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    try:
        dialect, header = _layout(source, wanted)
    except csv.Error:
        raise InputError(f"{source}: {TOO_LONG}") from None
    try:
        used = _check(source, dialect, header)
    except InputError as error:
        if dialect.delimiter != "\t":
            raise
        dialect = replace(dialect, quoted=False)  # many programs write TSV with no quoting at all
        try:
            used = _check(source, dialect, header)
        except InputError:
            raise error from None
    names = column_names(header.cells, used, source, wanted)
    rows = ([cells[position] for position in names] for _, cells, _ in _body(source, dialect, header))
    return list(names.values()), rows


def _layout(source: Source, wanted: Wanted) -> tuple[Dialect, Header]:
    """The dialect under which the file's first lines have the most convincing header."""
    lines = list(islice(source.lines(), HEAD_ROWS))
    usual = "\t" if source.suffix == ".tsv" else ","
    layouts = []
    for delimiter in dict.fromkeys(usual + DELIMITERS):
        head = [(line, next(Dialect(delimiter).reader([text], strict=False))) for line, text in enumerate(lines, 1)]
        if header := find_header(head, wanted):
            layouts.append((delimiter, header, head))
    if not layouts:
        raise InputError(f"{source} is empty. It needs a header, then a row for each text.")
    delimiter, header, head = max(layouts, key=lambda layout: layout[1].evidence)
    if "\0" in "".join(header.cells):
        raise InputError(
            f"{source} has NUL characters in its header, so it is damaged or not {source.encoding}. "
            "Export it again, or name its encoding with --encoding, such as utf-16-le."
        )
    may_be_a_list = source.suffix in LISTS and wanted.task is None and not wanted.given.texts
    if may_be_a_list and _is_a_list(head, header, delimiter):
        return Dialect(NO_DELIMITER, quoted=False), NO_HEADER
    check_header(head, header, source, wanted)
    if len(header.cells) == 1:
        dialect = Dialect(NO_DELIMITER)
    else:
        dialect = Dialect(delimiter, spaced=all(cell.startswith(" ") for cell in header.cells[1:]))
    cells = next(dialect.reader(lines[header.line - 1 :], strict=False))  # a name may run over several lines
    return dialect, replace(header, cells=cells)


def _is_a_list(head: list[Record], header: Header, delimiter: str) -> bool:
    """Whether each line is a text: none is a known header, and any delimiters in them are punctuation."""
    known_names, rows_as_wide = header.evidence
    rows = [cells for _, cells in head if filled(cells)]
    spaced_like_prose = delimiter in ",;" and all(cell.startswith(" ") for cell in rows[0][1:])
    is_a_table = rows_as_wide > len(rows) / 2 and not spaced_like_prose
    return not known_names and not is_a_table


def _body(source: Source, dialect: Dialect, header: Header) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each data row's first line number, its cells and the lines that it was read from."""
    lines: list[str] = []

    def remember(texts: Iterable[str]) -> Iterator[str]:
        for text in texts:
            lines.append(text)
            yield text

    line = max(header.line, 1)
    try:
        for cells in dialect.reader(remember(islice(source.lines(), line - 1, None)), strict=True):
            quoted_gap = dialect.delimiter == NO_DELIMITER and cells == [""]
            footer = len(cells) == 1 < header.width and FOOTER.fullmatch(lines[0].strip())
            if (quoted_gap or any(map(str.strip, cells))) and not footer and header.is_data(line, cells, source):
                yield line, cells, lines
            line += len(lines)
            lines = []
    except csv.Error as error:
        unclosed = f"a quote opens a cell and is not closed at its end. {QUOTING_ADVICE}"
        raise InputError(f"{source}, line {line}: {TOO_LONG if 'field limit' in str(error) else unclosed}") from None


def _check(source: Source, dialect: Dialect, header: Header) -> set[int]:
    """Refuse ragged and swallowed rows. Returns the positions of the columns that hold anything."""
    width, used = header.width, set[int]()
    lengths: set[int] = set()
    sample = [cells for _, cells, lines in islice(_body(source, dialect, header), HEAD_ROWS) if len(lines) == 1]
    seen = [{cell.strip() for cell in column} - {""} for column in zip(*sample, strict=False)][:width]
    for line, cells, lines in _body(source, dialect, header):
        lengths = lengths or {width, len(header.cells), len(cells)}  # rows may all end in a delimiter
        if len(cells) < width or len(cells) not in lengths or filled(cells[width:]):
            raise InputError(
                f"{source}, line {line}: the row has {len(cells)} cell(s) and the header has {width}. "
                f"Give it a cell for each column, and put quotes round any that holds {dialect.delimiter!r} "
                "or a line break."
            )
        if len(lines) > 1 and _are_rows(lines, dialect.delimiter, width, seen):
            raise InputError(
                f"{source}, line {line}: a quote joins lines {line} to {line + len(lines) - 1} into one row, "
                f"though each looks like a row of its own. {QUOTING_ADVICE}"
            )
        if len(used) < width:
            used.update(filled(cells))
    return used


def _are_rows(lines: list[str], delimiter: str, width: int, seen: list[set[str]]) -> bool:
    """Whether the lines of one record are really rows between two stray quotes, rather than a text with breaks."""
    rows = [[cell.strip() for cell in text.split(delimiter)] for text in lines if text.strip()]
    if width == 1 or len(rows) == 1 or any(len(row) != width for row in rows):
        return False
    if delimiter == "\t":
        return True
    # Prose has commas too, so ask for more: a column in which each line has a value of other rows, or a number.
    for column, values in enumerate(seen):
        numeric = bool(values) and all(map(str.isdigit, values))
        if all(row[column] in values or (numeric and row[column].isdigit()) for row in rows):
            return True
    return False
