"""Whether a text fits any label at all.

A softmax cannot tell: it shares everything among the labels, however far away they are. So the distance to the closest
label is turned into a chance of its own. The pool has no texts of unknown kinds to fit that on, so each held-out row
also plays one, with its whole label hidden.
"""

import numpy as np
from scipy.special import expit, logit

from rdes.classify.softmax import fit_logistic
from rdes.validation import Checked

CLOSENESS = np.array([0.0, 11.0, 0.5, 7.5, 0.0])
"""The weights of the prior's first members in a text's closeness to a label. The SVMs have none: they were taught that
the examples of a hidden label are not theirs, and so would make it look further away than a new kind of text is."""
SLOPE, SLOPE_SPREAD, LEAST_SLOPE = 0.8, 0.4, 0.3
BIAS_SPREAD = 3.0
HALVING_EXAMPLES = 100
"""With this many out-of-scope examples, half of such texts are taken to be like them, and left to the prior."""
NAMES_QUANTILE, NAMES_BAR = 0.1, 4.0
SURE = 1 - 1e-6


def closeness(scores: np.ndarray, barred: np.ndarray) -> np.ndarray:
    """Each text's closeness to its closest label that is not `barred`. `scores` is (texts, labels, members)."""
    return np.asarray(np.where(barred, -np.inf, scores[..., : len(CLOSENESS)] @ CLOSENESS).max(1))


def unknown_share(share: float, examples: int) -> float:
    """The share of inputs that are like no example, if `share` are out of scope, with this many `examples`."""
    return share * HALVING_EXAMPLES / (HALVING_EXAMPLES + examples)


class Scope(Checked):
    """The log-odds that a text is of a kind that the pool has are slope × closeness + bias."""

    slope: float
    bias: float

    @classmethod
    def fit(cls, known: np.ndarray, unknown: np.ndarray, share: float) -> Scope:
        """From the closeness of the same rows with their labels and without. `share` of the inputs will be unknown."""
        both = np.concatenate([known, unknown])
        features = np.column_stack([both - both.mean(), np.ones(len(both))])
        is_known = np.arange(len(both)) < len(known)
        centre, spread, lowest = np.array([[SLOPE, 0], [SLOPE_SPREAD, BIAS_SPREAD], [LEAST_SLOPE, -np.inf]])
        (slope, bias), _ = fit_logistic(features, is_known, centre, spread, lowest)
        return cls(slope=slope, bias=bias - slope * both.mean() - logit(share))

    @classmethod
    def guess(cls, unknown: np.ndarray, *, names_only: bool = False) -> Scope:
        """With no rows to spare: a text is out of scope if it is no closer than the labels are to each other.

        Names are more like each other than a text is like its label's name, so with names alone the bar is lower.
        """
        bar = min(np.quantile(unknown, NAMES_QUANTILE), NAMES_BAR) if names_only else np.median(unknown)
        return cls(slope=SLOPE, bias=-SLOPE * bar)

    def chance_of_unknown(self, closeness: np.ndarray) -> np.ndarray:
        return np.asarray(np.clip(expit(-(self.slope * closeness + self.bias), dtype=np.float64), 1 - SURE, SURE))


def in_scope(probabilities: np.ndarray, none: int) -> float:
    """The chance of the likeliest label, against that of the label `none`. Below a half, the text is rejected."""
    best = np.delete(probabilities, none).max()
    return float(best / (best + probabilities[none]))
