"""What a run would cost, found without asking the LLM."""

from collections.abc import Iterator, Sequence

import numpy as np

from rdes.estimators.methods import Method
from rdes.estimators.model import Model
from rdes.examples import Pool
from rdes.llm import Finished, LLMSettings, Meter, Reply, Request, Usage
from rdes.prompts.render import prompter_for
from rdes.prompts.text import estimate_tokens
from rdes.settings import Settings

REMOTE_BUDGET = 5000
"""The calls that one command or `predict` may make to a server, unless told otherwise."""
SAMPLE = 200


class _Rehearsal:
    """Takes the LLM's place to count requests. It writes at full length, since later prompts may quote it."""

    def __init__(self, context_length: int) -> None:
        self.context_length = context_length
        self.identity: dict[str, str] = {}

    def stream(self, requests: Sequence[Request]) -> Iterator[Finished]:
        yield [(position, _counted(request)) for position, request in enumerate(requests)]


def _counted(request: Request) -> Reply:
    written = max(map(estimate_tokens, request.choices), default=request.max_tokens)
    filler = "" if request.choices else "word\n" * written
    return Reply(filler, prompt_tokens=estimate_tokens(request.text), completion_tokens=written)


def estimate_training(pool: Pool, settings: Settings, context_length: int) -> Usage:
    """The whole budget, which the default preset seldom needs, at the size of prompts with random demonstrations."""
    prompter, meter = prompter_for(pool, settings, context_length), Meter(_Rehearsal(context_length))
    draws = np.random.default_rng(0).integers(len(pool), size=(SAMPLE, settings.k + 1))
    meter.ask([prompter.prompt(pool.inputs[row], shown).request for row, *shown in draws])
    return meter.usage * (settings.training.budget / SAMPLE)


def estimate_answers(model: Model, methods: Sequence[Method], texts: Sequence[str], rows: int) -> Usage:
    """For `rows` inputs like `texts`."""
    sample = [text for text in texts[:: max(1, len(texts) // SAMPLE)] if text.strip()]
    meter = Meter(_Rehearsal(model.context_length))
    for method in methods if sample else ():
        method.answer(model, sample, meter)
    return meter.usage * (rows / max(1, len(sample)))


def describe(usage: Usage, llm: LLMSettings, budget: int | None) -> str:
    """The estimate in a sentence, with the host that gets the texts."""
    cost = usage.cost(llm)
    return (
        f"Estimate: about {usage.llm_calls:,} LLM calls, {usage.prompt_tokens:,} prompt tokens and "
        f"{usage.completion_tokens:,} completion tokens (reasoning aside)"
        f"{'' if cost is None else f', costing {cost:.2f}'}."
        f"{'' if budget is None else f' The budget is {budget:,} calls.'}"
        f"{f' Texts go to {llm.host}.' if llm.remote else ''}"
    )
