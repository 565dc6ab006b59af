"""Write tables, so that users' text stays text wherever it is opened."""

import csv
import io
import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rdes.errors import InputError
from rdes.io.cells import cell_text, plain
from rdes.io.files import atomic
from rdes.io.tables import FORMATS
from rdes.io.terminal import printable
from rdes.io.workbooks import write_workbook

FORMULA = re.compile(r"\s*[=+\-@]")
DEFUSED = re.compile(rf"^'(?={FORMULA.pattern})", re.MULTILINE)
NUMBER = re.compile(r"\s*[+-]?(\d+([.,]\d+)*\.?|\.\d+)([eE][+-]?\d+)?%?\s*", re.ASCII)


def add_columns(frame: pd.DataFrame, new: dict[str, Sequence[Any]]) -> pd.DataFrame:
    """Append columns to a copy. If any name is taken, in any letter case, they all get the prefix `rdes_`."""
    taken = {str(name).casefold() for name in frame.columns}
    prefix = ""
    while any((prefix + name).casefold() in taken for name in new):
        prefix += "rdes_"
    added = pd.DataFrame({prefix + name: list(values) for name, values in new.items()}, frame.index, dtype=object)
    return pd.concat([frame, added], axis=1)


def write_chunks(chunks: Iterable[pd.DataFrame], path: Path | None) -> None:
    """Stream CSV to stdout, or write `path` whole or not at all, in the format of its suffix."""
    if path is None:
        _print_csv(chunks)
        return
    write = WRITERS.get(path.suffix.lower())
    if write is None or path.is_dir():
        raise InputError(f"Cannot write a table to {path}. Give the name of a file that ends in {FORMATS}.")
    with atomic(path) as draft:
        draft.touch()  # an unwritable place fails before any work is done
        write(chunks, draft)


def _defuse(cell: Any) -> str:
    """A spreadsheet shows a cell that starts with an apostrophe as text, and does not run it."""
    text = cell_text(cell)
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def without_defusing(text: str) -> str:
    """A text or label as it was before a sheet of ours guarded it. Each line may have been a cell."""
    return DEFUSED.sub("", text)


def _blocks(chunks: Iterable[pd.DataFrame]) -> Iterator[list[Sequence[Any]]]:
    """The rows of each chunk, the first with the header above it."""
    for number, frame in enumerate(chunks):
        header = [] if number else [list(frame.columns)]
        yield [*header, *frame.itertuples(index=False, name=None)]


def _delimited(rows: Iterable[Sequence[Any]], delimiter: str) -> str:
    lines = []
    for row in rows:
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter).writerow(map(_defuse, row))  # its CRLF makes it quote both CR and LF
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines)


def _print_csv(chunks: Iterable[pd.DataFrame]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    for rows in _blocks(chunks):
        text = _delimited(rows, ",")
        print(printable(text) if sys.stdout.isatty() else text, end="", flush=True)


def _write_delimited(chunks: Iterable[pd.DataFrame], path: Path, delimiter: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(_delimited(rows, delimiter) for rows in _blocks(chunks))


def _write_json_lines(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for frame in chunks:
            for row in frame.itertuples(index=False, name=None):
                record = dict(zip(frame.columns, plain(row), strict=True))
                file.write(json.dumps(record, ensure_ascii=False, default=cell_text) + "\n")


def _write_xlsx(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    write_workbook((row for rows in _blocks(chunks) for row in rows), path)


def _write_parquet(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    """A column's type is known only after the last chunk, so the chunks wait on disk."""
    types: dict[str, pa.DataType] = {}
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        sizes = []
        for frame in chunks:
            table = pa.table({name: _arrow_array(frame[name]) for name in frame.columns})
            types = {field.name: _common_type(types.get(field.name, field.type), field.type) for field in table.schema}
            buffer = pa.BufferOutputStream()
            with pa.ipc.new_stream(buffer, table.schema) as stream:
                stream.write(table)
            sizes.append(spool.write(buffer.getvalue()))
        spool.seek(0)
        with pq.ParquetWriter(path, pa.schema(types), write_page_checksum=True) as writer:
            for size in sizes:
                table = pa.ipc.open_stream(spool.read(size)).read_all()
                writer.write(pa.table({name: _convert(table[name], kind) for name, kind in types.items()}))


def _arrow_array(series: pd.Series) -> pa.Array:
    try:
        array = pa.array(series, from_pandas=True)
        if "struct<>" not in str(array.type):  # Parquet cannot hold an object that has no keys
            return array
    except pa.ArrowException, OverflowError:
        pass
    return _as_strings(series.tolist())


def _as_strings(cells: list[Any]) -> pa.Array:
    return pa.array([None if plain(cell) is None else cell_text(cell) for cell in cells], pa.string())


def _common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    try:
        schemas = [pa.schema({"column": kind}) for kind in (first, second)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def _convert(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | pa.Array:
    if column.type == kind:
        return column
    return _as_strings(column.to_pylist()) if kind == pa.string() else column.cast(kind, safe=False)


WRITERS: dict[str, Callable[[Iterable[pd.DataFrame], Path], None]] = {
    ".csv": partial(_write_delimited, delimiter=","),
    ".tsv": partial(_write_delimited, delimiter="\t"),
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
}
