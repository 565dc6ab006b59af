"""Deciders turn inputs and their prompts into answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rdes.classify.combination import Combination, margin
from rdes.examples import Pool
from rdes.llm import OVER_BUDGET, Request
from rdes.prompts.render import Prompt
from rdes.prompts.strategies import Verdict
from rdes.retrieval.candidates import NONE

Status = Literal["llm", "prior", "invalid", "abstained", "error", "over_budget"]
Ask = Callable[[Sequence[Request]], list[Verdict]]


@dataclass(frozen=True)
class Answer:
    label: int
    """`NONE` when there is no answer, or it is a number that the pool lacks."""
    probabilities: np.ndarray
    status: Status
    prompt: Prompt | None = None
    verdict: Verdict | None = None
    """None when the LLM was not asked."""
    margin: float = np.nan
    """What the gate saw, if there is one."""

    @classmethod
    def best_of(
        cls, probabilities: np.ndarray, status: Status, prompt: Prompt | None = None, verdict: Verdict | None = None
    ) -> "Answer":
        return cls(int(probabilities.argmax()), probabilities, status, prompt, verdict)

    @classmethod
    def none(
        cls, labels: int, status: Status, prompt: Prompt | None = None, verdict: Verdict | None = None
    ) -> "Answer":
        return cls(NONE, np.full(labels, 1 / labels), status, prompt, verdict)


def _failure(verdict: Verdict) -> Status:
    return "invalid" if verdict.error is None else "over_budget" if verdict.error == OVER_BUDGET else "error"


def ask_where(wanted: Sequence[bool], prompts: Sequence[Prompt], ask: Ask) -> list[Verdict | None]:
    verdicts = iter(ask([prompt.request for prompt, asked in zip(prompts, wanted, strict=True) if asked]))
    return [next(verdicts) if asked else None for asked in wanted]


def by_prior(log_prior: np.ndarray) -> list[Answer]:
    return [Answer.best_of(row, "prior") for row in np.exp(log_prior)]


def by_llm(pool: Pool, prompts: Sequence[Prompt], ask: Ask) -> list[Answer]:
    """The LLM's own answer. One label on offer needs no call, and a reply that names no label is no answer."""
    labels, answers = len(pool.labels), []
    for prompt, verdict in zip(prompts, ask_where([len(p.labels) > 1 for p in prompts], prompts, ask), strict=True):
        probabilities = np.zeros(labels)
        if not prompt.labels:
            answers.append(Answer.none(labels, "error", prompt))
        elif verdict and verdict.probabilities is None:
            answers.append(Answer.none(labels, _failure(verdict), prompt, verdict))
        else:
            probabilities[prompt.labels] = verdict.probabilities if verdict else 1
            answers.append(Answer.best_of(probabilities, "llm" if verdict else "prior", prompt, verdict))
    return answers


def by_both(log_prior: np.ndarray, prompts: Sequence[Prompt], ask: Ask, combination: Combination) -> list[Answer]:
    """The prior's answer, shifted by the LLM where the gate is open and the reply is usable."""
    margins = [margin(row, prompt.labels) for row, prompt in zip(log_prior, prompts, strict=True)]
    wanted = [lead < combination.gate for lead in margins]
    answers = []
    for row, prompt, verdict in zip(log_prior, prompts, ask_where(wanted, prompts, ask), strict=True):
        if verdict and verdict.probabilities is not None:
            combined = combination.combine(row, prompt.labels, verdict.probabilities)
            answers.append(Answer.best_of(np.exp(combined), "llm", prompt, verdict))
        else:
            answers.append(Answer.best_of(np.exp(row), _failure(verdict) if verdict else "prior", prompt, verdict))
    return [replace(answer, margin=lead) for answer, lead in zip(answers, margins, strict=True)]
