"""RDES as a LangChain example selector."""

from typing import TYPE_CHECKING, Any

from rdes.errors import require
from rdes.estimators.classifier import RDESClassifier

if TYPE_CHECKING:
    from langchain_core.example_selectors import BaseExampleSelector
else:
    BaseExampleSelector = require("langchain_core.example_selectors", "langchain").BaseExampleSelector


class RDESExampleSelector(BaseExampleSelector):
    """Selects with a fitted model. Examples are `{input_key: text, output_key: label}`, the closest last.

    `FewShotPromptTemplate` formats its examples and then treats the result as a template again, so a brace in a text
    would break it or pull in a variable. For that class, pass `escape_braces=True`. The chat template needs none.
    """

    def __init__(
        self, model: RDESClassifier, input_key: str = "input", output_key: str = "output", escape_braces: bool = False
    ) -> None:
        self.model = model
        self.input_key, self.output_key = input_key, output_key
        self.escape_braces = escape_braces

    def add_example(self, example: dict[str, Any]) -> None:
        self.model.add_examples([example[self.input_key]], [example[self.output_key]])

    def select_examples(self, input_variables: dict[str, Any]) -> list[dict[str, Any]]:
        (selection,) = self.model.select([input_variables[self.input_key]])
        return [
            {self.input_key: self._shown(example.text), self.output_key: self._shown(example.label)}
            for example in selection.demonstrations
        ]

    def _shown(self, value: Any) -> Any:
        return value.replace("{", "{{").replace("}", "}}") if self.escape_braces and isinstance(value, str) else value
