"""The connection to a server with OpenAI's API, and what its failures mean."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import openai

from rdes.errors import LLMError
from rdes.llm import endpoint
from rdes.llm.backends.dispatch import Unavailable, Window
from rdes.llm.settings import LLMSettings

CONNECT_SECONDS = 3.0
NO_MODEL = re.compile(r"model.*not.?(found|exist)|(invalid|unknown|no such).model", re.IGNORECASE)
NO_FEATURE = re.compile(r"logprobs|response_format")
"""A complaint that names one of these is about the request, even if its status speaks of the key or the address."""
NO_SWITCH = re.compile(r"reasoning.effort|enable_thinking", re.IGNORECASE)
"""Likewise, and even with the status 500, which is what a chat template that rejects a value may cause."""


class Refused(Exception):
    """The server turned a request down. Its complaint may quote the prompt or the key, so it is never shown."""

    def __init__(self, status: int, complaint: str) -> None:
        super().__init__(status)
        self.status, self.complaint = status, complaint


class Server:
    """Calls raise `Refused`, `Unavailable` for what may pass, or `LLMError` for what stops the run."""

    def __init__(self, settings: LLMSettings) -> None:
        self.settings = settings.pinned()
        self.url = self.settings.url
        self.window = Window(settings.concurrency)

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
    def models(self) -> list[dict[str, Any]]:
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
            except ValueError, TypeError, KeyError:
                return []
        raise self.outage(reason)

    def hang_up(self) -> None:
        """Requests left in flight are not retried. The next call connects again."""
        self._client.close()
        del self._client

    def complete(self, arguments: dict[str, Any], patience: float = 1) -> bytes:
        """One call of the chat or the completions API, with the client's own retries and `patience` timeouts."""
        api: Any = self._client.chat.completions if "messages" in arguments else self._client.completions
        seconds = self.settings.timeout * patience
        started = time.monotonic()
        with self._calling(seconds):
            timeout = openai.Timeout(seconds, connect=CONNECT_SECONDS)
            response = api.with_raw_response.create(**arguments, timeout=timeout)
        if "html" in response.headers.get("content-type", "") and response.content.lstrip().startswith(b"<"):
            raise self._wrong_address("answers with a web page")
        self.window.adjust(1 if response.retries_taken else (time.monotonic() - started) / seconds)
        return response.content

    def extension(self, name: str, **body: Any) -> Any:
        """Call one of the server's own routes, which lie beside /v1. A proxy in front of it may lack them."""
        with self._calling(self.settings.timeout):
            try:
                address = f"{self.url.removesuffix('/v1')}/{name}"
                return self._client.post(address, body={"model": self.settings.name, **body}, cast_to=object)
            except openai.APIStatusError as error:
                if error.status_code in (401, 404, 405, 501) or error.status_code < 400:
                    raise Refused(error.status_code, "") from None
                raise

    @contextmanager
    def _calling(self, seconds: float) -> Iterator[None]:
        try:
            yield
        except openai.APITimeoutError:
            raise Unavailable(f"no reply in {seconds:g} s") from None
        except openai.APIConnectionError:
            raise Unavailable("a broken connection") from None
        except openai.APIStatusError as error:
            raise self._meaning(error.status_code, error.response.text) from None

    def _meaning(self, status: int, complaint: str) -> Exception:
        if status in (401, 404, 501) and NO_FEATURE.search(complaint):
            return Refused(status, complaint)
        if status in (404, 500, 501) and NO_SWITCH.search(complaint):
            return Refused(status, complaint)
        if status == 401:
            return self.wrong_key(status)
        if status == 402 or (status == 429 and "insufficient_quota" in complaint):
            return LLMError(f"The account at {self.settings.host} has no credit left (HTTP {status}).")
        if status == 404 and (self.models or NO_MODEL.search(complaint)):
            return self.wrong_model()
        if status < 400 or status in (404, 405, 501):
            return self._wrong_address(f"has no OpenAI API (HTTP {status})")
        if status in (408, 409, 429) or status >= 500:
            return Unavailable(f"HTTP {status}")
        return Refused(status, complaint)

    def outage(self, reason: str) -> LLMError:
        return LLMError(
            f"{self.url} is not answering ({reason}). The replies so far are cached: run the same command to go on."
        )

    def _wrong_address(self, reason: str) -> LLMError:
        return LLMError(f"The address {self.url} {reason}. Check that the server runs, and that base_url ends in /v1.")

    def wrong_key(self, status: int) -> LLMError:
        variable = endpoint.key_variable(self.url)
        if not endpoint.api_key(self.url):
            return LLMError(f"{self.settings.host} needs a key (HTTP {status}). Set {variable} in the environment.")
        return LLMError(f"{self.settings.host} does not accept the key in {variable} (HTTP {status}).")

    def wrong_model(self) -> LLMError:
        names = [str(model.get("id")) for model in self.models]
        listed = f" It has: {', '.join(names[:10])}{', ...' if names[10:] else '.'}" if names else ""
        return LLMError(f'{self.url} has no model "{self.settings.name}".{listed}')
