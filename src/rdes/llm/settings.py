"""Which LLM to use, and how."""

from typing import Literal

from pydantic import Field, field_validator

from rdes.validation import Checked

BACKENDS = ("hf", "openai", "vllm")


class LLMSettings(Checked):
    spec: str = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"
    context_length: int = Field(4096, ge=64)
    input_price: float | None = Field(None, ge=0)
    output_price: float | None = Field(None, ge=0)

    # Local models
    revision: str | None = None
    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    chat_template: bool = False

    # Servers
    base_url: str | None = None

    @field_validator("spec")
    @classmethod
    def _names_a_backend(cls, spec: str) -> str:
        backend, _, name = spec.partition(":")
        if backend not in BACKENDS or not name:
            raise ValueError(f'"{spec}" must be hf:NAME_OR_PATH, openai:NAME or vllm:NAME')
        return spec

    @property
    def backend(self) -> str:
        return self.spec.partition(":")[0]

    @property
    def name(self) -> str:
        return self.spec.partition(":")[2]

    @property
    def remote(self) -> bool:
        return self.backend == "openai"
