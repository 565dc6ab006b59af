"""A request in the terms that one server accepts."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

from rdes.llm.backends.thinking import Switch
from rdes.llm.backends.top_logprobs import TOP
from rdes.llm.base import ChoiceRequest, Message, Request
from rdes.llm.settings import LLMSettings

PLAIN_SERVERS = ("llamacpp", "vllm")
"""Servers that can continue a text without a chat template and keep to a list, by the `owned_by` of their models."""

OPTIONAL = {
    "response_format": r"response_format|schema|grammar|structured",
    "top_logprobs": r"top_logprobs",
    "logprobs": r"logprobs",
    "max_tokens": r"max_tokens",
    "stop": r"\bstop\b",
    "seed": r"\bseed\b",
    "temperature": r"temperature",
    "max_completion_tokens": r"max_completion_tokens",
    "system": r"\bsystem\b.*\b(role|message)|\brole\b.*\bsystem\b|roles must alternate",
}
"""What a server may refuse, and how its complaint names it.

Without `top_logprobs`, `FEWER` tokens are asked for. Without `system`, that turn opens the first of the user's.
"""
ABOUT_THINKING = re.compile(r"reasoning|thinking|effort|chat_template_kwargs", re.IGNORECASE)
FEWER = 5
WRAPPER_TOKENS = 24
"""Room for the JSON around a label, or for a few words around it where the schema is ignored."""

CONTROL_TOKEN = re.compile(r"<(?=[|｜][^\s<>]+[|｜]>|/?s>|(?:start|end)_of_turn>|[be]os>)|\[(?=/?INST\])")


def escaped(text: str) -> str:
    """With its control tokens broken, which a server would read as the start of a turn."""
    return CONTROL_TOKEN.sub(r"\g<0> ", text)


def answer_tokens(request: Request) -> int:
    """The room that an answer gets, apart from any reasoning."""
    if isinstance(request, ChoiceRequest):
        return max((len(choice.encode()) for choice in request.choices), default=0) + WRAPPER_TOKENS
    return request.max_tokens


def fits_an_enum(choices: tuple[str, ...]) -> bool:
    """OpenAI's limits on a strict schema."""
    joined = "".join(choices)
    room = 15_000 if len(choices) > 250 else 100_000
    return len(choices) <= 1000 and len(joined) <= room and not re.search(r'["\n]', joined)


def continuations(request: ChoiceRequest) -> list[str]:
    """Each choice as it follows a plain prompt. The line break keeps "card" apart from "card lost"."""
    return [f" {choice}\n" if request.cue else f"{choice}\n" for choice in request.choices]


def with_fields(arguments: dict[str, Any], *layers: dict[str, Any]) -> dict[str, Any]:
    """The client's arguments with more fields for the body. A later layer wins, and None takes a field out."""
    body = dict(arguments.get("extra_body", {}))
    for layer in layers:
        for name, value in layer.items():
            are_mappings = isinstance(value, dict) and isinstance(body.get(name), dict)
            body[name] = body[name] | value if are_mappings else value
    kept = {name: value for name, value in arguments.items() if name not in body}
    return kept | {"extra_body": {name: value for name, value in body.items() if value is not None}}


@dataclass(frozen=True)
class Dialect:
    """What has been learned about a server."""

    plain: str | None = None
    """One of `PLAIN_SERVERS`, to continue the prompt as the local back ends do; None for a chat turn."""
    refused: frozenset[str] = frozenset()
    reasons: bool = False
    switches: tuple[Switch, ...] = ()
    """The ways to set thinking that the server has not refused. The first is sent."""
    insists: bool = False
    """The user set `thinking`, so a switch goes with every request, and the last is never given up."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """The user's own, which are never given up either."""

    def without(self, *names: str) -> Self:
        # OpenAI refuses max_tokens for its reasoning models, and only for them.
        return replace(self, refused=self.refused | set(names), reasons=self.reasons or "max_tokens" in names)

    def blamed(self, complaint: str, request: Request) -> Self | None:
        """This dialect without the parameter that a complaint names, or with its next switch."""
        for name, words in OPTIONAL.items():
            if name not in self.refused and re.search(words, complaint, re.IGNORECASE):
                return self.without(name)
        return next(self._later_switches(request), None) if ABOUT_THINKING.search(complaint) else None

    def guesses(self, request: Request) -> Iterator[Self]:
        """For a complaint that names nothing: each later switch, then fewer parameters with each switch in turn."""
        later = list(self._later_switches(request))
        yield from later
        for dialect in (self, *later):
            yield from dialect._fewer_parameters()

    def _switch(self, request: Request) -> Switch:
        applies = self.insists or isinstance(request, ChoiceRequest)
        return self.switches[0] if self.switches and applies else {}

    def _later_switches(self, request: Request) -> Iterator[Self]:
        if self._switch(request):
            last = len(self.switches) - 1 if self.insists else len(self.switches)
            yield from (replace(self, switches=self.switches[start:]) for start in range(1, last + 1))

    def _fewer_parameters(self) -> Iterator[Self]:
        """Without each parameter in turn, then without more and more of them."""
        names = [name for name in OPTIONAL if name not in self.refused and name != "max_completion_tokens"]
        yield from (self.without(name) for name in names)
        names.sort(key=lambda name: name in ("max_tokens", "system"))
        yield from (self.without(*names[:count]) for count in range(2, len(names) + 1))

    def arguments(self, request: Request, settings: LLMSettings) -> dict[str, Any]:
        """For the client's `completions.create` if `plain`, else for `chat.completions.create`."""
        text, limit = escaped(request.text), answer_tokens(request)
        if self.reasons:
            spare = settings.context_length - len(text.encode()) // 3 - limit
            limit += max(min(settings.reasoning_tokens, spare), 0)
        optional: dict[str, Any] = {"temperature": request.temperature, "seed": request.seed % 2**31}
        optional["max_completion_tokens" if "max_tokens" in self.refused else "max_tokens"] = limit
        if stops := self._stops(request):
            optional["stop"] = stops
        arguments = {name: value for name, value in optional.items() if name not in self.refused}
        if isinstance(request, ChoiceRequest):
            arguments |= self._scoring() | self._constraint(request)
        prompt = {"prompt": text} if self.plain else {"messages": self.turns(request)}
        return with_fields({"model": settings.name, **prompt, **arguments}, self._switch(request), self.parameters)

    def turns(self, request: Request) -> list[dict[str, str]]:
        """The prompt as the chat API takes it."""
        turns = list(request.messages or [Message("user", request.text)])
        if "system" in self.refused and [turn.role for turn in turns[:2]] == ["system", "user"]:
            turns[:2] = [Message("user", f"{turns[0].content}\n\n{turns[1].content}")]
        return [{"role": role, "content": escaped(content)} for role, content in turns]

    def _stops(self, request: Request) -> list[str]:
        if self.reasons:  # a stop would end the reasoning too
            return []
        if not isinstance(request, ChoiceRequest):
            return list(request.stop[:4])
        # With a reasoning parser, vLLM holds its grammar back until reasoning ends, so a plain prompt runs on.
        # llama.cpp must get no stop: it leaves out the logprobs of one, and they tell "card" from "card lost".
        return ["\n"] if self.plain == "vllm" and "\n" not in "".join(request.choices) else []

    def _scoring(self) -> dict[str, Any]:
        if "logprobs" in self.refused:
            return {}
        top = FEWER if "top_logprobs" in self.refused else TOP
        return {"logprobs": top} if self.plain else {"logprobs": True, "top_logprobs": top}

    def _constraint(self, request: ChoiceRequest) -> dict[str, Any]:
        if "response_format" in self.refused:
            return {}
        if self.plain == "vllm":
            return {"extra_body": {"structured_outputs": {"choice": continuations(request)}}}
        if self.plain:
            literals = (json.dumps(text, ensure_ascii=False) for text in continuations(request))
            return {"extra_body": {"grammar": "root ::= " + " | ".join(literals)}}
        if not fits_an_enum(request.choices):
            return {}
        schema = {
            "type": "object",
            "properties": {"label": {"type": "string", "enum": list(request.choices)}},
            "required": ["label"],
            "additionalProperties": False,
        }
        named = {"name": "answer", "strict": True, "schema": schema}
        return {"response_format": {"type": "json_schema", "json_schema": named}}
