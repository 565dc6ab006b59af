"""Read JSON Lines and JSON arrays. The whole file is checked before its first row is handed out."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from rdes.errors import InputError
from rdes.io.cells import SpeltFloat, json_text
from rdes.io.columns import Wanted
from rdes.io.headers import column_names
from rdes.io.source import Source

ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
SURROGATE = re.compile("[\ud800-\udfff]")
ADVICE = 'Give an object such as {"text": "..."} for each row: one on each line, or all in one array.'
DECODER = json.JSONDecoder(strict=False, parse_float=SpeltFloat)


def read_json_records(source: Source, wanted: Wanted) -> tuple[list[str], Iterator[list[Any]]]:
    """A first pass collects the keys, which may differ from row to row."""
    is_array = next(filter(None, map(str.lstrip, source.lines())), "").startswith("[")
    array = _array(source) if is_array else None

    def records() -> Iterator[dict[str, Any]]:
        return _lines(source) if array is None else iter(array)

    keys = list(dict.fromkeys(key for record in records() for key in record))
    if not keys:
        raise InputError(f"{source} is empty. {ADVICE}")
    first, *others = islice(records(), 2)
    if not is_array and not others and all(isinstance(value, dict | list) for value in first.values()):
        raise InputError(f"{source} is one object that holds whole columns or tables. {ADVICE}")
    names = column_names(keys, range(len(keys)), source, wanted)
    return list(names.values()), ([record.get(key) for key in keys] for record in records())


def _array(source: Source) -> list[dict[str, Any]]:
    items = _parse("".join(source.lines()), source, None)
    if all(isinstance(item, str) for item in items):
        return [{"text": item} for item in items]
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise InputError(f"{source}, item {number}: not a JSON object. {ADVICE}")
    return items


def _lines(source: Source) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(source.lines(), 1):
        if line.strip():
            record = _parse(line, source, number)
            if not isinstance(record, dict):
                raise InputError(f"{source}, line {number}: not a JSON object. {ADVICE}")
            yield record


def _parse(text: str, source: Source, line: int | None) -> Any:
    """`line` is the text's place in the file, or None if it is the whole file."""
    try:
        value = DECODER.decode(text)
        if ESCAPED_SURROGATE.search(text):  # an emoji that was cut in half cannot be written or tokenised
            value = DECODER.decode(SURROGATE.sub("\ufffd", json_text(value)))
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "too large or too deeply nested")
        line = line or getattr(error, "lineno", 1)
        raise InputError(f"{source}, line {line}: not valid JSON ({reason}). {ADVICE}") from None
    return value
