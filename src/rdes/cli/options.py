"""From a command's options to settings, a metric and a loaded model."""

import sys
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from rdes.errors import InputError
from rdes.estimators.base import DEFAULT_LLM, Estimator
from rdes.estimators.classifier import RDESClassifier
from rdes.estimators.loading import AnyEstimator, estimator_around, load_estimator
from rdes.estimators.storage import load_model
from rdes.io.terminal import one_line
from rdes.kinds.metrics import Metric, metric_for
from rdes.llm import LLMSettings
from rdes.settings import ONLY_FOR, Settings


def assignments(arguments: Namespace) -> dict[str, Any]:
    """The `--set a.b=1` options as nested values. They always have "llm"."""
    values: dict[str, Any] = {}
    for assignment in arguments.set:
        try:
            name, value = assignment.split("=", 1)
            *parents, last = name.split(".")
            section = values
            for parent in parents:
                section = section.setdefault(parent, {})
            section[last] = yaml.safe_load(value)
        except ValueError, TypeError, AttributeError, yaml.YAMLError:
            raise InputError(f'"--set {one_line(assignment)}" must look like --set llm.concurrency=4.') from None
    if not isinstance(values.setdefault("llm", {}), dict):
        raise InputError("Name the LLM with --llm.")
    for option, name in (("llm", "spec"), ("base_url", "base_url")):
        if (given := getattr(arguments, option)) and values["llm"].get(name, given) != given:
            raise InputError(f"--{option.replace('_', '-')} and --set llm.{name} differ. Give one of them.")
    return values


def refuse_options_of_other_tasks(arguments: Namespace, task: str, assigned: Collection[str] = ()) -> None:
    """`assigned` names the settings that came with `--set`."""
    for name, tasks in ONLY_FOR.items():
        is_option = getattr(arguments, name, None) is not None
        if task not in tasks and (is_option or name in assigned):
            given = f"--{name.replace('_', '-')}" if is_option else f"--set {name}"
            remedy = f"Leave it out, or use --task {tasks[0]}" if arguments.command == "fit" else "Leave it out"
            raise InputError(f"{given} is for the task {tasks[0]}, and this model's task is {task}. {remedy}.")


def named_metric(name: str) -> Metric:
    """A MODULE:FUNCTION is looked for in the working directory first. Nothing else is imported from there."""
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    try:
        return metric_for(name)
    finally:
        sys.path.remove(folder)


def llm_of(estimator: Estimator) -> LLMSettings:
    settings = estimator.llm_settings()
    assert settings is not None  # the command line cannot pass an LLM object
    return settings


def load_for_examples(arguments: Namespace) -> AnyEstimator:
    """The command's model, for work on its examples. That needs no LLM, so any model will do."""
    model = load_model(arguments.model)
    return estimator_around(model, model.training.llm or DEFAULT_LLM)


def load_classifier(arguments: Namespace) -> RDESClassifier:
    estimator = load_for_examples(arguments)
    if not isinstance(estimator, RDESClassifier):
        raise InputError(f"`rdes {arguments.command}` is for the task classify, and this model's is {estimator.task}.")
    return estimator


def load(arguments: Namespace) -> AnyEstimator:
    """The command's model, under the options that may change it after `fit`."""
    values = assignments(arguments)
    estimator = load_estimator(arguments.model, arguments.llm, arguments.base_url)
    refuse_options_of_other_tasks(arguments, estimator.task)
    saved, given = llm_of(estimator).model_dump(), values.pop("llm")
    if isinstance(given.get("parameters"), dict):  # one that is set does not unset the others
        given["parameters"] = (saved["parameters"] or {}) | given["parameters"]
    estimator.set_params(llm=saved | given)
    if values:
        raise InputError(f'"{next(iter(values))}" was fixed by `rdes fit`. Only llm.* settings can be set here.')
    abstaining = {"threshold": arguments.threshold, "precision": arguments.precision}
    Settings.parse(abstaining)
    if arguments.command == "evaluate":  # it finds the threshold for a precision on its own table
        abstaining["precision"] = None
    if any(value is not None for value in abstaining.values()):
        estimator.set_params(**{name: abstaining[name] for name in estimator.settable_after_fit})
    return estimator
