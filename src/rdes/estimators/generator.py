"""Generation, as a scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from rdes.estimators.arguments import as_outputs, complete_rows
from rdes.estimators.base import DEFAULT_LLM, Estimator, LLMChoice
from rdes.estimators.model import Model
from rdes.estimators.presets import pool_for
from rdes.kinds.metrics import Metric, ScoreFunction, check_metric, default_metric, metric_for, saved_metric
from rdes.llm import Meter
from rdes.progress import SILENT, Observer
from rdes.settings import DEFAULTS, INSTRUCTIONS


class RDESGenerator(Estimator):
    """Writes JSON, SQL, a parse, code or free text with an LLM, and learns which demonstrations to show it.

    Args:
        llm: A spec such as "hf:NAME" or "openai:NAME", a mapping of LLM settings, or an `rdes.llm.LLM`.
        metric: "exact", "json", "token-f1", "number", or a function of the (predicted, true) strings that gives 0 to
            1, or its "MODULE:FUNCTION". By default "json" if every output is JSON, and otherwise "exact".
        base_url: The address of an OpenAI-compatible server.
        k: The most demonstrations in a prompt. The policy stops sooner where more would not help.
        budget: The most LLM calls of `fit`. With 0, the policy that ships with RDES is used as it is.
        seed: For sampling and the agent.
        encoder: "auto", a sentence-transformers model, or None for TF-IDF alone.
        instruction: The task, as the prompt's first sentence.
        template: Your own prompt, with {demonstrations} and {input}. Training uses it too.
        example_template: One demonstration in it, with {input} and {output}.
        max_prompt_tokens: Demonstrations are chosen to keep the prompt within this many tokens.
        settings: The rarer settings, which `docs/settings.md` lists.

    Attributes:
        notes_: What fitting decided, in sentences.

    Example:
        >>> model = RDESGenerator(budget=0, encoder=None, k=1)
        >>> model = model.fit(["wake me at six", "call Sam"], [{"alarm": "six"}, {"call": "Sam"}])
        >>> model.select("wake me at nine")[0].demonstrations[-1].output
        '{"alarm": "six"}'
    """

    task = "generate"
    own_settings = (
        "metric",
        "k",
        "seed",
        "encoder",
        "instruction",
        "template",
        "example_template",
        "max_prompt_tokens",
    )

    def __init__(
        self,
        llm: LLMChoice = DEFAULT_LLM,
        *,
        metric: str | ScoreFunction | None = None,
        base_url: str | None = None,
        k: int = DEFAULTS.k,
        budget: int = DEFAULTS.training.budget,
        seed: int = DEFAULTS.seed,
        encoder: str | None = DEFAULTS.encoder,
        instruction: str = INSTRUCTIONS["generate"],
        template: str | None = None,
        example_template: str | None = None,
        max_prompt_tokens: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.llm = llm
        self.metric = metric
        self.base_url = base_url
        self.k = k
        self.budget = budget
        self.seed = seed
        self.encoder = encoder
        self.instruction = instruction
        self.template = template
        self.example_template = example_template
        self.max_prompt_tokens = max_prompt_tokens
        self.settings = settings

    def fit(self, X: Any, y: Any, observer: Observer = SILENT) -> Self:
        """Learn from inputs `X` and their outputs `y`, replacing any earlier pool.

        An output is a string, or anything that JSON can hold. Rows without an input or an output are left out.
        """
        settings, texts = self._settings_and_texts(X, y)
        inputs, outputs = _examples(texts, y)
        metric = metric_for(self.metric or default_metric(outputs))
        check_metric(metric, outputs)
        settings = settings.model_copy(update={"metric": metric.name})
        return self._fit(pool_for(settings, inputs, outputs), settings, observer, metric=metric)

    def predict(self, X: Any) -> np.ndarray:
        """An output for each input, as a string, or None where there is no valid one; `generate` says why."""
        return np.array([answer.output for answer in self._answers(self.current_model(asking=True), X)], object)

    def generate(self, X: Any, meter: Meter | None = None, observer: Observer = SILENT) -> pd.DataFrame:
        """A row for each input: `prediction`, `status`, the raw `reply`, and whether the prompt was `shortened`.

        A `meter` counts and limits the LLM calls.
        """
        answers = self._answers(self.current_model(asking=True), X, meter, observer)
        return pd.DataFrame(
            {
                "prediction": pd.Series([answer.output for answer in answers], dtype=object),
                "status": [answer.status for answer in answers],
                "reply": pd.Series([answer.reading and answer.reading.reply for answer in answers], dtype=object),
                "shortened": [answer.shortened for answer in answers],
            }
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean of the metric. An input without a valid output scores 0."""
        model, inputs = self.current_model(asking=True), self._texts(X)
        true, metric = as_outputs(y, len(inputs)), self.scoring_metric()
        pairs = zip(self._answers(model, inputs), true, strict=True)
        scores = [metric(ours.output, output) if ours.output and output else 0.0 for ours, output in pairs]
        return float(np.average(scores, weights=sample_weight))

    def scoring_metric(self) -> Metric:
        """The metric that `score` uses. It can be changed after `fit`."""
        metric = metric_for(self.metric or saved_metric(self.model_.settings.metric or "exact"))
        metric.check_usable()
        return metric

    def add_examples(self, X: Any, y: Any) -> Self:
        """Extend the pool. An input that it already has gets the new output for the old. The LLM is not asked."""
        inputs, outputs = _examples(self._texts(X), y)
        return self._change(lambda model: self._with_pool(model, self._corrected(model, inputs, outputs)))

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        llm: LLMChoice | None = None,
        base_url: str | None = None,
        metric: str | ScoreFunction | None = None,
    ) -> Self:
        """Open a saved model. No code from the folder runs.

        `llm` replaces the saved LLM with all its settings; `base_url` alone says where the same one is served. A folder
        only names a metric of your own, so pass that again as `metric` to score or to fit with it.
        """
        generator = super().load(path, llm, base_url)
        return generator.set_params(metric=metric) if metric else generator

    @classmethod
    def from_model(cls, model: Model, llm: LLMChoice | None = None, base_url: str | None = None) -> Self:
        metric = saved_metric(model.settings.metric or "exact")
        generator = super().from_model(replace(model, metric=metric), llm, base_url)
        return generator.set_params(metric=metric.name if metric.is_built_in else metric)

    def _own_values(self) -> dict[str, Any]:
        return super()._own_values() | {"metric": self.metric and metric_for(self.metric).name}


def _examples(inputs: list[str], y: Any) -> tuple[list[str], list[str]]:
    return complete_rows(inputs, as_outputs(y, len(inputs)))
