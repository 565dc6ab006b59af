"""Sets of pool rows to hide in turn, so that the rest can be judged on them."""

from dataclasses import dataclass

import numpy as np

FOLDS = 5
FEWEST_EXAMPLES = 3
"""With fewer distinct examples a label, held-out rows say too little to tune anything on."""
ENOUGH_HELD_OUT = 3000
FEWEST_GROUPS = 20


@dataclass(frozen=True)
class Fold:
    """Rows of the pool that are hidden together."""

    hidden: np.ndarray
    inputs: np.ndarray
    """One hidden row for each group of near-duplicates, so that a much-repeated template does not outvote the rest."""


def _turns(group_label: np.ndarray, seed: int) -> np.ndarray:
    """Each group's place among those of its label, in a random order."""
    counts = np.bincount(group_label)
    order = np.lexsort((np.random.default_rng(seed).random(len(group_label)), group_label))
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - (np.cumsum(counts) - counts)[group_label[order]]
    return turns


def covering_folds(groups: np.ndarray, y: np.ndarray, seed: int) -> list[np.ndarray]:
    """The rows to hide in turn, so that each is hidden once, unless it is of its label's only group."""
    group_label = y[np.unique(groups, return_index=True)[1]]
    fold_of_row = np.where(np.bincount(group_label)[group_label] > 1, _turns(group_label, seed) % FOLDS, -1)[groups]
    return [hidden for fold in range(FOLDS) if len(hidden := np.flatnonzero(fold_of_row == fold))]


def stratified_folds(groups: np.ndarray, y: np.ndarray, seed: int, parts: int = FOLDS) -> list[Fold]:
    """The folds of rows with these groups of near-duplicates and these labels; none if the pool is too small.

    Hiding one row alone would leave its label an example short, which counts and ranks give away. So a fold takes
    equally from every label. It keeps near-duplicates together, and never takes a label's only group.
    """
    _, first_rows = np.unique(groups, return_index=True)
    group_label = y[first_rows]
    counts = np.bincount(group_label)
    typical = int(np.median(counts[group_label]))
    if typical < FEWEST_EXAMPLES:
        return []
    count = min(typical, max(parts, len(y) // ENOUGH_HELD_OUT))
    fold_of_row = np.where(counts[group_label] > 1, _turns(group_label, seed) % count, -1)[groups]
    folds: list[Fold] = []
    while len(folds) < min(count, FOLDS) and sum(len(fold.inputs) for fold in folds) < ENOUGH_HELD_OUT:
        hidden = np.flatnonzero(fold_of_row == len(folds))
        folds.append(Fold(hidden, np.intersect1d(hidden, first_rows)))
    return folds


def random_folds(groups: np.ndarray, seed: int, most_inputs: int) -> list[Fold]:
    """For rows with several labels, which no fold can take equally from. None if there are too few groups."""
    _, first_rows = np.unique(groups, return_index=True)
    if len(first_rows) < FEWEST_GROUPS:
        return []
    wanted = min(most_inputs, ENOUGH_HELD_OUT)
    count = max(FOLDS, len(first_rows) // wanted)
    fold_of_row = (np.random.default_rng(seed).permutation(len(first_rows)) % count)[groups]
    folds: list[Fold] = []
    while len(folds) < FOLDS and sum(len(fold.inputs) for fold in folds) < wanted:
        hidden = np.flatnonzero(fold_of_row == len(folds))
        folds.append(Fold(hidden, np.intersect1d(hidden, first_rows)))
    return folds


def spared_fold(groups: np.ndarray, y: np.ndarray, spared: np.ndarray) -> list[Fold]:
    """The one fold of the rows that `spared` marks, with their near-duplicates; none if that would hide nothing.

    A label that would be left without an example stays out of it.
    """
    hidden = np.isin(groups, groups[spared])
    hidden &= np.isin(y, y[~hidden])
    rows = np.flatnonzero(hidden & spared)
    inputs = np.sort(rows[np.unique(groups[rows], return_index=True)[1]])
    return [Fold(np.flatnonzero(hidden), inputs)] if len(inputs) else []
