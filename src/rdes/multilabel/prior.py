"""The prior for several labels: cheap scores for each label, weighted into its log-odds by weights that all share."""

import warnings
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from rdes.classify.prior import MOST_TERM_WEIGHTS, Table, product, term_table
from rdes.classify.softmax import fit_logistic
from rdes.retrieval.vectors import Vectors

DEFAULT_WEIGHTS = np.array([3.3, 1.0, 0.3, 0.6, 2.3, 1.2, 4.0, -0.2, -0.4])
"""For the SVM, its shortfall from the best label's, the sum of the likely labels' margins, the keywords, the name by
meaning and by wording, the nearest example, the label's frequency, and a constant."""
WEIGHT_SPREAD = np.array([2.0, 1.0, 0.5, 0.5, 2.0, 2.0, 3.0, 0.4, 2.0])
MOST_EXAMPLES = 5000
"""A label's classifiers learn from at most this many rows that have it, and as many that do not."""
LEAST_CUTOFF = 0.2
MOST_PAIRS = 300_000
"""The weights are fitted on about this many pairs of a row and a label."""


def _classifier(features: sp.csr_array, has_label: np.ndarray, **options: object) -> np.ndarray:
    """The weights and then the bias. A label that all rows have, or none, gets only a bias."""
    if has_label.all() or not has_label.any():
        return np.r_[np.zeros(features.shape[1], np.float32), 1 if has_label.any() else -1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        svm = LinearSVC(tol=0.1, class_weight="balanced", **options).fit(features, has_label)
    return np.r_[svm.coef_[0], svm.intercept_]


def _strongest(weights: np.ndarray, labels: int) -> sp.csr_array:
    """A label's row of term weights, with no more than its share of `MOST_TERM_WEIGHTS`."""
    sizes, kept = np.abs(weights), MOST_TERM_WEIGHTS // labels
    if kept < len(weights):
        weights = np.where(sizes > np.partition(sizes, -kept - 1)[-kept - 1], weights, 0)
    return sp.csr_array(weights[None], dtype=np.float32)


def _has_term(sparse: sp.csr_array) -> sp.csr_array:
    return sp.csr_array((np.ones_like(sparse.data), sparse.indices, sparse.indptr), sparse.shape)


@dataclass(frozen=True)
class LabelScorers:
    """The classifiers. Each array's last axis runs over the labels."""

    svm_sparse: Table
    svm_dense: np.ndarray
    svm_bias: np.ndarray
    keywords: Table
    """A second SVM, which an L1 penalty leaves few terms. One word often decides a label, whatever else is said."""
    keyword_bias: np.ndarray
    name_meaning: np.ndarray
    name_bias: np.ndarray
    name_terms: Table
    frequency: np.ndarray

    @classmethod
    def fit(cls, examples: Vectors, labels: sp.csr_array, rows: np.ndarray, names: Vectors, seed: int) -> LabelScorers:
        """Fit on these `rows` of the `examples`. `labels` is (examples, labels), and `names` has a row a label."""
        rows, by_label = np.random.default_rng(seed).permutation(rows), labels.T.tocsr()
        terms, count = examples.sparse.shape[1], len(names)
        svms, keywords, rest, keyword_bias, used, joined, has_term = [], [], [], [], None, None, None
        for label in range(count):
            has_label = np.isin(rows, by_label[[label]].indices)
            own = np.sort(np.r_[np.flatnonzero(has_label)[:MOST_EXAMPLES], np.flatnonzero(~has_label)[:MOST_EXAMPLES]])
            if used is None or not np.array_equal(own, used):
                some = examples[rows[own]]
                used, joined, has_term = own, some.joined(), _has_term(some.sparse)
            svm = _classifier(joined, has_label[own], dual=True, random_state=seed)
            keyword = _classifier(has_term, has_label[own], dual=False, penalty="l1", C=0.5, random_state=seed)
            svms.append(_strongest(svm[:terms], count))
            rest.append(svm[terms:].copy())
            keywords.append(_strongest(keyword[:-1], count))
            keyword_bias.append(keyword[-1])
        dense = np.array(rest, np.float32).T
        usual = examples.dense[rows[:MOST_EXAMPLES]].mean(0) @ names.dense.T
        return cls(
            term_table(sp.vstack(svms, format="csr")),
            dense[:-1],
            dense[-1],
            sp.vstack(keywords).T.tocsr(),
            np.array(keyword_bias, np.float32),
            np.ascontiguousarray(names.dense.T),
            -usual,
            names.sparse.power(2).T.tocsr(),
            np.log((labels[rows].sum(0) + 1) / (len(rows) + 1), dtype=np.float32),
        )

    def scores(self, queries: Vectors, nearest: np.ndarray) -> np.ndarray:
        """Shape (queries, labels, members). `nearest` is how much less similar each label's closest example is than
        the closest of all."""
        svm = product(queries.sparse, self.svm_sparse) + queries.dense @ self.svm_dense + self.svm_bias
        has_term = _has_term(queries.sparse)
        members = [
            svm,
            svm - svm.max(1, keepdims=True),
            np.log1p(np.maximum(svm + 0.5, 0).sum(1, keepdims=True)),
            np.clip(product(has_term, self.keywords) + self.keyword_bias, -2, 2),
            queries.dense @ self.name_meaning + self.name_bias,
            product(has_term, self.name_terms),
            nearest,
            self.frequency,
            np.float32(1),
        ]
        return np.stack(np.broadcast_arrays(*members), -1)


def calibrate(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The members' weights, from their scores on rows that they were not fitted on. `truth` is (rows, labels)."""
    features = scores.reshape(truth.size, -1).astype(np.float64)
    return fit_logistic(features, truth.ravel(), DEFAULT_WEIGHTS, WEIGHT_SPREAD)[0]


def best_cutoff(chances: np.ndarray, truth: np.ndarray) -> float:
    """For calibrated chances, F1 is highest at a cutoff of half its own best value (Lipton et al. 2014)."""
    hits = np.cumsum(truth.ravel()[np.argsort(-chances, axis=None)])
    return float((2 * hits / (np.arange(1, len(hits) + 1) + hits[-1])).max() / 2)
