"""Scores as people read them: the figures, tables and warnings that the terminal and the reports share."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from rdes.evaluation.run import Run
from rdes.evaluation.scores import FEWEST_INPUTS, Difference, incomplete, paired
from rdes.io.terminal import printable
from rdes.llm import LLMSettings, Usage

Scores = Mapping[str, Mapping[str, Any]]
"""What `summarise` gives, by method."""

BLANK = "–"
SAME = "same model"
WIDTH = 100
MEANINGS = {
    "rdes": "a cheap classifier's answer, with the LLM's help where it is unsure",
    "rdes-untrained": "the answer of rdes with the nearest examples in place of a policy",
    "no-llm": "a cheap classifier's answer, without the LLM",
    "top-k": "the LLM's answer after the nearest examples",
    "top-k-hybrid": "the LLM's answer after the nearest examples, by meaning and wording",
    "nearest-label": "the label of the nearest example by wording, without the LLM",
    "rdes-b": "the LLM's answer after examples that Q-learning chose",
    "rdes-c": "the answer of rdes-b after a chain of thought",
    "rdes-ppo": "the LLM's answer after examples that PPO chose",
    "rdes-b-last": "the answer of rdes-b with the last policy of its training, whatever its held-out score",
    "rdes-ppo-last": "the answer of rdes-ppo with the last policy of its training, whatever its held-out score",
    "zs": "the LLM's answer without examples",
    "kp": "the LLM's answer after it has written what it knows",
    "l2m": "the LLM's answer after simpler questions of its own",
    "cot": "the LLM's answer after a chain of thought",
    "sf": "the LLM's answer, which it criticises and revises",
    "fs": "the LLM's answer after random examples",
    "fsc": "the LLM's answer after random examples with explanations",
    "aes": "the LLM's answer after one set of examples that conservative Q-learning chose",
    "rds": "the LLM's answer after one set of good and varied examples",
    "ada": "the LLM's answer after the nearest of the examples that it was unsure of",
}
MEANINGS_FOR_GENERATION = MEANINGS | {
    "rdes": "the LLM's answer after examples that the learned policy chose",
    "rdes-untrained": "the LLM's answer after examples that the shipped policy chose",
    "no-llm": "the nearest example's output",
    "coverage": "the LLM's answer after examples that a fixed rule chose to cover the likely output",
}


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1
    """How many of the first columns hold words. The others hold figures, and align to the right."""
    marks: Mapping[tuple[int, int], Literal["best", "second"]] = field(default_factory=dict)
    """By row and column."""

    def aligned(self) -> list[list[str]]:
        """The header and the rows, with each cell padded to its column's width."""
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return [
            [cell.ljust(widths[i]) if i < self.words else cell.rjust(widths[i]) for i, cell in enumerate(line)]
            for line in lines
        ]

    def transposed(self, corner: str) -> Table:
        """With a column for each row. `corner` heads the new first column, and the other headings can wrap."""
        header = [corner, *(", ".join(row[: self.words]).replace("_", " ") for row in self.rows)]
        columns = list(zip(self.header, *self.rows, strict=True))[self.words :]
        return Table(header, columns, marks={(j - self.words, i + 1): mark for (i, j), mark in self.marks.items()})


def wrapped(paragraph: str, bullet: str = "") -> str:
    """For a terminal."""
    text, indent = printable(paragraph), " " * len(bullet)
    return textwrap.fill(text, WIDTH, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False)


def percent(share: float | None) -> str:
    return BLANK if share is None else f"{share:.1%}"


def decimal(score: float | None) -> str:
    return BLANK if score is None else f"{score:.3f}"


def points(difference: float) -> str:
    return f"{100 * difference:+.1f}"


def spent(usage: Usage, llm: LLMSettings | None) -> str:
    """Calls and tokens, with their cost if the LLM has prices."""
    cost = usage.cost(llm) if llm else None
    return str(usage) if cost is None else f"{usage}, costing {cost:.4f}"


def thousandfold(scores: Mapping[str, Any], *names: str, digits: int = 0) -> str:
    """The sum of the named totals, for a thousand inputs."""
    totals = [scores[name] for name in names]
    return BLANK if None in totals else f"{1000 * sum(totals) / scores['n']:,.{digits}f}"


COLUMNS: dict[str, Callable[[Mapping[str, Any]], str]] = {
    "Accuracy": lambda s: percent(s["accuracy"]),
    "95% interval": lambda s: f"{100 * s['ci_low']:.1f}–{100 * s['ci_high']:.1f}",
    "Micro-F1": lambda s: decimal(s.get("micro_f1")),
    "Macro-F1": lambda s: decimal(s["macro_f1"]),
    "All labels right": lambda s: percent(s.get("exact_match")),
    "Scope AUROC": lambda s: decimal(s.get("in_scope_auroc")),
    "Right in scope": lambda s: percent(s.get("in_scope_accuracy")),
    "Rejected out of scope": lambda s: percent(s.get("out_of_scope_recall")),
    "Without pool overlap": lambda s: percent(s["accuracy_without_overlap"]) if s["overlapping"] else BLANK,
    "Answer": lambda s: s["answer"] or BLANK,
    "Invalid replies": lambda s: percent(s["invalid"]),
    "Calibration error": lambda s: percent(s["calibration_error"]),
    "Prompt": lambda s: s.get("prompting") or BLANK,
    "Real choice": lambda s: percent(s["real_choice"]),
    "LLM asked": lambda s: percent(s["asked"]),
    "True label on offer": lambda s: percent(s["shortlist_recall"]),
    "Texts cut": lambda s: percent(s["cut"]),
    "Calls/1,000": lambda s: thousandfold(s, "llm_calls"),
    "Tokens/1,000": lambda s: thousandfold(s, "prompt_tokens", "completion_tokens"),
    "Cost/1,000": lambda s: thousandfold(s, "cost", digits=4),
    "Seconds": lambda s: f"{s['seconds']:,.1f}",
    "Training calls": lambda s: f"{s['train_calls']:,}" if s.get("train_calls") else BLANK,
}
QUALITY = (
    *("Accuracy", "95% interval", "Micro-F1", "Macro-F1", "All labels right"),
    *("Scope AUROC", "Right in scope", "Rejected out of scope"),
    *("Without pool overlap", "Invalid replies", "Calibration error"),
)
EFFORT = tuple(name for name in COLUMNS if name not in QUALITY)
BRIEF = ("Accuracy", "95% interval", "Micro-F1", "Macro-F1", "Scope AUROC", "Calls/1,000", "Tokens/1,000", "Cost/1,000")
BRIEF_FOR_GENERATION = tuple("Invalid replies" if name == "Macro-F1" else name for name in BRIEF)
ABOUT_USAGE = (
    "Calls, tokens and cost are per 1,000 inputs, and count replies from the cache too; seconds are for the whole "
    "run, with the time that those first took."
)
ABOUT_EFFORT = f"The LLM has a real choice where the prompt offers two labels or more. {ABOUT_USAGE}"
ABOUT_DIFFERENCES = (
    "In points of accuracy on the same inputs, with McNemar's exact test, or a permutation test where the metric "
    "gives partial credit. Beyond noise means p < 0.05; intervals and tests are not corrected for multiple comparisons."
)


def score_table(scores: Scores, columns: Sequence[str]) -> Table:
    """Leaves out the columns that apply to no method, and the figures of incomplete runs."""
    shown = [name for name in columns if any(COLUMNS[name](own) != BLANK for own in scores.values())]
    withheld = ["incomplete", *[BLANK] * (len(shown) - 1)]
    rows = [
        [method, *(withheld if own["incomplete"] else (COLUMNS[name](own) for name in shown))]
        for method, own in scores.items()
    ]
    return Table(["Method", *shown], rows)


def coverage_table(steps: pd.DataFrame) -> Table:
    rows = [[f"{step.threshold:.3f}", percent(step.coverage), percent(step.accuracy)] for step in steps.itertuples()]
    return Table(["Threshold", "Inputs labelled", "Accuracy on those"], rows, words=0)


def direction(difference: Difference) -> str:
    return "within noise" if not difference.beyond_noise else "better" if difference.difference > 0 else "worse"


def signed(difference: Difference | None) -> str:
    """In points, with an arrow if it is beyond noise."""
    if difference is None:
        return BLANK
    if difference.identical:
        return SAME
    return {"better": "↑ ", "worse": "↓ "}.get(direction(difference), "") + points(difference.difference)


def difference_table(run: Run, baselines: Iterable[Run]) -> Table:
    rows = []
    for baseline in baselines:
        gap = paired(run, baseline)
        cells = [
            f"{direction(gap)}, beyond noise" if gap.beyond_noise else direction(gap),
            points(gap.difference),
            f"{points(gap.ci_low)} to {points(gap.ci_high)}",
            f"{gap.wins:,} / {gap.losses:,}",
            f"{gap.p_value:.3f}" if gap.p_value >= 0.001 else "<0.001",
        ]
        if incomplete(run) or incomplete(baseline):
            cells = ["incomplete", *[BLANK] * 4]
        elif gap.identical:
            cells = [SAME, *[BLANK] * 4]
        rows.append([baseline.method, *cells])
    return Table(["Against", "Reading", "Difference", "95% interval", "Won / lost", "p"], rows, words=2)


def meanings(task: str) -> dict[str, str]:
    """What each method gives as its answer."""
    return MEANINGS_FOR_GENERATION if task == "generate" else MEANINGS


def glossary(methods: Iterable[str], task: str = "classify") -> Table:
    known = meanings(task)
    return Table(["Method", "It gives"], [[name, known[name]] for name in methods if name in known], words=2)


def about_accuracy(run: Run, metric: str | None) -> list[str]:
    """What accuracy means here, unless it is plainly the share of right labels."""
    if run.task == "multilabel":
        return ["Accuracy is the mean F1 between an input's predicted labels and its true ones."]
    if run.out_of_scope is not None:
        return ["An input that is out of scope counts as right if it is rejected."]
    return [f"Accuracy is the mean of the metric {metric}."] if metric else []


def about_headline(run: Run, metric: str | None) -> list[str]:
    """The same, but only where accuracy is not simply the share of right answers."""
    has_partial_credit = not run.rows.correct.isin((0, 1)).all()
    return about_accuracy(run, metric if has_partial_credit else None)


def about_overlap(scores: Mapping[str, Any]) -> list[str]:
    """Inputs that nearly repeat an example flatter a model."""
    if not scores["overlapping"]:
        return []
    rest = scores["accuracy_without_overlap"]
    remedy = "Evaluate on new texts." if rest is None else f"On the others, accuracy is {percent(rest)}."
    return [f"The model's examples nearly repeat {scores['overlapping']:,} of the {scores['n']:,} inputs. {remedy}"]


def cautions(scores: Scores) -> list[str]:
    """What a reader must know before trusting these scores, which are all on the same inputs."""
    lines = []
    for method, own in scores.items():
        troubles = {"the budget ran out for": own["over_budget"], "there was an error on": own["errors"]}
        if trouble := ", and ".join(f"{what} {count:,}" for what, count in troubles.items() if count):
            opening = f"The figures of {method} are incomplete" if own["incomplete"] else f"In the figures of {method}"
            lines.append(f"{opening}: {trouble} of the {own['n']:,} inputs.")
    if (n := min((own["n"] for own in scores.values()), default=FEWEST_INPUTS)) < FEWEST_INPUTS:
        lines.append(f"This sample is too small to support a claim: n = {n}, where {FEWEST_INPUTS} is the least.")
    return lines
