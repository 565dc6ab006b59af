"""Reading a label out of a written reply."""

import re
from collections.abc import Sequence
from functools import lru_cache

_LETTER = r"[^\s!-/:-@\[-`{-~“”‘’«»。、，：「」]"
_WORD = re.compile(rf"(?:(?<!\w)-(?=\d))?(?:{_LETTER}|(?<=\d)\.(?=\d))+[+#]*")
"""Signs that change a meaning stay in the word: -1, 1.5, C++."""
_WRAPPING = " \t\"'`*.“”‘’{}[]<>"
_MARKER = re.compile(r"""\b(?:label|answer|intent|category|class|classification)(?: is\b|["'*]*\s*:)""", re.IGNORECASE)
_LAYOUT = re.compile(r"[\s{]*|```\w*|[#*\s]*(?:label|answer|intent|category|classification|result)[*:\s]*", re.I)
"""A line that only leads up to the answer: an empty one, a code fence, a heading."""
_CLOSED = re.compile(r"""(?<=[^\s*:])\*\*(?!:)|(?<=\w)"\s*[,}]|(?<=\D)\. """)
"""What shows that a label is whole although its line goes on: the end of bold type, a JSON value or a sentence."""
_ASIDE = re.compile(r"(?: \(| [-–—] |—|: )(?=(?:the|this|it|because|since|customer|user) )", re.IGNORECASE)
"""Where an explanation begins, as in "billing (the customer was charged twice)"."""
_RETRACTION = re.compile(r"\W*(?:no|not really|wait|actually|or|is (?:not|unlikely))\b", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[,;\n]|[.!](?!\d)")
_REASON = re.compile(r"\b(?:because|since|due to|as (?:it|the|they))\b[^.\n]*?(?=\bbut\b|[.\n]|$)", re.IGNORECASE)

_DOUBTS = frozenset(
    """not t no none non nor cannot neither never unable sorry unlikely improbable doubt doubtful hardly unsure unclear
    uncertain wrong incorrect false mistake if unless whether but however although though except otherwise""".split()  # noqa: SIM905
)
"""A reply with one of these may deny a label that it mentions."""
_AFFIRMING = frozenset(
    """a about accurate an and answer appears appropriate are as ask asking asks assign at be belong belongs best
    categorised categorized category certainly choose class classification classified classify clearly closest comment
    concerns correct customer d definitely describes email express expresses falls final fit fits fitting for given go
    here i in input inquiry intent into is issue it its label labeled labelled like likely looks m match matches me
    message most my of one pick predicted probably problem query question regarding related relates request requesting
    review right s say seems sentence sentiment should so sounds suitable text that the therefore think this thus
    ticket to topic type under user want wants with would""".split()  # noqa: SIM905
)
"""Ways to deny are endless and ways to affirm are few, so a label counts only in a clause made of these."""


def after_reasoning(reply: str) -> str:
    """What follows the reasoning, also when its opening tag is missing, with its indentation and line breaks.

    Nothing follows reasoning that was cut short.
    """
    _, closed, answer = reply.rpartition("</think>")
    if closed:
        answer = re.sub(r"\A(?:\s*\n| +)", "", answer)
    return answer.partition("<think>")[0]


def without_reasoning(reply: str) -> str:
    """`after_reasoning`, without white space at either end."""
    return after_reasoning(reply).strip()


@lru_cache(maxsize=8192)
def _words(text: str) -> str:
    return " ".join(_WORD.findall(text.casefold()))


def _doubts(text: str) -> bool:
    return "?" in text or not _DOUBTS.isdisjoint(_words(text).split())


def _named(text: str, choices: Sequence[str]) -> int | None:
    """The choice that `text` is, by the strictest comparison that finds any; None if that finds several."""
    for form in (str.strip, lambda s: s.strip(_WRAPPING), lambda s: s.strip(_WRAPPING).casefold(), _words):
        wanted = form(text)
        if wanted and (found := [i for i, choice in enumerate(choices) if form(choice) == wanted]):
            questioned = "?" in text and "?" not in choices[found[0]]
            return found[0] if len(found) == 1 and not questioned else None
    return None


def _marked(text: str) -> str | None:
    """The line after the last "Label:" or "the answer is", unless its own clause denies it."""
    *before, after = _MARKER.split(text)
    if not before or _doubts(_CLAUSE_END.split(before[-1])[-1]):
        return None
    return after.strip().partition("\n")[0]


def _mentioned(text: str, choices: Sequence[str]) -> int | None:
    """The only choice that `text` holds, if it plainly affirms it. A label inside a longer one does not count."""
    clauses = f" {' / '.join(map(_words, _CLAUSE_END.split(_REASON.sub('', text))))} "
    found = []
    for name in sorted({_words(choice) for choice in choices} - {""}, key=len, reverse=True):
        if f" {name} " in clauses and not (name.isascii() and name.isalpha() and len(name) < 3):  # "a", "in"
            clauses = clauses.replace(f" {name} ", " | ")
            found += [i for i, choice in enumerate(choices) if _words(choice) == name]
    if len(found) != 1 or "?" in text or _doubts(clauses) or _words(choices[found[0]]) in _DOUBTS:
        return None
    beside_label = [set(clause.split()) - {"|"} for clause in clauses.split("/") if "|" in clause]
    return found[0] if any(words <= _AFFIRMING for words in beside_label) else None


def opening_label(answer: str, choices: Sequence[str], *, cut: bool = False) -> tuple[int, int] | None:
    """The choice that an answer opens with, as in "**Label: billing**", and where in the answer that opening ends.

    The last words of an answer that was `cut` short may be the beginning of another label, so they do not count.
    """
    start = 0
    for line in answer.splitlines(keepends=True):
        text = line.rstrip("\r\n")
        ends = [len(text)] if text != line or not cut else []
        ends += [closed.start() for closed in _CLOSED.finditer(text)][:2]
        if (aside := _ASIDE.search(text)) and not _doubts(text):
            ends.append(aside.start())
        for end in ends:
            for opening in (text[:end], _marked(text[:end]) or ""):
                if (found := _named(opening, choices)) is not None and not _RETRACTION.match(text, end):
                    return found, start + end
        if not _LAYOUT.fullmatch(text):
            break
        start += len(line)
    return None


def parse_label(reply: str, choices: Sequence[str], *, cut: bool = False) -> int | None:
    """The place of the choice that the reply clearly gives, or None."""
    if reply in choices and not cut:
        return choices.index(reply)
    answer, invented, _ = after_reasoning(reply).partition("\nText:")  # a base model goes on to invent more examples
    cut = cut and not invented
    whole = (answer.rpartition("\n")[0] if cut else answer).strip()
    marked = _marked(whole)
    for text in (whole, marked or ""):
        if (found := _named(text, choices)) is not None:
            return found
    if opening := opening_label(answer, choices, cut=cut):
        return opening[0]
    if cut:
        return None
    earlier, _, last_line = whole.rpartition("\n")
    leads_to_it = earlier.rstrip().endswith(":") and earlier.rstrip().rpartition("\n")[2]
    if not _doubts(leads_to_it or "") and (found := _named(last_line, choices)) is not None:
        return found
    if marked is None:
        return _mentioned(whole, choices)
    return _mentioned(re.sub(r" \(| [-–—] ", ", ", marked), choices)  # an aside after a given label is its own clause
