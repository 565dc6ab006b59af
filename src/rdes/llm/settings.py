"""Which LLM to use, and how."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_validator, model_validator

from rdes.llm.endpoint import default_url, named_url, origin
from rdes.validation import Checked

BACKENDS = ("hf", "openai", "vllm")

OWN_FIELDS = ("model", "models", "prompt", "messages", "stream", "stream_options", "api_base", "base_url")
"""What `parameters` may not set. The last two would make a gateway send the texts elsewhere."""
THINKING_FIELDS = ("reasoning_effort", "reasoning", "effort", "thinking", "enable_thinking", "thinking_config")
SECRET = re.compile(
    r"(api|access|private|subscription).?key|authorization|password|secret|credential"
    r"|^((api|auth|access|bearer|session).?)?token$|^key$",
    re.IGNORECASE,
)


def _names(value: Any) -> Iterator[str]:
    """The keys of a JSON value, at every depth."""
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _names(inner)


class LLMSettings(Checked):
    model_config = ConfigDict(hide_input_in_errors=True)  # a refused address may hold a password
    page = "docs/llms.md"

    spec: str = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"
    context_length: int = Field(4096, ge=64)
    chat_template: bool | None = None
    """None lets `fit` try both formats, and means a plain prompt until then."""
    input_price: float | None = Field(None, ge=0)
    output_price: float | None = Field(None, ge=0)

    # Local models
    revision: str | None = None
    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16", "float16", "int8", "int7"] = "auto"
    replicas: int = Field(1, ge=1)

    # Servers
    base_url: str | None = None
    concurrency: int = Field(8, ge=1, le=512)
    timeout: float = Field(120.0, gt=0)
    retries: int = Field(4, ge=0)
    reasoning_tokens: int = Field(4096, ge=0)
    thinking: Literal["auto", "off", "minimal", "low", "medium", "high", "xhigh", "max"] = "auto"
    """With "auto", a label gets as little as the model allows, and anything else the provider's default."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """The provider's own fields, for the body of each request. None takes a field out."""

    @field_validator("spec")
    @classmethod
    def _names_a_backend(cls, spec: str) -> str:
        backend, _, name = spec.partition(":")
        if backend not in BACKENDS or not name:
            raise ValueError(f'"{spec}" must be hf:NAME_OR_PATH, openai:NAME or vllm:NAME')
        return spec

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_address(cls, url: str | None) -> str | None:
        if url is not None:
            origin(url)
        return url

    @field_validator("thinking", mode="before")
    @classmethod
    def _may_spell_off_otherwise(cls, thinking: Any) -> Any:
        return "off" if thinking is False or thinking == "none" else thinking  # YAML reads a bare off as False

    @field_validator("parameters")
    @classmethod
    def _are_fit_to_send_and_save(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        try:
            parameters = json.loads(json.dumps(parameters, allow_nan=False))
        except TypeError, ValueError:
            raise ValueError("it must hold only what JSON can. Put a date in quotes") from None
        for name in (*parameters, *_names(parameters.get("extra_body"))):
            if name.lower() in OWN_FIELDS:
                raise ValueError(f'RDES decides "{name}" itself. Take it out')
        for name in _names(parameters):
            if SECRET.search(name):
                raise ValueError(f'"{name}" would be saved with the model. Keys come from the environment')
        return parameters

    @model_validator(mode="after")
    def _suits_the_backend(self) -> Self:
        if self.backend == "vllm" and self.precision in ("int8", "int7"):
            raise ValueError(f'the precision "{self.precision}" is for hf: models. For vLLM, name a quantised model')
        if self.remote and self.replicas > 1:
            raise ValueError('"replicas" is for hf: and vllm: models. For a server, raise "concurrency"')
        if not self.remote and (self.parameters or self.effort):
            named = '"parameters"' if self.parameters else 'A level of "thinking"'
            raise ValueError(f"{named} is for openai: models. Take it out, or put the model behind a server")
        if self.thinking != "auto" and self.parameters_set_thinking:
            raise ValueError('"thinking" and "parameters" both say how much to think. Keep one of them')
        return self

    @property
    def effort(self) -> str | None:
        """The level of thinking, if one is asked for."""
        return None if self.thinking in ("auto", "off") else self.thinking

    @property
    def parameters_set_thinking(self) -> bool:
        return any(name in THINKING_FIELDS for name in _names(self.parameters))

    @property
    def backend(self) -> str:
        return self.spec.partition(":")[0]

    @property
    def name(self) -> str:
        return self.spec.partition(":")[2]

    @property
    def remote(self) -> bool:
        return self.backend == "openai"

    @property
    def url(self) -> str:
        """The server that an `openai:` model is asked through."""
        url = self.base_url or default_url()
        origin(url)
        return url.rstrip("/")

    @property
    def host(self) -> str | None:
        """The host that gets the texts, with its port if one is given; None for a local model."""
        return urlsplit(self.url).netloc if self.remote else None

    def pinned(self, fitted: LLMSettings | None = None) -> Self:
        """These settings with a server's address written out, so that no later environment can send texts elsewhere.

        `fitted` holds the settings that a model was fitted with. Its address stays unless the user names another: in
        `base_url`, or for another LLM in OPENAI_BASE_URL. Where neither has an address, there stays none.
        The prompt format that it was fitted with stays too, for the same LLM and unless the user names one.
        """
        if self.chat_template is None and fitted and fitted.spec == self.spec and fitted.chat_template is not None:
            return self.model_copy(update={"chat_template": fitted.chat_template}).pinned(fitted)
        if not self.remote or self.base_url:
            return self
        if fitted is None or not fitted.remote or (fitted.spec != self.spec and named_url()):
            return self.model_copy(update={"base_url": self.url})
        return self.model_copy(update={"base_url": fitted.url}) if fitted.base_url or named_url() else self
