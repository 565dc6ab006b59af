"""A labelled pool made searchable: from texts to their label prior and their candidates, grouped by label."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rdes.boilerplate import Boilerplate
from rdes.classify import prior, votes
from rdes.classify.folds import FEWEST_EXAMPLES, Fold, spared_fold, stratified_folds
from rdes.classify.prior import PriorEnsemble
from rdes.duplicates import near_duplicate_groups
from rdes.errors import InputError
from rdes.examples import Pool, flatten
from rdes.limits import check_labels
from rdes.progress import SILENT, Observer
from rdes.retrieval.candidates import Candidates, HeldOut, closest_in_groups
from rdes.retrieval.encoder import SMALL, Encoder, encoder_for
from rdes.retrieval.index import Comparison, Index, IndexConfig, one_blas_thread
from rdes.retrieval.vectors import Vectors
from rdes.settings import Settings
from rdes.validation import Checked

log = logging.getLogger(__name__)

FEWEST_LABELS = 5
"""A candidate list has this many labels, or k if that is more."""
TUNING_FOLDS = 8


class LabelConfig(Checked):
    """All that a label index depends on, besides its pool and the index of its texts."""

    rank_by_prior: bool
    descriptions: dict[str, str]
    k: int
    seed: int

    @classmethod
    def of(cls, settings: Settings) -> "LabelConfig":
        """The paper's preset ranks labels by their closest example."""
        by_prior = settings.preset == "default"
        return cls(rank_by_prior=by_prior, descriptions=settings.descriptions, k=settings.k, seed=settings.seed)

    def label_texts(self, labels: Sequence[str]) -> list[str]:
        """Each label's name in words, with its description."""
        words = (re.sub(r"[_/]+|(?<=[a-z])(?=[A-Z])", " ", label) for label in labels)
        return [f"{name} {self.descriptions.get(label, '')}" for name, label in zip(words, labels, strict=True)]


@dataclass(frozen=True)
class LabelCandidates(Candidates):
    """Candidates whose groups are labels. They hold the k closest of all when labels are ranked by similarity."""

    groups: np.ndarray
    log_prior: np.ndarray
    """(n, labels)"""
    known: np.ndarray
    """(n,): whether the text itself is in the pool, which then settles its label"""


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

    @property
    def labels(self) -> list[str]:
        """The labels, sorted."""
        return self.pool.labels

    @property
    def y(self) -> np.ndarray:
        """Each pool row's place in `labels`."""
        return self.pool.y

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
                nearest = self._nearest(found)
                log_prior = self.prior.log_prior(self.prior.scores(found.queries, nearest), self.weights)
                own_rows = [self.pool.row_of(text) for text in objects[found.rows]]
                parts.append(self._candidates(objects[found.rows], found, nearest, log_prior, own_rows))
        return LabelCandidates.concatenate(parts)

    def ranked_by_similarity(self) -> "LabelIndex":
        """The same index with no help from the prior in its candidate lists."""
        return replace(self, config=self.config.model_copy(update={"rank_by_prior": False}))

    def with_pool(self, pool: Pool) -> tuple["LabelIndex", HeldOut | None]:
        """The index of `pool`, fitted and calibrated afresh, and its held-out rows if it can spare any.

        Nothing of a removed example stays, not even its terms. Only new texts go through the encoder, unless that
        was tuned on a removed one.
        """
        check_label_pool(pool)
        groups = near_duplicate_groups(pool.inputs, pool.outputs)
        if not self.index.encoder.tuned:
            folds = stratified_folds(groups, pool.y, self.config.seed)
            return _fit(self.config, pool, self.index.with_texts(pool.inputs), folds)
        if any(pool.row_of(text) is None for text in self.pool.inputs):
            log.info("Tuning the encoder afresh, without the removed examples.")
            return _tune_and_fit(self.config, pool, self.index.config, groups)
        spared = np.array([example.id in self.spared for example in pool.examples])
        fitted, held_out = _fit(
            self.config, pool, self.index.with_texts(pool.inputs), spared_fold(groups, pool.y, spared)
        )
        if held_out is None:  # the encoder has met every row, so the weights cannot be fitted again
            weights = np.maximum(self.weights, prior.LOWEST_WEIGHTS)
            fitted = replace(fitted, weights=weights, calibrated=self.calibrated)
        return replace(fitted, spared=self.spared), held_out

    def _nearest(self, found: Comparison) -> np.ndarray:
        """(queries, labels): the similarity of each label's closest example."""
        return np.maximum.reduceat(found.similarity, self.bounds[:-1], axis=1)

    def _candidates(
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
        best_labels = np.argsort(-ranking, axis=1, kind="stable")[:, : max(k, FEWEST_LABELS)]
        rows, similarity = closest_in_groups(found.similarity, self.bounds, best_labels, k)
        return LabelCandidates(texts, rows, similarity, np.repeat(best_labels, k, axis=1), log_prior, known)


def check_label_pool(pool: Pool) -> None:
    """Refuse a pool whose outputs cannot serve as labels."""
    check_labels(pool.labels)
    if len(pool.labels) < 2:
        found = "All examples have the same label" if pool.labels else "There are no examples"
        merged = ", once each repeated text has its commonest one" if pool.conflicts else ""
        raise InputError(f"{found}{merged}. A classifier needs at least two labels.")
    if len({flatten(label) for label in pool.labels}) < len(pool.labels):
        raise InputError("Two labels differ only in their spaces or line breaks. Spell each label one way.")


def build_label_index(pool: Pool, settings: Settings, observer: Observer = SILENT) -> tuple[LabelIndex, HeldOut | None]:
    """The index of the whole pool, and its held-out rows unless it is too small to spare any."""
    check_label_pool(pool)
    config, index_config = LabelConfig.of(settings), IndexConfig.of(settings)
    if unknown := set(config.descriptions) - set(pool.labels):
        log.warning(f"{len(unknown)} descriptions are unused, since no example has their label. Check their spelling.")
    groups = near_duplicate_groups(pool.inputs, pool.outputs)
    name = encoder_for(index_config.encoder, _contents(pool))
    if index_config.encoder == "auto" and name == SMALL:
        return _tune_and_fit(config, pool, index_config, groups, observer)
    index = Index.build(pool.inputs, index_config, observer, Encoder.published(name))
    return _fit(config, pool, index, stratified_folds(groups, pool.y, config.seed), observer)


def _contents(pool: Pool) -> list[str]:
    """The inputs as an index of them will read them."""
    return list(map(Boilerplate.of(pool.inputs).strip, pool.inputs))


def _tune_and_fit(
    config: LabelConfig, pool: Pool, index_config: IndexConfig, groups: np.ndarray, observer: Observer = SILENT
) -> tuple[LabelIndex, HeldOut | None]:
    """A tuned encoder must not have seen the held-out rows. So it has a single, smaller fold, and learns the rest."""
    from rdes.retrieval.tuning import tune

    encoder, spared = Encoder.published(SMALL), frozenset[str]()
    if folds := stratified_folds(groups, pool.y, config.seed, TUNING_FOLDS)[:1]:
        rows = np.delete(np.arange(len(pool)), folds[0].hidden)
        contents = _contents(pool)
        encoder = tune(SMALL, [contents[row] for row in rows], pool.y[rows], config.seed, observer)
        spared = frozenset(pool[row].id for row in folds[0].hidden)
    fitted, held_out = _fit(config, pool, Index.build(pool.inputs, index_config, observer, encoder), folds, observer)
    return replace(fitted, spared=spared), held_out


def _fit(
    config: LabelConfig, pool: Pool, index: Index, folds: list[Fold], observer: Observer = SILENT
) -> tuple[LabelIndex, HeldOut | None]:
    observer.phase("Fitting the label prior", len(folds) + 1)
    names = index.vectors_of(config.label_texts(pool.labels))
    members = PriorEnsemble.fit(index.vectors, pool.y, np.arange(len(pool)), names, config.seed)
    fitted = LabelIndex(config, pool, index, members, prior.DEFAULT_WEIGHTS, calibrated=False)
    observer.advance(1)
    if not folds:
        return fitted, None

    queries, scores, contests = [], [], []
    for fold in folds:
        members = PriorEnsemble.fit(
            index.vectors, pool.y, np.delete(np.arange(len(pool)), fold.hidden), names, config.seed
        )
        own, seen = index.vectors[fold.inputs], index.vectors.terms_outside(fold.hidden)
        queries.append(Vectors(index.lexicon.as_if_new(own.sparse, seen), own.dense))
        for found in index.compare(queries[-1], fold.hidden):
            scores.append(members.scores(found.queries, fitted._nearest(found)))
            contests.append(prior.against_rivals(scores[-1], pool.y[fold.inputs[found.rows]]))
        observer.advance(1)
    fitted = replace(fitted, weights=prior.calibrate(np.concatenate(contests)), calibrated=True)

    texts, parts = np.array(pool.inputs, object), []
    for fold, own in zip(folds, queries, strict=True):
        for found in index.compare(own, fold.hidden):
            log_prior = fitted.prior.log_prior(scores.pop(0), fitted.weights)
            own_texts = texts[fold.inputs[found.rows]]
            parts.append(fitted._candidates(own_texts, found, fitted._nearest(found), log_prior, own_rows=[]))
    truth = pool.y[np.concatenate([fold.inputs for fold in folds])]
    return fitted, HeldOut(LabelCandidates.concatenate(parts), truth)
