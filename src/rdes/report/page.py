"""The page that `rdes evaluate` writes. It quotes the user's texts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from rdes.evaluation import diagnosis
from rdes.evaluation.run import Run
from rdes.evaluation.scores import calibration, incomplete
from rdes.io.files import write_text
from rdes.io.terminal import one_line
from rdes.llm import LLMSettings
from rdes.report import charts, wording
from rdes.report.document import Banner, Block, Chart, Fold, Heading, Text, as_html
from rdes.report.verdict import HEADLINES, Evaluation
from rdes.report.wording import Table, percent

LABELS_SHOWN = 10
MISTAKES_SHOWN = 25
LONGEST_QUOTE = 20_000


def write_page(evaluation: Evaluation, path: Path, llm_settings: LLMSettings | None = None) -> None:
    blocks = list(_comparison(evaluation, llm_settings))
    if not incomplete(evaluation.own):
        blocks += [*_calibration(evaluation), *_labels(evaluation.own), *_mistakes(evaluation.own)]
    write_text(path, as_html("RDES evaluation", blocks))


def _comparison(evaluation: Evaluation, llm: LLMSettings | None) -> Iterator[Block]:
    own, scores = evaluation.own, evaluation.scores(llm)
    yield Text(f"Inputs: {len(own.rows):,} · model: {own.method}{f' · LLM: {llm.spec}' if llm else ''}", "aside")
    yield Banner(HEADLINES[evaluation.outcome], evaluation.grounds(llm), evaluation.outcome)
    yield from (Text(line, "caution") for line in evaluation.remarks())
    yield wording.score_table(scores, wording.QUALITY)
    yield Fold(
        "What the methods are, and what fitting decided", [wording.glossary(scores), *map(Text, evaluation.notes)]
    )

    yield Heading("Accuracy against LLM calls")
    narrowing = None if incomplete(own) else diagnosis.narrowing(own, evaluation.runs["no-llm"])
    complete = {method: figures for method, figures in scores.items() if not figures["incomplete"]}
    yield Chart(charts.accuracy_against_calls(complete, narrowing), "Each method's accuracy against its LLM calls")
    if narrowing is not None and len(narrowing) > 1:
        yield Text(
            "Bars are 95% intervals. Along the line, a narrower gate leaves more inputs to the prior alone.", "aside"
        )
    yield wording.score_table(scores, wording.EFFORT)
    yield Text(wording.ABOUT_EFFORT, "aside")

    yield Heading("Paired differences")
    yield wording.difference_table((own, run) for run in evaluation.runs.values() if run is not own)
    yield Text(wording.ABOUT_DIFFERENCES, "aside")


def _calibration(evaluation: Evaluation) -> Iterator[Block]:
    yield Heading("Calibration")
    if not evaluation.calibrated:
        yield Text(
            "This model's confidences are not calibrated. Do not read them as chances of being right.", "caution"
        )
    bins = calibration(evaluation.own.rows)
    yield (
        Chart(charts.reliability(bins), "Accuracy against confidence") if len(bins) else Text("No input was answered.")
    )


def _labels(run: Run) -> Iterator[Block]:
    recalls = [[label, f"{n:,}", percent(recall)] for label, n, recall in diagnosis.recall_by_label(run).itertuples()]
    header = ["Label", "Inputs", "Recall"]
    yield Heading("Recall by label, worst first")
    yield Table(header, recalls[:LABELS_SHOWN])
    if others := recalls[LABELS_SHOWN:]:
        yield Fold(f"The other labels ({len(others):,})", [Table(header, others)])
    if len(pairs := diagnosis.confusions(run).head(LABELS_SHOWN)):
        yield Heading("The most confused labels")
        rows = [[label, prediction, f"{n:,}"] for label, prediction, n in pairs.itertuples(index=False)]
        yield Table(["True label", "Taken for", "Inputs"], rows, words=2)


def _mistakes(run: Run) -> Iterator[Block]:
    mistakes = diagnosis.mistakes(run)
    shown = mistakes.head(MISTAKES_SHOWN)
    yield Heading("Mistakes")
    about = f"{len(shown)} of {len(mistakes):,}: first those that the LLM saw, by falling confidence. Click for more."
    yield Text(about if len(shown) else "There were none.", "aside")
    for row in shown.itertuples():
        confidence = [] if pd.isna(row.confidence) else [f"confidence: {percent(row.confidence)}"]
        facts = [
            f"true: {row.label}",
            f"predicted: {row.prediction or 'nothing'}",
            *confidence,
            f"status: {row.status}",
        ]
        yield Fold(one_line(row.text), list(_quotes(row)), facts)


def _quotes(row: Any) -> Iterator[Block]:
    prompt = "Prompt" if row.asked else "Prompt, which was not sent"
    for title, quote in {"Input": row.text, prompt: row.prompt, "Reply": row.reply, "Error": row.error}.items():
        if quote:
            yield Heading(title, 4)
            yield Text(quote if len(quote) <= LONGEST_QUOTE else f"{quote[:LONGEST_QUOTE]}…", "verbatim")
