"""Everything that fitting produces."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from rdes.classify.combination import UNTUNED, Combination
from rdes.classify.index import LabelIndex
from rdes.llm import LLM, LLMSettings, Meter, Usage
from rdes.prompts.render import Prompter, prompter_for
from rdes.prompts.strategies import standard
from rdes.rl.mdp import Agent, Preset
from rdes.rl.presets import DefaultPreset, PaperPreset
from rdes.rl.training import Curve, new_agent
from rdes.settings import Settings


def name_of(llm: LLM, settings: LLMSettings | None) -> str:
    """The same for one model wherever it runs. An object of the caller's is known by a hash of its identity."""
    if settings is None:
        return hashlib.sha256(json.dumps(llm.identity, sort_keys=True).encode()).hexdigest()
    return f"{settings.spec}@{settings.revision}" if settings.revision else settings.spec


@dataclass(frozen=True)
class Model:
    settings: Settings
    index: LabelIndex
    llm: LLMSettings | None
    """The LLM that it was fitted for; None if that was an object of the caller's."""
    context_length: int
    policy: dict[str, np.ndarray] | None = None
    """None where the nearest examples serve instead."""
    curated: list[int] = field(default_factory=list)
    """The pool's rows that a baseline chose. They are no part of a saved model."""
    combination: Combination = UNTUNED
    nearest_combination: Combination = UNTUNED
    """The combination as fitted for the nearest examples in the policy's place."""
    fitted_for: str = ""
    """The LLM's `name_of`, to notice a swap by."""
    calibrated: bool = False
    usage: Usage = field(default_factory=Usage)
    curve: Curve = field(default_factory=list)
    notes: tuple[str, ...] = ()
    """What fitting decided, in sentences."""

    @cached_property
    def agent(self) -> Agent | None:
        if self.policy is None:
            return None
        agent = new_agent(self.settings)
        agent.load(self.policy)
        return agent

    @cached_property
    def prompter(self) -> Prompter:
        return prompter_for(self.index.pool, self.settings, self.context_length)

    def preset(self, meter: Meter) -> Preset:
        if self.settings.preset == "paper":
            return PaperPreset(self.index, self.prompter, partial(standard, meter=meter, settings=self.settings))
        return self.default_preset(meter)

    def default_preset(self, meter: Meter) -> DefaultPreset:
        return DefaultPreset(self.prompter, partial(standard, meter=meter, settings=self.settings), self.combination)
