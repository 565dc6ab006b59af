"""Proximal policy optimisation: an actor that scores each candidate, and a critic that values the state."""

import numpy as np
import torch
from torch import Tensor

from rdes.rl.mdp import Observation, Rollout
from rdes.settings import Training

LINEAR_GAIN = 10.0
"""Scales the actor's linear path, so that Adam learns what holds everywhere sooner than the exceptions."""


def advantages(rewards: np.ndarray, values: np.ndarray, discount: float, gae_lambda: float) -> np.ndarray:
    """Generalised advantage estimates. Arrays are (steps, episodes), and the value after the last step is 0."""
    errors = rewards + discount * np.concatenate([values[1:], np.zeros_like(values[:1])]) - values
    for step in reversed(range(len(errors) - 1)):
        errors[step] += discount * gae_lambda * errors[step + 1]
    return errors


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip_coef: float) -> Tensor:
    """L_CLIP, to be maximised."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip_coef, 1 + clip_coef) * advantage).mean()


class PPOAgent:
    def __init__(self, training: Training, seed: int) -> None:
        self.settings, self.discount = training.ppo, training.discount
        self.generator = torch.Generator().manual_seed(seed)
        self.parameters: dict[str, Tensor] = {}
        self.optimiser: torch.optim.Optimizer | None = None

    def _build(self, observation: Observation) -> None:
        """Output layers start at zero, so the first policy is the preset's own preference."""
        state, own, hidden = observation.features.shape[-1], observation.candidates.shape[-1], self.settings.hidden
        for name, size in (("actor.state", state), ("actor.candidate", own), ("critic.state", state)):
            self.parameters[name] = torch.randn(size, hidden, generator=self.generator) / size**0.5
        for name in ("actor.bias", "actor.out", "critic.bias", "critic.out"):
            self.parameters[name] = torch.zeros(hidden)
        self.parameters |= {"actor.linear": torch.zeros(own), "critic.base": torch.zeros(1)}

    def _forward(self, features: Tensor, candidates: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
        """log π(· | s) and V(s)."""
        p = self.parameters
        hidden = ((features @ p["actor.state"] + p["actor.bias"])[:, None] + candidates @ p["actor.candidate"]).tanh()
        logits = start + hidden @ p["actor.out"] + LINEAR_GAIN * candidates @ p["actor.linear"]
        value = (features @ p["critic.state"] + p["critic.bias"]).tanh() @ p["critic.out"] + p["critic.base"]
        return logits.log_softmax(-1), value

    @staticmethod
    def _tensors(observations: list[Observation]) -> list[Tensor]:
        parts = [(o.features, o.candidates, np.where(o.state.allowed, o.preference, -1e9)) for o in observations]
        return [torch.from_numpy(np.concatenate(part, dtype=np.float32)) for part in zip(*parts, strict=True)]

    @torch.no_grad()
    def act(self, observation: Observation, episode: int | None = None) -> np.ndarray:
        if not self.parameters:
            self._build(observation)
        logprobs, _ = self._forward(*self._tensors([observation]))
        if episode is None:
            return logprobs.argmax(-1).numpy()
        return torch.multinomial(logprobs.exp(), 1, generator=self.generator)[:, 0].numpy()

    @torch.enable_grad()
    def learn(self, rollout: Rollout, diversity_weight: float, episode: int) -> dict[str, float]:
        settings = self.settings
        if self.optimiser is None:
            trained = [parameter.requires_grad_() for parameter in self.parameters.values()]
            self.optimiser = torch.optim.Adam(trained, settings.learning_rate)
        batch, actions = self._tensors(rollout.observations), torch.from_numpy(rollout.actions.reshape(-1, 1))
        with torch.no_grad():
            old_logprobs, old_values = self._forward(*batch)
        values = old_values.numpy().reshape(rollout.actions.shape)
        estimates = advantages(rollout.rewards(diversity_weight), values, self.discount, settings.gae_lambda)
        returns = torch.from_numpy(estimates + values).flatten().float()
        advantage = torch.from_numpy((estimates - estimates.mean(1, keepdims=True)) / (estimates.std() + 1e-3))

        for _ in range(settings.epochs):
            logprobs, value = self._forward(*batch)
            log_ratio = (logprobs - old_logprobs).gather(1, actions)[:, 0]
            surrogate = clipped_surrogate(log_ratio.exp(), advantage.flatten().float(), settings.clip_coef)
            value_loss = (value - returns).square().mean()
            entropy = -(logprobs.exp() * logprobs).sum(-1).mean()
            self.optimiser.zero_grad()
            (-surrogate + settings.value_coef * value_loss - settings.entropy_coef * entropy).backward()
            self.optimiser.step()

        figures = {
            "policy_loss": -surrogate,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": (log_ratio.exp() - 1 - log_ratio).mean(),
            "clip_fraction": ((log_ratio.exp() - 1).abs() > settings.clip_coef).float().mean(),
        }
        return {name: figure.item() for name, figure in figures.items()}

    def weights(self) -> dict[str, np.ndarray]:
        return {name: parameter.detach().numpy().copy() for name, parameter in self.parameters.items()}

    def load(self, weights: dict[str, np.ndarray]) -> None:
        self.parameters, self.optimiser = {name: torch.tensor(array) for name, array in weights.items()}, None
