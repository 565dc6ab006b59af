"""The one reader that every table goes through."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rdes.errors import InputError
from rdes.io.columns import ANY_TEXTS, Wanted
from rdes.io.delimited import read_delimited
from rdes.io.headers import column_names
from rdes.io.json_records import read_json_records
from rdes.io.source import Source, open_source
from rdes.io.terminal import one_line
from rdes.io.workbooks import XLS_MARK, ZIP_MARK, read_workbook

FORMATS = ".csv, .tsv, .jsonl, .parquet or .xlsx"
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{"])')
CHUNK_ROWS = 2048


def read_chunks(path: Path, rows: int = CHUNK_ROWS, *, wanted: Wanted = ANY_TEXTS) -> Iterator[pd.DataFrame]:
    """Open a table and read it once, as `read_frames` does."""
    with open_source(path) as source:
        yield from read_frames(source, wanted, rows)


def read_frames(source: Source, wanted: Wanted = ANY_TEXTS, rows: int = CHUNK_ROWS) -> Iterator[pd.DataFrame]:
    """Yield a table in frames of at most `rows` rows, each indexed from 0 and all with the same columns.

    A header with no rows gives one empty frame. The `wanted` columns help to find the sheet and the header.
    """
    suffix = source.suffix or _suffix_by_content(source)
    if source.sheet is not None and suffix not in WORKBOOKS:
        raise InputError(f"{source} is not a workbook, so it has no sheets. Leave out --sheet.")
    if suffix in (".csv", ".tsv", ".txt"):
        yield from _frames(*read_delimited(source, wanted), rows)
    elif suffix in (".json", ".jsonl", ".ndjson"):
        yield from _frames(*read_json_records(source, wanted), rows)
    elif suffix in WORKBOOKS:
        yield from _frames(*read_workbook(source, wanted), rows)
    elif suffix == ".parquet":
        yield from _parquet_frames(source, wanted, rows)
    else:
        raise InputError(f"{source} is not in a format that RDES reads. Save it as {FORMATS}.")


def _suffix_by_content(source: Source) -> str:
    """For stdin and pipes, which have no suffix to go by."""
    with source.binary() as file:
        mark = file.read(4)
    if mark == b"PAR1":
        return ".parquet"
    if mark in (ZIP_MARK, XLS_MARK):
        return ".xlsx"
    return ".json" if JSON_START.match("".join(islice(source.lines(), 5))) else ".txt"


def _frames(columns: list[str], records: Iterator[list[Any]], rows: int) -> Iterator[pd.DataFrame]:
    yield pd.DataFrame(list(islice(records, rows)), columns=columns, dtype=object)
    while batch := list(islice(records, rows)):
        yield pd.DataFrame(batch, columns=columns, dtype=object)


def _parquet_frames(source: Source, wanted: Wanted, rows: int) -> Iterator[pd.DataFrame]:
    with source.binary() as content:
        try:
            file = pq.ParquetFile(content, page_checksum_verification=True)
            schema, missing = file.schema_arrow, file.metadata.num_rows
            names = list(column_names(schema.names, range(len(schema)), source, wanted).values())
            if not names:
                raise InputError(f"{source} is empty. It needs a column of texts.")
            for batch in file.iter_batches(rows) if missing else [schema.empty_table()]:
                batch.validate(full=True)
                missing -= len(batch)
                yield batch.rename_columns(names).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
            if missing:
                raise pa.ArrowInvalid("it does not have the number of rows that it states")
        except (pa.ArrowException, OSError, UnicodeError) as error:  # Arrow reports most damage as an OSError
            reason = one_line(str(error))
            raise InputError(f"{source} is not a readable Parquet file ({reason}). Export it again.") from None
