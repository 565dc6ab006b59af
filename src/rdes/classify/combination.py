"""The LLM's evidence combined with the prior, and the gate that decides when to ask for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, logsumexp

from rdes.classify.softmax import fit_weights
from rdes.validation import Checked

FLOOR = 1e-3
"""Added to the LLM's probabilities: it is wrong more often than its smallest ones claim."""
SPREAD = np.array([0.15, 0.5, 3.0])
"""Of the prior's weight, the LLM's, and the bias for "none of these"."""
LITTLE_DOUBT = 3.0
"""Where the prior loses fewer nats than this in all, even a perfect LLM could hardly show its skill."""
SIGNIFICANT = 1.35
"""The gain in log-likelihood that one weight reaches by chance one time in twenty, one-sided."""
CHANGES_KEPT = 0.95
GAIN_CLIP = 2.0


@dataclass(frozen=True)
class Evidence:
    """One held-out input on which the LLM had a choice."""

    log_prior: np.ndarray
    labels: list[int]
    probabilities: np.ndarray
    truth: int


def margin(log_prior: np.ndarray, labels: Sequence[int]) -> float:
    """How far the prior's answer leads its best rival on offer. Infinite when the LLM would have no choice."""
    if len(labels) < 2:
        return np.inf
    best = log_prior.argmax()
    return float(log_prior[best] - max(log_prior[label] for label in labels if label != best))


class Combination(Checked):
    """The labels on offer share the probability that the prior gives them together; the LLM shifts the shares."""

    prior_weight: float = 1.0
    llm_weight: float = 0.3
    gate: float = 2.0
    """The LLM is asked only where `margin` is below this."""
    none_bias: float = 0.0
    """Where "none of these" is on offer, it comes last, and this makes up for the LLM's liking or dislike of it."""

    def logits(self, log_prior: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return self.prior_weight * log_prior + self.llm_weight * np.log(probabilities + FLOOR)

    def combine(self, log_prior: np.ndarray, labels: list[int], probabilities: np.ndarray) -> np.ndarray:
        logits, combined = self.logits(log_prior[labels], probabilities), log_prior.copy()
        logits[-1] += self.none_bias
        combined[labels] = logsumexp(log_prior[labels]) + log_softmax(logits)
        return combined


UNTUNED = Combination()
NEVER_ASK = Combination(llm_weight=0.0, gate=0.0)


def gains(evidence: Sequence[Evidence | None], combination: Combination) -> np.ndarray:
    """log p_combined(true) - log p_prior(true), clipped. Showing one label, or missing the true one, earns 0."""
    raw = [
        (combination.combine(item.log_prior, item.labels, item.probabilities) - item.log_prior)[item.truth]
        if item
        else 0.0
        for item in evidence
    ]
    return np.clip(raw, -GAIN_CLIP, GAIN_CLIP)


def fit_combination(replies: Sequence[Evidence | None], *, offers_none: bool = False) -> Combination:
    """The likeliest weights, shrunk towards `UNTUNED`; then the narrowest gate that keeps their effect."""
    evidence = [item for item in replies if item]
    telling = [item for item in evidence if item.truth in item.labels]
    if not telling:
        return UNTUNED
    scores = np.zeros((len(telling), max(len(item.labels) for item in telling), 3))
    offered = np.zeros(scores.shape[:2], bool)
    for row, item in enumerate(telling):
        offered[row, : len(item.labels)] = True
        scores[row, offered[row], 0] = item.log_prior[item.labels]
        scores[row, offered[row], 1] = np.log(item.probabilities + FLOOR)
        scores[row, len(item.labels) - 1, 2] = offers_none
    truth = np.array([item.labels.index(item.truth) for item in telling])
    centre = np.array([UNTUNED.prior_weight, UNTUNED.llm_weight, UNTUNED.none_bias])
    (prior_weight, llm_weight, none_bias), loss = fit_weights(scores, truth, centre, SPREAD, offered)
    _, loss_without = fit_weights(scores, truth, centre * [1, 0, 1], SPREAD * [1, 0, 1], offered)
    if llm_weight <= 0 or (loss_without >= LITTLE_DOUBT and loss_without - loss < SIGNIFICANT):
        return NEVER_ASK

    fitted = Combination(prior_weight=prior_weight, llm_weight=llm_weight, none_bias=none_bias)
    changed = [
        margin(item.log_prior, item.labels)
        for item in evidence
        if fitted.combine(item.log_prior, item.labels, item.probabilities).argmax() != item.log_prior.argmax()
    ]
    return fitted.model_copy(update={"gate": float(np.quantile([*changed, UNTUNED.gate], CHANGES_KEPT))})
