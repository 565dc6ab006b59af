"""The labels that the LLM wrote, as evidence for and against each label that its prompt showed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from rdes.classify.softmax import fit_logistic
from rdes.validation import Checked

SPREAD = np.array([0.15, 1.0, 1.5])
"""Of the prior's weight, of the shift of every label that was shown, and of the further shift of a written one."""
SIGNIFICANT = 4.0
"""The gain in log-likelihood that the LLM must bring. It is high, since the labels of one reply are not independent."""


@dataclass(frozen=True)
class Mentions:
    """One held-out input. Each array runs over the labels that its prompt showed."""

    log_odds: np.ndarray
    written: np.ndarray
    truth: np.ndarray


class Shifts(Checked):
    """What is added to the log-odds of a label that the prompt showed."""

    if_written: float = 0.0
    if_left_out: float = 0.0

    def apply(self, log_odds: np.ndarray, labels: list[int], written: np.ndarray) -> np.ndarray:
        shifted = log_odds.copy()
        shifted[labels] += np.where(written, self.if_written, self.if_left_out)
        return shifted

    def could_change(self, log_odds: np.ndarray, cutoff: float) -> bool:
        """Whether any reply could take a label across the cutoff. This is the gate."""
        lead = log_odds - logit(cutoff)
        return bool(np.where(lead < 0, lead + self.if_written >= 0, lead + self.if_left_out < 0).any())


NO_SHIFTS = Shifts()


def fit_shifts(replies: Sequence[Mentions], cutoff: float) -> Shifts:
    """`NO_SHIFTS`, unless the replies tell more than the prior does, and mend more of its answers than they spoil."""
    log_odds, written, truth = (
        np.concatenate(part) for part in zip(*(vars(one).values() for one in replies), strict=True)
    )
    features, centre = np.column_stack([log_odds, np.ones(len(truth)), written]), np.array([1.0, 0, 0])
    _, loss_without = fit_logistic(features, truth, centre, SPREAD * [1, 1, 0])
    _, loss = fit_logistic(features, truth, centre, SPREAD)
    (_, shown, more), _ = fit_logistic(features, truth, centre, SPREAD * [0, 1, 1])
    shifts = Shifts(if_written=max(shown + more, 0), if_left_out=min(shown, 0))
    shifted = shifts.apply(log_odds, list(range(len(truth))), written)
    right_before, right_after = (((odds >= logit(cutoff)) == truth).sum() for odds in (log_odds, shifted))
    return shifts if more > 0 and loss_without - loss >= SIGNIFICANT and right_after > right_before else NO_SHIFTS
