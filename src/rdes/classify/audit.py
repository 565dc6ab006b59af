"""What the rest of the pool says about each example's label."""

import numpy as np

from rdes.classify.building import prior_fitter
from rdes.classify.folds import covering_folds
from rdes.classify.index import LabelIndex
from rdes.duplicates import near_duplicate_groups
from rdes.progress import SILENT, Observer


def second_opinions(fitted: LabelIndex, observer: Observer = SILENT) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row, from a prior that has seen neither it nor its near-duplicates: its label's chance, and the
    likeliest other label with that one's chance. The chances are NaN for a label's only example."""
    pool, index = fitted.pool, fitted.index
    own, rival, rival_chance = np.full(len(pool), np.nan), np.zeros(len(pool), int), np.full(len(pool), np.nan)
    folds = covering_folds(near_duplicate_groups(pool.inputs, pool.outputs), pool.y, fitted.config.seed)
    observer.phase("Checking the labels", len(folds))
    fit_without = prior_fitter(fitted.config, pool, index, fitted.unlabelled)
    for hidden in folds:
        members = fit_without(hidden)
        for found in index.compare(index.as_if_new(hidden, hidden), hidden):
            rows, scores = hidden[found.rows], members.scores(found.queries, fitted.nearest(found))
            chances = np.exp(members.log_prior(scores, fitted.weights, barred=np.diff(fitted.bounds) == 0))
            given = np.arange(len(rows)), pool.y[rows]
            own[rows], chances[given] = chances[given], -1
            rival[rows], rival_chance[rows] = chances.argmax(1), chances.max(1)
        observer.advance(1)
    return own, rival, rival_chance
