"""The vLLM engine, in process."""

import os
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from rdes.errors import LLMError, require
from rdes.llm.backends.completion import Completion
from rdes.llm.backends.dialect import continuations
from rdes.llm.backends.hf import TransformersLLM
from rdes.llm.backends.top_logprobs import END, LOWEST, TOP, Token
from rdes.llm.base import ChoiceRequest, Finished, LikelihoodRequest, Reply, Request
from rdes.llm.settings import LLMSettings

BATCH = 256
"""The engine gets this many requests at once, and they are cached together."""


class _Job(NamedTuple):
    request: Request
    prompt: list[int]
    output: list[int]
    """The tokens whose likelihood is asked for, if any."""
    room: int
    """The tokens that the engine must be able to write."""


class VLLM:
    def __init__(self, settings: LLMSettings) -> None:
        self.settings = settings
        # Makes the same tokens as the transformers back end, without loading weights or touching a GPU.
        self._local = TransformersLLM(settings.model_copy(update={"device": "cpu"}))
        self._turn = threading.Lock()  # a call of the engine takes every finished request, another thread's too

    @property
    def identity(self) -> dict[str, str]:
        return self._local.identity | {"backend": "vllm", "precision": self.settings.precision}

    @property
    def context_length(self) -> int:
        return self._local.context_length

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

    @cached_property
    def _ends(self) -> set[int]:
        """The tokens that end a reply. vLLM knows only those that the model's configuration declares."""
        prompts = self._local.prompts
        turn_end = [prompts.tokenizer.convert_tokens_to_ids(prompts.turn_end)] if prompts.chat else []
        return {prompts.tokenizer.eos_token_id, *turn_end} - {None}

    def _sampling(self, request: Request, room: int) -> Any:
        if isinstance(request, LikelihoodRequest):
            return self._vllm.SamplingParams(temperature=0, max_tokens=1, prompt_logprobs=0, detokenize=False)
        if isinstance(request, ChoiceRequest):
            texts = continuations(request)
            if self._local.prompts.chat:  # the end of the turn ends the label, and after messages no cue precedes it
                texts = list(request.choices) if request.messages else [text.removesuffix("\n") for text in texts]
            constraint = self._vllm.sampling_params.StructuredOutputsParams(choice=texts)
            options: dict[str, Any] = {"max_tokens": room, "logprobs": TOP, "structured_outputs": constraint}
        else:
            stop = request.for_chat().stop if self._local.prompts.chat else request.stop
            options = {"max_tokens": request.max_tokens, "stop": list(stop)}
        return self._vllm.SamplingParams(
            temperature=request.temperature, seed=request.seed, stop_token_ids=sorted(self._ends), **options
        )

    def _job(self, request: Request) -> _Job:
        prompts = self._local.prompts
        if isinstance(request, LikelihoodRequest):
            continuation = prompts.continued(request)
            return _Job(request, continuation.context.tokens, continuation.tokens, room=1)
        is_choice = isinstance(request, ChoiceRequest)
        room = max(map(len, prompts.choices(request))) + 1 if is_choice else request.max_tokens
        return _Job(request, prompts.context(request).tokens, [], room)

    def stream(self, requests: Sequence[Request]) -> Iterator[Finished]:
        limit, jobs = self.context_length, {}
        for position, job in enumerate(map(self._job, requests)):
            if (needed := len(job.prompt) + len(job.output) + job.room) > limit:
                yield [(position, Reply(error=f"the prompt needs {needed} tokens and the context holds {limit}"))]
            elif not job.prompt:
                yield [(position, Reply(error="the prompt is empty"))]
            else:
                jobs[position] = job
        order = sorted(jobs, key=lambda position: jobs[position].prompt)  # neighbours share a prefix
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            with self._turn:
                replies = self._generate([jobs[position] for position in batch])
            yield list(zip(batch, replies, strict=True))

    def _generate(self, jobs: list[_Job]) -> list[Reply]:
        engine = self._engine
        prompts = [{"prompt_token_ids": job.prompt + job.output} for job in jobs]
        sampling = [self._sampling(job.request, self.context_length - len(job.prompt)) for job in jobs]
        try:
            results = engine.generate(prompts, sampling, use_tqdm=False)
        except Exception as error:
            raise LLMError(f"The vLLM engine failed ({type(error).__name__}). Its log above says why.") from error
        return [self._reply(job, result) for job, result in zip(jobs, results, strict=True)]

    def _reply(self, job: _Job, result: Any) -> Reply:
        if isinstance(job.request, LikelihoodRequest):
            places = enumerate(job.output, start=len(job.prompt))
            logprobs = [max(result.prompt_logprobs[place][token].logprob, LOWEST) for place, token in places]
            return Reply("", (sum(logprobs, 0.0),), len(job.prompt), len(job.output))
        written = result.outputs[0]
        path = list(map(self._token, written.token_ids, written.logprobs or (), strict=False))
        cut = written.finish_reason == "length"
        return Completion(written.text, path, len(job.prompt), len(written.token_ids), cut).reply(job.request)

    def _token(self, generated: int, top: dict[int, Any]) -> Token:
        listed = {
            token: (END if token in self._ends else (entry.decoded_token or "").encode(), entry.logprob)
            for token, entry in top.items()
        }
        return Token.among(*listed[generated], listed.values())
