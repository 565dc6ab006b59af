"""Texts that go through the encoder once, however many runs need their vectors."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np
import scipy.sparse as sp

from rdes.estimators.model import TEXTS_AT_ONCE
from rdes.progress import SILENT, Observer
from rdes.retrieval.index import Index
from rdes.retrieval.vectors import Vectors


@dataclass(frozen=True)
class Chunk:
    """Some of the texts, with their vectors."""

    rows: slice
    texts: Sequence[str]
    vectors: Vectors
    seconds: float = 0.0
    """The time that encoding them took."""


def chunks_of(texts: Sequence[str], index: Index, vectors: Vectors | None = None) -> Iterator[Chunk]:
    """Encodes each chunk when it is reached, unless the `vectors` of all the texts are given."""
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        rows, began = slice(start, start + TEXTS_AT_ONCE), time.perf_counter()
        own = index.vectors_of(texts[rows]) if vectors is None else vectors[rows]
        yield Chunk(rows, texts[rows], own, time.perf_counter() - began)


class EncodedTexts:
    """Chunks that can be gone through again and again. Their vectors wait in `file`, so that memory holds one's."""

    def __init__(self, texts: Sequence[str], index: Index, file: IO[bytes], observer: Observer = SILENT) -> None:
        self.texts, self._file, self._terms = texts, file, index.vectors.sparse.shape[1]
        self._stored: list[tuple[int, slice, float]] = []
        observer.phase("Encoding texts", len(texts))
        for chunk in chunks_of(texts, index):
            self._stored.append((file.tell(), chunk.rows, chunk.seconds))
            sparse = chunk.vectors.sparse
            for array in (sparse.data, sparse.indices, sparse.indptr, chunk.vectors.dense, chunk.vectors.detail):
                np.save(file, array)
            observer.advance(len(chunk.texts))

    def __iter__(self) -> Iterator[Chunk]:
        for position, rows, seconds in self._stored:
            self._file.seek(position)
            data, indices, indptr, dense, detail = (np.load(self._file) for _ in range(5))
            sparse = sp.csr_array((data, indices, indptr), (len(dense), self._terms))
            yield Chunk(rows, self.texts[rows], Vectors(sparse, dense, detail), seconds)


@contextmanager
def encode(texts: Sequence[str], index: Index, observer: Observer = SILENT) -> Iterator[EncodedTexts]:
    """The vectors' file has no name, so nothing is left of it, even after a kill."""
    with tempfile.TemporaryFile() as file:
        yield EncodedTexts(texts, index, file, observer)
