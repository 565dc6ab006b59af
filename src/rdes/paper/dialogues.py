"""What the strategies that take several rounds are made of.

A dialogue is written for one input, as a generator that yields requests and is sent their replies. `in_rounds` moves
the dialogues of all inputs together, so that the LLM still gets batches.
"""

import zlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import wraps

from rdes.estimators.model import Strategy
from rdes.kinds.base import Kind, Reading
from rdes.kinds.classify import LAYOUT
from rdes.kinds.generate import Generation
from rdes.llm import Reply, Request, WriteRequest
from rdes.llm.label_parsing import without_reasoning
from rdes.paper.forms import with_form
from rdes.prompts.prompt import Prompt
from rdes.prompts.text import as_line, fits
from rdes.selectors.base import SelectionContext
from rdes.settings import Settings

Dialogue = Generator[Sequence[Request], list[Reply], Reading]


def in_rounds(dialogue: Callable[[Prompt, SelectionContext], Dialogue]) -> Strategy:
    """A dialogue ends without an answer when every request of one of its rounds fails."""

    @wraps(dialogue)
    def strategy(prompts: Sequence[Prompt], context: SelectionContext) -> list[Reading]:
        dialogues = [dialogue(with_form(prompt, context.kind), context) for prompt in prompts]
        waiting = {position: next(started) for position, started in enumerate(dialogues)}
        readings: dict[int, Reading] = {}
        while waiting:
            asked, waiting = waiting, {}
            distinct = list(dict.fromkeys(request for requests in asked.values() for request in requests))
            reply_to = dict(zip(distinct, context.meter.ask(distinct), strict=True))
            for position, requests in asked.items():
                replies = [reply_to[request] for request in requests]
                if all(reply.error for reply in replies):
                    readings[position] = Reading(None, error=replies[0].error)
                    continue
                try:
                    waiting[position] = dialogues[position].send(replies)
                except StopIteration as end:
                    readings[position] = end.value
        return [readings[position] for position in range(len(prompts))]

    return strategy


def aside(prompt: Prompt, cue: str, settings: Settings) -> WriteRequest:
    """Asks for a few greedy words after `cue`, in the output's place."""
    plain = prompt.plain()
    stop = (prompt.layout.next_example, f"\n{plain.cue}") if plain.cue else (prompt.layout.next_example,)
    return WriteRequest(plain.instruction, plain.body, cue, settings.reasoning.max_tokens, stop)


def chains(request: WriteRequest, settings: Settings) -> list[WriteRequest]:
    """A single chain is greedy. Several are sampled, each with its own seed."""
    reasoning = settings.reasoning
    if reasoning.chains == 1:
        return [request]
    seeds = (zlib.crc32(f"{settings.seed} {chain} {request.body}".encode()) // 2 for chain in range(reasoning.chains))
    return [replace(request, temperature=reasoning.temperature, seed=seed) for seed in seeds]


def as_note(cue: str, reply: Reply) -> str:
    """What the LLM wrote, as one line that cannot forge a demonstration or a turn."""
    return f"{cue} {as_line(without_reasoning(reply.text))}"


def after_notes(prompt: Prompt, notes: Sequence[str]) -> Prompt:
    """A text to classify is repeated after the notes, so that its label follows a text as in the demonstrations."""
    repeated = [f"{LAYOUT.input_marker} {prompt.input}"] if prompt.labels else []
    return prompt.with_notes(*notes, *repeated)


def within_room(prompt: Prompt, kind: Kind) -> Prompt:
    """Generation sets no tokens aside for notes, so the first demonstrations give way to them."""
    while isinstance(kind, Generation) and prompt.shots and not fits(kind.request(prompt).text, kind.room):
        prompt = replace(prompt, shots=prompt.shots[1:], rows=prompt.rows[1:])
    return prompt


def with_account(notes: Sequence[str], reading: Reading) -> Reading:
    """The reading, with all that the LLM wrote on the way to it in its `reply`."""
    return replace(reading, reply="\n".join([*notes, reading.reply]))
