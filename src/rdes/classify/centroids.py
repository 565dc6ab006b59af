"""Class centroids, compared as in linear discriminant analysis. That is what adapts an encoder to the pool."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve

SHRINKAGE = 3.0
"""Added to the variance within labels in every direction, as a multiple of its mean."""
ROWS_AT_ONCE = 50_000


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows of length 1. A row of zeros stays as it is."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def membership(y: np.ndarray, rows: np.ndarray, labels: int) -> sp.csr_array:
    """(labels, examples): 1 at the label of each of the `rows`."""
    places = y[rows].astype(np.int32), rows.astype(np.int32)
    return sp.csr_array((np.ones(len(rows), np.float32), places), (labels, len(y)))


def shrunk(within: np.ndarray, shrinkage: float) -> np.ndarray:
    """The covariance `within` labels, made safe to invert."""
    size = len(within)
    return within + (shrinkage * max(float(np.trace(within)), 0.01) / size) * np.eye(size, dtype=within.dtype)


def discriminants(embeddings: np.ndarray, y: np.ndarray, rows: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Shape (dimensions, labels). The directions in which a label's own examples differ are scaled down.

    An embedding's product with a column is about its cosine with that label's centroid, after that scaling.
    """
    counts = np.bincount(y[rows], minlength=len(names)).astype(np.float32)[:, None] + 1
    means = (membership(y, rows, len(names)) @ embeddings + names) / counts
    portions = (embeddings[rows[start : start + ROWS_AT_ONCE]] for start in range(0, len(rows), ROWS_AT_ONCE))
    moments = sum((portion.T @ portion for portion in portions), names.T @ names) / counts.sum()
    within = moments - means.T @ (means * counts) / counts.sum()
    precision = solve(shrunk(within, SHRINKAGE), np.eye(len(within), dtype=np.float32), assume_a="pos")
    directions = precision @ means.T
    lengths = np.sqrt((means.T * directions).sum(0) * (precision * moments).sum())
    return np.ascontiguousarray(directions / np.maximum(lengths, 1e-12), np.float32)


@dataclass(frozen=True)
class DetailCentroids:
    """For what a detailed encoder adds. Those vectors have much in common, so their mean is taken out first."""

    mean: np.ndarray
    discriminants: np.ndarray

    @classmethod
    def fit(cls, detail: np.ndarray, y: np.ndarray, rows: np.ndarray, names: np.ndarray) -> DetailCentroids:
        mean = detail[rows].mean(0)
        return cls(mean, discriminants(unit(detail - mean), y, rows, unit(names - mean)))

    def scores(self, detail: np.ndarray) -> np.ndarray:
        """(queries, labels)"""
        return unit(detail - self.mean) @ self.discriminants
