"""From an untrained model and held-out pool rows to a trained one, within the budget of LLM calls."""

from dataclasses import replace

from rdes.classify.building import rebuild_label_index
from rdes.classify.index import LabelIndex
from rdes.errors import InputError, LLMError
from rdes.estimators.deciders import Combined, Shifted
from rdes.estimators.label_fitting import fit_combined, why_untried
from rdes.estimators.label_set_fitting import fit_shifted
from rdes.estimators.model import Model, name_of
from rdes.estimators.prompt_format import choose_format
from rdes.examples import Pool
from rdes.llm import LLM, Meter
from rdes.multilabel.building import rebuild_label_set_index
from rdes.multilabel.index import LabelSetIndex
from rdes.progress import SILENT, Observer
from rdes.retrieval.candidates import HeldOut
from rdes.selectors.learned import LearnedAsInPaper

POOL_CHANGED = "Examples were added or removed after training. What needs no LLM was fitted again."


def fit_model(
    model: Model, held_out: HeldOut | None, llm: LLM, observer: Observer = SILENT, *, may_choose_format: bool = False
) -> Model:
    """Fit the model's selector, and with it the combination if the model has one.

    With `may_choose_format`, the caller will use the LLM as the training record says.
    """
    if model.settings.precision is not None:
        model.operating_point(model.settings.precision)  # refuses one that is out of reach, before any call
    settings = model.settings
    if may_choose_format:
        model, llm = choose_format(model, held_out, llm, observer)
    earlier = model.training
    budget, decider = settings.training.budget - earlier.usage.llm_calls, model.decider
    left = settings.model_copy(update={"training": settings.training.model_copy(update={"budget": budget})})
    if budget:
        observer.phase("Training with the LLM", budget)
    meter = Meter(llm, budget, observer.advance)
    context = replace(model.context(meter), settings=left)
    if isinstance(decider, Combined):
        fitted, decider = fit_combined(context, held_out, observer)
    elif isinstance(decider, Shifted):
        fitted, decider = fit_shifted(model.selector, context, held_out)
    else:
        fitted = model.selector.fit(context, held_out, observer)
    if meter.mostly_failed:
        raise LLMError(f"{meter.failures} of {meter.usage.llm_calls} training requests failed: {meter.last_failure}")
    name = name_of(llm, model.training.llm)
    usage, notes = earlier.usage + meter.usage, (*earlier.notes, *fitted.notes)
    training = replace(earlier, llm_name=name, usage=usage, curve=fitted.curve, notes=notes)
    return replace(model, selector=fitted.selector, decider=decider, training=training)


def with_pool(model: Model, pool: Pool) -> Model:
    """The model with other examples. The policy and the combination stay, and the LLM is not asked."""
    notes = model.training.notes
    if isinstance(model.index, LabelIndex):
        index, held_out = rebuild_label_index(model.index, pool)
        changed = replace(model, index=index)
        if isinstance(model.decider, Combined) and not model.training.usage.llm_calls:
            notes = (why_untried(model.settings, pool_suffices=held_out is not None),)
    elif isinstance(model.index, LabelSetIndex):
        changed = replace(model, index=rebuild_label_set_index(model.index, pool)[0])
    else:
        changed = replace(model, index=model.index.with_pool(pool))
    has_paper_policy = isinstance(model.selector, LearnedAsInPaper) and model.selector.policy
    if has_paper_policy and model.settings.agent == "ppo" and changed.index.labels != model.index.labels:
        raise InputError("The paper's PPO state has a place for each label, so other labels need a new fit.")
    if model.training.usage.llm_calls and POOL_CHANGED not in notes:
        notes = (*notes, POOL_CHANGED)
    changed = replace(changed, training=replace(model.training, notes=notes))
    _ = changed.kind  # refuses a pool for which no prompt would fit
    return changed
