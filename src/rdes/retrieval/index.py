"""The pool's inputs made searchable. An index knows nothing of the kind of task."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from threadpoolctl import ThreadpoolController

from rdes.progress import SILENT, Observer
from rdes.retrieval import sketch
from rdes.retrieval.candidates import Candidates, closest_in_groups
from rdes.retrieval.choice import Choice
from rdes.retrieval.encoder import Encoder
from rdes.retrieval.evidence import Labelling
from rdes.retrieval.reading import Corpus, Reader
from rdes.retrieval.sketch import Sketch
from rdes.retrieval.vectors import Lexicon, Vectors
from rdes.settings import Settings
from rdes.validation import Checked

SIMILARITIES_AT_ONCE = 2**23
_THREAD_POOLS = ThreadpoolController()
_LIMITING = threading.Lock()
"""The limit holds for the whole process, so two that overlapped would leave it in force."""


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy's threads would go on spinning after a product, and slow the next call of the encoder several times."""
    with _LIMITING, _THREAD_POOLS.limit(limits=1, user_api="blas"):
        yield


class IndexConfig(Checked):
    """How texts become vectors."""

    analysers: tuple[str, ...]
    encoder: str | None

    @classmethod
    def of(cls, settings: Settings) -> IndexConfig:
        """The paper's preset matches by words alone."""
        if settings.preset == "paper":
            return cls(analysers=("word",), encoder=None)
        return cls(analysers=("word", "char"), encoder=settings.encoder)


@dataclass(frozen=True)
class Comparison:
    """Some of the queries, set beside every indexed text."""

    rows: slice
    """Which of the queries these are."""
    queries: Vectors
    similarity: np.ndarray
    """(queries, indexed texts); -inf for a hidden one"""


@dataclass(frozen=True)
class Index:
    """Texts with their vectors, and the means to give new texts theirs."""

    config: IndexConfig
    encoder: Encoder
    lexicon: Lexicon
    texts: list[str]
    vectors: Vectors
    reader: Reader
    note: str = ""
    """Why this encoder was chosen, if others were tried."""

    @classmethod
    def of(cls, choice: Choice, observer: Observer = SILENT) -> Index:
        """Only the texts that the choice has no embedding for are encoded."""
        corpus, encoder, dense = choice.corpus, choice.encoder, choice.embedded
        excerpts = corpus.excerpts(range(len(corpus.texts)), observer)
        new = [row for row, content in enumerate(corpus.contents) if content not in dense]
        observer.phase("Encoding examples", len(new))
        embeddings = encoder.embed([excerpts[row] for row in new], observer) if new else np.zeros((0, 0))
        if dense:
            dense = dense | dict(zip((corpus.contents[row] for row in new), embeddings, strict=True))
            embeddings = np.stack([dense[content] for content in corpus.contents])
        config = IndexConfig(analysers=tuple(corpus.lexicon.terms), encoder=encoder.name)
        vectors = Vectors(corpus.lexicon.stressing(corpus.whole, corpus.contents, excerpts), *encoder.split(embeddings))
        return cls(config, encoder, corpus.lexicon, corpus.texts, vectors, corpus.reader, choice.note)

    def corpus_of(self, texts: Sequence[str], labelling: Labelling | None = None) -> Corpus:
        """Other examples, read in this index's way."""
        corpus = Corpus.of(texts, self.config.analysers, labelling if self.reader.excerpts else None)
        return corpus.scouted_by(self.reader.scout)

    def with_corpus(self, corpus: Corpus, at_hand: Mapping[str, np.ndarray] | None = None) -> Index:
        """An index of other examples. No term of a removed one stays.

        Only texts that are neither in this index nor among the embeddings `at_hand` are encoded.
        """
        known = {text: at_hand[text].astype(np.float32) for text in corpus.texts if at_hand and text in at_hand}
        known |= dict(zip(self.texts, self.vectors.embeddings, strict=True))
        embedded = dict(zip(self.reader.contents(list(known)), known.values(), strict=True))
        return Index.of(Choice(corpus, self.encoder, embedded, self.note))

    def embed(self, texts: Sequence[str], observer: Observer = SILENT) -> np.ndarray:
        """The embeddings that `vectors_of` would give."""
        return self.encoder.embed(self.reader.for_encoder(self.reader.contents(texts)), observer)

    def vectors_of(self, texts: Sequence[str], embeddings: np.ndarray | None = None) -> Vectors:
        """The vectors of any texts. Encoding is the slow part of a search, so give `embeddings` that are at hand."""
        contents = self.reader.contents(texts)
        excerpts = self.reader.for_encoder(contents)
        sparse = self.lexicon.stressing(self.lexicon.transform(contents), contents, excerpts)
        return Vectors(sparse, *self.encoder.split(self.encoder.embed(excerpts) if embeddings is None else embeddings))

    def as_if_new(self, rows: np.ndarray, hidden: np.ndarray) -> Vectors:
        """The vectors of some of the `hidden` rows, without the terms that only hidden rows have."""
        own = self.vectors[rows]
        return replace(own, sparse=self.lexicon.as_if_new(own.sparse, self.vectors.terms_outside(hidden)))

    @cached_property
    def _searched(self) -> Vectors | Sketch:
        is_large = len(self.texts) > sketch.LARGE_POOL and self.vectors.dense.shape[1]
        return Sketch.of(self.vectors) if is_large else self.vectors

    def compare(self, queries: Vectors, hidden: np.ndarray | None = None) -> Iterator[Comparison]:
        """A few queries at a time, so that memory does not grow with queries × texts. No query sees `hidden` rows."""
        size = max(1, SIMILARITIES_AT_ONCE // len(self.texts))
        for start in range(0, len(queries), size):
            some = queries if size >= len(queries) else queries[start : start + size]
            similarity = self._searched.similarity_to(some)
            if hidden is not None:
                similarity[:, hidden] = -np.inf
            yield Comparison(slice(start, start + size), some, similarity)

    def look_up(
        self, texts: Sequence[str], places: int, vectors: Vectors | None = None, hidden: np.ndarray | None = None
    ) -> Candidates:
        """Plain lists of each text's `places` closest rows. `vectors` are `vectors_of(texts)`, if those are at hand."""
        queries = self.vectors_of(texts) if vectors is None else vectors
        objects, bounds, parts = np.array(texts, object), np.array([0, len(self.texts)]), []
        with one_blas_thread():
            for found in self.compare(queries, hidden):
                one_group = np.zeros((len(found.queries), 1), int)
                rows, similarity = closest_in_groups(found.similarity, bounds, one_group, places)
                parts.append(Candidates(objects[found.rows], rows, similarity, None))
        return Candidates.concatenate(parts)
