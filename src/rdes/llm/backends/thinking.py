"""The `thinking` setting in each provider's own words. docs/providers.md has the sources."""

from typing import Any
from urllib.parse import urlsplit

from rdes.errors import LLMError
from rdes.llm.settings import LLMSettings

Switch = dict[str, Any]
"""Fields of a request's body that say how much to think."""

ANTHROPIC, DEEPSEEK = "api.anthropic.com", "api.deepseek.com"
NO_THINKING = {"enable_thinking": False}
"""For a chat template."""


def switches(settings: LLMSettings, kind: str) -> tuple[Switch, ...]:
    """What to try, in order, until the server accepts one. `kind` is the `owned_by` of its models."""
    host = urlsplit(settings.url).hostname
    if settings.parameters_set_thinking:
        return ()
    if settings.effort:
        return (_at_effort(settings.effort, host, kind),)
    if host == ANTHROPIC:  # without tools, the second means off too, and some models take only that
        return {"thinking": {"type": "disabled"}}, {"thinking": {"type": "between_tools"}}
    if host == DEEPSEEK:
        return ({"thinking": {"type": "disabled"}},)
    if kind == "llamacpp":
        return ({"chat_template_kwargs": NO_THINKING},)
    efforts = ("none",) if settings.thinking == "off" else ("none", "minimal", "low")
    for_template = {"chat_template_kwargs": NO_THINKING} if kind == "vllm" else {}
    return tuple({"reasoning_effort": effort, **for_template} for effort in efforts)


def _at_effort(effort: str, host: str | None, kind: str) -> Switch:
    if host == ANTHROPIC:
        raise LLMError(
            f"{ANTHROPIC} ignores a level of thinking in OpenAI's API. "
            'Set "thinking" to auto or off, or give Anthropic\'s own field in "parameters": see docs/providers.md.'
        )
    switch: Switch = {"reasoning_effort": effort}
    if host == DEEPSEEK:
        switch["thinking"] = {"type": "enabled"}
    if kind in ("llamacpp", "vllm"):  # older releases hand a template nothing but these
        switch["chat_template_kwargs"] = {"enable_thinking": True, "reasoning_effort": effort}
    return switch
