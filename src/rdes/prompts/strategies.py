"""A strategy puts prompts to the LLM and reads its verdicts. This is the plain one; `reasoning` has the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import softmax

from rdes.kinds.label_parsing import parse_label
from rdes.llm import Meter, Reply, Request
from rdes.prompts.numbers import parse_number
from rdes.settings import Settings

SMOOTHING = 0.05
"""The probability that a plain text reply leaves to the other choices."""


@dataclass(frozen=True)
class Verdict:
    probabilities: np.ndarray | None
    """Over the request's choices. None when the reply names none of them, or failed, or there are none."""
    reply: str = ""
    error: str | None = None
    number: str | None = None
    """The answer to a request without choices."""
    scored: bool = False
    """The back end gave the probabilities. Otherwise the answer was read from what it wrote."""


class Strategy(Protocol):
    def __call__(self, requests: Sequence[Request], meter: Meter, settings: Settings) -> list[Verdict]: ...


def verdict_of(request: Request, reply: Reply) -> Verdict:
    if reply.error:
        return Verdict(None, error=reply.error)
    if not request.choices:
        return Verdict(None, reply.text, number=parse_number(request, reply.text, cut=reply.cut))
    if reply.logprobs is not None:
        return Verdict(softmax(reply.logprobs), reply.text, scored=True)
    choice = parse_label(reply.text, request.choices, cut=reply.cut)
    if choice is None:
        return Verdict(None, reply.text)
    probabilities = np.full(len(request.choices), SMOOTHING / len(request.choices))
    probabilities[choice] += 1 - SMOOTHING
    return Verdict(probabilities, reply.text)


def standard(requests: Sequence[Request], meter: Meter, settings: Settings) -> list[Verdict]:
    """p(y | x, E), the paper's Eq. 5."""
    return [verdict_of(request, reply) for request, reply in zip(requests, meter.ask(requests), strict=True)]
