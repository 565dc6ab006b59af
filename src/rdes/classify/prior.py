"""The label prior: cheap classifiers whose scores are weighted into calibrated probabilities."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from rdes.classify.softmax import fit_weights
from rdes.retrieval.vectors import Vectors

DEFAULT_WEIGHTS = np.array([2.3, 11.0, 0.5, 2.5, 0.0])
"""For the SVM, the centroid, the label's name, the nearest example and the label's frequency."""
WEIGHT_SPREAD = np.array([1.5, 4.0, 2.0, 4.0, 0.3])
LOWEST_WEIGHTS = np.array([-np.inf, -np.inf, -np.inf, 0.0, -np.inf])
"""A close example never counts against its own label."""
RARE = 5
"""Labels with fewer examples are seldom or never held out, so a weight of frequency says nothing about them."""
WELL_COVERED = 16
ALLOWANCE = 3.0
"""Every member underrates a label with few examples, by about this many nats over the root of their number."""
RIVALS = 64
"""Weights are fitted on each input's likeliest labels only, which bounds the memory that thousands of labels take."""
SHRINKAGE = 3.0
"""Added to the variance within labels in every direction, as a multiple of its mean."""
SVM_ROWS = 50_000
SVM_TERMS = 20_000_000
"""liblinear takes 15 kB a row and 30 bytes a term in it, so a larger pool is dealt into parts, each with an SVM."""
MOST_TERM_WEIGHTS = 2**25
"""The size of a table of terms by labels. Past it, each label keeps only its strongest terms, in a sparse table."""
ROWS_AT_ONCE = 50_000
BARRED = 100.0  # nats

type Table = np.ndarray | sp.csr_array


def _label_blocks(terms: int, labels: int) -> list[np.ndarray]:
    """The labels, in runs whose tables are small enough to be dense."""
    return np.array_split(np.arange(labels), math.ceil(terms * labels / MOST_TERM_WEIGHTS))


def _pruned(block: np.ndarray, labels: int) -> Table:
    """Some columns of a table of terms by `labels`, with their share of `MOST_TERM_WEIGHTS`."""
    if (kept := MOST_TERM_WEIGHTS // labels) >= len(block):
        return np.ascontiguousarray(block, np.float32)
    sizes = np.abs(block.T, order="C")
    sizes.partition(-kept - 1, axis=1)
    return sp.csr_array(np.where(np.abs(block) > sizes[:, -kept - 1], block, 0), dtype=np.float32)


def _side_by_side(blocks: list[Table]) -> Table:
    return blocks[0] if len(blocks) == 1 else sp.hstack(blocks, format="csr")


def term_table(by_label: sp.csr_array) -> Table:
    """A table of terms by labels, from a row for each label."""
    labels, terms = by_label.shape
    return _side_by_side([_pruned(by_label[block].toarray().T, labels) for block in _label_blocks(terms, labels)])


def _svm_parts(examples: Vectors, y: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """The `rows` of each SVM. A label with too few to go round has all of them in every part."""
    count = math.ceil(max(len(rows) / SVM_ROWS, examples.sparse.nnz / SVM_TERMS))
    scarce = np.bincount(y[rows])[y[rows]] < count
    return [rows[scarce | (np.arange(len(rows)) % count == part)] for part in range(count)]


def _one_against_rest(features: sp.csr_array, y: np.ndarray, block: np.ndarray, seed: int) -> np.ndarray:
    """The SVMs of the labels in `block`. Shape (features + 1, block); the last row is the bias."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        svm = LinearSVC(dual=True, tol=0.1, random_state=seed).fit(features, np.where(np.isin(y, block), y, -1))
    weights = np.vstack([svm.coef_.T, svm.intercept_], dtype=np.float32)
    if len(svm.classes_) == 2:  # scikit-learn keeps only the second's
        weights = np.hstack([-weights, weights])
    return weights[:, -len(block) :]


def _svm(
    examples: Vectors, y: np.ndarray, rows: np.ndarray, names: Vectors, seed: int
) -> tuple[Table, np.ndarray, np.ndarray]:
    """The weights of the terms and of the embedding's dimensions, and the bias."""
    terms, labels, parts = examples.sparse.shape[1], np.arange(len(names)), _svm_parts(examples, y, rows)
    of_terms, of_rest = [], []
    for block in _label_blocks(terms, len(labels)):
        mean = np.zeros((terms + examples.dense.shape[1] + 1, len(block)), np.float32)
        for part in parts:
            features = sp.vstack([examples[part].joined(), names.joined()], format="csr")
            mean += _one_against_rest(features, np.r_[y[part], labels], block, seed) / len(parts)
        of_terms.append(_pruned(mean[:terms], len(labels)))
        of_rest.append(mean[terms:].copy())
    rest = np.hstack(of_rest)
    return _side_by_side(of_terms), rest[:-1], rest[-1]


def _centroids(examples: Vectors, y: np.ndarray, rows: np.ndarray, names: Vectors) -> Table:
    """Shape (dimensions, labels). Embeddings are compared with the directions in which a label's own examples differ
    scaled down, as in linear discriminant analysis. That is what adapts the encoder to the pool."""
    places = y[rows].astype(np.int32), rows.astype(np.int32)
    sums = sp.csr_array((np.ones(len(rows), np.float32), places), (len(names), len(y))) @ examples.meaning
    if not (size := examples.dense.shape[1]):
        return term_table(normalize(sums, copy=False))
    counts = np.bincount(y[rows], minlength=len(names))[:, None] + 1
    means = (sums + names.dense) / counts
    portions = (examples.dense[rows[start : start + ROWS_AT_ONCE]] for start in range(0, len(rows), ROWS_AT_ONCE))
    moments = sum((dense.T @ dense for dense in portions), names.dense.T @ names.dense) / counts.sum()
    within = moments - means.T @ (means * counts) / counts.sum()
    precision = np.linalg.inv(within + (SHRINKAGE * max(np.trace(within), 0.01) / size) * np.eye(size))
    directions = precision @ means.T
    scaled = directions / np.sqrt((means.T * directions).sum(0) * (precision * moments).sum())
    return np.ascontiguousarray(scaled, np.float32)


def _frequency_and_allowance(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's log frequency, and the nats that make up for having fewer examples than most rows' labels do."""
    typical = np.median(np.repeat(counts, counts))
    frequency = np.log1p(np.where(counts < min(RARE, typical), typical, counts))
    shortfall = 1 / np.sqrt(np.maximum(counts, 1)) - 1 / np.sqrt(min(typical, WELL_COVERED))
    return frequency.astype(np.float32), ALLOWANCE * np.maximum(shortfall, 0, dtype=np.float32)


def product(queries: Table, table: Table) -> np.ndarray:
    """Dense, whichever of the two is sparse."""
    result = queries @ table
    return result if isinstance(result, np.ndarray) else result.toarray()


@dataclass(frozen=True)
class PriorEnsemble:
    """The classifiers. Each array's last axis runs over the labels."""

    svm_sparse: Table
    svm_dense: np.ndarray
    svm_bias: np.ndarray
    centroids: Table
    names: Table
    frequency: np.ndarray
    allowance: np.ndarray

    @classmethod
    def fit(cls, examples: Vectors, y: np.ndarray, rows: np.ndarray, names: Vectors, seed: int) -> PriorEnsemble:
        """Fit on these `rows` of the `examples`, whose labels are `y`.

        `names` has a row for each label. It counts as one more example, so a fold never lacks a label.
        """
        return cls(
            *_svm(examples, y, rows, names, seed),
            _centroids(examples, y, rows, names),
            np.ascontiguousarray(names.dense.T) if names.dense.shape[1] else term_table(names.sparse),
            *_frequency_and_allowance(np.bincount(y[rows], minlength=len(names))),
        )

    def scores(self, queries: Vectors, nearest: np.ndarray) -> np.ndarray:
        """Shape (queries, labels, members). `nearest` is the similarity of each label's closest example."""
        svm = product(queries.sparse, self.svm_sparse) + queries.dense @ self.svm_dense + self.svm_bias
        centroid, name = product(queries.meaning, self.centroids), product(queries.meaning, self.names)
        return np.stack([svm, centroid, name, np.maximum(nearest, 0), np.broadcast_to(self.frequency, svm.shape)], -1)

    def log_prior(self, scores: np.ndarray, weights: np.ndarray, barred: np.ndarray | bool = False) -> np.ndarray:
        """Shape (queries, labels), from the members' `scores`. The `barred` labels get next to nothing."""
        return log_softmax(scores @ weights + self.allowance - BARRED * barred, axis=1)


def against_rivals(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The scores of each input's true label, first, and of its likeliest others."""
    ranking = scores @ DEFAULT_WEIGHTS
    ranking[np.arange(len(truth)), truth] = np.inf
    rivals = np.argsort(-ranking, axis=1)[:, :RIVALS]
    return np.take_along_axis(scores, rivals[:, :, None], axis=1).astype(np.float64)


def calibrate(contests: np.ndarray) -> np.ndarray:
    """The members' weights, from their scores `against_rivals` on rows that they were not fitted on."""
    return fit_weights(contests, np.zeros(len(contests), int), DEFAULT_WEIGHTS, WEIGHT_SPREAD, lowest=LOWEST_WEIGHTS)[0]
