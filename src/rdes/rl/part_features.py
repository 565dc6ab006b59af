"""What an agent sees where outputs have parts. No feature names a word of any task, so a policy carries over."""

import numpy as np

from rdes.kinds.generate import Generation
from rdes.retrieval.candidates import NONE
from rdes.rl.environment import STOP, Observation, State

SCALE = 5.0
"""Brings the differences between an input's candidates to about 1."""


def _against_best(values: np.ndarray, state: State) -> np.ndarray:
    best = np.where(state.inputs.rows == NONE, -np.inf, values).max(1, keepdims=True)
    return SCALE * (values - best)


def _not_yet_shown(has: np.ndarray, weights: np.ndarray, state: State) -> np.ndarray:
    """(n, items): the weights of the items that no chosen candidate has. `has` is (n, places, items)."""
    return weights * ~(has & state.shown[:, :, None]).any(1)


def _adds(has: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """(n, places): the weight of the missing items that each candidate would show"""
    return (has @ missing[:, :, None])[:, :, 0]


def _most_like_chosen(likeness: np.ndarray, state: State) -> np.ndarray:
    return np.where(state.shown[:, None, :], likeness, 0).max(2)


class PartFeatures:
    """The first demonstration to be chosen is shown last, next to the input, where it sways an LLM most."""

    may_stop = True
    state_names: tuple[str, ...] = ("constant", "step", "parts_not_shown", "terms_not_shown", "doubt", "best_f1_shown")
    candidate_names: tuple[str, ...] = (
        "meaning",
        "wording",
        "influence",
        "parts_f1",
        "stray_parts",
        "more_parts",
        "pattern_chance",
        "new_pattern_chance",
        "new_parts",
        "new_terms",
        "new_copied_terms",
        "input_like_chosen",
        "parts_like_chosen",
        "repeats_a_pattern",
        "longer_input",
        "shorter_input",
        "tokens",
        "first_wording",
        "first_parts_f1",
    )

    def __init__(self, kind: Generation) -> None:
        self.kind = kind
        self._counted: tuple[object, np.ndarray, np.ndarray] | None = None

    def tokens(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's tokens, and each input's room for them. They are counted once for a batch of episodes."""
        if self._counted is None or self._counted[0] is not state.inputs:
            rows = state.inputs.rows.tolist()
            tokens = np.array([[0 if row == NONE else self.kind.shot_tokens(row) for row in own] for own in rows])
            room = np.array([self.kind.room_for_demonstrations(text) for text in state.inputs.texts])
            self._counted = state.inputs, tokens, room
        return self._counted[1:]

    def relative_tokens(self, state: State) -> np.ndarray:
        """(n, places): 1 for a candidate as long as the mean of that input's"""
        tokens, _ = self.tokens(state)
        return tokens * (tokens > 0).sum(1, keepdims=True) / tokens.sum(1, keepdims=True)

    def observe(self, state: State) -> Observation:
        inputs, is_first = state.inputs, state.step == 0
        expected_parts = np.maximum(inputs.part_chances.sum(1, keepdims=True), 1)
        parts_missing = _not_yet_shown(inputs.has_part, inputs.part_chances / expected_parts, state)
        terms_missing = _not_yet_shown(inputs.has_term, inputs.term_weights, state)
        copies_missing = _not_yet_shown(inputs.copies_term, inputs.term_weights, state)
        parts_like_chosen = _most_like_chosen(inputs.part_likeness, state)
        wording, parts_f1 = _against_best(inputs.wording, state), _against_best(inputs.parts_f1, state)
        each = {
            "meaning": _against_best(inputs.meaning, state),
            "wording": wording,
            "influence": _against_best(inputs.influence, state),
            "parts_f1": parts_f1,
            "stray_parts": SCALE * inputs.stray_parts,
            "more_parts": SCALE * inputs.size_ratio,
            "pattern_chance": 2 * np.sqrt(inputs.pattern_chance),
            "new_pattern_chance": 2 * np.sqrt(inputs.pattern_chance) * (parts_like_chosen < 1),
            "new_parts": SCALE * _adds(inputs.has_part, parts_missing),
            "new_terms": SCALE * _adds(inputs.has_term, terms_missing),
            "new_copied_terms": SCALE * _adds(inputs.copies_term, copies_missing),
            "input_like_chosen": SCALE * _most_like_chosen(inputs.input_likeness, state),
            "parts_like_chosen": 2 * parts_like_chosen,
            "repeats_a_pattern": parts_like_chosen == 1,
            "longer_input": 2 * np.maximum(inputs.length_ratio, 0),
            "shorter_input": 2 * np.maximum(-inputs.length_ratio, 0),
            "tokens": 2 * self.relative_tokens(state),
            "first_wording": is_first * wording,
            "first_parts_f1": is_first * parts_f1,
        }
        overall = {
            "constant": np.ones(len(inputs)),
            "step": np.full(len(inputs), state.step / state.k),
            "parts_not_shown": SCALE * parts_missing.sum(1),
            "terms_not_shown": 2 * terms_missing.sum(1),
            "doubt": SCALE * (inputs.part_chances * (1 - inputs.part_chances) / expected_parts).sum(1),
            "best_f1_shown": SCALE * ((inputs.parts_f1 * state.shown).max(1) - 1),
        }
        tokens, room = self.tokens(state)
        room_left = room - (tokens * state.shown).sum(1)
        return Observation(
            state,
            np.column_stack([overall[name] for name in self.state_names]),
            np.stack([each[name] for name in self.candidate_names], -1),
            state.unused & (tokens <= room_left[:, None]) & ~state.stopped[:, None],
        )

    def predict(self, state: State) -> np.ndarray:
        """Selecting asks no LLM, so there is no prediction."""
        return state.prediction

    def demonstrations(self, state: State) -> list[list[int]]:
        episodes = zip(state.inputs.rows.tolist(), state.chosen.tolist(), strict=True)
        return [[rows[place] for place in reversed(places) if place != STOP] for rows, places in episodes]
