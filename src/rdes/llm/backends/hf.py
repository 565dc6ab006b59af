"""Hugging Face causal models, in process."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
import transformers

from rdes.batching import batches
from rdes.errors import LLMError, loading
from rdes.hardware import TESTED_TORCH, fast_float, fast_integers, pick_device
from rdes.llm.base import ChoiceRequest, Finished, LikelihoodRequest, Reply, Request
from rdes.llm.engine.int8 import WEIGHT_LEVELS, quantise
from rdes.llm.engine.likelihood import Vocabulary, likelihoods
from rdes.llm.engine.packed import PACKED_ARCHITECTURES, Context, Engine, engine_for
from rdes.llm.engine.tokens import PromptTokenizer
from rdes.llm.engine.trie import Search, score, shortest_beginnings
from rdes.llm.engine.writing import Writer, write
from rdes.llm.settings import LLMSettings

log = logging.getLogger(__name__)

GROUP_TOKENS = 16_384
"""The requests that are in memory together hold at most this many tokens."""
GROUP_REQUESTS = 32


def pick_precision(wanted: str, device: torch.device, architecture: str) -> str:
    """The fastest that the hardware has. Integers are only for the architectures whose layers we know."""
    possible = device.type == "cpu" and architecture in PACKED_ARCHITECTURES
    if wanted == "auto":
        integers = fast_integers(device) if possible else ()
        return integers[0] if integers else fast_float(device)
    if wanted in WEIGHT_LEVELS and not possible:
        raise LLMError(
            f"{wanted} needs a CPU and one of the architectures {', '.join(PACKED_ARCHITECTURES)}. "
            "Set precision to auto."
        )
    return wanted


class TransformersLLM:
    def __init__(self, settings: LLMSettings, weights_of: TransformersLLM | None = None) -> None:
        self.settings, self._weights_of = settings, weights_of
        self.device = pick_device(settings.device)

    @contextmanager
    def _loading(self) -> Iterator[dict[str, Any]]:
        transformers.logging.disable_progress_bar()
        with loading(self.settings.name, LLMError):
            yield {"revision": self.settings.revision, "trust_remote_code": False}

    @cached_property
    def config(self) -> Any:
        with self._loading() as options:
            return transformers.AutoConfig.from_pretrained(self.settings.name, **options)

    @cached_property
    def tokenizer(self) -> Any:
        with self._loading() as options:
            return transformers.AutoTokenizer.from_pretrained(self.settings.name, **options)

    @cached_property
    def precision(self) -> str:
        return pick_precision(self.settings.precision, self.device, self.config.model_type)

    @cached_property
    def model(self) -> Any:
        if self._weights_of:
            return self._weights_of.model
        dtype = "auto" if self.precision in WEIGHT_LEVELS else self.precision  # as stored, which takes least memory
        with self._loading() as options:
            model = transformers.AutoModelForCausalLM.from_pretrained(
                self.settings.name, dtype=dtype, attn_implementation="eager", use_safetensors=True, **options
            )
        if self.precision in WEIGHT_LEVELS:
            if self.precision not in fast_integers(self.device):
                log.warning(
                    "%s is slow here: int8 needs AVX-512 VNNI, int7 needs AVX2, and both need one of torch %s. "
                    "Set precision to auto.",
                    self.precision,
                    ", ".join(TESTED_TORCH),
                )
            quantise(model, self.precision, getattr(torch, fast_float(self.device)))
        return model.to(self.device).eval()

    @cached_property
    def engine(self) -> Engine:
        return engine_for(self.model, self.context_length)

    def in_chat(self) -> TransformersLLM | None:
        if self._chat or not self.tokenizer.chat_template:
            return None
        return TransformersLLM(self.settings.model_copy(update={"chat_template": True}), weights_of=self)

    @cached_property
    def identity(self) -> dict[str, str]:
        folder = Path(self.settings.name)
        if folder.is_dir():
            files = sorted(set(folder.iterdir()) - {folder / ".DS_Store"})
            stamps = ((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)
            revision = ";".join(f"{name}:{size}:{time}" for name, size, time in stamps)
        else:
            with self._loading():  # the hub's cache keeps a file in a folder named after its commit
                config = transformers.utils.cached_file(str(folder), "config.json", revision=self.settings.revision)
            revision = Path(config).parent.name
        identity = {
            "backend": "hf",
            "model": self.settings.name,
            "revision": revision,
            "precision": self.precision,
            "prompt": "chat" if self._chat else "plain",
        }
        if self._chat and self.prompts.turn_end != self.tokenizer.eos_token:
            identity["turn_end"] = self.prompts.turn_end
        return identity

    @property
    def context_length(self) -> int:
        limit = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        return min(self.settings.context_length, limit or self.settings.context_length)

    @property
    def _chat(self) -> bool:
        return bool(self.settings.chat_template and self.tokenizer.chat_template)

    @cached_property
    def prompts(self) -> PromptTokenizer:
        return PromptTokenizer(self.tokenizer, self._chat)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.tokenizer.get_vocab())

    def context(self, request: Request) -> Context:
        return self.prompts.context(request)

    def _length(self, request: Request) -> tuple[int, int]:
        """The tokens of the prompt, and the most that its answer may take."""
        if isinstance(request, LikelihoodRequest):
            continuation = self.prompts.continued(request)
            return len(continuation.context.tokens), len(continuation.tokens)
        choices = self.prompts.choices(request)
        return len(self.context(request).tokens), max(map(len, choices), default=request.max_tokens)

    def stream(self, requests: Sequence[Request]) -> Iterator[Finished]:
        limit, lengths = self.context_length, []
        choosing: list[int] = []
        scoring: list[int] = []
        writing: list[int] = []
        for position, request in enumerate(requests):
            prompt, answer = self._length(request)
            lengths.append(prompt + answer)
            if lengths[-1] > limit:
                yield [(position, Reply(error=f"the prompt needs {lengths[-1]} tokens and the context holds {limit}"))]
            elif not prompt:
                yield [(position, Reply(error="the prompt is empty"))]
            elif isinstance(request, LikelihoodRequest):
                scoring.append(position)
            else:
                (choosing if request.choices else writing).append(position)

        def size(position: int) -> int:
            return max(lengths[position], GROUP_TOKENS // GROUP_REQUESTS)

        for positions, run in ((choosing, self._choose), (scoring, self._score)):
            positions.sort(key=lambda i: (requests[i].instruction, lengths[i]))
            for group in batches(positions, size, GROUP_TOKENS):
                yield list(zip(group, run([requests[i] for i in group]), strict=True))
        if writing:
            # Long prompts tend to have long replies, which should not be the last to start.
            writing.sort(key=lambda i: (requests[i].instruction, -lengths[i]))
            yield from write(self.engine, ((i, self._writer(requests[i])) for i in writing), size, GROUP_TOKENS)

    def _check_finite(self, scores: Sequence[float]) -> None:
        if not all(map(math.isfinite, scores)):
            raise LLMError(f"{self.settings.name} overflows in {self.precision}. Set precision to float32.")

    def _search(self, request: ChoiceRequest) -> Search:
        answers = self.prompts.choices(request)
        return Search(self.context(request), answers if request.whole else shortest_beginnings(answers), request.exact)

    @torch.inference_mode()
    def _choose(self, requests: list[Any]) -> list[Reply]:
        searches = list(map(self._search, requests))
        replies = []
        for request, search, scores in zip(requests, searches, score(self.engine, searches), strict=True):
            self._check_finite(scores)
            best = scores.index(max(scores))
            replies.append(Reply(request.choices[best], scores, len(search.context.tokens), len(search.answers[best])))
        return replies

    @torch.inference_mode()
    def _score(self, requests: list[Any]) -> list[Reply]:
        continuations = [self.prompts.continued(request) for request in requests]
        scores = likelihoods(self.engine, self._vocabulary, continuations)
        self._check_finite(scores)
        return [
            Reply("", (logprob,), len(each.context.tokens), len(each.tokens))
            for each, logprob in zip(continuations, scores, strict=True)
        ]

    @cached_property
    def _end_tokens(self) -> set[int]:
        declared = self.model.generation_config.eos_token_id
        ends = {self.tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])}
        return ends | {self.tokenizer.convert_tokens_to_ids(self.prompts.turn_end)} if self._chat else ends

    def _writer(self, request: Any) -> Writer:
        decode = partial(self.tokenizer.decode, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return Writer(request.for_chat() if self._chat else request, self.context(request), decode, self._end_tokens)
