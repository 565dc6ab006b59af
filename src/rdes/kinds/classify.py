"""Classification: the output is one of the pool's labels."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy.special import softmax

from rdes.errors import InputError
from rdes.examples import Pool
from rdes.kinds.base import TEMPLATE_TOKENS, Reading
from rdes.llm import ChoiceRequest, Reply
from rdes.llm.label_parsing import parse_label
from rdes.prompts.layouts import Markers
from rdes.prompts.prompt import Prompt, Shot
from rdes.prompts.text import as_line, estimate_tokens, fits, shorten
from rdes.settings import Settings

LAYOUT = Markers("Text:", "Label:")
DESCRIPTION_TOKENS = 100
FEWEST_TOKENS = 32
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


class Classification:
    """Offers the labels of the demonstrations alone. Listing them as well makes small models less accurate.

    `clean` takes out of a text what is not worth showing.
    """

    exact = True
    """Whether the losing labels' scores matter too, as they do when they are combined with the prior."""

    def __init__(self, pool: Pool, settings: Settings, context_length: int, clean: Callable[[str], str] = str) -> None:
        self.pool, self.settings, self.clean = pool, settings, clean
        self.names = [as_line(label) for label in pool.labels]
        reserved = TEMPLATE_TOKENS + settings.reasoning.max_tokens + estimate_tokens(self.instruction)
        self.room = context_length - reserved
        if self.room < FEWEST_TOKENS:
            raise InputError(
                f"The instruction and labels alone nearly fill the LLM's context of {context_length} tokens. "
                "Raise context_length, shorten them, lower reasoning.max_tokens, or use the default preset."
            )
        self.text_tokens = min(settings.max_text_tokens, self.room // 4)

    @cached_property
    def instruction(self) -> str:
        return f"{self.settings.instruction} Answer only with one of the labels below."

    def _offer(self, rows: Sequence[int]) -> tuple[tuple[int, ...], str]:
        """The labels on offer, and what this prompt alone says of them."""
        labels = tuple(sorted({int(self.pool.y[row]) for row in rows}))
        return labels, self._glossary(labels)

    def _glossary(self, labels: Iterable[int]) -> str:
        lines = []
        for label in labels:
            if meaning := self.settings.descriptions.get(self.pool.labels[label]):
                lines.append(f"{self.names[label]} means: {shorten(as_line(meaning), DESCRIPTION_TOKENS)}\n")
        return "".join(lines)

    def prompt(self, text: str, rows: Sequence[int]) -> Prompt:
        """Each text is capped first. If the prompt is still too long, whole demonstrations go, the first first."""
        rows = tuple(map(int, rows))
        whole = [as_line(self.clean(part)) for part in (*(self.pool.inputs[row] for row in rows), text)]
        texts = [shorten(part, self.text_tokens) for part in whole]
        shots = tuple(Shot(part, self.names[self.pool.y[row]]) for part, row in zip(texts, rows, strict=False))
        for dropped in range(len(rows) + 1):
            labels, glossary = self._offer(rows[dropped:])
            prompt = Prompt(
                LAYOUT,
                self.instruction,
                shots[dropped:],
                texts[-1],
                preamble=glossary,
                rows=rows[dropped:],
                labels=labels,
                dropped=dropped,
                cut=texts[dropped:] != whole[dropped:],
            )
            if fits(prompt.plain().body, self.room):
                break
        return prompt

    def request(self, prompt: Prompt) -> ChoiceRequest:
        return ChoiceRequest(*prompt.plain(), tuple(self.names[label] for label in prompt.labels), self.exact)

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
