"""Tabular Q-learning with ε-greedy exploration."""

import numpy as np

from rdes.rl.mdp import Observation, Rollout, State, anneal
from rdes.settings import Training

SIMILARITY_BINS = [0.5]
MARGIN_BINS = [0.03, 0.12]
PREDICTION_RANKS = 3
TRUST = 20
"""The number of visits at which a cell of the fine table takes a quarter of an update."""


def discretise(state: State) -> np.ndarray:
    """A number for the step, distinct labels, binned top similarity and margin, and the last prediction's rank."""
    k = state.k
    closest = np.sort(state.inputs.similarity[:, ::k], axis=1)
    predicted = state.inputs.groups[:, ::k][:, : PREDICTION_RANKS - 1] == state.prediction[:, None]
    parts = (
        np.full(len(closest), state.step),
        state.distinct_labels,
        np.digitize(closest[:, -1], SIMILARITY_BINS),
        np.digitize(closest[:, -1] - closest[:, -2], MARGIN_BINS),
        np.where(predicted.any(1), predicted.argmax(1), PREDICTION_RANKS - 1),
    )
    return np.ravel_multi_index(parts, _bins(k))


def _bins(k: int) -> tuple[int, ...]:
    return k, k, len(SIMILARITY_BINS) + 1, len(MARGIN_BINS) + 1, PREDICTION_RANKS


class QAgent:
    """Q(s, a) is the sum of two tables, so that a thousand transitions can fill it.

    The fine one has a cell for each binned state and place. The coarse one, by step, label rank and whether the label
    is new, speaks for the cells that were seldom tried. An update moves their sum by exactly α times the TD error.
    """

    def __init__(self, training: Training, k: int, places: int, seed: int) -> None:
        self.settings, self.discount = training.q, training.discount
        self.rng = np.random.default_rng(seed)
        self.fine = np.zeros((int(np.prod(_bins(k))), places), np.float32)
        self.coarse = np.zeros(places * 2, np.float32)
        self.visits = np.zeros(self.fine.shape, np.int32)
        self.episodes: list[tuple[list[tuple[int, np.ndarray, np.ndarray]], np.ndarray, np.ndarray, np.ndarray]] = []

    @staticmethod
    def _coarse_cells(state: State) -> np.ndarray:
        label_rank = np.arange(state.times_shown.shape[1]) // state.k
        return (label_rank * state.k + state.step) * 2 + (state.times_shown == 0)

    def _values(self, rows: np.ndarray | int, cells: np.ndarray) -> np.ndarray:
        return self.fine[rows, : cells.shape[-1]] + self.coarse[cells]

    def act(self, observation: Observation, episode: int | None = None) -> np.ndarray:
        state = observation.state
        values = self._values(discretise(state), self._coarse_cells(state))
        values = values + 1e-6 * state.inputs.similarity.astype(float)  # ties go to the closest
        if episode is not None:
            explores = self.rng.random(len(values)) < anneal(episode, self.settings.epsilon)
            values[explores] = self.rng.random(values[explores].shape)
        return np.where(state.allowed, values, -np.inf).argmax(1)

    def update(self, row: int, cells: np.ndarray, action: int, reward: float, best_next: float) -> float:
        """Q(s, a) ← Q(s, a) + α [r + γ max Q(s', ·) - Q(s, a)]. Returns the TD error."""
        error = reward + self.discount * best_next - float(self._values(row, cells)[action])
        share = 0.5 * self.visits[row, action] / (self.visits[row, action] + TRUST)
        self.fine[row, action] += self.settings.learning_rate * error * share
        self.coarse[cells[action]] += self.settings.learning_rate * error * (1 - share)
        return error

    def learn(self, rollout: Rollout, diversity_weight: float, episode: int) -> dict[str, float]:
        """Replies cost far more than updates, so past episodes are replayed, under the present λ."""
        states = [observation.state for observation in rollout.observations]
        views = [(discretise(state), self._coarse_cells(state), state.allowed) for state in states]
        count = rollout.actions.shape[1]
        np.add.at(self.visits, (np.array([rows for rows, _, _ in views]), rollout.actions), 1)
        for i in range(count):
            path = [(rows[i], cells[i], allowed[i]) for rows, cells, allowed in views]
            self.episodes.append((path, rollout.actions[:, i], rollout.accuracy[:, i], rollout.diversity_gain[:, i]))

        errors = []
        replayed = self.rng.integers(len(self.episodes), size=count * (self.settings.replays - 1))
        for i in self.rng.permutation([*range(-count, 0), *replayed]):
            path, actions, accuracy, gain = self.episodes[i]
            best_next = 0.0
            for step, (row, cells, allowed) in reversed(list(enumerate(path))):
                reward = accuracy[step] + diversity_weight * gain[step]
                errors.append(self.update(row, cells, actions[step], reward, best_next))
                best_next = float(self._values(row, cells)[allowed].max())
        return {"epsilon": anneal(episode, self.settings.epsilon), "td_error": float(np.abs(errors).mean())}

    def weights(self) -> dict[str, np.ndarray]:
        return {"fine": self.fine.copy(), "coarse": self.coarse.copy()}

    def load(self, weights: dict[str, np.ndarray]) -> None:
        self.fine, self.coarse = weights["fine"].copy(), weights["coarse"].copy()
