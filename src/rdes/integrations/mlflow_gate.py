"""Whether a new model may take the champion's place. The reasons hold counts, and no text or label."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rdes.duplicates import normalise, overlaps
from rdes.errors import LLMError
from rdes.estimators.estimate import describe, estimate_answers
from rdes.estimators.loading import AnyEstimator
from rdes.estimators.model import Model
from rdes.estimators.presets import own_name
from rdes.evaluation.run import run_model
from rdes.examples import Pool
from rdes.io.labelled import LabelledTexts
from rdes.kinds.metrics import Metric
from rdes.settings import Count, Share
from rdes.validation import Checked

Outcome = Literal["promoted", "refused", "unchanged"]


class Gate(Checked):
    fewest_rows: Count
    most_rows: Count
    tolerance: Share


@dataclass(frozen=True)
class Judgement:
    outcome: Outcome
    reason: str


def judge(
    new: AnyEstimator,
    champion: AnyEstimator,
    test: LabelledTexts,
    gate: Gate,
    say: Callable[[str], None],
    metric: Metric | None = None,
) -> Judgement:
    """Two generators are both scored by `metric`, which is by default the new one's."""
    ours, theirs, metric = new.model_.pool, champion.model_.pool, metric or new.model_.metric
    if new.task != champion.task:
        damage: str | None = f"Its task is {new.task} and the champion's is {champion.task}."
    else:
        damage = _damage(new.model_, champion.model_, gate.tolerance, metric)
    if damage:
        return Judgement("refused", f"{damage} If that is meant, move the alias yourself.")
    unseen = test.where(~overlaps(ours.inputs + theirs.inputs, test.texts, ours.outputs + theirs.outputs, test.labels))
    rows = unseen.where(np.random.default_rng(0).permutation(len(unseen)) < gate.most_rows)
    if len(rows) < gate.fewest_rows:
        return Judgement(
            "refused",
            f"Only {len(rows)} of {len(test)} test rows are new to both models, and registry.fewest_rows is "
            f"{gate.fewest_rows}.",
        )
    earned, to_match = (_total_score(estimator, rows, metric, say) for estimator in (new, champion))
    if new.task != "classify":
        name = metric.name if metric else "F1"
        scores = f"it scores {earned / len(rows):.3f} by {name} and the champion {to_match / len(rows):.3f}"
    else:
        scores = f"it gets {earned:.0f} right and the champion {to_match:.0f}"
    outcome: Outcome = "promoted" if earned >= to_match else "refused"
    return Judgement(outcome, f"Of {len(rows)} rows that neither has seen, {scores}.")


def _outputs_of_texts(pool: Pool, metric: Metric | None) -> dict[str, set[str]]:
    """Outputs that the metric takes for the same, such as two spellings of one JSON value, count as one."""
    outputs: dict[str, set[str]] = {}
    for text, output in zip(pool.inputs, pool.outputs, strict=True):
        canonical = metric.canonical(output) if metric else None
        outputs.setdefault(normalise(text), set()).add(canonical or output)
    return outputs


def _damage(new_model: Model, old_model: Model, tolerance: float, metric: Metric | None) -> str | None:
    """The test rows come from the same file as the new pool, so a score cannot reveal a fault that they share.

    Classifiers have no `metric`.
    """
    new, old, labels = new_model.pool, old_model.pool, old_model.index.labels
    if len(new) < (1 - tolerance) * len(old):
        return f"Its pool has {len(new):,} rows and the champion's {len(old):,}, so the export may be cut off."
    if not metric and (missing := set(labels) - set(new_model.index.labels)):
        return f"It lacks {len(missing)} of the champion's {len(labels)} labels, which were renamed or dropped."
    now, then = _outputs_of_texts(new, metric), _outputs_of_texts(old, metric)
    in_both, outputs = now.keys() & then.keys(), "outputs" if metric else "labels"
    if (changed := sum(now[text].isdisjoint(then[text]) for text in in_both)) > tolerance * len(in_both):
        return f"The {outputs} of {changed:,} of the {len(in_both):,} texts that both pools hold have changed."
    return None


def _total_score(
    estimator: AnyEstimator, rows: LabelledTexts, metric: Metric | None, say: Callable[[str], None]
) -> float:
    model, meter = replace(estimator.current_model(asking=True), metric=metric), estimator.meter()
    if (llm := estimator.llm_settings()) and llm.remote:
        say(describe(estimate_answers([model], rows.texts, len(rows)), llm, meter.budget))
    run = run_model(own_name(model), model, rows, meter)
    if meter.refused or meter.mostly_failed:
        raise LLMError(f"The models could not be compared, so the champion stays. {meter.trouble()}")
    return math.fsum(run.rows.correct)
