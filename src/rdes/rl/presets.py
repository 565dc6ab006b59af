"""What each preset lets the agents see, and what it rewards."""

from dataclasses import dataclass, replace

import numpy as np

from rdes.classify.combination import Combination, Evidence
from rdes.classify.deciders import Ask, ask_where, by_llm
from rdes.classify.index import LabelCandidates, LabelIndex
from rdes.prompts.render import Prompter
from rdes.rl.mdp import Observation, State
from rdes.rl.replay import RewardModel

NEAREST_PREFERENCE = 10.0


def _candidate_features(state: State) -> list[np.ndarray]:
    inputs = state.inputs
    label_rank, rank_in_label = np.divmod(
        np.broadcast_to(np.arange(inputs.groups.shape[1]), inputs.groups.shape), state.k
    )
    return [
        5 * (inputs.similarity - inputs.similarity.max(1, keepdims=True)),
        label_rank == 0,
        label_rank == 1,
        np.log1p(label_rank),
        rank_in_label / state.k,
        state.times_shown == 0,
        state.times_shown / state.k,
        inputs.groups == state.prediction[:, None],
    ]


def _progress(state: State) -> list[np.ndarray]:
    return [state.diversity, np.full(len(state.inputs), state.step / state.k)]


@dataclass
class PaperPreset:
    """The LLM predicts after every step, and is rewarded for being right."""

    index: LabelIndex
    prompter: Prompter
    ask: Ask

    def observe(self, state: State) -> Observation:
        """φ(s) = φx(x) ⊕ φE(E) ⊕ φy(ŷ) ⊕ D, the paper's Eq. 1, and the step."""
        lexicon, inputs = self.index.index.lexicon, state.inputs
        text = lexicon.transform(inputs.texts.tolist()) @ lexicon.projection
        memory = np.zeros_like(text)
        for rows in np.take_along_axis(inputs.rows, state.chosen, 1).T:
            memory += self.index.index.vectors.sparse[rows] @ lexicon.projection / state.step
        prediction = state.prediction[:, None] == np.arange(len(self.index.pool.labels))
        features = np.column_stack([text, memory, prediction, *_progress(state)])
        return Observation(state, features, np.stack(_candidate_features(state), -1), np.zeros(inputs.groups.shape))

    def predict(self, state: State) -> np.ndarray:
        shown = zip(state.inputs.texts, state.inputs.demonstrations(state.chosen), strict=True)
        prompts = [self.prompter.prompt(text, rows, exact=False) for text, rows in shown]
        return np.array([answer.label for answer in by_llm(self.index.pool, prompts, self.ask)])

    def accuracy(self, state: State, truth: np.ndarray) -> np.ndarray:
        return state.prediction == truth


@dataclass
class DefaultPreset:
    """The prior predicts, so selecting needs no LLM. The reward is what the LLM is expected to add to the prior."""

    prompter: Prompter
    ask: Ask
    combination: Combination
    habits: RewardModel | None = None

    def observe(self, state: State) -> Observation:
        inputs = state.inputs
        log_prior = np.take_along_axis(inputs.log_prior, inputs.groups, 1)
        prior, new = np.exp(log_prior), state.times_shown == 0
        by_label = prior[:, :: state.k]
        uncovered = (by_label * new[:, :: state.k]).sum(1)
        features = np.column_stack([by_label[:, :2], uncovered, inputs.similarity.max(1), *_progress(state)])
        own = [*_candidate_features(state), prior, np.maximum(log_prior, -8) / 4, 2 * new * np.sqrt(prior)]
        return Observation(state, features, np.stack(own, -1), NEAREST_PREFERENCE * inputs.similarity)

    def predict(self, state: State) -> np.ndarray:
        """The prior's favourite among the labels shown. Candidate lists are in the prior's order."""
        return state.inputs.groups[np.arange(len(state.inputs)), state.chosen.min(1)]

    def accuracy(self, state: State, truth: np.ndarray) -> np.ndarray:
        """Each step earns its own part of the episode's expected gain."""
        assert self.habits is not None  # only training asks for rewards
        before = replace(state, chosen=state.chosen[:, :-1])
        return self.habits.expected_gain(state, self.combination) - self.habits.expected_gain(before, self.combination)

    def consult(self, inputs: LabelCandidates, places: np.ndarray, truth: np.ndarray) -> list[Evidence | None]:
        """The LLM's view of each input, with the gate off; None where it had no choice or gave no label."""
        shown = zip(inputs.texts, inputs.demonstrations(places), strict=True)
        prompts = [self.prompter.prompt(text, rows) for text, rows in shown]
        verdicts = ask_where([len(prompt.labels) > 1 for prompt in prompts], prompts, self.ask)
        return [
            Evidence(log_prior, prompt.labels, verdict.probabilities, int(label))
            if verdict and verdict.probabilities is not None
            else None
            for log_prior, prompt, verdict, label in zip(inputs.log_prior, prompts, verdicts, truth, strict=True)
        ]
