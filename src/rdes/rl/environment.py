"""The MDP that every task and preset shares.

An episode adds one demonstration a step for one input, and a batch of episodes moves together. `Features` say what the
agent sees and a `Reward` what it earns; nothing else differs between classification, generation and the paper.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from rdes.retrieval.candidates import NONE, Candidates, HeldOut

STOP = NONE
"""The action that ends an episode before it has k demonstrations."""


@dataclass(frozen=True)
class State:
    """s = (x, E, ŷ, D) for each episode of a batch."""

    inputs: Any
    """The `Candidates` that the task's index gives."""
    chosen: np.ndarray
    """(n, steps): places in the candidate lists, and `STOP` from the step at which an episode stopped"""
    prediction: np.ndarray
    """(n,): the last predicted label, or `NONE`"""
    k: int

    @classmethod
    def start(cls, inputs: Candidates, k: int) -> State:
        return cls(inputs, np.zeros((len(inputs), 0), int), np.full(len(inputs), NONE), k)

    @classmethod
    def end(cls, inputs: Candidates, chosen: np.ndarray, k: int) -> State:
        return replace(cls.start(inputs, k), chosen=chosen)

    def after(self, actions: np.ndarray) -> State:
        return replace(self, chosen=np.column_stack([self.chosen, actions]))

    @property
    def step(self) -> int:
        return self.chosen.shape[1]

    @property
    def stopped(self) -> np.ndarray:
        return (self.chosen == STOP).any(1)

    @property
    def done(self) -> bool:
        return self.step == self.inputs.most_places(self.k) or bool(self.stopped.all())

    @cached_property
    def shown(self) -> np.ndarray:
        """(n, places): whether each candidate has been chosen"""
        return (self.chosen[:, :, None] == np.arange(self.inputs.rows.shape[1])).any(1)

    @property
    def unused(self) -> np.ndarray:
        """(n, places): the candidates that are left"""
        return (self.inputs.rows != NONE) & ~self.shown

    @cached_property
    def times_shown(self) -> np.ndarray:
        """(n, places): how many chosen demonstrations are of each candidate's group"""
        by_group = self.shown.reshape(len(self.inputs), -1, self.inputs.group_size).sum(2)
        return np.repeat(by_group, self.inputs.group_size, axis=1)

    @property
    def distinct_groups(self) -> np.ndarray:
        return ((self.times_shown > 0) & (self.inputs.rank_in_group == 0)).sum(1)

    @property
    def diversity(self) -> np.ndarray:
        """D = |L(E)| / k. Candidates without groups have none."""
        return np.zeros(len(self.inputs)) if self.inputs.groups is None else self.distinct_groups / self.k


@dataclass(frozen=True)
class Observation:
    """A state as the agents see it."""

    state: State
    state_features: np.ndarray
    """(n, d): φ(s)"""
    candidate_features: np.ndarray
    """(n, places, e)"""
    allowed: np.ndarray
    """(n, places): the candidates that may be chosen. With none, the only action is `STOP`."""


class Features(Protocol):
    """What an agent sees of one kind of task."""

    may_stop: bool
    """Whether an episode that has a demonstration may choose `STOP`."""

    @property
    def state_names(self) -> tuple[str, ...]: ...

    @property
    def candidate_names(self) -> tuple[str, ...]: ...

    def observe(self, state: State) -> Observation: ...

    def predict(self, state: State) -> np.ndarray:
        """ŷ for the demonstrations chosen so far."""

    def demonstrations(self, state: State) -> list[list[int]]:
        """The pool's rows that were chosen, in a prompt's order."""


class Reward(Protocol):
    adds_up: bool
    """Whether an episode's worth is the sum of its steps' rewards. If not, it is the last step's."""

    def __call__(self, state: State, truth: np.ndarray) -> np.ndarray:
        """The reward for the step that led to `state`, diversity aside."""


@dataclass(frozen=True)
class Rollout:
    """Arrays are (steps, episodes)."""

    observations: list[Observation]
    actions: np.ndarray
    accuracy: np.ndarray
    diversity_gain: np.ndarray

    def rewards(self, diversity_weight: float) -> np.ndarray:
        """R = accuracy + λ (D after - D before), the paper's Eq. 3."""
        return self.accuracy + diversity_weight * self.diversity_gain


@dataclass(frozen=True)
class Progress:
    """How far training has come."""

    episode: int
    episodes: int

    @property
    def share(self) -> float:
        return self.episode / self.episodes


class Actor(Protocol):
    def act(self, observation: Observation, progress: Progress | None = None) -> np.ndarray:
        """An allowed place or `STOP` for each input: the best, or while training, an exploring one."""


class Agent(Actor, Protocol):
    def learn(self, rollout: Rollout, diversity_weight: float, progress: Progress) -> dict[str, float]:
        """Update the policy, and return figures for the training curves."""

    def weights(self) -> dict[str, np.ndarray]: ...

    def load(self, weights: dict[str, np.ndarray]) -> None: ...


def choose(agent: Actor, features: Features, inputs: Candidates, k: int) -> State:
    """The state in which the policy's episodes end. It needs no true outputs."""
    state = State.start(inputs, k)
    while not state.done:
        if state.step:
            state = replace(state, prediction=features.predict(state))
        state = state.after(agent.act(features.observe(state)))
    return state


@dataclass(frozen=True)
class Environment:
    features: Features
    reward: Reward
    k: int

    def roll_out(self, agent: Actor, rows: HeldOut, progress: Progress | None = None) -> Rollout:
        """One episode for each of the rows."""
        state = State.start(rows.inputs, self.k)
        observations, accuracy, diversity_gain = [], [], []
        while not state.done:
            observations.append(self.features.observe(state))
            following = state.after(agent.act(observations[-1], progress))
            following = replace(following, prediction=self.features.predict(following))
            accuracy.append(self.reward(following, rows.truth))
            diversity_gain.append(following.diversity - state.diversity)
            state = following
        return Rollout(observations, state.chosen.T, np.array(accuracy, float), np.array(diversity_gain))

    def worth(self, agent: Actor, rows: HeldOut) -> np.ndarray:
        """What the agent's best episode earns on each row, diversity aside."""
        accuracy = self.roll_out(agent, rows).accuracy
        return accuracy.sum(0) if self.reward.adds_up else accuracy[-1]
