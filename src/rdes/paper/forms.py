"""The form that outputs take in a prompt for generation. Prompts for classification pass through unchanged."""

from dataclasses import replace

from rdes.kinds.base import Kind
from rdes.kinds.generate import Generation
from rdes.prompts.layouts import Templates
from rdes.prompts.prompt import Prompt
from rdes.prompts.text import escape_control_tokens
from rdes.settings import INSTRUCTIONS

WITHOUT_EXAMPLES = "Write the output for the input."
NUMBER_ALONE = "The output is the final number alone."
SAMPLE = 100
"""The typical output has the median length among about this many."""


def wants_number(kind: Kind) -> bool:
    """Whether only an output's final number counts."""
    return isinstance(kind, Generation) and kind.metric.name == "number"


def answer_in(output: str, kind: Kind) -> str:
    """One spelling for all the outputs that the metric takes for the same answer."""
    return (kind.metric.canonical(output) or output) if isinstance(kind, Generation) else output


def with_final_answers(prompt: Prompt, kind: Kind) -> Prompt:
    """Where only the final number counts, the demonstrations show nothing else."""
    if not wants_number(kind):
        return prompt
    return replace(prompt, shots=tuple(shot._replace(output=answer_in(shot.output, kind)) for shot in prompt.shots))


def with_form(prompt: Prompt, kind: Kind) -> Prompt:
    """Without demonstrations, a prompt has to say what an output looks like."""
    if prompt.shots or not isinstance(kind, Generation):
        return prompt
    if isinstance(prompt.layout, Templates):  # a user's template need not have a place for the instruction
        return prompt.with_notes(_form(kind))
    task = WITHOUT_EXAMPLES if prompt.instruction == INSTRUCTIONS["generate"] else prompt.instruction
    return replace(prompt, instruction=f"{task} {_form(kind)}")


def _form(kind: Generation) -> str:
    if wants_number(kind):
        return NUMBER_ALONE
    outputs = kind.pool.labels
    by_length = sorted(outputs[:: max(1, len(outputs) // SAMPLE)], key=len)
    typical = by_length[len(by_length) // 2]
    form = "is JSON, in the form" if kind.expects_json else "has the form"
    return f"The output {form} of this one, which is for another input:\n{escape_control_tokens(typical)}"
