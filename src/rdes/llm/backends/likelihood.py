"""The likelihood of a given output, from the servers that can tell it: llama.cpp and `vllm serve`.

Both are given token ids from their own tokenizer. Left to spell a forced text by itself, a model picks other tokens
than the usual ones wherever it finds the text unlikely, and their probabilities are not the output's.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

from rdes.llm.backends.dialect import Dialect, escaped, with_fields
from rdes.llm.backends.server import Server
from rdes.llm.backends.thinking import NO_THINKING
from rdes.llm.backends.top_logprobs import LOWEST
from rdes.llm.base import LikelihoodRequest, Reply

Turns = list[dict[str, str]]
LIST_LENGTHS = (32, 2048, 10**7)
"""How many of the likeliest tokens to ask llama.cpp for, in turn, until one is among them. The last means all."""


class NoLikelihood(Exception):
    """The server answered, without the probabilities that were asked for."""


class Scorer(ABC):
    def __init__(self, server: Server) -> None:
        self.server = server

    @abstractmethod
    def _prompt_tokens(self, text: str) -> list[int]:
        """With any token that the model wants at the start."""

    @abstractmethod
    def _text_tokens(self, text: str) -> list[int]: ...

    @abstractmethod
    def _chat_tokens(self, turns: Turns) -> list[int]:
        """Up to where the assistant's next turn begins."""

    @abstractmethod
    def _logprobs(self, prompt: list[int], output: list[int]) -> Sequence[float]:
        """Of each token of `output`, before any sampling."""

    def score(self, request: LikelihoodRequest, dialect: Dialect) -> Reply:
        try:
            if dialect.plain:
                prompt = self._prompt_tokens(escaped(request.text))
                output = self._tokens_after(request.cue or request.body[-1:], request.continuation)
            else:
                prompt = self._chat_tokens(dialect.turns(request))
                output = [*self._tokens_after("\n", request.output.removeprefix(" ")), self._end_of_turn]
            needed, limit = len(prompt) + len(output), self.server.settings.context_length
            if needed >= limit:
                return Reply(error=f"the prompt needs {needed + 1} tokens and the context holds {limit}")
            logprobs = [max(logprob, LOWEST) for logprob in self._logprobs(prompt, output)] if output else []
        except (ValueError, TypeError, LookupError) as error:
            raise NoLikelihood from error
        if len(logprobs) != len(output):
            raise NoLikelihood
        return Reply(logprobs=(sum(logprobs, 0.0),), prompt_tokens=len(prompt), completion_tokens=len(output))

    def _tokens_after(self, lead: str, text: str) -> list[int]:
        """A text's tokens as they fall after `lead`. Alone, some tokenizers would put a space before it."""
        before, together = self._text_tokens(lead), self._text_tokens(lead + escaped(text))
        return together[len(before) :] if together[: len(before)] == before else self._text_tokens(escaped(text))

    @cached_property
    def _end_of_turn(self) -> int:
        """The token that the chat template puts after an answer: the first after two answers have differed."""
        question = {"role": "user", "content": "Name a letter."}
        first, second = (self._chat_tokens([question, {"role": "assistant", "content": a}, question]) for a in "ab")
        differing = [place for place, (one, other) in enumerate(zip(first, second, strict=True)) if one != other]
        return first[differing[-1] + 1]

    @property
    def _for_template(self) -> dict[str, Any]:
        """The output follows the prompt at once, so thinking is off whatever the settings say."""
        return (self.server.settings.parameters.get("chat_template_kwargs") or {}) | NO_THINKING

    def _complete(self, prompt: list[int], **arguments: Any) -> dict[str, Any]:
        """The logprobs of a completion. The user's parameters go along, unless the measurement needs that field."""
        settings = self.server.settings
        arguments = {"model": settings.name, "prompt": prompt, "temperature": 0, **arguments}
        needed = {*arguments, *arguments.get("extra_body", ())}
        parameters = {name: value for name, value in settings.parameters.items() if name not in needed}
        body = self.server.complete(with_fields(arguments, parameters))
        return json.loads(body)["choices"][0]["logprobs"]


class VLLMScorer(Scorer):
    """Reads prompt and output in one pass, and echoes each token's probability."""

    def _prompt_tokens(self, text: str) -> list[int]:
        return self.server.extension("tokenize", prompt=text, add_special_tokens=True)["tokens"]

    def _text_tokens(self, text: str) -> list[int]:
        return self.server.extension("tokenize", prompt=text, add_special_tokens=False)["tokens"]

    def _chat_tokens(self, turns: Turns) -> list[int]:
        return self.server.extension("tokenize", messages=turns, chat_template_kwargs=self._for_template)["tokens"]

    def _logprobs(self, prompt: list[int], output: list[int]) -> Sequence[float]:
        return self._complete(prompt + output, echo=True, max_tokens=0, logprobs=1)["token_logprobs"][len(prompt) :]


class LlamaCppScorer(Scorer):
    """Gives no probabilities for a prompt, so a grammar makes it write the output's tokens.

    A grammar that names part of a character, or the end of a turn, crashes the server. Such a token is looked up among
    the likeliest ones at its place instead.
    """

    def __init__(self, server: Server) -> None:
        super().__init__(server)
        self._printable: set[int] = set()

    def _prompt_tokens(self, text: str) -> list[int]:
        return self.server.extension("tokenize", content=text, add_special=True)["tokens"]

    def _text_tokens(self, text: str) -> list[int]:
        tokens = self.server.extension("tokenize", content=text, parse_special=False, with_pieces=True)["tokens"]
        for token in tokens:
            piece = token["piece"]  # a list of bytes, unless it is whole characters
            if isinstance(piece, str) and piece and piece.replace("\n", "").replace("\t", "").isprintable():
                self._printable.add(token["id"])
        return [token["id"] for token in tokens]

    def _chat_tokens(self, turns: Turns) -> list[int]:
        rendered = self.server.extension("apply-template", messages=turns, chat_template_kwargs=self._for_template)
        return self._prompt_tokens(rendered["prompt"])

    def _logprobs(self, prompt: list[int], output: list[int]) -> Sequence[float]:
        logprobs: list[float] = []
        for printable, run in groupby(output, self._printable.__contains__):
            if printable:
                logprobs += self._force(prompt + output[: len(logprobs)], list(run))
            else:
                for token in run:
                    logprobs.append(self._look_up(prompt + output[: len(logprobs)], token))
        return logprobs

    def _force(self, prompt: list[int], tokens: list[int]) -> list[float]:
        grammar = "root ::= " + " ".join(f"<[{token}]>" for token in tokens)
        steps = self._complete(prompt, max_tokens=len(tokens), logprobs=1, extra_body={"grammar": grammar})["content"]
        if [step["id"] for step in steps if step["top_logprobs"]] != tokens:  # drafted tokens come without any
            raise NoLikelihood
        return [step["logprob"] for step in steps]

    def _look_up(self, prompt: list[int], token: int) -> float:
        any_letter = {"grammar": 'root ::= "a"'}  # the server reports nothing if it writes part of a character
        for length in LIST_LENGTHS:
            (step,) = self._complete(prompt, max_tokens=1, logprobs=length, extra_body=any_letter)["content"]
            for listed in step["top_logprobs"]:
                if listed["id"] == token:
                    return listed["logprob"]
        raise NoLikelihood


SCORERS: dict[str, type[LlamaCppScorer | VLLMScorer]] = {"llamacpp": LlamaCppScorer, "vllm": VLLMScorer}
"""By the `owned_by` of a server's models."""
