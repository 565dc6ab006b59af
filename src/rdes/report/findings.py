"""The questions that an evaluation answers, each by comparing a model's run with one control's."""

from dataclasses import dataclass
from typing import Literal

from rdes.evaluation.run import Run
from rdes.evaluation.scores import Difference, incomplete, paired, summarise
from rdes.llm import LLMSettings
from rdes.report.wording import percent, points, thousandfold

Outcome = Literal["helps", "hurts", "within_noise", "not_asked", "incomplete"]

ABOUT_LLM = {
    "helps": "The LLM helps.",
    "hurts": "The LLM makes this model worse.",
    "within_noise": "These inputs do not show that the LLM helps.",
    "not_asked": "This model did not ask the LLM.",
    "incomplete": "No verdict: the evaluation is incomplete.",
}
ABOUT_DEMONSTRATIONS = {
    "helps": "The learned demonstrations beat the nearest ones.",
    "hurts": "The learned demonstrations are worse than the nearest ones.",
    "within_noise": "These inputs do not show that the learned demonstrations beat the nearest ones.",
    "incomplete": "No verdict on the demonstrations: the run of top-k is incomplete.",
}


@dataclass(frozen=True)
class Finding:
    control: str
    outcome: Outcome
    headline: str
    grounds: str
    """The figures behind the headline."""

    def __str__(self) -> str:
        return f"{self.headline} {self.grounds}"


def about_llm(own: Run, no_llm: Run, llm: LLMSettings | None = None) -> Finding:
    """Is the LLM worth its cost?"""
    scores, gap, without = summarise(own, llm), paired(own, no_llm), _accuracy(no_llm)
    outcome: Outcome
    if incomplete(own):
        outcome, grounds = "incomplete", f"Accuracy is {without} without the LLM, and unknown with it. {_remedy(own)}"
    elif not own.usage.llm_calls:
        outcome = "not_asked"
        grounds = (
            f"Accuracy is {without}, the same as without the LLM, and a thousand inputs take 0 calls and 0 tokens."
        )
    else:
        price = "" if scores["cost"] is None else f", and cost {thousandfold(scores, 'cost', digits=4)}"
        outcome = _outcome(gap)
        grounds = (
            f"Accuracy is {_accuracy(own)} with the LLM and {without} without. {_gap(gap)} "
            f"A thousand inputs take {thousandfold(scores, 'llm_calls')} LLM calls and "
            f"{thousandfold(scores, 'prompt_tokens', 'completion_tokens')} tokens{price}."
        )
    return Finding(no_llm.method, outcome, ABOUT_LLM[outcome], grounds)


def about_demonstrations(own: Run, top_k: Run) -> Finding:
    """Do the learned demonstrations beat the nearest ones, and with how long a prompt? `own` is a whole run."""
    outcome: Outcome
    if incomplete(top_k):
        outcome, grounds = "incomplete", _remedy(top_k)
    else:
        gap = paired(own, top_k)
        ours, theirs = (f"{run.usage.prompt_tokens / len(run.rows):,.0f}" for run in (own, top_k))
        outcome = _outcome(gap)
        grounds = (
            f"Accuracy is {_accuracy(own)} from {ours} prompt tokens an input, and with top-k "
            f"{_accuracy(top_k)} from {theirs}. {_gap(gap)}"
        )
    return Finding(top_k.method, outcome, ABOUT_DEMONSTRATIONS[outcome], grounds)


def _outcome(gap: Difference) -> Outcome:
    return "within_noise" if not gap.beyond_noise else "helps" if gap.difference > 0 else "hurts"


def _accuracy(run: Run) -> str:
    return percent(run.rows.correct.mean())


def _gap(gap: Difference) -> str:
    return (
        f"The gap of {points(gap.difference)} points (95% interval {points(gap.ci_low)} to {points(gap.ci_high)}) "
        f"is {'beyond' if gap.beyond_noise else 'within'} noise."
    )


def _remedy(run: Run) -> str:
    over_budget = (run.rows.status == "over_budget").any()
    return "Raise the budget or give fewer inputs." if over_budget else "Fix the errors and run again."
