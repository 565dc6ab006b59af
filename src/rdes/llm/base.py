"""What RDES asks of an LLM. Back ends implement `LLM`; the cache wraps one."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import ClassVar, Literal, NamedTuple, Protocol, Self, runtime_checkable


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class _Prompted:
    """What every request has: a rendered prompt, and how to sample."""

    instruction: str
    """The opening that many requests share, so that its keys and values are computed once."""
    body: str
    cue: str = ""
    """The words that the answer follows, such as "Label:"."""
    _: KW_ONLY
    messages: tuple[Message, ...] = ()
    """The same prompt as turns, for a chat model. Without them, such a model gets `text` as one turn."""
    temperature: float = 0.0
    seed: int = 0

    @property
    def question(self) -> str:
        return f"{self.body}\n{self.cue}" if self.cue else self.body

    @property
    def text(self) -> str:
        """The whole prompt, for a model that takes no chat template."""
        return f"{self.instruction}\n\n{self.question}" if self.instruction else self.question


@dataclass(frozen=True)
class ChoiceRequest(_Prompted):
    """Score the `choices`, or failing that, write one of them."""

    choices: tuple[str, ...] = ()
    exact: bool = True
    """False when only the best choice matters, which lets a back end estimate the scores of the others."""

    # An LLM of a user's own may read these on any request. Ours allow a choice as many tokens as it needs.
    max_tokens: ClassVar[int] = 64
    stop: ClassVar[tuple[str, ...]] = ()


@dataclass(frozen=True)
class WriteRequest(_Prompted):
    """Write freely, up to `max_tokens` or the first of the `stop` strings."""

    max_tokens: int = 64
    stop: tuple[str, ...] = ()

    # An LLM of a user's own may read these on any request.
    choices: ClassVar[tuple[str, ...]] = ()
    exact: ClassVar[bool] = True

    def for_chat(self) -> Self:
        """As a chat model gets it. After `messages`, the end of the turn ends the reply.

        The stops mark the end of an output in the plain prompt, and would cut a code fence or indented JSON short.
        """
        return replace(self, stop=()) if self.messages else self


@dataclass(frozen=True)
class LikelihoodRequest(WriteRequest):
    """Give the log-probability of writing `output` and then ending, as the reply's only `logprobs`.

    A back end that cannot do so writes, as for any other `WriteRequest`, and never shows `output` to the model.
    """

    output: str = ""
    """Exactly as it follows the plain prompt, with any leading space. In a chat turn it goes without that space."""

    @property
    def continuation(self) -> str:
        """All that is scored after a plain prompt. In a chat, the end of the turn takes the place of the stop."""
        return self.output + (self.stop[0] if self.stop else "")


Request = ChoiceRequest | WriteRequest


@dataclass(frozen=True)
class Reply:
    text: str = ""
    logprobs: tuple[float, ...] | None = None
    """A finite log-probability for each choice, not normalised over them, or for the output whose likelihood was asked
    for. None where the back end has none."""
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


def in_chat(llm: LLM) -> LLM | None:
    """The same LLM with its prompts in its chat template, if it takes plain prompts now and has that choice."""
    return llm.in_chat() if hasattr(llm, "in_chat") else None


def complete(llm: LLM, requests: Sequence[Request]) -> list[Reply]:
    """The replies in the requests' order."""
    replies = dict(pair for finished in llm.stream(requests) for pair in finished)
    return [replies[position] for position in range(len(requests))]
