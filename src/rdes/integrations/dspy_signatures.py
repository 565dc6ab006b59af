"""How a model's examples fill the fields of a DSPy signature."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from rdes.errors import InputError
from rdes.estimators.loading import AnyEstimator
from rdes.integrations.fields import Fields, columns, json_object

REASONING = ("reasoning", "rationale")
ADVICE = "Change the signature, or fit the model with RDESPredict.fit."


@dataclass(frozen=True)
class SignatureFields:
    """The fields of a signature that a model's examples have."""

    inputs: Fields
    outputs: Fields

    @classmethod
    def of(cls, model: AnyEstimator, signature: Any) -> Self:
        """Refuses a model with any example that does not fit."""
        pool, generates = model.current_model().pool, model.task == "generate"
        input_names, output_names = list(signature.input_fields), list(signature.output_fields)
        inputs = _object_fields(pool.inputs, input_names) or Fields.named(input_names[:1])
        outputs = _object_fields(pool.labels, output_names) or Fields.named(_answers(signature)[-1:])
        if len(input_names) > 1 and not inputs.as_object and signature.fields[input_names[0]].annotation is str:
            keys = _keys(pool.inputs)
            if keys and (generates or not keys.isdisjoint(input_names)):  # a classifier may be for JSON texts
                raise _misfit("input", pool.inputs, input_names)
        if generates and not set(_needed(signature)) <= set(outputs.names):
            raise _misfit("output", pool.labels, output_names)
        _typed(inputs, pool.inputs, signature)
        _typed(outputs, list(map(model.model_.value_of, dict.fromkeys(pool.outputs))), signature)
        return cls(inputs, outputs)

    def text(self, signature: Any, given: Mapping[str, Any]) -> str:
        """The text to select for, from the arguments of a call."""
        defaults = {name: field.default for name, field in signature.input_fields.items() if not field.is_required()}
        values = defaults | dict(given)
        if not any(name in values for name in self.inputs.names):
            self.inputs.require(values, "The call")
        return self.inputs.text(values)

    def demos(self, signature: Any, inputs: Sequence[str], outputs: Sequence[Any]) -> list[dict[str, Any]]:
        """Examples that the model holds, with values of the fields' own types."""
        sides = _typed(self.inputs, inputs, signature), _typed(self.outputs, outputs, signature)
        return [given | answered for given, answered in zip(*sides, strict=True)]


def training_columns(model: AnyEstimator, signature: Any, trainset: Iterable[Any]) -> tuple[list[str], list[Any]]:
    """The two arguments of the model's `fit`, checked before any LLM call is spent on them."""
    examples = [dict(example.items()) for example in trainset]
    if not examples:
        raise InputError("There are no examples to fit on.")
    inputs = _training_fields(examples, list(signature.input_fields), next(iter(signature.input_fields)))
    output_names = list(signature.output_fields) if model.task == "generate" else _answers(signature)
    outputs = _training_fields(examples, output_names, _answers(signature)[-1])
    for number, example in enumerate(examples):
        Fields(_needed(signature), as_object=True).require(example, f"Example {number}")
        for side in (inputs, outputs):
            if not any(name in example for name in side.names):
                side.require(example, f"Example {number}")
    texts, answers = columns(model, examples, inputs, outputs)
    SignatureFields(inputs, outputs).demos(signature, texts, answers)
    return texts, answers


def _training_fields(examples: Sequence[Mapping[str, Any]], names: list[str], main: str) -> Fields:
    """A plain value is read back as the `main` field, unless it looks like an object of several fields."""
    used = tuple(name for name in names if any(name in example for example in examples)) or (main,)
    plain = Fields.named(main)
    is_plain = used == plain.names and (len(names) == 1 or not _keys(map(plain.text, examples)))
    return plain if is_plain else Fields(used, as_object=True)


def _needed(signature: Any) -> tuple[str, ...]:
    """The output fields that examples must have."""
    return tuple(name for name in _answers(signature) if signature.fields[name].is_required())


def _answers(signature: Any) -> list[str]:
    """The output fields apart from reasoning, which examples need not have."""
    fields = signature.output_fields

    def is_reasoning(name: str) -> bool:
        return name in REASONING or getattr(fields[name].annotation, "__name__", "") == "Reasoning"

    return [name for name in fields if not is_reasoning(name)] or list(fields)


def _keys(held: Iterable[str]) -> set[str]:
    """Empty unless each is a JSON object."""
    keys: set[str] = set()
    for values in map(json_object, held):
        if values is None:
            return set()
        keys |= values.keys()
    return keys


def _object_fields(held: Iterable[str], names: list[str]) -> Fields | None:
    """None unless there are several fields, and each that is held is a JSON object with no other keys."""
    keys = _keys(held) if len(names) > 1 else set()
    if not keys or not keys <= set(names):
        return None
    return Fields(tuple(name for name in names if name in keys), as_object=True)


def _misfit(side: str, held: Iterable[str], names: list[str]) -> InputError:
    keys = sorted(_keys(held))
    found = f"have the keys {', '.join(keys[:12])}" if keys else "are not all JSON objects"
    return InputError(f"The signature has the {side}s {', '.join(names)}, and the model's {side}s {found}. {ADVICE}")


def _typed(fields: Fields, held: Sequence[Any], signature: Any) -> list[dict[str, Any]]:
    rows = list(map(fields.read, held))
    for name in fields.names:
        field = signature.fields[name]
        if field.annotation is str:  # DSPy shows any value in such a field
            continue
        adapter = TypeAdapter(field.annotation)
        for row in rows:
            if name in row:
                row[name] = _validated(row[name], adapter, name, field)
    return rows


def _validated(value: Any, adapter: TypeAdapter[Any], name: str, field: FieldInfo) -> Any:
    """A string may be the value itself, or its JSON."""
    if value != "null":
        with suppress(ValueError):
            return adapter.validate_python(value)
    if isinstance(value, str):
        with suppress(ValueError):
            return adapter.validate_json(value)
    try:
        return adapter.validate_json(json.dumps(value))
    except ValueError:
        wanted = field.annotation.__name__ if isinstance(field.annotation, type) else str(field.annotation)
        raise InputError(
            f'An example has {str(value)[:60]!r} for "{name}", whose type is {wanted.replace("typing.", "")}. '
            "Correct the example or the signature."
        ) from None
