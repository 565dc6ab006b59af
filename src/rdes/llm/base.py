"""What RDES asks of an LLM. Back ends implement `LLM`; the cache wraps one."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import ClassVar, Literal, NamedTuple, Protocol, Self, runtime_checkable


class Message(NamedTuple):
    """One turn of a chat, in a request's `messages`. It is a named tuple.

    Attributes:
        role: "system", "user" or "assistant".
        content: The turn's text.
    """

    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class _Prompted:
    """What every request has: a rendered prompt, and how to sample. The public requests document these fields."""

    instruction: str
    body: str
    cue: str = ""
    _: KW_ONLY
    messages: tuple[Message, ...] = ()
    temperature: float = 0.0
    seed: int = 0

    @property
    def question(self) -> str:
        """The prompt without its instruction: `body`, and then any `cue` on a line of its own."""
        return f"{self.body}\n{self.cue}" if self.cue else self.body

    @property
    def text(self) -> str:
        """The whole prompt as plain text, for a model that takes no chat template."""
        return f"{self.instruction}\n\n{self.question}" if self.instruction else self.question


@dataclass(frozen=True)
class ChoiceRequest(_Prompted):
    """Asks an LLM to score some choices, or failing that, to write one of them.

    The `Reply` has a log-probability for each choice in `logprobs`, or else the written choice in `text`. As on a
    `WriteRequest`, you can read `max_tokens` and `stop`, which here are always 64 and empty.

    Attributes:
        instruction: The prompt's opening. Many requests share it, so a back end can process it once.
        body: The rest of the prompt, such as the demonstrations and the new text.
        cue: The words that the answer follows, such as "Label:".
        messages: The same prompt as a tuple of `Message`, for a chat model. Without them, such a model gets `text` as
            one turn.
        temperature: The temperature for sampling. With 0, the likeliest token is always taken.
        seed: Seeds the sampling.
        choices: The possible answers, as a tuple of strings.
        exact: False if only the best choice matters, which lets a back end estimate the scores of the others.
        whole: False if a back end may score just the shortest beginning that tells a choice from the others. With many
            long choices, that is several times faster.
    """

    choices: tuple[str, ...] = ()
    exact: bool = True
    whole: bool = True

    # An LLM of a user's own may read these on any request. Ours allow a choice as many tokens as it needs.
    max_tokens: ClassVar[int] = 64
    stop: ClassVar[tuple[str, ...]] = ()


@dataclass(frozen=True)
class WriteRequest(_Prompted):
    """Asks an LLM to write freely.

    The `Reply` has what was written in `text`. As on a `ChoiceRequest`, you can read `choices` and `exact`, which here
    are always empty and True.

    Attributes:
        instruction: The prompt's opening. Many requests share it, so a back end can process it once.
        body: The rest of the prompt, such as the demonstrations and the new text.
        cue: The words that the answer follows, such as "Label:".
        messages: The same prompt as a tuple of `Message`, for a chat model. Without them, such a model gets `text` as
            one turn.
        temperature: The temperature for sampling. With 0, the likeliest token is always taken.
        seed: Seeds the sampling.
        max_tokens: The most tokens to write.
        stop: A tuple of strings. The reply ends before the first of them to appear.
    """

    max_tokens: int = 64
    stop: tuple[str, ...] = ()

    # An LLM of a user's own may read these on any request.
    choices: ClassVar[tuple[str, ...]] = ()
    exact: ClassVar[bool] = True

    def for_chat(self) -> Self:
        """Give the request as a chat model should get it.

        The stops mark the end of an output in the plain prompt, and would cut a code fence or indented JSON short.
        After `messages`, the end of the turn ends the reply instead.

        Returns:
            A copy without `stop` if the request has `messages`, and otherwise the request itself.
        """
        return replace(self, stop=()) if self.messages else self


@dataclass(frozen=True)
class LikelihoodRequest(WriteRequest):
    """Asks an LLM for the log-probability of writing a given output and then ending.

    The `Reply` has that as the only item of `logprobs`. A back end that cannot score an output writes, as for any other
    `WriteRequest`, and never shows `output` to the model.

    Attributes:
        instruction, body, cue, messages: The prompt, as in a `WriteRequest`.
        temperature, seed, max_tokens, stop: How to write, as in a `WriteRequest`.
        output: The output to score, exactly as it follows the plain prompt, with any leading space. In a chat turn it
            goes without that space.
    """

    output: str = ""

    @property
    def continuation(self) -> str:
        """All that is scored after a plain prompt: `output`, and then the first of `stop` if there is one.

        In a chat, the end of the turn takes the place of the stop.
        """
        return self.output + (self.stop[0] if self.stop else "")


Request = ChoiceRequest | WriteRequest


@dataclass(frozen=True)
class Reply:
    """An LLM's answer to one request. Every field has a default, so fill in those that you have.

    Attributes:
        text: What the LLM wrote.
        logprobs: A tuple with a finite log-probability for each choice, not normalised over them, or with one for the
            output whose likelihood was asked for. None where the back end has none.
        prompt_tokens: The tokens of the prompt.
        completion_tokens: The tokens of the reply.
        cut: Whether the reply reached its token limit.
        error: Why this request alone failed, or None. It must quote none of the request's text. Failures are never
            cached.
        saved_seconds: For a reply from the cache, its share of the time that its batch took.
    """

    text: str = ""
    logprobs: tuple[float, ...] | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cut: bool = False
    error: str | None = None
    saved_seconds: float = field(default=0.0, compare=False)


Finished = list[tuple[int, Reply]]
"""Replies that were finished together, each with its request's position."""


@runtime_checkable
class LLM(Protocol):
    """What RDES needs of an LLM: `identity`, `context_length` and `stream`.

    Any object with those can be an estimator's `llm`, without inheriting from this protocol. Making one should be
    cheap: load weights, and open connections, on the first request. Such an object is not saved with a model, so pass
    it to `load` as well.
    """

    @property
    def identity(self) -> dict[str, str]:
        """A dict of strings with all that decides a reply, apart from the request.

        That is the back end, endpoint, model, revision and precision, and never an API key. The cache keeps replies by
        it, and a classifier uses it to notice that its LLM was swapped.
        """

    @property
    def context_length(self) -> int:
        """How many tokens a prompt and its reply may take together."""

    def stream(self, requests: Sequence[Request]) -> Iterator[Finished]:
        """Answer every request once, in any order.

        Args:
            requests: Each is a `ChoiceRequest`, a `WriteRequest` or a `LikelihoodRequest`.

        Yields:
            A list for each batch of replies that finish together. Each item is a pair of the request's position in
            `requests` and its `Reply`. A request that fails alone gets a reply with an `error`.

        Raises:
            LLMError: The LLM as a whole fails.
        """


def in_chat(llm: LLM) -> LLM | None:
    """The same LLM with its prompts in its chat template, if it takes plain prompts now and has that choice."""
    return llm.in_chat() if hasattr(llm, "in_chat") else None


def complete(llm: LLM, requests: Sequence[Request]) -> list[Reply]:
    """The replies in the requests' order."""
    replies = dict(pair for finished in llm.stream(requests) for pair in finished)
    return [replies[position] for position in range(len(requests))]
