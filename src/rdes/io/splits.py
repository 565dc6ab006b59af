"""Choose rows in ways that stay the same from run to run."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rdes.duplicates import inseparable_groups, normalise, templates


def text_hash(text: str) -> int:
    """64 bits, the same for texts that differ only in case, punctuation or spacing."""
    return int.from_bytes(hashlib.sha256(normalise(text).encode("utf-8", "surrogatepass")).digest()[:8])


def held_out(texts: Sequence[str], share: float, outputs: Sequence[str] | None = None) -> np.ndarray:
    """Mark about `share` of the texts, so that copies, and near-duplicates with one output, are on one side.

    A group's side follows the hash of its first row's template. So rows keep their side as a file grows, unless a new
    row joins two groups. A template that comes again with another output is another text, with a hash of its own.
    """
    first_output: dict[str, str] = {}
    keys = []
    for template, output in zip(templates(texts), [""] * len(texts) if outputs is None else outputs, strict=True):
        keys.append(template if first_output.setdefault(template, output) == output else template + output)
    _, first_rows, groups = np.unique(inseparable_groups(texts, outputs), return_index=True, return_inverse=True)
    return np.array([text_hash(keys[row]) < share * 2**64 for row in first_rows], dtype=bool)[groups]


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
