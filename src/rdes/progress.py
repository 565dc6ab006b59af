"""How the library reports progress, without knowing who listens."""

import numpy as np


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
