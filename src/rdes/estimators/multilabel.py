"""Classification with several labels a text, as a scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rdes.estimators.arguments import as_classes, as_descriptions, as_known, as_label_lists, complete_rows
from rdes.estimators.base import DEFAULT_LLM, Estimator, LLMChoice
from rdes.estimators.model import Model
from rdes.estimators.presets import pool_for
from rdes.examples import Pool
from rdes.io.label_sets import as_output, merge_rows
from rdes.kinds.answers import Answer
from rdes.kinds.label_checks import check_label_sets
from rdes.kinds.multilabel import label_matrix
from rdes.llm import Meter
from rdes.progress import SILENT, Observer
from rdes.settings import DEFAULTS, INSTRUCTIONS


class RDESMultiLabelClassifier(Estimator):
    """Gives each text all the labels that fit it, with a probability for each, and asks an LLM where that helps.

    Args:
        llm: A spec such as "hf:NAME" or "openai:NAME", a mapping of LLM settings, or an `rdes.llm.LLM`.
        base_url: The address of an OpenAI-compatible server.
        k: The demonstrations in a prompt.
        budget: The most LLM calls of `fit`. With 0, no text is ever sent to the LLM.
        seed: For folds and sampling.
        encoder: "auto", a sentence-transformers model, or None for TF-IDF alone.
        instruction: The task, as the prompt's first sentence.
        descriptions: A sentence for each label.
        threshold: The probability from which a label is given. By default, the best for F1. It can be changed after
            `fit`.
        settings: The rarer settings, which `docs/settings.md` lists.

    Attributes:
        classes_: The labels, sorted, with the type that they were given in.
        notes_: What fitting decided, in sentences.

    Example:
        >>> model = RDESMultiLabelClassifier(budget=0, encoder=None)
        >>> texts = ["my parcel is late", "refund me", "late again, refund me", "thanks"]
        >>> model = model.fit(texts, [["late"], ["refund"], ["late", "refund"], []])
        >>> model.predict(["it is late, so refund me"]).tolist()
        [['late', 'refund']]
    """

    task = "multilabel"
    own_settings = ("k", "seed", "encoder", "instruction", "descriptions", "threshold")
    settable_after_fit = ("threshold",)

    def __init__(
        self,
        llm: LLMChoice = DEFAULT_LLM,
        *,
        base_url: str | None = None,
        k: int = DEFAULTS.k,
        budget: int = DEFAULTS.training.budget,
        seed: int = DEFAULTS.seed,
        encoder: str | None = DEFAULTS.encoder,
        instruction: str = INSTRUCTIONS["multilabel"],
        descriptions: Mapping[Any, str] | None = None,
        threshold: float | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.llm = llm
        self.base_url = base_url
        self.k = k
        self.budget = budget
        self.seed = seed
        self.encoder = encoder
        self.instruction = instruction
        self.descriptions = descriptions
        self.threshold = threshold
        self.settings = settings

    @property
    def classes_(self) -> np.ndarray:
        return as_classes(_classes(self.model_))

    def fit(self, X: Any, y: Any, observer: Observer = SILENT) -> Self:
        """Learn from texts `X` and their labels `y`, replacing any earlier pool.

        Each item of `y` is a list of labels, which may be empty, or a string such as "late; refund". A text that comes
        several times has the labels of all its rows. Rows without a text, or with None, are left out.
        """
        settings, texts = self._settings_and_texts(X, y)
        texts, label_lists = complete_rows(texts, as_label_lists(y, len(texts)))
        texts, outputs = _merged(texts, label_lists)
        check_label_sets(outputs, trusted=settings.trust_labels)
        classes = _by_name([label for labels in label_lists for label in labels])
        return self._fit(pool_for(settings, texts, outputs), settings, observer, classes=classes)

    def predict(self, X: Any) -> np.ndarray:
        """A sorted list of labels for each text. An empty text has none."""
        return self.classify(X)["prediction"].to_numpy()

    def predict_proba(self, X: Any) -> np.ndarray:
        """Shape (texts, labels), in the order of `classes_`: the chance that each text has each label."""
        model = self.current_model(asking=True)
        classes = _classes(model)
        chances = np.reshape([_chances(model, answer) for answer in self._answers(model, X)], (-1, len(classes)))
        return chances[:, sorted(range(len(classes)), key=classes.__getitem__)]

    def classify(self, X: Any, meter: Meter | None = None, observer: Observer = SILENT) -> pd.DataFrame:
        """A row for each text: `prediction`, `confidence`, `status`, and whether the LLM saw a `shortened` prompt.

        `prediction` is a list of labels, and `confidence` a list with the probability of each. A `meter` counts and
        limits the LLM calls.
        """
        model = self.current_model(asking=True)
        answers, place_of = self._answers(model, X, meter, observer), {own: i for i, own in enumerate(_classes(model))}
        predictions = [model.value_of(answer.output or "[]") for answer in answers]
        confidences = [
            _chances(model, answer)[[place_of[label] for label in labels]].tolist()
            for answer, labels in zip(answers, predictions, strict=True)
        ]
        return pd.DataFrame(
            {
                "prediction": pd.Series(predictions, dtype=object),
                "confidence": pd.Series(confidences, dtype=object),
                "status": [answer.status for answer in answers],
                "shortened": [answer.shortened for answer in answers],
            }
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean, over the texts, of the F1 between the predicted labels and the true ones."""
        model = self.current_model(asking=True)
        answers = self._answers(model, X)
        true = (as_output(map(str, labels or ())) for labels in _known_lists(model, y, len(answers)))
        scores = [model.kind.score(answer.output or "[]", own) for answer, own in zip(answers, true, strict=True)]
        return float(np.average(scores, weights=sample_weight))

    def add_examples(self, X: Any, y: Any) -> Self:
        """Extend the pool, with new labels if need be. A text that it already has gets the new labels for the old.

        The prior is fitted and calibrated again, and the LLM is not asked.
        """
        given = self._texts(X)

        def extended(model: Model) -> Model:
            texts, label_lists = complete_rows(given, _known_lists(model, y, len(given)))
            classes = _by_name([*_classes(model), *(label for labels in label_lists for label in labels)])
            return self._with_pool(
                replace(model, classes=classes), self._corrected(model, *_merged(texts, label_lists))
            )

        return self._change(extended)

    def _with_pool(self, model: Model, pool: Pool) -> Model:
        """A label that has no example left is forgotten too."""
        classes = {label: model.classes.get(label, label) for label in label_matrix(pool)[0]}
        return super()._with_pool(replace(model, classes=classes), pool)

    def _own_values(self) -> dict[str, Any]:
        return super()._own_values() | {"descriptions": as_descriptions(self.descriptions)}


def _classes(model: Model) -> list[Any]:
    """The caller's own values for the labels, in the index's order."""
    return [model.classes.get(label, label) for label in model.index.labels]


def _by_name(labels: list[Any]) -> dict[str, Any]:
    return {str(label): label for label in as_classes(labels).tolist()}


def _chances(model: Model, answer: Answer) -> np.ndarray:
    return np.zeros(len(model.index.labels)) if answer.probabilities is None else answer.probabilities


def _known_lists(model: Model, y: Any, count: int) -> list[list[Any] | None]:
    """In the type of the model's own labels."""
    label_lists = as_label_lists(y, count, model.index.labels)
    known = iter(as_known([label for labels in label_lists for label in labels or ()], _classes(model)))
    return [labels and [next(known) for _ in labels] for labels in label_lists]


def _merged(texts: list[str], label_lists: list[list[Any]]) -> tuple[list[str], list[str]]:
    """The distinct texts, with their outputs."""
    merged = merge_rows(texts, [map(str, labels) for labels in label_lists])
    return [texts[row] for row in merged], list(map(as_output, merged.values()))
