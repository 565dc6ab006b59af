"""Prompts that show texts with their labels, whether each has one or several."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from rdes.errors import InputError
from rdes.examples import Pool
from rdes.kinds.base import TEMPLATE_TOKENS
from rdes.prompts.layouts import Markers
from rdes.prompts.prompt import Prompt, Shot
from rdes.prompts.text import as_line, estimate_tokens, fits, shorten
from rdes.settings import Settings

DESCRIPTION_TOKENS = 100
FEWEST_TOKENS = 32

Show = Callable[[str, int], tuple[str, bool]]
"""From a text and the tokens that it may take, to what is worth showing of it and whether passages had to go."""


def whole(text: str, tokens: int) -> tuple[str, bool]:
    return text, False


class LabelPrompts:
    """Fits texts and demonstrations into the LLM's context. A kind of task says what their labels look like."""

    layout: Markers

    def __init__(self, pool: Pool, settings: Settings, context_length: int, show: Show = whole) -> None:
        self.pool, self.settings, self._show = pool, settings, show
        self.room = context_length - TEMPLATE_TOKENS - self.reply_tokens - estimate_tokens(self.instruction)
        if self.room < FEWEST_TOKENS:
            raise InputError(
                f"The instruction and labels alone nearly fill the LLM's context of {context_length} tokens. "
                "Raise context_length, shorten them, lower reasoning.max_tokens, or use the default preset."
            )
        self.text_tokens = min(settings.max_text_tokens, self.room // 4)
        self._line_of_row: dict[int, tuple[str, bool]] = {}

    @cached_property
    def labels(self) -> list[str]:
        return self.pool.labels

    @cached_property
    def names(self) -> list[str]:
        """Each label, as a prompt shows it."""
        return [as_line(label) for label in self.labels]

    @cached_property
    def instruction(self) -> str:
        return self.settings.instruction

    @property
    def reply_tokens(self) -> int:
        return self.settings.reasoning.max_tokens

    def _answer(self, row: int) -> str:
        """A demonstration's output."""
        raise NotImplementedError

    def _offer(self, rows: Sequence[int]) -> tuple[tuple[int, ...], str]:
        """The labels on offer, and what this prompt alone says of them."""
        raise NotImplementedError

    def _for_chat(self, labels: Sequence[int]) -> str:
        """What a chat's system message adds about the labels on offer."""
        return ""

    def _glossary(self, labels: Iterable[int]) -> str:
        lines = []
        for label in labels:
            if meaning := self.settings.descriptions.get(self.labels[label]):
                lines.append(f"{self.names[label]} means: {shorten(as_line(meaning), DESCRIPTION_TOKENS)}\n")
        return "".join(lines)

    def _line(self, text: str) -> tuple[str, bool]:
        """The text as it is shown, and whether it was cut."""
        shown, lost_passages = self._show(text, self.text_tokens)
        line = as_line(shown)
        short = shorten(line, self.text_tokens)
        return short, lost_passages or short != line

    def prompt(self, text: str, rows: Sequence[int]) -> Prompt:
        """Each text is capped first. If the prompt is still too long, whole demonstrations go, the first first."""
        rows = tuple(map(int, rows))
        for row in rows:
            if row not in self._line_of_row:
                self._line_of_row[row] = self._line(self.pool.inputs[row])
        lines, cut = zip(*(self._line_of_row[row] for row in rows), self._line(text), strict=True)
        shots = tuple(Shot(line, self._answer(row)) for line, row in zip(lines, rows, strict=False))
        for dropped in range(len(rows) + 1):
            labels, glossary = self._offer(rows[dropped:])
            prompt = Prompt(
                self.layout,
                self.instruction,
                shots[dropped:],
                lines[-1],
                preamble=glossary,
                chat_preamble=self._for_chat(labels),
                rows=rows[dropped:],
                labels=labels,
                dropped=dropped,
                cut=any(cut[dropped:]),
            )
            if fits(prompt.plain().body, self.room):
                break
        return prompt
