"""Selectors that follow a rule and learn nothing."""

import zlib
from dataclasses import dataclass

import numpy as np

from rdes.retrieval.candidates import Candidates
from rdes.selectors.base import SelectionContext, Selector


@dataclass(frozen=True)
class Nearest(Selector):
    """The k most similar examples, the closest last."""

    def select(self, inputs: Candidates, context: SelectionContext) -> list[list[int]]:
        return list(inputs.demonstrations(inputs.nearest(context.settings.k)).tolist())


@dataclass(frozen=True)
class Nothing(Selector):
    def select(self, inputs: Candidates, context: SelectionContext) -> list[list[int]]:
        return [[] for _ in inputs.texts]


@dataclass(frozen=True)
class AtRandom(Selector):
    """The draw is seeded by the text, so it does not depend on what else is in the batch."""

    def select(self, inputs: Candidates, context: SelectionContext) -> list[list[int]]:
        size, settings = len(context.index.pool), context.settings
        generators = (np.random.default_rng([settings.seed, zlib.crc32(text.encode())]) for text in inputs.texts)
        return [generator.choice(size, min(settings.k, size), replace=False).tolist() for generator in generators]
