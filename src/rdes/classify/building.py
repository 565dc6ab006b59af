"""From a labelled pool to its label index, and to the held-out rows that calibrate it and train a policy."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rdes.classify import scope
from rdes.classify.folds import Fold, spared_fold, stratified_folds
from rdes.classify.guessing import Graph
from rdes.classify.index import LabelCandidates, LabelConfig, LabelIndex
from rdes.classify.precision import TrackRecord
from rdes.classify.prior import PriorEnsemble
from rdes.classify.scope import Scope
from rdes.classify.unlabelled import Unlabelled, sample_of
from rdes.duplicates import near_duplicate_groups
from rdes.errors import InputError
from rdes.examples import Pool, flatten
from rdes.limits import check_labels
from rdes.progress import SILENT, Observer
from rdes.retrieval.candidates import HeldOut
from rdes.retrieval.choice import FEW_EXAMPLES, Choice, choose_encoder, likeliest_encoder
from rdes.retrieval.encoder import LARGE, SMALL, Encoder
from rdes.retrieval.index import Index, IndexConfig
from rdes.retrieval.reading import Corpus
from rdes.retrieval.vectors import Vectors
from rdes.settings import Settings

log = logging.getLogger(__name__)

TUNING_FOLDS = 8
ROWS_FOR_A_GUESS = 1000


def check_label_pool(pool: Pool) -> None:
    """Refuse a pool whose outputs cannot serve as labels."""
    check_labels(pool.labels)
    if (labels := len(set(pool.outputs))) < 2:
        found = "All examples have the same label" if labels else "There are no examples"
        merged = ", once each repeated text has its commonest one" if pool.conflicts else ""
        raise InputError(f"{found}{merged}. A classifier needs examples of at least two labels, or their descriptions.")
    if len({flatten(label) for label in pool.labels}) < len(pool.labels):
        raise InputError("Two labels differ only in their spaces or line breaks. Spell each label one way.")


def build_label_index(
    pool: Pool, settings: Settings, observer: Observer = SILENT, unlabelled: Sequence[str] = ()
) -> tuple[LabelIndex, HeldOut | None]:
    """The index of the whole pool, and its held-out rows unless it is too small to spare any."""
    check_label_pool(pool)
    config, wanted = LabelConfig.of(settings), IndexConfig.of(settings)
    labelling, groups = config.labelling(pool), near_duplicate_groups(pool.inputs, pool.outputs)
    corpus = Corpus.of(pool.inputs, wanted.analysers, labelling if settings.preset == "default" else None)
    texts = sample_of(unlabelled, pool, config.seed)
    if _has_names_only(pool):
        choice = likeliest_encoder(wanted.encoder, corpus, texts)
    else:
        targets = labelling.matrix.__getitem__
        choice = choose_encoder(wanted.encoder, corpus, pool.outputs, targets, config.seed, observer)
    if wanted.encoder == "auto" and choice.encoder.name == SMALL and len(pool) > FEW_EXAMPLES:
        return _tune_and_fit(config, pool, choice.corpus, groups, choice.note, texts, observer)
    if wanted.encoder == "auto" and choice.encoder.name == LARGE:
        choice = replace(choice, encoder=replace(choice.encoder, detailed=True), embedded={})
    index, folds = Index.of(choice, observer), stratified_folds(groups, pool.y, config.seed)
    return _fit(config, pool, index, folds, Unlabelled.of(texts, index, observer), observer)


def rebuild_label_index(old: LabelIndex, pool: Pool) -> tuple[LabelIndex, HeldOut | None]:
    """The index of another pool, fitted and calibrated afresh, and its held-out rows if it can spare any.

    Nothing of a removed example stays, not even its terms. Only new texts go through the encoder, unless that was tuned
    on a removed one.
    """
    check_label_pool(pool)
    config, groups = old.config, near_duplicate_groups(pool.inputs, pool.outputs)
    corpus, unlabelled = old.index.corpus_of(pool.inputs, config.labelling(pool)), old.unlabelled.outside(pool)
    taught = (example.input for example in old.pool.examples if example.source != "description")
    if old.index.encoder.tuned and any(pool.row_of(text) is None for text in taught):
        log.info("Tuning the encoder afresh, without the removed examples.")
        return _tune_and_fit(config, pool, corpus, groups, old.index.note, unlabelled.texts)
    index = old.index.with_corpus(corpus, old.unlabelled.by_text())
    if not index.encoder.tuned:
        return _fit(config, pool, index, stratified_folds(groups, pool.y, config.seed), unlabelled)
    spared = np.array([example.id in old.spared for example in pool.examples])
    fitted, held_out = _fit(config, pool, index, spared_fold(groups, pool.y, spared), unlabelled)
    if held_out is None and fitted.prior.members == old.prior.members:
        # The encoder has met every row, so the weights cannot be fitted again.
        weights = np.maximum(old.weights, fitted.prior.lowest_weights)
        fitted = replace(fitted, weights=weights, calibrated=old.calibrated)
    return replace(fitted, spared=old.spared), held_out


def prior_fitter(
    config: LabelConfig, pool: Pool, index: Index, unlabelled: Unlabelled
) -> Callable[[np.ndarray], PriorEnsemble]:
    """A function from the rows to hide to the prior of the others. Each guesses the unlabelled texts afresh."""
    names, all_rows = index.vectors_of(config.label_texts(pool.labels)), np.arange(len(pool))
    graph = Graph(names, index.vectors, pool.y, unlabelled.vectors(index), config.seed) if unlabelled else None

    def fit_without(hidden: np.ndarray) -> PriorEnsemble:
        return PriorEnsemble.fit(index.vectors, pool.y, np.delete(all_rows, hidden), names, config.seed, graph)

    return fit_without


def _has_names_only(pool: Pool) -> bool:
    return len(pool.stand_ins) == len(pool)


def _tune_and_fit(
    config: LabelConfig,
    pool: Pool,
    corpus: Corpus,
    groups: np.ndarray,
    note: str,
    unlabelled: Sequence[str],
    observer: Observer = SILENT,
) -> tuple[LabelIndex, HeldOut | None]:
    """A tuned encoder must not have seen the held-out rows. So it has a single, smaller fold, and learns the rest.

    It does not learn the examples that are out of scope, which have nothing in common to be brought close by.
    """
    from rdes.retrieval.tuning import tune

    encoder, spared = Encoder.published(SMALL), frozenset[str]()
    if folds := stratified_folds(groups, pool.y, config.seed, TUNING_FOLDS)[:1]:
        rows = np.delete(np.arange(len(pool)), folds[0].hidden)
        rows = rows[[pool.outputs[row] != config.out_of_scope for row in rows]]
        y = np.unique(pool.y[rows], return_inverse=True)[1]
        encoder = tune(SMALL, corpus.excerpts(rows.tolist(), observer), y, config.seed, observer)
        spared = frozenset(pool[row].id for row in folds[0].hidden)
    index = Index.of(Choice(corpus, encoder, note=note), observer)
    fitted, held_out = _fit(config, pool, index, folds, Unlabelled.of(unlabelled, index, observer), observer)
    return replace(fitted, spared=spared), held_out


def _fit(
    config: LabelConfig,
    pool: Pool,
    index: Index,
    folds: list[Fold],
    unlabelled: Unlabelled,
    observer: Observer = SILENT,
) -> tuple[LabelIndex, HeldOut | None]:
    observer.phase("Fitting the label prior", len(folds) + 1)
    fit_without = prior_fitter(config, pool, index, unlabelled)
    members = fit_without(np.zeros(0, int))
    weights = members.default_weights(names_only=_has_names_only(pool))
    fitted = LabelIndex(config, pool, index, members, weights, calibrated=False, unlabelled=unlabelled)
    observer.advance(1)
    if not folds:
        return replace(fitted, scope=_guessed_scope(fitted)), None

    queries, scores, contests = [], [], []
    for fold in folds:
        members = fit_without(fold.hidden)
        queries.append(index.as_if_new(fold.inputs, fold.hidden))
        for found in index.compare(queries[-1], fold.hidden):
            scores.append(members.scores(found.queries, fitted.nearest(found)))
            contests.append(members.against_rivals(scores[-1], pool.y[fold.inputs[found.rows]]))
        observer.advance(1)
    truth = pool.y[np.concatenate([fold.inputs for fold in folds])]
    fitted = replace(fitted, weights=members.calibrated_weights(np.concatenate(contests)), calibrated=True)
    fitted = replace(fitted, scope=_fitted_scope(fitted, scores, truth))
    held_out = _held_out(fitted, folds, queries, scores)
    return replace(fitted, record=_track_record(fitted, held_out)), held_out


def _can_hide_a_label(fitted: LabelIndex) -> bool:
    """With a single label in scope, only the examples that are out of scope show where that ends."""
    return fitted.none is not None and len(fitted.labels) > 2


def _unknown_share(fitted: LabelIndex) -> float:
    return scope.unknown_share(fitted.config.out_of_scope_share, int((fitted.y == fitted.none).sum()))


def _closeness_by_label(fitted: LabelIndex, scores: list[np.ndarray], truth: np.ndarray) -> tuple[np.ndarray, ...]:
    """The closeness of each row that is in scope: with its own label there, and with that hidden."""
    labels, known, unknown = np.arange(len(fitted.labels)), [], []
    for part, true in zip(scores, np.split(truth, np.cumsum([len(part) for part in scores])), strict=False):
        known.append(scope.closeness(part, labels == fitted.none))
        unknown.append(scope.closeness(part, (labels == fitted.none) | (labels == true[:, None])))
    return tuple(np.concatenate(parts)[truth != fitted.none] for parts in (known, unknown))


def _fitted_scope(fitted: LabelIndex, scores: list[np.ndarray], truth: np.ndarray) -> Scope | None:
    if not _can_hide_a_label(fitted):
        return None
    known, unknown = _closeness_by_label(fitted, scores, truth)
    return Scope.fit(known, unknown, _unknown_share(fitted)) if len(known) else _guessed_scope(fitted)


def _guessed_scope(fitted: LabelIndex) -> Scope | None:
    if not _can_hide_a_label(fitted):
        return None
    rows = np.flatnonzero(fitted.y != fitted.none)
    rows = rows[:: 1 + len(rows) // ROWS_FOR_A_GUESS]
    comparisons = fitted.index.compare(fitted.index.vectors[rows])
    scores = [fitted.prior.scores(found.queries, fitted.nearest(found)) for found in comparisons]
    return Scope.guess(_closeness_by_label(fitted, scores, fitted.y[rows])[1], names_only=_has_names_only(fitted.pool))


def _held_out(fitted: LabelIndex, folds: list[Fold], queries: list[Vectors], scores: list[np.ndarray]) -> HeldOut:
    """`queries` are by fold, and `scores` by comparison. Some rows play texts of an unknown kind, if those may come."""
    texts, labels = np.array(fitted.pool.inputs, object), np.arange(len(fitted.labels))
    rng, remaining_scores = np.random.default_rng(fitted.config.seed), iter(scores)
    parts, truths = [], []
    for fold, own in zip(folds, queries, strict=True):
        for found in fitted.index.compare(own, fold.hidden):
            rows = fold.inputs[found.rows]
            truth, hidden = fitted.y[rows], None
            if fitted.scope:
                plays_unknown = (rng.random(len(rows)) < _unknown_share(fitted)) & (truth != fitted.none)
                hidden = plays_unknown[:, None] & (labels == truth[:, None])
                found.similarity[hidden[:, fitted.y]] = -np.inf
                truth[plays_unknown] = fitted.none
            log_prior = fitted.log_prior(next(remaining_scores), hidden)
            parts.append(fitted.candidates(texts[rows], found, fitted.nearest(found), log_prior, own_rows=[]))
            truths.append(truth)
    return HeldOut(LabelCandidates.concatenate(parts), np.concatenate(truths))


def _track_record(fitted: LabelIndex, held_out: HeldOut) -> TrackRecord:
    log_prior = held_out.inputs.log_prior
    answers = log_prior.argmax(1)
    return TrackRecord(np.where(answers == fitted.none, np.nan, np.exp(log_prior.max(1))), answers == held_out.truth)
