"""What an agent sees where candidates are grouped by label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from rdes.retrieval.candidates import NONE
from rdes.retrieval.index import Index
from rdes.rl.environment import STOP, Actor, Observation, State

MOST_LABELS_TO_TRY = 300
"""With more, trying the policy on each label could take longer than asking the LLM."""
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


def _prior_features(log_prior: np.ndarray, is_new: np.ndarray) -> dict[str, np.ndarray]:
    prior = np.exp(log_prior)
    return {"prior": prior, "log_prior": np.maximum(log_prior, -8) / 4, "new_prior": 2 * is_new * np.sqrt(prior)}


def _progress(state: State) -> list[np.ndarray]:
    return [state.diversity, np.full(len(state.inputs), state.step / state.k)]


class _ClosestLast:
    may_stop = False

    def demonstrations(self, state: State) -> list[list[int]]:
        rows = np.where(state.chosen == STOP, NONE, np.take_along_axis(state.inputs.rows, state.chosen, 1))
        order = np.argsort(np.take_along_axis(state.inputs.similarity, state.chosen, 1), axis=1, kind="stable")
        return [[row for row in own if row != NONE] for own in np.take_along_axis(rows, order, 1).tolist()]


class PriorFeatures(_ClosestLast):
    """The default preset's, for a prompt of exactly k demonstrations. The prior predicts, so selecting needs no LLM."""

    state_names: tuple[str, ...] = ("best_prior", "second_prior", "prior_not_shown", "closest", "diversity", "step")
    candidate_names: tuple[str, ...] = (*_GROUP_NAMES, "prior", "log_prior", "new_prior")

    def observe(self, state: State) -> Observation:
        inputs = state.inputs
        log_prior = np.take_along_axis(inputs.log_prior, inputs.groups, 1)
        prior, is_new = np.exp(log_prior), state.times_shown == 0
        prior_not_shown = inputs.by_group(prior * is_new).sum(1)
        overall = [inputs.by_group(prior)[:, :2], prior_not_shown, inputs.similarity.max(1), *_progress(state)]
        each = [*_group_features(state), *_prior_features(log_prior, is_new).values()]
        return Observation(state, np.column_stack(overall), np.stack(each, -1), state.unused)

    def predict(self, state: State) -> np.ndarray:
        """The prior's favourite among the labels shown. Candidate lists are in the prior's order."""
        return state.inputs.groups[np.arange(len(state.inputs)), state.chosen.min(1)]


@dataclass
class WidthFeatures(_ClosestLast):
    """For a linear policy that also decides how many labels and examples each input gets."""

    usual_k: int

    may_stop = True
    state_names = ("beyond_usual_k", "constant", "labels_shown", "prior_not_shown", "next_label", "doubt")
    candidate_names = (*(name for name in PriorFeatures.candidate_names if name != "predicted_label"), "second_example")

    def observe(self, state: State) -> Observation:
        inputs, is_new = state.inputs, state.times_shown == 0
        log_prior = np.take_along_axis(inputs.log_prior, inputs.groups, 1)
        prior = np.exp(log_prior)
        each = dict(zip(_GROUP_NAMES, _group_features(state), strict=True))
        each |= _prior_features(log_prior, is_new) | {"second_example": state.times_shown == 1}
        not_shown = inputs.by_group(prior * is_new)
        overall = {
            "beyond_usual_k": np.full(len(inputs), (state.step - self.usual_k + 0.5) / 3),
            "constant": np.ones(len(inputs)),
            "labels_shown": (state.distinct_groups - 3) / 3,
            "prior_not_shown": 3 * np.sqrt(not_shown.sum(1)),
            "next_label": 3 * np.sqrt(not_shown.max(1)),
            "doubt": 2 * (1 - prior.max(1)),
        }
        return Observation(
            state,
            np.column_stack([overall[name] for name in self.state_names]),
            np.stack([each[name] for name in self.candidate_names], -1),
            state.unused & ~state.stopped[:, None],
        )

    def predict(self, state: State) -> np.ndarray:
        """The features above need no prediction."""
        return state.prediction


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


@dataclass
class SparingFeatures(PaperFeatures):
    """For selecting with a trained policy. The LLM is asked only where its prediction could change the next action."""

    actor: Actor

    def predict(self, state: State) -> np.ndarray:
        if self.labels > MOST_LABELS_TO_TRY:
            return super().predict(state)
        predictions = np.full(len(state.inputs), NONE)
        supposed = (
            replace(state, prediction=np.full_like(predictions, label)) for label in (NONE, *range(self.labels))
        )
        actions = np.array([self.actor.act(self.observe(each)) for each in supposed])
        matters = (actions != actions[0]).any(0)
        demonstrations = list(compress(self.demonstrations(state), matters))
        predictions[matters] = self.label_by_llm(state.inputs.texts[matters].tolist(), demonstrations)
        return predictions
