"""RDES as a DSPy module."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from rdes.errors import InputError, require
from rdes.estimators.loading import AnyEstimator
from rdes.integrations.dspy_signatures import SignatureFields, training_columns
from rdes.integrations.dspy_state import packed, unpacked

if TYPE_CHECKING:
    import dspy
else:
    dspy = require("dspy", "dspy")

STATE_KEY = "rdes"


class _Selector:
    """A model and the fields that its examples fill. Copies of a program share it, so optimisers copy no pool."""

    def __init__(self, model: AnyEstimator | None, signature: Any) -> None:
        self.model = model
        self.fields = SignatureFields.of(model, signature) if model is not None and self.is_fitted else None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def is_fitted(self) -> bool:
        return hasattr(self.model, "model_")

    def demos(self, signature: Any, inputs: Mapping[str, Any]) -> list[Any]:
        if self.model is None or not self.is_fitted:
            raise InputError("RDESPredict has no fitted model. Give it one, or load a saved program into it.")
        fields = self.fields = self.fields or SignatureFields.of(self.model, signature)
        shown = self.model.select([fields.text(signature, inputs)])[0].demonstrations
        demos = fields.demos(signature, [one.input for one in shown], [one.output for one in shown])
        return [dspy.Example(demo) for demo in demos]


class _PredictWithModel(dspy.Predict):
    """DSPy saves the state of a program's predictors and nothing else, so the model is part of one."""

    def __init__(self, model: AnyEstimator | None, signature: Any, **config: Any) -> None:
        super().__init__(signature, **config)
        self.selector = _Selector(model, self.signature)

    def dump_state(self, *args: Any, **options: Any) -> dict[str, Any]:
        state, model = super().dump_state(*args, **options), self.selector.model
        return state | {STATE_KEY: packed(model)} if model is not None and self.selector.is_fitted else state

    def load_state(self, state: dict[str, Any], **options: Any) -> Self:
        if STATE_KEY in state:
            self.selector = _Selector(unpacked(state[STATE_KEY], self.selector.model), self.signature)
        return super().load_state({key: value for key, value in state.items() if key != STATE_KEY}, **options)


class RDESPredict(dspy.Module):
    """Like `dspy.Predict`, on DSPy's own LM, with demonstrations that a fitted model selects for each input.

    A model's plain texts are the signature's first input, and its plain labels or outputs the last output. JSON objects
    whose keys are the names of several fields fill those fields. A saved program holds the model, with its examples.

    Args:
        model: A fitted `RDESClassifier` or `RDESGenerator`, or None for a program that is about to be loaded.
        signature: Any DSPy signature. Examples that do not fit its fields or their types raise `InputError`.
        reasoning: Reason before answering, as `dspy.ChainOfThought` does.
        config: For the LM, as in `dspy.Predict`.
    """

    def __init__(
        self, model: AnyEstimator | None, signature: Any = "text -> label", *, reasoning: bool = False, **config: Any
    ) -> None:
        super().__init__()
        self.predict = _PredictWithModel(model, _signature(signature, reasoning), **config)

    @classmethod
    def fit(
        cls, signature: Any, trainset: Iterable[Any], model: AnyEstimator, *, reasoning: bool = False, **config: Any
    ) -> Self:
        """Fit `model` on the `dspy.Example`s or dicts in `trainset`, and predict with it.

        Each example needs an input, and every output but reasoning. The other arguments are the constructor's.
        """
        model.fit(*training_columns(model, _signature(signature, reasoning), trainset))
        return cls(model, signature, reasoning=reasoning, **config)

    @property
    def model(self) -> AnyEstimator | None:
        """The model that selects. Loading a saved program replaces it."""
        return self.predict.selector.model

    def forward(self, **inputs: Any) -> Any:
        demos = self.predict.selector.demos(self.predict.signature, inputs)
        return self.predict(**{"demos": demos} | inputs)

    async def aforward(self, **inputs: Any) -> Any:
        demos = await asyncio.to_thread(self.predict.selector.demos, self.predict.signature, inputs)
        return await self.predict.acall(**{"demos": demos} | inputs)


def _signature(signature: Any, reasoning: bool) -> Any:
    return dspy.ChainOfThought(signature).predict.signature if reasoning else dspy.ensure_signature(signature)
