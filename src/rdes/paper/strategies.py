"""Strategies that have the LLM write something before it answers.

Each is written for one input, as a generator that yields requests and is sent their replies. `_in_rounds` moves the
dialogues of all inputs together, so that the LLM still gets batches.
"""

import re
import zlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from statistics import mode

import numpy as np

from rdes.llm import ChoiceRequest, Meter, Reply, Request, WriteRequest
from rdes.llm.label_parsing import without_reasoning
from rdes.prompts import numbers
from rdes.prompts.strategies import Strategy, Verdict, verdict_of
from rdes.prompts.text import escape_control_tokens
from rdes.settings import Settings

Dialogue = Generator[list[Request], list[Reply], Verdict]

THOUGHT = "Reasoning: The last text is about"
STEP_BY_STEP = f"{numbers.SOLUTION} Let's think step by step."
_LIST_MARK = re.compile(r"^\s*(?:\d+[.)]|[-*•])\s*")


def _in_rounds(dialogue: Callable[[Request, Settings], Dialogue]) -> Strategy:
    """A dialogue ends without an answer when every request of one of its rounds fails."""

    def strategy(requests: Sequence[Request], meter: Meter, settings: Settings) -> list[Verdict]:
        dialogues = [dialogue(request, settings) for request in requests]
        waiting = {i: next(own) for i, own in enumerate(dialogues)}
        verdicts: dict[int, Verdict] = {}
        while waiting:
            distinct = list(dict.fromkeys(request for own in waiting.values() for request in own))
            answered, asked, waiting = dict(zip(distinct, meter.ask(distinct), strict=True)), waiting, {}
            for i, own in asked.items():
                replies = [answered[request] for request in own]
                try:
                    if all(reply.error for reply in replies):
                        verdicts[i] = Verdict(None, error=replies[0].error)
                    else:
                        waiting[i] = dialogues[i].send(replies)
                except StopIteration as end:
                    verdicts[i] = end.value
        return [verdicts[i] for i in range(len(requests))]

    return strategy


def _writing(request: Request, settings: Settings, lines: Sequence[str], cue: str) -> WriteRequest:
    """Asks for a few greedy words after the request's input and `lines`."""
    body, stop = "\n".join([request.body, *lines]), ("\nText:", f"\n{request.cue}")
    return WriteRequest(request.instruction, body, cue, max_tokens=settings.reasoning.max_tokens, stop=stop)


def _chains(writing: Request, settings: Settings) -> list[Request]:
    """A single chain is greedy. Several are sampled, each with its own seed."""
    reasoning = settings.reasoning
    if reasoning.chains == 1:
        return [writing]
    seeds = (zlib.crc32(f"{settings.seed} {chain} {writing.body}".encode()) // 2 for chain in range(reasoning.chains))
    return [replace(writing, temperature=reasoning.temperature, seed=seed) for seed in seeds]


def _noun(request: Request) -> str:
    return "label" if request.choices else "answer"


def _line(cue: str, reply: Reply) -> str:
    return f"{cue} {escape_control_tokens(without_reasoning(reply.text))}"


def _after(request: Request, lines: Sequence[str]) -> Request:
    """The input is repeated after the lines, so that its label follows a text as in the demonstrations."""
    if not request.choices:  # a number follows its solution
        return numbers.for_number(replace(request, body="\n".join([request.body, *lines])))
    return replace(request, body="\n".join([request.body, *lines, request.body.rpartition("\n")[2]]))


def _told(lines: Sequence[str], verdict: Verdict) -> Verdict:
    return replace(verdict, reply="\n".join([*lines, verdict.reply]))


def _answer_after_each(
    request: Request, lines: Sequence[str], merge: Callable[[list[np.ndarray]], np.ndarray]
) -> Dialogue:
    """Numbers have no probabilities to merge, so the commonest counts."""
    asked = [_after(request, [line]) if line else request for line in lines]
    replies = yield asked
    verdicts = list(map(verdict_of, asked, replies))
    valid = [verdict.probabilities for verdict in verdicts if verdict.probabilities is not None]
    account = "\n\n".join(f"{line}\n{reply.text}".strip() for line, reply in zip(lines, replies, strict=True))
    given = [verdict.number for verdict in verdicts if verdict.number]
    scored = any(verdict.scored for verdict in verdicts)
    return Verdict(merge(valid) if valid else None, account, number=mode(given) if given else None, scored=scored)


@_in_rounds
def chain_of_thought(request: Request, settings: Settings) -> Dialogue:
    """Σ p(r | x, E) p(y | x, E, r), the paper's Eq. 6, as a mean over sampled chains r."""
    if request.choices:
        writing = _writing(request, settings, ["Before you give the label, reason briefly."], THOUGHT)
    else:
        cue = request.cue if request.cue == numbers.SOLUTION else STEP_BY_STEP
        writing = replace(numbers.for_solution(request), cue=cue, stop=("\nText:", f"\n{numbers.ANSWER}"))
    thoughts = yield _chains(writing, settings)
    lines = [_line(writing.cue, thought) for thought in thoughts if not thought.error]
    if isinstance(request, ChoiceRequest) and len(lines) > 1:  # a mean needs the losing labels' scores too
        request = replace(request, exact=True)
    return (yield from _answer_after_each(request, lines, lambda each: np.mean(each, axis=0)))


@_in_rounds
def generated_knowledge(request: Request, settings: Settings) -> Dialogue:
    """Liu et al. 2022: answer once with each generated statement and once with none. The surest answer counts."""
    cue = "Knowledge:"
    writing = _writing(request, settings, ["State a fact that helps to understand the last text."], cue)
    facts = yield _chains(writing, settings)
    lines = [*(_line(cue, fact) for fact in facts if not fact.error), ""]
    return (yield from _answer_after_each(request, lines, lambda each: max(each, key=np.max)))


@_in_rounds
def least_to_most(request: Request, settings: Settings) -> Dialogue:
    """Zhou et al. 2023: split the task into questions, and answer each with the earlier answers in view."""
    task = f"List the simpler questions to answer before you give the {_noun(request)}, one a line, the easiest first."
    (plan,) = yield [_writing(request, settings, [task], "1.")]
    listed = [escape_control_tokens(_LIST_MARK.sub("", line)) for line in without_reasoning(plan.text).splitlines()]
    lines: list[str] = []
    for question in [*filter(None, listed)][: settings.reasoning.steps]:
        lines.append(f"Question: {question}")
        (answer,) = yield [replace(_writing(request, settings, lines, "Answer:"), stop=("\nQuestion:", "\nText:"))]
        lines.append("Answer: " + escape_control_tokens(without_reasoning(answer.text).partition("\n")[0]))
    if not request.choices:
        lines.append(f"Question: {request.body.rpartition('Text: ')[2]}")
    (reply,) = yield [_after(request, lines)]
    return _told(lines, verdict_of(request, reply))


@_in_rounds
def self_refine(request: Request, settings: Settings) -> Dialogue:
    """Madaan et al. 2023: answer, criticise and revise, until the criticism accepts the answer or the rounds end."""
    (reply,) = yield [request]
    verdict, lines, noun = verdict_of(request, reply), list[str](), _noun(request)
    for _ in range(settings.reasoning.steps):
        answer = verdict.number if verdict.probabilities is None else request.choices[verdict.probabilities.argmax()]
        lines.append(f"Proposed {noun}: {answer or 'none'}")
        task = f"Say what speaks for or against the proposed {noun}."
        (feedback,) = yield [_writing(request, settings, [*lines, task], "Feedback:")]
        lines.append(_line("Feedback:", feedback))
        body = "\n".join([request.body, *lines, f"By that feedback, is the proposed {noun} right? Say yes or no."])
        check = ChoiceRequest(request.instruction, body, "Verdict:", ("no", "yes"))
        (reply,) = yield [check]
        accepted = verdict_of(check, reply).probabilities
        if accepted is not None and accepted.argmax() and answer:
            break
        (reply,) = yield [_after(request, lines)]
        verdict = verdict_of(request, reply)
    return _told(lines, verdict)


@_in_rounds
def explained_demonstrations(request: Request, settings: Settings) -> Dialogue:
    """Lu et al. 2024: each demonstration gives its reason before its label, and so does the LLM.

    A request for a demonstration's reason does not depend on the input, so the cache answers it after the first time.
    """
    if request.cue == numbers.SOLUTION:  # the demonstrations have their own
        (reply,) = yield [request]
        return verdict_of(request, reply)
    cue, (*shown, text) = "Explanation:", request.body.split("\n")
    pairs = list(zip(shown[::2], shown[1::2], strict=True))
    task = "Explain in one sentence why the text has this label."
    lines: list[str] = []
    if pairs:
        reasons = yield [_writing(replace(request, body="\n".join(pair)), settings, [task], cue) for pair in pairs]
        for (example, label), reason in zip(pairs, reasons, strict=True):
            lines += [example, label] if reason.error else [example, _line(cue, reason), label]
    explained = replace(request, body="\n".join([*lines, text]))
    (own,) = yield [_writing(explained, settings, [], cue)]
    (reply,) = yield [replace(explained, body=f"{explained.body}\n{_line(cue, own)}")]
    return _told([_line(cue, own)], verdict_of(request, reply))
