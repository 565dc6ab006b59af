"""OpenAI, and any server with its API, through the official client."""

import json
import re
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

import openai

from rdes.errors import LLMError
from rdes.llm import endpoint
from rdes.llm.backends.completion import Completion
from rdes.llm.backends.dialect import PLAIN_SERVERS, Dialect
from rdes.llm.backends.dispatch import Unavailable, Window, dispatch
from rdes.llm.base import Finished, Reply, Request, WriteRequest
from rdes.llm.settings import LLMSettings

CONNECT_SECONDS = 3.0
REASONING_PATIENCE = 5
"""A reasoning model gets this many times the timeout."""
ROWS_TO_OUTAGE = 3
"""So many rows that break the server, with no answer between them, are an outage."""
FULL_MARGIN = 8
"""A server that cuts a prompt leaves it within this many tokens of its context length."""

TOO_LONG = re.compile(r"context.(length|size|window)|too.(long|large)|too many tokens", re.IGNORECASE)
NO_MODEL = re.compile(r"model.*not.?(found|exist)|(invalid|unknown|no such).model", re.IGNORECASE)


class Refused(Exception):
    """The server turned a request down. Its complaint may quote the prompt or the key, so it is never shown."""

    def __init__(self, status: int, complaint: str) -> None:
        super().__init__(status)
        self.status, self.complaint = status, complaint


def _harmless(request: Request) -> Request:
    """The same parameters without the user's text: if this fails too, the row is not to blame."""
    probe = replace(request, instruction="Count to five.", body="1, 2,", cue="", messages=())
    return replace(probe, max_tokens=16) if isinstance(probe, WriteRequest) else probe


class OpenAILLM:
    def __init__(self, settings: LLMSettings) -> None:
        self.settings = settings
        self.url = settings.url
        self._window = Window(settings.concurrency)
        self._learning = threading.Lock()
        self._broken_rows = 0

    @property
    def identity(self) -> dict[str, str]:
        prompt = "chat" if self.settings.chat_template else "plain"
        return {"backend": "openai", "endpoint": self.url, "model": self.settings.name, "prompt": prompt}

    @property
    def context_length(self) -> int:
        return self.settings.context_length

    def stream(self, requests: Sequence[Request]) -> Iterator[Finished]:
        if not requests:
            return
        _ = self._dialect  # meet the server before any thread starts
        self._broken_rows = 0
        try:
            yield from dispatch(requests, self._ask, self._insist, self._window)
        except BaseException:
            self._client.close()  # so that the requests left in flight are not retried
            del self._client
            raise

    @cached_property
    def _client(self) -> openai.OpenAI:
        key = endpoint.api_key(self.url) or "none"
        headers: dict[str, Any] = dict.fromkeys(endpoint.private_headers(self.url), openai.omit)
        if headers:
            headers = {name: omit for name, omit in headers.items() if name.lower() != "authorization"}
            headers["Authorization"] = f"Bearer {key}"
        return openai.OpenAI(
            base_url=self.url,
            api_key=key,
            default_headers=headers,
            max_retries=self.settings.retries,
            timeout=openai.Timeout(self.settings.timeout, connect=CONNECT_SECONDS),
            http_client=openai.DefaultHttpxClient(follow_redirects=False),  # texts go to the named host only
        )

    @cached_property
    def _models(self) -> list[dict[str, Any]]:
        """What the server lists; nothing if it has no such list."""
        for retries in (0, self.settings.retries):
            try:
                response = self._client.with_options(max_retries=retries).models.with_raw_response.list()
                return [dict(model) for model in json.loads(response.content)["data"]]
            except openai.APIConnectionError as error:
                if type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout"):
                    raise self._wrong_address(f"cannot be reached ({error.__cause__})") from None
                reason = "no reply"
            except openai.APIStatusError as error:
                if error.status_code not in (429, 502, 503, 504):
                    return []
                reason = f"HTTP {error.status_code}"
            except (ValueError, TypeError, KeyError):
                return []
        raise self._outage(reason)

    @cached_property
    def _dialect(self) -> Dialect:
        kind = self._models[0].get("owned_by") if self._models else None
        if kind == "llamacpp":  # it answers to any name, so a wrong one would cache this model's replies as another's
            names = [name for model in self._models for name in (model["id"], *model.get("aliases", ()))]
            if self.settings.name not in (*names, *(PurePath(name).stem for name in names)):
                raise self._wrong_model()
        return Dialect(plain=kind if kind in PLAIN_SERVERS and not self.settings.chat_template else None)

    def _post(self, request: Request, dialect: Dialect) -> Completion | None:
        """One call, with the client's own retries."""
        api: Any = self._client.completions if dialect.plain else self._client.chat.completions
        seconds = self.settings.timeout * (REASONING_PATIENCE if dialect.reasons else 1)
        started = time.monotonic()
        try:
            response = api.with_raw_response.create(
                **dialect.arguments(request, self.settings), timeout=openai.Timeout(seconds, connect=CONNECT_SECONDS)
            )
        except openai.APITimeoutError:
            raise Unavailable(f"no reply in {seconds:g} s") from None
        except openai.APIConnectionError:
            raise Unavailable("a broken connection") from None
        except openai.APIStatusError as error:
            raise self._meaning(error.status_code, error.response.text) from None
        if "html" in response.headers.get("content-type", "") and response.content.lstrip().startswith(b"<"):
            raise self._wrong_address("answers with a web page")
        self._window.adjust(1 if response.retries_taken else (time.monotonic() - started) / seconds)
        return Completion.parse(response.content)

    def _meaning(self, status: int, complaint: str) -> Exception:
        if status == 401:
            return self._wrong_key(status)
        if status == 402 or (status == 429 and "insufficient_quota" in complaint):
            return LLMError(f"The account at {self.settings.host} has no credit left (HTTP {status}).")
        if status == 404 and (self._models or NO_MODEL.search(complaint)):
            return self._wrong_model()
        if status < 400 or status in (404, 405, 501):
            return self._wrong_address(f"has no OpenAI API (HTTP {status})")
        if status in (408, 409, 429) or status >= 500:
            return Unavailable(f"HTTP {status}")
        return Refused(status, complaint)

    def _complete(self, request: Request, dialect: Dialect) -> Completion:
        """Ask again after an empty reply, which the client does not retry, or if the model turns out to reason."""
        empty = 0
        while empty <= self.settings.retries:
            completion = self._post(request, dialect)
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

    def _ask(self, request: Request) -> Reply:
        words = len(request.text.split())  # a word takes at least one token
        if words >= self.context_length:
            return Reply(error=f"the prompt has {words} words and the context holds {self.context_length} tokens")
        while True:
            dialect = self._dialect
            try:
                completion = self._complete(request, dialect)
                break
            except Refused as refusal:
                with self._learning:
                    if self._dialect == dialect:
                        self._dialect = self._negotiate(_harmless(request), dialect)
                if self._dialect == dialect:
                    reason = "is too long for" if TOO_LONG.search(refusal.complaint) else "was refused by"
                    return Reply(error=f"the prompt {reason} the server (HTTP {refusal.status})")
        self._broken_rows = 0
        tokens = completion.prompt_tokens
        if completion.filtered:
            error = "the prompt was refused by the server's content filter"
        elif tokens >= self.context_length - FULL_MARGIN:
            error = f"the prompt fills the context of {self.context_length} tokens, so the server may have cut it"
        elif 256 <= tokens < words:  # fewer would be a server that does not count, not one that cuts
            error = f"the server cut a prompt of {words} words to {tokens} tokens: lower context_length"
        elif completion.reasoned and completion.cut and not completion.answer.strip():
            error = "the reasoning left no room for an answer: raise reasoning_tokens and context_length"
        else:
            return completion.reply(request)
        return Reply(prompt_tokens=tokens, completion_tokens=completion.completion_tokens, error=error)

    def _negotiate(self, probe: Request, dialect: Dialect) -> Dialect:
        """The nearest dialect in which the server accepts `probe`."""
        guesses = None
        while True:
            try:
                self._post(probe, dialect)
                return dialect
            except Refused as refusal:
                status, complaint = refusal.status, refusal.complaint
            if status == 403:
                raise self._wrong_key(status)
            following = dialect.blamed(complaint)
            if following is None and NO_MODEL.search(complaint):
                raise self._wrong_model()
            if following is None:
                guesses = guesses or dialect.guesses()
                following = next(guesses, None)
            if following is None:
                raise LLMError(
                    f'{self.url} refuses even the simplest request for "{self.settings.name}" (HTTP {status}). '
                    f"Check the model's name, the account, and the key in {endpoint.key_variable(self.url)}."
                )
            dialect = following

    def _insist(self, request: Request) -> Reply:
        """Ask with nothing else in flight, and tell an outage from a row that breaks the server."""
        for _ in range(2):
            try:
                return self._ask(request)
            except Unavailable as failure:
                reason = str(failure)
            try:
                self._complete(_harmless(request), self._dialect)
            except (Unavailable, Refused):
                raise self._outage(reason) from None
        self._broken_rows += 1
        if self._broken_rows >= ROWS_TO_OUTAGE or reason == "HTTP 429":
            raise self._outage(reason)
        return Reply(error=f"the server fails on this prompt alone ({reason})")

    def _outage(self, reason: str) -> LLMError:
        return LLMError(
            f"{self.url} is not answering ({reason}). The replies so far are cached: run the same command to go on."
        )

    def _wrong_address(self, reason: str) -> LLMError:
        return LLMError(f"The address {self.url} {reason}. Check that the server runs, and that base_url ends in /v1.")

    def _wrong_key(self, status: int) -> LLMError:
        variable = endpoint.key_variable(self.url)
        if not endpoint.api_key(self.url):
            return LLMError(f"{self.settings.host} needs a key (HTTP {status}). Set {variable} in the environment.")
        return LLMError(f"{self.settings.host} does not accept the key in {variable} (HTTP {status}).")

    def _wrong_model(self) -> LLMError:
        names = [str(model.get("id")) for model in self._models]
        listed = f" It has: {', '.join(names[:10])}{', ...' if names[10:] else '.'}" if names else ""
        return LLMError(f'{self.url} has no model "{self.settings.name}".{listed}')
