"""A long text as passages of about a sentence, without its markup."""

import html
import re

LONGEST_PASSAGE = 250  # bytes

_TAGS_OF_LINES = "blockquote|br|dd|details|div|dt|h[1-6]|hr|li|ol|p|pre|section|summary|table|td|th|title|tr|ul"
_OTHER_TAGS = (
    "a|article|b|body|center|code|em|font|footer|head|header|html|i|img|link|main|meta|nav|o:p|small|span"
    "|strong|sub|sup|tbody|thead|u"
)
_REST_OF_TAG = r"(?:\s(?=[^<>]*\w=[^\s=])[^<>]*|\s*)/?>"
"""Some attribute must have a value, or `x<a and y>b` would hold a tag."""
_MARKUP = [
    (r"<!--(?:(?!<!--).)*?-->|<!doctype[^<>]*>", " "),
    (r"<(script|style)\b(?:(?!<\1).)*?</\1>", " "),
    (rf"</?(?:{_TAGS_OF_LINES}){_REST_OF_TAG}", "\n\n"),
    (rf"</?(?:{_OTHER_TAGS}){_REST_OF_TAG}", ""),
    (r"(?<![\w\]])!?\[([^\[\]\n]*)\]\([^\s()\[\]]*\)", r"\1"),  # a Markdown link or image keeps its words
    (r"https?://([^\s/]+)\S*", r"\1"),  # an address keeps its host
    (r"(?<![\w+/=])(?=(?:[\w+]{0,39}/){0,8}[A-Z0-9+]{40})[A-Z0-9+/=]{60,}", " "),  # base64; a path has shorter parts
    (r"^[ \t>#]*(?:[-*] \[[ xX]\] )?|```\w*|\*\*|[-=_*~]{4,}", ""),  # quotes, headings, ticks, fences, bold and rules
]
_RULES = [(re.compile(pattern, re.I | re.S | re.M), replacement) for pattern, replacement in _MARKUP]
_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n(?![ \t]*[a-z])")
"""A line that opens in lower case goes on from the one before."""


def without_markup(text: str) -> str:
    """What a reader of the HTML or Markdown would see. Unknown tags, as in `List<String>`, stay."""
    seen = text
    for pattern, replacement in _RULES:
        seen = pattern.sub(replacement, seen)
    return html.unescape(seen).strip() or text


def size_of(text: str) -> int:
    """Bytes measure an encoder's work in any script better than characters do."""
    return len(text.encode(errors="replace"))


def passages_of(text: str) -> list[str]:
    """The distinct sentences and lines, in order. A long one is split between words, if it has any."""
    passages = []
    for sentence in filter(None, (" ".join(part.split()) for part in _BREAK.split(text))):
        characters = LONGEST_PASSAGE * len(sentence) // size_of(sentence)
        passages += re.findall(rf"\S.{{0,{characters - 1}}}(?= |$)|\S{{1,{characters}}}", sentence)
    return list(dict.fromkeys(passages))
