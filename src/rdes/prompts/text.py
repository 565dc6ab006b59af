"""Making a user's text safe and short enough for a prompt, without any one model's tokenizer."""

import re

from rdes.boilerplate import UNSPACED
from rdes.examples import flatten

_AFTER_ANGLE = r"[|｜]|/?(?:s|bos|eos|think|tool_call|(?:start|end)_of_\w+)>|<?/?SYS>>"
_AFTER_BRACKET = r"/?(?:INST|SYSTEM_PROMPT)\]"
_CONTROL_TOKEN = re.compile(rf"<(?={_AFTER_ANGLE})|\[(?={_AFTER_BRACKET})")
_ESCAPE = re.compile(rf"(?<=<) (?={_AFTER_ANGLE})|(?<=\[) (?={_AFTER_BRACKET})")
WORD = re.compile(rf"[^\W{UNSPACED}]+|\w")
"""In the scripts that have no spaces, each character counts as a word."""
_PIECE = re.compile(r" ?[A-Za-z]{1,5}|.", re.DOTALL)
LONGEST_PIECE = 6
ELLIPSIS = "[...]"


def escape_control_tokens(text: str) -> str:
    """With its chat control tokens broken, a text cannot forge a turn."""
    return _CONTROL_TOKEN.sub(r"\g<0> ", text)


def restore_control_tokens(text: str) -> str:
    """Undoes `escape_control_tokens`."""
    return _ESCAPE.sub("", text)


def as_line(text: str) -> str:
    """On one line, a text cannot forge a demonstration either."""
    return escape_control_tokens(flatten(text))


def _cost(piece: str) -> int:
    return 1 if piece.isascii() else len(piece.encode("utf-8", "replace")) - 1


def estimate_tokens(text: str) -> int:
    """Above most tokenizers' counts: one for up to five letters, a digit or a sign; two for a Chinese character."""
    pieces = _PIECE.findall(text)
    return len(pieces) if text.isascii() else sum(map(_cost, pieces))


def fits(text: str, tokens: int) -> bool:
    """No character counts as more than three tokens, so a short text needs no estimate."""
    return 3 * len(text) <= tokens or estimate_tokens(text) <= tokens


def shorten(text: str, tokens: int) -> str:
    """The beginning of the text that fits in `tokens`."""
    if 3 * len(text) > tokens:
        for piece in _PIECE.finditer(text):
            tokens -= _cost(piece[0])
            if tokens < 0:
                return text[: piece.start()].rstrip()
    return text


def keep_ends(text: str, tokens: int) -> str:
    """The text within `tokens`, less its middle if need be. A question may come before its context or after it."""
    if fits(text, tokens):
        return text
    half = (tokens - estimate_tokens(ELLIPSIS)) // 2
    start, spent = len(text), 0
    for piece in reversed(_PIECE.findall(text[-LONGEST_PIECE * half :])):
        if (spent := spent + _cost(piece)) > half:
            break
        start -= len(piece)
    return shorten(text, half) + ELLIPSIS + text[start:].lstrip()
