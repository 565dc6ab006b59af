"""Open answers: asking for a number, and reading it. A request for one has no choices."""

import re
from dataclasses import replace
from decimal import Decimal

from rdes.kinds.label_parsing import without_reasoning
from rdes.llm import Request, WriteRequest

ANSWER, SOLUTION = "Answer:", "Solution:"
REPLY_TOKENS = 256
"""The same with and without a solution, since a chat model writes one whether it is asked to or not."""

_NUMBER = r"(?:(?<![\w)])[-−])?\$?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<!\w)(?=\.\d))(?:\.\d+)?"
_SUM = r"(?:[-+*/×÷x=$()\d,. ]*= *)?"
_READINGS = [
    re.compile(pattern, re.IGNORECASE | re.ASCII | re.MULTILINE)
    for pattern in (
        rf"^[ *#]*(?:final )?answer\W{{0,2}}:[\s*]*[^\d\n]*?{_SUM}({_NUMBER})",
        rf"(?s:.*)(?:\banswer(?: is|\W{{0,2}}:)|####|\\boxed)[\s:*]*[^\d\n]*?{_SUM}({_NUMBER})",
    )
]
_OPENING = re.compile(rf"\**{_SUM}({_NUMBER})", re.ASCII)


def for_number(request: Request) -> WriteRequest:
    return WriteRequest(request.instruction, request.body, ANSWER, REPLY_TOKENS, ("\nText:",))


def for_solution(request: Request) -> WriteRequest:
    return replace(for_number(request), cue=SOLUTION)


def parse_number(request: Request, reply: str, *, cut: bool = False) -> str | None:
    """In one spelling for each value: the number on an answer line, or else the last that is called the answer, or
    else one that follows the cue for it, or else the last of all. A reply that was cut short has no last number."""
    text = without_reasoning(reply).partition("\nText:")[0]
    whole = re.sub(r"[-+*/×÷x=$()\d,. ]+\Z", "", text) if cut else text
    found = _READINGS[0].search(whole) or _READINGS[1].match(whole)
    found = found or (_OPENING.match(whole) if request.cue == ANSWER else None)
    numbers = [found[1]] if found else [] if cut else re.findall(_NUMBER, text, re.ASCII)
    if not numbers:
        return None
    return f"{(Decimal(re.sub('[$,]', '', numbers[-1]).replace('−', '-')) + 0).normalize():f}"
