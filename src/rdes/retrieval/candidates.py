"""Texts with their candidate lists: the examples that a policy chooses among."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

NONE = -1
SORTED_WHOLE = 1024


@dataclass(frozen=True)
class Candidates:
    """For each text, a list of the pool's rows. A position in the list is a place.

    A plain list holds the closest examples, closest first. A grouped list holds the k closest of each of the best
    groups, such as labels: place p has example p % k of the group ranked p // k.
    """

    texts: np.ndarray
    """(n,) objects"""
    rows: np.ndarray
    """(n, places): rows of the pool, or `NONE`"""
    similarity: np.ndarray
    """(n, places); 0 where there is no example"""
    groups: np.ndarray | None
    """(n, places): each place's group, even where it has no example; None for a plain list"""

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, texts: np.ndarray | slice) -> Self:
        arrays = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(array if array is None else array[texts] for array in arrays))  # type: ignore[arg-type]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The lists of all `parts`, in their order."""
        if len(parts) == 1:
            return parts[0]
        columns = ([getattr(part, field.name) for part in parts] for field in fields(parts[0]))
        arrays = (None if column[0] is None else np.concatenate(column) for column in columns)
        return type(parts[0])(*arrays)  # type: ignore[arg-type]

    @property
    def group_size(self) -> int:
        """The places that each group has. A plain list is one group."""
        if self.groups is None or not len(self):
            return max(1, self.rows.shape[1])
        return int((self.groups[0] == self.groups[0, 0]).sum())

    @property
    def group_rank(self) -> np.ndarray:
        """(n, places): 0 at the places of the best group, 1 at those of the next, and so on."""
        return np.broadcast_to(np.arange(self.rows.shape[1]) // self.group_size, self.rows.shape)

    @property
    def rank_in_group(self) -> np.ndarray:
        """(n, places): 0 for a group's closest example, 1 for its next, and so on."""
        return np.broadcast_to(np.arange(self.rows.shape[1]) % self.group_size, self.rows.shape)

    def by_group(self, values: np.ndarray) -> np.ndarray:
        """(n, groups): the value at each group's first place. `values` is (n, places)."""
        return values[:, :: self.group_size]

    def most_places(self, k: int) -> int:
        """k, or fewer when the pool is that small."""
        return int((self.rows != NONE).sum(1).min(initial=k))

    def nearest(self, k: int) -> np.ndarray:
        """The places of the k most similar candidates, closest first."""
        distance = np.where(self.rows == NONE, np.inf, -self.similarity)
        return np.argsort(distance, axis=1, kind="stable")[:, : self.most_places(k)]

    def demonstrations(self, places: np.ndarray) -> np.ndarray:
        """The pool's rows at `places`, in a prompt's order: the closest last, where it sways an LLM most."""
        order = np.argsort(np.take_along_axis(self.similarity, places, 1), axis=1, kind="stable")
        return np.take_along_axis(self.rows, np.take_along_axis(places, order, 1), 1)


@dataclass(frozen=True)
class HeldOut:
    """Pool rows as inputs, each seen as if it and its copies were not in the pool. Training uses nothing else."""

    inputs: Any
    """The `Candidates` that the task's index gives."""
    truth: np.ndarray
    """Each row's place in the index's `labels` or, where it may have several, in the pool."""

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: np.ndarray | slice) -> HeldOut:
        return HeldOut(self.inputs[rows], self.truth[rows])


def closest_of_groups(similarity: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """(n, groups): the similarity of each group's closest example, or -inf. The arguments are as below."""
    closest, filled = np.full((len(similarity), len(bounds) - 1), -np.inf, np.float32), np.diff(bounds) > 0
    closest[:, filled] = np.maximum.reduceat(similarity, bounds[:-1][filled], axis=1)
    return closest


def largest(block: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of each row's `count` largest, with ties in their order. `block` is spoilt."""
    each = np.arange(len(block))
    if block.size <= SORTED_WHOLE:
        columns = np.argsort(-block, axis=1, kind="stable")[:, :count]
        return columns, block[each[:, None], columns]
    columns, values = np.empty((len(block), count), int), np.empty((len(block), count), block.dtype)
    for place in range(count):  # for so few, faster than a partition
        columns[:, place] = best = block.argmax(1)
        values[:, place], block[each, best] = block[each, best], -np.inf
    return columns, values


def closest_in_groups(
    similarity: np.ndarray, bounds: np.ndarray, groups: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and similarities, by place, of the k closest examples in each of a text's `groups`.

    `similarity` is (n, pool), and -inf for a hidden example. Group g has the rows from bounds[g] up to bounds[g + 1].
    """
    rows = np.full((*groups.shape, k), NONE)
    closeness = np.full(rows.shape, -np.inf, np.float32)
    for group in np.unique(groups):
        texts, ranks = np.nonzero(groups == group)
        block = similarity[texts, bounds[group] : bounds[group + 1]]
        best, values = largest(block, min(k, block.shape[1]))
        rows[texts, ranks, : best.shape[1]], closeness[texts, ranks, : best.shape[1]] = best + bounds[group], values
    rows, closeness = rows.reshape(len(groups), -1), closeness.reshape(len(groups), -1)
    present = np.isfinite(closeness)
    return np.where(present, rows, NONE), np.where(present, closeness, 0)
