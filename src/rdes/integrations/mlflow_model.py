"""The code that MLflow stores, and runs to serve a saved classifier."""

import threading
from typing import Any

import mlflow

from rdes import RDESClassifier


class ServedClassifier(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        self.classifier = RDESClassifier.load(context.artifacts["model"])
        self.turn = threading.Lock()  # the server answers in threads, and there is one LLM

    def predict(self, context: Any, model_input: list[str], params: Any = None):  # type: ignore[no-untyped-def]
        """`RDESClassifier.classify`, with None in place of NaN, which JSON lacks."""
        with self.turn:
            answers = self.classifier.classify(model_input)
        return answers.astype(object).where(answers.notna(), None)


mlflow.models.set_model(ServedClassifier())
