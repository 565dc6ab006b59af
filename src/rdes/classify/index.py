"""A labelled pool made searchable: from texts to their label prior and their candidates, grouped by label."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from rdes.classify import votes
from rdes.classify.folds import FEWEST_EXAMPLES
from rdes.classify.precision import TrackRecord
from rdes.classify.prior import PriorEnsemble
from rdes.classify.scope import Scope, closeness
from rdes.classify.unlabelled import NO_TEXTS, Unlabelled
from rdes.examples import Pool
from rdes.io.terminal import one_line
from rdes.kinds.label_checks import SEVERAL
from rdes.retrieval.candidates import Candidates, closest_in_groups, closest_of_groups
from rdes.retrieval.evidence import Labelling
from rdes.retrieval.index import Comparison, Index, one_blas_thread
from rdes.retrieval.vectors import Vectors
from rdes.settings import DEFAULTS, Settings
from rdes.validation import Checked

log = logging.getLogger(__name__)

MANY_CONFLICTS = 0.2
"""A pool with several labels for this share of its texts may be meant to have them."""
FEWEST_LABELS = 5
"""A candidate list has this many labels, or one for each demonstration that a prompt may hold if that is more."""


class LabelConfig(Checked):
    """All that a label index depends on, besides its pool and the index of its texts."""

    rank_by_prior: bool
    descriptions: dict[str, str]
    k: int
    max_k: int | None = None
    seed: int
    out_of_scope: str | None = None
    out_of_scope_share: float = DEFAULTS.out_of_scope_share

    @classmethod
    def of(cls, settings: Settings) -> LabelConfig:
        """The paper's preset ranks labels by their closest example."""
        values = settings.model_dump(include=set(cls.model_fields)) | {"max_k": settings.most_demonstrations}
        return cls(rank_by_prior=settings.preset == "default", **values)

    def label_texts(self, labels: Sequence[str]) -> list[str]:
        """Each label's name in words, with its description."""
        words = (re.sub(r"[_/]+|(?<=[a-z])(?=[A-Z])", " ", label) for label in labels)
        return [f"{name} {self.descriptions.get(label, '')}" for name, label in zip(words, labels, strict=True)]

    def with_stand_ins(self, pool: Pool, labels: Collection[str]) -> Pool:
        """Those of the `labels` that are described and have no example get their name and description as one."""
        described = [label for label in self.descriptions if label in labels and label != self.out_of_scope]
        return pool.with_stand_ins(dict(zip(described, self.label_texts(described), strict=True)))

    def labelling(self, pool: Pool) -> Labelling:
        """For a pool with one label a row."""
        entries = np.ones(len(pool), np.float32), pool.y, np.arange(len(pool) + 1)
        return Labelling(sp.csr_array(entries, (len(pool), len(pool.labels))), self.label_texts(pool.labels))

    def warn_of_unused_descriptions(self, labels: Sequence[str]) -> None:
        if unused := set(self.descriptions) - set(labels):
            log.warning(
                f"{len(unused)} descriptions are unused, since no example has their label. Check their spelling."
            )


@dataclass(frozen=True)
class LabelCandidates(Candidates):
    """Candidates whose groups are labels. They hold the k closest of all when labels are ranked by similarity."""

    groups: np.ndarray
    log_prior: np.ndarray
    """(n, labels)"""
    known: np.ndarray
    """(n,): whether the text itself is in the pool, which then settles its label"""

    def nearest(self, k: int) -> np.ndarray:
        """Among the likeliest labels. The others are listed only for a policy that widens the prompt."""
        return super(LabelCandidates, self._of_likeliest(max(k, FEWEST_LABELS))).nearest(k)

    def _of_likeliest(self, labels: int) -> LabelCandidates:
        places = np.s_[:, : labels * self.group_size]
        return replace(self, rows=self.rows[places], similarity=self.similarity[places], groups=self.groups[places])


@dataclass(frozen=True)
class LabelIndex:
    """A pool, the index of its texts, and the label prior that was fitted on them."""

    config: LabelConfig
    pool: Pool
    index: Index
    prior: PriorEnsemble
    weights: np.ndarray
    """The weight of each member of the prior."""
    calibrated: bool
    """Whether `weights` were fitted on held-out rows."""
    spared: frozenset[str] = frozenset()
    """The ids of the examples that a tuned encoder was kept from, so that they can be held out."""
    examples_vote: bool = True
    """False in a model of format 1 or 2, which answers as it did until its pool changes."""
    scope: Scope | None = None
    """Tells texts that are like no example, if `config.out_of_scope` names a label for them."""
    record: TrackRecord | None = None
    """The prior's, on the held-out rows."""
    unlabelled: Unlabelled = NO_TEXTS

    @property
    def labels(self) -> list[str]:
        """The labels, sorted."""
        return self.pool.labels

    @property
    def y(self) -> np.ndarray:
        """Each pool row's place in `labels`."""
        return self.pool.y

    @cached_property
    def none(self) -> int | None:
        """The place in `labels` of the one for texts that are out of scope."""
        return None if self.config.out_of_scope is None else self.labels.index(self.config.out_of_scope)

    @cached_property
    def bounds(self) -> np.ndarray:
        """Label i has the rows from bounds[i] up to bounds[i + 1]."""
        return np.searchsorted(self.y, np.arange(len(self.labels) + 1))

    @property
    def notes(self) -> tuple[str, ...]:
        """What a user should know about the pool, in sentences."""
        notes = []
        if conflicts := self.pool.conflicts:
            texts = "1 text came" if conflicts == 1 else f"{conflicts:,} texts came"
            notes.append(f"{texts} with more than one label. The commonest label was kept, and in a tie the latest.")
            if conflicts > MANY_CONFLICTS * len(self.pool):
                notes.append(SEVERAL)
        if 0 < len(stand_ins := self.pool.stand_ins) < len(self.pool):
            notes.append(f"These labels have a description and no example: {one_line(', '.join(stand_ins))}.")
        if not self.calibrated:
            few_rows = np.median(np.bincount(self.y)[self.y]) < FEWEST_EXAMPLES
            counting = "" if few_rows else " once near-duplicates count as one"
            notes.append(
                f"With fewer than {FEWEST_EXAMPLES} distinct examples a label{counting}, calibration was skipped, "
                "so confidences are rough."
            )
        return tuple(notes)

    def look_up(self, texts: Sequence[str], vectors: Vectors | None = None) -> LabelCandidates:
        """Each text's prior and candidates. `vectors` are `index.vectors_of(texts)`, if those are at hand."""
        queries = self.index.vectors_of(texts) if vectors is None else vectors
        objects, parts = np.array(texts, object), []
        with one_blas_thread():
            for found in self.index.compare(queries):
                nearest = self.nearest(found)
                log_prior = self.log_prior(self.prior.scores(found.queries, nearest))
                own_rows = [self.pool.row_of(text) for text in objects[found.rows]]
                parts.append(self.candidates(objects[found.rows], found, nearest, log_prior, own_rows))
        return LabelCandidates.concatenate(parts)

    def ranked_by_similarity(self) -> LabelIndex:
        """The same index with no help from the prior in its candidate lists."""
        return replace(self, config=self.config.model_copy(update={"rank_by_prior": False}))

    def nearest(self, found: Comparison) -> np.ndarray:
        """(queries, labels): the similarity of each label's closest example."""
        return closest_of_groups(found.similarity, self.bounds)

    def log_prior(self, scores: np.ndarray, hidden: np.ndarray | None = None) -> np.ndarray:
        """(queries, labels), from the members' `scores`. `hidden` marks the labels that a query is not to see."""
        if self.none is None:
            return self.prior.log_prior(scores, self.weights)
        hidden = np.zeros(scores.shape[:2], bool) if hidden is None else hidden
        log_prior = self.prior.log_prior(scores, self.weights, barred=hidden | (np.diff(self.bounds) == 0))
        if self.scope is None:
            return log_prior
        unknown = self.scope.chance_of_unknown(closeness(scores, hidden | (np.arange(len(self.labels)) == self.none)))
        return votes.with_votes(log_prior, np.full(len(scores), self.none), unknown)

    def candidates(
        self,
        texts: np.ndarray,
        found: Comparison,
        nearest: np.ndarray,
        log_prior: np.ndarray,
        own_rows: list[int | None],
    ) -> LabelCandidates:
        """`own_rows` has the pool's row for each text that is in it. Held-out texts have none."""
        k, known = self.config.k, np.zeros(len(texts), bool)
        if self.examples_vote:
            voters, shares = votes.near_copies(found, nearest, self.index.vectors)
            for text, row in enumerate(own_rows):
                if row is not None:
                    voters[text], shares[text], known[text] = row, 1, True
            shares *= [votes.share_of(self.pool[row]) for row in voters.tolist()]
            log_prior = votes.with_votes(log_prior, self.y[voters], shares)
        ranking = np.where(np.isfinite(nearest), log_prior, -np.inf) if self.config.rank_by_prior else nearest
        best_labels = np.argsort(-ranking, axis=1, kind="stable")[:, : max(self.config.max_k or k, FEWEST_LABELS)]
        rows, similarity = closest_in_groups(found.similarity, self.bounds, best_labels, k)
        return LabelCandidates(texts, rows, similarity, np.repeat(best_labels, k, axis=1), log_prior, known)
