"""Reading the final number of a worked solution."""

import re
from decimal import Decimal

_NUMBER = r"(?:(?<![\w)])[-−])?\$?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<!\w)(?=\.\d))(?:\.\d+)?"
_SUM = r"(?:[-+*/×÷x=$()\d,. ]*= *)?"
_FLAGS = re.IGNORECASE | re.ASCII | re.MULTILINE
_ON_AN_ANSWER_LINE = re.compile(rf"^[ *#]*(?:final )?answer\W{{0,2}}:[\s*]*[^\d\n]*?{_SUM}({_NUMBER})", _FLAGS)
_CALLED_THE_ANSWER = re.compile(
    rf"(?s:.*)(?:\banswer(?: is|\W{{0,2}}:)|####|\\boxed)[\s:*]*[^\d\n]*?{_SUM}({_NUMBER})", _FLAGS
)


def final_number(text: str) -> str | None:
    """The number on an answer line, or else the last that is called the answer, or else the last of all.

    Each value has one spelling.
    """
    marked = _ON_AN_ANSWER_LINE.search(text) or _CALLED_THE_ANSWER.match(text)
    numbers = [marked[1]] if marked else re.findall(_NUMBER, text, re.ASCII)
    if not numbers:
        return None
    plain = re.sub("[$,]", "", numbers[-1]).replace("−", "-")
    return f"{(Decimal(plain) + 0).normalize():f}"
