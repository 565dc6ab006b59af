"""What RDES asks of an LLM. Back ends implement `LLM`; the cache wraps one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable


@dataclass(frozen=True)
class Request:
    """One prompt. With `choices` the LLM picks one of them; without, it writes freely."""

    instruction: str
    """The opening that many requests share, so that its keys and values are computed once."""
    body: str
    cue: str = ""
    """The words that the answer follows, such as "Label:"."""
    choices: tuple[str, ...] = ()
    exact: bool = True
    """False when only the best choice matters, which lets a back end estimate the scores of the others."""
    max_tokens: int = 64
    """The limit on free writing. A back end allows a choice as many tokens as it needs."""
    stop: tuple[str, ...] = ()
    temperature: float = 0.0
    seed: int = 0

    @property
    def question(self) -> str:
        return f"{self.body}\n{self.cue}" if self.cue else self.body

    @property
    def text(self) -> str:
        """The whole prompt, for a model that takes no chat template."""
        return f"{self.instruction}\n\n{self.question}"


@dataclass(frozen=True)
class Reply:
    text: str = ""
    logprobs: tuple[float, ...] | None = None
    """A finite log-probability for each choice, not normalised over them; None where the back end has none."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cut: bool = False
    """The reply reached its token limit."""
    error: str | None = None
    """Why this request alone failed, without any of its text. Failures are never cached."""
    saved_seconds: float = field(default=0.0, compare=False)
    """For a reply from the cache, its share of the time that its batch took."""


Finished = list[tuple[int, Reply]]
"""Replies that were finished together, each with its request's position."""


@runtime_checkable
class LLM(Protocol):
    """Making one is cheap: weights load, and connections open, on the first request."""

    @property
    def identity(self) -> dict[str, str]:
        """All but the request that decides a reply: back end, endpoint, model, revision, precision. Never a key."""

    @property
    def context_length(self) -> int:
        """How many tokens a prompt and its reply may take together."""

    def stream(self, requests: Sequence[Request]) -> Iterator[Finished]:
        """Answer every request once, in any order. Raise `LLMError` when the LLM as a whole fails."""


def complete(llm: LLM, requests: Sequence[Request]) -> list[Reply]:
    """The replies in the requests' order."""
    replies = dict(pair for finished in llm.stream(requests) for pair in finished)
    return [replies[position] for position in range(len(requests))]
