"""Representative demonstration selection (Yang et al. 2023): two determinantal point processes."""

import math

import numpy as np
from sklearn.preprocessing import normalize

from rdes.paper.study import Study

MOST_CANDIDATES = 2000
JITTER = 1e-4
"""Added to a kernel's diagonal, so that more items can be chosen than it has dimensions."""


def most_diverse(kernel: np.ndarray, count: int) -> list[int]:
    """Greedy MAP inference: each item is the one that raises the determinant of those chosen most."""
    residual, chosen = kernel + np.diag(JITTER * (kernel.diagonal() + JITTER)), list[int]()
    for _ in range(count):
        gains = residual.diagonal().copy()
        gains[chosen] = -np.inf
        chosen.append(best := int(gains.argmax()))
        residual -= np.outer(residual[best], residual[best] / gains[best])
    return chosen


def curate(study: Study) -> list[int]:
    k, cases = study.settings.k, study.calls_left // study.cost
    scored, rows = study.divide(max(1, math.isqrt(cases)), MOST_CANDIDATES)
    survivors = min(cases // len(scored) - 1, len(rows))
    if survivors <= k:
        return []
    rows = rows[most_diverse(study.similarity(rows, rows).astype(float), survivors)]

    prompts: list[list[int]] = [[], *rows[:, None].tolist()]
    said = study.probabilities([(row, shown) for shown in prompts for row in scored])
    true = said.reshape(survivors + 1, len(scored), -1)[:, np.arange(len(scored)), study.index.pool.y[scored]]
    influence = true[1:] - true[0]
    quality = influence.mean(1)
    weighted = np.exp((quality - quality.max()) / (quality.std() or 1))[:, None] * normalize(influence)
    return rows[most_diverse(weighted @ weighted.T, k)][::-1].tolist()
