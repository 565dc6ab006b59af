"""The logits of PPO's actor, and its best action. Selecting needs no more, and so does not wait for torch to load."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rdes.rl.environment import STOP, Observation, Progress

LINEAR_GAIN = 10.0
"""PPO's linear weights are scaled by this, so that Adam learns what holds everywhere sooner than the exceptions."""


def actor_logits(
    weights: Mapping[str, Any], state: Any, candidates: Any, similarity: Any, tanh: Callable[[Any], Any]
) -> tuple[Any, Any]:
    """Of each place, and of stopping, in NumPy or in torch. A linear policy has no hidden layer."""
    of_places = weights["nearness"] * similarity + LINEAR_GAIN * (candidates @ weights["linear"])
    if len(weights.get("out", ())):
        hidden = tanh((state @ weights["state"] + weights["bias"])[:, None] + candidates @ weights["candidate"])
        of_places = of_places + hidden @ weights["out"]
    return of_places, LINEAR_GAIN * (state @ weights["stop"])


@dataclass(frozen=True)
class GreedyActor:
    weights: Mapping[str, np.ndarray]
    """A PPO agent's."""
    may_stop: bool

    def act(self, observation: Observation, progress: Progress | None = None) -> np.ndarray:
        own = {name.removeprefix("actor."): array for name, array in self.weights.items() if "critic." not in name}
        seen = observation.state_features, observation.candidate_features, observation.state.inputs.similarity
        state, candidates, similarity = (array.astype(np.float32) for array in seen)
        of_places, of_stopping = actor_logits(own, state, candidates, similarity, np.tanh)
        stops = ~observation.allowed.any(1) | ((of_stopping > 0) & (self.may_stop and observation.state.step > 0))
        return np.where(stops, STOP, np.where(observation.allowed, of_places, -np.inf).argmax(1))
