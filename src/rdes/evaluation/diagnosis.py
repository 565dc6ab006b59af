"""Where a run goes wrong, and what a threshold or a narrower gate would make of it."""

from typing import Any

import pandas as pd

from rdes.evaluation.run import Run


def recall_by_label(run: Run) -> pd.DataFrame:
    """`n` and `recall` of each true label, the worst first, and among equals the commonest."""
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
    """The share of inputs that are answered with at least this confidence, and the accuracy on those."""
    kept = run.rows.correct[run.rows.confidence >= threshold]
    return {
        "threshold": threshold,
        "coverage": len(kept) / len(run.rows),
        "accuracy": float(kept.mean()) if len(kept) else None,
    }


def narrowing(run: Run, prior: Run) -> pd.DataFrame:
    """The share `asked` and the `accuracy` for each gate, from shut to the run's own.

    An input that is shut out gets the prior's answer, so no call is needed. Without a gate there is one point only.
    """
    rows = run.rows.assign(gain=run.rows.correct - prior.rows.correct)
    steps = rows[rows.asked].groupby("margin").gain.agg(["size", "sum"]).cumsum() / len(rows)
    start = prior.rows.correct.mean()
    return pd.DataFrame({"asked": [0, *steps["size"]], "accuracy": [start, *(start + steps["sum"])]})
