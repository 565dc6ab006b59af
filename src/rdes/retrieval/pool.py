"""The labelled examples that demonstrations are drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rdes.duplicates import near_duplicate_groups
from rdes.errors import InputError
from rdes.limits import check_labels, check_rows

FOLDS = 5
FEWEST_EXAMPLES = 3
"""With fewer distinct examples a label, held-out rows say too little to tune anything on."""
ENOUGH_HELD_OUT = 3000


def flatten(text: str) -> str:
    """The text on one line, as a prompt shows it."""
    return " ".join(text.split())


@dataclass(frozen=True)
class Fold:
    hidden: np.ndarray
    inputs: np.ndarray
    """One hidden row for each group of near-duplicates, so that a much-repeated template does not outvote the rest."""


@dataclass(frozen=True)
class Pool:
    texts: list[str]
    y: np.ndarray
    """Each text's place in `labels`. Rows are sorted by it, so that a label's rows are one slice."""
    labels: list[str]
    solutions: list[str] | None = None
    """Each text's worked solution. With these, an answer is any number, and `labels` are those that occur."""

    @classmethod
    def of(cls, texts: Sequence[str], labels: Sequence[str], solutions: Sequence[str] | None = None) -> "Pool":
        """A row that is repeated counts once, so that no prompt shows it twice."""
        names = sorted(set(labels))
        check_rows(len(texts))
        check_labels(names)
        if len(names) < 2:
            found = "All examples have the same label" if names else "There are no examples"
            raise InputError(f"{found}. A classifier needs at least two labels.")
        if len({flatten(name) for name in names}) < len(names):
            raise InputError("Two labels differ only in their spaces or line breaks. Spell each label one way.")
        place = {name: i for i, name in enumerate(names)}
        distinct = {(flatten(text), label): row for row, (text, label) in enumerate(zip(texts, labels, strict=True))}
        rows = sorted(distinct.values(), key=lambda row: place[labels[row]])
        y = np.array([place[labels[row]] for row in rows])
        return cls([texts[row] for row in rows], y, names, [solutions[row] for row in rows] if solutions else None)

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def rows(self) -> set[tuple[str, str]]:
        return {(flatten(text), self.labels[label]) for text, label in zip(self.texts, self.y, strict=True)}

    @cached_property
    def bounds(self) -> np.ndarray:
        """Label i has the rows from bounds[i] up to bounds[i + 1]."""
        return np.searchsorted(self.y, np.arange(len(self.labels) + 1))

    def folds(self, seed: int, parts: int = FOLDS) -> list[Fold]:
        """Sets of rows to hide in turn; none if the pool is too small.

        Hiding one row alone would leave its label an example short, which counts and ranks give away. So a fold takes
        equally from every label. It keeps near-duplicates together, and never takes a label's only group.
        """
        groups = near_duplicate_groups(self.texts)
        _, first_rows = np.unique(groups, return_index=True)
        group_label = self.y[first_rows]
        counts = np.bincount(group_label, minlength=len(self.labels))
        typical = int(np.median(counts[group_label]))
        if typical < FEWEST_EXAMPLES:
            return []
        order = np.lexsort((np.random.default_rng(seed).random(len(first_rows)), group_label))
        turn = np.empty_like(order)
        turn[order] = np.arange(len(order)) - (np.cumsum(counts) - counts)[group_label[order]]
        count = min(typical, max(parts, len(self) // ENOUGH_HELD_OUT))
        fold_of_row = np.where(counts[group_label] > 1, turn % count, -1)[groups]
        folds: list[Fold] = []
        while len(folds) < min(count, FOLDS) and sum(len(fold.inputs) for fold in folds) < ENOUGH_HELD_OUT:
            hidden = np.flatnonzero(fold_of_row == len(folds))
            folds.append(Fold(hidden, np.intersect1d(hidden, first_rows)))
        return folds
