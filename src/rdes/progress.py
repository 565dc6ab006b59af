"""How the library reports progress, without knowing who listens."""

import sys
from typing import Self

import numpy as np
from tqdm import tqdm


class Observer:
    """Ignores everything. Progress bars and trackers override what they need. No event holds a user's text."""

    def phase(self, name: str, total: int | None = None) -> None:
        """A new piece of work starts, of `total` units if that is known."""

    def advance(self, units: int) -> None:
        """More units of the present phase are done."""

    def metrics(self, episode: int, values: dict[str, float]) -> None:
        """A point on the training curves."""

    def checkpoint(self, episode: int, weights: dict[str, np.ndarray]) -> None:
        """The policy as it was validated."""


SILENT = Observer()


class ProgressBars(Observer):
    """A bar for each phase on stderr; where that is not a terminal, a line."""

    def __init__(self) -> None:
        self.bar = tqdm(disable=True)

    def phase(self, name: str, total: int | None = None) -> None:
        self.bar.close()
        self.bar = tqdm(desc=name, total=total, disable=None, leave=False)
        if self.bar.disable:
            print(name, file=sys.stderr)

    def advance(self, units: int) -> None:
        self.bar.update(units)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.bar.close()
