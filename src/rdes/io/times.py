"""Which rows of a file are its latest."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rdes.errors import InputError
from rdes.io.terminal import one_line

ISO = "Write the times as 2025-01-31 or 2025-01-31 14:05."
_YEAR_LAST = r"^(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d{2})\b"
_DATE_AS_NUMBER = re.compile(r"(\d{1,2}\.|[0-3]?\d[0-3]\d)(19|20)\d\d")
"""Such as 12.2023 or 31122023, which would sort by the month or the day."""


def _day_first(cells: pd.Series, where: str) -> list[bool]:
    """Whether dates such as 01/02/2025 have the day first: both answers, if no cell settles it."""
    first, second, year = (field for _, field in cells.str.extract(_YEAR_LAST).dropna().astype(int).items())
    if first.empty:
        return [False]
    if year.max() <= 31 and first.min() > 12 and first.nunique() < year.nunique():
        raise InputError(f"{where} has dates that could have the year first. {ISO}")
    if not (orders := [day_first for day_first, month in ((False, first), (True, second)) if month.max() <= 12]):
        raise InputError(f"{where} has some dates with the day first, and some with the month first. {ISO}")
    return orders


def _readings(cells: pd.Series, where: str) -> list[pd.Series]:
    """Each way to read the cells as numbers or times. A cell that cannot be read is missing."""
    numbers = pd.to_numeric(cells, errors="coerce")
    if numbers.count() > len(cells) / 2:
        if all(map(_DATE_AS_NUMBER.fullmatch, cells)):
            raise InputError(
                f'{where} has numbers that look like dates with the year last, such as "{cells[0]}". {ISO}'
            )
        return [numbers]
    year_first = cells.str.match(r"\d{4}")
    dates = cells.where(cells.str.contains(r"\d{4}|\d+[/.-]\w+[/.-]\d\d"))  # each must have its year

    def read(own: pd.Series, day_first: bool) -> pd.Series:
        return pd.to_datetime(own, format="mixed", dayfirst=day_first, utc=True, errors="coerce")

    iso = read(dates[year_first], False)
    return [pd.concat([iso, read(dates[~year_first], order)]).sort_index() for order in _day_first(cells, where)]


def latest(times: Sequence[str], share: float, where: str) -> np.ndarray:
    """Mark the latest `share` of the rows, or a few more, since rows of one time stay together.

    `where` names the column in messages.
    """
    cells, splits = pd.Series(times, dtype=object).str.strip(), []
    for reading in _readings(cells, where):
        if len(unread := cells[reading.isna()]):
            example = f'such as "{one_line(unread.iloc[0], 40)}"' if unread.iloc[0] else "such as an empty one"
            raise InputError(f"{where} has {len(unread):,} cell(s) that are no time, {example}. {ISO}")
        splits.append((reading >= reading.sort_values().iloc[-math.ceil(share * len(cells))]).to_numpy())
    if not np.array_equal(splits[0], splits[-1]):
        raise InputError(f"{where} has dates that could have the day first or the month first. {ISO}")
    return splits[0]
