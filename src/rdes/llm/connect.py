"""From settings to a back end. Each is imported only when it is asked for."""

from rdes.llm.base import LLM
from rdes.llm.cache import CachedLLM
from rdes.llm.settings import LLMSettings


def backend(settings: LLMSettings) -> LLM:
    from rdes.llm.hf import TransformersLLM

    return TransformersLLM(settings)


def connect(settings: LLMSettings) -> LLM:
    """The LLM that `settings` names, behind the reply cache."""
    return CachedLLM(backend(settings))
