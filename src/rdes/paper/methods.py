"""The table of methods. Each is a trained or untrained model of one preset, with some of its parts replaced."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import get_args

from rdes.errors import InputError
from rdes.estimators.model import Model, Strategy
from rdes.estimators.presets import before_training, by_coverage, top_k, without_llm
from rdes.paper import ada, aes, rds, strategies
from rdes.paper.curated import Curated
from rdes.selectors.base import Selector
from rdes.selectors.fixed import AtRandom, Nothing
from rdes.settings import Task

ALL_TASKS = get_args(Task)


@dataclass(frozen=True)
class Learner:
    settings: dict[str, str]
    selector: Curated | None = None
    """For a baseline, the selector to fit in the policy's place. Its state is the `rows` that it chose."""


LEARNERS = {
    "rdes-b": Learner({"preset": "paper", "agent": "q"}),
    "rdes-ppo": Learner({"preset": "paper", "agent": "ppo"}),
    "rdes": Learner({"preset": "default", "agent": "ppo"}),
    "aes": Learner({"preset": "paper"}, aes.AES()),
    "rds": Learner({"preset": "paper"}, rds.RDS()),
    "ada": Learner({"preset": "paper"}, ada.ADA()),
}


@dataclass(frozen=True)
class Method:
    preset: str
    learner: str | None
    """The entry of `LEARNERS` whose trained model it needs. Without one, it takes the preset's untrained model."""
    vary: Callable[[Model], Model] = replace
    """From that model to the one that answers."""
    tasks: tuple[str, ...] = ("classify", "generate")


def using(selector: Selector | None = None, strategy: Strategy | None = None) -> Callable[[Model], Model]:
    """Replaces the parts that are given."""
    return lambda model: replace(model, selector=selector or model.selector, strategy=strategy or model.strategy)


METHODS = {
    "zs": Method("paper", None, using(Nothing(), strategies.answers_only)),
    "kp": Method("paper", None, using(Nothing(), strategies.generated_knowledge)),
    "l2m": Method("paper", None, using(Nothing(), strategies.least_to_most)),
    "cot": Method("paper", None, using(Nothing(), strategies.chain_of_thought)),
    "sf": Method("paper", None, using(Nothing(), strategies.self_refine)),
    "fs": Method("paper", None, using(AtRandom(), strategies.answers_only)),
    "fsc": Method("paper", None, using(AtRandom(), strategies.explained_demonstrations)),
    "aes": Method("paper", "aes"),
    "rds": Method("paper", "rds"),
    "ada": Method("paper", "ada"),
    "top-k": Method("paper", None, top_k),
    "rdes-b": Method("paper", "rdes-b"),
    "rdes-c": Method("paper", "rdes-b", using(strategy=strategies.chain_of_thought)),
    "rdes-ppo": Method("paper", "rdes-ppo"),
    "no-llm": Method("default", None, without_llm, ALL_TASKS),
    "top-k-hybrid": Method("default", None, top_k, ALL_TASKS),
    "coverage": Method("default", None, by_coverage, tasks=("generate",)),
    "rdes-untrained": Method("default", "rdes", before_training),
    "rdes": Method("default", "rdes", tasks=ALL_TASKS),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f'There is no method "{name}". The methods are: {", ".join(METHODS)}.')
    return METHODS[name]
