"""The parts of an output, and a prediction of those that an input needs.

An output's parts are its words that are not copied from the input, and each pair of them in sequence. In
`get_weather(location="Paris")` they are get_weather, location, and the pairs that say in which order those come.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from rdes.prompts.text import WORD

COPIED_SHARE = 0.8
"""A word counts as copied only if the input has it this often. A key such as "city" is in some inputs by chance."""
RIDGE = 0.15
BASE_LIKENESS = 0.1
"""Added to the kernel, where it serves as an intercept."""


@dataclass(frozen=True)
class Parts:
    """The parts of every output in a pool."""

    matrix: sp.csr_array
    """(rows, parts): 1 where an output has a part"""
    words: list[str | None]
    """The word that each part is; None for a pair."""
    patterns: np.ndarray
    """(rows,): equal for outputs that differ only in what they copy"""
    copied: list[frozenset[str]]
    """The words, in lower case, that each output copies from its input."""

    @classmethod
    def of(cls, inputs: Sequence[str], outputs: Sequence[str]) -> Parts:
        copied = _copied_words(inputs, outputs)
        columns: dict[str | tuple[str, str], int] = {}
        pattern_ids: dict[tuple[str, ...], int] = {}
        indices, starts, patterns = [], [0], []
        for output, its_copies in zip(outputs, copied, strict=True):
            pattern = tuple(word for word in WORD.findall(output) if word.casefold() not in its_copies)
            parts = dict.fromkeys([*pattern, *pairwise(("", *pattern, ""))])
            indices += [columns.setdefault(part, len(columns)) for part in parts]
            starts.append(len(indices))
            patterns.append(pattern_ids.setdefault(pattern, len(pattern_ids)))
        matrix = sp.csr_array((np.ones(len(indices), np.float32), indices, starts), (len(outputs), len(columns)))
        words = [part if isinstance(part, str) else None for part in columns]
        return cls(matrix, words, np.array(patterns), copied)


def _copied_words(inputs: Sequence[str], outputs: Sequence[str]) -> list[frozenset[str]]:
    written: Counter[str] = Counter()
    repeated: Counter[str] = Counter()
    shared = []
    for text, output in zip(inputs, outputs, strict=True):
        words = set(WORD.findall(output.casefold()))
        shared.append(words.intersection(WORD.findall(text.casefold())))
        written.update(words)
        repeated.update(shared[-1])
    copies = {word for word, count in repeated.items() if count >= COPIED_SHARE * written[word]}
    return [frozenset(words & copies) for words in shared]


def ridge_weights(among_neighbours: np.ndarray, to_neighbours: np.ndarray) -> np.ndarray:
    """Kernel ridge regression on an input's neighbours: the weights that rebuild the input from them.

    The same weights on the neighbours' parts predict the input's. Unlike a vote, they let one neighbour cancel what
    another has too much of. On the benchmarks' pools this is as accurate as a regression on every row, and it needs
    no fitting and no memory.
    """
    kernel = among_neighbours + BASE_LIKENESS + RIDGE * np.eye(len(to_neighbours), dtype=np.float32)
    return np.linalg.solve(kernel, to_neighbours + BASE_LIKENESS)
