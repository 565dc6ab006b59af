"""Tuning a sentence encoder, so that texts of one label lie close together."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from rdes.batching import batches
from rdes.progress import Observer
from rdes.retrieval.bert import PackedEncoder
from rdes.retrieval.encoder import LONGEST_READ, REVISIONS, Encoder, packed_parts

EPOCHS = 2
BATCH = 128
LEARNING_RATE = 3e-4
ANCHOR_LEARNING_RATE = 2e-3
SHARPNESS = 20.0
ANCHOR_EXAMPLES = 10
PASS_TOKENS = 4096
TEXT_TOKENS = 64
MOST_TOKENS = 600_000
"""With `TEXT_TOKENS`, this bounds the time for any pool, and leaves long texts enough steps."""


def _lessons(encoder: PackedEncoder, texts: Sequence[str], seed: int) -> list[tuple[int, list[int]]]:
    """The rows in the order of training, each with its tokens."""
    rng, lessons, total = np.random.default_rng(seed), [], 0
    for row in np.concatenate([rng.permutation(len(texts)) for _ in range(EPOCHS)]).tolist():
        *tokens, end = encoder.tokenise([texts[row][:LONGEST_READ]])[0]
        lessons.append((row, [*tokens[: TEXT_TOKENS - 1], end]))
        if (total := total + len(lessons[-1][1])) >= MOST_TOKENS:
            break
    return lessons


@torch.inference_mode(False)
@torch.enable_grad()
def tune(name: str, texts: Sequence[str], y: np.ndarray, seed: int, observer: Observer) -> Encoder:
    """Train the layers to bring each text close to its label's anchor. `y` is sorted. The anchors are not kept."""
    config, weights, tokenizer = packed_parts(name, REVISIONS[name])
    published = PackedEncoder(config, weights, tokenizer)
    weights["embeddings.word_embeddings.weight"] = published.words
    lessons = _lessons(published, texts, seed)
    starts = range(0, len(lessons), BATCH)
    observer.phase("Tuning the encoder", len(starts))

    first = np.flatnonzero(np.arange(len(y)) - np.searchsorted(y, y) < ANCHOR_EXAMPLES)
    sums = np.zeros((y[-1] + 1, published.words.shape[1]), np.float32)
    np.add.at(sums, y[first], Encoder.published(name).embed([texts[row] for row in first.tolist()]))
    anchors = functional.normalize(torch.tensor(sums, device=published.device)).requires_grad_()
    layers = {part: own.clone().requires_grad_() for part, own in weights.items() if part.startswith("encoder.layer.")}
    optimiser = torch.optim.AdamW([{"params": list(layers.values())}, {"params": [anchors]}], fused=True)
    rates = [LEARNING_RATE, ANCHOR_LEARNING_RATE]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, max(20, len(starts)), pct_start=0.1)

    for start in starts:
        by_length = sorted(lessons[start : start + BATCH], key=lambda lesson: len(lesson[1]))
        for part in batches(by_length, lambda lesson: len(lesson[1]), PASS_TOKENS):
            vectors = PackedEncoder(config, weights | layers, tokenizer).forward([tokens for _, tokens in part])
            labels = torch.tensor([y[row] for row, _ in part], device=published.device)
            logits = SHARPNESS * vectors @ functional.normalize(anchors).T
            (functional.cross_entropy(logits, labels, reduction="sum") / BATCH).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        observer.advance(1)
    return Encoder(name, REVISIONS[name], {part: own.detach().half().cpu().numpy() for part, own in layers.items()})
