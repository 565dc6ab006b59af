"""The code that MLflow stores, and runs to serve a saved model."""

import threading
from typing import Any

import mlflow

from rdes import RDESGenerator
from rdes.estimators.loading import load_estimator


class ServedModel(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        estimator = load_estimator(context.artifacts["model"])
        self.answer = estimator.generate if isinstance(estimator, RDESGenerator) else estimator.classify
        self.turn = threading.Lock()  # the server answers in threads, and there is one LLM

    def predict(self, context: Any, model_input: list[str], params: Any = None):  # type: ignore[no-untyped-def]
        """`RDESClassifier.classify` or `RDESGenerator.generate`, with None in place of NaN, which JSON lacks."""
        with self.turn:
            answers = self.answer(model_input)
        return answers.astype(object).where(answers.notna(), None)


mlflow.models.set_model(ServedModel())
