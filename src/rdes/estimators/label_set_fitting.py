"""Fitting a multi-label classifier: try the LLM on held-out rows, and keep it only if it adds to the prior."""

import numpy as np
from scipy.special import logit

from rdes.estimators.deciders import Shifted
from rdes.multilabel.combination import NO_SHIFTS, Mentions, fit_shifts
from rdes.multilabel.index import LabelSetIndex
from rdes.retrieval.candidates import HeldOut
from rdes.selectors.base import Fitted, SelectionContext, Selector

NOT_ASKED = "It will not be asked."
ENOUGH_CALLS = 300
"""Each reply speaks about several labels, and there are only two weights to fit."""


def fit_shifted(selector: Selector, context: SelectionContext, held_out: HeldOut | None) -> tuple[Fitted, Shifted]:
    """The calls go to the rows that have a label closest to the cutoff."""
    index, budget = context.index, context.settings.training.budget
    assert isinstance(index, LabelSetIndex)
    if not budget or held_out is None:
        cause = "The pool has no examples to spare, so" if budget else "With a budget of 0"
        return Fitted(selector, (f"{cause} the LLM was not tried. {NOT_ASKED}",)), Shifted()
    sureness = np.abs(held_out.inputs.log_odds - logit(index.cutoff)).min(1)
    rows = held_out[np.argsort(sureness, kind="stable")[: min(budget, ENOUGH_CALLS)]]
    prompts = list(map(context.kind.prompt, rows.inputs.texts, selector.select(rows.inputs, context), strict=True))
    truths, replies = index.matrix[rows.truth].toarray(), []
    for prompt, reading, log_odds, truth in zip(
        prompts, context.ask(prompts), rows.inputs.log_odds, truths, strict=True
    ):
        if reading.probabilities is not None and (shown := list(prompt.labels)):
            replies.append(Mentions(log_odds[shown], reading.probabilities, truth[shown]))
    shifts = fit_shifts(replies, index.cutoff) if replies else NO_SHIFTS
    tried = f"In {context.meter.usage.llm_calls} calls on held-out examples the LLM"
    if not replies:
        note = f"{tried} never answered with a label. {NOT_ASKED}"
    elif shifts == NO_SHIFTS:
        note = f"{tried} added nothing to the label prior. {NOT_ASKED}"
    else:
        note = f"{tried} added to the label prior. It will be asked where it could change an answer."
    return Fitted(selector, (note,)), Shifted(shifts)
