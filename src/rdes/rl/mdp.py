"""The paper's MDP. An episode adds one demonstration a step for one input, and a batch of episodes moves together."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from rdes.classify.index import LabelCandidates
from rdes.retrieval.candidates import NONE
from rdes.settings import Annealing


def anneal(episode: int, schedule: Annealing) -> float:
    """λ(t), the paper's Eq. 4: favour varied labels early and accuracy late. Q-learning's ε decays the same way."""
    return schedule.low + (schedule.high - schedule.low) * math.exp(-schedule.rate * episode)


@dataclass(frozen=True)
class State:
    """s = (x, E, ŷ, D) for each episode of a batch."""

    inputs: LabelCandidates
    chosen: np.ndarray
    """(n, t) places in the candidate lists"""
    prediction: np.ndarray
    """(n,) the last predicted label, or `NONE`"""
    k: int

    @classmethod
    def start(cls, inputs: LabelCandidates, k: int) -> "State":
        return cls(inputs, np.zeros((len(inputs), 0), int), np.full(len(inputs), NONE), k)

    @classmethod
    def end(cls, inputs: LabelCandidates, chosen: np.ndarray, k: int) -> "State":
        return replace(cls.start(inputs, k), chosen=chosen)

    def after(self, actions: np.ndarray) -> "State":
        return replace(self, chosen=np.column_stack([self.chosen, actions]))

    @property
    def step(self) -> int:
        return self.chosen.shape[1]

    @property
    def done(self) -> bool:
        return self.step == self.inputs.most_places(self.k)

    @cached_property
    def times_shown(self) -> np.ndarray:
        """(n, places): how many chosen demonstrations have each candidate's label."""
        labels = self.inputs.groups
        return (labels[:, :, None] == np.take_along_axis(labels, self.chosen, 1)[:, None, :]).sum(2)

    @property
    def distinct_labels(self) -> np.ndarray:
        return (self.times_shown[:, :: self.k] > 0).sum(1)

    @property
    def diversity(self) -> np.ndarray:
        """D = |L(E)| / k"""
        return self.distinct_labels / self.k

    @property
    def allowed(self) -> np.ndarray:
        allowed = self.inputs.rows != NONE
        np.put_along_axis(allowed, self.chosen, False, 1)
        return allowed


@dataclass(frozen=True)
class Observation:
    """A state as the agents see it."""

    state: State
    features: np.ndarray
    """(n, d): φ(s)"""
    candidates: np.ndarray
    """(n, places, e): each action's own features"""
    preference: np.ndarray
    """(n, places): the logits of a policy that has learnt nothing"""


class Preset(Protocol):
    """What a preset hands to the environment."""

    def observe(self, state: State) -> Observation: ...

    def predict(self, state: State) -> np.ndarray:
        """ŷ for the demonstrations chosen so far."""

    def accuracy(self, state: State, truth: np.ndarray) -> np.ndarray:
        """The reward's first term, for the step that led to `state`."""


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


class Actor(Protocol):
    def act(self, observation: Observation, episode: int | None = None) -> np.ndarray:
        """An allowed place for each input: the best, or an exploring one in the training episode `episode`."""


class Agent(Actor, Protocol):
    def learn(self, rollout: Rollout, diversity_weight: float, episode: int) -> dict[str, float]:
        """Update the policy, and return figures for the training curves."""

    def weights(self) -> dict[str, np.ndarray]: ...

    def load(self, weights: dict[str, np.ndarray]) -> None: ...


def choose(agent: Actor, preset: Preset, inputs: LabelCandidates, k: int) -> np.ndarray:
    """The places that the policy picks. It needs no labels."""
    state = State.start(inputs, k)
    while not state.done:
        if state.step:
            state = replace(state, prediction=preset.predict(state))
        state = state.after(agent.act(preset.observe(state)))
    return state.chosen


def roll_out(
    agent: Agent, preset: Preset, inputs: LabelCandidates, truth: np.ndarray, k: int, episode: int | None = None
) -> Rollout:
    state = State.start(inputs, k)
    observations, accuracy, gain = [], [], []
    while not state.done:
        observations.append(preset.observe(state))
        following = state.after(agent.act(observations[-1], episode))
        following = replace(following, prediction=preset.predict(following))
        accuracy.append(preset.accuracy(following, truth))
        gain.append(following.diversity - state.diversity)
        state = following
    return Rollout(observations, state.chosen.T, np.array(accuracy, float), np.array(gain))
