"""Find texts that are the same or nearly so, in linear time (MinHash with banding)."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rdes.batching import batches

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


def near_duplicate_groups(texts: Sequence[str], outputs: Sequence[str] | None = None) -> np.ndarray:
    """A group id for each text, counted from 0 in order of first appearance. Shape (n,).

    Two texts are linked when about 80% of their shingles are shared, whatever numbers they hold. A group is
    everything that such links connect.
    """
    distinct: dict[str, int] = {}
    rows = np.array([distinct.setdefault(_template(text), len(distinct)) for text in texts], dtype=np.int64)
    if not distinct:
        return rows
    portions = batches(list(distinct), lambda text: len(text) + SHINGLE, BATCH_CHARACTERS)
    signatures = np.concatenate([_signatures(portion) for portion in portions])
    left, right = _similar_pairs(signatures)
    links = coo_array((np.ones(len(left), dtype=bool), (left, right)), shape=(len(distinct), len(distinct)))
    return connected_components(links, directed=False)[1].astype(np.int64)[rows]


def overlaps(pool_texts: Sequence[str], texts: Sequence[str]) -> np.ndarray:
    """Which of `texts` are in one near-duplicate group with a pool text. Shape (len(texts),)."""
    groups = near_duplicate_groups([*pool_texts, *texts])
    return np.isin(groups[len(pool_texts) :], groups[: len(pool_texts)])


def _template(text: str) -> str:
    """Every number becomes 0, unless numbers are all that the text has."""
    text = normalise(text)
    folded = DIGITS.sub("0", text)
    return text if folded == "0" else folded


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
