"""Texts as vectors: TF-IDF, and a sentence encoder's embedding."""

import math
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils import murmurhash3_32

from rdes.batching import batches
from rdes.boilerplate import UNSPACED
from rdes.examples import fold

_PUNCTUATION = "".join(f"\\{mark}" for mark in string.punctuation)
ANALYSERS: dict[str, dict[str, Any]] = {
    "word": {"token_pattern": rf"[^\s{_PUNCTUATION}{UNSPACED}]+|\S", "ngram_range": (1, 2)},
    "char": {"analyzer": "char_wb", "ngram_range": (2, 4)},
}
MOST_TERMS = 60_000
VOCABULARY_CHARACTERS = 3_000_000
"""Terms are counted in about this much of a pool, since each distinct one takes memory until the rare are dropped."""
SHORTEST_CUT = 2000
INDEXED_CHARACTERS = 50_000_000
"""Of a pool with more text than this, the longest texts are indexed by their beginnings."""
CHARACTERS_AT_ONCE = 2**18
ENCODER_SHARE = 0.7
SKETCH_SIZE = 32
COMMON_SHARE = 0.25
"""The few terms in more of the rows than this make most of a search's work, which goes faster in a dense array."""


def _vectorizer(analyser: str) -> TfidfVectorizer:
    options = ANALYSERS[analyser]
    return TfidfVectorizer(preprocessor=fold, sublinear_tf=True, dtype=np.float32, max_features=MOST_TERMS, **options)


@cache
def _analyse(analyser: str) -> Callable[[str], list[str]]:
    return _vectorizer(analyser).build_analyzer()


def _longest_within(texts: Sequence[str], characters: int) -> int:
    """The length to cut texts to, so that they have at most `characters` in all."""
    lengths = np.sort([len(text) for text in texts])
    shorter, as_long = np.cumsum(lengths) - lengths, np.arange(len(lengths), 0, -1)
    return int(((characters - shorter) // as_long).max())


class Lexicon:
    """TF-IDF by one or more analysers, side by side."""

    def __init__(self, terms: dict[str, list[str]], idf: dict[str, np.ndarray]) -> None:
        self.terms, self.idf = terms, idf
        self._edges = np.cumsum([0, *map(len, terms.values())])
        self._idf = np.concatenate(list(idf.values()), dtype=np.float32)
        self._columns = {
            analyser: {term: column for column, term in enumerate(terms[analyser], start)}
            for analyser, start in zip(terms, self._edges.tolist(), strict=False)
        }

    @classmethod
    def fit(cls, texts: Sequence[str], analysers: Sequence[str]) -> tuple[Lexicon, sp.csr_array]:
        """The lexicon of `texts`, and their rows."""
        longest = max(SHORTEST_CUT, _longest_within(texts, VOCABULARY_CHARACTERS))
        step = math.ceil(sum(min(len(text), longest) for text in texts) / VOCABULARY_CHARACTERS)
        sample = [text[:longest] for text in texts[:: max(1, step)]]
        terms, idf, parts = {}, {}, []
        for analyser in analysers:
            vectorizer = _vectorizer(analyser)
            parts.append(vectorizer.fit_transform(sample))
            terms[analyser], idf[analyser] = vectorizer.get_feature_names_out().tolist(), vectorizer.idf_
        lexicon = cls(terms, idf)
        if sample != list(texts):
            longest = _longest_within(texts, INDEXED_CHARACTERS)
            return lexicon, lexicon.transform([text[:longest] for text in texts])
        matrix = sp.csr_array(sp.hstack(parts))
        matrix.data /= np.float32(math.sqrt(len(parts)))
        return lexicon, matrix

    def transform(self, texts: Sequence[str]) -> sp.csr_array:
        """A row of unit length for each text, or of zeros if it has no known term."""
        parts = [self._transform(batch) for batch in batches(texts, len, CHARACTERS_AT_ONCE)] or [self._transform([])]
        return parts[0] if len(parts) == 1 else sp.vstack(parts, format="csr")

    def _transform(self, texts: Sequence[str]) -> sp.csr_array:
        """As the vectorizers would, without their checks, which take longer than the work for a single text."""
        found: list[int] = []
        starts = [0]
        for text in texts:
            for analyser, columns in self._columns.items():
                found += [column for column in map(columns.get, _analyse(analyser)(text)) if column is not None]
            starts.append(len(found))
        counts = np.ones(len(found), np.float32), np.array(found, np.int32), np.array(starts, np.int32)
        matrix = sp.csr_array(counts, (len(texts), len(self._idf)))
        matrix.sum_duplicates()
        matrix.data = (1 + np.log(matrix.data)) * self._idf[matrix.indices]
        return self._normalised(matrix)

    def stressing(self, matrix: sp.csr_array, texts: Sequence[str], excerpts: Sequence[str]) -> sp.csr_array:
        """The rows of `texts`, in which a long text's excerpt counts as much as the whole."""
        if excerpts == texts:
            return matrix
        own = [excerpt if excerpt != text else "" for text, excerpt in zip(texts, excerpts, strict=True)]
        return self._normalised(matrix + self.transform(own))

    def as_if_new(self, matrix: sp.csr_array, seen: np.ndarray) -> sp.csr_array:
        """Rows as a lexicon of the `seen` terms would give them. A term that only they have would dilute the others."""
        known = matrix.multiply(seen).tocsr()
        known.eliminate_zeros()
        return self._normalised(known)

    def _normalised(self, matrix: sp.csr_array) -> sp.csr_array:
        """Each analyser's part of a row gets an equal share of its unit length."""
        parts, rows = len(self.terms), np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        part = rows * parts + np.searchsorted(self._edges[1:], matrix.indices, side="right")
        matrix.data /= np.sqrt(parts * np.bincount(part, matrix.data**2))[part]
        return matrix

    @cached_property
    def projection(self) -> np.ndarray:
        """Random signs that shrink TF-IDF to `SKETCH_SIZE` numbers. They follow the term, so they outlast a refit."""
        hashes = np.array([murmurhash3_32(term, positive=True) for terms in self.terms.values() for term in terms])
        return ((2 * (hashes[:, None] >> np.arange(SKETCH_SIZE) & 1) - 1) / math.sqrt(SKETCH_SIZE)).astype(np.float32)


@dataclass(frozen=True)
class Vectors:
    sparse: sp.csr_array
    dense: np.ndarray
    detail: np.ndarray = None  # type: ignore[assignment]
    """What a `detailed` encoder adds, or else no columns. It plays no part in similarity."""

    def __post_init__(self) -> None:
        if self.detail is None:
            object.__setattr__(self, "detail", self.dense[:, :0])

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: np.ndarray | slice) -> Vectors:
        return Vectors(self.sparse[rows], self.dense[rows], self.detail[rows])

    @cached_property
    def _by_term(self) -> tuple[np.ndarray, np.ndarray, sp.csr_array]:
        """Each term's place among the common ones or -1, their weights in every row, and the others' postings."""
        postings = self.sparse.T.tocsr()
        counts = np.diff(postings.indptr)
        common = counts > COMMON_SHARE * len(self)
        weights = postings[common].toarray()
        postings.data[np.repeat(common, counts)] = 0
        postings.eliminate_zeros()
        return np.where(common, np.cumsum(common) - 1, -1), weights, postings

    def similarity_to(self, queries: Vectors) -> np.ndarray:
        """Cosines, shape (queries, self)."""
        (place, weights, postings), terms = self._by_term, queries.sparse
        lexical = np.empty((len(queries), len(self)), np.float32)
        for row, (start, stop) in enumerate(pairwise(terms.indptr)):
            own, own_weights = terms.indices[start:stop], terms.data[start:stop]
            is_common = place[own] >= 0
            lexical[row] = own_weights[is_common] @ weights[place[own[is_common]]]
            lexical[row] += postings[own].T @ own_weights
        if not self.dense.shape[1]:
            return lexical
        lexical *= 1 - ENCODER_SHARE
        lexical += (ENCODER_SHARE * queries.dense) @ self.dense.T
        return lexical

    def terms_outside(self, rows: np.ndarray) -> np.ndarray:
        """Which terms occur in a row other than `rows`. Shape (terms,)."""
        counts = np.zeros(self.sparse.shape[1], np.int32)
        np.add.at(counts, self.sparse.indices, np.int32(1))  # unlike `bincount`, it makes no copy
        return counts > np.bincount(self.sparse[rows].indices, minlength=len(counts))

    def lexical_part(self, similarity: np.ndarray, queries: Vectors, rows: np.ndarray) -> np.ndarray:
        """The TF-IDF cosine of each query with its one of `rows`, from their whole `similarity`."""
        if not self.dense.shape[1]:
            return similarity
        return (similarity - ENCODER_SHARE * (queries.dense * self.dense[rows]).sum(1)) / (1 - ENCODER_SHARE)

    @property
    def embeddings(self) -> np.ndarray:
        """As the encoder gave them."""
        return np.hstack([self.dense, self.detail]) if self.detail.shape[1] else self.dense

    def joined(self) -> sp.csr_array:
        return sp.hstack([self.sparse, sp.csr_array(self.dense)], format="csr")

    @property
    def meaning(self) -> np.ndarray | sp.csr_array:
        """The embedding, or TF-IDF where there is none."""
        return self.dense if self.dense.shape[1] else self.sparse
