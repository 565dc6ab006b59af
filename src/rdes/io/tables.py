"""The one reader that every table goes through."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rdes.errors import InputError
from rdes.io.delimited import read_delimited, text_lines
from rdes.io.headers import column_names
from rdes.io.terminal import one_line
from rdes.io.workbooks import read_workbook

FORMATS = ".csv, .tsv, .jsonl, .parquet or .xlsx"
ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
SURROGATE = re.compile("[\ud800-\udfff]")


def read_chunks(path: Path, rows: int = 2048, *, expect: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
    """Yield a table in frames of at most `rows` rows, each indexed from 0 and all with the same columns.

    A header with no rows gives one empty frame. `expect` holds the column names that the user gave, which help to find
    a header below a title.
    """
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give a {FORMATS} file.")
        path.stat()
        match path.suffix.lower():
            case ".csv" | ".tsv" | ".txt":
                yield from _frames(*read_delimited(path, expect), rows)
            case ".jsonl" | ".ndjson":
                yield from _frames(*_read_json_lines(path, expect), rows)
            case ".xlsx":
                yield from _frames(*read_workbook(path, expect), rows)
            case ".parquet":
                yield from _parquet_frames(path, expect, rows)
            case _:
                raise InputError(f"{path} is not in a format that RDES reads. Save it as {FORMATS}.")
    except UnicodeError:
        raise InputError(
            f"{path} is not UTF-8 text, or is cut off. "
            'Save it as UTF-8 (in Excel: Save As, "CSV UTF-8"; in PowerShell: -Encoding utf8).'
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {one_line(error.strerror or str(error))}. Check the path.") from None


def _frames(columns: list[str], records: Iterator[list[Any]], rows: int) -> Iterator[pd.DataFrame]:
    yield pd.DataFrame(list(islice(records, rows)), columns=columns, dtype=object)
    while batch := list(islice(records, rows)):
        yield pd.DataFrame(batch, columns=columns, dtype=object)


def _read_json_lines(path: Path, expect: Sequence[str]) -> tuple[list[str], Iterator[list[Any]]]:
    """A first pass checks every line and collects the keys, which may differ from line to line."""
    keys = list(dict.fromkeys(key for record in _json_objects(path) for key in record))
    if not keys:
        raise InputError(f'{path} is empty. It needs a line such as {{"text": "..."}} for each text.')
    names = column_names(keys, range(len(keys)), path, expect)
    return list(names.values()), ([record.get(key) for key in keys] for record in _json_objects(path))


def _json_objects(path: Path) -> Iterator[dict[str, Any]]:
    advice = 'Each line must be one whole object, such as {"text": "..."}.'
    for number, line in enumerate(text_lines(path), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, strict=False)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "too large or too deeply nested")
            raise InputError(f"{path}, line {number}: not valid JSON ({reason}). {advice}") from None
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {number}: not a JSON object. {advice}")
        if ESCAPED_SURROGATE.search(line):  # an emoji that was cut in half cannot be written or tokenised
            record = json.loads(SURROGATE.sub("\ufffd", json.dumps(record, ensure_ascii=False)))
        yield record


def _parquet_frames(path: Path, expect: Sequence[str], rows: int) -> Iterator[pd.DataFrame]:
    with path.open("rb") as source:
        try:
            file = pq.ParquetFile(source, page_checksum_verification=True)
            schema, missing = file.schema_arrow, file.metadata.num_rows
            names = list(column_names(schema.names, range(len(schema)), path, expect).values())
            if not names:
                raise InputError(f"{path} is empty. It needs a column of texts.")
            for batch in file.iter_batches(rows) if missing else [schema.empty_table()]:
                batch.validate(full=True)
                missing -= len(batch)
                yield batch.rename_columns(names).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
            if missing:
                raise pa.ArrowInvalid("it does not have the number of rows that it states")
        except (pa.ArrowException, OSError, UnicodeError) as error:  # Arrow reports most damage as an OSError
            reason = one_line(str(error))
            raise InputError(f"{path} is not a readable Parquet file ({reason}). Export it again.") from None
