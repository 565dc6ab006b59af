"""From settings to a back end. Each is imported only when it is asked for."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property

from rdes.errors import InputError
from rdes.llm.base import LLM, Finished, Request, in_chat
from rdes.llm.cache import CachedLLM
from rdes.llm.endpoint import OPENAI
from rdes.llm.settings import LLMSettings


def backend(settings: LLMSettings) -> LLM:
    if settings.remote:
        from rdes.llm.backends.openai_api import OpenAILLM

        return OpenAILLM(settings)
    if settings.replicas > 1:
        from rdes.llm.backends.ray_cluster import obstacle
        from rdes.llm.backends.replicas import RayLLM

        if not (reason := obstacle()):
            return RayLLM(settings, backend)
        logging.getLogger("rdes").warning(f"One copy of the model runs in place of {settings.replicas}. {reason}")
    if settings.backend == "vllm":
        from rdes.llm.backends.vllm_engine import VLLM

        return VLLM(settings)
    from rdes.llm.backends.hf import TransformersLLM

    return TransformersLLM(settings)


class UnknownServer:
    """Stands for the server of a saved model that records no address. The model works until it would ask."""

    def __init__(self, settings: LLMSettings) -> None:
        self.context_length = settings.context_length
        self.identity = {"backend": settings.backend, "model": settings.name}

    def stream(self, requests: Sequence[Request]) -> Iterator[Finished]:
        raise InputError(
            "This model does not record which server it was fitted with. "
            f"Name it with base_url (--base-url) or OPENAI_BASE_URL. OpenAI's is {OPENAI}"
        )


def connect(settings: LLMSettings) -> LLM:
    """The LLM that `settings` names, behind the reply cache."""
    return CachedLLM(backend(settings))


class Deferred:
    """Connects on first use. Importing a back end takes seconds, and many commands never ask the LLM."""

    def __init__(self, settings: LLMSettings) -> None:
        self.settings = settings

    @cached_property
    def connected(self) -> LLM:
        return connect(self.settings)

    @property
    def identity(self) -> dict[str, str]:
        return self.connected.identity

    @property
    def context_length(self) -> int:
        return self.connected.context_length

    def in_chat(self) -> LLM | None:
        return in_chat(self.connected)

    def stream(self, requests: Sequence[Request]) -> Iterator[Finished]:
        return self.connected.stream(requests)
