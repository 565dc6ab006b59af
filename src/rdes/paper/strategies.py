"""The paper's prompting strategies. Most have the LLM write something before it answers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import mode

import numpy as np

from rdes.kinds.base import Kind, Reading
from rdes.kinds.classify import read_choice
from rdes.kinds.generate import Generation
from rdes.llm import ChoiceRequest
from rdes.llm.label_parsing import without_reasoning
from rdes.paper.dialogues import Dialogue, after_notes, as_note, aside, chains, in_rounds, with_account, within_room
from rdes.paper.forms import answer_in, with_final_answers, with_form
from rdes.prompts.prompt import Prompt
from rdes.prompts.text import as_line
from rdes.selectors.base import SelectionContext

THOUGHT = "Reasoning: The last text is about"
STEP_BY_STEP = "Reasoning: Let's think step by step."
_LIST_MARK = re.compile(r"^\s*(?:\d+[.)]|[-*•])\s*")

Merge = Callable[[list[np.ndarray]], np.ndarray]
"""From the label probabilities of several answers to those of one."""


def _nouns(prompt: Prompt) -> tuple[str, str]:
    """What the prompt calls its input and its output."""
    return ("text", "label") if prompt.labels else ("input", "output")


def _answer(prompt: Prompt, kind: Kind) -> Dialogue:
    (reply,) = yield [kind.request(prompt)]
    return kind.read(prompt, reply)


def _answer_after_each(
    prompt: Prompt, notes: Sequence[str], kind: Kind, merge: Merge, *, all_scores: bool = False
) -> Dialogue:
    """One answer after each note, of which one may be empty. Labels are merged, and written outputs vote.

    `all_scores` asks for the exact scores of the losing labels too.
    """
    prompts = [within_room(after_notes(prompt, [note]), kind) if note else prompt for note in notes]
    requests = [kind.request(noted) for noted in prompts]
    if all_scores:
        requests = [replace(asked, exact=True) if isinstance(asked, ChoiceRequest) else asked for asked in requests]
    replies = yield requests
    readings = list(map(kind.read, prompts, replies, strict=True))
    account = "\n\n".join(f"{note}\n{reply.text}".strip() for note, reply in zip(notes, replies, strict=True))
    if distributions := [reading.probabilities for reading in readings if reading.probabilities is not None]:
        probabilities = merge(distributions)
        label = kind.pool.labels[prompt.labels[probabilities.argmax()]]
        return Reading(label, probabilities, account, scored=any(reading.scored for reading in readings))
    outputs = [reading.output for reading in readings if reading.output is not None]
    return Reading(_winner(outputs, kind), reply=account)


def _winner(outputs: Sequence[str], kind: Kind) -> str | None:
    """The first output that gives the commonest answer."""
    answers = [answer_in(output, kind) for output in outputs]
    return outputs[answers.index(mode(answers))] if outputs else None


def answers_only(prompts: Sequence[Prompt], context: SelectionContext) -> list[Reading]:
    """One request for each prompt, in which no demonstration shows the way to its final number."""
    return context.ask([with_form(with_final_answers(prompt, context.kind), context.kind) for prompt in prompts])


@in_rounds
def chain_of_thought(prompt: Prompt, context: SelectionContext) -> Dialogue:
    """Σ p(r | x, E) p(y | x, E, r), the paper's Eq. 6, as a mean over sampled chains r."""
    kind, settings = context.kind, context.settings
    if isinstance(kind, Generation):
        request = aside(prompt, STEP_BY_STEP, settings)
        request = replace(request, max_tokens=max(request.max_tokens, kind.max_tokens))
    else:
        request = aside(prompt.with_notes("Before you give the label, reason briefly."), THOUGHT, settings)
    thoughts = yield chains(request, settings)
    notes = [as_note(request.cue, thought) for thought in thoughts if not thought.error]
    return (yield from _answer_after_each(prompt, notes, kind, _mean, all_scores=len(notes) > 1))


def _mean(distributions: list[np.ndarray]) -> np.ndarray:
    return np.mean(distributions, axis=0)


@in_rounds
def generated_knowledge(prompt: Prompt, context: SelectionContext) -> Dialogue:
    """Liu et al. 2022: answer once with each generated statement and once with none. The surest answer counts."""
    cue, (input_noun, _) = "Knowledge:", _nouns(prompt)
    task = f"State a fact that helps to understand the last {input_noun}."
    facts = yield chains(aside(prompt.with_notes(task), cue, context.settings), context.settings)
    notes = [as_note(cue, fact) for fact in facts if not fact.error]
    return (yield from _answer_after_each(prompt, [*notes, ""], context.kind, _surest))


def _surest(distributions: list[np.ndarray]) -> np.ndarray:
    return max(distributions, key=np.max)


@in_rounds
def least_to_most(prompt: Prompt, context: SelectionContext) -> Dialogue:
    """Zhou et al. 2023: split the task into questions, and answer each with the earlier answers in view."""
    settings, (_, output_noun) = context.settings, _nouns(prompt)
    task = f"List the simpler questions to answer before you give the {output_noun}, one a line, the easiest first."
    (plan,) = yield [aside(prompt.with_notes(task), "1.", settings)]
    listed = (as_line(_LIST_MARK.sub("", line)) for line in without_reasoning(plan.text).splitlines())
    questions = list(filter(None, listed))[: settings.reasoning.steps]
    notes: list[str] = []
    for question in questions:
        notes.append(f"Question: {question}")
        request = aside(prompt.with_notes(*notes), "Answer:", settings)
        (answer,) = yield [replace(request, stop=("\nQuestion:", prompt.layout.next_example))]
        first_line = without_reasoning(answer.text).partition("\n")[0]
        notes.append(f"Answer: {as_line(first_line)}")
    if not prompt.labels:  # the last question is the problem itself, and `after_notes` repeats only a text to classify
        notes.append(f"Question: {as_line(prompt.input)}")
    return with_account(notes, (yield from _answer(after_notes(prompt, notes), context.kind)))


@in_rounds
def self_refine(prompt: Prompt, context: SelectionContext) -> Dialogue:
    """Madaan et al. 2023: answer, criticise and revise, until the criticism accepts the answer or the rounds end."""
    settings, (_, noun) = context.settings, _nouns(prompt)
    reading = yield from _answer(prompt, context.kind)
    notes: list[str] = []
    for _ in range(settings.reasoning.steps):
        notes.append(f"Proposed {noun}: {as_line(reading.output or 'none')}")
        task = f"Say what speaks for or against the proposed {noun}."
        (feedback,) = yield [aside(prompt.with_notes(*notes, task), "Feedback:", settings)]
        notes.append(as_note("Feedback:", feedback))

        question = prompt.with_notes(*notes, f"By that feedback, is the proposed {noun} right? Say yes or no.").plain()
        check = ChoiceRequest(question.instruction, question.body, "Verdict:", ("no", "yes"))
        (reply,) = yield [check]
        verdict = read_choice(check.choices, reply)
        if reading.output and verdict is not None and check.choices[verdict.argmax()] == "yes":
            break
        reading = yield from _answer(after_notes(prompt, notes), context.kind)
    return with_account(notes, reading)


@in_rounds
def explained_demonstrations(prompt: Prompt, context: SelectionContext) -> Dialogue:
    """Lu et al. 2024: each demonstration gives its reason before its output, and so does the LLM.

    A request for a demonstration's reason does not depend on the input, so the cache answers it after the first time.
    """
    kind, settings, cue = context.kind, context.settings, "Explanation:"
    if with_final_answers(prompt, kind) != prompt:  # the outputs already show the way to their answers
        return (yield from _answer(prompt, kind))
    if prompt.shots:
        task = "Explain in one sentence why the {} has this {}.".format(*_nouns(prompt))
        request = aside(prompt, cue, settings)
        reasons = yield [replace(request, body=prompt.layout.example(shot) + task) for shot in prompt.shots]
        shots = (
            shot if reason.error else shot._replace(notes=(as_note(cue, reason),))
            for shot, reason in zip(prompt.shots, reasons, strict=True)
        )
        prompt = replace(prompt, shots=tuple(shots))
    (reason,) = yield [aside(within_room(prompt, kind), cue, settings)]
    note = as_note(cue, reason)
    return with_account([note], (yield from _answer(within_room(prompt.with_notes(note), kind), kind)))
