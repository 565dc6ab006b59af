"""Run every method on the same inputs, with one LLM, on one dataset."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from rdes.errors import InputError, LLMError
from rdes.estimators.estimate import describe, estimate_answers
from rdes.estimators.model import Model
from rdes.estimators.storage import load_model
from rdes.evaluation.run import Run, run_model, save_runs
from rdes.evaluation.scores import summarise
from rdes.integrations.mlflow_tracking import track
from rdes.io.files import read_json, write_json
from rdes.io.ingest import read_split
from rdes.io.labelled import LabelledTexts
from rdes.io.splits import fingerprint
from rdes.llm import LLM, LLMSettings, Meter, connect
from rdes.paper.fair_prompts import Prompting, choose_prompting, most_trial_calls
from rdes.paper.methods import LEARNERS, METHODS, method_named
from rdes.progress import ProgressBars
from rdes.settings import Count, Reasoning
from tasks.common import command, layout, params
from tasks.common.methods import methods_for
from tasks.common.models import facts, llm_settings, metric_of, untrained
from tasks.common.results import evaluation_result

Methods = Annotated[
    list[str],
    Field(min_length=1),
    AfterValidator(lambda names: [name for name in dict.fromkeys(names) if method_named(name)]),
]
Splits = Annotated[list[layout.ScoredSplit], Field(min_length=1)]


class Evaluate(params.Section):
    methods: Methods
    splits: Splits
    n: Count | None
    seed: int = Field(ge=0)
    remote_budget: int = Field(ge=0)
    reasoning: Reasoning = Reasoning()


def samples(dataset: str, chosen: Evaluate) -> dict[str, LabelledTexts]:
    """The inputs, by split. A larger `n` keeps those of a smaller one, whose replies are then in the cache."""
    found: dict[str, LabelledTexts] = {}
    n = chosen.n and min(chosen.n, read_json(layout.limit(dataset, "most_inputs")) or chosen.n)
    for name in chosen.splits:
        if (path := layout.split(dataset, name)).exists():
            rows = read_split(path)
            ranks = np.random.default_rng(chosen.seed).permutation(len(rows))
            found[name] = rows.where(ranks < (n or len(rows)))
    if not found:
        raise InputError(f'{dataset} has none of the splits in evaluate.splits. Add "test" to them in params.yaml.')
    return found


def models_for(chosen: Evaluate, dataset: str, load: Callable[[str, str | None], Model]) -> dict[str, Model]:
    """The model of each method that applies to the dataset. `load` is called once for each preset and learner."""

    @cache
    def once(preset: str, learner: str | None) -> Model:
        model = load(preset, learner)
        return replace(model, settings=model.settings.model_copy(update={"reasoning": chosen.reasoning}))

    methods = {name: METHODS[name] for name in chosen.methods if name in methods_for(dataset)}
    return {name: method.vary(once(method.preset, method.learner)) for name, method in methods.items()}


def estimate(
    models: dict[str, Model],
    inputs: dict[str, LabelledTexts],
    llm: LLMSettings,
    budget: int | None,
    stand_ins: Sequence[Model] = (),
) -> None:
    """`stand_ins` make calls that `models` will make only once they are trained."""
    texts = [text for examples in inputs.values() for text in examples.texts]
    usage = estimate_answers([*models.values(), *stand_ins], texts, len(texts))
    for model in _simplest_of_families(models).values():
        usage += estimate_answers([model], texts, most_trial_calls(model))
    command.say(f"Evaluating {len(models)} methods on {len(texts):,} inputs. {describe(usage, llm, budget)}")


def _simplest_of_families(models: dict[str, Model]) -> dict[str, Model]:
    """For each family of baselines among the methods, the model that stands for it in the trial of prompts."""
    members = {family: model for method, model in models.items() if (family := METHODS[method].family)}
    return {family: METHODS[family].vary(model) for family, model in members.items()}


def _promptings(models: dict[str, Model], meter: Meter, *, may_chat: bool) -> dict[str | None, Prompting]:
    chosen: dict[str | None, Prompting] = {}
    for family, model in _simplest_of_families(models).items():
        command.say(f"Trying prompts for the baselines like {family}")
        chosen[family] = choose_prompting(model, meter, may_chat)
    return chosen


def _answered(model: Model, method: str, examples: LabelledTexts, meter: Meter, budget: int | None) -> Run:
    """A run whose scores say something about the method, and not about the budget or the server."""
    with ProgressBars() as bars:
        meter.on_calls = lambda _: bars.bar.set_postfix_str(f"{meter.usage.llm_calls:,} LLM calls")
        run = run_model(method, model, examples, meter, bars)
    if meter.refused:
        raise LLMError(
            f"The budget of {budget:,} LLM calls ran out during {method}. Raise evaluate.remote_budget "
            "or lower evaluate.n in params.yaml. The replies so far are cached."
        )
    if meter.mostly_failed:
        raise LLMError(f"Most requests of {method} failed: {meter.last_failure}")
    if trouble := meter.trouble():
        command.say(f"{method}: {trouble}")
    return run


def _revision(llm: LLM) -> str | None:
    """A commit of the hub, or a hash of the stamps of a folder's files. A server names none."""
    revision = llm.identity.get("revision")
    if revision is None or re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    return f"files-{hashlib.sha256(revision.encode()).hexdigest()[:12]}"


def evaluate(
    models: dict[str, Model], chosen: Evaluate, dataset: str, llm: str, connection: LLM, folder: Path, **tags: str
) -> None:
    settings, inputs = llm_settings(llm), samples(dataset, chosen)
    budget = chosen.remote_budget if settings.remote else None
    if settings.remote:
        estimate(models, inputs, settings, budget)
    trials = Meter(connection, budget)
    promptings = _promptings(models, trials, may_chat=settings.chat_template is None)
    spent = trials.usage.llm_calls
    for split, examples in inputs.items():
        runs, digest = [], fingerprint(examples.texts, examples.labels)
        asked = {"split": split, "inputs": {"sha256": digest}}
        for method, model in models.items():
            parameters = {"method": method} | asked | facts(model, dataset, llm) | tags
            with track(f"{dataset}/evaluate", f"{method} · {llm} · {split}", parameters) as run:
                run.dataset(f"{dataset} {split}", digest, "evaluation")
                prompting = promptings.get(METHODS[method].family, Prompting())
                prompted, answering = prompting.apply(model, connection)
                meter = Meter(answering, None if budget is None else budget - spent)
                runs.append(replace(_answered(prompted, method, examples, meter, budget), prompting=str(prompting)))
                run.metrics(summarise(runs[-1], settings))
                run.result(evaluation_result(llm, method, tags.get("study"), runs[-1].rows))
            spent += meter.usage.llm_calls
        save_runs(runs, folder / split)
    write_json(folder / layout.REVISION, _revision(connection))


def main(dataset: str, llm: str) -> None:
    chosen, settings = params.section(Evaluate, "evaluate"), llm_settings(llm)
    connection = connect(settings)

    def load(preset: str, learner: str | None) -> Model:
        if learner is None:
            return untrained(dataset, settings, connection.context_length, preset=preset)
        folder, baseline = layout.model(dataset, llm, learner), LEARNERS[learner].baseline
        if baseline is None:
            return replace(load_model(folder), metric=metric_of(dataset))
        selector = replace(baseline, rows=tuple(read_json(folder / layout.CURATED)))
        return replace(load(preset, None), selector=selector)

    evaluate(models_for(chosen, dataset, load), chosen, dataset, llm, connection, layout.runs(dataset, llm))


if __name__ == "__main__":
    command.run(main)
