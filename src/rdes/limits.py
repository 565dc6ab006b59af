"""The most that RDES takes. Past these, it would run out of memory or time long after the start."""

from collections.abc import Iterable

from rdes.errors import InputError

MOST_ROWS = 500_000
MOST_LABELS = 5_000
MOST_CHARACTERS = 1_000_000


def check_rows(rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"There are more than {MOST_ROWS:,} labelled texts, the most that RDES takes. Use a sample.")


def check_labels(labels: int) -> None:
    if labels > MOST_LABELS:
        raise InputError(
            f"There are {labels:,} distinct labels, and RDES takes at most {MOST_LABELS:,}. "
            "Check that the labels are categories, and not identifiers or texts."
        )


def check_lengths(texts: Iterable[str]) -> None:
    if (longest := max(map(len, texts), default=0)) > MOST_CHARACTERS:
        raise InputError(
            f"A text has {longest:,} characters, and RDES takes at most {MOST_CHARACTERS:,}. Shorten it or split it."
        )
