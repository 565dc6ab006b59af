"""Forward passes of a causal model over many sequences at once, each ending in a tree of tokens.

`PackedEngine` lays the sequences end to end with no padding, so that matrix products are large, and lets each attend
only to itself, so that its result does not depend on its neighbours. `PlainEngine` does the same work with ordinary
forward passes, for architectures whose attention we do not replace.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from inspect import signature
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor
from transformers import AttentionInterface

Path = tuple[int, ...]
T = TypeVar("T")

PACKED_ARCHITECTURES = ("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma3_text", "smollm3", "olmo2", "gpt2")


@dataclass
class Context:
    """The tokens that a sequence has read, with what the engine remembers of them."""

    tokens: list[int]
    read: int = 0
    shared: int = 0
    """How many leading tokens other sequences are likely to have too."""
    memory: Any = None


@dataclass(frozen=True)
class Step:
    """Read the context's unread tokens, then try `branches` after them without keeping those.

    `branches` holds every beginning of each of its paths, shorter ones first.
    """

    context: Context
    branches: Sequence[Path] = ()

    @property
    def unread(self) -> list[int]:
        return self.context.tokens[self.context.read :]


class Engine(Protocol):
    def run(self, steps: Sequence[Step]) -> Iterator[Tensor]:
        """For each step, next-token logits: a row after the unread tokens, if any, then one after each branch."""


def batches(items: Sequence[T], size: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Runs of consecutive items whose sizes add up to at most `limit`; a larger item goes alone."""
    batch: list[T] = []
    total = 0
    for item in items:
        if batch and total + size(item) > limit:
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size(item)
    if batch:
        yield batch


class PlainEngine:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.cache_name = "cache" if "cache" in signature(model.forward).parameters else "past_key_values"

    def _forward(self, tokens: list[int], **options: Any) -> Any:
        return self.model(torch.tensor([tokens], device=self.model.device), **options)

    def run(self, steps: Sequence[Step]) -> Iterator[Tensor]:
        for step in steps:
            context, rows = step.context, []
            if step.unread:
                if context.memory is None:
                    output = self._forward(context.tokens, use_cache=True)
                else:
                    output = self._forward(step.unread, use_cache=True, **{self.cache_name: context.memory})
                context.read, context.memory = len(context.tokens), getattr(output, self.cache_name, None)
                rows.append(output.logits[0, -1])
            after: dict[Path, Tensor] = {}
            for path in reversed(step.branches):
                if path not in after:
                    logits = self._forward([*context.tokens, *path], use_cache=False).logits[0, -len(path) :].clone()
                    after.update((path[: depth + 1], row) for depth, row in enumerate(logits))
            yield torch.stack(rows + [after[path] for path in step.branches])


@lru_cache(maxsize=64)
def _ancestry(branches: tuple[Path, ...]) -> Tensor:
    """Row i marks branch i and its beginnings."""
    place = {path: i for i, path in enumerate(branches)}
    pairs = [(i, place[path[: depth + 1]]) for i, path in enumerate(branches) for depth in range(len(path))]
    seen = torch.zeros(len(branches), len(branches), dtype=torch.bool)
    seen[tuple(torch.tensor(pairs).T)] = True
    return seen


@dataclass
class _Segment:
    """One step's stretch of the packed sequence."""

    step: Step
    start: int
    masks: dict[int | None, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        context, branches = self.step.context, self.step.branches
        self.past, self.length = context.read, len(context.tokens)
        self.tokens = self.step.unread + [path[-1] for path in branches]
        self.positions = [*range(self.past, self.length), *(self.length + len(path) - 1 for path in branches)]
        self.stop = self.start + len(self.tokens)
        self.wanted = range(self.stop - len(branches) - bool(self.step.unread), self.stop)

    def mask(self, window: int | None, repeats: int, like: Tensor) -> Tensor:
        if window not in self.masks:
            seen = torch.ones(len(self.tokens), self.past + len(self.tokens), dtype=torch.bool).tril(self.past)
            if branches := tuple(self.step.branches):
                seen[-len(branches) :, -len(branches) :] = _ancestry(branches)
            if window:
                keys = torch.tensor([*range(self.past), *self.positions])
                seen &= keys[self.past :, None] - keys < window
            self.masks[window] = torch.where(seen, 0.0, -torch.inf).to(like).repeat(repeats, 1)
        return self.masks[window]


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, segments: list[_Segment], **options: Any
) -> tuple[Tensor, None]:
    """Attention over a packed sequence. Tensors are (1, heads, tokens, head size)."""
    fresh, outputs = torch.stack([key, value]), []
    (_, heads, _, size), shared_heads = query.shape, key.shape[1]
    for segment in segments:
        memory = segment.step.context.memory
        pair = fresh[..., segment.start : segment.stop, :]
        if segment.past:
            pair = torch.cat([memory[module.layer_idx], pair], dim=-2)
        memory[module.layer_idx] = pair[..., : segment.length, :]
        # Heads that share keys become rows of one head, which is several times faster for a few tokens.
        output = torch.nn.functional.scaled_dot_product_attention(
            query[:, :, segment.start : segment.stop].reshape(1, shared_heads, -1, size),
            pair[0],
            pair[1],
            attn_mask=segment.mask(options.get("sliding_window"), heads // shared_heads, query),
            scale=options.get("scaling"),
        )
        outputs.append(output.reshape(1, heads, -1, size).transpose(1, 2))
    return torch.cat(outputs, dim=1), None


AttentionInterface.register("rdes_packed", _attend)


class PackedEngine:
    def __init__(self, model: Any) -> None:
        model.set_attn_implementation("rdes_packed")
        self.model = model
        self.batch_tokens = 1024 if model.device.type == "cpu" else 4096
        self._opening = lru_cache(maxsize=4)(self._read_opening)

    def _read_opening(self, tokens: Path) -> dict[int, Tensor]:
        context = Context(list(tokens))
        next(self.run([Step(context)]))
        return context.memory

    def run(self, steps: Sequence[Step]) -> Iterator[Tensor]:
        for step in steps:
            context = step.context
            if context.memory is None:
                context.read = context.shared
                context.memory = dict(self._opening(tuple(context.tokens[: context.read]))) if context.read else {}
        for batch in batches(steps, lambda step: len(step.unread) + len(step.branches), self.batch_tokens):
            segments: list[_Segment] = []
            for step in batch:
                segments.append(_Segment(step, segments[-1].stop if segments else 0))
                step.context.read = len(step.context.tokens)
            logits = self.model(
                input_ids=self._tensor([token for segment in segments for token in segment.tokens])[None],
                position_ids=self._tensor([place for segment in segments for place in segment.positions])[None],
                logits_to_keep=self._tensor([row for segment in segments for row in segment.wanted]),
                use_cache=False,
                segments=segments,
            ).logits[0]
            yield from logits.split([len(segment.wanted) for segment in segments])

    def _tensor(self, values: list[int]) -> Tensor:
        return torch.tensor(values, device=self.model.device)


def engine_for(model: Any) -> Engine:
    return PackedEngine(model) if model.config.model_type in PACKED_ARCHITECTURES else PlainEngine(model)
