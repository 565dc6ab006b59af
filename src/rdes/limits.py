"""The most that RDES takes. Past these, it would run out of memory or time long after the start."""

from collections.abc import Collection, Iterable

from rdes.errors import InputError

MOST_ROWS = 500_000
MOST_LABELS = 5_000
LONGEST_TEXT = 1_000_000
LONGEST_LABEL = 2_000
MOST_CHARACTERS = 300_000_000
SUGGESTED = 50
"""The texts that `suggest` gives unless it is told otherwise."""


def check_rows(rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"There are more than {MOST_ROWS:,} labelled texts, the most that RDES takes. Use a sample.")


def check_pool_size(rows: int, characters: int) -> None:
    """Refuse a pool with too many rows, or too much text in all."""
    check_rows(rows)
    if characters > MOST_CHARACTERS:
        raise InputError(
            f"The examples have {characters:,} characters in all, and RDES takes at most {MOST_CHARACTERS:,}. "
            "Use a sample, or shorten them."
        )


def check_labels(labels: Collection[str]) -> None:
    advice = "Check that the labels are categories, and not identifiers or texts."
    if len(labels) > MOST_LABELS:
        raise InputError(f"There are {len(labels):,} distinct labels, and RDES takes at most {MOST_LABELS:,}. {advice}")
    if (longest := max(map(len, labels), default=0)) > LONGEST_LABEL:
        raise InputError(f"A label has {longest:,} characters, and RDES takes at most {LONGEST_LABEL:,}. {advice}")


def check_lengths(texts: Iterable[str], noun: str, first: int) -> None:
    """The message calls a text by `noun` and its number, counted from `first`."""
    for number, text in enumerate(texts, first):
        if len(text) > LONGEST_TEXT:
            raise InputError(
                f"{noun} {number} has {len(text):,} characters, and RDES takes at most {LONGEST_TEXT:,}. Shorten it."
            )
