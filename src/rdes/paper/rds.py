"""Representative demonstration selection (Yang et al. 2023): two determinantal point processes."""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import normalize

from rdes.paper.curated import Curated
from rdes.paper.probing import PoolProber

MOST_CANDIDATES = 2000
JITTER = 1e-4
"""Added to a kernel's diagonal, so that more items can be chosen than it has dimensions."""


def most_diverse(kernel: np.ndarray, count: int) -> list[int]:
    """Greedy MAP inference: each item is the one that raises the determinant of those chosen most."""
    residual = kernel + np.diag(JITTER * (kernel.diagonal() + JITTER))
    chosen: list[int] = []
    for _ in range(count):
        gains = residual.diagonal().copy()
        gains[chosen] = -np.inf
        best = int(gains.argmax())
        chosen.append(best)
        residual -= np.outer(residual[best], residual[best] / gains[best])
    return chosen


def _influence(prober: PoolProber, rows: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """Shape (rows, scored): what each row, as the only demonstration, adds to the chance of the right answer."""
    demonstrations = [[], *([row] for row in rows.tolist())]
    expected = prober.expected_scores([(row, shown) for shown in demonstrations for row in scored])
    zero_shot, *one_shot = expected.reshape(len(demonstrations), len(scored))
    return np.array(one_shot) - zero_shot


@dataclass(frozen=True)
class RDS(Curated):
    """Shows every input the same k rows: varied in meaning, helpful, and helpful to different inputs."""

    def curate(self, prober: PoolProber) -> list[int]:
        k, cases = prober.settings.k, prober.calls_left // prober.cost
        scored, rows = prober.divide(max(1, math.isqrt(cases)), MOST_CANDIDATES)
        survivors = min(cases // max(1, len(scored)) - 1, len(rows))
        if survivors <= k:
            return []
        rows = rows[most_diverse(prober.similarity(rows, rows).astype(float), survivors)]

        influence = _influence(prober, rows, scored)
        quality = influence.mean(axis=1)
        weights = np.exp((quality - quality.max()) / (quality.std() or 1))
        weighted = weights[:, np.newaxis] * normalize(influence)
        best_first = rows[most_diverse(weighted @ weighted.T, k)]
        return best_first[::-1].tolist()
