"""Counts what is asked of an LLM, and enforces the budget."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from operator import add

from rdes.llm.base import LLM, Reply, Request
from rdes.llm.settings import LLMSettings

OVER_BUDGET = "the budget of LLM calls is spent"


@dataclass
class Usage:
    llm_calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0

    def __str__(self) -> str:
        return f"{self.llm_calls:,} LLM calls and {self.prompt_tokens + self.completion_tokens:,} tokens"

    def __add__(self, other: Usage) -> Usage:
        return Usage(*map(add, astuple(self), astuple(other), strict=True))

    def __sub__(self, other: Usage) -> Usage:
        return self + other * -1

    def __mul__(self, factor: float) -> Usage:
        return Usage(*(round(count * factor) for count in astuple(self)))

    def cost(self, llm: LLMSettings) -> float | None:
        """Money, from prices per million tokens; None without prices."""
        if llm.input_price is None and llm.output_price is None:
            return None
        return (self.prompt_tokens * (llm.input_price or 0) + self.completion_tokens * (llm.output_price or 0)) / 1e6


class Meter:
    """Stands in front of the cache, so that counts and budgets are the same whether it is cold or warm."""

    def __init__(self, llm: LLM, budget: int | None = None, on_calls: Callable[[int], object] | None = None) -> None:
        self.llm = llm
        self.budget = budget
        self.on_calls = on_calls
        self.usage = Usage()
        self.saved_seconds = 0.0
        self.refused = 0
        self.failures = 0
        self.last_failure: str | None = None

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        """The replies in order. Requests past the budget are not sent, and fail with `OVER_BUDGET`."""
        allowed = requests if self.budget is None else requests[: self.budget - self.usage.llm_calls]
        self.refused += len(requests) - len(allowed)
        replies = [Reply(error=OVER_BUDGET)] * len(requests)
        for finished in self.llm.stream(allowed) if allowed else ():
            for position, reply in finished:
                replies[position] = reply
                self.usage.llm_calls += 1
                self.usage.prompt_tokens += reply.prompt_tokens
                self.usage.completion_tokens += reply.completion_tokens
                self.saved_seconds += reply.saved_seconds
                if reply.error:
                    self.failures, self.last_failure = self.failures + 1, reply.error
            if self.on_calls:
                self.on_calls(len(finished))
        return replies

    @property
    def mostly_failed(self) -> bool:
        return self.failures > self.usage.llm_calls / 2

    def trouble(self) -> str:
        """What the user should know about requests that got no reply; empty if there were none."""
        spent = f"The budget of {self.budget} LLM calls ran out, and {self.refused:,} requests were not sent."
        failed = f"{self.failures:,} requests failed, the last because {self.last_failure}."
        return " ".join(line for line, count in ((spent, self.refused), (failed, self.failures)) if count)
