"""The code that MLflow stores, and runs to serve a saved model."""

import threading
from typing import Any

import mlflow
import pandas as pd

from rdes import RDESGenerator
from rdes.estimators.arguments import joined
from rdes.estimators.loading import load_estimator


class ServedModel(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        estimator = load_estimator(context.artifacts["model"])
        self.answer = estimator.generate if isinstance(estimator, RDESGenerator) else estimator.classify
        self.columns = estimator.model_.settings.text_columns
        self.turn = threading.Lock()  # the server answers in threads, and there is one LLM

    def predict(self, context: Any, model_input: list[Any], params: Any = None):  # type: ignore[no-untyped-def]
        """The estimator's `classify` or `generate`, with None in place of NaN, which JSON lacks.

        The inputs are all texts, or all objects with the model's text columns.
        """
        inputs = model_input
        if model_input and all(isinstance(row, dict) for row in model_input):
            inputs = joined(pd.DataFrame(model_input), self.columns)
        with self.turn:
            answers = self.answer(inputs)
        return answers.astype(object).where(answers.notna(), None)


mlflow.models.set_model(ServedModel())
