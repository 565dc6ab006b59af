"""What a selector is, and what it may draw on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from rdes.classify.index import LabelIndex
from rdes.generate.index import OutputIndex
from rdes.kinds.answers import ask_directly
from rdes.kinds.base import Kind, Reading
from rdes.llm import Meter
from rdes.multilabel.index import LabelSetIndex
from rdes.progress import Observer
from rdes.prompts.prompt import Prompt
from rdes.retrieval.candidates import Candidates, HeldOut
from rdes.rl.training import Curve
from rdes.settings import Settings

TaskIndex = LabelIndex | LabelSetIndex | OutputIndex


@dataclass(frozen=True)
class SelectionContext:
    index: TaskIndex
    kind: Kind
    settings: Settings
    meter: Meter

    def ask(self, prompts: Sequence[Prompt]) -> list[Reading]:
        return ask_directly(prompts, self.kind, self.meter)


@dataclass(frozen=True)
class Fitted:
    selector: Selector
    notes: tuple[str, ...] = ()
    """What fitting decided, in sentences."""
    curve: Curve = field(default_factory=list)


class Selector(Protocol):
    """Holds its own state, and is never changed: fitting gives a new one."""

    def fit(self, context: SelectionContext, held_out: HeldOut | None, observer: Observer) -> Fitted:
        """Learn from the pool, within the meter's budget. By default there is nothing to learn."""
        return Fitted(self)

    def select(self, inputs: Candidates, context: SelectionContext) -> list[list[int]]:
        """For each input, distinct rows of the pool, in the prompt's order."""

    def calls(self, settings: Settings) -> int:
        """The most LLM calls that selecting takes for one input."""
        return 0
