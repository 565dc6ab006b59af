"""LLMs behind one protocol."""

from rdes.llm.base import (
    LLM,
    ChoiceRequest,
    Finished,
    LikelihoodRequest,
    Message,
    Reply,
    Request,
    WriteRequest,
    complete,
)
from rdes.llm.cache import CachedLLM, purge_cache
from rdes.llm.connect import connect
from rdes.llm.meter import OVER_BUDGET, Meter, Usage
from rdes.llm.settings import LLMSettings

__all__ = [
    "LLM",
    "OVER_BUDGET",
    "CachedLLM",
    "ChoiceRequest",
    "Finished",
    "LLMSettings",
    "LikelihoodRequest",
    "Message",
    "Meter",
    "Reply",
    "Request",
    "Usage",
    "WriteRequest",
    "complete",
    "connect",
    "purge_cache",
]
