"""Opening a saved model whose task is not known beforehand."""

from os import PathLike
from pathlib import Path

from rdes.estimators.base import LLMChoice
from rdes.estimators.classifier import RDESClassifier
from rdes.estimators.generator import RDESGenerator
from rdes.estimators.model import Model
from rdes.estimators.multilabel import RDESMultiLabelClassifier
from rdes.estimators.storage import load_model

AnyEstimator = RDESClassifier | RDESMultiLabelClassifier | RDESGenerator
BY_TASK: dict[str, type[AnyEstimator]] = {
    kind.task: kind for kind in (RDESClassifier, RDESMultiLabelClassifier, RDESGenerator)
}


def load_estimator(
    path: str | PathLike[str], llm: LLMChoice | None = None, base_url: str | None = None
) -> AnyEstimator:
    """The classifier or generator in a folder. The arguments are those of their `load`."""
    return estimator_around(load_model(Path(path)), llm, base_url)


def estimator_around(model: Model, llm: LLMChoice | None = None, base_url: str | None = None) -> AnyEstimator:
    """The classifier or generator for a fitted `Model`, by its task."""
    return BY_TASK[model.settings.task].from_model(model, llm, base_url)
