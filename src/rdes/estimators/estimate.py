"""What a run would cost, found without asking the LLM."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rdes.estimators.model import Model, kind_of
from rdes.examples import Pool
from rdes.llm import ChoiceRequest, Finished, LLMSettings, Meter, Reply, Request, Usage
from rdes.prompts.text import estimate_tokens
from rdes.retrieval.vectors import Vectors
from rdes.settings import Settings

REMOTE_BUDGET = 5000
"""The calls that one command or `predict` may make to a server, unless told otherwise."""
SAMPLE = 200


class _Rehearsal:
    """Takes the LLM's place to count requests. It writes filler, since later prompts may quote a reply."""

    def __init__(self, pool: Pool, settings: Settings, context_length: int) -> None:
        self.context_length = context_length
        self.identity: dict[str, str] = {}
        self.usual_tokens = None
        """How long an output is, where the pool shows that. Anything else is written at full length."""
        if settings.task != "classify":
            outputs = pool.outputs[:: max(1, len(pool) // SAMPLE)]
            self.usual_tokens = round(np.mean([estimate_tokens(output) for output in outputs]))

    def stream(self, requests: Sequence[Request]) -> Iterator[Finished]:
        yield [(position, self._counted(request)) for position, request in enumerate(requests)]

    def _counted(self, request: Request) -> Reply:
        read = estimate_tokens(request.text)
        if isinstance(request, ChoiceRequest):
            return Reply(prompt_tokens=read, completion_tokens=max(map(estimate_tokens, request.choices)))
        written = min(request.max_tokens, self.usual_tokens or request.max_tokens)
        return Reply("word\n" * written, prompt_tokens=read, completion_tokens=written)


def estimate_training(pool: Pool, settings: Settings, context_length: int) -> Usage:
    """The whole budget, which the default classifier seldom needs, for prompts with random demonstrations."""
    kind, meter = kind_of(pool, settings, context_length), Meter(_Rehearsal(pool, settings, context_length))
    draws = np.random.default_rng(0).integers(len(pool), size=(SAMPLE, settings.k + 1)).tolist()
    meter.ask([kind.request(kind.prompt(pool.inputs[row], shown)) for row, *shown in draws])
    return meter.usage * (settings.training.budget / SAMPLE)


def estimate_answers(models: Iterable[Model], texts: Sequence[str], rows: int, vectors: Vectors | None = None) -> Usage:
    """For each model to answer `rows` inputs like `texts`. Give the texts' `vectors` if they are at hand."""
    places = [place for place in range(0, len(texts), max(1, len(texts) // SAMPLE)) if texts[place].strip()]
    sample, usage = [texts[place] for place in places], Usage()
    for model in models:
        if sample and model.decider.asks:
            meter = Meter(_Rehearsal(model.pool, model.settings, model.context_length))
            model.answer(sample, meter, vectors and vectors[np.array(places)])
            usage += meter.usage
    return usage * (rows / max(1, len(sample)))


def most_thinking(usage: Usage, llm: LLMSettings) -> Usage:
    """What thinking adds if every call fills the room that it gets. How much a model uses, only a call can tell."""
    if not llm.remote or llm.thinking == "off":
        return Usage()
    own_limit = llm.parameters.get("max_completion_tokens") or llm.parameters.get("max_tokens")
    if isinstance(own_limit, int):
        return Usage(completion_tokens=max(usage.llm_calls * own_limit - usage.completion_tokens, 0))
    spare = usage.llm_calls * llm.context_length - usage.prompt_tokens - usage.completion_tokens
    return Usage(completion_tokens=max(min(usage.llm_calls * llm.reasoning_tokens, spare), 0))


def _about_thinking(usage: Usage, llm: LLMSettings) -> str:
    thinking = most_thinking(usage, llm)
    if not thinking.completion_tokens:
        return ""
    cost = (usage + thinking).cost(llm)
    cause = "Thinking" if llm.effort else "If the model thinks, that"
    total = "" if cost is None else f", for up to {cost:.2f} in all"
    is_automatic = llm.thinking == "auto" and not llm.parameters_set_thinking
    relief = " For a label, it is asked not to." if is_automatic else ""
    return f" {cause} adds up to {thinking.completion_tokens:,} completion tokens{total}.{relief}"


def describe(usage: Usage, llm: LLMSettings, budget: int | None) -> str:
    """The estimate in words, with the most that thinking could add and the host that gets the texts."""
    cost = usage.cost(llm)
    return (
        f"Estimate: about {usage.llm_calls:,} LLM calls, {usage.prompt_tokens:,} prompt tokens and "
        f"{usage.completion_tokens:,} completion tokens"
        f"{'' if cost is None else f', costing {cost:.2f}'}."
        f"{_about_thinking(usage, llm)}"
        f"{'' if budget is None else f' The budget is {budget:,} calls.'}"
        f"{f' Texts go to {llm.host}.' if llm.remote else ''}"
    )
