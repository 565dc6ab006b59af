"""Learning from unlabelled texts, by self-training over a graph of neighbours.

Each round guesses every text's label from the centroids, smooths the guesses over the graph, and fits the centroids
again. The guesses shape two members of the prior and nothing else: they are never examples, nor held-out truth.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import rel_entr, softmax

from rdes.classify.centroids import shrunk, unit
from rdes.retrieval.candidates import largest
from rdes.retrieval.vectors import Vectors

DIMENSIONS = 256
PROJECTION_ROWS = 4000
MOST_EXAMPLES = 5000
"""Of a larger pool, the graph takes a sample. Unlabelled texts add little to so many examples."""
NEIGHBOURS = 6
EDGE_WIDTH = 0.2
"""An edge is e times as weak for a neighbour whose cosine is this much lower. A new text's edges fall twice as fast."""
ROUNDS = 3
SHARPNESS = 20.0
BALANCE, BALANCING_STEPS = 0.85, 6
"""How far guesses are pushed to spread over the labels, from 0 to 1."""
SKEW = (0.12, 0.25)
"""Between these divergences of the guesses from the expected shares, in nats, that push fades out. So large a gap means
that the texts themselves are skewed, and rare labels would swallow the texts of common ones."""
HOPS, NEIGHBOURS_SHARE = 3, 0.7
EXAMPLE_WEIGHT = 3.0
"""An example counts as this many sure guesses."""
FIRST_SHRINKAGE, SHRINKAGE = 3.0, 1.0
LEAST_VOTE = 0.003
SIMILARITIES_AT_ONCE = 2**22


def _features(vectors: Vectors) -> np.ndarray | sp.csr_array:
    return vectors.embeddings if vectors.dense.shape[1] else vectors.sparse


def _edges(queries: np.ndarray, points: np.ndarray, width: float, *, skip_self: bool = False) -> sp.csr_array:
    """(queries, points): each query's weights for its nearest points."""
    count, size = min(NEIGHBOURS, len(points) - 1), max(1, SIMILARITIES_AT_ONCE // len(points))
    columns, cosines = np.zeros((len(queries), count), np.int32), np.zeros((len(queries), count), np.float32)
    for start in range(0, len(queries), size):
        similarity = queries[start : start + size] @ points.T
        if skip_self:
            np.fill_diagonal(similarity[:, start:], -np.inf)
        columns[start : start + size], cosines[start : start + size] = largest(similarity, count)
    entries = np.exp((cosines.ravel() - 1) / width), columns.ravel(), count * np.arange(len(queries) + 1)
    return sp.csr_array(entries, (len(queries), len(points)))


def _averaging(edges: sp.csr_array) -> sp.csr_array:
    """Each row's weights add up to 1."""
    return sp.csr_array(sp.diags_array(1 / np.maximum(edges.sum(1), np.float32(1e-20))) @ edges)


def _whitened_centroids(points: np.ndarray, shares: np.ndarray, shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
    """The map under which each label's points spread alike in all directions, and the centroids under it.

    `shares` is (points, labels): how much each point counts for each label.
    """
    totals, weights = shares.sum(0)[:, None], shares.sum(1)[:, None]
    means = shares.T @ points / totals
    within = ((points * weights).T @ points - means.T @ (means * totals)) / totals.sum()
    variances, axes = np.linalg.eigh(shrunk(within, shrinkage))
    whitening = axes / np.sqrt(variances)
    return whitening, unit(means @ whitening)


def _balanced(logits: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Probabilities whose mean has moved towards the labels' `expected` shares, by damped Sinkhorn steps."""
    chances, scales = softmax(logits, 1), np.ones_like(expected)
    balance = float(np.interp(rel_entr(chances.mean(0), expected).sum(), SKEW, (BALANCE, 0)))
    for _ in range(BALANCING_STEPS):
        shares = scales * ((1 / (chances @ scales)) @ chances) / len(chances)
        scales = (scales * expected / (shares + 1e-9)) ** balance
    return chances * scales / (chances @ scales)[:, None]


@dataclass(frozen=True)
class Guesses:
    """Two classifiers that were fitted on the examples and the guesses together."""

    projection: np.ndarray
    centre: np.ndarray
    whitening: np.ndarray
    centroids: np.ndarray
    points: np.ndarray
    votes: sp.csr_array
    """(points, labels)"""

    def scores(self, queries: Vectors) -> list[np.ndarray]:
        """(queries, labels) twice: the cosine with each centroid, and the root of the neighbours' votes."""
        own = unit(_features(queries) @ self.projection - self.centre)
        votes = _averaging(_edges(own, self.points, EDGE_WIDTH / 2)) @ self.votes
        return [unit(own @ self.whitening) @ self.centroids.T, np.sqrt(votes.toarray())]


class Graph:
    """The labels' names, the examples and the unlabelled texts, in that order, each linked to its neighbours.

    No label plays a part in the links, so one graph serves every fold.
    """

    def __init__(self, names: Vectors, examples: Vectors, y: np.ndarray, unlabelled: Vectors, seed: int) -> None:
        from sklearn.utils.extmath import randomized_svd

        rng = np.random.default_rng(seed)
        self.rows = np.sort(rng.permutation(len(y))[:MOST_EXAMPLES])
        self.labels, self.y = len(names), np.r_[np.arange(len(names)), y[self.rows]]
        parts = [_features(vectors) for vectors in (names, examples[self.rows], unlabelled)]
        features = sp.vstack(parts, format="csr") if sp.issparse(parts[0]) else np.vstack(parts)
        sample = features[np.sort(rng.permutation(features.shape[0])[:PROJECTION_ROWS])]
        axes = randomized_svd(sample, min(DIMENSIONS, *sample.shape), n_iter=2, random_state=seed)[2]
        self.projection = np.ascontiguousarray(axes.T, np.float32)
        projected = features @ self.projection
        self.centre = projected[: len(self.y)].mean(0)  # that of all texts would lie within the commonest label
        self.points = unit(projected - self.centre)
        edges = _edges(self.points, self.points, EDGE_WIDTH, skip_self=True)
        self.edges = edges + edges.T

    def guesses(self, rows: np.ndarray) -> Guesses:
        """From these `rows` of the examples. The others leave the graph, with their labels."""
        present = np.ones(len(self.points), bool)
        present[self.labels : len(self.y)] = np.isin(self.rows, rows)
        points, links = self.points[present], _averaging(self.edges[present][:, present])
        known = (self.y[present[: len(self.y)], None] == np.arange(self.labels)).astype(np.float32)
        labelled, unlabelled = np.split(points, [len(known)])
        expected = np.sqrt(known.sum(0)) / np.sqrt(known.sum(0)).sum()

        whitening, centroids = _whitened_centroids(labelled, known, FIRST_SHRINKAGE)
        for _ in range(ROUNDS):
            votes = own = np.vstack(
                [known, _balanced(SHARPNESS * unit(unlabelled @ whitening) @ centroids.T, expected)]
            )
            for _ in range(HOPS):
                votes = NEIGHBOURS_SHARE * (links @ votes) + (1 - NEIGHBOURS_SHARE) * own
                votes[: len(known)] = known
            # A text that fits no label has scattered votes, and so counts for little.
            squares = np.square(votes[len(known) :])
            shares = squares * np.sqrt(squares.max(1, keepdims=True)) / squares.sum(1, keepdims=True)
            whitening, centroids = _whitened_centroids(points, np.vstack([EXAMPLE_WEIGHT * known, shares]), SHRINKAGE)
        kept_votes = sp.csr_array(np.where(votes < LEAST_VOTE, 0, votes))
        return Guesses(self.projection, self.centre, whitening, centroids, points, kept_votes)
