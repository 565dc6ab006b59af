"""Learning from logged replies more than once.

What the LLM adds on one input is mostly noise: two ways of choosing differ by a tenth of its standard deviation, which
a thousand calls cannot show an agent. The same calls do pin down the LLM's habits, such as how far it favours the true
label, a repeated one or the last one, and how much more labels distract it. So the default preset fits those,
and rewards the gain that they predict.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax
from scipy.stats import norm, qmc

from rdes.classify.combination import FLOOR, Combination, Evidence
from rdes.classify.index import FEWEST_LABELS
from rdes.rl.environment import STOP, Observation, Progress, State

DRAWS = 32
RIDGE = 3.0
USUAL_LABELS = 4
MOST_NOVELTY = 4.0
NEARNESS = 10.0
UNLIKELY_LABEL = 100.0
"""Keeps a short prompt to the likeliest labels."""


class Explorer:
    """Chooses plausible prompts of every width, from near copies of top-k to one example a label.

    Half of them have k demonstrations, and the others up to `max_k`.
    """

    def __init__(self, inputs: int, k: int, max_k: int, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.novelty = self.rng.uniform(0, MOST_NOVELTY, (inputs, 1))
        self.lengths = np.where(self.rng.random(inputs) < 0.5, k, self.rng.integers(k, max_k + 1, inputs))

    def act(self, observation: Observation, progress: Progress | None = None) -> np.ndarray:
        state = observation.state
        noise = self.rng.gumbel(0, 0.3, observation.allowed.shape)
        logits = NEARNESS * state.inputs.similarity + self.novelty * (state.times_shown == 0) + noise
        logits -= UNLIKELY_LABEL * (state.inputs.group_rank >= np.maximum(self.lengths, FEWEST_LABELS)[:, None])
        return np.where(state.step < self.lengths, np.where(observation.allowed, logits, -np.inf).argmax(1), STOP)


def _view(state: State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each input and candidate label: whether it is shown, its log-prior, and how it is shown."""
    inputs = state.inputs
    count = inputs.by_group(state.times_shown)
    log_prior = np.take_along_axis(inputs.log_prior, inputs.by_group(inputs.groups), 1)
    closest = np.where(state.shown, inputs.similarity, -1.0).reshape(*count.shape, inputs.group_size).max(2)
    last = closest == closest.max(1, keepdims=True)
    distance = 5 * (inputs.similarity.max(1, keepdims=True) - closest) * (count > 0)
    crowd = np.broadcast_to(np.log((count > 0).sum(1, keepdims=True) / USUAL_LABELS), count.shape)
    return count > 0, log_prior, np.stack([np.log(np.maximum(count, 1)), last, distance, crowd], -1)


def _features(log_prior: np.ndarray, manner: np.ndarray, true: np.ndarray) -> np.ndarray:
    """How a label is shown may sway the LLM whatever the input, and may count for more when it is the true one."""
    habits = list(np.moveaxis(manner, -1, 0))
    return np.stack(np.broadcast_arrays(np.maximum(log_prior, -8), true, *habits, *(true * h for h in habits)), -1)


@dataclass(frozen=True)
class RewardModel:
    """A linear model of the LLM's log-probabilities for the labels on offer, with normal noise."""

    weights: np.ndarray
    noise: np.ndarray
    """(`DRAWS`, candidate labels). Every prompt meets the same draws, so that they cancel in a comparison."""

    @classmethod
    def fit(cls, state: State, evidence: Sequence[Evidence | None]) -> RewardModel:
        """`evidence` holds the LLM's replies to the prompts of `state`."""
        shown, log_prior, manner = _view(state)
        labels, features, targets = state.inputs.by_group(state.inputs.groups), [], []
        for row, item in enumerate(evidence):
            if item:
                slot_of = {labels[row, slot]: slot for slot in np.flatnonzero(shown[row])}
                places = [place for place, label in enumerate(item.labels) if label in slot_of]  # not "none of these"
                slots = [slot_of[item.labels[place]] for place in places]
                features.append(_features(log_prior[row, slots], manner[row, slots], labels[row, slots] == item.truth))
                targets.append(np.log(item.probabilities[places] + FLOOR))
        x, y = (np.concatenate([part - part.mean(0) for part in parts]) for parts in (features, targets))
        weights = np.linalg.solve(x.T @ x + RIDGE * np.eye(x.shape[1]), x.T @ y)
        spread = np.sqrt(np.square(y - x @ weights).sum() / max(1, len(y) - len(targets)))
        return cls(weights, spread * norm.ppf(qmc.Sobol(labels.shape[1], seed=0).random(DRAWS)))

    def expected_gain(self, state: State, combination: Combination) -> np.ndarray:
        """log p_combined(true) - log p_prior(true), with the true label drawn from the prior: no label is read."""
        if state.step < 2:
            return np.zeros(len(state.inputs))
        shown, log_prior, manner = _view(state)
        labels = shown.shape[1]
        # Under any other weight, a prompt would be rewarded for making the LLM echo the prior.
        trusting = combination.model_copy(update={"prior_weight": 1.0})
        barred = np.where(shown, 0, -np.inf)

        # Axes: input, the label that is supposed true, draw of noise, label
        mean_logits = _features(log_prior[:, None], manner[:, None], np.eye(labels)) @ self.weights
        llm_logits = mean_logits[:, :, None] + self.noise[:, :labels] + barred[:, None, None]
        combined_logits = trusting.logits(log_prior[:, None, None], np.exp(log_softmax(llm_logits, -1)))
        combined = log_softmax(combined_logits + barred[:, None, None], -1)

        true_after = np.einsum("ntdt->ntd", combined).mean(-1)
        true_before = log_softmax(log_prior + barred, -1)
        gain_if_true = np.subtract(true_after, true_before, out=np.zeros(shown.shape), where=shown)
        return (np.exp(log_prior) * gain_if_true).sum(1)


@dataclass(frozen=True)
class ExpectedGain:
    """Q-learning's reward. Each step earns its own part of what the LLM is expected to add to the prior."""

    model: RewardModel
    combination: Combination
    adds_up = True

    def __call__(self, state: State, truth: np.ndarray) -> np.ndarray:
        before = replace(state, chosen=state.chosen[:, :-1])
        return self.model.expected_gain(state, self.combination) - self.model.expected_gain(before, self.combination)


@dataclass(frozen=True)
class PricedGain:
    """PPO's reward: what the LLM is expected to add to the prior with the whole prompt, less the prompt's price."""

    model: RewardModel
    combination: Combination
    prices: np.ndarray
    """Of showing each row of the pool, in nats."""
    adds_up = True

    def __call__(self, state: State, truth: np.ndarray) -> np.ndarray:
        if not state.done:
            return np.zeros(len(truth))
        return self.model.expected_gain(state, self.combination) - price_of(state, self.prices)


def price_of(state: State, prices: np.ndarray) -> np.ndarray:
    """(n,): of the demonstrations that were chosen, from the `prices` of the pool's rows."""
    return (prices[state.inputs.rows] * state.shown).sum(1)
