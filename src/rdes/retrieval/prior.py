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

from rdes.retrieval.softmax import fit_weights
from rdes.retrieval.vectors import Vectors

MEMBERS = ("svm", "centroid", "name", "nearest", "frequency")
DEFAULT_WEIGHTS = np.array([3.0, 10.0, 2.0, 1.0, 0.0])
WEIGHT_SPREAD = np.array([1.5, 4.0, 2.0, 4.0, 0.3])
RIVALS = 64
"""Weights are fitted on each input's likeliest labels only, which bounds the memory that thousands of labels take."""


@dataclass(frozen=True)
class Members:
    """The classifiers. Each array's last axis runs over the labels."""

    svm_sparse: np.ndarray
    svm_dense: np.ndarray
    svm_bias: np.ndarray
    centroids: np.ndarray
    names: np.ndarray
    frequency: np.ndarray

    @classmethod
    def fit(cls, examples: Vectors, y: np.ndarray, names: Vectors, seed: int) -> "Members":
        """`names` has a row for each label. It counts as one more example, so a fold never lacks a label."""
        labels = np.arange(len(names))
        features = sp.vstack([examples.joined(), names.joined()], format="csr")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            svm = LinearSVC(dual=True, tol=0.1, random_state=seed).fit(features, np.concatenate([y, labels]))
        coef, bias = svm.coef_, svm.intercept_
        if len(labels) == 2:
            coef, bias = np.concatenate([-coef, coef]), np.concatenate([-bias, bias])
        membership = sp.csr_array((np.ones(len(y), np.float32), (y, np.arange(len(y)))), (len(labels), len(y)))
        terms = examples.sparse.shape[1]
        arrays = (
            coef[:, :terms].T,
            coef[:, terms:].T,
            bias,
            normalize(safe_sparse_dot(membership, examples.meaning, dense_output=True)).T,
            sp.csr_array(names.meaning).toarray().T,
            np.log1p(np.bincount(y, minlength=len(labels))),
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
