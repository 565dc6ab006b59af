"""RDES as a DSPy module."""

from typing import TYPE_CHECKING, Any

from rdes.errors import InputError, require
from rdes.estimators.classifier import RDESClassifier

if TYPE_CHECKING:
    import dspy
else:
    dspy = require("dspy", "dspy")


class RDESPredict(dspy.Module):
    """Like `dspy.Predict`, on DSPy's own LM, with demonstrations that a fitted model selects for each input.

    The text is the signature's first input field, and the label its last output field.
    """

    def __init__(self, model: RDESClassifier, signature: Any = "text -> label") -> None:
        super().__init__()
        self.predict = dspy.Predict(signature)
        self.select = lambda text: model.select([text])[0]  # a function, so that optimisers do not copy the pool

    def forward(self, **inputs: Any) -> Any:
        signature = self.predict.signature
        text, label = next(iter(signature.input_fields)), list(signature.output_fields)[-1]
        if text not in inputs:
            raise InputError(f'Pass the text to classify as "{text}".')
        shown = self.select(inputs[text]).demonstrations
        return self.predict(demos=[dspy.Example({text: one.text, label: one.label}) for one in shown], **inputs)
