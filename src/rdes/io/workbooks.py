"""Read and write Excel workbooks."""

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

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from rdes.errors import InputError
from rdes.io.cells import cell_text, plain
from rdes.io.headers import HEAD_ROWS, Record, check_title, column_names, filled, find_header
from rdes.io.terminal import one_line

log = logging.getLogger(__name__)

SHEET_ROWS, CELL_CHARACTERS, EXACT_INTEGERS = 1_048_576, 32_767, 10**15  # Excel's limits
NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f]|_(?=x[0-9A-Fa-f]{4}_)|[\ufffe\uffff]")


def read_workbook(path: Path, expect: Sequence[str]) -> tuple[list[str], Iterator[list[str]]]:
    """The visible sheet whose header has the most expected or common names; the first of them in a tie."""
    sheets = _visible_sheets(path)
    found = [(sheet, header) for sheet in sheets if (header := find_header(islice(_records(sheet), HEAD_ROWS), expect))]
    if not found:
        raise InputError(f"{path} is empty. It needs a header, then a row for each text.")
    sheet, header = max(found, key=lambda pair: pair[1].evidence[0])
    if len(found) > 1:
        log.warning("%s has %d sheets with data; only %r is read.", path, len(found), sheet.name)
    check_title(islice(_records(sheet), header.line), header, path)

    def body() -> Iterator[list[str]]:
        records = _unmerged(sheet, below=header.line)
        return (row for line, row in records if filled(row) and header.is_data(line, row, path))

    names = column_names(header.cells, {position for row in body() for position in filled(row)}, path, expect)
    return list(names.values()), ([row[position] for position in names] for row in body())


def _visible_sheets(path: Path) -> list[CalamineSheet]:
    content = path.read_bytes()
    try:
        if part := ZipFile(io.BytesIO(content)).testzip():  # calamine reads on through a wrong checksum
            raise BadZipFile(f"{part} is damaged")
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            return [book.get_sheet_by_name(name, load_merged_cells=True) for name in visible]
    except (CalamineError, BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{path} is not a readable Excel workbook ({one_line(str(error)) or 'it is cut off'}). "
            "Save it again as .xlsx, without a password."
        ) from None


def _unmerged(sheet: CalamineSheet, below: int) -> Iterator[Record]:
    """A cell that is merged over several rows below that line gives its value to each of them."""
    _, margin = sheet.start or (0, 0)  # rows come without the empty columns on their left
    continued: dict[int, list[int]] = {}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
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
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # openpyxl takes a leading "=" for a formula
    cell.quotePrefix = text.startswith(("=", "+", "-", "@"))  # and so would Excel, once the cell is edited
    return cell
