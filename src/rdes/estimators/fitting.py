"""From an untrained model and held-out pool rows to a trained one, within the budget of LLM calls."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rdes.classify.combination import NEVER_ASK, fit_combination, gains
from rdes.classify.folds import FEWEST_EXAMPLES
from rdes.classify.index import HeldOut
from rdes.errors import LLMError
from rdes.estimators.model import Model, name_of
from rdes.llm import LLM, Meter
from rdes.paper.study import Curator, Study
from rdes.progress import SILENT, Observer
from rdes.rl.mdp import State, choose
from rdes.rl.replay import Explorer, RewardModel
from rdes.rl.training import split, train

UNSURE_MARGIN = 4.0
"""Calls are spent where the prior's answer leads by less than this many nats, about 55 to 1."""
FEWEST_UNSURE = 100
ROUNDS = 3
"""The LLM sees each held-out input with varied demonstrations, with the nearest ones and with the policy's."""
FEWEST_REPLIES = 8
REPLAYED_EPISODES = 1500
LEAD_IN_ERRORS = 2.0
"""A policy must lead by this many standard errors. Policies that led by less lost accuracy on other pool rows."""
TOO_LITTLE = "The budget or the pool is too small to train a policy, so the nearest examples serve as demonstrations."


def fit_model(model: Model, held_out: HeldOut | None, llm: LLM, observer: Observer = SILENT) -> Model:
    model = replace(model, fitted_for=name_of(llm, model.llm))
    if held_out is None:
        note = (
            f"With fewer than {FEWEST_EXAMPLES} distinct examples a label, RL and calibration were skipped: "
            "the nearest examples serve as demonstrations, and confidences are rough."
        )
        return replace(model, notes=(note,))
    budget = model.settings.training.budget
    if not budget and model.settings.preset == "default":
        return _without_llm(model, "With a budget of 0 the LLM was not tried.")
    fit = _fit_paper if model.settings.preset == "paper" else _fit_default
    return _metered(lambda meter: fit(model, held_out, meter, observer), llm, budget, observer)


def fit_baseline(model: Model, curate: Curator, llm: LLM, observer: Observer = SILENT) -> Model:
    def fit(meter: Meter) -> Model:
        rows = curate(Study(model.index, model.prompter, meter, model.settings))
        notes = () if rows else ("The budget or the pool is too small for this baseline, so random examples serve.",)
        return replace(model, curated=rows, notes=notes)

    return _metered(fit, llm, model.settings.training.budget, observer)


def _metered(fit: Callable[[Meter], Model], llm: LLM, budget: int, observer: Observer) -> Model:
    observer.phase("Training with the LLM", budget)
    meter = Meter(llm, budget, observer.advance)
    fitted = fit(meter)
    if meter.mostly_failed:
        raise LLMError(f"{meter.failures} of {meter.usage.llm_calls} training requests failed: {meter.last_failure}")
    return replace(fitted, usage=meter.usage)


def _fit_paper(model: Model, held_out: HeldOut, meter: Meter, observer: Observer) -> Model:
    settings, preset = model.settings, model.preset(meter)
    rows = held_out[np.random.default_rng(settings.seed).permutation(len(held_out))]
    episodes = settings.training.budget // settings.k
    examples, validation = split(rows, episodes, settings)
    if not validation:
        return replace(model, notes=(TOO_LITTLE,))
    agent, curve = train(preset, examples, validation, episodes, settings, observer)
    return replace(model, policy=agent.weights(), curve=curve)


def _unsure(held_out: HeldOut, seed: int) -> HeldOut:
    """The rows on which the LLM could matter, shuffled. Their labels play no part in the choice."""
    second, first = np.partition(held_out.inputs.log_prior, -2, axis=1)[:, -2:].T
    count = max(FEWEST_UNSURE, int((first - second < UNSURE_MARGIN).sum()))
    return held_out[np.random.default_rng(seed).permutation(np.argsort(first - second, kind="stable")[:count])]


def _without_llm(model: Model, reason: str) -> Model:
    note = f"{reason} It will not be asked, and no policy was trained."
    return replace(model, combination=NEVER_ASK, nearest_combination=NEVER_ASK, calibrated=True, notes=(note,))


def _beats(leads: np.ndarray) -> tuple[bool, str]:
    """Whether the policy's lead over top-k on real replies is beyond noise, and a phrase for it."""
    lead, noise = leads.mean(), leads.std(ddof=1) / np.sqrt(len(leads))
    figures = f"({lead:+.3f} ± {LEAD_IN_ERRORS * noise:.3f} nats an input, on {len(leads)} held-out examples)"
    return bool(lead > LEAD_IN_ERRORS * noise), figures


def _fit_default(model: Model, held_out: HeldOut, meter: Meter, observer: Observer) -> Model:
    """Try the LLM on varied prompts. If it helps, train a policy on its habits, and keep that if it beats top-k."""
    settings, k, preset = model.settings, model.settings.k, model.default_preset(meter)
    unsure = _unsure(held_out, settings.seed)
    rows = unsure[: settings.training.budget // ROUNDS]
    if not rows:
        return replace(model, notes=(TOO_LITTLE,))
    varied = choose(Explorer(len(rows), settings.seed), preset, rows.inputs, k)
    logged = preset.consult(rows.inputs, varied, rows.truth)
    tried = f"In {meter.usage.llm_calls} calls on held-out examples the LLM"
    if not meter.usage.llm_calls:
        note = (
            "No held-out prompt offered the LLM two labels to choose from, so its weight is a default and no policy "
            "was trained. If that is unexpected, raise k, the budget or context_length."
        )
        return replace(model, notes=(note,))
    if not any(logged):
        return _without_llm(model, f"{tried} never answered with a label.")
    preset.combination = fit_combination(logged)
    if preset.combination == NEVER_ASK:
        return _without_llm(model, f"{tried} added nothing to the label prior.")
    model = replace(model, combination=preset.combination, nearest_combination=preset.combination, calibrated=True)
    examples, validation = split(unsure, REPLAYED_EPISODES, settings)
    if sum(map(bool, logged)) < FEWEST_REPLIES or not validation:
        return replace(model, notes=(TOO_LITTLE,))

    preset.habits = RewardModel.fit(State.end(rows.inputs, varied, k), logged)
    agent, curve = train(preset, examples, validation, REPLAYED_EPISODES, settings, observer)

    choices = rows.inputs.nearest(k), choose(agent, preset, rows.inputs, k)
    by_nearest, by_policy = (preset.consult(rows.inputs, places, rows.truth) for places in choices)
    for_nearest, for_policy = fit_combination(logged + by_nearest), fit_combination(logged + by_policy)
    won, figures = _beats(gains(by_policy, for_policy) - gains(by_nearest, for_nearest))
    model = replace(model, combination=for_nearest, nearest_combination=for_nearest, curve=curve)
    if won and for_policy != NEVER_ASK:
        note = f"The policy beat the nearest examples {figures}, and chooses the demonstrations."
        return replace(model, policy=agent.weights(), combination=for_policy, notes=(note,))
    note = f"The policy did not beat the nearest examples beyond noise {figures}, so those serve as demonstrations."
    unused = "With them the LLM added nothing to the label prior, so it will not be asked."
    return replace(model, notes=(note, unused) if for_nearest == NEVER_ASK else (note,))
