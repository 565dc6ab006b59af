"""Requests as a model's tokens, in plain text or in its chat template."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

from jinja2 import TemplateError

from rdes.errors import LLMError
from rdes.llm.base import LikelihoodRequest, Message, Request
from rdes.llm.engine.likelihood import Continuation
from rdes.llm.engine.packed import Context

FIXED_DATE = (
    "{%- macro strftime_now(form) -%}{{ form.replace('%Y', '2025').replace('%m', '01').replace('%d', '01')"
    ".replace('%B', 'January').replace('%b', 'Jan').replace('%A', 'Wednesday') }}{%- endmacro %}"
)
"""Some chat templates tell the model today's date, which would change its replies from day to day."""
_MARK = "RDESMARK"
"""Stands for a message's content, to show what a template does with it."""


def _common_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many leading tokens the two have in common."""
    differences = (i for i, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differences, min(len(first), len(second)))


class PromptTokenizer:
    """Tokenises prompts and their answers with a transformers `tokenizer`, in its chat template if `chat`."""

    def __init__(self, tokenizer: Any, chat: bool) -> None:
        self.tokenizer, self.chat = tokenizer, chat
        self._choice = lru_cache(maxsize=65_536)(self._tokenise_choice)
        self._opening = lru_cache(maxsize=4)(self._encode)

    @cached_property
    def turn_end(self) -> str:
        """The token that ends the model's turn in its chat template. Gemma's, for one, is not its `eos_token`."""
        chat = self._template([Message("user", "?"), Message("assistant", _MARK)], add_generation_prompt=False)
        after = chat.partition(_MARK)[2].lstrip()
        added = (token.content for token in self.tokenizer.added_tokens_decoder.values())
        return max(filter(after.startswith, added), key=len, default=self.tokenizer.eos_token)

    def context(self, request: Request) -> Context:
        """The tokens of the prompt."""
        return self._context(request, self._encode(self._prompt(request)))

    def choices(self, request: Request) -> list[tuple[int, ...]]:
        """The tokens of each choice, with its ending."""
        return [self._choice(self._cue(request), choice) for choice in request.choices]

    def continued(self, request: LikelihoodRequest) -> Continuation:
        """The prompt, and the output with its ending, tokenised together."""
        prompt = self._prompt(request)
        if self.chat:
            output = request.output if self._cue(request) else request.output.removeprefix(" ")
            continuation = self._escape_control_tokens(output) + self.turn_end
        else:
            continuation = self._escape_control_tokens(request.continuation)
        tokens = self._encode(prompt + continuation)
        start = _common_length(self._encode(prompt), tokens)
        open_ended = bool(request.stop) and not self.chat
        return Continuation(self._context(request, tokens[:start]), tokens[start:], open_ended)

    def _context(self, request: Request, tokens: list[int]) -> Context:
        if self.chat and request.messages:
            system = [Message("system", request.instruction)] if request.messages[0].role == "system" else []
            opening = self._turns([*system, Message("user", "")])
        else:
            opening = self._render(request.instruction, "")
        return Context(tokens, shared=_common_length(tokens[:-1], self._opening(opening)))

    def _cue(self, request: Request) -> str:
        """What stands before the answer. After `messages`, the answer has a turn to itself."""
        return "" if self.chat and request.messages else request.cue

    def _prompt(self, request: Request) -> str:
        if self.chat and request.messages:
            return self._turns(request.messages)
        text = f"{request.instruction}\n\n{request.body}" if request.instruction else request.body
        return self._render(text, request.cue)

    def _render(self, text: str, cue: str) -> str:
        if self.chat:
            return self._turns([Message("user", text)]) + cue
        text = self._escape_control_tokens(text)
        return f"{text}\n{cue}" if cue else text

    def _turns(self, messages: Sequence[Message]) -> str:
        turns = [Message(role, self._escape_control_tokens(content)) for role, content in messages]
        if turns[0].role == "system" and not self._takes_system_message:
            turns[:2] = [Message("user", "\n\n".join(turn.content for turn in turns[:2] if turn.content))]
        return self._template(turns)

    @cached_property
    def _takes_system_message(self) -> bool:
        """Some templates refuse one, and some leave it out."""
        try:
            return _MARK in self._template([Message("system", _MARK), Message("user", "?")])
        except LLMError:
            return False

    def _template(self, messages: Sequence[Message], add_generation_prompt: bool = True) -> str:
        turns = [message._asdict() for message in messages]
        try:
            return self.tokenizer.apply_chat_template(
                turns,
                tokenize=False,
                add_generation_prompt=add_generation_prompt,
                enable_thinking=False,
                chat_template=self._undated_template,
            )
        except TemplateError as error:
            raise LLMError(
                f"The chat template of {self.tokenizer.name_or_path} refuses the prompt. Set chat_template to false."
            ) from error

    @property
    def _undated_template(self) -> str:
        template = self.tokenizer.get_chat_template()
        return FIXED_DATE + template if "strftime_now" in template else template

    @cached_property
    def _control_tokens(self) -> re.Pattern[str]:
        special = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        return re.compile("|".join(map(re.escape, special)) or "(?!)")

    def _escape_control_tokens(self, text: str) -> str:
        return self._control_tokens.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=not self.chat)

    def _tokenise_choice(self, cue: str, choice: str) -> tuple[int, ...]:
        """A choice's tokens as they fall after the cue. The ending keeps "card" apart from "card lost"."""
        answer = f" {choice}" if cue else choice
        answer += self.turn_end if self.chat else "\n"
        before, together, alone = self.tokenizer([cue, cue + answer, answer], add_special_tokens=False).input_ids
        return tuple(together[len(before) :] if together[: len(before)] == before else alone)
