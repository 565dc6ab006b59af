"""Run every method on the same inputs, with one LLM, on one dataset."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field

from rdes.errors import InputError, LLMError
from rdes.estimators.estimate import describe, estimate_answers
from rdes.estimators.methods import CURATORS, METHODS, Method, method_named
from rdes.estimators.model import Model
from rdes.estimators.storage import load_model
from rdes.evaluation.run import Run, run_method, save_runs
from rdes.evaluation.scores import summarise
from rdes.integrations.mlflow_tracking import track
from rdes.io.files import read_json, write_json
from rdes.io.ingest import read_split
from rdes.io.labelled import LabelledTexts
from rdes.io.splits import fingerprint
from rdes.llm import LLM, LLMSettings, Meter, Usage, connect
from rdes.progress import ProgressBars
from rdes.settings import Count, Reasoning
from tasks import command, layout, params
from tasks.models import facts, llm_settings, untrained

Methods = Annotated[
    list[str],
    Field(min_length=1),
    AfterValidator(lambda names: [name for name in dict.fromkeys(names) if method_named(name)]),
]


class Evaluate(params.Section):
    methods: Methods
    splits: list[Literal["test", "challenge"]] = Field(min_length=1)
    n: Count | None
    seed: int = Field(ge=0)
    remote_budget: int = Field(ge=0)
    reasoning: Reasoning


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


def models_for(chosen: Evaluate, load: Callable[[str, str | None], Model]) -> dict[str, Model]:
    """Each method's model. `load` is called once for each preset and learner."""

    @cache
    def once(preset: str, learner: str | None) -> Model:
        model = load(preset, learner)
        return replace(model, settings=model.settings.model_copy(update={"reasoning": chosen.reasoning}))

    return {name: once(METHODS[name].preset, METHODS[name].learner) for name in chosen.methods}


def estimate(models: dict[str, Model], inputs: dict[str, LabelledTexts], llm: LLMSettings, budget: int | None) -> None:
    texts = [text for examples in inputs.values() for text in examples.texts]
    parts = [
        estimate_answers(model, _asking(METHODS[name], model), texts, len(texts)) for name, model in models.items()
    ]
    total = sum(parts, Usage())
    command.say(f"Evaluating {len(models)} methods on {len(texts):,} inputs. {describe(total, llm, budget)}")


def _asking(method: Method, model: Model) -> list[Method]:
    """Until a policy is trained, top-k stands in for the calls that it makes as it chooses."""
    to_be_trained = method.asks_as_it_selects and model.policy is None
    return [method] + [METHODS["top-k"]] * (model.settings.k - 1 if to_be_trained else 0)


def _answered(model: Model, method: str, examples: LabelledTexts, meter: Meter, budget: int | None) -> Run:
    """A run whose scores say something about the method, and not about the budget or the server."""
    with ProgressBars() as bars:
        meter.on_calls = lambda _: bars.bar.set_postfix_str(f"{meter.usage.llm_calls:,} LLM calls")
        run = run_method(model, method, examples, meter, bars)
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
    budget, spent = chosen.remote_budget if settings.remote else None, 0
    if settings.remote:
        estimate(models, inputs, settings, budget)
    for split, examples in inputs.items():
        runs, asked = [], {"split": split, "inputs": {"sha256": fingerprint(examples.texts, examples.labels)}}
        for method, model in models.items():
            parameters = {"method": method} | asked | facts(model, dataset, llm) | tags
            with track(f"{dataset}/evaluate", f"{method} · {llm} · {split}", parameters) as run:
                meter = Meter(connection, None if budget is None else budget - spent)
                runs.append(_answered(model, method, examples, meter, budget))
                run.metrics(summarise(runs[-1], settings))
            spent += meter.usage.llm_calls
        save_runs(runs, folder / split)
    write_json(folder / layout.REVISION, _revision(connection))


def main(dataset: str, llm: str) -> None:
    chosen, settings = params.section(Evaluate, "evaluate"), llm_settings(llm)
    connection = connect(settings)

    def load(preset: str, learner: str | None) -> Model:
        folder = learner and layout.model(dataset, llm, learner)
        if folder and learner not in CURATORS:
            return load_model(folder)[0]
        model = untrained(dataset, settings, connection.context_length, preset=preset)
        return replace(model, curated=read_json(folder / layout.CURATED)) if folder else model

    evaluate(models_for(chosen, load), chosen, dataset, llm, connection, layout.runs(dataset, llm))


if __name__ == "__main__":
    command.run(main)
