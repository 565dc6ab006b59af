"""An input's answer, and the plain way to get it from the LLM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rdes.kinds.base import Kind, Reading
from rdes.llm import OVER_BUDGET, Meter
from rdes.prompts.prompt import Prompt

Status = Literal["llm", "prior", "invalid", "abstained", "error", "over_budget"]
Ask = Callable[[Sequence[Prompt]], list[Reading]]
"""Puts prompts to the LLM, by some strategy, and reads its replies."""


@dataclass(frozen=True)
class Answer:
    output: str | None
    status: Status
    probabilities: np.ndarray | None = None
    """Over all the pool's labels. None for free output, and where there is no answer."""
    prompt: Prompt | None = None
    reading: Reading | None = None
    """None when the LLM was not asked."""
    margin: float = np.nan
    """What the gate saw, if there is one."""

    @property
    def confidence(self) -> float:
        """The highest probability of a label; NaN if there are none."""
        return np.nan if self.probabilities is None else float(self.probabilities.max())

    @property
    def shortened(self) -> bool:
        """The LLM saw a prompt with a text cut or a demonstration dropped, or with no room for any."""
        prompt = self.prompt
        return bool(self.reading and prompt and (prompt.cut or prompt.dropped or not prompt.shots))


def ask_directly(prompts: Sequence[Prompt], kind: Kind, meter: Meter) -> list[Reading]:
    """p(y | x, E), the paper's Eq. 5: one request for each prompt."""
    replies = meter.ask([kind.request(prompt) for prompt in prompts])
    return [kind.read(prompt, reply) for prompt, reply in zip(prompts, replies, strict=True)]


def ask_where(wanted: Sequence[bool], prompts: Sequence[Prompt], ask: Ask) -> list[Reading | None]:
    readings = iter(ask([prompt for prompt, asked in zip(prompts, wanted, strict=True) if asked]))
    return [next(readings) if asked else None for asked in wanted]


def status_of(reading: Reading) -> Status:
    if reading.error:
        return "over_budget" if reading.error == OVER_BUDGET else "error"
    return "invalid" if reading.output is None else "llm"
