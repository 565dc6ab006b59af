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

from rdes.classify.centroids import DetailCentroids, discriminants, membership
from rdes.classify.guessing import Graph, Guesses
from rdes.classify.softmax import fit_weights
from rdes.retrieval.vectors import Vectors

WEIGHTS = {"svm": 2.3, "centroid": 11.0, "name": 0.5, "nearest": 2.5, "frequency": 0.0}
"""The members that every prior has, with the weights that suit five examples a label."""
WEIGHTS_WITH_DETAIL = {"svm": 0.7, "centroid": 6.0, "name": 0.6, "nearest": 1.8, "frequency": 0.0, "detail": 11.5}
WEIGHTS_FOR_NAMES = {"svm": 0.0, "centroid": 2.0, "name": 2.0, "nearest": 12.0, "frequency": 0.0, "detail": 2.8}
"""For a pool with no example but the labels' names and descriptions."""
WEIGHTS_OF_GUESSES = {"guessed_centroid": 4.5, "guessed_votes": 2.3}
BESIDE_GUESSES, NAMES_BESIDE_GUESSES = 0.45, 0.25
"""The share of their weights that the other members keep, with examples and without."""
SPREADS = {"svm": 1.5, "centroid": 4.0, "name": 2.0, "nearest": 4.0, "frequency": 0.3, "detail": 4.0}
SPREADS |= {"guessed_centroid": 3.0, "guessed_votes": 1.5}
NEVER_NEGATIVE = ("nearest", *WEIGHTS_OF_GUESSES)
"""A close example never counts against its own label."""
RARE = 5
"""Labels with fewer examples are seldom or never held out, so a weight of frequency says nothing about them."""
WELL_COVERED = 16
ALLOWANCE = 3.0
"""Every member underrates a label with few examples, by about this many nats over the root of their number."""
RIVALS = 64
"""Weights are fitted on each input's likeliest labels only, which bounds the memory that thousands of labels take."""
SVM_ROWS = 25_000
SVM_TERMS = 20_000_000
"""liblinear takes 15 kB a row and 30 bytes a term in it, so a larger pool is dealt into parts, each with an SVM."""
MOST_TERM_WEIGHTS = 2**25
"""The size of a table of terms by labels. Past it, each label keeps only its strongest terms, in a sparse table."""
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
    """Shape (dimensions, labels), of the embeddings or else of the terms."""
    if examples.dense.shape[1]:
        return discriminants(examples.dense, y, rows, names.dense)
    return term_table(normalize(membership(y, rows, len(names)) @ examples.sparse, copy=False))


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
    detail: DetailCentroids | None = None
    guesses: Guesses | None = None

    @classmethod
    def fit(
        cls, examples: Vectors, y: np.ndarray, rows: np.ndarray, names: Vectors, seed: int, graph: Graph | None = None
    ) -> PriorEnsemble:
        """Fit on these `rows` of the `examples`, whose labels are `y`, and on the unlabelled texts of a `graph`.

        `names` has a row for each label. It counts as one more example, so a fold never lacks a label.
        """
        return cls(
            *_svm(examples, y, rows, names, seed),
            _centroids(examples, y, rows, names),
            np.ascontiguousarray(names.dense.T) if names.dense.shape[1] else term_table(names.sparse),
            *_frequency_and_allowance(np.bincount(y[rows], minlength=len(names))),
            DetailCentroids.fit(examples.detail, y, rows, names.detail) if names.detail.shape[1] else None,
            graph.guesses(rows) if graph else None,
        )

    @property
    def members(self) -> list[str]:
        """Their names, in the order of the scores' last axis."""
        return [*(WEIGHTS_WITH_DETAIL if self.detail else WEIGHTS), *(WEIGHTS_OF_GUESSES if self.guesses else ())]

    def default_weights(self, *, names_only: bool = False) -> np.ndarray:
        usual = WEIGHTS_FOR_NAMES if names_only else WEIGHTS_WITH_DETAIL if self.detail else WEIGHTS
        share = (NAMES_BESIDE_GUESSES if names_only else BESIDE_GUESSES) if self.guesses else 1
        return np.array([share * usual[name] if name in usual else WEIGHTS_OF_GUESSES[name] for name in self.members])

    @property
    def lowest_weights(self) -> np.ndarray:
        return np.array([0 if name in NEVER_NEGATIVE else -np.inf for name in self.members])

    def scores(self, queries: Vectors, nearest: np.ndarray) -> np.ndarray:
        """Shape (queries, labels, members). `nearest` is the similarity of each label's closest example."""
        svm = product(queries.sparse, self.svm_sparse) + queries.dense @ self.svm_dense + self.svm_bias
        centroid, name = product(queries.meaning, self.centroids), product(queries.meaning, self.names)
        scores = [svm, centroid, name, np.maximum(nearest, 0), np.broadcast_to(self.frequency, svm.shape)]
        if self.detail:
            scores.append(self.detail.scores(queries.detail))
        if self.guesses:
            scores += self.guesses.scores(queries)
        return np.stack(scores, -1)

    def log_prior(self, scores: np.ndarray, weights: np.ndarray, barred: np.ndarray | bool = False) -> np.ndarray:
        """Shape (queries, labels), from the members' `scores`. The `barred` labels get next to nothing."""
        return log_softmax(scores @ weights + self.allowance - BARRED * barred, axis=1)

    def against_rivals(self, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The scores of each input's true label, first, and of its likeliest others."""
        ranking = scores @ self.default_weights()
        ranking[np.arange(len(truth)), truth] = np.inf
        rivals = np.argsort(-ranking, axis=1)[:, :RIVALS]
        return np.take_along_axis(scores, rivals[:, :, None], axis=1).astype(np.float64)

    def calibrated_weights(self, contests: np.ndarray) -> np.ndarray:
        """From the members' scores `against_rivals` on rows that they were not fitted on."""
        spreads, first = np.array([SPREADS[name] for name in self.members]), np.zeros(len(contests), int)
        return fit_weights(contests, first, self.default_weights(), spreads, lowest=self.lowest_weights)[0]
