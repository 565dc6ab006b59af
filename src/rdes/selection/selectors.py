"""A selector gives each input its demonstrations: distinct rows of the pool, shape (n, k), in the prompt's order."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rdes.retrieval.candidates import Inputs
from rdes.retrieval.pool import Pool
from rdes.rl.mdp import Agent, Preset, choose
from rdes.settings import Settings


@dataclass(frozen=True)
class Means:
    """What a selector may draw on."""

    pool: Pool
    settings: Settings
    preset: Preset
    agent: Agent | None


Selector = Callable[[Inputs, Means], np.ndarray]


def nothing(inputs: Inputs, means: Means) -> np.ndarray:
    return np.zeros((len(inputs), 0), int)


def at_random(inputs: Inputs, means: Means) -> np.ndarray:
    """The draw is seeded by the text, so it does not depend on what else is in the batch."""
    rows, k = len(means.pool), means.settings.k
    generators = (np.random.default_rng([means.settings.seed, zlib.crc32(text.encode())]) for text in inputs.texts)
    return np.array([generator.choice(rows, min(k, rows), replace=False) for generator in generators])


def nearest(inputs: Inputs, means: Means) -> np.ndarray:
    return inputs.demonstrations(inputs.nearest(means.settings.k))


def learned(inputs: Inputs, means: Means) -> np.ndarray:
    """The policy's choice, or the nearest examples for a model that kept no policy."""
    if means.agent is None:
        return nearest(inputs, means)
    return inputs.demonstrations(choose(means.agent, means.preset, inputs, means.settings.k))
