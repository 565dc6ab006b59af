"""What training and evaluation both start from, and what MLflow is told about it."""

from typing import Any

from rdes.classify.storage import load_label_index
from rdes.estimators.model import Model
from rdes.io.splits import fingerprint
from rdes.llm import LLMSettings
from rdes.settings import Settings
from tasks import layout, params
from tasks.features import settings_for


def llm_settings(llm: str) -> LLMSettings:
    return params.section(LLMSettings, "llms", llm)


def model_settings(dataset: str, **more: Any) -> Settings:
    return settings_for(dataset, max_text_tokens=params.value("train", "max_text_tokens"), **more)


def untrained(dataset: str, llm: LLMSettings, context_length: int, **more: Any) -> Model:
    settings = model_settings(dataset, **more)
    return Model(settings, load_label_index(layout.features(dataset, settings.preset)), llm.pinned(), context_length)


def facts(model: Model, dataset: str, llm: str) -> dict[str, Any]:
    """The model's parameters, without the instruction and the descriptions, which are the user's own words."""
    pool = model.index.pool
    return {
        "dataset": dataset,
        "llm": {"name": llm, **llm_settings(llm).model_dump(exclude_none=True)},
        "pool": {"rows": len(pool), "sha256": fingerprint(pool.inputs, [pool.labels[y] for y in pool.y])},
        **model.settings.model_dump(exclude={"instruction", "descriptions", "threshold"}),
    }
