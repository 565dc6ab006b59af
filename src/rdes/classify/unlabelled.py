"""The texts without a label that a model keeps, so that it can learn from them again when its examples change."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from rdes.examples import Pool, example_id, wording_of
from rdes.progress import SILENT, Observer
from rdes.retrieval.index import Index
from rdes.retrieval.vectors import Vectors

log = logging.getLogger(__name__)

MOST_TEXTS = 20_000
MOST_GUESSES = 2**24
"""Texts times labels."""
MOST_CHARACTERS = 50_000_000


def new_rows(texts: Sequence[str], pool: Pool) -> list[int]:
    """The first row of each distinct text that is neither empty nor in the pool."""
    first: dict[str, int] = {}
    for row, text in enumerate(texts):
        if text and ((known := pool.row_of(text)) is None or pool[known].source == "description"):
            first.setdefault(example_id(text, pool.fold_case), row)
    return list(first.values())


def sample_of(texts: Sequence[str], pool: Pool, seed: int) -> list[str]:
    """The texts to keep: all the new ones, or as many as are worth their time and memory."""
    rows = np.random.default_rng(seed).permutation(new_rows(texts, pool)).astype(int)
    within = np.cumsum([len(texts[row]) for row in rows]) <= MOST_CHARACTERS
    kept = rows[within][: min(MOST_TEXTS, MOST_GUESSES // len(pool.labels))]
    if len(kept) < len(rows):
        log.info(f"A sample of {len(kept):,} of the {len(rows):,} unlabelled texts is used.")
    return [texts[row] for row in np.sort(kept)]


@dataclass(frozen=True)
class Unlabelled:
    texts: list[str] = field(default_factory=list)
    embeddings: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float16))
    """In half precision."""

    @classmethod
    def of(cls, texts: Sequence[str], index: Index, observer: Observer = SILENT) -> Unlabelled:
        if not texts:
            return cls()
        observer.phase("Encoding unlabelled texts", len(texts))
        return cls(list(texts), index.embed(texts, observer).astype(np.float16))

    def __len__(self) -> int:
        return len(self.texts)

    def vectors(self, index: Index) -> Vectors:
        """Their terms are left out where there are embeddings, since guessing then uses those alone."""
        terms = index.lexicon.transform([""] * len(self) if index.encoder.name else index.reader.contents(self.texts))
        return Vectors(terms, *index.encoder.split(self.embeddings.astype(np.float32)))

    def by_text(self) -> dict[str, np.ndarray]:
        return dict(zip(self.texts, self.embeddings, strict=True))

    def outside(self, pool: Pool) -> Unlabelled:
        """Without the texts that have become examples."""
        return self._where([pool.row_of(text) is None for text in self.texts])

    def without(self, wordings: Collection[str]) -> Unlabelled:
        return self._where([wording_of(text) not in wordings for text in self.texts])

    def _where(self, keep: list[bool]) -> Unlabelled:
        return Unlabelled(list(compress(self.texts, keep)), self.embeddings[np.array(keep, bool)])


NO_TEXTS = Unlabelled()
