"""OpenAI, and any server with its API, as an `LLM`."""

import json
import logging
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath

from rdes.errors import LLMError
from rdes.llm import endpoint
from rdes.llm.backends.completion import Completion
from rdes.llm.backends.dialect import PLAIN_SERVERS, Dialect, answer_tokens
from rdes.llm.backends.dispatch import Unavailable, dispatch
from rdes.llm.backends.likelihood import SCORERS, NoLikelihood, Scorer
from rdes.llm.backends.server import NO_MODEL, Refused, Server
from rdes.llm.backends.thinking import switches
from rdes.llm.base import Finished, LikelihoodRequest, Message, Reply, Request, WriteRequest
from rdes.llm.settings import LLMSettings

log = logging.getLogger("rdes")

REASONING_PATIENCE = 5
"""A reasoning model gets this many times the timeout."""
ROWS_TO_OUTAGE = 3
"""So many rows that break the server, with no answer between them, are an outage."""
FULL_MARGIN = 8
"""A server that cuts a prompt leaves it within this many tokens of its context length."""
PROBE = LikelihoodRequest("Count to five.", "1, 2,", output=" 3, 4,")
"""A request that holds none of the user's texts."""

TOO_LONG = re.compile(r"context.(length|size|window)|too.(long|large)|too many tokens", re.IGNORECASE)


def _harmless(request: Request) -> Request:
    """The same parameters without the user's text: if this fails too, the row is not to blame."""
    instruction, body = PROBE.instruction, PROBE.body
    has_system_turn = any(message.role == "system" for message in request.messages)
    messages = (Message("system", instruction), Message("user", body)) if has_system_turn else ()
    probe = replace(request, instruction=instruction, body=body, cue="", messages=messages)
    return replace(probe, max_tokens=16) if isinstance(probe, WriteRequest) else probe


class OpenAILLM:
    def __init__(self, settings: LLMSettings) -> None:
        self.settings = settings
        self._server = Server(settings)
        self.url = self._server.url
        self._learning = threading.Lock()
        self._broken_rows = 0

    @property
    def identity(self) -> dict[str, str]:
        """`thinking` and `parameters` count only where they are set, so that stored replies keep their keys."""
        prompt = "chat" if self._chat else "plain"
        identity = {"backend": "openai", "endpoint": self.url, "model": self.settings.name, "prompt": prompt}
        if self.settings.thinking != "auto":
            identity["thinking"] = self.settings.thinking
        if self.settings.parameters:
            identity["parameters"] = json.dumps(self.settings.parameters, sort_keys=True)
        return identity

    @property
    def context_length(self) -> int:
        return self.settings.context_length

    def in_chat(self) -> OpenAILLM | None:
        """The same server through its chat template; None if it gets a chat already. This contacts the server."""
        if not self._dialect.plain:
            return None
        return OpenAILLM(self._server.settings.model_copy(update={"chat_template": True}))

    def stream(self, requests: Sequence[Request]) -> Iterator[Finished]:
        if not requests:
            return
        _ = self._dialect  # meet the server before any thread starts
        if any(isinstance(request, LikelihoodRequest) for request in requests):
            _ = self._scorer
        self._broken_rows = 0
        try:
            yield from dispatch(requests, self._ask, self._insist, self._server.window)
        except BaseException:
            self._server.hang_up()
            raise

    @property
    def _chat(self) -> bool:
        """A model thinks only in a chat, so a level of thinking settles a format that was left open."""
        chosen = self.settings.chat_template
        return bool(self.settings.effort) if chosen is None else chosen

    @property
    def _kind(self) -> str:
        return str(self._server.models[0].get("owned_by")) if self._server.models else ""

    @cached_property
    def _dialect(self) -> Dialect:
        kind = self._kind
        if kind == "llamacpp":  # it answers to any name, so a wrong one would cache this model's replies as another's
            names = [name for model in self._server.models for name in (model["id"], *model.get("aliases", ()))]
            if self.settings.name not in (*names, *(PurePath(name).stem for name in names)):
                raise self._server.wrong_model()
        settings = self._server.settings
        if kind in PLAIN_SERVERS and not self._chat:
            if settings.effort:
                raise LLMError('A model cannot think after a plain prompt. Set "chat_template" to true.')
            return Dialect(plain=kind, parameters=settings.parameters)
        return Dialect(
            reasons=bool(settings.effort),
            switches=switches(settings, kind),
            insists=settings.thinking != "auto",
            parameters=settings.parameters,
        )

    @cached_property
    def _scorer(self) -> Scorer | None:
        """None where the server can only write. Our own text finds that out, so it never sees an output."""
        if self._kind not in SCORERS:
            return None
        scorer = SCORERS[self._kind](self._server)
        try:
            scorer.score(PROBE, self._dialect)
        except Refused, NoLikelihood:
            return None
        except Unavailable as failure:
            if str(failure) != "HTTP 500":  # which is how these servers refuse some things that they lack
                raise self._server.outage(str(failure)) from None
            self._insist(WriteRequest(PROBE.instruction, PROBE.body, max_tokens=1))  # an outage stops the run here
            return None
        return scorer

    def _post(self, request: Request, dialect: Dialect) -> Completion | None:
        patience = REASONING_PATIENCE if dialect.reasons else 1
        return Completion.parse(self._server.complete(dialect.arguments(request, self.settings), patience))

    def _complete(self, request: Request, dialect: Dialect) -> Completion:
        """Ask again after an empty reply, which the client does not retry, or if the model turns out to reason."""
        empty = 0
        while empty <= self.settings.retries:
            completion = self._post(request, dialect)
            if completion and completion.reasoned and self.settings.thinking == "off":
                _ = self._warned_of_thinking
            if completion and completion.reasoned and not dialect.reasons:
                with self._learning:
                    self._dialect = replace(self._dialect, reasons=True)
                dialect = replace(dialect, reasons=True)
                if completion.cut or not completion.answer.strip():
                    continue
            if completion and (completion.text.strip() or completion.cut or completion.filtered):
                return completion
            dialect = dialect.without("stop")  # the reply may have begun with a stop
            time.sleep(min(0.1 * 2**empty, 2))
            empty += 1
        raise Unavailable("empty replies")

    @cached_property
    def _warned_of_thinking(self) -> bool:
        log.warning(f'"{self.settings.name}" seems to think although "thinking" is off. See docs/providers.md.')
        return True

    def _ask(self, request: Request) -> Reply:
        words = len(request.text.split())  # a word takes at least one token
        if words >= self.context_length:
            return Reply(error=f"the prompt has {words} words and the context holds {self.context_length} tokens")
        while True:
            dialect = self._dialect
            try:
                reply = self._likelihood(request, dialect) or self._write(request, dialect)
                break
            except Refused as refusal:
                with self._learning:
                    if self._dialect == dialect:
                        self._dialect = self._negotiate(_harmless(request), dialect)
                if self._dialect == dialect:
                    reason = "is too long for" if TOO_LONG.search(refusal.complaint) else "was refused by"
                    return Reply(error=f"the prompt {reason} the server (HTTP {refusal.status})")
        self._broken_rows = 0
        tokens = reply.prompt_tokens
        if tokens >= self.context_length - FULL_MARGIN:
            error = f"the prompt fills the context of {self.context_length} tokens, so the server may have cut it"
        elif 256 <= tokens < words:  # fewer would be a server that does not count, not one that cuts
            error = f"the server cut a prompt of {words} words to {tokens} tokens: lower context_length"
        else:
            return reply
        return Reply(prompt_tokens=tokens, completion_tokens=reply.completion_tokens, error=error)

    def _likelihood(self, request: Request, dialect: Dialect) -> Reply | None:
        """None where the request is to be answered by writing."""
        if isinstance(request, LikelihoodRequest) and self._scorer:
            with suppress(NoLikelihood):
                return self._scorer.score(request, dialect)
        return None

    def _write(self, request: Request, dialect: Dialect) -> Reply:
        if isinstance(request, WriteRequest) and not dialect.plain:
            request = request.for_chat()
        completion = self._complete(request, dialect)
        if completion.filtered:
            error = "the prompt was refused by the server's content filter"
        elif completion.starved(request, answer_tokens(request)):
            error = "the reasoning left no room for an answer: raise reasoning_tokens and context_length"
        else:
            return completion.reply(request)
        return Reply(
            prompt_tokens=completion.prompt_tokens, completion_tokens=completion.completion_tokens, error=error
        )

    def _negotiate(self, probe: Request, dialect: Dialect) -> Dialect:
        """The nearest dialect in which the server accepts `probe`."""
        guesses = None
        while True:
            try:
                self._post(probe, dialect)
                return dialect
            except Refused as refusal:
                status, complaint = refusal.status, refusal.complaint
            following = dialect.blamed(complaint, probe)
            if following is None and status in (401, 403):
                raise self._refused_setting(probe, dialect, status) or self._server.wrong_key(status)
            if following is None and NO_MODEL.search(complaint):
                raise self._refused_setting(probe, dialect, status) or self._server.wrong_model()
            if following is None:
                guesses = guesses or dialect.guesses(probe)
                following = next(guesses, None)
            if following is None:
                raise self._refused_setting(probe, dialect, status) or LLMError(
                    f'{self.url} refuses even the simplest request for "{self.settings.name}" (HTTP {status}). '
                    f"Check the model's name, the account, and the key in {endpoint.key_variable(self.url)}."
                )
            dialect = following

    def _refused_setting(self, probe: Request, dialect: Dialect, status: int) -> LLMError | None:
        """The error for a setting of the user's own, if the server accepts `probe` without it."""
        suspects = {}
        if dialect.insists:
            suspects[f'"thinking: {self.settings.thinking}"'] = replace(dialect, switches=())
        if dialect.parameters:
            suspects[f'"parameters" ({", ".join(dialect.parameters)})'] = replace(dialect, parameters={})
        if len(suspects) == 2:
            suspects[" and ".join(suspects)] = replace(dialect, switches=(), parameters={})
        for named, without in suspects.items():
            with suppress(Refused):
                self._post(probe, without)
                return LLMError(
                    f'{self.url} refuses {named} for "{self.settings.name}" (HTTP {status}). '
                    "Change that or take it out: docs/providers.md says what each provider takes."
                )
        return None

    def _insist(self, request: Request) -> Reply:
        """Ask with nothing else in flight, and tell an outage from a row that breaks the server."""
        for _ in range(2):
            try:
                return self._ask(request)
            except Unavailable as failure:
                reason = str(failure)
            try:
                self._complete(_harmless(request), self._dialect)
            except Unavailable, Refused:
                raise self._server.outage(reason) from None
        self._broken_rows += 1
        if self._broken_rows >= ROWS_TO_OUTAGE or reason == "HTTP 429":
            raise self._server.outage(reason)
        return Reply(error=f"the server fails on this prompt alone ({reason})")
