"""Conservative Q-learning, offline."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

HIDDEN = 16
LEARNING_RATE = 0.003
UPDATES = 600
TARGET_EVERY = 30
CONSERVATISM = 0.1


@torch.enable_grad()
def conservative_q(features: np.ndarray, rewards: np.ndarray, seed: int) -> Callable[[np.ndarray], np.ndarray]:
    """The value of candidates, from their features. Arrays are by step, episode and candidate.

    The first candidate is the one that was taken, and valuing another above it is penalised.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        layers = nn.Linear(features.shape[-1], HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU()
        network = nn.Sequential(*layers, nn.Linear(HIDDEN, 1), nn.Flatten(-2))
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    seen, earned = torch.tensor(features).float(), torch.tensor(rewards).float()
    for update in range(UPDATES):
        values = network(seen)
        if update % TARGET_EVERY == 0:
            best_next = values[1:].detach().amax(-1)
            after_last_step = torch.zeros_like(earned[:1])
            targets = earned + torch.cat([best_next, after_last_step])
        taken = values[..., 0]
        td_loss = (taken - targets).square().mean()
        penalty = (values.logsumexp(-1) - taken).mean()
        optimiser.zero_grad()
        (td_loss + CONSERVATISM * penalty).backward()
        optimiser.step()
    return lambda candidates: network(torch.tensor(candidates).float()).detach().numpy()
