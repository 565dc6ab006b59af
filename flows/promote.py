"""Offer each trained model to MLflow's registry, where it becomes the champion if it is no worse."""

from typing import Literal

from rdes.errors import InputError
from rdes.integrations.mlflow_gate import Gate, Verdict
from rdes.integrations.mlflow_registry import register
from rdes.io.ingest import read_split
from tasks import command, layout, params


class Registry(params.Section, Gate):
    enabled: bool
    learner: Literal["rdes", "rdes-b", "rdes-ppo"]


def settings() -> Registry:
    return params.section(Registry, "registry")


def offer(dataset: str, llm: str) -> Verdict:
    registry, name = settings(), f"{dataset}-{llm}"
    if not (folder := layout.model(dataset, llm, registry.learner)).exists():
        raise InputError(f'There is no {folder}. Put "{registry.learner}" in train.learners, and run `dvc repro`.')
    if (test := read_split(layout.split(dataset, "test"))).solutions:
        verdict = Verdict("refused", "Its answers are open, and only classifiers are served.")
    else:
        verdict = register(name, folder, test, registry, command.say)
    command.say(f"{name}: {verdict.outcome}. {verdict.reason}")
    return verdict


def main() -> None:
    if not settings().enabled:
        raise InputError("A registered model holds the texts of its pool. To allow that, set registry.enabled: true.")
    for pair in params.pairs():
        offer(*pair)


if __name__ == "__main__":
    command.run(main)
