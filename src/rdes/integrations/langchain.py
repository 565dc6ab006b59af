"""RDES as a LangChain example selector."""

from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

from rdes.errors import require
from rdes.estimators.loading import AnyEstimator
from rdes.integrations.fields import Fields, columns
from rdes.integrations.langchain_braces import ONCE, asking_syntax, escaped

if TYPE_CHECKING:
    from langchain_core.example_selectors import BaseExampleSelector
else:
    BaseExampleSelector = require("langchain_core.example_selectors", "langchain").BaseExampleSelector

_AWAITING_SYNTAX: ContextVar[str | None] = ContextVar("awaiting_syntax", default=None)
"""An awaited selection runs in another thread, whose stack does not show the template."""


class RDESExampleSelector(BaseExampleSelector):
    """Selects examples with a fitted model, the one that matters most last.

    LangChain's few-shot templates show them as they are, braces included.

    Args:
        model: A fitted `RDESClassifier` or `RDESGenerator`.
        input_key: The key of an example's input, or several keys. The model then holds JSON objects with those keys,
            as `from_examples` writes them.
        output_key: Likewise for its output. Several keys need an `RDESGenerator`.
        escape_braces: Double the braces of examples that you ask for yourself, to put them in a template of your own.
    """

    def __init__(
        self,
        model: AnyEstimator,
        input_key: str | Sequence[str] = "input",
        output_key: str | Sequence[str] = "output",
        escape_braces: bool = False,
    ) -> None:
        self.model = model
        self.input_key, self.output_key = input_key, output_key
        self.escape_braces = escape_braces

    @classmethod
    def from_examples(
        cls,
        examples: Iterable[Mapping[str, Any]],
        model: AnyEstimator,
        input_key: str | Sequence[str] = "input",
        output_key: str | Sequence[str] = "output",
    ) -> Self:
        """Fit `model` on LangChain's example dicts, and select with it. Any other keys are left out."""
        selector = cls(model, input_key, output_key)
        model.fit(*selector._columns(list(examples)))
        return selector

    def add_example(self, example: dict[str, Any]) -> None:
        """Add to the model's pool. An input that it already has gets the new output."""
        self.model.add_examples(*self._columns([example]))

    def select_examples(self, input_variables: dict[str, Any]) -> list[dict[str, Any]]:
        """The examples for one input. Variables other than the input keys play no part."""
        inputs, outputs = Fields.named(self.input_key), Fields.named(self.output_key)
        inputs.require(input_variables, "The input")
        (selection,) = self.model.select([inputs.text(input_variables)])
        examples = [inputs.read(one.input) | outputs.read(one.output) for one in selection.demonstrations]
        syntax = asking_syntax() or _AWAITING_SYNTAX.get() or ("f-string" if self.escape_braces else ONCE)
        return [{key: escaped(value, syntax) for key, value in example.items()} for example in examples]

    async def aselect_examples(self, input_variables: dict[str, Any]) -> list[dict[str, Any]]:
        """`select_examples`, in another thread."""
        token = _AWAITING_SYNTAX.set(asking_syntax())
        try:
            return await super().aselect_examples(input_variables)
        finally:
            _AWAITING_SYNTAX.reset(token)

    def _columns(self, examples: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[Any]]:
        inputs, outputs = Fields.named(self.input_key), Fields.named(self.output_key)
        for number, example in enumerate(examples):
            inputs.require(example, f"Example {number}")
            outputs.require(example, f"Example {number}")
        return columns(self.model, examples, inputs, outputs)
