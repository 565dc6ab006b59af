"""Proximal policy optimisation."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rdes.rl.actor import GreedyActor
from rdes.rl.environment import STOP, Observation, Progress, Rollout
from rdes.rl.networks import ActorNetwork, CriticNetwork
from rdes.settings import Training

LEAST_SPREAD = 0.05
"""Added to a group's spread of rewards, so that episodes which hardly differ teach little."""


def generalised_advantages(rewards: np.ndarray, values: np.ndarray, discount: float, gae_lambda: float) -> np.ndarray:
    """GAE. Arrays are (steps, episodes), and the value after the last step is 0."""
    next_values = np.concatenate([values[1:], np.zeros_like(values[:1])])
    advantages = rewards + discount * next_values - values
    for step in reversed(range(len(advantages) - 1)):
        advantages[step] += discount * gae_lambda * advantages[step + 1]
    return advantages


def group_advantages(returns: np.ndarray, group_size: int) -> np.ndarray:
    """Each episode against the others of its input, which are next to it. One whose return is NaN teaches nothing.

    Inputs differ far more in how hard they are than prompts do in how good, and this takes that difference out.
    """
    groups = np.ma.masked_invalid(returns.reshape(-1, group_size))
    advantages = (groups - groups.mean(1, keepdims=True)) / (groups.std(1, keepdims=True) + LEAST_SPREAD)
    return advantages.filled(0).ravel()


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip_coef: float) -> Tensor:
    """L_CLIP, to be maximised."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip_coef, 1 + clip_coef) * advantage).mean()


class _Batch(NamedTuple):
    """The actor's arguments."""

    state: Tensor
    candidates: Tensor
    similarity: Tensor
    allowed: Tensor
    may_stop: Tensor


class PPOAgent:
    """With a `group_size` above 1, episodes of one input are compared with each other, and no critic is needed."""

    def __init__(self, training: Training, seed: int, *, may_stop: bool = False, group_size: int = 1) -> None:
        self.settings, self.discount = training.ppo, training.discount
        self.may_stop, self.group_size = may_stop, group_size
        self.generator = torch.Generator().manual_seed(seed)
        self.networks = nn.ModuleDict()
        self.optimiser: torch.optim.Optimizer | None = None

    def _build(self, state_size: int, candidate_size: int, hidden: int) -> None:
        self.networks["actor"] = ActorNetwork(state_size, candidate_size, hidden, self.generator)
        self.networks["critic"] = CriticNetwork(state_size, hidden, self.generator)
        self.optimiser = None

    def _batch(self, observations: list[Observation]) -> _Batch:
        def joined(arrays: list[np.ndarray], dtype: type = np.float32) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays, dtype=dtype))

        return _Batch(
            joined([seen.state_features for seen in observations]),
            joined([seen.candidate_features for seen in observations]),
            joined([seen.state.inputs.similarity for seen in observations]),
            joined([seen.allowed for seen in observations], bool),
            joined([np.full(len(seen.allowed), self.may_stop and seen.state.step > 0) for seen in observations], bool),
        )

    @torch.no_grad()
    def act(self, observation: Observation, progress: Progress | None = None) -> np.ndarray:
        if not self.networks:
            sizes = observation.state_features.shape[-1], observation.candidate_features.shape[-1]
            self._build(*sizes, self.settings.hidden)
        if progress is None:
            return GreedyActor(self.weights(), self.may_stop).act(observation)
        logprobs = self.networks["actor"](*self._batch([observation]))
        places = torch.multinomial(logprobs.exp(), 1, generator=self.generator)[:, 0].numpy()
        return np.where(places == logprobs.shape[1] - 1, STOP, places)

    def _targets(self, rewards: np.ndarray, states: Tensor) -> tuple[Tensor, Tensor | None]:
        """Each step's advantage, and the return that the critic should learn, if there is one."""
        if self.group_size > 1:
            advantages = np.tile(group_advantages(rewards.sum(0), self.group_size), len(rewards))
            return torch.from_numpy(advantages).float(), None
        values = self.networks["critic"](states).numpy().reshape(rewards.shape)
        estimates = generalised_advantages(rewards, values, self.discount, self.settings.gae_lambda)
        advantages = (estimates - estimates.mean(1, keepdims=True)) / (estimates.std() + 1e-3)
        return torch.from_numpy(advantages).flatten().float(), torch.from_numpy(estimates + values).flatten().float()

    @torch.enable_grad()
    def learn(self, rollout: Rollout, diversity_weight: float, progress: Progress) -> dict[str, float]:
        settings, actor, critic = self.settings, self.networks["actor"], self.networks["critic"]
        self.optimiser = self.optimiser or torch.optim.Adam(self.networks.parameters(), settings.learning_rate)
        if self.group_size > 1:  # a few noisy batches refine a good start, and the last of them must not undo it
            self.optimiser.param_groups[0]["lr"] = settings.learning_rate * (1 - progress.share)
        batch = self._batch(rollout.observations)
        taken = torch.arange(rollout.actions.size), torch.from_numpy(rollout.actions.ravel())  # STOP is the last column
        with torch.no_grad():
            old_logprobs = actor(*batch)[taken]
            advantages, returns = self._targets(rollout.rewards(diversity_weight), batch.state)

        for _ in range(settings.epochs):
            logprobs = actor(*batch)
            log_ratio = logprobs[taken] - old_logprobs
            policy_loss = -clipped_surrogate(log_ratio.exp(), advantages, settings.clip_coef)
            value_loss = torch.zeros(()) if returns is None else (critic(batch.state) - returns).square().mean()
            entropy = -(logprobs.exp() * logprobs).sum(-1).mean()
            self.optimiser.zero_grad()
            (policy_loss + settings.value_coef * value_loss - settings.entropy_coef * entropy).backward()
            self.optimiser.step()

        figures = {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": (log_ratio.exp() - 1 - log_ratio).mean(),
            "clip_fraction": ((log_ratio.exp() - 1).abs() > settings.clip_coef).float().mean(),
        }
        return {name: figure.item() for name, figure in figures.items()}

    def weights(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy().copy() for name, tensor in self.networks.state_dict().items()}

    def load(self, weights: dict[str, np.ndarray]) -> None:
        """Weights that are left out stay as they start, so a linear policy needs only its linear ones."""
        self._build(len(weights["actor.stop"]), len(weights["actor.linear"]), len(weights.get("actor.out", ())))
        given = {name: torch.tensor(array) for name, array in weights.items()}
        self.networks.load_state_dict(self.networks.state_dict() | given)
