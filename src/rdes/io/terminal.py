"""Make users' text safe to print."""

_CONTROLS = [*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _CONTROLS if chr(code) not in "\n\t"}


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal or reorder its line. Line feeds and tabs stay."""
    return text.replace("\r\n", "\n").translate(_ESCAPES)


def one_line(text: str, limit: int = 200) -> str:
    """Fit users' text into a one-line message."""
    line = printable(" ".join(text.split()))
    return line if len(line) <= limit else line[:limit] + "…"
