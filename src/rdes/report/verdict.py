"""Is the LLM worth its cost? A model against itself without the LLM, and against its controls."""

import textwrap
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from rdes.estimators.methods import own_method
from rdes.estimators.model import Model
from rdes.evaluation.diagnosis import at_threshold, recall_by_label
from rdes.evaluation.run import Run, run_method
from rdes.evaluation.scores import Difference, incomplete, paired, summarise
from rdes.io.labelled import LabelledTexts
from rdes.llm import LLMSettings, Meter
from rdes.progress import SILENT, Observer
from rdes.report.wording import BRIEF, cautions, percent, points, score_table, thousandfold

WIDTH = 100
HEADLINES = {
    "helps": "The LLM helps.",
    "hurts": "The LLM makes this model worse.",
    "within_noise": "These inputs do not show that the LLM helps.",
    "not_asked": "This model did not ask the LLM.",
    "incomplete": "No verdict: the evaluation is incomplete.",
}


@dataclass(frozen=True)
class Evaluation:
    runs: dict[str, Run]
    """By shown name, the model's own method first."""
    calibrated: bool = False
    threshold: float | None = None
    notes: tuple[str, ...] = ()
    """What fitting decided."""
    unknown_labels: int = 0
    """Inputs whose true label the pool lacks."""

    @property
    def own(self) -> Run:
        return next(iter(self.runs.values()))

    @cached_property
    def gap(self) -> Difference:
        """What the LLM adds."""
        return paired(self.own, self.runs["no-llm"])

    @property
    def outcome(self) -> str:
        """A key of `HEADLINES`."""
        if incomplete(self.own):
            return "incomplete"
        if not self.own.usage.llm_calls:
            return "not_asked"
        return "within_noise" if not self.gap.beyond_noise else "helps" if self.gap.difference > 0 else "hurts"

    def scores(self, llm: LLMSettings | None = None) -> dict[str, dict[str, Any]]:
        return {name: summarise(run, llm) for name, run in self.runs.items()}

    def grounds(self, llm: LLMSettings | None = None) -> str:
        """The figures behind the headline."""
        own, gap = summarise(self.own, llm), self.gap
        without = percent(self.runs["no-llm"].rows.correct.mean())
        if self.outcome == "incomplete":
            remedy = "Raise the budget or give fewer inputs" if own["over_budget"] else "Fix the errors and run again"
            return f"Accuracy is {without} without the LLM, and unknown with it. {remedy}."
        if self.outcome == "not_asked":
            return (
                f"Accuracy is {without}, the same as without the LLM, and a thousand inputs take 0 calls and 0 tokens."
            )
        price = "" if own["cost"] is None else f", and cost {thousandfold(own, 'cost', digits=4)}"
        return (
            f"Accuracy is {percent(own['accuracy'])} with the LLM and {without} without. "
            f"The gap of {points(gap.difference)} points (95% interval {points(gap.ci_low)} to {points(gap.ci_high)}) "
            f"is {'beyond' if gap.beyond_noise else 'within'} noise. "
            f"A thousand inputs take {thousandfold(own, 'llm_calls')} LLM calls and "
            f"{thousandfold(own, 'prompt_tokens', 'completion_tokens')} tokens{price}."
        )

    def verdict(self, llm: LLMSettings | None = None) -> str:
        return f"{HEADLINES[self.outcome]} {self.grounds(llm)}"

    def remarks(self) -> list[str]:
        """What qualifies the verdict."""
        scores = self.scores()
        own, lines = scores[self.own.method], cautions(scores)
        if self.unknown_labels:
            lines.append(f"Inputs with a label that the model lacks count as wrong: {self.unknown_labels:,} here.")
        if own["incomplete"]:
            return lines
        if own["overlapping"]:
            rest = own["accuracy_without_overlap"]
            lines.append(
                f"The model's examples nearly repeat {own['overlapping']:,} of the {own['n']:,} inputs. "
                + ("Evaluate on new texts." if rest is None else f"On the others, accuracy is {percent(rest)}.")
            )
        for name, run in self.runs.items():
            lead = paired(run, self.own)
            if name != "no-llm" and not incomplete(run) and lead.beyond_noise and lead.difference > 0:
                lines.append(f"The control {name} beats this model beyond noise: {points(lead.difference)} points.")
        if self.threshold is not None:
            kept = at_threshold(self.own, self.threshold)
            lines.append(
                f"At its threshold of {self.threshold:g} the model answers {percent(kept['coverage'])} of the inputs"
                + ("." if kept["accuracy"] is None else f", with accuracy {percent(kept['accuracy'])}.")
                + " The other figures are without abstaining."
            )
        return lines

    def as_json(self, llm_settings: LLMSettings | None = None) -> dict[str, Any]:
        """What rests on an incomplete run is None, apart from its own entry in `methods`, which is marked."""
        whole = not incomplete(self.own)
        return {
            "methods": self.scores(llm_settings),
            "verdict": self.verdict(llm_settings),
            "outcome": self.outcome,
            "remarks": self.remarks(),
            "differences": {
                name: asdict(paired(self.own, run)) if whole and not incomplete(run) else None
                for name, run in self.runs.items()
                if run is not self.own
            },
            "calibrated": self.calibrated,
            "at_threshold": at_threshold(self.own, self.threshold) if whole and self.threshold is not None else None,
            "recall_by_label": recall_by_label(self.own).to_dict("index") if whole else None,
        }

    def text(self, llm_settings: LLMSettings | None = None) -> str:
        """For a terminal. It holds no text and no label of the user's."""
        table = "\n".join("  ".join(line) for line in score_table(self.scores(llm_settings), BRIEF).aligned())
        paragraphs = [*self.remarks(), self.verdict(llm_settings)]
        return "\n\n".join([table, *(textwrap.fill(part, WIDTH, break_on_hyphens=False) for part in paragraphs)])


def compared(model: Model) -> dict[str, str]:
    """The methods that `evaluate` runs, in order: each one's shown name, and its key in `METHODS`."""
    default = model.settings.preset == "default"
    names = [own_method(model), "no-llm", *(["rdes-untrained"] if default and model.policy is not None else [])]
    return {name: name for name in names} | {"top-k": "top-k-hybrid" if default else "top-k"}


def evaluate(model: Model, examples: LabelledTexts, meter: Meter, observer: Observer = SILENT) -> Evaluation:
    """The model's own method goes first, so that a short budget costs the controls and not the verdict."""
    known = set(model.index.pool.labels)
    examples = examples.spelt_as(model.index.pool.labels)
    runs = {
        name: replace(run_method(model, key, examples, meter, observer), method=name)
        for name, key in compared(model).items()
    }
    unknown = sum(label not in known for label in examples.labels)
    return Evaluation(runs, model.calibrated, model.settings.threshold, model.notes, unknown)
