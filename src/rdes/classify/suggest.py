"""Which texts to label next: those that the prior is unsure of, and that differ from each other."""

import numpy as np

from rdes.retrieval.vectors import Vectors

SHORTLIST = 8
"""For each text that is wanted, this many of the least sure are compared."""
MOST_COMPARED = 6000
LIKENESS_POWER = 4
"""A label tells much about a close text, and little about the others."""


def margins(log_prior: np.ndarray) -> np.ndarray:
    """(texts,): the chance of the likeliest label, less that of the next."""
    second, first = np.exp(np.partition(log_prior, -2, axis=1)[:, -2:]).T
    return np.asarray(first - second)


def shortlist(margin: np.ndarray, count: int) -> np.ndarray:
    """The rows among which `count` are chosen."""
    return np.argsort(margin, kind="stable")[: max(count, min(SHORTLIST * count, MOST_COMPARED))]


def most_telling(vectors: Vectors, margin: np.ndarray, count: int) -> np.ndarray:
    """`count` rows, the best first. Each settles the most doubt that the earlier ones left, in itself and in its like.

    This is greedy facility location. Texts that are unsure for one reason get one label between them.
    """
    if len(vectors) > MOST_COMPARED:
        return np.argsort(margin, kind="stable")[:count]
    likeness = np.maximum(vectors.similarity_to(vectors), 0) ** LIKENESS_POWER
    np.fill_diagonal(likeness, 1)
    doubt, settled = (1.001 - margin).astype(np.float32), np.zeros(len(vectors), np.float32)
    gains, chosen = likeness @ doubt, list[int]()
    while len(chosen) < min(count, len(vectors)):
        # A gain only ever falls, so only the best needs to be brought up to date.
        best = int(gains.argmax())
        gains[best] = np.maximum(likeness[best] - settled, 0) @ doubt
        if gains[best] >= gains.max():
            chosen.append(best)
            settled, gains[best] = np.maximum(settled, likeness[best]), -1
    return np.array(chosen, int)
