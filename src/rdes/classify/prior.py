"""The label prior: cheap classifiers whose scores are weighted into calibrated probabilities."""

import warnings
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from sklearn.utils.extmath import safe_sparse_dot

from rdes.classify.softmax import fit_weights
from rdes.retrieval.vectors import Vectors

DEFAULT_WEIGHTS = np.array([2.3, 11.0, 0.5, 2.5, 0.0])
"""For the SVM, the centroid, the label's name, the nearest example and the label's frequency."""
WEIGHT_SPREAD = np.array([1.5, 4.0, 2.0, 4.0, 0.3])
RIVALS = 64
"""Weights are fitted on each input's likeliest labels only, which bounds the memory that thousands of labels take."""
SHRINKAGE = 3.0
"""Added to the variance within labels in every direction, as a multiple of its mean."""
SVM_ROWS = 50_000
"""liblinear takes 15 kB a row, so a larger pool is dealt into parts whose SVMs are averaged."""


def _svm(examples: Vectors, y: np.ndarray, names: Vectors, seed: int) -> np.ndarray:
    """Shape (terms + dimensions + 1, labels)."""
    labels, parts = np.arange(len(names)), -(-len(y) // SVM_ROWS)
    total = np.zeros((examples.sparse.shape[1] + examples.dense.shape[1] + 1, len(labels)), np.float32)
    for part in range(parts):
        features = sp.vstack([examples[part::parts].joined(), names.joined()], format="csr")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            svm = LinearSVC(dual=True, tol=0.1, random_state=seed).fit(features, np.r_[y[part::parts], labels])
        total[:-1] += svm.coef_.T
        total[-1] += svm.intercept_
    total *= np.array([-1, 1] if len(labels) == 2 else 1) / parts  # for two labels, scikit-learn keeps the second's
    return total


def _centroids(examples: Vectors, y: np.ndarray, names: Vectors) -> np.ndarray:
    """Shape (dimensions, labels). Embeddings are compared with the directions in which a label's own examples differ
    scaled down, as in linear discriminant analysis. That is what adapts the encoder to the pool."""
    membership = sp.csr_array((np.ones(len(y), np.float32), (y, np.arange(len(y)))), (len(names), len(y)))
    sums = safe_sparse_dot(membership, examples.meaning, dense_output=True)
    if not (size := examples.dense.shape[1]):
        return normalize(sums).T
    counts = np.bincount(y, minlength=len(names))[:, None] + 1
    means = (sums + names.dense) / counts
    moments = (examples.dense.T @ examples.dense + names.dense.T @ names.dense) / counts.sum()
    within = moments - means.T @ (means * counts) / counts.sum()
    precision = np.linalg.inv(within + (SHRINKAGE * max(np.trace(within), 0.01) / size) * np.eye(size))
    directions = precision @ means.T
    return directions / np.sqrt((means.T * directions).sum(0) * (precision * moments).sum())


@dataclass(frozen=True)
class PriorEnsemble:
    """The classifiers. Each array's last axis runs over the labels."""

    svm_sparse: np.ndarray
    svm_dense: np.ndarray
    svm_bias: np.ndarray
    centroids: np.ndarray
    names: np.ndarray
    frequency: np.ndarray

    @classmethod
    def fit(cls, examples: Vectors, y: np.ndarray, names: Vectors, seed: int) -> "PriorEnsemble":
        """`names` has a row for each label. It counts as one more example, so a fold never lacks a label."""
        svm, terms = _svm(examples, y, names, seed), examples.sparse.shape[1]
        arrays = (
            svm[:terms],
            svm[terms:-1],
            svm[-1],
            _centroids(examples, y, names),
            sp.csr_array(names.meaning).toarray().T,
            np.log1p(np.bincount(y, minlength=len(names))),
        )
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    def scores(self, queries: Vectors, nearest: np.ndarray) -> np.ndarray:
        """Shape (queries, labels, members). `nearest` is the similarity of each label's closest example."""
        svm = queries.sparse @ self.svm_sparse + queries.dense @ self.svm_dense + self.svm_bias
        nearest, frequency = np.maximum(nearest, 0), np.broadcast_to(self.frequency, svm.shape)
        return np.stack([svm, queries.meaning @ self.centroids, queries.meaning @ self.names, nearest, frequency], -1)


def log_prior(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return log_softmax(scores @ weights, axis=1)


def calibrate(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The members' weights, from their scores on rows that they were not fitted on."""
    ranking = scores @ DEFAULT_WEIGHTS
    ranking[np.arange(len(truth)), truth] = np.inf
    rivals = np.argsort(-ranking, axis=1)[:, :RIVALS]
    kept = np.take_along_axis(scores, rivals[:, :, None], axis=1).astype(np.float64)
    return fit_weights(kept, np.zeros_like(truth), DEFAULT_WEIGHTS, WEIGHT_SPREAD)[0]
