"""Choose rows in ways that stay the same from run to run."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rdes.duplicates import normalise


def text_hash(text: str) -> int:
    """64 bits, the same for texts that differ only in case, punctuation or spacing."""
    return int.from_bytes(hashlib.sha256(normalise(text).encode("utf-8", "surrogatepass")).digest()[:8])


def held_out(texts: Sequence[str], share: float) -> np.ndarray:
    """Mark about `share` of the texts, each by its own hash: its side never changes as a file grows or is reordered."""
    return np.array([text_hash(text) < share * 2**64 for text in texts], dtype=bool)


def first_per_label(labels: Sequence[str], n: int) -> np.ndarray:
    """Mark the first `n` rows of each label."""
    seen: Counter[str] = Counter()
    keep = np.zeros(len(labels), dtype=bool)
    for row, label in enumerate(labels):
        seen[label] += 1
        keep[row] = seen[label] <= n
    return keep


def fingerprint(texts: Sequence[str], labels: Sequence[str]) -> str:
    """The sha256 of these rows in this order."""
    digest = hashlib.sha256()
    for row in zip(texts, labels, strict=True):
        digest.update(json.dumps(row).encode())
    return digest.hexdigest()
