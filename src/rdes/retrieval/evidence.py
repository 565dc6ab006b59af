"""How much a passage says for each label: by its words, which costs little, and by its meaning."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.preprocessing import normalize

from rdes.boilerplate import UNSPACED
from rdes.examples import fold
from rdes.retrieval.encoder import Encoder
from rdes.retrieval.passages import size_of

STEM = 6  # letters
NAME_WEIGHT = 2
"""A word of a label's name or description counts as if this many of its examples had it."""
DOUBT = 2
"""As if this many more examples had each word, which keeps a word that was seen once from counting for much."""
FUNCTION_WORD = 0.2
"""What a word such as "my" counts for. Any text has many, and a small pool ties some to a label by chance."""
SHORT_PASSAGE = 40
"""Evidence is per byte, as if each passage had this many more."""
ROUNDS = 3
SHARPNESS = 20.0

_WORD = re.compile(rf"([^\W\d_{UNSPACED}]+)|(?=([{UNSPACED}]{{2}}))")


def _stems(text: str) -> set[str]:
    """In the scripts that have no spaces, each pair of characters counts as a word."""
    return {(word or pair)[:STEM] for word, pair in _WORD.findall(fold(text))}


@dataclass(frozen=True)
class Labelling:
    """The labels that a pool's rows have, whether one each or several."""

    matrix: sp.csr_array
    """(rows, labels): 1 where a row has a label"""
    names: Sequence[str]
    """Each label's name in words, with its description."""

    @property
    def by_row(self) -> list[frozenset[int]]:
        columns = self.matrix.indices.tolist()
        return [frozenset(columns[start:stop]) for start, stop in pairwise(self.matrix.indptr)]


class WordEvidence:
    """A word speaks for a label if many of that label's examples have it and few others do."""

    def __init__(self, texts: Sequence[str], labelling: Labelling) -> None:
        self.labels = labelling.matrix
        stems = [_stems(text) for text in (*texts, *labelling.names)]
        self.column = {stem: column for column, stem in enumerate(sorted(set().union(*stems)))}
        has_word = self._has_word(stems)
        self.in_example, in_name = has_word[: len(texts)], has_word[len(texts) :]
        self.by_label = sp.csr_array(self.in_example.T @ self.labels + NAME_WEIGHT * in_name.T)
        self.examples_with = self.in_example.sum(0) + NAME_WEIGHT * in_name.sum(0)
        self.examples_of = self.labels.sum(0)
        self.worth = np.array([FUNCTION_WORD if stem in ENGLISH_STOP_WORDS else 1 for stem in self.column])

    def _has_word(self, stems: Sequence[set[str]]) -> sp.csr_array:
        columns = [sorted(self.column[stem] for stem in own if stem in self.column) for own in stems]
        starts = np.cumsum([0, *map(len, columns)])
        indices = np.array([column for own in columns for column in own], np.int64)
        return sp.csr_array((np.ones(len(indices), np.float32), indices, starts), (len(stems), len(self.column)))

    def of(self, passages: Sequence[str], own_row: int | None) -> np.ndarray:
        """Shape (passages, labels). An example is left out of the counts for its own passages, as a new text is."""
        has_word = self._has_word([_stems(passage) for passage in passages])
        words, places = np.unique(has_word.indices, return_inverse=True)
        by_label, examples_with = self.by_label[words].toarray(), self.examples_with[words, None]
        examples_of, examples = self.examples_of, self.labels.shape[0]
        if own_row is not None:
            own_words = np.isin(words, self.in_example[[own_row]].indices)[:, None]
            own_labels = self.labels[[own_row]].toarray()[0]
            by_label, examples_with = by_label - own_words * own_labels, examples_with - own_words
            examples_of = examples_of - own_labels
        beyond_chance = np.maximum(by_label - examples_with * examples_of / examples, 0)
        weights = (
            self.worth[words, None] * beyond_chance**2 / (examples_with + DOUBT) / np.maximum(examples_of, NAME_WEIGHT)
        )
        totals = sp.csr_array((has_word.data, places, has_word.indptr), (len(passages), len(words))) @ weights
        return totals / (np.array([size_of(passage) for passage in passages])[:, None] + SHORT_PASSAGE)


@dataclass(frozen=True)
class Anchors:
    """What passages are compared with, as an encoder's embeddings."""

    examples: np.ndarray
    """(examples, dimensions): a short example's own, and a long one's most telling passages"""
    names: np.ndarray
    """(labels, dimensions)"""
    background: np.ndarray
    """(dimensions,): the mean of the long examples' passages; zeros if there are none"""

    @classmethod
    def of(cls, encoder: Encoder, examples: Sequence[Sequence[str]], labelling: Labelling) -> Anchors:
        """Each example is given as passages. The best for its own labels stand for it.

        At first only the labels' names can tell which those are. Each round then adds what the other examples chose.
        """
        sizes = np.array([len(passages) for passages in examples])
        vectors = encoder.embed([passage for passages in examples for passage in passages])
        of_long = vectors[np.repeat(sizes > 1, sizes)]
        background = of_long.mean(0) if len(of_long) else np.zeros(vectors.shape[1], np.float32)
        names, labels = encoder.embed(labelling.names), labelling.matrix
        by_example = np.split(vectors, np.cumsum(sizes)[:-1])
        chosen = np.zeros((len(sizes), len(background)), np.float32)
        for _ in range(ROUNDS if len(of_long) else 1):
            sums = labels @ (labels.T @ chosen + NAME_WEIGHT * names) - labels.sum(1)[:, None] * chosen
            directions = normalize(sums) - background
            weights = (
                softmax(SHARPNESS * own @ direction) for own, direction in zip(by_example, directions, strict=True)
            )
            chosen = np.stack([weight @ own for weight, own in zip(weights, by_example, strict=True)])
        return cls(chosen.astype(np.float32), names, background)


class MeaningEvidence:
    """A passage speaks for a label if it is closer to that label's anchors than to the background."""

    def __init__(self, encoder: Encoder, anchors: Anchors, labels: sp.csr_array) -> None:
        self.encoder, self.anchors, self.labels = encoder, anchors, labels
        self.sums = labels.T @ anchors.examples + NAME_WEIGHT * anchors.names

    def of(self, passages: Sequence[str], own_row: int | None) -> np.ndarray:
        """Shape (passages, labels). An example is left out of the sums for its own passages, as a new text is."""
        sums = self.sums
        if own_row is not None:
            sums = sums - self.labels[[own_row]].toarray().T * self.anchors.examples[own_row]
        directions = sums / np.linalg.norm(sums, axis=1, keepdims=True) - self.anchors.background
        return np.asarray(self.encoder.embed(passages) @ directions.T)
