"""Fitting the few weights of a softmax over summed scores. The prior and its combination with the LLM are such."""

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import log_softmax


def fit_weights(
    scores: np.ndarray,
    truth: np.ndarray,
    centre: np.ndarray,
    spread: np.ndarray,
    allowed: np.ndarray | None = None,
    lowest: np.ndarray | None = None,
) -> tuple[np.ndarray, float]:
    """The most probable weights under a normal prior, and the loss there.

    `scores` is (inputs, labels, members) and `allowed` (inputs, labels). Little data leaves the weights near `centre`;
    a `spread` of 0 fixes a weight. No weight falls below its `lowest`.
    """
    rows = np.arange(len(truth))
    barred = 0.0 if allowed is None else np.where(allowed, 0.0, -np.inf)
    observed = scores[rows, truth].sum(0)

    def loss(offset: np.ndarray) -> tuple[float, np.ndarray]:
        logprobs = log_softmax(scores @ (centre + spread * offset) + barred, axis=1)
        expected = np.tensordot(np.exp(logprobs), scores, axes=2)
        return offset @ offset / 2 - logprobs[rows, truth].sum(), offset + spread * (expected - observed)

    bounds = None if lowest is None else Bounds((lowest - centre) / spread)
    result = minimize(loss, np.zeros(len(centre)), jac=True, method="L-BFGS-B", bounds=bounds)
    return centre + spread * result.x, float(result.fun)


def fit_logistic(
    features: np.ndarray, truth: np.ndarray, centre: np.ndarray, spread: np.ndarray, lowest: np.ndarray | None = None
) -> tuple[np.ndarray, float]:
    """The same for a yes or no, whose log-odds are `features`, of shape (inputs, members), times the weights."""
    return fit_weights(
        np.stack([np.zeros_like(features), features], 1), truth.astype(int), centre, spread, None, lowest
    )
