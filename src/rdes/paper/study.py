"""What the baselines that learn can find out from the LLM about the pool."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rdes.classify.deciders import Answer, by_llm
from rdes.classify.index import LabelIndex
from rdes.duplicates import overlaps
from rdes.llm import Meter
from rdes.prompts.render import Prompt, Prompter
from rdes.prompts.strategies import standard
from rdes.settings import Settings

SAMPLES = 4
"""The answers that stand in for label probabilities where a back end has none."""

Case = tuple[int, Sequence[int]]
"""A row of the pool as the input, and the rows of its demonstrations."""


class Study:
    """Making one takes a call, to see whether the back end gives label probabilities."""

    def __init__(self, index: LabelIndex, prompter: Prompter, meter: Meter, settings: Settings) -> None:
        self.index, self.prompter, self.meter, self.settings = index, prompter, meter, settings
        self.rng = np.random.default_rng(settings.seed)
        (probe,) = meter.ask([self._prompt((0, []), exact=True).request])
        self.cost = 1 if probe.logprobs else SAMPLES
        """The calls that one row of `probabilities` takes."""

    @property
    def calls_left(self) -> int:
        return self.settings.training.budget - self.meter.usage.llm_calls

    def divide(self, scored: int, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Random rows to score on, and at most `most` others to choose from, none a near-duplicate of those."""
        pool = self.index.pool
        first, rest = np.split(self.rng.permutation(len(pool))[: scored + most], [min(scored, len(pool) // 2)])
        return first, rest[~overlaps(*([pool.inputs[row] for row in rows] for rows in (first, rest)))]

    def similarity(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        return self.index.index.vectors[others].similarity_to(self.index.index.vectors[rows])

    def _prompt(self, case: Case, exact: bool) -> Prompt:
        return self.prompter.prompt(self.index.pool.inputs[case[0]], case[1], exact=exact)

    def _answers(self, prompts: Sequence[Prompt]) -> list[Answer]:
        return by_llm(self.index.pool, prompts, partial(standard, meter=self.meter, settings=self.settings))

    def right(self, cases: Sequence[Case]) -> np.ndarray:
        """Whether the LLM gives each input its own label. A call each."""
        answers = self._answers([self._prompt(case, exact=False) for case in cases])
        return self.index.pool.y[[row for row, _ in cases]] == [answer.label for answer in answers]

    def probabilities(self, cases: Sequence[Case]) -> np.ndarray:
        """Shape (cases, labels). A reply without one of the pool's labels says nothing for any."""
        prompts = [self._prompt(case, exact=True) for case in cases]
        if self.cost > 1:
            seeds = self.rng.integers(2**31, size=SAMPLES).tolist()
            prompts = [replace(p, request=replace(p.request, temperature=1.0, seed=s)) for p in prompts for s in seeds]
        rows = np.array([answer.probabilities for answer in self._answers(prompts)])
        return rows.reshape(len(cases), self.cost, len(self.index.pool.labels)).mean(1)


Curator = Callable[[Study], list[int]]
"""Chooses rows of the pool for all inputs at once; none when the budget or the pool is too small."""
