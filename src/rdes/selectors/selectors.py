"""A selector gives each input its demonstrations: distinct rows of the pool, shape (n, k), in the prompt's order."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rdes.classify.index import LabelCandidates, LabelIndex
from rdes.rl.mdp import Agent, Preset, choose
from rdes.settings import Settings


@dataclass(frozen=True)
class Means:
    """What a selector may draw on."""

    index: LabelIndex
    settings: Settings
    preset: Preset
    agent: Agent | None
    curated: list[int]


Selector = Callable[[LabelCandidates, Means], np.ndarray]


def nothing(inputs: LabelCandidates, means: Means) -> np.ndarray:
    return np.zeros((len(inputs), 0), int)


def at_random(inputs: LabelCandidates, means: Means) -> np.ndarray:
    """The draw is seeded by the text, so it does not depend on what else is in the batch."""
    rows, k = len(means.index.pool), means.settings.k
    generators = (np.random.default_rng([means.settings.seed, zlib.crc32(text.encode())]) for text in inputs.texts)
    return np.array([generator.choice(rows, min(k, rows), replace=False) for generator in generators])


def nearest(inputs: LabelCandidates, means: Means) -> np.ndarray:
    return inputs.demonstrations(inputs.nearest(means.settings.k))


def curated(inputs: LabelCandidates, means: Means) -> np.ndarray:
    """The same rows for every input, or random ones if none were curated."""
    return np.tile(means.curated, (len(inputs), 1)) if means.curated else at_random(inputs, means)


def nearest_curated(inputs: LabelCandidates, means: Means) -> np.ndarray:
    if not means.curated:
        return at_random(inputs, means)
    rows = np.array(means.curated)
    similarity = means.index.index.vectors[rows].similarity_to(means.index.index.vectors_of(inputs.texts.tolist()))
    return rows[np.argsort(similarity, axis=1, kind="stable")[:, -means.settings.k :]]


def learned(inputs: LabelCandidates, means: Means) -> np.ndarray:
    """The policy's choice, or the nearest examples for a model that kept no policy."""
    if means.agent is None:
        return nearest(inputs, means)
    return inputs.demonstrations(choose(means.agent, means.preset, inputs, means.settings.k))
