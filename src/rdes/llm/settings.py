"""Which LLM to use, and how."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_validator, model_validator

from rdes.llm.endpoint import default_url, named_url, origin
from rdes.validation import Checked

BACKENDS = ("hf", "openai", "vllm")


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

    @model_validator(mode="after")
    def _suits_the_backend(self) -> Self:
        if self.backend == "vllm" and self.precision in ("int8", "int7"):
            raise ValueError(f'the precision "{self.precision}" is for hf: models. For vLLM, name a quantised model')
        if self.remote and self.replicas > 1:
            raise ValueError('"replicas" is for hf: and vllm: models. For a server, raise "concurrency"')
        return self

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
