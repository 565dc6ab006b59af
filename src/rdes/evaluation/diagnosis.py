"""Where a run goes wrong, and what a threshold or a narrower gate would make of it."""

from typing import Any

import numpy as np
import pandas as pd

from rdes.evaluation.label_scores import counts_by_label, track_record
from rdes.evaluation.run import Run


def recall_by_label(run: Run) -> pd.DataFrame:
    """`n` and `recall` of each true label, the worst first, and among equals the commonest."""
    if run.task == "multilabel":
        counts = counts_by_label(run).query("true > 0")
        labels = pd.DataFrame({"n": counts.true, "recall": counts.both / counts.true})
    else:
        labels = run.rows.groupby("label").correct.agg(n="size", recall="mean")
    return labels.sort_values(["recall", "n"], ascending=[True, False], kind="stable")


def confusions(run: Run) -> pd.DataFrame:
    """`label`, `prediction` and `n` of each pair that was mixed up, the commonest first."""
    pairs = mistakes(run).groupby(["label", "prediction"]).size().reset_index(name="n")
    return pairs.sort_values("n", ascending=False, kind="stable")


def mistakes(run: Run) -> pd.DataFrame:
    """The rows without full marks: those that the LLM saw first, then by rising score and falling confidence."""
    wrong = run.rows[run.rows.correct < 1]
    return wrong.sort_values(["asked", "correct", "confidence"], ascending=[False, True, False], kind="stable")


def at_threshold(run: Run, threshold: float) -> dict[str, Any]:
    """The share of inputs that get a label with at least this confidence, and the accuracy on those."""
    kept = run.rows.correct[track_record(run).confidence >= threshold]
    return {
        "threshold": min(threshold, 1.0),
        "coverage": len(kept) / len(run.rows),
        "accuracy": float(kept.mean()) if len(kept) else None,
    }


def accuracy_by_coverage(run: Run) -> pd.DataFrame:
    """At each `threshold`, the share of inputs that get a label, as `coverage`, and the `accuracy` on those."""
    thresholds, answered, right = track_record(run).curve()
    return pd.DataFrame({"threshold": thresholds, "coverage": answered / len(run.rows), "accuracy": right / answered})


def coverage_steps(run: Run) -> pd.DataFrame:
    """The rows of `accuracy_by_coverage` that first reach each tenth of the inputs, and the last."""
    curve = accuracy_by_coverage(run)
    places = np.minimum(np.searchsorted(curve.coverage, np.arange(1, 11) / 10 - 1e-9), len(curve) - 1)
    return curve.iloc[np.unique(places)] if len(curve) else curve


def narrowing(run: Run, prior: Run) -> pd.DataFrame:
    """The share `asked` and the `accuracy` for each gate, from shut to the run's own.

    An input that is shut out gets the prior's answer, so no call is needed. Without a gate there is one point only.
    """
    rows = run.rows.assign(gain=run.rows.correct - prior.rows.correct)
    steps = rows[rows.asked].groupby("margin").gain.agg(["size", "sum"]).cumsum() / len(rows)
    start = prior.rows.correct.mean()
    return pd.DataFrame({"asked": [0, *steps["size"]], "accuracy": [start, *(start + steps["sum"])]})
