"""RDES as a scikit-learn estimator."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from rdes.classify.deciders import Answer
from rdes.classify.index import build_label_index
from rdes.errors import InputError
from rdes.estimators.arguments import as_classes, as_labels, as_texts, complete_rows
from rdes.estimators.estimate import REMOTE_BUDGET
from rdes.estimators.explain import Selection, explain
from rdes.estimators.fitting import fit_model
from rdes.estimators.methods import METHODS, TEXTS_AT_ONCE, own_method
from rdes.estimators.model import Model, name_of
from rdes.estimators.storage import load_model, save_model
from rdes.examples import Pool, flatten
from rdes.kinds.label_checks import check_labels
from rdes.llm import LLM, LLMSettings, Meter, connect
from rdes.progress import SILENT, Observer
from rdes.prompts.render import prompter_for
from rdes.retrieval.candidates import NONE
from rdes.settings import DEFAULTS, Settings

log = logging.getLogger("rdes")

LLMChoice = str | Mapping[str, Any] | LLMSettings | LLM
PLAIN_SETTINGS = ("preset", "agent", "k", "seed", "encoder", "instruction", "threshold")
DEFAULT_LLM = LLMSettings().spec


class RDESClassifier(ClassifierMixin, BaseEstimator):
    """Classifies texts with a label prior and, where it helps, an LLM shown well-chosen demonstrations.

    `llm` is a spec such as "hf:NAME", a mapping of LLM settings, or an object that implements `rdes.llm.LLM`.
    `budget` limits the LLM calls of `fit`. `settings` holds the rarer settings; `docs/settings.md` lists them all.
    After `fit`, `classes_` holds the labels and `notes_` says what fitting decided.
    """

    def __init__(
        self,
        llm: LLMChoice = DEFAULT_LLM,
        *,
        base_url: str | None = None,
        preset: str = DEFAULTS.preset,
        agent: str = DEFAULTS.agent,
        k: int = DEFAULTS.k,
        budget: int = DEFAULTS.training.budget,
        seed: int = DEFAULTS.seed,
        encoder: str | None = DEFAULTS.encoder,
        instruction: str = DEFAULTS.instruction,
        descriptions: Mapping[Any, str] | None = None,
        threshold: float | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.llm = llm
        self.base_url = base_url
        self.preset = preset
        self.agent = agent
        self.k = k
        self.budget = budget
        self.seed = seed
        self.encoder = encoder
        self.instruction = instruction
        self.descriptions = descriptions
        self.threshold = threshold
        self.settings = settings

    def fit(self, X: Any, y: Any, observer: Observer = SILENT) -> Self:
        """Learn from texts `X` and their labels `y`, replacing any earlier pool."""
        settings, llm = self.resolved_settings(), self.connection(afresh=True)
        texts, labels = _examples(X, y)
        check_labels(texts, labels, trusted=settings.trust_labels)
        classes, pool = as_classes(labels), Pool.of(texts, [str(label) for label in labels], fold_case=True)
        prompter_for(pool, settings, llm.context_length)  # refuses a prompt that cannot fit, before the long work
        index, held_out = build_label_index(pool, settings, observer)
        model = Model(settings, index, self.llm_settings(afresh=True), llm.context_length)
        self._adopt(fit_model(model, held_out, llm, observer), classes)
        for note in self.notes_:
            log.log(logging.WARNING if held_out is None else logging.INFO, note)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A label for each text, or None where there is no answer; `classify` says why."""
        return self._labels(self._answers(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Shape (texts, labels), in the order of `classes_`."""
        answers = self._answers(X)
        probabilities = np.array([answer.probabilities for answer in answers]).reshape(-1, len(self.classes_))
        return probabilities[:, np.argsort(self._class_of_label)]

    def classify(self, X: Any, meter: Meter | None = None, observer: Observer = SILENT) -> pd.DataFrame:
        """A row for each text: `prediction`, `confidence`, `status`, and whether the LLM saw a `shortened` prompt."""
        answers = self._answers(X, meter, observer)
        confidence = [a.probabilities.max() if a.label != NONE or a.status == "abstained" else np.nan for a in answers]
        return pd.DataFrame(
            {
                "prediction": pd.Series(self._labels(answers), dtype=object),
                "confidence": np.array(confidence, float),
                "status": [answer.status for answer in answers],
                "shortened": [bool(a.verdict and a.prompt and (a.prompt.cut or a.prompt.dropped)) for a in answers],
            }
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. A text without an answer counts as wrong."""
        predictions = self.predict(X).tolist()
        pairs = zip(predictions, as_labels(y, len(predictions)), strict=True)
        return float(np.average([ours is not None and ours == true for ours, true in pairs], weights=sample_weight))

    def select(self, X: Any) -> list[Selection]:
        """Each text's demonstrations and exact prompt. With the default preset this makes no LLM call."""
        model, texts = self.current_model(), as_texts([X] if isinstance(X, str) else X)
        return explain(model, texts, self.meter(), self._pool_labels()) if texts else []

    def add_examples(self, X: Any, y: Any) -> Self:
        """Extend the pool, with new labels if need be. The policy stays, and the LLM is not asked."""
        (texts, labels), (new_texts, new_labels) = self._pool_rows(), _examples(X, y)
        check_labels(texts + new_texts, labels + new_labels, trusted=self.resolved_settings().trust_labels)
        return self._replace_pool(texts + new_texts, labels + new_labels)

    def remove_examples(self, X: Any) -> Self:
        """Take these texts out of the pool and out of everything derived from it."""
        texts, labels = self._pool_rows()
        unwanted = {flatten(text) for text in as_texts(X)}
        if missing := unwanted - set(map(flatten, texts)):
            raise InputError(f"{len(missing)} of these texts are not in the pool, so nothing was removed.")
        kept = [i for i, text in enumerate(texts) if flatten(text) not in unwanted]
        return self._replace_pool([texts[i] for i in kept], [labels[i] for i in kept])

    def save(self, path: str | PathLike[str]) -> None:
        """The folder names the LLM that the model was fitted for, whichever is in use now."""
        settings = self.current_model().settings
        save_model(replace(self.model_, settings=settings), Path(path), self._pool_labels())

    @classmethod
    def load(cls, path: str | PathLike[str], llm: LLMChoice | None = None, base_url: str | None = None) -> Self:
        """`llm` replaces the saved LLM with all its settings; `base_url` alone says where the same one is served."""
        model, labels = load_model(Path(path))
        choice = llm or (model.llm and model.llm.model_dump(exclude_defaults=True) | {"spec": model.llm.spec})
        if choice is None:
            raise InputError(f"{path} was fitted with an LLM object, which is not saved. Say which LLM to use.")
        if model.llm and model.llm.base_url and not (llm or base_url):
            log.warning(f"This model's LLM is at {model.llm.host}, which gets the texts that it is asked about.")
        values = model.settings.model_dump()
        meanings = values.pop("descriptions")
        own = {name: values.pop(name) for name in PLAIN_SETTINGS} | {"budget": values["training"].pop("budget")}
        self = cls(choice, base_url=base_url, descriptions=meanings or None, settings=values, **own)
        self._adopt(model, as_classes(labels))
        return self

    def resolved_settings(self) -> Settings:
        for name in ("settings", "descriptions"):
            if getattr(self, name) is not None and not hasattr(getattr(self, name), "items"):
                raise InputError(f'"{name}" must be a mapping, such as a dict.')
        values = dict(self.settings or {})
        if not isinstance(training := values.get("training", {}), dict):
            raise InputError('"training" is a group of settings. Name one of them, such as training.discount.')
        if twice := [name for name in (*PLAIN_SETTINGS, "descriptions", "budget") if name in values | training]:
            raise InputError(f'"{twice[0]}" is an argument of its own. Take it out of `settings`.')
        values |= {name: getattr(self, name) for name in PLAIN_SETTINGS}
        values["training"] = training | {"budget": self.budget}
        values["descriptions"] = {str(label): meaning for label, meaning in (self.descriptions or {}).items()}
        return Settings.parse(values)

    def llm_settings(self, afresh: bool = False) -> LLMSettings | None:
        """None when `llm` is an object of the caller's. A server stays the one at `fit`, unless `afresh`."""
        if isinstance(self.llm, str | Mapping | LLMSettings):
            values = {"spec": self.llm} if isinstance(self.llm, str) else dict(self.llm)
            settings = LLMSettings.parse(values | ({"base_url": self.base_url} if self.base_url else {}))
            return settings.pinned(None if afresh or not hasattr(self, "model_") else self.model_.llm)
        if not isinstance(self.llm, LLM):
            raise InputError('llm must be a spec such as "hf:NAME", a mapping of settings, or an `rdes.llm.LLM`.')
        return None

    def connection(self, afresh: bool = False) -> LLM:
        """The LLM, kept between calls so that its weights load once."""
        settings = self.llm_settings(afresh)
        if settings is None:
            return self.llm  # type: ignore[return-value]
        if getattr(self, "_connected_to", None) != settings:
            self._connected_to, self._connection = settings, connect(settings)
        return self._connection

    def current_model(self) -> Model:
        """The fitted model under what may change after `fit`: the threshold and the LLM."""
        check_is_fitted(self)
        model, llm, used = self.model_, self.connection(), self.llm_settings()
        if self.threshold != model.settings.threshold:
            model = replace(model, settings=Settings.parse(model.settings.model_dump() | {"threshold": self.threshold}))
        if used != model.llm or used is None:
            model = replace(model, context_length=llm.context_length)
        if (name := name_of(llm, used)) != model.fitted_for:
            if name != getattr(self, "_warned_of", None):
                self._warned_of = name
                log.warning(
                    "This model's weights and gate were fitted for another LLM, so its confidences are not "
                    "calibrated. Fit it again to get the most from this one."
                )
            model = replace(model, calibrated=False)
        return model

    def meter(self, budget: int | None = None) -> Meter:
        """Counts calls over several `classify` calls, and stops at `budget`. A server's is finite by default."""
        settings = self.llm_settings()
        return Meter(self.connection(), REMOTE_BUDGET if budget is None and settings and settings.remote else budget)

    def _adopt(self, model: Model, classes: np.ndarray) -> None:
        place = {str(label): i for i, label in enumerate(classes.tolist())}
        self._class_of_label = np.array([place[name] for name in model.index.pool.labels])
        self.model_, self.classes_, self.notes_ = model, classes, model.notes

    def _pool_labels(self) -> list[Any]:
        return self.classes_[self._class_of_label].tolist()

    def _pool_rows(self) -> tuple[list[str], list[Any]]:
        check_is_fitted(self)
        pool, labels = self.model_.index.pool, self._pool_labels()
        return pool.inputs, [labels[label] for label in pool.y]

    def _replace_pool(self, texts: list[str], labels: list[Any]) -> Self:
        model, classes, pool = (
            self.model_,
            as_classes(labels),
            Pool.of(texts, [str(label) for label in labels], fold_case=True),
        )
        if own_method(model) == "rdes-ppo" and model.policy and pool.labels != model.index.pool.labels:
            raise InputError("The paper's PPO state has a place for each label, so other labels need a new fit.")
        self._adopt(replace(model, index=model.index.with_pool(pool)[0]), classes)
        return self

    def _answers(self, X: Any, meter: Meter | None = None, observer: Observer = SILENT) -> list[Answer]:
        model, texts, own_meter = self.current_model(), as_texts(X), meter or self.meter()
        method, threshold = METHODS[own_method(model)], model.settings.threshold or 0
        answers = [Answer.none(len(self.classes_), "error")] * len(texts)
        filled = [i for i, text in enumerate(texts) if text]
        for rows in (filled[start : start + TEXTS_AT_ONCE] for start in range(0, len(filled), TEXTS_AT_ONCE)):
            for i, answer in zip(rows, method.answer(model, [texts[i] for i in rows], own_meter), strict=True):
                unsure = answer.label != NONE and answer.probabilities.max() < threshold
                answers[i] = replace(answer, label=NONE, status="abstained") if unsure else answer
            observer.advance(len(rows))
        if meter is None and (trouble := own_meter.trouble()):
            log.warning(trouble)
        return answers

    def _labels(self, answers: list[Answer]) -> np.ndarray:
        places = np.array([answer.label for answer in answers], int)
        labels = self.classes_[self._class_of_label[places]]
        return np.where(places == NONE, np.array(None), labels) if NONE in places else labels

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if not name.startswith("_connect")}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, True, False
        return tags


def _examples(X: Any, y: Any) -> tuple[list[str], list[Any]]:
    texts, labels, skipped = complete_rows(X, y)
    if skipped:
        log.warning(f"Left out {skipped:,} rows without a text or a label.")
    return texts, labels
