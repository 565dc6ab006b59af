"""From an untrained model and held-out pool rows to a trained one, within the budget of LLM calls."""

from dataclasses import replace
from functools import partial

import numpy as np

from rdes.decision.combination import NEVER_ASK, UNTUNED, Evidence, fit_combination
from rdes.errors import LLMError
from rdes.llm import LLM, Meter
from rdes.model.model import Model, name_of
from rdes.progress import SILENT, Observer
from rdes.prompting.strategies import standard
from rdes.retrieval.index import HeldOut
from rdes.retrieval.pool import FEWEST_EXAMPLES
from rdes.rl.mdp import choose
from rdes.rl.presets import DefaultPreset
from rdes.rl.training import train, validation_size

UNSURE_MARGIN = 4.0
"""Calls are spent where the prior's answer leads by less than this many nats, about 55 to 1."""
FEWEST_UNSURE = 100
PROBE_SHARE = 0.3
"""The share of the budget that tries the LLM on the nearest examples, before any policy."""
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
    observer.phase("Training with the LLM", budget)
    meter = Meter(llm, budget, observer.advance)
    fit = _fit_paper if model.settings.preset == "paper" else _fit_default
    fitted = fit(model, held_out, meter, observer)
    if meter.failures > meter.usage.llm_calls / 2:
        raise LLMError(f"{meter.failures} of {meter.usage.llm_calls} training requests failed: {meter.last_failure}")
    return replace(fitted, usage=meter.usage)


def _fit_paper(model: Model, held_out: HeldOut, meter: Meter, observer: Observer) -> Model:
    settings, preset = model.settings, model.preset(meter)
    rows = held_out[np.random.default_rng(settings.seed).permutation(len(held_out))]
    size = validation_size(len(rows), settings.training.budget, preset, settings)
    if not size:
        return replace(model, notes=(TOO_LITTLE,))
    agent, curve = train(preset, rows[size:], rows[:size], settings.training.budget, settings, observer)
    return replace(model, policy=agent.weights(), curve=curve)


def _unsure(held_out: HeldOut, seed: int) -> HeldOut:
    """The rows on which the LLM could matter, shuffled. Their labels play no part in the choice."""
    second, first = np.partition(held_out.inputs.log_prior, -2, axis=1)[:, -2:].T
    count = max(FEWEST_UNSURE, int((first - second < UNSURE_MARGIN).sum()))
    return held_out[np.random.default_rng(seed).permutation(np.argsort(first - second, kind="stable")[:count])]


def _without_llm(model: Model, reason: str) -> Model:
    note = f"{reason} It will not be asked, and no policy was trained."
    return replace(model, combination=NEVER_ASK, nearest_combination=NEVER_ASK, calibrated=True, notes=(note,))


def _usable(evidence: list[Evidence | None]) -> list[Evidence]:
    return [item for item in evidence if item]


def _fit_default(model: Model, held_out: HeldOut, meter: Meter, observer: Observer) -> Model:
    """Learn how far to trust the LLM; if at all, train a policy for that trust, and keep it if it beats top-k."""
    settings, k, budget = model.settings, model.settings.k, model.settings.training.budget
    preset = DefaultPreset(model.prompter, partial(standard, meter=meter, settings=settings), UNTUNED)
    rows = _unsure(held_out, settings.seed)
    probe = rows[: int(budget * PROBE_SHARE)]
    by_nearest = preset.consult(probe.inputs, probe.inputs.nearest(k), probe.truth)
    tried = f"In {meter.usage.llm_calls} calls on held-out examples the LLM"
    if not meter.usage.llm_calls:
        note = (
            "No held-out prompt offered the LLM two labels to choose from, so its weight is a default and no policy "
            "was trained. If that is unexpected, raise k, the budget or context_length."
        )
        return replace(model, notes=(note,))
    if not any(by_nearest):
        return _without_llm(model, f"{tried} never answered with a label.")
    preset.combination = fit_combination(_usable(by_nearest))
    if preset.combination == NEVER_ASK:
        return _without_llm(model, f"{tried} added nothing to the label prior.")
    model = replace(model, combination=preset.combination, nearest_combination=preset.combination, calibrated=True)

    calls = budget - meter.usage.llm_calls
    trial_size = min(len(rows) // 2, len(probe), calls // 5)
    trial, rest = rows[:trial_size], rows[trial_size:]
    size = min(validation_size(len(rest), calls - trial_size, preset, settings), len(rest) // 3)
    if not size or trial_size < 2:
        return replace(model, notes=(TOO_LITTLE,))
    agent, curve = train(preset, rest[size:], rest[:size], calls - trial_size, settings, observer)

    by_policy = preset.consult(trial.inputs, choose(agent, preset, trial.inputs, k), trial.truth)
    lead = preset.gains(by_policy) - preset.gains(by_nearest[:trial_size])
    noise = lead.std(ddof=1) / np.sqrt(trial_size)
    figures = f"on {trial_size} held-out examples ({lead.mean():+.3f} ± {noise:.3f} nats an input)"
    if lead.mean() <= noise:
        note = f"The policy did not beat the nearest examples {figures}, so those serve as demonstrations."
        return replace(model, curve=curve, notes=(note,))
    combination = fit_combination(_usable(by_policy + by_nearest[trial_size:]))
    note = f"The policy beat the nearest examples {figures}, and chooses the demonstrations."
    return replace(model, policy=agent.weights(), combination=combination, curve=curve, notes=(note,))
