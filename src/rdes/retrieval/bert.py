"""BERT and MPNet sentence encoders, without padding.

Texts lie end to end, so that every matrix product is large, and texts of one length attend as one batch. This is
several times faster than sentence-transformers, and starts without importing it.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from rdes.batching import batches
from rdes.hardware import fast_float, has_onednn_operators

BATCH_TOKENS = 1024
ATTENTION_NAMES = {
    "bert": ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"),
    "mpnet": ("attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm"),
}


class _Linear:
    """The weights are rearranged once for the CPU's kernel, which makes a single text 1.5 times as fast."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.packed = weight.is_cpu and not weight.requires_grad and has_onednn_operators()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, BATCH_TOKENS) if self.packed else weight
        self.bias = bias

    def __call__(self, x: Tensor) -> Tensor:
        if self.packed:
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")
        return functional.linear(x, self.weight, self.bias)


def _distance_buckets(length: int) -> Tensor:
    """MPNet's 32 buckets for the distance from each token to each other: exact below 8, then logarithmic to 128."""
    offset = torch.arange(length) - torch.arange(length)[:, None]
    far = (8 + (torch.log(offset.abs().clamp_min(1) / 8) / math.log(16) * 8).long()).clamp_max(15)
    return 16 * (offset > 0) + torch.where(offset.abs() < 8, offset.abs(), far)


class PackedEncoder:
    """Mean-pools the last layer. It runs where its weights are, and gradients flow back to them.

    With `inner_layers`, which count from 1, a second unit vector follows the first: the mean of those layers.
    """

    def __init__(
        self, config: dict[str, Any], weights: dict[str, Tensor], tokenizer: Tokenizer, inner_layers: Sequence[int] = ()
    ) -> None:
        self.inner_layers = inner_layers
        self.device = weights["embeddings.word_embeddings.weight"].device
        dtype = getattr(torch, fast_float(self.device))

        def pair(*names: str) -> tuple[Tensor, Tensor]:
            weight, bias = (torch.cat([weights[f"{name}.{part}"] for name in names]) for part in ("weight", "bias"))
            return weight.to(dtype), bias.to(dtype)

        self.tokenizer, self.heads, self.epsilon = tokenizer, config["num_attention_heads"], config["layer_norm_eps"]
        self.words = weights["embeddings.word_embeddings.weight"].to(dtype)
        positions = weights["embeddings.position_embeddings.weight"]
        if config["model_type"] == "mpnet":
            self.positions = positions[2:].to(dtype)
            by_distance = weights["encoder.relative_attention_bias.weight"].T.to(dtype)
            self.attention_bias: Tensor | None = by_distance[:, _distance_buckets(len(self.positions))]
        else:
            self.positions = (positions + weights["embeddings.token_type_embeddings.weight"][0]).to(dtype)
            self.attention_bias = None
        self.first_norm = pair("embeddings.LayerNorm")
        self.layers = []
        for layer in (f"encoder.layer.{i}" for i in range(config["num_hidden_layers"])):
            *inputs, output, norm = (f"{layer}.attention.{name}" for name in ATTENTION_NAMES[config["model_type"]])
            weight, bias = pair(*inputs)
            attention = _Linear(weight, bias), _Linear(*pair(output)), pair(norm)
            up, down = (_Linear(*pair(f"{layer}.{name}.dense")) for name in ("intermediate", "output"))
            self.layers.append((*attention, up, down, pair(f"{layer}.output.LayerNorm")))

    def tokenise(self, texts: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self.tokenizer.encode_batch_fast(list(texts))]

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        tokens = self.tokenise(texts)
        vectors = np.empty((len(texts), self.words.shape[1] * (2 if self.inner_layers else 1)), np.float32)
        by_length = sorted(range(len(texts)), key=lambda i: len(tokens[i]))
        for rows in batches(by_length, lambda i: len(tokens[i]), BATCH_TOKENS):
            vectors[rows] = self.forward([tokens[i] for i in rows]).cpu().numpy()
        return vectors

    def _norm(self, x: Tensor, parameters: tuple[Tensor, Tensor]) -> Tensor:
        return functional.layer_norm(x, x.shape[1:], *parameters, self.epsilon)

    def _attend(self, projected: Tensor, length: int) -> Tensor:
        size = self.words.shape[1] // self.heads
        query, key, value = projected.view(-1, length, 3, self.heads, size).permute(2, 0, 3, 1, 4)
        scores = (query @ key.mT).mul_(size**-0.5)
        if self.attention_bias is not None:
            scores += self.attention_bias[:, :length, :length]
        return (scores.softmax(-1) @ value).transpose(1, 2).reshape(len(projected), -1)

    def forward(self, texts: list[list[int]]) -> Tensor:
        """`texts` are sorted by length."""
        runs = {length: length * len(list(same)) for length, same in groupby(map(len, texts))}
        sizes = list(runs.values())
        words = torch.tensor([token for text in texts for token in text], device=self.device)
        places = torch.tensor([place for text in texts for place in range(len(text))], device=self.device)
        x = self._norm(self.words[words] + self.positions[places], self.first_norm)
        inner = []
        for depth, (project, merge, attention_norm, up, down, last_norm) in enumerate(self.layers, start=1):
            attended = torch.cat([*map(self._attend, project(x).split(sizes), runs, strict=True)])
            x = self._norm(merge(attended).add_(x), attention_norm)
            x = self._norm(down(functional.gelu(up(x))).add_(x), last_norm)
            if depth in self.inner_layers:
                inner.append(x.float())
        pooled = _pooled(x.float(), runs)
        return torch.cat([pooled, _pooled(torch.stack(inner).sum(0), runs)], 1) if inner else pooled


def _pooled(x: Tensor, runs: dict[int, int]) -> Tensor:
    """A unit vector for each text. `runs` has the tokens of all the texts of each length."""
    by_length = zip(x.split(list(runs.values())), runs, strict=True)
    return functional.normalize(torch.cat([run.view(-1, length, x.shape[1]).sum(1) for run, length in by_length]))
