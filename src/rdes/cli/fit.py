"""`rdes fit`: train a model on a table, and save it."""

import logging
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from rdes.cli.costs import announce
from rdes.cli.options import assignments, llm_of, named_metric, refuse_options_of_other_tasks
from rdes.cli.tables import labelled_table, open_texts
from rdes.errors import InputError
from rdes.estimators.estimate import estimate_training
from rdes.estimators.generator import RDESGenerator
from rdes.estimators.loading import BY_TASK, AnyEstimator
from rdes.estimators.model import kind_of
from rdes.estimators.presets import pool_for
from rdes.estimators.storage import check_destination
from rdes.io.columns import Columns
from rdes.io.descriptions import read_descriptions
from rdes.io.label_sets import labels_in
from rdes.io.labelled import LabelledTexts, each_label
from rdes.kinds.generate import tidy_output
from rdes.kinds.label_checks import check_examples
from rdes.progress import ProgressBars
from rdes.report.wording import spent
from rdes.settings import Settings

log = logging.getLogger("rdes")


def run(arguments: Namespace) -> int:
    estimator = _estimator(arguments)
    settings, llm = estimator.resolved_settings(), llm_of(estimator)
    check_destination(arguments.out)
    examples = labelled_table(arguments, settings) if arguments.table else LabelledTexts([], [])
    if arguments.descriptions:
        known = set(each_label(examples, settings.task))
        estimator.set_params(descriptions=read_descriptions(arguments.descriptions, arguments.encoding, known))
    columns, unlabelled = _unlabelled(arguments, settings, examples.columns)
    named = {"text_columns": list(columns.texts or arguments.text_columns or ()), "label_column": columns.label}
    estimator.set_params(settings={**(estimator.settings or {}), **named})
    if isinstance(estimator, RDESGenerator) and estimator.metric:
        estimator.scoring_metric()(examples.labels[0], examples.labels[0])  # a faulty one stops before any call
    if arguments.dry_run or llm.remote:
        _check_and_announce(estimator, examples, arguments.dry_run)
    if arguments.dry_run:
        return 0
    with ProgressBars() as bars:
        labels = list(map(labels_in, examples.labels)) if settings.task == "multilabel" else examples.labels
        estimator.fit(examples.texts, labels, bars, **unlabelled)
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


def _unlabelled(arguments: Namespace, settings: Settings, columns: Columns) -> tuple[Columns, dict[str, list[str]]]:
    """The model's columns, which without examples come from this table, and the argument of `fit` for its texts."""
    columns = replace(columns, label=columns.label or arguments.label_column)
    if not arguments.unlabelled:
        return columns, {}
    with open_texts(
        arguments, settings.model_copy(update={"text_columns": columns.texts}), arguments.unlabelled
    ) as table:
        texts = [text for _, own in table.chunks() for text in own if text]
    if not texts or not table.columns:
        raise InputError(f"{arguments.unlabelled} has no texts. Fill them in, or leave out --unlabelled.")
    log.info(f"Read {len(texts):,} unlabelled texts.")
    return replace(columns, texts=columns.texts or table.columns.texts), {"unlabelled": texts}


def _check_and_announce(estimator: AnyEstimator, examples: LabelledTexts, dry_run: bool) -> None:
    """A dry run refuses the labels and prompts that fitting would."""
    settings, llm = estimator.resolved_settings(), llm_of(estimator)
    if dry_run:
        check_examples(examples, settings)
    outputs = examples.labels if settings.task == "classify" else list(map(tidy_output, examples.labels))
    pool, budget = pool_for(settings, examples.texts, outputs), settings.training.budget
    kind_of(pool, settings, llm.context_length)
    announce((lambda: estimate_training(pool, settings, llm.context_length)) if budget else None, llm, budget, dry_run)
