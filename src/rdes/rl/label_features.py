"""What an agent sees where candidates are grouped by label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rdes.retrieval.index import Index
from rdes.rl.environment import Observation, State

_GROUP_NAMES = (
    "similarity",
    "best_label",
    "second_label",
    "label_rank",
    "rank_in_label",
    "new_label",
    "label_shown",
    "predicted_label",
)


def _group_features(state: State) -> list[np.ndarray]:
    """In the order of `_GROUP_NAMES`."""
    inputs = state.inputs
    return [
        5 * (inputs.similarity - inputs.similarity.max(1, keepdims=True)),
        inputs.group_rank == 0,
        inputs.group_rank == 1,
        np.log1p(inputs.group_rank),
        inputs.rank_in_group / state.k,
        state.times_shown == 0,
        state.times_shown / state.k,
        inputs.groups == state.prediction[:, None],
    ]


def _progress(state: State) -> list[np.ndarray]:
    return [state.diversity, np.full(len(state.inputs), state.step / state.k)]


class _ClosestLast:
    may_stop = False

    def demonstrations(self, state: State) -> list[list[int]]:
        return list(state.inputs.demonstrations(state.chosen).tolist())


class PriorFeatures(_ClosestLast):
    """The default preset's. The prior predicts, so selecting needs no LLM."""

    state_names: tuple[str, ...] = ("best_prior", "second_prior", "prior_not_shown", "closest", "diversity", "step")
    candidate_names: tuple[str, ...] = (*_GROUP_NAMES, "prior", "log_prior", "new_prior")

    def observe(self, state: State) -> Observation:
        inputs = state.inputs
        log_prior = np.take_along_axis(inputs.log_prior, inputs.groups, 1)
        prior, is_new = np.exp(log_prior), state.times_shown == 0
        prior_not_shown = inputs.by_group(prior * is_new).sum(1)
        overall = [inputs.by_group(prior)[:, :2], prior_not_shown, inputs.similarity.max(1), *_progress(state)]
        each = [*_group_features(state), prior, np.maximum(log_prior, -8) / 4, 2 * is_new * np.sqrt(prior)]
        return Observation(state, np.column_stack(overall), np.stack(each, -1), state.unused)

    def predict(self, state: State) -> np.ndarray:
        """The prior's favourite among the labels shown. Candidate lists are in the prior's order."""
        return state.inputs.groups[np.arange(len(state.inputs)), state.chosen.min(1)]


@dataclass
class PaperFeatures(_ClosestLast):
    """The paper's. The LLM predicts after every step."""

    index: Index
    labels: int
    """How many there are."""
    label_by_llm: Callable[[list[str], list[list[int]]], np.ndarray]
    """From texts and their demonstrations to the LLM's labels, with `NONE` where it gave none."""

    state_names = ("text_sketch", "demonstrations_sketch", "prediction_one_hot", "diversity", "step")
    candidate_names = _GROUP_NAMES

    def observe(self, state: State) -> Observation:
        """φ(s) = φx(x) ⊕ φE(E) ⊕ φy(ŷ) ⊕ D, the paper's Eq. 1, and the step."""
        lexicon, inputs = self.index.lexicon, state.inputs
        text = lexicon.transform(inputs.texts.tolist()) @ lexicon.projection
        demonstrations = np.zeros_like(text)
        for rows in np.take_along_axis(inputs.rows, state.chosen, 1).T:
            demonstrations += self.index.vectors.sparse[rows] @ lexicon.projection / state.step
        prediction = state.prediction[:, None] == np.arange(self.labels)
        overall = np.column_stack([text, demonstrations, prediction, *_progress(state)])
        return Observation(state, overall, np.stack(_group_features(state), -1), state.unused)

    def predict(self, state: State) -> np.ndarray:
        return self.label_by_llm(state.inputs.texts.tolist(), self.demonstrations(state))
