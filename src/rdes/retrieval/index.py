"""The pool made searchable: from texts to their label prior and candidate lists."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rdes.data.terminal import one_line
from rdes.errors import InputError
from rdes.progress import SILENT, Observer
from rdes.retrieval import prior
from rdes.retrieval.candidates import Inputs, best_labels, closest_examples
from rdes.retrieval.pool import Pool
from rdes.retrieval.prior import Members
from rdes.retrieval.vectors import Lexicon, Vectors, embed, mostly_latin
from rdes.settings import DEFAULTS, Settings
from rdes.validation import Checked

log = logging.getLogger(__name__)

SIMILARITIES_AT_ONCE = 2**23


class Recipe(Checked):
    """All that an index depends on, besides its pool."""

    analysers: tuple[str, ...]
    encoder: str | None
    rank_by_prior: bool
    descriptions: dict[str, str]
    k: int
    seed: int

    @classmethod
    def of(cls, settings: Settings) -> "Recipe":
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
class Index:
    recipe: Recipe
    pool: Pool
    lexicon: Lexicon
    vectors: Vectors
    members: Members
    weights: np.ndarray

    def look_up(self, texts: Sequence[str]) -> Inputs:
        queries = Vectors(self.lexicon.transform(texts), embed(self.recipe.encoder, texts))
        return self._inputs(np.array(texts, object), queries)

    def ranked_by_similarity(self) -> "Index":
        """The same index with no help from the prior in its candidate lists."""
        return replace(self, recipe=self.recipe.model_copy(update={"rank_by_prior": False}))

    def with_pool(self, pool: Pool) -> "Index":
        """Nothing of a removed example stays, not even its terms. Only new texts go through the encoder."""
        dense = dict(zip(self.pool.texts, self.vectors.dense, strict=True))
        if new := [text for text in pool.texts if text not in dense]:
            dense.update(zip(new, embed(self.recipe.encoder, new), strict=True))
        return _fit(self.recipe, pool, np.stack([dense[text] for text in pool.texts]), self.weights)

    def _scored(
        self, queries: Vectors, hidden: np.ndarray | None
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
        """A few queries at a time: their similarity to each example and to each label, and the members' scores."""
        size = max(1, SIMILARITIES_AT_ONCE // len(self.pool))
        for rows in (slice(start, start + size) for start in range(0, len(queries), size)):
            some = queries if size >= len(queries) else queries[rows]
            similarity = self.vectors.similarity_to(some)
            if hidden is not None:
                similarity[:, hidden] = -np.inf
            nearest = np.maximum.reduceat(similarity, self.pool.bounds[:-1], axis=1)
            yield rows, similarity, nearest, self.members.scores(some, np.maximum(nearest, 0))

    def _inputs(self, texts: np.ndarray, queries: Vectors, hidden: np.ndarray | None = None) -> Inputs:
        k, parts = self.recipe.k, []
        for rows, similarity, nearest, scores in self._scored(queries, hidden):
            log_prior = prior.log_prior(scores, self.weights)
            ranking = np.where(np.isfinite(nearest), log_prior, -np.inf) if self.recipe.rank_by_prior else nearest
            candidates = closest_examples(similarity, self.pool.bounds, best_labels(ranking, k), k)
            parts.append(Inputs(texts[rows], log_prior, *candidates))
        return Inputs.concatenate(parts)


def _names(recipe: Recipe, pool: Pool, lexicon: Lexicon) -> Vectors:
    texts = recipe.label_texts(pool.labels)
    return Vectors(lexicon.transform(texts), embed(recipe.encoder, texts))


def _fit(recipe: Recipe, pool: Pool, dense: np.ndarray, weights: np.ndarray) -> Index:
    lexicon, sparse = Lexicon.fit(pool.texts, recipe.analysers)
    vectors = Vectors(sparse, dense)
    members = Members.fit(vectors, pool.y, _names(recipe, pool, lexicon), recipe.seed)
    return Index(recipe, pool, lexicon, vectors, members, weights)


def build_index(pool: Pool, recipe: Recipe, observer: Observer = SILENT) -> tuple[Index, HeldOut | None]:
    """The index of the whole pool, and its held-out rows unless it is too small to spare any."""
    if unknown := sorted(set(recipe.descriptions) - set(pool.labels)):
        raise InputError(f'There is a description of "{one_line(unknown[0])}", but no example has that label.')
    if recipe.encoder == DEFAULTS.encoder and not mostly_latin(pool.texts):
        log.warning(
            "The default encoder reads only the Latin script, so these texts are matched by their words and letters. "
            "The encoder sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 would match them by meaning too."
        )
        recipe = recipe.model_copy(update={"encoder": None})
    observer.phase("Encoding examples", len(pool))
    dense = embed(recipe.encoder, pool.texts, observer)
    folds = pool.folds(recipe.seed)
    observer.phase("Fitting the label prior", len(folds) + 1)
    index = _fit(recipe, pool, dense, prior.DEFAULT_WEIGHTS)
    observer.advance(1)
    if not folds:
        return index, None

    names, without, scores = _names(recipe, pool, index.lexicon), [], []
    for fold in folds:
        rest = np.delete(np.arange(len(pool)), fold)
        without.append(replace(index, members=Members.fit(index.vectors[rest], pool.y[rest], names, recipe.seed)))
        scores += [part for *_, part in without[-1]._scored(index.vectors[fold], fold)]
        observer.advance(1)
    truth = pool.y[np.concatenate(folds)]
    weights = prior.calibrate(np.concatenate(scores), truth)
    texts = np.array(pool.texts, object)
    inputs = [
        replace(partial, weights=weights)._inputs(texts[fold], index.vectors[fold], fold)
        for partial, fold in zip(without, folds, strict=True)
    ]
    return replace(index, weights=weights), HeldOut(Inputs.concatenate(inputs), truth)
