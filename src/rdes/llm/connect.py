"""From settings to a back end. Each is imported only when it is asked for."""

import logging

from rdes.llm.base import LLM
from rdes.llm.cache import CachedLLM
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


def connect(settings: LLMSettings) -> LLM:
    """The LLM that `settings` names, behind the reply cache."""
    return CachedLLM(backend(settings))
