"""Active example selection (Zhang, Feng and Tan 2022): conservative Q-learning on logged random choices."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.stats import entropy

from rdes.paper.curated import Curated
from rdes.paper.probing import PoolProber

CHOOSING_SHARE = 0.25
"""Of the budget, for the candidates of the final, greedy episode."""
LOGGED_CANDIDATES = 3
MOST_CANDIDATES = 2000


def _features(prober: PoolProber, shown: list[list[int]], candidates: np.ndarray) -> np.ndarray:
    """Shape (episodes, candidates, 4): the step, and how sure the LLM is of each candidate after the ones shown."""
    cases = [(row, rows) for rows, on_offer in zip(shown, candidates, strict=True) for row in on_offer]
    ascending = np.sort(prober.probabilities(cases))
    step = np.full(len(cases), len(shown[0]) / prober.settings.k)
    doubt = entropy(ascending, axis=1, base=ascending.shape[1])
    two_likeliest = ascending[:, -2:]
    return np.column_stack([step, doubt, two_likeliest]).reshape(*candidates.shape, -1)


def _log(prober: PoolProber, scored: np.ndarray, rows: np.ndarray, episodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Features, and the rise in accuracy from taking the first candidate, by step and episode."""
    k = prober.settings.k
    candidates = np.array([prober.rng.choice(rows, (k, LOGGED_CANDIDATES), replace=False) for _ in range(episodes)])
    taken = candidates[:, :, 0]
    zero_shot = prober.scores([(row, []) for row in scored]).mean()
    accuracy, features = [np.full(episodes, zero_shot)], []
    for step in range(k):
        features.append(_features(prober, taken[:, :step].tolist(), candidates[:, step]))
        scores = prober.scores([(row, shown) for shown in taken[:, : step + 1] for row in scored])
        accuracy.append(scores.reshape(episodes, len(scored)).mean(axis=1))
    return np.stack(features), np.diff(accuracy, axis=0)


@dataclass(frozen=True)
class AES(Curated):
    """Shows every input the k rows that a learned value function picks, one after another."""

    def curate(self, prober: PoolProber) -> list[int]:
        from rdes.paper.conservative import conservative_q

        k, calls = prober.settings.k, prober.calls_left
        scored, rows = prober.divide(max(1, math.isqrt(calls) // 2), MOST_CANDIDATES)
        candidates_per_step = min(int(CHOOSING_SHARE * calls) // (k * prober.cost), len(rows) - k + 1)
        choosing_calls = k * candidates_per_step * prober.cost
        episode_calls = k * (len(scored) + LOGGED_CANDIDATES * prober.cost)
        episodes = (calls - choosing_calls - len(scored)) // episode_calls
        if episodes < 1 or candidates_per_step < 2 or len(rows) < k * LOGGED_CANDIDATES:
            return []
        features, rewards = _log(prober, scored, rows, episodes)
        value_of = conservative_q(features, rewards, prober.settings.seed)
        chosen: list[int] = []
        for _ in range(k):
            candidates = prober.rng.choice(np.setdiff1d(rows, chosen), candidates_per_step, replace=False)
            (values,) = value_of(_features(prober, [chosen], candidates[np.newaxis]))
            chosen.append(int(candidates[values.argmax()]))
        return chosen
