"""Tabular Q-learning with ε-greedy exploration."""

from typing import NamedTuple

import numpy as np

from rdes.rl.environment import Observation, Progress, Rollout, State
from rdes.rl.schedules import anneal
from rdes.settings import Training

SIMILARITY_BINS = [0.5]
MARGIN_BINS = [0.03, 0.12]
PREDICTION_RANKS = 3
TRUST = 20
"""The number of visits at which a cell of the fine table takes a quarter of an update."""
NEARNESS = 0.5
"""An action must be worth this much more for each unit of similarity that it gives up."""


def _bins(k: int) -> tuple[int, ...]:
    return k, k, len(SIMILARITY_BINS) + 1, len(MARGIN_BINS) + 1, PREDICTION_RANKS


def discretise(state: State) -> np.ndarray:
    """A number for the step, distinct labels, binned top similarity and margin, and the last prediction's rank."""
    inputs = state.inputs
    closest = np.sort(inputs.by_group(inputs.similarity), axis=1)
    predicted = inputs.by_group(inputs.groups)[:, : PREDICTION_RANKS - 1] == state.prediction[:, None]
    parts = (
        np.full(len(closest), state.step),
        state.distinct_groups,
        np.digitize(closest[:, -1], SIMILARITY_BINS),
        np.digitize(closest[:, -1] - closest[:, -2:][:, 0], MARGIN_BINS),
        np.where(predicted.any(1), predicted.argmax(1), PREDICTION_RANKS - 1),
    )
    return np.ravel_multi_index(parts, _bins(state.k))


class Situation(NamedTuple):
    """Where a state's actions stand in the tables. It describes a batch, or without the first axis one episode."""

    fine_row: np.ndarray
    """(n,)"""
    coarse_cells: np.ndarray
    """(n, places)"""
    distance: np.ndarray
    """(n, places): the similarity of the nearest allowed candidate, less each one's; infinite where not allowed"""

    @classmethod
    def of(cls, observation: Observation) -> Situation:
        state = observation.state
        coarse_cells = (state.inputs.group_rank * state.k + state.step) * 2 + (state.times_shown == 0)
        similarity = np.where(observation.allowed, state.inputs.similarity.astype(float), -np.inf)
        return cls(discretise(state), coarse_cells, similarity.max(1, keepdims=True) - similarity)


class _Episode(NamedTuple):
    situations: list[Situation]
    actions: np.ndarray
    accuracy: np.ndarray
    diversity_gain: np.ndarray


class QAgent:
    """Chooses the nearest examples, except where Q(s, a), the sum of two tables, has learnt that another earns more.

    The fine table has a cell for each binned state and place. The coarse one, by step, label rank and whether the label
    is new, speaks for the cells that were seldom tried. An update moves their sum by exactly α times the TD error.
    Rewards count from their mean, since otherwise any action that was tried would beat those that were not.
    """

    def __init__(self, training: Training, k: int, places: int, seed: int) -> None:
        self.settings, self.discount = training.q, training.discount
        self.rng = np.random.default_rng(seed)
        self.nearness = np.array([NEARNESS])
        self.fine = np.zeros((int(np.prod(_bins(k))), places), np.float32)
        self.coarse = np.zeros(places * 2, np.float32)
        self.visits = np.zeros(self.fine.shape, np.int32)
        self.episodes: list[_Episode] = []

    def values(self, situation: Situation) -> np.ndarray:
        """Q(s, ·)"""
        places = situation.coarse_cells.shape[-1]
        return self.fine[situation.fine_row, :places] + self.coarse[situation.coarse_cells]

    def preferences(self, situation: Situation) -> np.ndarray:
        """The liking for the nearest stays out of the updates, so that it decides wherever the tables see no gain."""
        return self.values(situation) - self.nearness * situation.distance

    def act(self, observation: Observation, progress: Progress | None = None) -> np.ndarray:
        values = self.preferences(Situation.of(observation))
        if progress is not None:
            explores = self.rng.random(len(values)) < anneal(self.settings.epsilon, progress)
            values[explores] = self.rng.random(values[explores].shape)
        return np.where(observation.allowed, values, -np.inf).argmax(1)

    def update(self, situation: Situation, action: int, reward: float, best_next: float) -> float:
        """Q(s, a) ← Q(s, a) + α [r + γ max Q(s', ·) - Q(s, a)]. Returns the TD error."""
        error = reward + self.discount * best_next - float(self.values(situation)[action])
        visits = self.visits[situation.fine_row, action]
        fine_share = 0.5 * visits / (visits + TRUST)
        self.fine[situation.fine_row, action] += self.settings.learning_rate * error * fine_share
        self.coarse[situation.coarse_cells[action]] += self.settings.learning_rate * error * (1 - fine_share)
        return error

    def _remember(self, rollout: Rollout) -> None:
        steps = [Situation.of(observation) for observation in rollout.observations]
        np.add.at(self.visits, (np.array([step.fine_row for step in steps]), rollout.actions), 1)
        for i in range(rollout.actions.shape[1]):
            situations = [Situation(*(array[i] for array in step)) for step in steps]
            outcomes = rollout.actions[:, i], rollout.accuracy[:, i], rollout.diversity_gain[:, i]
            self.episodes.append(_Episode(situations, *outcomes))

    def learn(self, rollout: Rollout, diversity_weight: float, progress: Progress) -> dict[str, float]:
        """Replies cost far more than updates, so past episodes are replayed, under the present λ."""
        self._remember(rollout)
        rewards = [episode.accuracy + diversity_weight * episode.diversity_gain for episode in self.episodes]
        mean_reward, new = np.concatenate(rewards).mean(), rollout.actions.shape[1]
        replayed = self.rng.integers(len(self.episodes), size=new * (self.settings.replays - 1))
        errors = []
        for i in self.rng.permutation([*range(-new, 0), *replayed]):
            episode, best_next = self.episodes[i], 0.0
            for step, situation in reversed(list(enumerate(episode.situations))):
                reward = rewards[i][step] - mean_reward
                errors.append(self.update(situation, episode.actions[step], reward, best_next))
                best_next = float(self.values(situation)[self.preferences(situation).argmax()])
        return {"epsilon": anneal(self.settings.epsilon, progress), "td_error": float(np.abs(errors).mean())}

    def weights(self) -> dict[str, np.ndarray]:
        return {"fine": self.fine.copy(), "coarse": self.coarse.copy(), "nearness": self.nearness.copy()}

    def load(self, weights: dict[str, np.ndarray]) -> None:
        self.fine, self.coarse, self.nearness = (weights[name].copy() for name in ("fine", "coarse", "nearness"))
