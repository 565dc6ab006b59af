"""How a written output is scored against the true one."""

import json
import pkgutil
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import MAX_PREC, Context, Decimal
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from rdes.errors import InputError
from rdes.kinds.numbers import final_number
from rdes.prompts.text import WORD

ScoreFunction = Callable[[str, str], float]

_EXACT = Context(prec=MAX_PREC)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _comparable(value: Any) -> Any:
    """Without the order of keys or the spelling of numbers. Python's own comparison would take true for 1."""
    if isinstance(value, dict):
        return {key: _comparable(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_comparable(item) for item in value]
    return value.as_tuple() if isinstance(value, Decimal) else value


def _number(spelling: str) -> Decimal:
    return Decimal(spelling).normalize(_EXACT) or Decimal(0)


def canonical_json(text: str) -> str | None:
    """The same for equal JSON values; None for anything that is not JSON."""
    try:
        value = json.loads(text, parse_int=_number, parse_float=_number, parse_constant=_refuse_constant)
        return repr(_comparable(value))
    except ValueError, ArithmeticError, RecursionError:
        return None


def is_json(text: str) -> bool:
    return canonical_json(text) is not None


def is_json_structure(text: str) -> bool:
    """Whether it is a JSON object or array."""
    return text.lstrip().startswith(("{", "[")) and is_json(text)


def are_json(outputs: Iterable[str]) -> bool:
    return all(map(is_json_structure, outputs))


def canonical_text(text: str) -> str:
    """Without whitespace around the text or at the ends of its lines."""
    return "\n".join(line.rstrip() for line in text.strip().splitlines())


def token_f1(predicted: str, true: str) -> float:
    """The F1 of the two texts' words, whatever their case and order."""
    ours, theirs = (Counter(WORD.findall(text.casefold())) for text in (predicted, true))
    if not ours or not theirs:
        return float(predicted.strip() == true.strip())
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total())


@dataclass(frozen=True)
class Metric:
    """Scores an output from 0 to 1. Without a `function`, outputs are right when their canonical forms are equal."""

    name: str
    canonical: Callable[[str], str | None] = canonical_text
    function: ScoreFunction | None = None
    only_named: bool = False
    """It is a user's own, from a saved model. Loading a folder never imports code that the folder names."""

    @property
    def is_built_in(self) -> bool:
        return self.name in METRICS

    def check_usable(self) -> None:
        if self.only_named:
            raise InputError(
                f"This model was fitted with the metric {self.name}, which its folder does not hold. "
                "Give a metric with --metric, or with RDESGenerator.load(path, metric=...)."
            )

    def __call__(self, predicted: str, true: str) -> float:
        self.check_usable()
        if self.function is None:
            return float((self.canonical(predicted) or predicted) == (self.canonical(true) or true))
        try:
            score = self.function(predicted, true)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The metric {self.name} raised {type(error).__name__}. It must score any text that an LLM may write."
            ) from error
        if not isinstance(score, Real | np.bool_) or not 0 <= float(score) <= 1:
            raise InputError(f"The metric {self.name} must return a number from 0 to 1, or True or False.")
        return float(score)


METRICS = {
    "exact": Metric("exact"),
    "json": Metric("json", canonical_json),
    "token-f1": Metric("token-f1", function=token_f1),
    "number": Metric("number", final_number),
}


def saved_metric(name: str) -> Metric:
    """One of `METRICS`, or one that says how to supply the user's own."""
    return METRICS.get(name) or Metric(name, only_named=True)


def metric_for(choice: str | ScoreFunction) -> Metric:
    """From a name in `METRICS`, a function of (predicted, true), or such a function's MODULE:FUNCTION."""
    if isinstance(choice, Metric):
        return choice
    if callable(choice):
        named = choice if hasattr(choice, "__qualname__") else type(choice)
        return Metric(f"{named.__module__}:{named.__qualname__}", function=choice)
    if choice in METRICS:
        return METRICS[choice]
    if not isinstance(choice, str) or not re.fullmatch(r"[\w.]+:[\w.]+", choice):
        raise InputError(f'There is no metric "{choice}". Choose {", ".join(METRICS)} or MODULE:FUNCTION.')
    try:
        function = pkgutil.resolve_name(choice)
    except Exception as error:  # the module is the user's, and may raise anything
        raise InputError(f"Cannot import the metric {choice}: {error}. Check its name and PYTHONPATH.") from error
    if not callable(function):
        raise InputError(f"The metric {choice} is not a function of (predicted, true).")
    return Metric(choice, function=function)


def default_metric(outputs: Iterable[str]) -> str:
    return "json" if are_json(outputs) else "exact"


def check_metric(metric: Metric, outputs: Sequence[str]) -> None:
    """Refuse, before anything is spent, a metric that cannot score these outputs."""
    for output in outputs[:1]:
        metric(output, output)
    if metric.name == "json" and (others := sum(not is_json(output) for output in outputs)):
        raise InputError(f"{others:,} of the {len(outputs):,} outputs are not JSON. Mend them, or change metric.")
