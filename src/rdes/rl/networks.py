"""PPO's actor and critic."""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from rdes.rl.actor import actor_logits

BARRED = -1e9


def _random(inputs: int, outputs: int, generator: torch.Generator) -> nn.Parameter:
    return nn.Parameter(torch.randn(inputs, outputs, generator=generator) / inputs**0.5)


def _zeros(size: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(size))


class ActorNetwork(nn.Module):
    """Scores each candidate by its similarity, a linear path and a hidden layer, which may have no units.

    The last two start at zero, so the untrained policy chooses the nearest examples.
    """

    nearness: Tensor

    def __init__(self, state_size: int, candidate_size: int, hidden: int, generator: torch.Generator) -> None:
        super().__init__()
        self.state = _random(state_size, hidden, generator)
        self.candidate = _random(candidate_size, hidden, generator)
        self.bias, self.out = _zeros(hidden), _zeros(hidden)
        self.linear = _zeros(candidate_size)
        self.stop = _zeros(state_size)
        self.register_buffer("nearness", torch.tensor([10.0]))

    def forward(
        self, state: Tensor, candidates: Tensor, similarity: Tensor, allowed: Tensor, may_stop: Tensor
    ) -> Tensor:
        """log π(· | s), with a column for each place and a last one for stopping."""
        weights = dict(self.named_parameters(), nearness=self.nearness)
        logits, stop = actor_logits(weights, state, candidates, similarity, torch.tanh)
        which = logits.where(allowed, BARRED).log_softmax(-1)
        # Whether to stop is a choice of its own, so that it does not depend on how many candidates are alike.
        stop = stop.where(may_stop, BARRED).where(allowed.any(-1), -BARRED)[:, None]
        return torch.cat([logsigmoid(-stop) + which, logsigmoid(stop)], -1)


class CriticNetwork(nn.Module):
    """V(s)"""

    def __init__(self, state_size: int, hidden: int, generator: torch.Generator) -> None:
        super().__init__()
        self.state = _random(state_size, hidden, generator)
        self.bias, self.out, self.base = _zeros(hidden), _zeros(hidden), _zeros(1)

    def forward(self, state: Tensor) -> Tensor:
        return (state @ self.state + self.bias).tanh() @ self.out + self.base
