"""Passages that most texts share, such as a disclaimer. They say nothing about any one text."""

import re
import string
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, groupby
from statistics import median

import numpy as np
from scipy.special import chdtrc

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff"
"""The scripts from Thai to Chinese, in which each character counts as a token."""
SHINGLE = 6  # tokens
SHORTEST_PASSAGE = 50  # characters
FEWEST_TEXTS = 4
FEWEST_OWN_WORDS = 2
"""Texts that say less than this beside what they share are a template with its blanks filled in, and stay whole."""
TELLING_SHARE, BY_CHANCE = 0.3, 0.001
"""A passage stays if the labels explain this share of where it occurs, with a p-value below that."""
SAMPLE_TEXTS = 1000
SAMPLE_CHARACTERS = 1_000_000
FEWEST_SAMPLED = 15
LONGEST_SAMPLED = 100_000

_TOKEN = re.compile(rf"[^\W{UNSPACED}]+|\S")
_SENTENCE_ENDS = ".!?。！？"

Shingle = tuple[str, ...]


def _tokens(text: str) -> list[str]:
    return [token.casefold() for token in _TOKEN.findall(text)]


def _shingles(text: str) -> list[Shingle]:
    """Shingle i starts at token i."""
    tokens = _tokens(text)
    return list(zip(*(tokens[offset:] for offset in range(SHINGLE)), strict=False))


def _runs(marks: Sequence[bool]) -> Iterator[tuple[int, int]]:
    """The first and last position of each run of True."""
    for marked, run in groupby(range(len(marks)), key=marks.__getitem__):
        if marked:
            positions = list(run)
            yield positions[0], positions[-1]


def _long_spans(text: str, runs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The characters that each run of shingles covers, if they are enough for a passage."""
    tokens = [match.span() for match in _TOKEN.finditer(text)] if runs else []
    spans = [(tokens[first][0], tokens[last + SHINGLE - 1][1]) for first, last in runs]
    return [(start, stop) for start, stop in spans if stop - start >= SHORTEST_PASSAGE]


@dataclass(frozen=True)
class Boilerplate:
    """Passages to ignore wherever they stand in a text, whatever their case and line breaks."""

    passages: tuple[str, ...] = ()

    @classmethod
    def of(cls, texts: Sequence[str], labels: Sequence[Hashable] = ()) -> Boilerplate:
        """The long passages that over half of the distinct `texts` have, unless they tell the `labels` apart."""
        rows = _sampled_rows(texts)
        sample = [_both_ends(texts[row]) for row in rows]
        counts = Counter(shingle for text in sample for shingle in set(_shingles(text)))
        fewest = max(FEWEST_TEXTS, len(sample) // 2 + 1)
        common = {shingle: count for shingle, count in counts.items() if count >= fewest}
        if labels and common:
            telling = _telling(list(common), sample, [labels[row] for row in rows])
            common = {shingle: count for shingle, count in common.items() if shingle not in telling}
        if not common:
            return cls()
        passages = {tuple(_tokens(passage)): passage for text in sample for passage in _passages(text, common)}
        found = cls(tuple(sorted(passages.values())))
        remainders = [rest for text in sample if (rest := found._cut(text)) != text]
        return found if remainders and _own_words(remainders) >= FEWEST_OWN_WORDS else cls()

    def strip(self, text: str) -> str:
        """The text without the passages. One that has nothing else stays whole."""
        return (self._cut(text) or text) if self.passages else text

    @cached_property
    def _known(self) -> set[Shingle]:
        return {shingle for passage in self.passages for shingle in _shingles(passage)}

    def _cut(self, text: str) -> str:
        spans = _long_spans(text, list(_runs([shingle in self._known for shingle in _shingles(text)])))
        if not spans:
            return text
        pieces, position = [], 0
        for start, stop in spans:
            ends_own_sentence = start > 0 and text[start] in _SENTENCE_ENDS and not text[start - 1].isspace()
            pieces.append(text[position : start + ends_own_sentence])
            position = stop
        pieces.append(text[position:])
        return " ".join(filter(None, (piece.strip(string.whitespace) for piece in pieces)))


def _sampled_rows(texts: Sequence[str]) -> list[int]:
    """Those of distinct texts, evenly spread."""
    row_of = {text: row for row, text in enumerate(texts)}
    rows, affordable = list(row_of.values()), SAMPLE_CHARACTERS * len(row_of) // max(1, sum(map(len, row_of)))
    size = min(len(rows), SAMPLE_TEXTS, max(affordable, FEWEST_SAMPLED))
    return [rows[i * len(rows) // size] for i in range(size)]


def _both_ends(text: str) -> str:
    half = LONGEST_SAMPLED // 2
    return text if len(text) <= LONGEST_SAMPLED else f"{text[:half]} {text[-half:]}"


def _telling(shingles: Sequence[Shingle], texts: Sequence[str], labels: Sequence[Hashable]) -> set[Shingle]:
    """Those that go with some labels and not with others, as a template for bug reports does."""
    has_shingle = np.array([[shingle in own for shingle in shingles] for own in map(set, map(_shingles, texts))])
    in_group = np.array([[label == group for label in labels] for group in dict.fromkeys(labels)], float)
    shares, sizes = has_shingle.mean(0), in_group.sum(1)
    between = sizes @ (in_group @ has_shingle / sizes[:, None] - shares) ** 2
    explained = between / np.maximum(len(texts) * shares * (1 - shares), 1e-9)
    p_values = chdtrc(max(1, len(sizes) - 1), len(texts) * explained)  # Pearson's chi-squared test
    return set(compress(shingles, (explained > TELLING_SHARE) & (p_values < BY_CHANCE)))


def _passages(text: str, common: dict[Shingle, int]) -> list[str]:
    """The text's long runs of common shingles.

    A run's ends are trimmed to where it is as common as further in. Otherwise a greeting that most texts open with
    would join the disclaimer before it.
    """
    counts, runs = [common.get(shingle, 0) for shingle in _shingles(text)], []
    for first, last in _runs([count > 0 for count in counts]):
        while first < last and counts[first] < median(counts[first : min(last + 1, first + 2 * SHINGLE)]):
            first += 1
        while first < last and counts[last] < median(counts[max(first, last + 1 - 2 * SHINGLE) : last + 1]):
            last -= 1
        runs.append((first, last))
    return [text[start:stop] for start, stop in _long_spans(text, runs)]


def _own_words(texts: Sequence[str]) -> float:
    """How many words a typical text has that are not in nearly all of the others. Numbers are not words."""
    words = [{token for token in _tokens(text) if token.isalpha()} for text in texts]
    counts = Counter(word for own in words for word in own)
    return median(sum(counts[word] < 0.9 * len(texts) for word in own) for own in words)
