"""Searching a large pool in two steps: a short sketch of every row, and then the best rows in full."""

from dataclasses import dataclass

import numpy as np

from rdes.retrieval.vectors import ENCODER_SHARE, Vectors

LARGE_POOL = 50_000
"""Up to this many rows, a search is exact."""
SKETCH_SIZE = 64
SAMPLE = 20_000
EXACT_ROWS = 1500
STRIDE = 16
"""One row in so many is looked at to find where the best `EXACT_ROWS` end."""


@dataclass(frozen=True)
class Sketch:
    """The embeddings along their main axes. Scanning them reads a sixth of the memory or less, and no terms."""

    vectors: Vectors
    axes: np.ndarray
    """(dimensions, `SKETCH_SIZE`)"""
    coordinates: np.ndarray
    """(`SKETCH_SIZE`, rows)"""

    @classmethod
    def of(cls, vectors: Vectors) -> Sketch:
        sample = vectors.dense[:: max(1, len(vectors) // SAMPLE)]
        axes = np.ascontiguousarray(np.linalg.eigh(sample.T @ sample)[1][:, -SKETCH_SIZE:])
        return cls(vectors, axes, axes.T @ vectors.dense.T)

    def similarity_to(self, queries: Vectors) -> np.ndarray:
        """Shape (queries, rows). It is exact for each query's best rows. The rest get estimates, below those."""
        similarity = (ENCODER_SHARE * queries.dense @ self.axes) @ self.coordinates
        for query, own in enumerate(similarity):
            bar = np.sort(own[::STRIDE])[-EXACT_ROWS // STRIDE]
            rows = np.flatnonzero(own >= bar)
            best, terms = self.vectors[rows], queries.sparse[[query]].toarray()[0]
            exact = ENCODER_SHARE * (best.dense @ queries.dense[query]) + (1 - ENCODER_SHARE) * (best.sparse @ terms)
            own += exact.min() - bar
            own[rows] = exact
        return similarity
