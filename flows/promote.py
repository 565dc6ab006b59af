"""Offer each trained model to MLflow's registry, where it becomes the champion if it is no worse."""

from typing import Literal

from rdes.errors import InputError
from rdes.integrations.mlflow_gate import Gate, Judgement
from rdes.integrations.mlflow_registry import register
from rdes.io.ingest import read_split
from tasks.common import command, layout, params
from tasks.common.models import metric_of


class Registry(params.Section, Gate):
    enabled: bool
    learner: Literal["rdes", "rdes-b", "rdes-ppo"]


def settings() -> Registry:
    return params.section(Registry, "registry")


def offer(dataset: str, llm: str) -> Judgement:
    registry, name = settings(), f"{dataset}-{llm}"
    if not (folder := layout.model(dataset, llm, registry.learner)).exists():
        raise InputError(f'There is no {folder}. Put "{registry.learner}" in train.learners, and run `dvc repro`.')
    test = read_split(layout.split(dataset, "test"))
    judgement = register(name, folder, test, registry, command.say, metric_of(dataset))
    command.say(f"{name}: {judgement.outcome}. {judgement.reason}")
    return judgement


def main() -> None:
    if not settings().enabled:
        raise InputError("A registered model holds the texts of its pool. To allow that, set registry.enabled: true.")
    for pair in params.pairs():
        offer(*pair)


if __name__ == "__main__":
    command.run(main)
