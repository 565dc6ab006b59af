"""The pipeline's results as tables for programs to read."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from rdes.evaluation.comparisons import BASELINES, Comparison, Findings
from rdes.evaluation.experiment import Experiment, trainings
from rdes.evaluation.scores import FEWEST_INPUTS, paired

RESULTS_FIRST = (
    *("dataset", "split", "llm", "method", "k", "seed", "n", "accuracy", "ci_low", "ci_high", "invalid"),
    *("llm_calls", "prompt_tokens", "completion_tokens", "seconds", "train_calls"),
)
CURVES_FIRST = ("dataset", "llm", "learner", "episode", "reward")
DIFFERENCE_COLUMNS = ("difference", "ci_low", "ci_high", "p_value")


def _setting(e: Experiment) -> dict[str, Any]:
    return e.conditions._asdict() | {"seed": e.seed, "study": e.study}


def _against(e: Experiment, method: str, baseline: str, findings: Findings) -> dict[str, Any]:
    """This seed's own difference, and then the report's reading of all seeds."""
    finding = findings.get(Comparison(e.conditions, method, baseline))
    gap = paired(e.by_method[method], e.by_method[baseline]) if finding and baseline in e.by_method else None
    columns = {name: gap and getattr(gap, name) for name in DIFFERENCE_COLUMNS}
    columns |= {"beyond_noise": finding and finding.beyond_noise, "p_corrected": finding and finding.p_value}
    return {f"vs_{baseline.replace('-', '_')}_{name}": value for name, value in columns.items()}


def result_rows(experiments: Sequence[Experiment], findings: Findings) -> pd.DataFrame:
    records = []
    for e in experiments:
        for method, scores in e.scores.items():
            record = {"method": method, **scores, "too_small": scores["n"] < FEWEST_INPUTS}
            for baseline in BASELINES:
                record |= _against(e, method, baseline, findings)
            records.append(record | _setting(e) | {"revision": e.revision, "task": e.task, "metric": e.metric})
    return _frame(records, RESULTS_FIRST)


def curve_rows(experiments: Sequence[Experiment]) -> pd.DataFrame:
    records = [
        {"learner": learner, **point, "rewards_diversity": e.conditions.diversity}
        | {name: value for name, value in _setting(e).items() if name not in ("split", "diversity")}
        for e in trainings(experiments)
        for learner, training in e.training.items()
        for point in training.curve
    ]
    return _frame(records, CURVES_FIRST)


def metrics(experiments: Sequence[Experiment]) -> dict[str, Any]:
    """Accuracy by dataset, split, LLM and method. Complete runs only."""
    nested: dict[str, Any] = {}
    for e in experiments:
        dataset, split, llm, *_ = e.conditions
        accuracies = {method: _rounded(accuracy) for method, accuracy in e.accuracies.items()}
        nested.setdefault(dataset, {}).setdefault(split, {})[llm] = accuracies
    return nested


def _frame(records: Sequence[dict[str, Any]], first: Sequence[str]) -> pd.DataFrame:
    """Whole numbers stay whole beside empty cells."""
    columns = list(dict.fromkeys([*first, *(name for record in records for name in record)]))
    rows = [[_rounded(record.get(name)) for name in columns] for record in records]
    return pd.DataFrame(rows, columns=columns, dtype=object)


def _rounded(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value
