"""`rdes fit`: train a model on a table, and save it."""

import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

from rdes.cli.costs import announce
from rdes.cli.options import assignments, llm_of, named_metric, refuse_options_of_other_tasks
from rdes.cli.training_data import read_training_data, refuse_to_lose_added
from rdes.errors import InputError
from rdes.estimators.classifier import RDESClassifier
from rdes.estimators.estimate import estimate_training
from rdes.estimators.generator import RDESGenerator
from rdes.estimators.loading import BY_TASK, AnyEstimator
from rdes.estimators.model import kind_of
from rdes.estimators.presets import pool_for
from rdes.estimators.storage import check_destination
from rdes.io.label_sets import labels_in
from rdes.io.labelled import LabelledTexts
from rdes.kinds.generate import tidy_output
from rdes.kinds.label_checks import check_examples
from rdes.progress import ProgressBars
from rdes.report.wording import spent

log = logging.getLogger("rdes")


def run(arguments: Namespace) -> int:
    estimator = _estimator(arguments)
    settings, llm = estimator.resolved_settings(), llm_of(estimator)
    if arguments.unlabelled and settings.preset != "default":
        raise InputError("The paper's preset has no use for unlabelled texts. Leave out --unlabelled.")
    check_destination(arguments.out)
    data = read_training_data(arguments, settings)
    examples = data.examples
    refuse_to_lose_added(arguments.out, examples)
    columns = {"text_columns": list(examples.columns.texts), "label_column": examples.columns.label}
    estimator.set_params(settings={**(estimator.settings or {}), **columns})
    if data.descriptions:
        estimator.set_params(descriptions=data.descriptions)
    if data.out_of_scope and not settings.out_of_scope:
        estimator.set_params(out_of_scope=data.out_of_scope)
    if isinstance(estimator, RDESGenerator) and estimator.metric:
        estimator.scoring_metric()(examples.labels[0], examples.labels[0])  # a faulty one stops before any call
    if arguments.dry_run or llm.remote:
        _check_and_announce(estimator, examples, arguments.dry_run)
    if arguments.dry_run:
        return 0
    with ProgressBars() as bars:
        labels = list(map(labels_in, examples.labels)) if settings.task == "multilabel" else examples.labels
        if isinstance(estimator, RDESClassifier) and settings.preset == "default":
            estimator.fit(examples.texts, labels, bars, unlabelled=data.unlabelled)
        else:
            estimator.fit(examples.texts, labels, bars)
    estimator.model_ = data.marking_added(estimator.model_)
    estimator.save(arguments.out)
    usage = estimator.model_.training.usage
    log.info(f"Saved {arguments.out}, which holds your examples. Training took {spent(usage, llm)}.")
    return 0


def _estimator(arguments: Namespace) -> AnyEstimator:
    settings = assignments(arguments)
    refuse_options_of_other_tasks(arguments, arguments.task or "classify", settings)
    if arguments.task not in (None, "classify") and (arguments.unlabelled or not arguments.table):
        raise InputError(f"The task {arguments.task} learns from examples alone. Give TRAIN, and no --unlabelled.")
    llm = settings.pop("llm") | ({"spec": arguments.llm} if arguments.llm else {})
    options = _given(arguments, "base_url", "k", "budget", "seed", "instruction", "max_prompt_tokens")
    options |= _given(arguments, "out_of_scope", "threshold", "precision")
    if arguments.encoder:
        options["encoder"] = None if arguments.encoder == "none" else arguments.encoder
    method = _given(arguments, "preset", "agent")
    if arguments.task != "generate":
        if arguments.trust_labels or arguments.task == "classify":
            settings["trust_labels"] = True
        return BY_TASK[arguments.task or "classify"](llm, settings=settings, **options, **method)
    if twice := sorted(method.keys() & settings.keys()):
        raise InputError(f"Give --{twice[0]} or --set {twice[0]}, and not both.")
    settings |= method
    if settings.get("agent") == "q" and settings.get("preset") != "paper":
        raise InputError("--agent q needs labels or --preset paper. Leave it out, and generation learns with PPO.")
    if arguments.metric is not None:
        options["metric"] = named_metric(arguments.metric)
    for name, path in _given(arguments, "template", "example_template").items():
        options[name] = _read_template(path, arguments.encoding)
    return RDESGenerator(llm, settings=settings, **options)


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _read_template(path: Path, encoding: str | None) -> str:
    """Without a byte order mark, or the one line break that an editor ends a file with."""
    try:
        return path.read_text(encoding or "utf-8").removeprefix("\ufeff").removesuffix("\n")
    except UnicodeError, LookupError:
        raise InputError(f"Cannot read {path} as {encoding or 'UTF-8'}. Name its encoding with --encoding.") from None


def _check_and_announce(estimator: AnyEstimator, examples: LabelledTexts, dry_run: bool) -> None:
    """A dry run refuses the labels and prompts that fitting would."""
    settings, llm = estimator.resolved_settings(), llm_of(estimator)
    if dry_run:
        check_examples(examples, settings)
    outputs = examples.labels if settings.task == "classify" else list(map(tidy_output, examples.labels))
    pool, budget = pool_for(settings, examples.texts, outputs), settings.training.budget
    kind_of(pool, settings, llm.context_length)
    announce((lambda: estimate_training(pool, settings, llm.context_length)) if budget else None, llm, budget, dry_run)
