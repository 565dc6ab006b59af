"""Reading a label out of a written reply."""

import re
from collections.abc import Sequence
from functools import lru_cache

_LETTER = r"[^\s!-/:-@\[-`{-~“”‘’«»。、，：「」]"
_WORD = re.compile(rf"(?:(?<!\w)-(?=\d))?(?:{_LETTER}|(?<=\d)\.(?=\d))+[+#]*")
"""Signs that change a meaning stay in the word: -1, 1.5, C++."""
_MARKER = re.compile(r"""\b(?:label|answer|intent|category)(?: is|["'*]*\s*:)""", re.IGNORECASE)
_NEGATIONS = {"not", "t", "no", "none", "non", "cannot", "neither", "unable", "sorry"}
_WRAPPING = " \t\"'`*.“”‘’{}[]<>"


def without_reasoning(reply: str) -> str:
    """What follows the reasoning, also when its opening tag is missing. Nothing, when it was cut short."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()


@lru_cache(maxsize=8192)
def _words(text: str) -> str:
    return " ".join(_WORD.findall(text.casefold()))


def _named(text: str, choices: Sequence[str]) -> int | None:
    """The choice that `text` is, by the strictest comparison that finds any; None if that finds several."""
    for form in (str.strip, lambda s: s.strip(_WRAPPING), lambda s: s.strip(_WRAPPING).casefold(), _words):
        wanted = form(text)
        if wanted and (found := [i for i, choice in enumerate(choices) if form(choice) == wanted]):
            return found[0] if len(found) == 1 else None
    return None


def _mentioned(text: str, choices: Sequence[str]) -> int | None:
    """The only choice that a sentence holds, unless it may deny it. A label inside a longer one does not count."""
    sentence, found = f" {_words(text)} ", []
    for name in sorted({_words(choice) for choice in choices} - {""}, key=len, reverse=True):
        if f" {name} " in sentence and not (name.isascii() and name.isalpha() and len(name) < 3):  # "a", "in"
            sentence = sentence.replace(f" {name} ", " | ")
            found += [i for i, choice in enumerate(choices) if _words(choice) == name]
    return found[0] if len(found) == 1 and not _NEGATIONS & {*sentence.split(), _words(choices[found[0]])} else None


def parse_label(reply: str, choices: Sequence[str], *, cut: bool = False) -> int | None:
    """The place of the choice that the reply gives, or None. A reply that was cut short must begin with it."""
    if reply in choices and not cut:
        return choices.index(reply)
    answer = without_reasoning(reply).partition("\nText:")[0]  # a base model goes on to invent more examples
    lines = answer.splitlines()
    if cut:
        return _named(lines[0], choices) if len(lines) > 1 else None
    marked = _MARKER.split(answer)[-1].strip().partition("\n")[0]
    for text in (answer, marked, *lines[:1], *lines[-1:]):
        if (found := _named(text, choices)) is not None:
            return found
    return _mentioned(marked if _MARKER.search(answer) else answer, choices)
