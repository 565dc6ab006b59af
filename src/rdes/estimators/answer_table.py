"""Any estimator's answers as one table, as the command line and the server give them."""

import pandas as pd

from rdes.estimators.classifier import RDESClassifier
from rdes.estimators.loading import AnyEstimator
from rdes.estimators.multilabel import RDESMultiLabelClassifier
from rdes.llm import Meter
from rdes.progress import SILENT, Observer


def answer_table(
    estimator: AnyEstimator, texts: list[str], meter: Meter | None, observer: Observer = SILENT
) -> pd.DataFrame:
    """A generator's reply is kept where no prediction holds it."""
    if isinstance(estimator, RDESClassifier):
        return estimator.classify(texts, meter, observer).round({"confidence": 4, "in_scope": 4})
    if isinstance(estimator, RDESMultiLabelClassifier):
        answers = estimator.classify(texts, meter, observer)
        return answers.assign(confidence=[[round(chance, 4) for chance in own] for own in answers.confidence])
    answers = estimator.generate(texts, meter, observer)
    answers.loc[answers["status"] != "invalid", "reply"] = None
    return answers
