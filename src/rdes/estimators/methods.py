"""The table of methods. Each is a selector, a prompting strategy and a decider, applied to one kind of model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from rdes.classify.deciders import Answer, Ask, by_both, by_llm, by_prior
from rdes.classify.index import LabelCandidates
from rdes.errors import InputError
from rdes.estimators.model import Model
from rdes.llm import Meter
from rdes.paper import ada, aes, rds
from rdes.paper import strategies as reasoning
from rdes.paper.study import Curator
from rdes.prompts.render import Prompt
from rdes.prompts.strategies import Strategy, standard
from rdes.selectors.selectors import Means, Selector, at_random, curated, learned, nearest, nearest_curated, nothing

TEXTS_AT_ONCE = 512

Decider = Callable[[Model, LabelCandidates, Sequence[Prompt], Ask], list[Answer]]


def prior_alone(model: Model, inputs: LabelCandidates, prompts: Sequence[Prompt], ask: Ask) -> list[Answer]:
    return by_prior(inputs.log_prior)


def llm_alone(model: Model, inputs: LabelCandidates, prompts: Sequence[Prompt], ask: Ask) -> list[Answer]:
    return by_llm(model.index.pool, prompts, ask)


def combined(model: Model, inputs: LabelCandidates, prompts: Sequence[Prompt], ask: Ask) -> list[Answer]:
    return by_both(inputs.log_prior, prompts, ask, model.combination)


def combined_for_nearest(model: Model, inputs: LabelCandidates, prompts: Sequence[Prompt], ask: Ask) -> list[Answer]:
    return by_both(inputs.log_prior, prompts, ask, model.nearest_combination)


@dataclass(frozen=True)
class Method:
    preset: str
    learner: str | None
    """The entry of `LEARNERS` whose trained model it needs."""
    selector: Selector
    strategy: Strategy
    decider: Decider
    bare: bool = False
    """Its demonstrations leave out the worked solutions that a pool may have."""

    @property
    def asks_as_it_selects(self) -> bool:
        """The paper's policies see the LLM's answer after each demonstration."""
        return self.selector is learned and self.preset == "paper"

    def look_up(self, model: Model, texts: Sequence[str]) -> LabelCandidates:
        """A method that leaves the answer to the LLM gets no help from the prior in its candidates either."""
        return (model.index.ranked_by_similarity() if self.decider is llm_alone else model.index).look_up(texts)

    def prompts(self, model: Model, inputs: LabelCandidates, meter: Meter) -> list[Prompt]:
        means = Means(model.index, model.settings, model.preset(meter), model.agent, model.curated)
        chosen = self.selector(inputs, means)
        exact = model.settings.preset != "paper"  # only the combination needs the scores of the losing labels
        prompter = model.prompter.bare if self.bare else model.prompter
        return [prompter.prompt(text, rows, exact=exact) for text, rows in zip(inputs.texts, chosen, strict=True)]

    def answer(self, model: Model, texts: Sequence[str], meter: Meter) -> list[Answer]:
        if self.asks_as_it_selects and meter.budget is not None:
            # Episodes move together, so a batch that the budget cannot finish would spend it and answer nothing.
            affordable = (meter.budget - meter.usage.llm_calls) // model.settings.k
            if 0 < affordable < len(texts):
                return self.answer(model, texts[:affordable], meter) + self.answer(model, texts[affordable:], meter)
        inputs = self.look_up(model, texts)
        ask = partial(self.strategy, meter=meter, settings=model.settings)
        return self.decider(model, inputs, self.prompts(model, inputs, meter), ask)


CURATORS: dict[str, Curator] = {"aes": aes.curate, "rds": rds.curate, "ada": ada.curate}
"""Learners that choose rows of the pool instead of training a policy."""

LEARNERS = {
    "rdes-b": {"preset": "paper", "agent": "q"},
    "rdes-ppo": {"preset": "paper", "agent": "ppo"},
    "rdes": {"preset": "default", "agent": "ppo"},
    **{name: {"preset": "paper"} for name in CURATORS},
}

METHODS = {
    "zs": Method("paper", None, nothing, standard, llm_alone),
    "kp": Method("paper", None, nothing, reasoning.generated_knowledge, llm_alone),
    "l2m": Method("paper", None, nothing, reasoning.least_to_most, llm_alone),
    "cot": Method("paper", None, nothing, reasoning.chain_of_thought, llm_alone),
    "sf": Method("paper", None, nothing, reasoning.self_refine, llm_alone),
    "fs": Method("paper", None, at_random, standard, llm_alone, bare=True),
    "fsc": Method("paper", None, at_random, reasoning.explained_demonstrations, llm_alone),
    "aes": Method("paper", "aes", curated, standard, llm_alone),
    "rds": Method("paper", "rds", curated, standard, llm_alone),
    "ada": Method("paper", "ada", nearest_curated, standard, llm_alone),
    "top-k": Method("paper", None, nearest, standard, llm_alone),
    "rdes-b": Method("paper", "rdes-b", learned, standard, llm_alone),
    "rdes-c": Method("paper", "rdes-b", learned, reasoning.chain_of_thought, llm_alone),
    "rdes-ppo": Method("paper", "rdes-ppo", learned, standard, llm_alone),
    "no-llm": Method("default", None, nothing, standard, prior_alone),
    "top-k-hybrid": Method("default", None, nearest, standard, llm_alone),
    "rdes-untrained": Method("default", "rdes", nearest, standard, combined_for_nearest),
    "rdes": Method("default", "rdes", learned, standard, combined),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f'There is no method "{name}". The methods are: {", ".join(METHODS)}.')
    return METHODS[name]


def own_method(model: Model) -> str:
    """The name of the method by which a trained model answers."""
    if model.settings.preset == "default":
        return "rdes"
    return "rdes-b" if model.settings.agent == "q" else "rdes-ppo"
