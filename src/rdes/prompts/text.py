"""Making a user's text safe and short enough for a prompt, without any one model's tokenizer."""

import re

from rdes.examples import flatten

_CONTROL_TOKEN = re.compile(
    r"<(?=[|｜]|/?(?:s|bos|eos|think|tool_call|(?:start|end)_of_\w+)>|<?/?SYS>>)|\[(?=/?(?:INST|SYSTEM_PROMPT)\])"
)
_PIECE = re.compile(r" ?[A-Za-z]{1,5}|.", re.DOTALL)


def escape_control_tokens(text: str) -> str:
    """On one line and with chat control tokens broken, a text can forge neither a demonstration nor a turn."""
    return _CONTROL_TOKEN.sub(r"\g<0> ", flatten(text))


def _cost(piece: str) -> int:
    return 1 if piece.isascii() else len(piece.encode("utf-8", "replace")) - 1


def estimate_tokens(text: str) -> int:
    """Above most tokenizers' counts: one for up to five letters, a digit or a sign; two for a Chinese character."""
    pieces = _PIECE.findall(text)
    return len(pieces) if text.isascii() else sum(map(_cost, pieces))


def shorten(text: str, tokens: int) -> str:
    """The beginning of the text that fits in `tokens`."""
    if 3 * len(text) > tokens:
        for piece in _PIECE.finditer(text):
            tokens -= _cost(piece[0])
            if tokens < 0:
                return text[: piece.start()].rstrip()
    return text
