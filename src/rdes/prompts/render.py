"""Prompts. Data is joined into them, never used as a template."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from rdes.errors import InputError
from rdes.examples import Pool
from rdes.llm import ChoiceRequest, Request
from rdes.prompts.text import escape_control_tokens, estimate_tokens, shorten
from rdes.settings import Settings

CUE = "Label:"
DESCRIPTION_TOKENS = 100
REPLY_ROOM = 96
"""Tokens of the context left for a chat template and the answer."""


@dataclass(frozen=True)
class Prompt:
    request: Request
    demonstrations: list[int]
    """Rows of the pool, as shown."""
    labels: list[int]
    """The labels on offer, in the order of the request's choices."""
    dropped: int
    """Demonstrations left out for want of context."""
    cut: bool
    """The input or a demonstration was shortened."""


class Prompter:
    """The paper's standard prompt: every label, the demonstrations, the input."""

    def __init__(self, pool: Pool, settings: Settings, context_length: int) -> None:
        self.pool, self.settings, self.context_length = pool, settings, context_length
        self.names = [escape_control_tokens(label) for label in pool.labels]
        self.room = context_length - REPLY_ROOM - self._written - estimate_tokens(self.instruction)
        if self.room < 32:
            raise InputError(
                f"The instruction and labels alone nearly fill the LLM's context of {context_length} tokens. "
                "Raise context_length, shorten them, lower reasoning.max_tokens, or use the default preset."
            )
        self.text_tokens = min(settings.max_text_tokens, self.room // 4)

    @property
    def _written(self) -> int:
        """The tokens that the LLM may write before it answers."""
        return self.settings.reasoning.max_tokens

    @property
    def bare(self) -> "Prompter":
        """The same without explanations in its demonstrations."""
        return self

    @cached_property
    def instruction(self) -> str:
        everything = range(len(self.names))
        return (
            f"{self.settings.instruction} Answer with one of these labels only.\n"
            f"Labels: {', '.join(self.names)}\n{self._glossary(everything)}"
        ).rstrip()

    def _offer(self, demonstrations: Sequence[int]) -> tuple[list[int], str]:
        """The labels on offer, and what this prompt alone says of them."""
        return list(range(len(self.names))), ""

    def _glossary(self, labels: Iterable[int]) -> str:
        described = ((self.names[label], self.settings.descriptions.get(self.pool.labels[label])) for label in labels)
        return "".join(
            f"{name} means: {shorten(escape_control_tokens(meaning), DESCRIPTION_TOKENS)}\n"
            for name, meaning in described
            if meaning
        )

    def _answer(self, row: int) -> str:
        return f"{CUE} {self.names[self.pool.y[row]]}"

    def _request(self, body: str, labels: list[int], exact: bool) -> Request:
        return ChoiceRequest(self.instruction, body, CUE, tuple(self.names[label] for label in labels), exact)

    def prompt(self, text: str, demonstrations: Iterable[int], *, exact: bool = True) -> Prompt:
        """Each text is capped first. If the prompt is still too long, whole demonstrations go, the first first."""
        rows = [int(row) for row in demonstrations]
        whole = [escape_control_tokens(part) for part in (*(self.pool.inputs[row] for row in rows), text)]
        texts = [shorten(part, self.text_tokens) for part in whole]
        shown = [f"Text: {part}\n{self._answer(row)}\n" for part, row in zip(texts, rows, strict=False)]
        for dropped in range(len(rows) + 1):
            labels, about = self._offer(rows[dropped:])
            body = f"{about}{''.join(shown[dropped:])}Text: {texts[-1]}"
            if 3 * len(body) <= self.room or estimate_tokens(body) <= self.room:
                break
        request = self._request(body, labels, exact)
        return Prompt(request, rows[dropped:], labels, dropped, cut=texts[dropped:] != whole[dropped:])


class ShortlistPrompter(Prompter):
    """Offers the labels of the demonstrations alone. Listing them as well makes small models less accurate."""

    @cached_property
    def instruction(self) -> str:
        return f"{self.settings.instruction} Answer only with one of the labels below."

    def _offer(self, demonstrations: Sequence[int]) -> tuple[list[int], str]:
        labels = sorted({int(self.pool.y[row]) for row in demonstrations})
        return labels, self._glossary(labels)


def prompter_for(pool: Pool, settings: Settings, context_length: int) -> Prompter:
    return (Prompter if settings.preset == "paper" else ShortlistPrompter)(pool, settings, context_length)
