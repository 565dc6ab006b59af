"""Braces in examples, for the LangChain templates that format them twice.

`FewShotPromptTemplate` formats its examples and then treats the result as a template again, so their braces must be
escaped. The chat template formats them once, so they must not be. LangChain does not tell a selector which of the two
is asking, and so only the call stack can.
"""

import inspect
from typing import TYPE_CHECKING, Any

from rdes.errors import require

if TYPE_CHECKING:
    from langchain_core import prompts
else:
    prompts = require("langchain_core.prompts", "langchain")

ONCE = "once"
_ESCAPES: dict[str, dict[str, Any]] = {
    ONCE: {},
    "f-string": {"{": "{{", "}": "}}"},
    "jinja2": {"{": "{{ '{' }}"},
    "mustache": {"{": "{{=<% %>=}}{<%={{ }}=%>"},
}
_FORMAT_ONCE = {
    prompts.FewShotChatMessagePromptTemplate.format_messages.__code__,
    prompts.FewShotChatMessagePromptTemplate.aformat_messages.__code__,
}
_FORMAT_TWICE = {
    method.__code__
    for template in (prompts.FewShotPromptTemplate, prompts.FewShotPromptWithTemplates)
    for method in (template.format, template.aformat)
}


def asking_syntax() -> str | None:
    """The syntax in which the calling template formats examples again, or `ONCE`; None where no template calls."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code in _FORMAT_ONCE:
            return ONCE
        if frame.f_code in _FORMAT_TWICE:
            return frame.f_locals["self"].template_format
    return None


def escaped(value: Any, syntax: str) -> Any:
    """What a second formatting in that syntax turns back into `value`. One that needs no escape keeps its type."""
    text = str(value).translate(str.maketrans(_ESCAPES[syntax]))
    return value if text == str(value) else text
