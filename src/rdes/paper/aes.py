"""Active example selection (Zhang, Feng and Tan 2022): conservative Q-learning on logged random choices."""

import math

import numpy as np
from scipy.stats import entropy

from rdes.paper.study import Study

CHOOSING_SHARE = 0.25
"""Of the budget, for the candidates of the final, greedy episode."""
LOGGED_CANDIDATES = 3
MOST_CANDIDATES = 2000


def _features(study: Study, shown: list[list[int]], candidates: np.ndarray) -> np.ndarray:
    """Shape (episodes, candidates, 4): the step, and how sure the LLM is of each candidate after the ones shown."""
    cases = [(row, rows) for rows, own in zip(shown, candidates, strict=True) for row in own]
    said = np.sort(study.probabilities(cases))
    step = np.full(len(said), len(shown[0]) / study.settings.k)
    columns = np.column_stack([step, entropy(said, axis=1, base=said.shape[1]), said[:, -2:]])
    return columns.reshape(*candidates.shape, -1)


def _log(study: Study, scored: np.ndarray, rows: np.ndarray, episodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Features, and the rise in accuracy from taking the first candidate, by step and episode."""
    k = study.settings.k
    candidates = np.array([study.rng.choice(rows, (k, LOGGED_CANDIDATES), replace=False) for _ in range(episodes)])
    accuracy, features = [np.full(episodes, study.right([(row, []) for row in scored]).mean())], []
    for step in range(k):
        features.append(_features(study, candidates[:, :step, 0].tolist(), candidates[:, step]))
        right = study.right([(row, shown) for shown in candidates[:, : step + 1, 0] for row in scored])
        accuracy.append(right.reshape(episodes, -1).mean(1))
    return np.stack(features), np.diff(accuracy, axis=0)


def curate(study: Study) -> list[int]:
    from rdes.paper.conservative import conservative_q

    k, calls = study.settings.k, study.calls_left
    scored, rows = study.divide(max(1, math.isqrt(calls) // 2), MOST_CANDIDATES)
    width = min(int(CHOOSING_SHARE * calls) // (k * study.cost), len(rows) - k + 1)
    episode_calls = k * (len(scored) + LOGGED_CANDIDATES * study.cost)
    episodes = (calls - k * width * study.cost - len(scored)) // episode_calls
    if episodes < 1 or width < 2 or len(rows) < k * LOGGED_CANDIDATES:
        return []
    value = conservative_q(*_log(study, scored, rows, episodes), study.settings.seed)
    chosen: list[int] = []
    for _ in range(k):
        candidates = study.rng.choice(np.setdiff1d(rows, chosen), width, replace=False)
        chosen.append(int(candidates[value(_features(study, [chosen], candidates[None])).argmax()]))
    return chosen
