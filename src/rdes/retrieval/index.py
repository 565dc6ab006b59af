"""The pool's inputs made searchable. An index knows nothing of outputs or of the kind of task."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController

from rdes.boilerplate import Boilerplate
from rdes.progress import SILENT, Observer
from rdes.retrieval.candidates import Candidates, closest_in_groups
from rdes.retrieval.encoder import Encoder, encoder_for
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
    def of(cls, settings: Settings) -> "IndexConfig":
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
    boilerplate: Boilerplate
    """What no vector takes in."""

    @classmethod
    def build(
        cls, texts: Sequence[str], config: IndexConfig, observer: Observer = SILENT, encoder: Encoder | None = None
    ) -> "Index":
        """Index `texts`, with `encoder` if one is given and otherwise with the one that `config` asks for."""
        boilerplate = Boilerplate.of(texts)
        contents = [boilerplate.strip(text) for text in texts]
        encoder = encoder or Encoder.published(encoder_for(config.encoder, contents))
        lexicon, sparse = Lexicon.fit(contents, config.analysers)
        observer.phase("Encoding examples", len(texts))
        vectors = Vectors(sparse, encoder.embed(contents, observer))
        config = config.model_copy(update={"encoder": encoder.name})
        return cls(config, encoder, lexicon, list(texts), vectors, boilerplate)

    def with_texts(self, texts: Sequence[str]) -> "Index":
        """An index of `texts`. Only the new ones are encoded, and no term of a removed one stays."""
        boilerplate = Boilerplate.of(texts)
        contents = [boilerplate.strip(text) for text in texts]
        dense = dict(zip(map(self.without_boilerplate, self.texts), self.vectors.dense, strict=True))
        if new := [content for content in contents if content not in dense]:
            dense.update(zip(new, self.encoder.embed(new), strict=True))
        lexicon, sparse = Lexicon.fit(contents, self.config.analysers)
        vectors = Vectors(sparse, np.stack([dense[content] for content in contents]))
        return Index(self.config, self.encoder, lexicon, list(texts), vectors, boilerplate)

    def without_boilerplate(self, text: str) -> str:
        """The text without the long passages that most indexed texts share."""
        return self.boilerplate.strip(text)

    def vectors_of(self, texts: Sequence[str]) -> Vectors:
        """The vectors of any texts. This is the slow part of a search, so keep them if they are needed again."""
        contents = [self.without_boilerplate(text) for text in texts]
        return Vectors(self.lexicon.transform(contents), self.encoder.embed(contents))

    def compare(self, queries: Vectors, hidden: np.ndarray | None = None) -> Iterator[Comparison]:
        """A few queries at a time, so that memory does not grow with queries × texts. No query sees `hidden` rows."""
        size = max(1, SIMILARITIES_AT_ONCE // len(self.texts))
        for start in range(0, len(queries), size):
            some = queries if size >= len(queries) else queries[start : start + size]
            similarity = self.vectors.similarity_to(some)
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
