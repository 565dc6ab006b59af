"""Which rows of a file are its latest."""

import math
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from rdes.errors import InputError
from rdes.io.terminal import one_line

ISO = "Write the times as 2025-01-31 or 2025-01-31 14:05."


def _readings(cells: pd.Series) -> Iterator[pd.Series]:
    """As numbers, as ISO times, and in the first cell's own format with the month first and with the day first."""
    yield pd.to_numeric(cells, errors="coerce")
    yield pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    year_first = cells[0][:4].isdecimal()
    for dayfirst in (False,) if year_first else (False, True):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            times = pd.to_datetime(cells, dayfirst=dayfirst, utc=True, errors="coerce")
        yield times


def latest(times: Sequence[str], share: float, where: str) -> np.ndarray:
    """Mark the latest `share` of the rows, or a few more, since rows of one time stay together.

    `where` names the column in messages.
    """
    cells, splits, most_read = pd.Series(times, dtype=object).str.strip(), [], None
    for number, reading in enumerate(_readings(cells)):
        if reading.notna().all():
            splits.append((reading >= reading.sort_values().iloc[-math.ceil(share * len(cells))]).to_numpy())
            if number < 2:
                break
        elif most_read is None or reading.count() > most_read.count():
            most_read = reading
    if not splits:
        assert most_read is not None
        unread = cells[most_read.isna()]
        example = f'such as "{one_line(unread.iloc[0], 40)}"' if unread.iloc[0] else "such as an empty one"
        raise InputError(
            f"{where} has {len(unread):,} cell(s) that are no time in the others' format, {example}. {ISO}"
        )
    if not np.array_equal(splits[0], splits[-1]):
        raise InputError(f"{where} has dates that could have the day first or the month first. {ISO}")
    return splits[0]
