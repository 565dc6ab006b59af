"""The pipeline's report. Its files are committed and logged, so they hold no text of the data, path or host."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from rdes.estimators.model import TrainingRecord
from rdes.evaluation import results
from rdes.evaluation.comparisons import Comparison, Findings, compare, is_variant
from rdes.evaluation.experiment import Experiment, grouped, merged, methods_of, trainings
from rdes.io.files import atomic, write_json, write_text
from rdes.io.output import write_chunks
from rdes.report import charts, wording
from rdes.report.document import Block, Chart, Heading, Text, as_html, as_latex, as_markdown
from rdes.report.overview import ABOUT_ARROWS, IN_TASK, overview
from rdes.report.studies import studies
from rdes.report.wording import BLANK, Table

TITLE = "RDES results"


def write_report(
    experiments: Sequence[Experiment], audits: dict[str, dict[str, Any]], folder: Path, origin: str | None = None
) -> None:
    """The main run comes before the studies in `experiments`. `audits` are by dataset. `origin` names the commit."""
    experiments = merged(experiments)
    main, findings = [e for e in experiments if e.study is None], compare(experiments)
    summary = [*overview(main, findings), *studies(experiments, findings)]
    blocks = [Text(origin, "aside"), *summary] if origin else list(summary)
    for dataset, own in grouped(main, lambda e: e.conditions.dataset).items():
        blocks += [Heading(dataset), *(block for e in own for block in _experiment(e, findings)), *_training(own)]
        blocks += _audit(audits.get(dataset, {}))
    for task, own in grouped(experiments, lambda e: e.task).items():
        if (glossary := wording.glossary(methods_of(own), task)).rows:
            blocks += [Heading(f"The methods{IN_TASK[task]}"), glossary]
    write_chunks([results.result_rows(experiments, findings)], folder / "results.csv")
    write_chunks([results.curve_rows(experiments)], folder / "curves.csv")
    write_json(folder / "metrics.json", results.metrics(main))
    write_text(folder / "tables.tex", as_latex(summary))
    write_text(folder / "report.md", as_markdown(TITLE, [Text("The charts are in report.html."), *blocks]))
    write_text(folder / "report.html", as_html(TITLE, blocks))
    with atomic(folder / "figures") as draft:
        draft.mkdir()
        for chart in summary:
            if isinstance(chart, Chart):
                write_text(draft / f"{chart.file}.svg", chart.svg)


def _experiment(e: Experiment, findings: Findings) -> Iterator[Block]:
    _, split, llm, k, *_ = e.conditions
    yield Heading(f"{split} split · {llm} · k = {k} · seed {e.seed} · n = {len(e.runs[0].rows):,}", 3)
    yield from (Text(line, "aside") for line in wording.about_accuracy(e.runs[0], e.metric))
    yield from (Text(line, "caution") for line in wording.cautions(e.scores))
    if complete := {method: own for method, own in e.scores.items() if not own["incomplete"]}:
        yield Chart(charts.accuracy_intervals(complete), "Each method's accuracy, with its 95% interval")
    yield wording.score_table(e.scores, wording.QUALITY)
    variants = [method for method in e.by_method if is_variant(method)]
    if variants and (rivals := [method for method in e.by_method if method not in variants]):
        yield Heading("The lead of RDES", 4)
        rows = [
            [rival, *(wording.signed(findings.get(Comparison(e.conditions, own, rival))) for own in variants)]
            for rival in rivals
        ]
        yield Table(["Over", *variants], rows)
        yield Text(ABOUT_ARROWS, "aside")
    yield Heading("The LLM's part, and its cost", 4)
    yield wording.score_table(e.scores, wording.EFFORT)
    yield Text(wording.ABOUT_EFFORT if e.task == "classify" else wording.ABOUT_USAGE, "aside")


def _training(experiments: Sequence[Experiment]) -> Iterator[Block]:
    if any(e.training for e in experiments):
        yield Heading("Training", 3)
    for e in trainings(experiments):
        for learner, training in e.training.items():
            yield Heading(f"{learner} · {e.conditions.llm}", 4)
            yield Text(" ".join([f"LLM calls: {training.usage.llm_calls:,}.", *_progress(training), *training.notes]))
            if training.curve:
                yield Chart(charts.learning(training.curve), f"Reward, diversity and λ while {learner} trained")


def _progress(training: TrainingRecord) -> Iterator[str]:
    """The curve in words, for readers without the chart."""
    curve = training.curve
    if not (updates := [point for point in curve if "reward" in point]):
        yield "There is no reward curve."
        return
    yield f"Episodes: {curve[-1]['episode']:,.0f}."
    quarter = max(1, len(updates) // 4)
    for name, key in (("Mean reward", "reward"), ("Its accuracy term", "accuracy_reward")):
        if key in updates[0]:
            first, last = (fmean(point[key] for point in part) for part in (updates[:quarter], updates[-quarter:]))
            yield f"{name}: {first:.3f} in the first quarter, {last:.3f} in the last."
    if checks := [f"{point['validation_reward']:.3f}" for point in curve if "validation_reward" in point]:
        yield f"On validation inputs, from the untrained policy on: {', '.join(checks)}."


def _audit(audit: dict[str, dict[str, int]]) -> Iterator[Block]:
    if counts := dict.fromkeys(name for split in audit.values() for name in split):
        yield Heading("Audit of the data", 3)
        rows = [
            [
                name.replace("_", " ").capitalize(),
                *(f"{own[name]:,}" if name in own else BLANK for own in audit.values()),
            ]
            for name in counts
        ]
        yield Table(["Count", *audit], rows)
