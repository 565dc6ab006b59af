"""A prompt keeps its parts until a request is made of it, so nothing has to split a string to find them again."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from rdes.llm import Message


class Shot(NamedTuple):
    """A demonstration, as the prompt shows it."""

    input: str
    output: str
    notes: tuple[str, ...] = ()
    """Lines between the input and the output, such as an explanation."""


class PlainText(NamedTuple):
    """A prompt for a model that continues text, in the three pieces that a request has."""

    instruction: str
    body: str
    cue: str


class Layout(Protocol):
    """How a prompt's parts become text. Data is joined in, and is never itself a template."""

    @property
    def gap(self) -> str:
        """What stands between the end of the plain prompt and the output."""

    @property
    def next_example(self) -> str:
        """What follows an output in a plain prompt, and so shows where a reply ends."""

    def example(self, shot: Shot) -> str:
        """One demonstration, with what separates it from the next."""

    def plain(self, prompt: Prompt) -> PlainText: ...

    def chat(self, prompt: Prompt) -> tuple[Message, ...]: ...


@dataclass(frozen=True)
class Prompt:
    layout: Layout
    instruction: str
    shots: tuple[Shot, ...]
    input: str
    notes: tuple[str, ...] = ()
    """Lines after the input, such as the LLM's own reasoning."""
    preamble: str = ""
    """What this prompt alone says before its demonstrations, such as the meanings of their labels."""
    chat_preamble: str = ""
    """What a chat's system message says after that. Small models do worse with it in a plain prompt."""

    rows: tuple[int, ...] = ()
    """The pool's row of each shot."""
    labels: tuple[int, ...] = ()
    """The labels on offer. A prompt for free output has none."""
    dropped: int = 0
    """Demonstrations left out for want of context."""
    cut: bool = False
    """The input or a demonstration was shortened."""

    def with_notes(self, *lines: str) -> Prompt:
        return replace(self, notes=(*self.notes, *lines))

    def plain(self) -> PlainText:
        return self.layout.plain(self)

    def chat(self) -> tuple[Message, ...]:
        return self.layout.chat(self)
