"""The parts that each task and preset is made of, and the controls that a model is compared with."""

from collections.abc import Sequence
from dataclasses import replace

from rdes.classify.building import build_label_index
from rdes.classify.combination import NEVER_ASK
from rdes.classify.index import LabelConfig
from rdes.errors import InputError
from rdes.estimators.deciders import ByLLM, Combined, Shifted, WithoutLLM
from rdes.estimators.model import Model, TrainingRecord
from rdes.examples import Pool
from rdes.generate.index import build_output_index
from rdes.llm import LLMSettings
from rdes.multilabel.building import build_label_set_index
from rdes.progress import SILENT, Observer
from rdes.retrieval.candidates import HeldOut
from rdes.rl.policy import starting_policy
from rdes.selectors.base import TaskIndex
from rdes.selectors.coverage import COVERAGE
from rdes.selectors.fixed import Nearest, Nothing
from rdes.selectors.label_coverage import LabelCoverage
from rdes.selectors.learned import Learned, LearnedAsInPaper, LearnedForLabels, LearnedForOutputs
from rdes.settings import Settings

NEVER = Combined(NEVER_ASK, NEVER_ASK, calibrated=True)


def pool_for(settings: Settings, inputs: list[str], outputs: list[str]) -> Pool:
    """An output may copy its input's case, so only a classifier takes texts that differ in case for the same."""
    named = () if settings.out_of_scope is None else (settings.out_of_scope,)
    pool = Pool.of(inputs, outputs, fold_case=settings.task != "generate", named=named)
    return LabelConfig.of(settings).with_stand_ins(pool, settings.descriptions) if settings.task == "classify" else pool


def build_index(
    pool: Pool, settings: Settings, observer: Observer = SILENT, unlabelled: Sequence[str] = ()
) -> tuple[TaskIndex, HeldOut | None]:
    """The task's index, and its held-out rows if it has any and training needs them."""
    if settings.task == "classify":
        return build_label_index(pool, settings, observer, unlabelled)
    if settings.task == "multilabel":
        return build_label_set_index(pool, settings, observer)
    index = build_output_index(pool, settings, observer)
    return index, index.held_out() if settings.training.budget else None


def selector_type(settings: Settings) -> type[Learned]:
    if settings.preset == "paper":
        return LearnedAsInPaper
    return LearnedForLabels if settings.task == "classify" else LearnedForOutputs


def untrained_model(settings: Settings, index: TaskIndex, context_length: int, llm: LLMSettings | None = None) -> Model:
    """A model that works without any training."""
    training, learned = TrainingRecord(llm), selector_type(settings)
    if settings.task == "multilabel":
        return Model(settings, index, context_length, LabelCoverage(), Shifted(), training=training)
    if learned is LearnedForLabels:
        decider = Combined() if settings.training.budget else NEVER
        return Model(settings, index, context_length, learned(), decider, training=training)
    if learned is LearnedForOutputs and settings.agent != "ppo":
        raise InputError("Generation learns with PPO. Q-learning's tables need labels, or the paper preset.")
    policy = starting_policy(settings.start_without) if learned is LearnedForOutputs else None
    return Model(settings, index, context_length, learned(policy), ByLLM(), training=training)


def without_llm(model: Model) -> Model:
    return replace(model, selector=Nothing(), decider=WithoutLLM())


def top_k(model: Model) -> Model:
    return replace(model, selector=Nearest(), decider=ByLLM())


def before_training(model: Model) -> Model:
    """The model with its untrained selector, and with the combination that was fitted for that."""
    decider = model.decider
    if isinstance(decider, Combined):
        decider = replace(decider, combination=decider.for_nearest)
    selector = untrained_model(model.settings, model.index, model.context_length).selector
    return replace(model, selector=selector, decider=decider)


def by_coverage(model: Model) -> Model:
    """For generation with the default preset."""
    return replace(model, selector=COVERAGE)


def own_name(model: Model) -> str:
    if model.settings.preset == "default":
        return "rdes"
    return "rdes-b" if model.settings.agent == "q" else "rdes-ppo"


def with_controls(model: Model) -> dict[str, Model]:
    """The model and the controls that tell what its LLM and its policy add, by name."""
    models = {own_name(model): model, "no-llm": without_llm(model)}
    if isinstance(model.selector, LearnedForLabels) and model.selector.policy:
        models["rdes-untrained"] = before_training(model)
    models["top-k"] = top_k(model)
    if isinstance(model.selector, LearnedForOutputs):
        models["coverage"] = by_coverage(model)
    return models
