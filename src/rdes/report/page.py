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
from rdes.report.verdict import Evaluation
from rdes.report.wording import Scores, Table, percent

LABELS_SHOWN = 10
MISTAKES_SHOWN = 25
LONGEST_QUOTE = 20_000


def write_page(evaluation: Evaluation, path: Path, llm: LLMSettings | None = None) -> None:
    own, scores = evaluation.own, evaluation.scores(llm)
    blocks = [*_verdict(evaluation, scores, llm), *_effort(evaluation, scores), *_differences(evaluation)]
    if own.has_labels and not incomplete(own):
        blocks += [*_coverage(own), *_calibration(evaluation), *_labels(own)]
    if not incomplete(own):
        blocks += _mistakes(own)
    write_text(path, as_html("RDES evaluation", blocks))


def _verdict(evaluation: Evaluation, scores: Scores, llm: LLMSettings | None) -> Iterator[Block]:
    own = evaluation.own
    facts = {"Inputs": f"{len(own.rows):,}", "model": own.method, "metric": evaluation.metric, "LLM": llm and llm.spec}
    yield Text(" · ".join(f"{name}: {value}" for name, value in facts.items() if value), "aside")
    yield from (Banner(finding.headline, finding.grounds, finding.outcome) for finding in evaluation.findings(llm))
    yield from (Text(line, "caution") for line in evaluation.remarks(llm))
    yield wording.score_table(scores, wording.QUALITY)
    yield from (Text(line, "aside") for line in wording.about_accuracy(own, None))
    glossary = wording.glossary([*scores, *evaluation.skipped], own.task)
    yield Fold("What the methods are, and what fitting decided", [glossary, *map(Text, evaluation.notes)])


def _effort(evaluation: Evaluation, scores: Scores) -> Iterator[Block]:
    """A classifier saves by making fewer calls. A generator makes one for every input, and saves by shorter prompts."""
    own = evaluation.own
    complete = {method: figures for method, figures in scores.items() if not figures["incomplete"]}
    if own.has_labels:
        yield Heading("Accuracy against LLM calls")
        has_gate = own.task == "classify" and not incomplete(own)
        narrowing = diagnosis.narrowing(own, evaluation.runs["no-llm"]) if has_gate else None
        yield Chart(charts.accuracy_against_calls(complete, narrowing), "Each method's accuracy against its LLM calls")
        if narrowing is not None and len(narrowing) > 1:
            yield Text(
                "Bars are 95% intervals. Along the line, a narrower gate leaves more inputs to the prior alone.",
                "aside",
            )
    else:
        yield Heading("Accuracy against prompt tokens")
        yield Chart(charts.accuracy_against_prompts(complete), "Each method's accuracy against its prompt tokens")
        yield Text("Bars are 95% intervals.", "aside")
    yield wording.score_table(scores, wording.EFFORT)
    yield Text(wording.ABOUT_EFFORT if own.task == "classify" else wording.ABOUT_USAGE, "aside")


def _differences(evaluation: Evaluation) -> Iterator[Block]:
    own = evaluation.own
    yield Heading("Paired differences")
    yield wording.difference_table((own, run) for run in evaluation.runs.values() if run is not own)
    yield Text(wording.ABOUT_DIFFERENCES, "aside")


def _coverage(run: Run) -> Iterator[Block]:
    if len(curve := diagnosis.accuracy_by_coverage(run)):
        yield Heading("Accuracy against coverage")
        yield Chart(charts.accuracy_against_coverage(curve), "Accuracy on the inputs that get a label, by their share")
        yield wording.coverage_table(diagnosis.coverage_steps(run))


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
    if run.task == "classify" and len(pairs := diagnosis.confusions(run).head(LABELS_SHOWN)):
        yield Heading("The most confused labels")
        rows = [[label, prediction, f"{n:,}"] for label, prediction, n in pairs.itertuples(index=False)]
        yield Table(["True label", "Taken for", "Inputs"], rows, words=2)


def _mistakes(run: Run) -> Iterator[Block]:
    mistakes = diagnosis.mistakes(run)
    shown = mistakes.head(MISTAKES_SHOWN)
    yield Heading("Mistakes")
    by = "falling confidence" if run.task == "classify" else "rising score"
    order = f"first those that the LLM saw, by {by}" if run.has_labels else "the lowest scores first"
    about = f"{len(shown)} of {len(mistakes):,}: {order}. Click for more."
    yield Text(about if len(shown) else "There were none.", "aside")
    for row in shown.itertuples():
        facts = [f"true: {one_line(row.label)}", f"predicted: {one_line(row.prediction or 'nothing')}"]
        if run.task != "classify":
            facts.append(f"score: {row.correct:.2f}")
        elif not pd.isna(row.confidence):
            facts.append(f"confidence: {percent(row.confidence)}")
        yield Fold(one_line(row.text), list(_quotes(row, run)), [*facts, f"status: {row.status}"])


def _quotes(row: Any, run: Run) -> Iterator[Block]:
    outputs = {} if run.has_labels else {"True output": row.label, "Predicted output": row.prediction}
    prompt = "Prompt" if row.asked else "Prompt, which was not sent"
    quotes = {"Input": row.text, **outputs, prompt: row.prompt, "Reply": row.reply, "Error": row.error}
    for title, quote in quotes.items():
        if quote:
            yield Heading(title, 4)
            yield Text(quote if len(quote) <= LONGEST_QUOTE else f"{quote[:LONGEST_QUOTE]}…", "verbatim")
