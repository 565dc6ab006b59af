"""What a server or engine wrote, and the `Reply` that it amounts to."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any, Self

from rdes.llm.backends.top_logprobs import LOWEST, Token, score_choices
from rdes.llm.base import Reply, Request


def _logprob(value: float | None) -> float:
    return LOWEST if value is None else value


def _path(logprobs: dict[str, Any]) -> list[Token]:
    """From the form of the chat API, or from the older one of the completions API."""
    if "content" not in logprobs and logprobs.get("tokens"):
        steps = zip(logprobs["tokens"], logprobs["token_logprobs"], logprobs["top_logprobs"], strict=False)
        return [
            Token(text.encode(), _logprob(logprob), {t.encode(): _logprob(p) for t, p in (top or {}).items()})
            for text, logprob, top in steps
        ]

    def read(entry: dict[str, Any]) -> tuple[bytes, float]:
        return bytes(entry.get("bytes") or entry["token"].encode()), _logprob(entry["logprob"])

    return [
        Token(*read(step), dict(map(read, reversed(step.get("top_logprobs") or []))))  # the likelier of two alike stays
        for step in logprobs.get("content") or []
    ]


def _in_schema(answer: str) -> str | None:
    try:
        label = json.loads(re.sub(r"^```(?:json)?|```$", "", answer))["label"]
    except (ValueError, TypeError, KeyError):
        return None
    return label if isinstance(label, str) else None


@dataclass(frozen=True)
class Completion:
    text: str
    path: list[Token]
    prompt_tokens: int
    completion_tokens: int
    cut: bool = False
    filtered: bool = False
    reasoned_apart: bool = False
    """The server kept reasoning out of `text`."""

    @classmethod
    def parse(cls, body: bytes) -> Self | None:
        """None for a body that is empty, broken off or not a completion."""
        try:
            whole = json.loads(body)
            choice, usage = whole["choices"][0], whole.get("usage") or {}
            message, finish = choice.get("message") or {}, choice.get("finish_reason")
            text = message.get("content") or choice.get("text") or ""
            if isinstance(text, list):
                text = "".join(part.get("text", "") for part in text)
            if finish in ("error", "abort", "insufficient_system_resource"):
                return None
            hidden = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
            silent = finish == "length" and not text
            return cls(
                text,
                _path(choice.get("logprobs") or {}),
                usage.get("prompt_tokens") or 0,
                usage.get("completion_tokens") or 0,
                cut=finish == "length",
                filtered=finish in ("content_filter", "sensitive") or bool(message.get("refusal")),
                reasoned_apart=bool(hidden or silent or message.get("reasoning_content") or message.get("reasoning")),
            )
        except (ValueError, TypeError, LookupError, AttributeError):
            return None

    @property
    def reasoned(self) -> bool:
        return self.reasoned_apart or "<think>" in self.text or "</think>" in self.text

    @property
    def answer(self) -> str:
        """The text after any reasoning."""
        _, closed, after = self.text.rpartition("</think>")
        return after.lstrip() if closed else "" if "<think>" in after else after

    def reply(self, request: Request) -> Reply:
        reply = Reply(self.text, None, self.prompt_tokens, self.completion_tokens, self.cut)
        if request.choices:
            return self._choice(request, reply)
        stops = [self.answer.index(stop) for stop in request.stop if stop in self.answer]  # a server may ignore them
        if not stops:
            return reply
        return replace(reply, text=self.text[: len(self.text) - len(self.answer) + min(stops)], cut=False)

    def _choice(self, request: Request, reply: Reply) -> Reply:
        wrapped = _in_schema(self.answer.strip())
        label = self.answer.strip() if wrapped is None else wrapped
        if label not in request.choices:
            return reply if wrapped is None else replace(reply, text=wrapped)
        written, spellings = request.choices.index(label), list(request.choices)
        if wrapped is not None:  # the closing quote tells the label from the key "label" and from a longer label
            spellings = [json.dumps(choice, ensure_ascii=False)[1:] for choice in spellings]
        scores = score_choices(self.path, [spelling.encode() for spelling in spellings], written)
        if scores and not request.temperature and scores[written] < max(scores):
            label = request.choices[scores.index(max(scores))]  # the likeliest first token led to a less likely label
        return replace(reply, text=label, logprobs=scores, cut=False)
