"""Passages that most texts share, such as a disclaimer. They say nothing about any one text."""

import re
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from statistics import median

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff"
"""The scripts from Thai to Chinese, in which each character counts as a token."""
SHINGLE = 6  # tokens
SHORTEST_PASSAGE = 50  # characters
FEWEST_TEXTS = 4
FEWEST_OWN_WORDS = 2
"""Texts that say less than this beside what they share are a template with its blanks filled in, and stay whole."""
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
    def of(cls, texts: Sequence[str]) -> "Boilerplate":
        """The long passages that over half of the distinct `texts` have."""
        sample = _sample(texts)
        counts = Counter(shingle for text in sample for shingle in set(_shingles(text)))
        fewest = max(FEWEST_TEXTS, len(sample) // 2 + 1)
        common = {shingle: count for shingle, count in counts.items() if count >= fewest}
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


def _sample(texts: Sequence[str]) -> list[str]:
    """Distinct texts, evenly spread. Of a very long one, both ends."""
    distinct = list(dict.fromkeys(texts))
    affordable = SAMPLE_CHARACTERS * len(distinct) // max(1, sum(map(len, distinct)))
    size = min(len(distinct), SAMPLE_TEXTS, max(affordable, FEWEST_SAMPLED))
    half, spread = LONGEST_SAMPLED // 2, (distinct[i * len(distinct) // size] for i in range(size))
    return [text if len(text) <= LONGEST_SAMPLED else f"{text[:half]} {text[-half:]}" for text in spread]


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
