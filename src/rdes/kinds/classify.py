"""Classification: the output is one of the pool's labels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import softmax

from rdes.kinds.base import Reading
from rdes.kinds.label_prompts import LabelPrompts
from rdes.llm import ChoiceRequest, Message, Reply
from rdes.llm.label_parsing import parse_label
from rdes.prompts.layouts import Markers
from rdes.prompts.prompt import Prompt
from rdes.prompts.text import as_line

LAYOUT = Markers("Text:", "Label:")
NONE_OF_THESE = "none of these"
SMOOTHING = 0.05
"""The probability that a plain text reply leaves to the other labels."""


def read_choice(choices: Sequence[str], reply: Reply) -> np.ndarray | None:
    """The probability of each choice, or None if the reply names none."""
    if reply.logprobs is not None:
        return softmax(reply.logprobs)
    choice = parse_label(reply.text, choices, cut=reply.cut)
    if choice is None:
        return None
    probabilities = np.full(len(choices), SMOOTHING / len(choices))
    probabilities[choice] += 1 - SMOOTHING
    return probabilities


class Classification(LabelPrompts):
    """Offers the labels of the demonstrations alone. Listing them as well makes small models less accurate."""

    layout = LAYOUT
    exact = True
    """Whether the losing labels' scores matter too, as they do when they are combined with the prior."""

    @cached_property
    def _none(self) -> tuple[int, ...]:
        """The label for texts that are out of scope, if there is one. It is always on offer, and comes last."""
        return () if self.settings.out_of_scope is None else (self.labels.index(self.settings.out_of_scope),)

    @cached_property
    def names(self) -> list[str]:
        names = [as_line(label) for label in self.labels]
        if self._none and NONE_OF_THESE not in map(str.casefold, names):
            names[self._none[0]] = NONE_OF_THESE
        return names

    @cached_property
    def instruction(self) -> str:
        way_out = "".join(f', or with "{self.names[none]}" if no label fits' for none in self._none)
        return f"{self.settings.instruction} Answer only with one of the labels below{way_out}."

    def _answer(self, row: int) -> str:
        return self.names[self.pool.y[row]]

    def _offer(self, rows: Sequence[int]) -> tuple[tuple[int, ...], str]:
        shown = sorted({int(self.pool.y[row]) for row in rows}.difference(self._none))
        labels = (*shown, *self._none) if rows else ()
        return labels, self._glossary(labels)

    def _for_chat(self, labels: Sequence[int]) -> str:
        return f"Labels: {', '.join(self.names[label] for label in labels)}\nReply with the label alone."

    def _messages(self, prompt: Prompt) -> tuple[Message, ...]:
        return prompt.chat()

    def request(self, prompt: Prompt) -> ChoiceRequest:
        choices = tuple(self.names[label] for label in prompt.labels)
        return ChoiceRequest(*prompt.plain(), choices, self.exact, messages=self._messages(prompt))

    def read(self, prompt: Prompt, reply: Reply) -> Reading:
        if reply.error:
            return Reading(None, error=reply.error)
        probabilities = read_choice([self.names[label] for label in prompt.labels], reply)
        if probabilities is None:
            return Reading(None, reply=reply.text)
        label = self.pool.labels[prompt.labels[probabilities.argmax()]]
        return Reading(label, probabilities, reply.text, scored=reply.logprobs is not None)

    def score(self, predicted: str, true: str) -> float:
        return float(predicted == true)


class ListedClassification(Classification):
    """The paper's standard prompt, which lists and offers every label. The LLM's best label is the answer."""

    exact = False

    @cached_property
    def instruction(self) -> str:
        return (
            f"{self.settings.instruction} Answer with one of these labels only.\n"
            f"Labels: {', '.join(self.names)}\n{self._glossary(range(len(self.names)))}"
        ).rstrip()

    def _offer(self, rows: Sequence[int]) -> tuple[tuple[int, ...], str]:
        return tuple(range(len(self.names))), ""

    def _for_chat(self, labels: Sequence[int]) -> str:
        return ""

    def _messages(self, prompt: Prompt) -> tuple[Message, ...]:
        """As in the paper, a chat model gets the whole prompt as one turn."""
        return ()
