"""An example's vote on its own text and on near copies of it, which the prior's classifiers may overrule elsewhere."""

import numpy as np

from rdes.examples import Example
from rdes.retrieval.index import Comparison
from rdes.retrieval.vectors import Vectors

PRIOR_ROWS = 0.05
"""What the prior counts for, beside the rows that gave a text its label."""
SAME_WORDS = (0.55, 0.75)
"""The TF-IDF cosines between which a vote fades in."""
CLEAR_LEAD = (0.2, 0.5)
"""The same for how much closer the example is than any of another label, as a share of that one's distance."""


def share_of(example: Example) -> float:
    """The probability that an example claims for its label on its own text. Its label always wins there."""
    return max(0.5, example.weight / (example.weight + example.dissent + PRIOR_ROWS))


def near_copies(found: Comparison, nearest: np.ndarray, examples: Vectors) -> tuple[np.ndarray, np.ndarray]:
    """Each query's closest row, and how fully it counts as a copy of that, from 0 to 1.

    `nearest` is (queries, labels). Where texts of two labels differ in a single word, a query that is as close to
    both is a copy of neither.
    """
    rows = found.similarity.argmax(1)
    rival, best = np.partition(nearest, -2, axis=1)[:, -2:].T
    lead = 1 - np.maximum(1 - best, 1e-4) / np.maximum(1 - rival, 1e-4)
    lexical = examples.lexical_part(best, found.queries, rows)
    return rows, np.interp(lexical, SAME_WORDS, (0, 1)) * np.interp(lead, CLEAR_LEAD, (0, 1))


def with_votes(log_prior: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """log(share × one-hot(label) + (1 - share) × prior), for each row's label and share."""
    mixed, rows = log_prior + np.log1p(-shares)[:, None], np.flatnonzero(shares)
    mixed[rows, labels[rows]] = np.logaddexp(mixed[rows, labels[rows]], np.log(shares[rows]))
    return mixed
