"""Texts as vectors: TF-IDF, and a sentence encoder's embedding."""

import math
import string
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils import murmurhash3_32

from rdes.errors import InputError
from rdes.progress import SILENT, Observer

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff"  # Thai to Chinese: a token a character
_PUNCTUATION = "".join(f"\\{mark}" for mark in string.punctuation)
ANALYSERS: dict[str, dict[str, Any]] = {
    "word": {"token_pattern": rf"[^\s{_PUNCTUATION}{_UNSPACED}]+|\S", "ngram_range": (1, 2)},
    "char": {"analyzer": "char_wb", "ngram_range": (2, 4)},
}
MOST_TERMS = 60_000
ENCODER_SHARE = 0.7
SKETCH_SIZE = 32


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _vectorizer(analyser: str, **options: Any) -> TfidfVectorizer:
    return TfidfVectorizer(preprocessor=_fold, sublinear_tf=True, dtype=np.float32, **ANALYSERS[analyser], **options)


class Lexicon:
    """TF-IDF by one or more analysers, side by side."""

    def __init__(self, terms: dict[str, list[str]], idf: dict[str, np.ndarray]) -> None:
        self.terms, self.idf = terms, idf
        self._vectorizers = [_vectorizer(analyser, vocabulary=terms[analyser]) for analyser in terms]
        for vectorizer, analyser in zip(self._vectorizers, terms, strict=True):
            vectorizer.idf_ = idf[analyser]

    @classmethod
    def fit(cls, texts: Sequence[str], analysers: Sequence[str]) -> tuple["Lexicon", sp.csr_array]:
        fitted = {analyser: _vectorizer(analyser, max_features=MOST_TERMS) for analyser in analysers}
        matrix = cls._join([vectorizer.fit_transform(texts) for vectorizer in fitted.values()])
        terms = {analyser: vectorizer.get_feature_names_out().tolist() for analyser, vectorizer in fitted.items()}
        return cls(terms, {analyser: vectorizer.idf_ for analyser, vectorizer in fitted.items()}), matrix

    @staticmethod
    def _join(parts: list[sp.csr_matrix]) -> sp.csr_array:
        return sp.csr_array(sp.hstack(parts, format="csr")) * np.float32(1 / math.sqrt(len(parts)))

    def transform(self, texts: Sequence[str]) -> sp.csr_array:
        return self._join([vectorizer.transform(texts) for vectorizer in self._vectorizers])

    def as_if_new(self, matrix: sp.csr_array, rest: sp.csr_array) -> sp.csr_array:
        """Rows as a lexicon of the `rest` would give them. A term that only they have would dilute their others."""
        known = matrix.multiply(np.bincount(rest.indices, minlength=rest.shape[1]) > 0).tocsc()
        edges = np.cumsum([0, *map(len, self.terms.values())])
        return self._join([normalize(known[:, start:stop]) for start, stop in pairwise(edges)])

    @cached_property
    def projection(self) -> np.ndarray:
        """Random signs that shrink TF-IDF to `SKETCH_SIZE` numbers. They follow the term, so they outlast a refit."""
        hashes = np.array([murmurhash3_32(term, positive=True) for terms in self.terms.values() for term in terms])
        return ((2 * (hashes[:, None] >> np.arange(SKETCH_SIZE) & 1) - 1) / math.sqrt(SKETCH_SIZE)).astype(np.float32)


def mostly_latin(texts: Sequence[str]) -> bool:
    """At least half of the texts are at least half in Latin letters."""

    def latin(text: str) -> bool:
        return text.isascii() or sum(1 if letter < "\u0250" else -1 for letter in text if letter.isalpha()) >= 0

    return 2 * sum(map(latin, texts)) >= len(texts)


@lru_cache(maxsize=2)
def _load_encoder(name: str) -> Any:
    import transformers
    from sentence_transformers import SentenceTransformer

    transformers.logging.disable_progress_bar()
    try:
        return SentenceTransformer(name, trust_remote_code=False, model_kwargs={"use_safetensors": True})
    except (OSError, ValueError) as error:
        raise InputError(f'Cannot load the encoder "{name}": {str(error).splitlines()[0]}') from error


def embed(encoder: str | None, texts: Sequence[str], observer: Observer = SILENT) -> np.ndarray:
    """Unit vectors, shape (n, d); d is 0 without an encoder."""
    if encoder is None:
        return np.zeros((len(texts), 0), np.float32)
    model, parts = _load_encoder(encoder), []
    for start in range(0, len(texts), 4096):
        chunk = list(texts[start : start + 4096])
        parts.append(model.encode(chunk, batch_size=64, normalize_embeddings=True, show_progress_bar=False))
        observer.advance(len(chunk))
    return np.concatenate(parts).astype(np.float32)


@dataclass(frozen=True)
class Vectors:
    sparse: sp.csr_array
    dense: np.ndarray

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: np.ndarray | slice) -> "Vectors":
        return Vectors(self.sparse[rows], self.dense[rows])

    @cached_property
    def _postings(self) -> sp.csr_array:
        return self.sparse.T.tocsr()

    def similarity_to(self, queries: "Vectors") -> np.ndarray:
        """Cosines, shape (queries, self)."""
        lexical = (queries.sparse @ self._postings).toarray()
        if not self.dense.shape[1]:
            return lexical
        lexical *= 1 - ENCODER_SHARE
        lexical += (ENCODER_SHARE * queries.dense) @ self.dense.T
        return lexical

    def joined(self) -> sp.csr_array:
        return sp.hstack([self.sparse, sp.csr_array(self.dense)], format="csr")

    @property
    def meaning(self) -> np.ndarray | sp.csr_array:
        """The embedding, or TF-IDF where there is none."""
        return self.dense if self.dense.shape[1] else self.sparse
