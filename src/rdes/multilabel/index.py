"""A pool with several labels a text, made searchable: from texts to each label's chance, and to their candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from rdes.classify.index import LabelConfig
from rdes.examples import Pool
from rdes.io.label_sets import as_output
from rdes.kinds.multilabel import label_matrix
from rdes.multilabel.prior import LabelScorers
from rdes.retrieval.candidates import NONE, Candidates, closest_of_groups
from rdes.retrieval.index import Comparison, Index, one_blas_thread
from rdes.retrieval.vectors import Vectors

LIKELY_LABELS = 10
"""A candidate list has the closest example of this many of the likeliest labels, and twice k of the closest of all."""
KNOWN = 5.0
"""The least log-odds, for or against, of a text that is in the pool."""
DEFAULT_CUTOFF = 0.4


@dataclass(frozen=True)
class LabelSetCandidates(Candidates):
    """A plain list, with what its examples show of the likeliest labels."""

    log_odds: np.ndarray
    """(n, labels)"""
    known: np.ndarray
    """(n,): whether the text itself is in the pool, which then settles its labels"""
    likely_chances: np.ndarray
    """(n, likely): the chances of the likeliest labels"""
    has_likely: np.ndarray
    """(n, places, likely): whether a candidate has each of those"""
    stray_labels: np.ndarray
    """(n, places): how many of a candidate's labels the input is expected not to have"""


@dataclass(frozen=True)
class LabelSetIndex:
    """A pool whose outputs are sets of labels, the index of its texts, and the prior that was fitted on them."""

    config: LabelConfig
    pool: Pool
    index: Index
    scorers: LabelScorers
    weights: np.ndarray
    """The weight of each of the scorers' members."""
    calibrated: bool = False
    """Whether `weights` and `cutoff` were fitted on held-out rows."""
    cutoff: float = DEFAULT_CUTOFF
    """The chance from which a label is given."""

    @cached_property
    def _labelled(self) -> tuple[list[str], sp.csr_array]:
        return label_matrix(self.pool)

    @property
    def labels(self) -> list[str]:
        """The labels, sorted. The pool's own `labels` are the distinct sets of them."""
        return self._labelled[0]

    @property
    def matrix(self) -> sp.csr_array:
        """(rows, labels): 1 where a row of the pool has a label."""
        return self._labelled[1]

    @cached_property
    def _rows_by_label(self) -> sp.csr_array:
        return self.matrix.T.tocsr()

    @cached_property
    def _always_labelled(self) -> bool:
        return bool(np.diff(self.matrix.indptr).all())

    @property
    def notes(self) -> tuple[str, ...]:
        """What a user should know about the pool, in sentences."""
        return () if self.calibrated else ("The pool is too small for calibration, so probabilities are rough.",)

    def output_for(self, chances: np.ndarray, threshold: float | None = None) -> str:
        """The labels from the cutoff up. Where every example has a label, so does every answer, unless the caller has
        set a `threshold` of their own."""
        given = chances >= (self.cutoff if threshold is None else threshold)
        given[chances.argmax()] |= self._always_labelled and threshold is None
        return as_output(self.labels[label] for label in np.flatnonzero(given))

    def look_up(self, texts: Sequence[str], vectors: Vectors | None = None) -> LabelSetCandidates:
        """Each text's prior and candidates. `vectors` are `index.vectors_of(texts)`, if those are at hand."""
        queries = self.index.vectors_of(texts) if vectors is None else vectors
        objects, parts = np.array(texts, object), []
        with one_blas_thread():
            for found in self.index.compare(queries):
                log_odds = self.scorers.scores(found.queries, self.nearest(found)) @ self.weights
                own_rows = [self.pool.row_of(text) for text in objects[found.rows]]
                parts.append(self.candidates(objects[found.rows], found, log_odds, own_rows))
        return LabelSetCandidates.concatenate(parts)

    def ranked_by_similarity(self) -> Self:
        """Its lists always hold the closest examples."""
        return self

    def nearest(self, found: Comparison) -> np.ndarray:
        """(queries, labels): how much less similar each label's closest example is than the closest of all."""
        by_label = self._rows_by_label
        closest = closest_of_groups(found.similarity[:, by_label.indices], by_label.indptr)
        return np.asarray(np.maximum(closest, 0) - found.similarity.max(1, keepdims=True))

    def _candidate_rows(self, similarity: np.ndarray, likely: np.ndarray) -> list[int]:
        """One text's list, closest first, and filled up with `NONE`."""
        count, by_label = min(2 * self.config.k, len(self.pool)), self._rows_by_label
        rows = set(np.argpartition(-similarity, count - 1)[:count].tolist())
        for label in likely:
            having = by_label.indices[by_label.indptr[label] : by_label.indptr[label + 1]]
            rows.add(int(having[similarity[having].argmax()]))
        visible = sorted((row for row in rows if similarity[row] > -np.inf), key=lambda row: (-similarity[row], row))
        return visible + [NONE] * (count + len(likely) - len(visible))

    def candidates(
        self, texts: np.ndarray, found: Comparison, log_odds: np.ndarray, own_rows: list[int | None]
    ) -> LabelSetCandidates:
        """`own_rows` has the pool's row for each text that is in it. Held-out texts have none."""
        known = np.zeros(len(texts), bool)
        for place, row in enumerate(own_rows):
            if row is not None:
                sign = 2 * self.matrix[[row]].toarray()[0] - 1
                log_odds[place], known[place] = sign * np.maximum(sign * log_odds[place], KNOWN), True
        chances, likely = expit(log_odds), np.argsort(-log_odds, axis=1, kind="stable")[:, :LIKELY_LABELS]
        rows = np.array(list(map(self._candidate_rows, found.similarity, likely, strict=True)))

        # One entry for each label of each candidate
        entries, present = self.matrix[rows.ravel()].tocoo(), rows != NONE
        text_of_entry = entries.row // rows.shape[1]
        stray = np.bincount(entries.row, 1 - chances[text_of_entry, entries.col], rows.size).reshape(rows.shape)
        has_likely = np.zeros((rows.size, likely.shape[1]), bool)
        np.logical_or.at(has_likely, entries.row, likely[text_of_entry] == entries.col[:, None])
        return LabelSetCandidates(
            texts,
            rows,
            np.where(present, np.take_along_axis(found.similarity, rows, 1), 0),
            None,
            log_odds,
            known,
            np.take_along_axis(chances, likely, 1),
            has_likely.reshape(*rows.shape, -1) & present[:, :, None],
            stray,
        )
