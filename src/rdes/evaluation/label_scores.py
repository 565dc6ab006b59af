"""The scores that only a classifier's run has: of its labels, of its sets of labels, and of its rejections."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score, roc_auc_score

from rdes.classify.precision import TrackRecord
from rdes.evaluation.run import Run
from rdes.io.label_sets import labels_in


def label_scores(run: Run) -> dict[str, Any]:
    """Always `macro_f1`, which is None for generation, and whichever others apply."""
    if run.task == "multilabel":
        return _set_scores(run)
    scores = {"macro_f1": _macro_f1(run.rows) if run.task == "classify" else None}
    return scores if run.out_of_scope is None else scores | _scope_scores(run.rows, run.out_of_scope)


def _macro_f1(rows: pd.DataFrame) -> float:
    """Over the labels that are true or predicted somewhere. No answer, coded -1, is not a label."""
    codes, labels = pd.factorize(pd.concat([rows.label, rows.prediction]))
    truth, predicted = np.split(codes, 2)
    return float(f1_score(truth, predicted, labels=range(len(labels)), average="macro", zero_division=0))


def _scope_scores(rows: pd.DataFrame, none: str) -> dict[str, float | None]:
    """An input without an answer has the lowest score for being in scope."""
    inside, rejected = rows.label != none, rows.prediction == none
    has_both = inside.any() and not inside.all()
    return {
        "in_scope_auroc": float(roc_auc_score(inside, rows.in_scope.fillna(0))) if has_both else None,
        "in_scope_accuracy": float(rows.correct[inside].mean()) if inside.any() else None,
        "out_of_scope_recall": None if inside.all() else float(rejected[~inside].mean()),
        "rejected": float(rejected.mean()),
    }


def counts_by_label(run: Run) -> pd.DataFrame:
    """For sets of labels: on how many inputs each label is `true`, is `predicted`, and is `both`."""
    counts: dict[str, list[int]] = {}
    for true, predicted in zip(run.rows.label, run.rows.prediction, strict=True):
        theirs, ours = set(labels_in(true)), set(labels_in(predicted or "[]"))
        for column, labels in enumerate([theirs, ours, theirs & ours]):
            for label in labels:
                counts.setdefault(label, [0, 0, 0])[column] += 1
    return pd.DataFrame.from_dict(counts, "index", int, ["true", "predicted", "both"]).sort_index()


def _set_scores(run: Run) -> dict[str, float | None]:
    """Macro-F1 is over the labels that are true or predicted somewhere."""
    counts = counts_by_label(run)
    given = counts.true + counts.predicted
    return {
        "macro_f1": float((2 * counts.both / given).mean()) if len(counts) else None,
        "micro_f1": float(2 * counts.both.sum() / given.sum()) if len(counts) else None,
        "exact_match": float((run.rows.correct == 1).mean()),
    }


def track_record(run: Run) -> TrackRecord:
    """For one label a text. A rejection automates nothing, so it counts as no answer."""
    rows = run.rows
    return TrackRecord(rows.confidence.where(rows.prediction != run.out_of_scope).to_numpy(), rows.correct.to_numpy())
