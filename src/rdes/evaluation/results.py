"""The pipeline's experiments, and their results as tables for programs to read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from rdes.evaluation.run import Run
from rdes.evaluation.scores import FEWEST_INPUTS, Difference, incomplete, paired, summarise
from rdes.llm import LLMSettings
from rdes.model.methods import METHODS
from rdes.rl.training import Curve

BASELINES = ("top-k", "no-llm")
RESULTS_FIRST = (
    *("dataset", "split", "llm", "method", "k", "seed", "n", "accuracy", "ci_low", "ci_high", "invalid"),
    *("llm_calls", "prompt_tokens", "completion_tokens", "seconds", "train_calls"),
)
CURVES_FIRST = ("dataset", "llm", "learner", "episode", "reward")
DIFFERENCE_COLUMNS = ("difference", "ci_low", "ci_high", "p_value", "beyond_noise")


@dataclass(frozen=True)
class Training:
    calls: int
    curve: Curve
    notes: Sequence[str]


@dataclass(frozen=True)
class Experiment:
    """Methods run on the same inputs with the same LLM."""

    dataset: str
    split: str
    llm: str
    """A short name. The spec may hold a path, so no report shows it."""
    llm_settings: LLMSettings
    k: int
    seed: int
    runs: list[Run]
    training: dict[str, Training]
    """By learner."""

    @cached_property
    def by_method(self) -> dict[str, Run]:
        return {run.method: run for run in self.runs}

    @cached_property
    def scores(self) -> dict[str, dict[str, Any]]:
        return {
            method: summarise(run, self.llm_settings) | {"train_calls": self._train_calls(method)}
            for method, run in self.by_method.items()
        }

    def difference(self, method: str, baseline: str) -> Difference | None:
        """None unless these are two methods that both ran to the end."""
        run, other = self.by_method.get(method), self.by_method.get(baseline)
        return (
            paired(run, other)
            if run and other and run is not other and not any(map(incomplete, (run, other)))
            else None
        )

    def _train_calls(self, method: str) -> int:
        training = self.training.get(learner_of(method) or "")
        return training.calls if training else 0


def learner_of(method: str) -> str | None:
    return METHODS[method].learner if method in METHODS else None


def trainings(experiments: Sequence[Experiment]) -> dict[tuple[str, str, int, int, str], Training]:
    """By dataset, LLM, k, seed and learner: once each, however many splits it was evaluated on."""
    return {(e.dataset, e.llm, e.k, e.seed, name): own for e in experiments for name, own in e.training.items()}


def result_rows(experiments: Sequence[Experiment]) -> pd.DataFrame:
    records = []
    for e in experiments:
        for method, scores in e.scores.items():
            record = {"dataset": e.dataset, "split": e.split, "llm": e.llm, "method": method, "k": e.k, "seed": e.seed}
            record |= scores | {"too_small": scores["n"] < FEWEST_INPUTS}
            for baseline in BASELINES:
                gap, prefix = e.difference(method, baseline), f"vs_{baseline.replace('-', '_')}"
                record |= {f"{prefix}_{name}": gap and getattr(gap, name) for name in DIFFERENCE_COLUMNS}
            records.append(record)
    return _frame(records, RESULTS_FIRST)


def curve_rows(experiments: Sequence[Experiment]) -> pd.DataFrame:
    records = [
        {"dataset": dataset, "llm": llm, "learner": learner, "k": k, "seed": seed, **point}
        for (dataset, llm, k, seed, learner), training in trainings(experiments).items()
        for point in training.curve
    ]
    return _frame(records, CURVES_FIRST)


def metrics(results: pd.DataFrame) -> dict[str, Any]:
    """Accuracy by dataset, split, LLM and method, averaged over any seeds and values of k. Complete runs only."""
    nested: dict[str, Any] = {}
    complete = results[~results.incomplete.astype(bool)] if len(results) else results
    means = complete.groupby(["dataset", "split", "llm", "method"], sort=False).accuracy.mean()
    for (dataset, split, llm, method), accuracy in means.items():
        nested.setdefault(dataset, {}).setdefault(split, {}).setdefault(llm, {})[method] = _rounded(accuracy)
    return nested


def _frame(records: Sequence[dict[str, Any]], first: Sequence[str]) -> pd.DataFrame:
    """Whole numbers stay whole beside empty cells."""
    columns = list(dict.fromkeys([*first, *(name for record in records for name in record)]))
    rows = [[_rounded(record.get(name)) for name in columns] for record in records]
    return pd.DataFrame(rows, columns=columns, dtype=object)


def _rounded(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value
