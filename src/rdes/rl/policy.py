"""A policy as data: what is saved with a model, and what ships with the package."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rdes.classify.index import FEWEST_LABELS
from rdes.errors import InputError
from rdes.io.files import read_json
from rdes.rl.actor import LINEAR_GAIN, GreedyActor
from rdes.rl.environment import Actor, Agent, Features
from rdes.rl.label_features import WidthFeatures
from rdes.rl.part_features import PartFeatures
from rdes.settings import Settings

STARTS = Path(__file__).with_name("starts.json")
"""Policies that were trained on public benchmarks, by the benchmark's name."""

NamedWeights = Mapping[str, float]


def new_agent(settings: Settings, features: Features, group_size: int = 1) -> Agent:
    """Q-learning's tables need candidates that are grouped by label."""
    if settings.agent == "q":
        from rdes.rl.qlearning import QAgent

        return QAgent(settings.training, settings.k, settings.k * max(settings.k, FEWEST_LABELS), settings.seed)
    from rdes.rl.ppo import PPOAgent

    return PPOAgent(settings.training, settings.seed, may_stop=features.may_stop, group_size=group_size)


@dataclass(frozen=True)
class Policy:
    """An agent's weights, with the names of the features that they weigh."""

    weights: dict[str, np.ndarray]
    state_names: tuple[str, ...]
    candidate_names: tuple[str, ...]

    @classmethod
    def of(cls, agent: Agent, features: Features) -> Policy:
        return cls(agent.weights(), features.state_names, features.candidate_names)

    @classmethod
    def linear(
        cls, choosing: NamedWeights, stopping: NamedWeights, features: type[PartFeatures | WidthFeatures] = PartFeatures
    ) -> Policy:
        """A policy from the logit that a unit of each feature adds; 0 if it is not named."""
        state_names, candidate_names = features.state_names, features.candidate_names
        weights = {
            "actor.linear": np.array([choosing.get(name, 0) for name in candidate_names]) / LINEAR_GAIN,
            "actor.stop": np.array([stopping.get(name, 0) for name in state_names]) / LINEAR_GAIN,
            "actor.nearness": np.zeros(1),
        }
        return cls({name: array.astype(np.float32) for name, array in weights.items()}, state_names, candidate_names)

    def named_weights(self) -> dict[str, dict[str, float]]:
        """The arguments of `linear` that give this policy's linear paths."""
        choosing, stopping = ((LINEAR_GAIN * self.weights[name]).tolist() for name in ("actor.linear", "actor.stop"))
        return {
            "choosing": dict(zip(self.candidate_names, choosing, strict=True)),
            "stopping": dict(zip(self.state_names, stopping, strict=True)),
        }

    def _check(self, features: Features) -> None:
        if (self.state_names, self.candidate_names) != (features.state_names, features.candidate_names):
            raise InputError("This model's policy weighs features that this release of RDES lacks. Upgrade RDES.")

    def actor(self, settings: Settings, features: Features) -> Actor:
        """For selecting."""
        self._check(features)
        return self.agent(settings, features) if settings.agent == "q" else GreedyActor(self.weights, features.may_stop)

    def agent(self, settings: Settings, features: Features, group_size: int = 1) -> Agent:
        """For training."""
        self._check(features)
        agent = new_agent(settings, features, group_size)
        agent.load(self.weights)
        return agent


def nearest_policy() -> Policy:
    """Where a classifier's training starts: about the k nearest examples of the likelier labels."""
    return Policy.linear({"similarity": 2.0, "log_prior": 1.0}, {"beyond_usual_k": 2.0}, WidthFeatures)


def starting_policy(without: str | None = None) -> Policy:
    """The mean of the shipped policies, less the one that was trained on the benchmark `without`."""
    starts = [start for benchmark, start in read_json(STARTS).items() if benchmark != without]

    def mean(path: str) -> NamedWeights:
        return {name: float(np.mean([start[path][name] for start in starts])) for name in starts[0][path]}

    return Policy.linear(mean("choosing"), mean("stopping"))
