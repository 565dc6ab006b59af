"""The demonstrations chosen for a text, and why."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rdes.estimators.methods import METHODS, own_method
from rdes.estimators.model import Model
from rdes.llm import Meter


@dataclass(frozen=True)
class Demonstration:
    text: str
    label: Any
    similarity: float
    label_probability: float
    """The prior's probability that the input has this label."""
    reason: str


@dataclass(frozen=True)
class Selection:
    text: str
    demonstrations: list[Demonstration]
    """In the prompt's order: the closest last."""
    prompt: str
    dropped: int
    """Demonstrations left out for want of context."""
    cut: bool
    """The prompt shows only the beginning of some text."""


def explain(model: Model, texts: Sequence[str], meter: Meter, labels: Sequence[Any]) -> list[Selection]:
    """`labels` are the caller's own values for the pool's labels."""
    method, pool, k = METHODS[own_method(model)], model.index.pool, model.settings.k
    inputs = method.look_up(model, texts)
    chooser = "among the nearest" if model.policy is None else "chosen by the policy"
    selections = []
    for i, prompt in enumerate(method.prompts(model, inputs, meter)):
        demonstrations = []
        for row in prompt.demonstrations:
            place = inputs.rows[i].tolist().index(row)
            reason = f"{chooser}: example {place % k + 1} by similarity of the label ranked {place // k + 1}"
            probability = float(np.exp(inputs.log_prior[i, pool.y[row]]))
            similarity = float(inputs.similarity[i, place])
            demonstrations.append(Demonstration(pool.inputs[row], labels[pool.y[row]], similarity, probability, reason))
        selections.append(Selection(texts[i], demonstrations, prompt.request.text, prompt.dropped, prompt.cut))
    return selections
