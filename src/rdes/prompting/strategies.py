"""Ways to put a prompt to the LLM."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.special import softmax

from rdes.llm import Meter, Reply, Request
from rdes.prompting.parse import parse_label
from rdes.prompting.text import inert
from rdes.settings import Settings

SMOOTHING = 0.05
"""The probability that a plain text reply leaves to the other choices."""


@dataclass(frozen=True)
class Verdict:
    probabilities: np.ndarray | None
    """Over the request's choices. None when the reply names none of them, or failed."""
    reply: str = ""
    error: str | None = None


class Strategy(Protocol):
    def __call__(self, requests: Sequence[Request], meter: Meter, settings: Settings) -> list[Verdict]: ...


def _verdict(request: Request, reply: Reply) -> Verdict:
    if reply.error:
        return Verdict(None, error=reply.error)
    if reply.logprobs is not None:
        return Verdict(softmax(reply.logprobs), reply.text)
    choice = parse_label(reply.text, request.choices, cut=reply.cut)
    if choice is None:
        return Verdict(None, reply.text)
    probabilities = np.full(len(request.choices), SMOOTHING / len(request.choices))
    probabilities[choice] += 1 - SMOOTHING
    return Verdict(probabilities, reply.text)


def standard(requests: Sequence[Request], meter: Meter, settings: Settings) -> list[Verdict]:
    """p(y | x, E), the paper's Eq. 5."""
    return [_verdict(request, reply) for request, reply in zip(requests, meter.ask(requests), strict=True)]


def _after(body: str, thought: str) -> str:
    """The input is repeated after the reasoning, so that its label follows a text as in the demonstrations."""
    return "\n".join([body, thought, body.rpartition("\n")[2]])


def chain_of_thought(requests: Sequence[Request], meter: Meter, settings: Settings) -> list[Verdict]:
    """Σ p(r | x, E) p(y | x, E, r), the paper's Eq. 6, as a mean over sampled chains r. A single chain is greedy."""
    reasoning, cue = settings.reasoning, "Reasoning: The last text is about"
    repeated = [(request, chain) for request in requests for chain in range(reasoning.chains)]
    sampled = reasoning.chains > 1
    thoughts = meter.ask(
        [
            Request(
                request.instruction,
                f"{request.body}\nBefore you give the label, reason briefly.",
                cue,
                max_tokens=reasoning.max_tokens,
                stop=("\nText:", f"\n{request.cue}"),
                temperature=reasoning.temperature * sampled,
                seed=zlib.crc32(f"{settings.seed} {chain} {request.body}".encode()) // 2 * sampled,
            )
            for request, chain in repeated
        ]
    )
    reasoned = [
        replace(request, body=_after(request.body, f"{cue} {inert(thought.text)}"), exact=request.exact or sampled)
        for (request, _), thought in zip(repeated, thoughts, strict=True)
        if not thought.error
    ]
    answers = iter(standard(reasoned, meter, settings))
    chains = [Verdict(None, error=thought.error) if thought.error else next(answers) for thought in thoughts]
    verdicts = []
    for start in range(0, len(chains), reasoning.chains):
        own = slice(start, start + reasoning.chains)
        valid = [chain.probabilities for chain in chains[own] if chain.probabilities is not None]
        reply = "\n\n".join(f"{t.text.strip()}\n{c.reply}" for t, c in zip(thoughts[own], chains[own], strict=True))
        verdicts.append(Verdict(np.mean(valid, axis=0), reply) if valid else Verdict(None, reply, chains[start].error))
    return verdicts
