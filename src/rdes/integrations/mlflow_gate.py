"""Whether a new model may take the champion's place. The reasons hold counts, and no text or label."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rdes.duplicates import normalise, overlaps
from rdes.errors import LLMError
from rdes.estimators.classifier import RDESClassifier
from rdes.estimators.estimate import describe, estimate_answers
from rdes.estimators.methods import METHODS, own_method
from rdes.examples import Pool
from rdes.io.labelled import LabelledTexts
from rdes.settings import Count, Share
from rdes.validation import Checked


class Gate(Checked):
    fewest_rows: Count
    most_rows: Count
    tolerance: Share


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["promoted", "refused", "unchanged"]
    reason: str


def judge(
    new: RDESClassifier, champion: RDESClassifier, test: LabelledTexts, gate: Gate, say: Callable[[str], None]
) -> Verdict:
    ours, theirs = new.model_.index.pool, champion.model_.index.pool
    if damage := _damage(ours, theirs, gate.tolerance):
        return Verdict("refused", f"{damage} If that is meant, move the alias yourself.")
    unseen = test.where(~overlaps(ours.inputs + theirs.inputs, test.texts, ours.outputs + theirs.outputs, test.labels))
    rows = unseen.where(np.random.default_rng(0).permutation(len(unseen)) < gate.most_rows)
    if len(rows) < gate.fewest_rows:
        return Verdict(
            "refused",
            f"Only {len(rows)} of {len(test)} test rows are new to both models, and registry.fewest_rows is "
            f"{gate.fewest_rows}.",
        )
    right, to_match = _right(new, rows, say), _right(champion, rows, say)
    scores = f"Of {len(rows)} rows that neither has seen, it gets {right} right and the champion {to_match}."
    return Verdict("promoted" if right >= to_match else "refused", scores)


def _labels_of_texts(pool: Pool) -> dict[str, set[str]]:
    labels: dict[str, set[str]] = {}
    for text, y in zip(pool.inputs, pool.y, strict=True):
        labels.setdefault(normalise(text), set()).add(pool.labels[y])
    return labels


def _damage(new: Pool, old: Pool, tolerance: float) -> str | None:
    """The test rows come from the same file as the new pool, so a score cannot reveal a fault that they share."""
    if len(new) < (1 - tolerance) * len(old):
        return f"Its pool has {len(new):,} rows and the champion's {len(old):,}, so the export may be cut off."
    if missing := set(old.labels) - set(new.labels):
        return f"It lacks {len(missing)} of the champion's {len(old.labels)} labels, which were renamed or dropped."
    now, then = _labels_of_texts(new), _labels_of_texts(old)
    shared = now.keys() & then.keys()
    if (changed := sum(now[text].isdisjoint(then[text]) for text in shared)) > tolerance * len(shared):
        return f"The labels of {changed:,} of the {len(shared):,} texts that both pools hold have changed."
    return None


def _right(classifier: RDESClassifier, rows: LabelledTexts, say: Callable[[str], None]) -> int:
    model, meter = classifier.model_, classifier.meter()
    if model.llm and model.llm.remote:
        usage = estimate_answers(model, [METHODS[own_method(model)]], rows.texts, len(rows))
        say(describe(usage, model.llm, meter.budget))
    predictions = classifier.classify(rows.texts, meter).prediction
    if meter.refused or meter.mostly_failed:
        raise LLMError(f"The models could not be compared, so the champion stays. {meter.trouble()}")
    return int((predictions == rows.labels).sum())
