"""What a server or engine wrote, and the `Reply` that it amounts to."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any, Self

from rdes.llm.backends.top_logprobs import END, LOWEST, Token, score_choices
from rdes.llm.base import ChoiceRequest, Reply, Request, WriteRequest
from rdes.llm.label_parsing import after_reasoning, opening_label, parse_label

SPELLED_END = re.compile(r"<[|｜][^\s<>]+[|｜]>|</s>|<eos>|<end_of_turn>|<turn\|>")
"""How servers spell a token that ends a turn."""


def _entry(text: bytes, logprob: float | None) -> tuple[bytes, float]:
    spelled_end = SPELLED_END.fullmatch(text.decode(errors="replace"))
    return END if spelled_end else text, LOWEST if logprob is None else logprob


def _path(logprobs: dict[str, Any]) -> list[Token]:
    """From the form of the chat API, or from the older one of the completions API."""
    if "content" not in logprobs and logprobs.get("tokens"):
        steps = zip(logprobs["tokens"], logprobs["token_logprobs"], logprobs["top_logprobs"], strict=False)
        return [
            Token.among(*_entry(text.encode(), logprob), (_entry(t.encode(), p) for t, p in (top or {}).items()))
            for text, logprob, top in steps
        ]

    def read(entry: dict[str, Any]) -> tuple[bytes, float]:
        return _entry(bytes(entry.get("bytes") or entry["token"].encode()), entry["logprob"])

    return [
        Token.among(*read(step), map(read, step.get("top_logprobs") or [])) for step in logprobs.get("content") or []
    ]


def _in_schema(answer: str) -> str | None:
    try:
        label = json.loads(re.sub(r"^```(?:json)?|```$", "", answer))["label"]
    except ValueError, TypeError, KeyError:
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
    hidden_tokens: int = 0
    """How many of `completion_tokens` that reasoning took, where the server tells."""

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
            prompt_tokens, completion_tokens = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
            # Gemini bills its thinking, and shows it only in the total.
            unlisted = (
                max((usage.get("total_tokens") or 0) - prompt_tokens - completion_tokens, 0) if prompt_tokens else 0
            )
            hidden = unlisted or (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
            silent = finish == "length" and not text
            return cls(
                text,
                _path(choice.get("logprobs") or {}),
                prompt_tokens,
                completion_tokens + unlisted,
                cut=finish == "length",
                filtered=finish in ("content_filter", "sensitive") or bool(message.get("refusal")),
                reasoned_apart=bool(hidden or silent or message.get("reasoning_content") or message.get("reasoning")),
                hidden_tokens=hidden,
            )
        except ValueError, TypeError, LookupError, AttributeError:
            return None

    @property
    def reasoned(self) -> bool:
        return self.reasoned_apart or "<think>" in self.text or "</think>" in self.text

    @property
    def answer(self) -> str:
        """The text after any reasoning, and after the empty lines that set it off."""
        answer = after_reasoning(self.text)
        return answer.lstrip("\n") if self.reasoned_apart else answer

    def starved(self, request: Request, answer_tokens: int) -> bool:
        """Whether reasoning took room that the answer needed. `answer_tokens` is what the answer alone may take."""
        if not (self.reasoned and self.reply(request).cut):
            return False
        if isinstance(request, ChoiceRequest):
            return parse_label(self.text, request.choices, cut=True) is None
        shown_tokens = self.completion_tokens - self.hidden_tokens
        return not self.answer.strip() or (self.hidden_tokens > 0 and shown_tokens < answer_tokens)

    def reply(self, request: Request) -> Reply:
        reply = Reply(self.text, None, self.prompt_tokens, self.completion_tokens, self.cut)
        return self._choice(request, reply) if isinstance(request, ChoiceRequest) else self._writing(request, reply)

    def _writing(self, request: WriteRequest, reply: Reply) -> Reply:
        answer = self.answer
        stops = [answer.index(stop) for stop in request.stop if stop in answer]  # a server may ignore them
        if not stops:
            return replace(reply, text=answer) if self.reasoned_apart else reply
        reasoning = "" if self.reasoned_apart else self.text[: self.text.rindex(answer)]
        return replace(reply, text=reasoning + answer[: min(stops)], cut=False)

    def _choice(self, request: ChoiceRequest, reply: Reply) -> Reply:
        answer, choices = self.answer, request.choices
        spellings, repeats = list(choices), 0
        if (wrapped := _in_schema(answer.strip())) is not None:
            if wrapped not in choices:
                return replace(reply, text=wrapped, cut=False)
            written = choices.index(wrapped)
            # The closing quote tells the label from the key "label" and from a longer label.
            spellings = [json.dumps(choice, ensure_ascii=False)[1:] for choice in choices]
        elif answer.strip() in choices and not self.cut:
            written = choices.index(answer.strip())
        elif opening := opening_label(answer, choices, cut=self.cut):
            written, end = opening
            if parse_label(answer, choices, cut=self.cut) != written:  # it went on to change its mind
                return reply
            if choices[written] not in answer[:end]:  # in another spelling, its tokens say nothing of the rivals'
                return replace(reply, text=choices[written], cut=False)
            repeats = answer[end:].count(choices[written])
        else:
            return reply
        scores = score_choices(self.path, [spelling.encode() for spelling in spellings], written, repeats)
        if scores and not request.temperature and scores[written] < max(scores):
            written = scores.index(max(scores))  # the likeliest first token led to a less likely label
        return replace(reply, text=choices[written], logprobs=scores, cut=False)
