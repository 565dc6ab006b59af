"""From a pool with several labels a text to its index, and to the held-out rows that calibrate it."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from rdes.classify.folds import random_folds
from rdes.classify.index import LabelConfig
from rdes.duplicates import near_duplicate_groups
from rdes.errors import InputError
from rdes.examples import Pool
from rdes.kinds.multilabel import label_matrix
from rdes.limits import check_labels
from rdes.multilabel import prior
from rdes.multilabel.index import LabelSetCandidates, LabelSetIndex
from rdes.multilabel.prior import LabelScorers
from rdes.progress import SILENT, Observer
from rdes.retrieval.candidates import HeldOut
from rdes.retrieval.choice import choose_encoder
from rdes.retrieval.evidence import Labelling
from rdes.retrieval.index import Index, IndexConfig
from rdes.retrieval.reading import Corpus
from rdes.settings import Settings


def labelling_of(pool: Pool, config: LabelConfig) -> Labelling:
    """Refuses a pool that there is nothing to learn from."""
    labels, matrix = label_matrix(pool)
    check_labels(labels)
    if len(pool.labels) < 2:
        found = "All examples have the same labels" if pool.labels else "There are no examples"
        raise InputError(f"{found}. A classifier needs examples that differ in their labels.")
    return Labelling(matrix, config.label_texts(labels))


def build_label_set_index(
    pool: Pool, settings: Settings, observer: Observer = SILENT
) -> tuple[LabelSetIndex, HeldOut | None]:
    """The index of the whole pool, and its held-out rows unless it is too small to spare any."""
    config, wanted = LabelConfig.of(settings), IndexConfig.of(settings)
    labelling = labelling_of(pool, config)
    config.warn_of_unused_descriptions(label_matrix(pool)[0])
    corpus = Corpus.of(pool.inputs, wanted.analysers, labelling)
    choice = choose_encoder(wanted.encoder, corpus, pool.outputs, labelling.matrix.__getitem__, config.seed, observer)
    return _fit(config, pool, Index.of(choice, observer), labelling, observer)


def rebuild_label_set_index(old: LabelSetIndex, pool: Pool) -> tuple[LabelSetIndex, HeldOut | None]:
    """The index of another pool, fitted and calibrated afresh. Only new texts go through the encoder."""
    labelling = labelling_of(pool, old.config)
    return _fit(old.config, pool, old.index.with_corpus(old.index.corpus_of(pool.inputs, labelling)), labelling)


def _fit(
    config: LabelConfig, pool: Pool, index: Index, labelling: Labelling, observer: Observer = SILENT
) -> tuple[LabelSetIndex, HeldOut | None]:
    labels, names, all_rows = labelling.matrix, index.vectors_of(labelling.names), np.arange(len(pool))
    groups = near_duplicate_groups(pool.inputs, pool.outputs)
    folds = random_folds(groups, config.seed, most_inputs=prior.MOST_PAIRS // labels.shape[1])
    observer.phase("Fitting the label prior", len(folds) + 1)
    scorers = LabelScorers.fit(index.vectors, labels, all_rows, names, config.seed)
    fitted = LabelSetIndex(config, pool, index, scorers, prior.DEFAULT_WEIGHTS)
    observer.advance(1)
    if not folds:
        return fitted, None

    queries, scores = [index.as_if_new(fold.inputs, fold.hidden) for fold in folds], []
    for fold, own in zip(folds, queries, strict=True):
        scorers = LabelScorers.fit(index.vectors, labels, np.delete(all_rows, fold.hidden), names, config.seed)
        scores += [scorers.scores(found.queries, fitted.nearest(found)) for found in index.compare(own, fold.hidden)]
        observer.advance(1)
    rows = np.concatenate([fold.inputs for fold in folds])
    truth = labels[rows].toarray()
    weights = prior.calibrate(np.concatenate(scores), truth)
    cutoff = prior.best_cutoff(expit(np.concatenate(scores) @ weights), truth)
    fitted = replace(fitted, weights=weights, calibrated=True, cutoff=max(cutoff, prior.LEAST_CUTOFF))

    texts, remaining_scores = np.array(pool.inputs, object), iter(scores)
    parts = [
        fitted.candidates(texts[fold.inputs[found.rows]], found, next(remaining_scores) @ weights, own_rows=[])
        for fold, own in zip(folds, queries, strict=True)
        for found in index.compare(own, fold.hidden)
    ]
    return fitted, HeldOut(LabelSetCandidates.concatenate(parts), rows)
