"""The vLLM engine, in process."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from rdes.errors import LLMError, require
from rdes.llm.backends.completion import Completion
from rdes.llm.backends.dialect import continuations
from rdes.llm.backends.hf import TransformersLLM
from rdes.llm.backends.top_logprobs import TOP, Token
from rdes.llm.base import Finished, Reply, Request
from rdes.llm.settings import LLMSettings

BATCH = 256
"""The engine gets this many requests at once, and they are cached together."""


def _token(generated: int, top: dict[int, Any]) -> Token:
    texts = {token: (entry.decoded_token or "").encode() for token, entry in top.items()}
    rising = sorted(top, key=lambda token: top[token].logprob)
    return Token(texts[generated], top[generated].logprob, {texts[token]: top[token].logprob for token in rising})


class VLLM:
    def __init__(self, settings: LLMSettings) -> None:
        self.settings = settings
        # Makes the same tokens as the transformers back end, without loading weights or touching a GPU.
        self._prompts = TransformersLLM(settings.model_copy(update={"device": "cpu"}))

    @property
    def identity(self) -> dict[str, str]:
        return self._prompts.identity | {"backend": "vllm", "precision": self.settings.precision}

    @property
    def context_length(self) -> int:
        return self._prompts.context_length

    @cached_property
    def _vllm(self) -> Any:
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        return require("vllm", "vllm")

    @cached_property
    def _engine(self) -> Any:
        try:
            return self._vllm.LLM(
                self.settings.name,
                revision=self.settings.revision,
                tokenizer_revision=self.settings.revision,
                dtype=self.settings.precision,
                max_model_len=self.context_length,
                enable_prefix_caching=True,
                trust_remote_code=False,
            )
        except (OSError, ValueError, RuntimeError) as error:
            raise LLMError(f'vLLM cannot load "{self.settings.name}": {" ".join(str(error).split())}') from error

    def _sampling(self, request: Request, room: int) -> Any:
        options: dict[str, Any] = {"max_tokens": request.max_tokens, "stop": list(request.stop)}
        if request.choices:
            texts = continuations(request)
            if self.identity["prompt"] == "chat":  # the end of the turn ends the label
                texts = [text.removesuffix("\n") for text in texts]
            constraint = self._vllm.sampling_params.StructuredOutputsParams(choice=texts)
            options = {"max_tokens": room, "logprobs": TOP, "structured_outputs": constraint}
        return self._vllm.SamplingParams(temperature=request.temperature, seed=request.seed, **options)

    def stream(self, requests: Sequence[Request]) -> Iterator[Finished]:
        limit, prompts = self.context_length, {}
        for position, request in enumerate(requests):
            tokens = self._prompts.context(request).tokens
            answers = (len(self._prompts.tokenizer.encode(text)) + 1 for text in continuations(request))
            if (needed := len(tokens) + max(answers, default=request.max_tokens)) > limit:
                yield [(position, Reply(error=f"the prompt needs {needed} tokens and the context holds {limit}"))]
            else:
                prompts[position] = tokens
        order = sorted(prompts, key=prompts.__getitem__)  # neighbours share a prefix
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            replies = self._generate([requests[i] for i in batch], [prompts[i] for i in batch])
            yield list(zip(batch, replies, strict=True))

    def _generate(self, requests: list[Request], prompts: list[list[int]]) -> Iterator[Reply]:
        engine = self._engine
        sampling = [self._sampling(r, self.context_length - len(p)) for r, p in zip(requests, prompts, strict=True)]
        try:
            outputs = engine.generate([{"prompt_token_ids": prompt} for prompt in prompts], sampling, use_tqdm=False)
        except Exception as error:
            raise LLMError(f"The vLLM engine failed ({type(error).__name__}). Its log above says why.") from error
        for request, prompt, output in zip(requests, prompts, outputs, strict=True):
            written = output.outputs[0]
            path = list(map(_token, written.token_ids, written.logprobs or ()))
            cut = written.finish_reason == "length"
            yield Completion(written.text, path, len(prompt), len(written.token_ids), cut).reply(request)
