"""Turn cells of any type into text."""

import json
import re
import unicodedata
from datetime import date, time
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

# Padding, soft hyphens, zero-width spaces and marks of direction. Joiners stay: Persian and emoji need them.
INVISIBLE = re.compile("[\0\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")


class SpeltFloat(float):
    """A number that prints as its file spelt it, such as 1.50."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def __str__(self) -> str:
        return self.spelling


def plain(cell: Any) -> Any:
    """The cell as a built-in Python value, with None for every kind of gap."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, np.ndarray | np.generic):
        cell = cell.tolist()
    if isinstance(cell, dict):
        return {key: plain(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return [plain(value) for value in cell]
    return None if pd.isna(cell) else cell


def cell_text(cell: Any) -> str:
    """A gap is "", a date is in ISO form, and a list or mapping is JSON."""
    match cell := plain(cell):
        case None:
            return ""
        case dict() | list():
            return json_text(cell)
        case date() | time():
            return cell.isoformat()
        case Decimal():
            return format(cell, "f")
        case bytes():
            return cell.decode("utf-8", "backslashreplace")
    return str(cell)


def json_text(cell: Any) -> str:
    """The cell as JSON on one line, with its numbers as they were spelt."""
    match cell:
        case dict():
            pairs = (f"{json_text(str(key))}: {json_text(value)}" for key, value in cell.items())
            return f"{{{', '.join(pairs)}}}"
        case list():
            return f"[{', '.join(map(json_text, cell))}]"
        case SpeltFloat() | Decimal():
            return cell_text(cell)
    return json.dumps(plain(cell), ensure_ascii=False, default=cell_text)


def as_seen(text: str) -> str:
    """One spelling for names that look the same: composed, with single plain spaces and nothing invisible."""
    return unicodedata.normalize("NFC", " ".join(INVISIBLE.sub("", text).split()))


def fold(name: str) -> str:
    """One spelling for names that differ only in case, width or what `as_seen` removes."""
    return unicodedata.normalize("NFKC", as_seen(name)).casefold()
