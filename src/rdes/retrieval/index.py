"""The pool made searchable: from texts to their label prior and candidate lists."""

import logging
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import ThreadpoolController

from rdes.classify import prior
from rdes.classify.prior import Lookalikes, PriorEnsemble, members_for
from rdes.progress import SILENT, Observer
from rdes.retrieval.candidates import Inputs, best_labels, closest_examples
from rdes.retrieval.encoder import SMALL, Encoder, encoder_for
from rdes.retrieval.pool import Fold, Pool
from rdes.retrieval.vectors import Lexicon, Vectors
from rdes.settings import Settings
from rdes.validation import Checked

log = logging.getLogger(__name__)

SIMILARITIES_AT_ONCE = 2**23
TUNING_FOLDS = 8
_THREAD_POOLS = ThreadpoolController()
_LIMITING = threading.Lock()
"""The limit holds for the whole process, so two that overlapped would leave it in force."""


class IndexConfig(Checked):
    """All that an index depends on, besides its pool."""

    analysers: tuple[str, ...]
    encoder: str | None
    rank_by_prior: bool
    descriptions: dict[str, str]
    k: int
    seed: int

    @classmethod
    def of(cls, settings: Settings) -> "IndexConfig":
        hybrid = settings.preset == "default"
        return cls(
            analysers=("word", "char") if hybrid else ("word",),
            encoder=settings.encoder if hybrid else None,
            rank_by_prior=hybrid,
            descriptions=settings.descriptions,
            k=settings.k,
            seed=settings.seed,
        )

    def label_texts(self, labels: Sequence[str]) -> list[str]:
        words = (re.sub(r"[_/]+|(?<=[a-z])(?=[A-Z])", " ", label) for label in labels)
        return [f"{name} {self.descriptions.get(label, '')}" for name, label in zip(words, labels, strict=True)]


@dataclass(frozen=True)
class HeldOut:
    """Pool rows as inputs, each seen as if its fold were not in the pool. Training and tuning use nothing else."""

    inputs: Inputs
    truth: np.ndarray

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: np.ndarray | slice) -> "HeldOut":
        return HeldOut(self.inputs[rows], self.truth[rows])


@dataclass(frozen=True)
class _Comparison:
    rows: slice
    queries: Vectors
    similarity: np.ndarray
    """(queries, pool); -inf for a hidden example"""
    nearest: np.ndarray
    """(queries, labels): the similarity of each label's closest example"""


@dataclass(frozen=True)
class Index:
    recipe: IndexConfig
    encoder: Encoder
    pool: Pool
    lexicon: Lexicon
    vectors: Vectors
    members: PriorEnsemble | Lookalikes
    weights: np.ndarray

    def vectors_of(self, texts: Sequence[str]) -> Vectors:
        return Vectors(self.lexicon.transform(texts), self.encoder.embed(texts))

    def look_up(self, texts: Sequence[str]) -> Inputs:
        queries, objects = self.vectors_of(texts), np.array(texts, object)
        # NumPy's threads would go on spinning after a product, and slow the next call of the encoder several times.
        with _LIMITING, _THREAD_POOLS.limit(limits=1, user_api="blas"):
            parts = [
                self._inputs(objects, found, self.members.scores(found.queries, found.nearest))
                for found in self._compare(queries)
            ]
        return Inputs.concatenate(parts)

    def ranked_by_similarity(self) -> "Index":
        """The same index with no help from the prior in its candidate lists."""
        return replace(self, recipe=self.recipe.model_copy(update={"rank_by_prior": False}))

    def with_pool(self, pool: Pool) -> "Index":
        """Nothing of a removed example stays, not even its terms. Only new texts go through the encoder, unless
        that was tuned on a removed one."""
        if self.encoder.tuned and self.pool.rows - pool.rows:
            log.info("Tuning the encoder afresh, without the removed examples.")
            encoder, _ = _tuned(pool, self.recipe.seed)
            return _fit(self.recipe, encoder, pool, encoder.embed(pool.texts), self.weights)
        dense = dict(zip(self.pool.texts, self.vectors.dense, strict=True))
        if new := [text for text in pool.texts if text not in dense]:
            dense.update(zip(new, self.encoder.embed(new), strict=True))
        return _fit(self.recipe, self.encoder, pool, np.stack([dense[text] for text in pool.texts]), self.weights)

    def _compare(self, queries: Vectors, hidden: np.ndarray | None = None) -> Iterator[_Comparison]:
        """A few queries at a time, so that memory does not grow with queries × pool."""
        size = max(1, SIMILARITIES_AT_ONCE // len(self.pool))
        for start in range(0, len(queries), size):
            some = queries if size >= len(queries) else queries[start : start + size]
            similarity = self.vectors.similarity_to(some)
            if hidden is not None:
                similarity[:, hidden] = -np.inf
            nearest = np.maximum.reduceat(similarity, self.pool.bounds[:-1], axis=1)
            yield _Comparison(slice(start, start + size), some, similarity, nearest)

    def _inputs(self, texts: np.ndarray, found: _Comparison, scores: np.ndarray) -> Inputs:
        k, log_prior = self.recipe.k, prior.log_prior(scores, self.weights)
        ranking = found.nearest
        if self.recipe.rank_by_prior and not self.pool.solutions:
            ranking = np.where(np.isfinite(found.nearest), log_prior, -np.inf)
        candidates = closest_examples(found.similarity, self.pool.bounds, best_labels(ranking, k), k)
        return Inputs(texts[found.rows], log_prior, *candidates)


def _names(recipe: IndexConfig, encoder: Encoder, pool: Pool, lexicon: Lexicon) -> Vectors:
    texts = recipe.label_texts(pool.labels)
    return Vectors(lexicon.transform(texts), encoder.embed(texts))


def _fit(recipe: IndexConfig, encoder: Encoder, pool: Pool, dense: np.ndarray, weights: np.ndarray) -> Index:
    lexicon, sparse = Lexicon.fit(pool.texts, recipe.analysers)
    vectors = Vectors(sparse, dense)
    members = members_for(pool).fit(vectors, pool.y, _names(recipe, encoder, pool, lexicon), recipe.seed)
    return Index(recipe, encoder, pool, lexicon, vectors, members, weights)


def _tuned(pool: Pool, seed: int, observer: Observer = SILENT) -> tuple[Encoder, list[Fold]]:
    """A tuned encoder must not have seen the held-out rows. So it has a single, smaller fold, and learns the rest."""
    from rdes.retrieval.tuning import tune

    if not (folds := pool.folds(seed, TUNING_FOLDS)[:1]):
        return Encoder(SMALL), []
    rows = np.delete(np.arange(len(pool)), folds[0].hidden)
    return tune(SMALL, [pool.texts[row] for row in rows], pool.y[rows], seed, observer), folds


def build_index(pool: Pool, recipe: IndexConfig, observer: Observer = SILENT) -> tuple[Index, HeldOut | None]:
    """The index of the whole pool, and its held-out rows unless it is too small to spare any."""
    if unknown := sorted(set(recipe.descriptions) - set(pool.labels)):
        log.warning(f"{len(unknown)} descriptions are unused, since no example has their label. Check their spelling.")
    name = encoder_for(recipe.encoder, pool.texts)
    if recipe.encoder == "auto" and name == SMALL and not pool.solutions:
        encoder, folds = _tuned(pool, recipe.seed, observer)
    else:
        encoder, folds = Encoder(name), pool.folds(recipe.seed)
    recipe = recipe.model_copy(update={"encoder": name})
    observer.phase("Encoding examples", len(pool))
    dense = encoder.embed(pool.texts, observer)
    observer.phase("Fitting the label prior", len(folds) + 1)
    index = _fit(recipe, encoder, pool, dense, prior.DEFAULT_WEIGHTS)
    observer.advance(1)
    if not folds:
        return index, None

    names, queries, scores = _names(recipe, encoder, pool, index.lexicon), [], []
    for fold in folds:
        rows = np.delete(np.arange(len(pool)), fold.hidden)
        rest, own = index.vectors[rows], index.vectors[fold.inputs]
        members = members_for(pool).fit(rest, pool.y[rows], names, recipe.seed)
        queries.append(Vectors(index.lexicon.as_if_new(own.sparse, rest.sparse), own.dense))
        compared = index._compare(queries[-1], fold.hidden)
        scores.append(np.concatenate([members.scores(found.queries, found.nearest) for found in compared]))
        observer.advance(1)
    truth = pool.y[np.concatenate([fold.inputs for fold in folds])]
    index = replace(index, weights=prior.calibrate(np.concatenate(scores), truth))
    texts = np.array(pool.texts, object)
    inputs = [
        index._inputs(texts[fold.inputs], found, own_scores[found.rows])
        for fold, own, own_scores in zip(folds, queries, scores, strict=True)
        for found in index._compare(own, fold.hidden)
    ]
    return index, HeldOut(Inputs.concatenate(inputs), truth)
