"""What the baselines that learn can find out from the LLM about the pool."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rdes.duplicates import overlaps
from rdes.kinds.base import Reading
from rdes.llm import ChoiceRequest, Request
from rdes.paper.forms import answer_in, with_form
from rdes.prompts.prompt import Prompt
from rdes.selectors.base import SelectionContext

SAMPLES = 4
"""The sampled answers that stand in for probabilities, for written outputs and where a back end has none."""

Case = tuple[int, Sequence[int]]
"""A row of the pool as the input, and the rows of its demonstrations."""


class PoolProber:
    """Tries the LLM on rows of the pool. For labels, making one takes a call, to see whether they come with scores."""

    def __init__(self, context: SelectionContext) -> None:
        self.context, self.pool, self.settings = context, context.index.pool, context.settings
        self.rng = np.random.default_rng(self.settings.seed)
        self.classifies = self.settings.task == "classify"
        has_scores = self.classifies and context.meter.ask([self._exact_request(self._prompt((0, [])))])[0].logprobs
        self.cost = 1 if has_scores else SAMPLES
        """The calls that one case of `probabilities` or `expected_scores` takes."""

    @property
    def calls_left(self) -> int:
        return self.settings.training.budget - self.context.meter.usage.llm_calls

    def divide(self, scored: int, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Random rows to score on, and at most `most` others to choose from, none a near-duplicate of those."""
        drawn = self.rng.permutation(len(self.pool))[: scored + most]
        to_score, others = np.split(drawn, [min(scored, len(self.pool) // 2)])
        inputs = self.pool.inputs
        is_copy = overlaps([inputs[row] for row in to_score], [inputs[row] for row in others])
        return to_score, others[~is_copy]

    def similarity(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Shape (rows, others)."""
        vectors = self.context.index.index.vectors
        return vectors[others].similarity_to(vectors[rows])

    def scores(self, cases: Sequence[Case]) -> np.ndarray:
        """The metric of the LLM's answer in each case. A call each."""
        readings = self.context.ask([self._prompt(case) for case in cases])
        return np.array([self._score(reading, row) for reading, (row, _) in zip(readings, cases, strict=True)])

    def probabilities(self, cases: Sequence[Case]) -> np.ndarray:
        """Shape (cases, answers): of each label, or of each distinct answer among the sampled outputs."""
        shares = self._label_shares if self.classifies else self._answer_shares
        return np.array([shares(readings) for readings in self._sample(cases)])

    def expected_scores(self, cases: Sequence[Case]) -> np.ndarray:
        """The probability of each case's own label, or the mean metric of its sampled outputs."""
        rows = [row for row, _ in cases]
        if self.classifies:
            return self.probabilities(cases)[np.arange(len(cases)), self.pool.y[rows]]
        sampled = zip(self._sample(cases), rows, strict=True)
        return np.array([np.mean([self._score(reading, row) for reading in readings]) for readings, row in sampled])

    def _prompt(self, case: Case) -> Prompt:
        row, shown = case
        return with_form(self.context.kind.prompt(self.pool.inputs[row], shown), self.context.kind)

    def _exact_request(self, prompt: Prompt) -> Request:
        """Asks for a score of every label, which its beginning is enough for."""
        request = self.context.kind.request(prompt)
        return replace(request, exact=True, whole=False) if isinstance(request, ChoiceRequest) else request

    def _score(self, reading: Reading, row: int) -> float:
        return 0.0 if reading.output is None else self.context.kind.score(reading.output, self.pool.outputs[row])

    def _sample(self, cases: Sequence[Case]) -> list[list[Reading]]:
        """`cost` readings for each case."""
        prompts = [self._prompt(case) for case in cases]
        requests = [self._exact_request(prompt) for prompt in prompts]
        if self.cost > 1:
            seeds = self.rng.integers(2**31, size=SAMPLES).tolist()
            requests = [replace(request, temperature=1.0, seed=seed) for request in requests for seed in seeds]
        replies = iter(self.context.meter.ask(requests))
        return [[self.context.kind.read(prompt, next(replies)) for _ in range(self.cost)] for prompt in prompts]

    def _label_shares(self, readings: Sequence[Reading]) -> np.ndarray:
        """A reply without a label favours none."""
        uniform = np.full(len(self.pool.labels), 1 / len(self.pool.labels))
        return np.mean([uniform if read.probabilities is None else read.probabilities for read in readings], axis=0)

    def _answer_shares(self, readings: Sequence[Reading]) -> np.ndarray:
        """An invalid reply agrees with no other."""
        answers = [answer_in(read.output, self.context.kind) for read in readings if read.output is not None]
        counts = [*Counter(answers).values(), *[1] * (len(readings) - len(answers))]
        return np.pad(counts, (0, len(readings) - len(counts))) / len(readings)
