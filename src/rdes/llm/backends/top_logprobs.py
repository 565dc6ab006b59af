"""Scores for every choice, from the likeliest tokens along the one answer that was generated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

TOP = 20
"""How many tokens a step to ask for: the most that OpenAI and vLLM give."""
LOWEST = -100.0
"""Stands in for the -9999, null and -inf with which servers mark a token that they ruled out."""


@dataclass(frozen=True)
class Token:
    """A generated token, and the likeliest tokens at its place. Bytes, because a token may hold half a character."""

    text: bytes
    logprob: float
    top: dict[bytes, float]


def _chance(logprob: float) -> float:
    return math.exp(max(logprob, LOWEST))


def _continues(text: bytes, rest: bytes) -> bool:
    """Whether a token goes on with `rest` of a choice, or finishes it and then ends the answer."""
    if text and rest.startswith(text):
        return True
    return text.startswith(rest) and text[len(rest) : len(rest) + 1] in (b"", b"\n", b'"')


def score_choices(path: Sequence[Token], choices: Sequence[bytes], written: int) -> tuple[float, ...] | None:
    """A log-probability for each choice; None if `path` does not spell choice number `written`.

    A token's probability is split equally among the choices that it could begin. The generated token's share
    follows the path to the next step; once it leads to one choice only, the rest of that choice counts as certain,
    as it must for those off the path. A choice that no listed token begins gets a share of the least likely
    listed token, which is an upper bound.
    """
    whole = b"".join(token.text for token in path)
    start = whole.rfind(choices[written])
    if start < 0:
        return None
    chances, alive, reach, offset = [0.0] * len(choices), list(range(len(choices))), 1.0, 0
    for token in path:
        before, offset = offset, offset + len(token.text)
        if offset <= start:
            continue
        if len(alive) == 1:
            break
        if not token.top:
            return None
        rests = {i: (whole[:start] + choices[i])[before:] for i in alive}
        for text, logprob in token.top.items():
            led = [i for i in alive if _continues(text, rests[i])]
            if text != token.text and (text.strip(b" ") or not text):  # a lone space begins every choice
                for i in led:
                    chances[i] += reach * _chance(logprob) / len(led)
        stay = [i for i in alive if i == written or (_continues(token.text, rests[i]) and rests[i])]
        unlisted = [i for i in alive if i not in stay and not chances[i]]
        for i in unlisted:
            chances[i] = reach * _chance(min(token.logprob, *token.top.values())) / (len(unlisted) + 1)
        alive, reach = stay, reach * _chance(token.logprob)
    for i in alive:  # several are left only if the reply ended where longer choices go on
        chances[i] += reach if i == written else reach * _chance(LOWEST / 10)
    return tuple(math.log(max(chance, 1e-300)) for chance in chances)
