"""Forward passes of a causal model over many sequences at once, each ending in a tree of tokens.

`PackedEngine` lays the sequences end to end with no padding, so that matrix products are large, and lets each attend
only to itself, so that its result does not depend on its neighbours. `PlainEngine` does the same work with ordinary
forward passes, for architectures whose attention we do not replace.
"""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache
from inspect import signature
from itertools import pairwise
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import AttentionInterface, DynamicCache, DynamicLayer
from transformers.cache_utils import DynamicSlidingWindowLayer

from rdes.batching import batches
from rdes.llm.engine.prefixes import Memory, Prefixes, first_tokens

Path = tuple[int, ...]

PACKED_ARCHITECTURES: tuple[str, ...] = (
    "llama",
    "mistral",
    "qwen2",
    "qwen3",
    "gemma",
    "gemma3_text",
    "smollm3",
    "olmo2",
    "gpt2",
)
PACKED_ARCHITECTURES += ("gemma2", "gemma3", "granite", "phi", "phi3")
ATTENTION_LAYERS = (DynamicLayer, DynamicSlidingWindowLayer)
"""Caches that go on by several tokens a pass. A recurrent state may take only one."""
CPU_BLOCK = 16
"""The tokens that attend together on a CPU."""
PIECE_TOKENS = 32


@dataclass
class Context:
    """The tokens that a sequence has read, with what the engine remembers of them."""

    tokens: list[int]
    read: int = 0
    shared: int = 0
    """How many leading tokens other sequences are likely to have too."""
    memory: Any = None

    def take_back(self, count: int) -> None:
        del self.tokens[-count:]
        self.read -= count


@dataclass(frozen=True)
class Step:
    """Read the context's unread tokens, then try `branches` after them without keeping those.

    `branches` holds every beginning of each of its paths, shorter ones first.
    """

    context: Context
    branches: Sequence[Path] = ()
    rows: int = 1
    """After how many of the last unread tokens the logits are wanted."""

    @property
    def unread(self) -> list[int]:
        return self.context.tokens[self.context.read :]


class Engine(Protocol):
    def run(self, steps: Sequence[Step]) -> Iterator[Tensor]:
        """For each step, next-token logits: its `rows` if it has unread tokens, then one after each branch."""

    def can_forget(self, context: Context) -> bool:
        """Whether the tokens of the context's next step can be taken back."""

    def forget(self, context: Context, count: int) -> None:
        """Take back the last `count` tokens, all of the last step, and keep what is remembered of the others."""


def _holds_only(cache: Any, layer_types: tuple[type, ...]) -> bool:
    return type(cache) is DynamicCache and all(type(layer) in layer_types for layer in cache.layers)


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
                rows.extend(output.logits[0, -step.rows :])
            after: dict[Path, Tensor] = {}
            for path in reversed(step.branches):
                if path not in after:
                    logits = self._after(context, path)
                    after.update((path[: depth + 1], row) for depth, row in enumerate(logits))
            yield torch.stack(rows + [after[path] for path in step.branches])

    def _after(self, context: Context, path: Path) -> Tensor:
        """The logits after each token of `path`, from a copy of what is remembered of the context."""
        if context.memory is None:
            return self._forward([*context.tokens, *path], use_cache=False).logits[0, -len(path) :].clone()
        memory = {self.cache_name: deepcopy(context.memory)}
        pieces = [list(path)] if _holds_only(context.memory, ATTENTION_LAYERS) else [[token] for token in path]
        return torch.cat([self._forward(piece, use_cache=True, **memory).logits[0] for piece in pieces])

    def can_forget(self, context: Context) -> bool:
        """Not with a recurrent state, nor with a sliding window, whose cache has let the older keys go."""
        return _holds_only(context.memory, (DynamicLayer,))

    def forget(self, context: Context, count: int) -> None:
        context.memory.crop(-count)
        context.take_back(count)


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
    masks: dict[int | None, list[tuple[int, int, Tensor]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        context, branches = self.step.context, self.step.branches
        self.past, self.length = context.read, len(context.tokens)
        self.tokens = self.step.unread + [path[-1] for path in branches]
        self.positions = [*range(self.past, self.length), *(self.length + len(path) - 1 for path in branches)]
        self.stop = self.start + len(self.tokens)
        self.wanted = range(self.stop - len(branches) - (self.step.rows if self.step.unread else 0), self.stop)

    def remember(self, layer: int, fresh: Tensor) -> Tensor:
        """The keys and values of all its tokens.

        They are kept in pieces, and joined only for the moment, in memory that the processor still has in its cache.
        Keeping them joined would copy the opening for every sequence, and all of a sequence for every token it writes.
        """
        memory = self.step.context.memory
        pieces = memory.get(layer, ())
        if unread := self.length - self.past:
            new = fresh[..., :unread, :]
            if pieces and pieces[-1].shape[-2] + unread <= PIECE_TOKENS:
                memory[layer] = (*pieces[:-1], torch.cat([pieces[-1], new], dim=-2))
            else:
                memory[layer] = (*pieces, new.clone())  # a view would keep its whole batch in memory
        return torch.cat([*pieces, fresh], dim=-2) if pieces else fresh

    def blocks(self, window: int | None, repeats: int, like: Tensor) -> list[tuple[int, int, Tensor]]:
        """Stretches of the tokens, each with its mask over the keys up to its own: later ones are never seen."""
        if window not in self.masks:
            count = len(self.tokens)
            seen = torch.ones(count, self.past + count, dtype=torch.bool).tril(self.past)
            if branches := tuple(self.step.branches):
                seen[-len(branches) :, -len(branches) :] = _ancestry(branches)
            if window:
                keys = torch.tensor([*range(self.past), *self.positions])
                seen &= keys[self.past :, None] - keys < window
            mask = torch.where(seen, 0.0, -torch.inf).to(like)
            starts = range(0, count, CPU_BLOCK if like.is_cpu else count)
            self.masks[window] = [
                (start, stop, mask[start:stop, : self.past + stop].repeat(repeats, 1))
                for start, stop in pairwise([*starts, count])
            ]
        return self.masks[window]


def _attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float, cap: float | None) -> Tensor:
    """For a block that fits its cache, a CPU is twice as fast with plain products as with the fused kernel.

    Gemma 2 keeps its scores within a `cap`, which that kernel cannot do.
    """
    if cap:
        return (query @ key.mT).mul_(scale / cap).tanh_().mul_(cap).add_(mask).softmax(-1) @ value
    if query.is_cpu:
        return torch.baddbmm(mask, query, key.mT, alpha=scale).softmax(-1) @ value
    return torch.nn.functional.scaled_dot_product_attention(query[None], key[None], value[None], mask, scale=scale)[0]


_SEGMENTS: ContextVar[list[_Segment]] = ContextVar("segments")
"""Those of the running pass. Not every model hands its keyword arguments down to its attention."""


def _attend(module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, **options: Any) -> tuple[Tensor, None]:
    """Attention over a packed sequence. Tensors are (1, heads, tokens, head size)."""
    (_, heads, tokens, size), shared_heads = query.shape, key.shape[1]
    fresh, output = torch.cat([key, value]), query.new_empty(1, tokens, heads, size)
    scale, cap = options.get("scaling") or size**-0.5, options.get("softcap")
    for segment in _SEGMENTS.get():
        pair = segment.remember(module.layer_idx, fresh[..., segment.start : segment.stop, :])
        for start, stop, own_mask in segment.blocks(options.get("sliding_window"), heads // shared_heads, query):
            rows = slice(segment.start + start, segment.start + stop)
            keys, values = pair[..., : segment.past + stop, :]
            # Heads that share keys become rows of one head, which is several times faster for a few tokens.
            queries = query[0, :, rows].reshape(shared_heads, -1, size)
            attended = _attention(queries, keys, values, own_mask, scale, cap)
            output[0, rows] = attended.reshape(heads, -1, size).transpose(0, 1)
    return output, None


AttentionInterface.register("rdes_packed", _attend)


class PackedEngine:
    def __init__(self, model: Any) -> None:
        model.set_attn_implementation("rdes_packed")
        self.model = model
        self.batch_tokens = 1024 if model.device.type == "cpu" else 4096
        self._opening = lru_cache(maxsize=4)(self._read_opening)
        self._prefixes = Prefixes(CPU_BLOCK)

    def _read_opening(self, tokens: Path) -> Memory:
        context = Context(list(tokens), memory={})
        self._forward(self._segments([Step(context)]))
        return context.memory

    def run(self, steps: Sequence[Step]) -> Iterator[Tensor]:
        def size(step: Step) -> int:
            """Without regard to what may be recalled, so that batches do not depend on earlier calls."""
            context = step.context
            return len(context.tokens) - max(context.read, context.shared) + len(step.branches)

        for batch in batches(steps, size, self.batch_tokens):
            new = [step for step in batch if step.context.memory is None]
            for step in new:
                self._recall(step.context, step.rows)
            segments = self._segments(batch)
            logits = self._forward(segments)
            for step in new:
                self._prefixes.keep(step.context.tokens, step.context.shared, step.context.memory)
            yield from logits.split([len(segment.wanted) for segment in segments])

    def _recall(self, context: Context, rows: int) -> None:
        """Start from all that is known of the context, short of the last `rows` tokens, whose logits are wanted."""
        if known := self._prefixes.recall(context.tokens[:-rows], context.shared):
            context.read, context.memory = known
        else:
            context.read = context.shared
            context.memory = dict(self._opening(tuple(context.tokens[: context.read]))) if context.read else {}

    def _segments(self, steps: Sequence[Step]) -> list[_Segment]:
        """Lay the steps end to end. Their tokens then count as read."""
        segments: list[_Segment] = []
        for step in steps:
            segments.append(_Segment(step, segments[-1].stop if segments else 0))
            step.context.read = len(step.context.tokens)
        return segments

    def _forward(self, segments: list[_Segment]) -> Tensor:
        running = _SEGMENTS.set(segments)
        try:
            return self.model(
                input_ids=self._tensor([token for segment in segments for token in segment.tokens])[None],
                position_ids=self._tensor([place for segment in segments for place in segment.positions])[None],
                logits_to_keep=self._tensor([row for segment in segments for row in segment.wanted]),
                use_cache=False,
            ).logits[0]
        finally:
            _SEGMENTS.reset(running)

    def can_forget(self, context: Context) -> bool:
        return True

    def forget(self, context: Context, count: int) -> None:
        context.take_back(count)
        context.memory = first_tokens(context.memory, context.read)

    def _tensor(self, values: list[int]) -> Tensor:
        return torch.tensor(values, device=self.model.device)


def engine_for(model: Any, context_length: int = 0) -> Engine:
    config = model.config
    # Some GPT-2 models scale attention in their own way, which early releases of transformers do not pass on.
    rescaled = config.model_type == "gpt2" and (config.scale_attn_by_inverse_layer_idx or not config.scale_attn_weights)
    # Past its first context, Phi-3 changes its rotations for a whole pass, and so would for a long prompt's neighbours.
    rope = getattr(config, "rope_parameters", None) or {}
    stretched = rope.get("rope_type") == "longrope" and context_length > rope["original_max_position_embeddings"]
    fits = config.model_type in PACKED_ARCHITECTURES and not (rescaled or stretched)
    return PackedEngine(model) if fits else PlainEngine(model)
