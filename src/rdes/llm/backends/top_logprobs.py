"""Scores for every choice, from the likeliest tokens along the one answer that was generated."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

TOP = 20
"""How many tokens a step to ask for: the most that OpenAI and vLLM give."""
LOWEST = -100.0
"""Stands in for the -9999, null and -inf with which servers mark a token that they ruled out."""
ROUNDING = 1e-9
"""The least that listed tokens are taken to leave, since their probabilities are rounded."""
END = b"\n\0"
"""Stands for every token that ends a turn, however it is spelled."""
AFTER_A_LABEL = b"\n\"'`*."


@dataclass(frozen=True)
class Token:
    """A generated token, and the likeliest tokens at its place. Bytes, because a token may hold half a character."""

    text: bytes
    logprob: float
    top: dict[bytes, float]

    @classmethod
    def among(cls, text: bytes, logprob: float, listed: Iterable[tuple[bytes, float]]) -> Self:
        """The tokens that end a turn count as one. Of any others that are spelled alike, the likeliest stays."""
        rising = sorted(listed, key=lambda entry: entry[1])
        top = dict(rising)
        if END in top:
            top[END] = math.log(sum(_chance(ending) for spelling, ending in rising if spelling == END))
        return cls(text, top.get(END, logprob) if text == END else logprob, top)

    @property
    def listed(self) -> list[float]:
        return list((self.top | {self.text: self.logprob}).values())


def _chance(logprob: float) -> float:
    return math.exp(max(logprob, LOWEST))


def _continues(text: bytes, rest: bytes) -> bool:
    """Whether a token goes on with `rest` of a choice, or finishes it and then ends the answer."""
    if text and rest.startswith(text):
        return True
    return text.startswith(rest) and text[len(rest) : len(rest) + 1] in AFTER_A_LABEL


def _unlisted_chance(token: Token, choices: int) -> float:
    """For each of so many choices: less than any listed token, and together no more than the listed ones leave."""
    listed = [_chance(logprob) for logprob in token.listed]
    left = max(1 - sum(listed), ROUNDING)
    return min(min(listed) / (choices + 1), left / choices)


def _are_placeholders(logprobs: list[float]) -> bool:
    """Some servers give 0 for the token that they picked and rule out all others, however close the pick was."""
    ruled_out = [logprob for logprob in logprobs if logprob < -ROUNDING]
    return bool(ruled_out) and max(ruled_out) <= LOWEST


def score_choices(
    path: Sequence[Token], choices: Sequence[bytes], written: int, repeats: int = 0
) -> tuple[float, ...] | None:
    """A log-probability for each choice; None if `path` does not spell choice number `written`, or has no real ones.

    `repeats` is how often the path spells that choice again after giving it as the answer.

    A token's probability is split equally among the choices that it could begin. The generated token's share
    follows the path to the next step; once it leads to one choice only, the rest of that choice counts as certain,
    as it must for those off the path. A choice that no listed token begins gets an upper bound.
    """
    lead, *after = b"".join(token.text for token in path).rsplit(choices[written], repeats + 1)
    if len(after) <= repeats:
        return None
    chances, alive, reach, offset = [0.0] * len(choices), list(range(len(choices))), 1.0, 0
    consulted: list[float] = []
    for token in path:
        before, offset = offset, offset + len(token.text)
        if offset <= len(lead):
            continue
        if len(alive) == 1:
            break
        if not token.top:
            return None
        consulted += token.listed
        rests = {i: (lead + choices[i])[before:] for i in alive}
        for text, logprob in token.top.items():
            led = [i for i in alive if _continues(text, rests[i])]
            if text != token.text and (text.strip(b" ") or not text):  # a lone space begins every choice
                for i in led:
                    chances[i] += reach * _chance(logprob) / len(led)
        stay = [i for i in alive if i == written or (_continues(token.text, rests[i]) and rests[i])]
        unlisted = [i for i in alive if i not in stay and not chances[i]]
        for i in unlisted:
            chances[i] = reach * _unlisted_chance(token, len(unlisted))
        alive, reach = stay, reach * _chance(token.logprob)
    if _are_placeholders(consulted):
        return None
    for i in alive:  # several are left only if the reply ended where longer choices go on
        chances[i] += reach if i == written else reach * _chance(LOWEST / 10)
    return tuple(math.log(max(chance, 1e-300)) for chance in chances)
