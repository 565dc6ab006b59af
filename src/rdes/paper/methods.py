"""The table of methods. Each is a trained or untrained model of one preset, with some of its parts replaced."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import get_args

from rdes.errors import InputError
from rdes.estimators.deciders import NearestOutput
from rdes.estimators.model import Model, Strategy
from rdes.estimators.presets import before_training, by_coverage, top_k, without_llm
from rdes.paper import ada, aes, rds, strategies
from rdes.paper.curated import Curated
from rdes.selectors.base import Selector
from rdes.selectors.fixed import AtRandom, Nothing
from rdes.selectors.learned import LastAsInPaper
from rdes.settings import Task

ALL_TASKS = get_args(Task)


@dataclass(frozen=True)
class Learner:
    settings: dict[str, str]
    selector: Selector | None = None
    """The selector to fit in place of the preset's."""
    source_calls: int = 0
    """For a baseline, about how many calls its authors spend on choosing. docs/paper.md has the grounds."""

    @property
    def baseline(self) -> Curated | None:
        """The selector, if it is one whose state is the `rows` that it chose, and not a policy."""
        return self.selector if isinstance(self.selector, Curated) else None

    def is_starved(self, calls: int) -> bool:
        """Whether a budget is too far below the authors' to judge their method by."""
        return calls < self.source_calls / 5


LEARNERS = {
    "rdes-b": Learner({"preset": "paper", "agent": "q"}),
    "rdes-ppo": Learner({"preset": "paper", "agent": "ppo"}),
    "rdes-b-last": Learner({"preset": "paper", "agent": "q"}, LastAsInPaper()),
    "rdes-ppo-last": Learner({"preset": "paper", "agent": "ppo"}, LastAsInPaper()),
    "rdes": Learner({"preset": "default", "agent": "ppo"}),
    "aes": Learner({"preset": "paper"}, aes.AES(), source_calls=1_600_000),
    "rds": Learner({"preset": "paper"}, rds.RDS(), source_calls=10_000),
    "ada": Learner({"preset": "paper"}, ada.ADA(), source_calls=600),
}


@dataclass(frozen=True)
class Method:
    preset: str
    learner: str | None
    """The entry of `LEARNERS` whose trained model it needs. Without one, it takes the preset's untrained model."""
    vary: Callable[[Model], Model] = replace
    """From that model to the one that answers."""
    tasks: tuple[str, ...] = ("classify", "generate")
    family: str | None = None
    """For a baseline, the method whose trial on the pool chooses how its prompts are sent and read."""


def using(selector: Selector | None = None, strategy: Strategy | None = None) -> Callable[[Model], Model]:
    """Replaces the parts that are given."""
    return lambda model: replace(model, selector=selector or model.selector, strategy=strategy or model.strategy)


def nearest_label(model: Model) -> Model:
    """A control for the agents, which may gain merely by making the LLM repeat the nearest example's label."""
    return replace(model, selector=Nothing(), decider=NearestOutput())


METHODS = {
    "zs": Method("paper", None, using(Nothing(), strategies.answers_only), family="zs"),
    "kp": Method("paper", None, using(Nothing(), strategies.generated_knowledge), family="zs"),
    "l2m": Method("paper", None, using(Nothing(), strategies.least_to_most), family="zs"),
    "cot": Method("paper", None, using(Nothing(), strategies.chain_of_thought), family="zs"),
    "sf": Method("paper", None, using(Nothing(), strategies.self_refine), family="zs"),
    "fs": Method("paper", None, using(AtRandom(), strategies.answers_only), family="fs"),
    "fsc": Method("paper", None, using(AtRandom(), strategies.explained_demonstrations), family="fs"),
    "aes": Method("paper", "aes", family="fs"),
    "rds": Method("paper", "rds", family="fs"),
    "ada": Method("paper", "ada", family="fs"),
    "nearest-label": Method("paper", None, nearest_label, tasks=("classify",)),
    "top-k": Method("paper", None, top_k),
    "rdes-b": Method("paper", "rdes-b"),
    "rdes-c": Method("paper", "rdes-b", using(strategy=strategies.chain_of_thought)),
    "rdes-ppo": Method("paper", "rdes-ppo"),
    "rdes-b-last": Method("paper", "rdes-b-last"),
    "rdes-ppo-last": Method("paper", "rdes-ppo-last"),
    "no-llm": Method("default", None, without_llm, ALL_TASKS),
    "top-k-hybrid": Method("default", None, top_k, ALL_TASKS),
    "coverage": Method("default", None, by_coverage, tasks=("generate",)),
    "rdes-untrained": Method("default", "rdes", before_training),
    "rdes": Method("default", "rdes", tasks=ALL_TASKS),
}


def applying(task: str, only: Collection[str] | None = None) -> list[str]:
    """The methods for a task, or those of them that are named."""
    return [name for name in (METHODS if only is None else only) if task in method_named(name).tasks]


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f'There is no method "{name}". The methods are: {", ".join(METHODS)}.')
    return METHODS[name]
