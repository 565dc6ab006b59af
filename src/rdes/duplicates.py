"""Find texts that are the same or nearly so, in linear time (MinHash with banding)."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rdes.batching import batches
from rdes.boilerplate import Boilerplate
from rdes.examples import wording_of

SHINGLE = 5  # characters
JACCARD = 0.8
BANDS, BAND_SIZE = 32, 8  # a pair at the threshold shares a band 99.7% of the time, and one at 0.5 does 12%
BATCH_CHARACTERS = 2**17
BATCH_PAIRS = 2**13
DIGITS = re.compile(r"\d+")


class _Meaningful(dict[int, int | None]):
    """A `str.translate` table that keeps letters, marks, digits, emoji and currency signs. It fills as it is used."""

    def __missing__(self, code: int) -> int | None:
        category = unicodedata.category(chr(code))
        variation_selector = 0xFE00 <= code <= 0xFE0F
        self[code] = code if (category[0] in "LMN" or category in ("So", "Sc")) and not variation_selector else None
        return self[code]


_MEANINGFUL = _Meaningful()


def normalise(text: str) -> str:
    """The text without case, punctuation or spacing. One that has nothing else, such as ":-)", keeps its signs."""
    folded = unicodedata.normalize("NFKC", text.replace("´", "'")).casefold()  # NFKC would make that accent a mark
    return folded.translate(_MEANINGFUL) or "".join(folded.split())


def templates(texts: Sequence[str]) -> list[str]:
    """Each text normalised, without what most of them share, and with 0 for every number unless that is all it has."""
    boilerplate = Boilerplate.of(texts)
    normalised = (normalise(boilerplate.strip(text)) for text in texts)
    return [text if text.isdecimal() else DIGITS.sub("0", text) for text in normalised]


def near_duplicate_groups(texts: Sequence[str], outputs: Sequence[str] | None = None) -> np.ndarray:
    """A group id for each text, counted from 0 in order of first appearance. Shape (n,).

    Two texts are linked when about 80% of the shingles of their `templates` are shared. Where `outputs` are given,
    they must also have the same output: what little sets them apart is then what matters. A group is everything that
    such links connect.
    """
    if not texts:
        return np.zeros(0, np.int64)
    own_templates = templates(texts)
    output_ids = np.zeros(len(texts), np.int64) if outputs is None else _numbered(outputs)
    rows = _numbered(zip(own_templates, output_ids.tolist(), strict=True))
    _, distinct = np.unique(rows, return_index=True)
    portions = batches([own_templates[row] for row in distinct], lambda text: len(text) + SHINGLE, BATCH_CHARACTERS)
    signatures = np.concatenate([_signatures(portion) for portion in portions])
    signatures ^= (_mix(output_ids[distinct, None].astype(np.uint64)) >> np.uint64(32)).astype(np.uint32)
    left, right = _similar_pairs(signatures)
    return _components(left, right, len(distinct))[rows]


def inseparable_groups(texts: Sequence[str], outputs: Sequence[str] | None = None) -> np.ndarray:
    """`near_duplicate_groups`, joined wherever they hold copies of one text, even with different outputs."""
    groups, copies = near_duplicate_groups(texts, outputs), _numbered(map(wording_of, texts))
    _, first_copies = np.unique(copies, return_index=True)
    return _components(groups, groups[first_copies[copies]], len(texts))[groups]


def overlaps(
    pool_texts: Sequence[str],
    texts: Sequence[str],
    pool_outputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
) -> np.ndarray:
    """Which of `texts` are a copy or a near-duplicate of a pool text. Shape (len(texts),).

    With the outputs of both, a near-duplicate that has another output does not count.
    """
    all_outputs = None if pool_outputs is None or outputs is None else [*pool_outputs, *outputs]
    groups = inseparable_groups([*pool_texts, *texts], all_outputs)
    return np.isin(groups[len(pool_texts) :], groups[: len(pool_texts)])


def _numbered(values: Iterable[Hashable]) -> np.ndarray:
    """Equal values get equal numbers, counted from 0 in order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)


def _components(left: np.ndarray, right: np.ndarray, nodes: int) -> np.ndarray:
    links = coo_array((np.ones(len(left), dtype=bool), (left, right)), shape=(nodes, nodes))
    return connected_components(links, directed=False)[1].astype(np.int64)


def _mix(values: np.ndarray) -> np.ndarray:
    """Scramble 64-bit integers, the same way on every machine and with every version of NumPy."""
    for _ in range(2):
        values = (values ^ (values >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return values


def _signatures(texts: list[str]) -> np.ndarray:
    """Each text's smallest shingle under each hash function. Shape (n, BANDS * BAND_SIZE)."""
    gap = " " * (SHINGLE - 1)  # with padding, a change at either end counts as much as one in the middle
    joined = (gap + gap.join(texts) + gap).encode("utf-32-le", "surrogatepass")
    codes = np.frombuffer(joined, dtype="<u4").astype(np.uint64)
    shingles = np.zeros(len(codes) - len(gap), dtype=np.uint64)
    for offset in range(SHINGLE):
        shingles = _mix(shingles + codes[offset : offset + len(shingles)])
    hashes = (shingles >> np.uint64(32)).astype(np.uint32)
    starts = np.cumsum([0, *(len(text) + len(gap) for text in texts[:-1])])
    multipliers = (_mix(np.arange(1, BANDS * BAND_SIZE + 1, dtype=np.uint64)) >> np.uint64(32)).astype(np.uint32) | 1
    return np.stack([np.minimum.reduceat(hashes * multiplier, starts) for multiplier in multipliers], axis=1)


def _similar_pairs(signatures: np.ndarray) -> np.ndarray:
    """Pairs of rows that share a band and agree on most of their signature. Shape (2, pairs).

    Within a bucket, a row is compared with the first and the previous one only, so a huge bucket stays cheap.
    """
    count = len(signatures)
    candidates = []
    for band in np.split(signatures, BANDS, axis=1):
        keys = np.zeros(count, dtype=np.uint64)
        for column in band.T:
            keys = _mix(keys + column)
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        later = np.flatnonzero(keys[1:] == keys[:-1]) + 1
        for partner in (later - 1, np.searchsorted(keys, keys[later])):
            candidates.append(order[partner] * count + order[later])
    pairs = np.stack(np.divmod(np.unique(np.concatenate(candidates)), count))
    batches = np.array_split(pairs, pairs.shape[1] // BATCH_PAIRS + 1, axis=1)
    agreement = np.concatenate([(signatures[left] == signatures[right]).mean(axis=1) for left, right in batches])
    return pairs[:, agreement >= JACCARD]
