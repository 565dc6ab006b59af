"""What `rdes fit`, `predict`, `select` and `evaluate` do. Each returns its exit code."""

import json
import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd
import yaml

from rdes.cli.tables import TextTable, check_output, labelled_table, open_texts, report_path
from rdes.errors import InputError
from rdes.estimators.classifier import RDESClassifier
from rdes.estimators.estimate import describe, estimate_answers, estimate_training
from rdes.estimators.methods import METHODS, own_method
from rdes.estimators.storage import check_destination
from rdes.examples import Pool
from rdes.io.labelled import read_examples
from rdes.io.output import add_columns, write_chunks
from rdes.io.report_folder import make_report_folder
from rdes.io.terminal import one_line, printable
from rdes.kinds.label_checks import check_labels
from rdes.llm import LLMSettings, Meter, Usage
from rdes.progress import ProgressBars
from rdes.report import verdict

log = logging.getLogger("rdes")

INCOMPLETE = 3


def _assignments(arguments: Namespace) -> dict[str, Any]:
    """The `--set a.b=1` options as nested values."""
    values: dict[str, Any] = {}
    for assignment in arguments.set:
        try:
            name, value = assignment.split("=", 1)
            *parents, last = name.split(".")
            section = values
            for parent in parents:
                section = section.setdefault(parent, {})
            section[last] = yaml.safe_load(value)
        except (ValueError, TypeError, AttributeError, yaml.YAMLError):
            raise InputError(f'"--set {one_line(assignment)}" must look like --set llm.concurrency=4.') from None
    if not isinstance(values.setdefault("llm", {}), dict):
        raise InputError("Name the LLM with --llm.")
    for option, name in (("llm", "spec"), ("base_url", "base_url")):
        if (given := getattr(arguments, option)) and values["llm"].get(name, given) != given:
            raise InputError(f"--{option.replace('_', '-')} and --set llm.{name} differ. Give one of them.")
    return values


def _llm_of(classifier: RDESClassifier) -> LLMSettings:
    settings = classifier.llm_settings()
    assert settings is not None  # the command line cannot pass an LLM object
    return settings


def _load(arguments: Namespace) -> RDESClassifier:
    values = _assignments(arguments)
    classifier = RDESClassifier.load(arguments.model, arguments.llm, arguments.base_url)
    classifier.set_params(llm=_llm_of(classifier).model_dump() | values.pop("llm"))
    if values:
        raise InputError(f'"{next(iter(values))}" was fixed by `rdes fit`. Only llm.* settings can be set here.')
    if arguments.threshold is not None:
        classifier.set_params(threshold=arguments.threshold)
    return classifier


def _announce(
    classifier: RDESClassifier, methods: Sequence[str], texts: list[str], rows: int, meter: Meter, dry_run: bool
) -> None:
    if dry_run or _llm_of(classifier).remote:
        usage = estimate_answers(classifier.current_model(), [METHODS[name] for name in methods], texts, rows)
        (print if dry_run else log.info)(describe(usage, _llm_of(classifier), meter.budget))


def _spent(usage: Usage, llm: LLMSettings) -> str:
    cost = usage.cost(llm)
    return str(usage) if cost is None else f"{usage}, costing {cost:.4f}"


def _exit_code(meter: Meter) -> int:
    if trouble := meter.trouble():
        log.warning(trouble)
    return INCOMPLETE if trouble else 0


def fit(arguments: Namespace) -> int:
    values = _assignments(arguments)
    llm = values.pop("llm") | ({"spec": arguments.llm} if arguments.llm else {})
    names = ("base_url", "preset", "agent", "k", "budget", "seed", "instruction", "threshold")
    options = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    if arguments.encoder:
        options["encoder"] = None if arguments.encoder == "none" else arguments.encoder
    if arguments.trust_labels or arguments.task == "classify":
        values["trust_labels"] = True
    classifier = RDESClassifier(llm, settings=values, **options)
    settings, llm_settings = classifier.resolved_settings(), _llm_of(classifier)
    check_destination(arguments.out)
    examples = labelled_table(arguments, settings)
    columns = {"text_columns": examples.columns.texts, "label_column": examples.columns.label}
    classifier.set_params(settings=values | columns)
    if arguments.descriptions:
        described = read_examples(
            arguments.descriptions,
            "description",
            "label",
            encoding=arguments.encoding,
            known_labels=set(examples.labels),
        )
        classifier.set_params(descriptions=dict(zip(described.labels, described.texts, strict=True)))
    settings = classifier.resolved_settings()
    if arguments.dry_run:  # otherwise, fitting checks them
        check_labels(examples.texts, examples.labels, trusted=settings.trust_labels)
    if arguments.dry_run or llm_settings.remote:
        usage = estimate_training(
            Pool.of(examples.texts, examples.labels, fold_case=True), settings, llm_settings.context_length
        )
        (print if arguments.dry_run else log.info)(describe(usage, llm_settings, settings.training.budget))
    if arguments.dry_run:
        return 0
    with ProgressBars() as bars:
        classifier.fit(examples.texts, examples.labels, bars)
    classifier.save(arguments.out)
    spent = _spent(classifier.model_.usage, llm_settings)
    log.info(f"Saved {arguments.out}, which holds your examples. Training took {spent}.")
    return 0


def predict(arguments: Namespace) -> int:
    classifier = _load(arguments)
    if arguments.out:
        check_output(arguments.out, arguments)
    with open_texts(arguments, classifier.model_.settings) as table:
        return _predict(classifier, table, arguments)


def _predict(classifier: RDESClassifier, table: TextTable, arguments: Namespace) -> int:
    preview = (texts for _, texts in table.chunks())
    sample = next(preview)
    rows, meter = len(sample) + sum(map(len, preview)), classifier.meter(arguments.budget)
    _announce(classifier, [own_method(classifier.model_)], sample, rows, meter, arguments.dry_run)
    if arguments.dry_run:
        return 0
    statuses: Counter[str] = Counter()
    shortened = 0

    def answered(bars: ProgressBars) -> Iterator[pd.DataFrame]:
        nonlocal shortened
        bars.phase("Classifying", rows)
        for frame, texts in table.chunks():
            answers = classifier.classify(texts, meter, bars).round({"confidence": 4})
            statuses.update(answers["status"])
            shortened += answers.pop("shortened").sum()
            yield add_columns(frame, {name: answers[name].tolist() for name in answers})

    with ProgressBars() as bars:
        write_chunks(answered(bars), arguments.out)
    counts = "".join(f", {status} {count:,}" for status, count in statuses.most_common())
    log.info(f"{rows:,} rows{counts}. They took {_spent(meter.usage, _llm_of(classifier))}.")
    if shortened:
        log.info(f"{shortened:,} prompts had a text cut or a demonstration dropped; see max_text_tokens.")
    return _exit_code(meter)


def select(arguments: Namespace) -> int:
    if not arguments.text.strip():
        raise InputError("The text is empty.")
    classifier = RDESClassifier.load(arguments.model)
    if classifier.preset == "paper":  # its policy asks the LLM between steps
        _announce(classifier, [own_method(classifier.model_)], [arguments.text], 1, classifier.meter(), False)
    (selection,) = classifier.select([arguments.text])
    if arguments.json:
        print(json.dumps(asdict(selection), indent=2, ensure_ascii=False))
        return 0
    for number, shown in enumerate(selection.demonstrations, start=1):
        print(f"{number}. [{one_line(str(shown.label))}] {one_line(shown.text)}")
        print(f"   similarity {shown.similarity:.2f}, label probability {shown.label_probability:.2f}; {shown.reason}")
    if selection.cut or selection.dropped:
        print(f"To fit the context, long texts were cut and {selection.dropped} demonstrations dropped.")
    print(f"\nPrompt:\n{printable(selection.prompt)}")
    return 0


def evaluate(arguments: Namespace) -> int:
    from rdes.report.page import write_page

    classifier = _load(arguments)
    examples = labelled_table(arguments, classifier.model_.settings, known_labels=classifier.model_.index.pool.labels)
    report = report_path(arguments)
    meter, llm = classifier.meter(arguments.budget), _llm_of(classifier)
    model = classifier.current_model()
    _announce(
        classifier, list(verdict.compared(model).values()), examples.texts, len(examples), meter, arguments.dry_run
    )
    if arguments.dry_run:
        return 0
    with ProgressBars() as bars:
        evaluation = verdict.evaluate(model, examples, meter, bars)
    if arguments.report is None:
        make_report_folder(arguments.model)
    write_page(evaluation, report, llm)
    log.info(f"The report, which quotes your texts, is {report}")
    print(json.dumps(evaluation.as_json(llm), indent=2, ensure_ascii=False) if arguments.json else evaluation.text(llm))
    return _exit_code(meter)
