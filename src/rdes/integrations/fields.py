"""Examples with named fields, as the one input and the one output that a model holds."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from rdes.errors import InputError
from rdes.estimators.loading import AnyEstimator


@dataclass(frozen=True)
class Fields:
    """The fields of one side of an example. A model holds one field as it is, and several as a JSON object."""

    names: tuple[str, ...]
    as_object: bool

    @classmethod
    def named(cls, names: str | Iterable[str]) -> Fields:
        names = (names,) if isinstance(names, str) else tuple(names)
        if not names:
            raise InputError("Name at least one input field and one output field.")
        return cls(names, as_object=len(names) > 1)

    def require(self, values: Mapping[str, Any], holder: str) -> None:
        """`holder` begins the message, as in "Example 3"."""
        if missing := [name for name in self.names if name not in values]:
            raise InputError(f'{holder} has no "{missing[0]}". Give a value for each of: {", ".join(self.names)}.')

    def value(self, values: Mapping[str, Any]) -> Any:
        """What a model holds of these values, in the types of JSON."""
        own = {name: _jsonable(name, values[name]) for name in self.names if name in values}
        return own if self.as_object else own.get(self.names[0])

    def text(self, values: Mapping[str, Any]) -> str:
        """The same as text. A string stays as it is."""
        value = self.value(values)
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    def read(self, held: Any) -> dict[str, Any]:
        """The fields of an input or output that a model holds."""
        if not self.as_object:
            return {self.names[0]: held}
        values = json_object(held)
        if values is None or not values.keys() <= set(self.names):
            raise InputError(
                f"An example of the model is not a JSON object with the keys {', '.join(self.names)}. "
                "Fit the model on examples with these fields."
            )
        return values


def _jsonable(name: str, value: Any) -> Any:
    try:
        return to_jsonable_python(value, fallback=lambda other: other.tolist())  # NumPy's values
    except ValueError, AttributeError:
        raise InputError(
            f'"{name}" holds a value of the type {type(value).__name__}, which JSON cannot hold. Give it as text.'
        ) from None


def json_object(held: Any) -> dict[str, Any] | None:
    """None for anything but the text of a JSON object."""
    try:
        return json.loads(held) if isinstance(held, str) and held.startswith("{") else None
    except ValueError:
        return None


def columns(
    model: AnyEstimator, examples: Sequence[Mapping[str, Any]], inputs: Fields, outputs: Fields
) -> tuple[list[str], list[Any]]:
    """The two arguments of the model's `fit` and `add_examples`."""
    if model.task != "generate" and outputs.as_object:
        raise InputError(
            f"{type(model).__name__} has one output, and the examples have the outputs {', '.join(outputs.names)}. "
            "Use RDESGenerator."
        )
    output_of = outputs.text if model.task == "generate" else outputs.value
    return list(map(inputs.text, examples)), list(map(output_of, examples))
