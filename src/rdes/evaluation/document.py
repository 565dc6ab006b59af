"""A document as a list of blocks, rendered as self-contained HTML or as Markdown. All text in them stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from rdes.data.terminal import printable
from rdes.evaluation.wording import Table

MARKUP = re.compile(r"[\\`*_\[\]<>|&#~$]")


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Text:
    text: str
    tone: Literal["plain", "aside", "caution", "verbatim"] = "plain"


@dataclass(frozen=True)
class Chart:
    svg: str
    """From `charts`; the one thing that is not escaped."""
    description: str


@dataclass(frozen=True)
class Banner:
    headline: str
    text: str
    tone: str


@dataclass(frozen=True)
class Fold:
    """Blocks that open on a click."""

    summary: str
    blocks: Sequence["Block"]
    aside: Sequence[str] = ()


Block = Heading | Text | Table | Chart | Banner | Fold


def as_html(title: str, blocks: Sequence[Block]) -> str:
    environment = Environment(
        loader=PackageLoader("rdes.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("document.html").render(title=title, blocks=blocks)


def as_markdown(title: str, blocks: Sequence[Block]) -> str:
    """The headings, texts and tables. The other blocks need HTML."""
    return "\n\n".join(filter(None, map(_markdown, [Heading(title, 1), *blocks]))) + "\n"


def _markdown(block: Block) -> str | None:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_escape(text)}"
        case Text(text, tone):
            return f"> **{_escape(text)}**" if tone == "caution" else _escape(text)
        case Table(header, rows, words):
            rule = ["---" if i < words else "--:" for i in range(len(header))]
            lines = [map(_escape, header), rule, *(map(_escape, row) for row in rows)]
            return "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return None


def _escape(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split())))
