"""Read Excel and OpenDocument workbooks, and write Excel's."""

import io
import logging
import math
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from rdes.errors import InputError
from rdes.io.cells import cell_text, fold, plain
from rdes.io.columns import Wanted
from rdes.io.headers import HEAD_ROWS, Header, Record, check_header, column_names, filled, find_header
from rdes.io.source import Source
from rdes.io.terminal import one_line

log = logging.getLogger(__name__)

SHEET_ROWS, CELL_CHARACTERS, EXACT_INTEGERS = 1_048_576, 32_767, 10**15  # Excel's limits
ZIP_MARK, XLS_MARK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f]|_(?=x[0-9A-Fa-f]{4}_)|[\ufffe\uffff]")


def read_workbook(source: Source, wanted: Wanted) -> tuple[list[str], Iterator[list[str]]]:
    """The sheet that the user named, or the one visible sheet that can be meant."""
    sheets = _sheets(source)
    found = [(sheet, header) for sheet in sheets if (header := find_header(islice(_records(sheet), HEAD_ROWS), wanted))]
    if not found:
        raise InputError(f"{source} is empty. It needs a header, then a row for each text.")
    sheet, header = _only_fitting(found, source, wanted)
    check_header(islice(_records(sheet), header.line), header, source, wanted)

    def body() -> Iterator[list[str]]:
        records = _unmerged(sheet, below=header.line)
        return (row for line, row in records if filled(row) and header.is_data(line, row, source))

    names = column_names(header.cells, {position for row in body() for position in filled(row)}, source, wanted)
    return list(names.values()), ([row[position] for position in names] for row in body())


def _only_fitting(
    found: list[tuple[CalamineSheet, Header]], source: Source, wanted: Wanted
) -> tuple[CalamineSheet, Header]:
    """The one sheet with the wanted columns, provided that no other has more rows: it could be a template."""
    rows = {
        sheet.name: sum(line > header.line and bool(filled(row)) for line, row in _records(sheet))
        for sheet, header in found
    }
    with_rows = [(sheet, header) for sheet, header in found if rows[sheet.name]] or found[:1]
    fitting = [(sheet, header) for sheet, header in with_rows if wanted.could_be_in(header.cells)] or with_rows
    sheet, header = fitting[0]
    if len(fitting) > 1 or rows[sheet.name] < max(rows.values()):
        listing = ", ".join(f'"{other.name}" (rows: {rows[other.name]:,})' for other, _ in with_rows)
        raise InputError(
            f"{source} has several sheets that could be meant: {one_line(listing, 600)}. Choose one with --sheet."
        )
    if len(found) > 1:
        log.warning("%s has %d sheets with data; only %r is read.", source, len(found), sheet.name)
    return sheet, header


def _sheets(source: Source) -> list[CalamineSheet]:
    with source.binary() as file:
        content = file.read()
    try:
        # calamine reads on through a wrong checksum
        if content.startswith(ZIP_MARK) and (part := ZipFile(io.BytesIO(content)).testzip()):
            raise BadZipFile(f"{part} is damaged")
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            return [_sheet(book, name) for name in _sheet_names(book, source)]
    except InputError:
        raise
    except (CalamineError, BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{source} is not a readable Excel workbook ({one_line(str(error)) or 'it is cut off'}). "
            "Save it again as .xlsx, without a password."
        ) from None


def _sheet_names(book: CalamineWorkbook, source: Source) -> list[str]:
    if source.sheet is None:
        return [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    if source.sheet in book.sheet_names:
        return [source.sheet]
    if alike := [name for name in book.sheet_names if fold(name) == fold(source.sheet)]:
        return alike
    raise InputError(
        f'{source} has no sheet "{one_line(source.sheet)}". '
        f"Its sheets are: {one_line(', '.join(book.sheet_names), 600)}. Choose one with --sheet."
    )


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # in OpenDocument files
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _merged_ranges(sheet: CalamineSheet) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    try:
        return sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        return []


def _unmerged(sheet: CalamineSheet, below: int) -> Iterator[Record]:
    """A cell that is merged over several rows below that line gives its value to each of them."""
    _, margin = sheet.start or (0, 0)  # rows come without the empty columns on their left
    continued: dict[int, list[int]] = {}
    for (top, left), (bottom, _) in _merged_ranges(sheet):
        if top >= below and 0 <= left - margin < sheet.width:
            for line in range(top + 2, min(bottom, sheet.total_height) + 2):
                continued.setdefault(line, []).append(left - margin)
    above: list[str] = []
    for line, row in _records(sheet):
        for position in continued.get(line, ()):
            row[position] = above[position]
        yield line, (above := row)


def _records(sheet: CalamineSheet) -> Iterator[Record]:
    rows: Iterable[Sequence[object]] = sheet.iter_rows(preserve_errors=True) if sheet.height else []
    return ((line, [_as_typed(cell) for cell in row]) for line, row in enumerate(rows, 1))


def _as_typed(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float):
        return cell_text(Decimal(repr(cell)).to_integral()) if cell.is_integer() else f"{cell:.15g}"
    return cell_text(cell)


def write_workbook(rows: Iterable[Sequence[Any]], path: Path) -> None:
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    with closing(book.create_sheet("Sheet1")) as sheet:
        for line, row in enumerate(rows, 1):
            values = [_storable(plain(cell)) for cell in row]
            if line > SHEET_ROWS or any(isinstance(value, str) and len(value) > CELL_CHARACTERS for value in values):
                raise InputError(
                    f"{path.name}, row {line}: Excel holds at most {SHEET_ROWS:,} rows and {CELL_CHARACTERS:,} "
                    "characters in a cell. Write .csv, .jsonl or .parquet instead."
                )
            sheet.append([_text_cell(sheet, value) if isinstance(value, str) else value for value in values])
    book.save(archive := io.BytesIO())  # on a full disk, openpyxl would leave the file open
    path.write_bytes(archive.getbuffer())


def _storable(value: Any) -> Any:
    """Numbers that Excel keeps exactly stay numbers. The rest is text, with what XML cannot hold as `_xHHHH_`."""
    if (isinstance(value, int) and abs(value) < EXACT_INTEGERS) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", cell_text(value)) or None


def _text_cell(sheet: Any, text: str) -> Any:
    from openpyxl.cell import WriteOnlyCell

    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # openpyxl takes a leading "=" for a formula
    cell.quotePrefix = text.startswith(("=", "+", "-", "@"))  # and so would Excel, once the cell is edited
    return cell
