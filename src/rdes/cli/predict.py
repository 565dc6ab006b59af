"""`rdes predict`: add a model's answers to the rows of a table."""

import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from functools import partial

import pandas as pd

from rdes.cli.costs import announce, exit_code
from rdes.cli.options import llm_of, load
from rdes.cli.tables import TextTable, check_output, open_texts
from rdes.estimators.answer_table import answer_table
from rdes.estimators.estimate import estimate_answers
from rdes.estimators.loading import AnyEstimator
from rdes.io.output import add_columns, write_chunks
from rdes.progress import ProgressBars
from rdes.report.wording import spent

log = logging.getLogger("rdes")


def run(arguments: Namespace) -> int:
    estimator = load(arguments)
    if arguments.precision is not None:
        estimator.current_model().operating_point(arguments.precision)  # refuses one that is out of reach
        log.info(estimator.current_model().about_precision)
    if arguments.out:
        check_output(arguments.out, arguments)
    with open_texts(arguments, estimator.model_.settings) as table:
        return _predict(estimator, table, arguments)


def _predict(estimator: AnyEstimator, table: TextTable, arguments: Namespace) -> int:
    preview = (texts for _, texts in table.chunks())
    sample = next(preview)
    rows, meter = len(sample) + sum(map(len, preview)), estimator.meter(arguments.budget)
    model, llm = estimator.current_model(asking=not arguments.dry_run), llm_of(estimator)
    estimate = partial(estimate_answers, [model], sample, rows) if model.decider.asks else None
    announce(estimate, llm, meter.budget, arguments.dry_run)
    if arguments.dry_run:
        return 0
    statuses: Counter[str] = Counter()
    shortened = 0

    def answered(bars: ProgressBars) -> Iterator[pd.DataFrame]:
        nonlocal shortened
        bars.phase("Predicting", rows)
        for frame, texts in table.chunks():
            answers = answer_table(estimator, texts, meter, bars)
            statuses.update(answers["status"])
            shortened += answers.pop("shortened").sum()
            yield add_columns(frame, {name: answers[name].tolist() for name in answers})

    with ProgressBars() as bars:
        write_chunks(answered(bars), arguments.out)
    counts = "".join(f", {status} {count:,}" for status, count in statuses.most_common())
    log.info(f"{rows:,} rows{counts}. They took {spent(meter.usage, llm)}.")
    if shortened:
        log.info(f"{shortened:,} prompts had a text cut or a demonstration dropped; see max_text_tokens.")
    return exit_code(meter)
