"""Texts as a sentence encoder's embeddings."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rdes.errors import InputError, loading
from rdes.io.files import read_json
from rdes.progress import SILENT, Observer

log = logging.getLogger(__name__)

Encode = Callable[[Sequence[str]], np.ndarray]

SMALL = "sentence-transformers/all-MiniLM-L6-v2"
LARGE = "sentence-transformers/all-mpnet-base-v2"
FEW_EXAMPLES = 3000
"""A small pool gains most from the large encoder. A larger one gains as much by tuning the small, which is faster."""
PACKED = {SMALL: 256, LARGE: 384, "sentence-transformers/all-MiniLM-L12-v2": 128}
"""The encoders that `PackedEncoder` is known to reproduce, with the most tokens that each reads."""
FILES = ("config.json", "model.safetensors", "tokenizer.json")
TEXTS_AT_ONCE = 4096


def _mostly_latin(texts: Sequence[str]) -> bool:
    """At least half of the texts are at least half in Latin letters."""

    def latin(text: str) -> bool:
        return text.isascii() or sum(1 if letter < "\u0250" else -1 for letter in text if letter.isalpha()) >= 0

    return 2 * sum(map(latin, texts)) >= len(texts)


def encoder_for(wanted: str | None, texts: Sequence[str]) -> str | None:
    """The encoder that serves a pool of these texts."""
    name = (LARGE if len(texts) <= FEW_EXAMPLES else SMALL) if wanted == "auto" else wanted
    if name in (SMALL, LARGE) and not _mostly_latin(texts):
        log.warning(
            "The default encoder reads only the Latin script, so these texts are matched by their words and letters. "
            "The encoder sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 would match them by meaning too."
        )
        return None
    return name


def packed_parts(name: str) -> tuple[dict[str, Any], dict[str, Any], Any]:
    """The arguments of `PackedEncoder`."""
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from tokenizers import Tokenizer

    with loading(name, InputError):
        config, weights, rules = (Path(hf_hub_download(name, file)) for file in FILES)
        tokenizer = Tokenizer.from_file(str(rules))
        tokenizer.no_padding()
        tokenizer.enable_truncation(PACKED[name])
        return read_json(config), load_file(weights, "cuda" if torch.cuda.is_available() else "cpu"), tokenizer


def _packed(name: str, tuned: dict[str, np.ndarray]) -> Encode:
    from rdes.retrieval.bert import PackedEncoder

    config, weights, tokenizer = packed_parts(name)
    weights |= {part: weights[part].new_tensor(array) for part, array in tuned.items()}
    return PackedEncoder(config, weights, tokenizer)


def _any(name: str) -> Encode:
    import transformers
    from sentence_transformers import SentenceTransformer

    transformers.logging.disable_progress_bar()
    with loading(name, InputError):
        model: Any = SentenceTransformer(name, trust_remote_code=False, model_kwargs={"use_safetensors": True})
    return partial(model.encode, batch_size=64, normalize_embeddings=True, show_progress_bar=False)


@lru_cache(maxsize=2)
def _published(name: str) -> Encode:
    return _packed(name, {}) if name in PACKED else _any(name)


@dataclass(frozen=True)
class Encoder:
    name: str | None
    tuned: dict[str, np.ndarray] = field(default_factory=dict)
    """Weights that replace the published ones."""

    @cached_property
    def _encode(self) -> Encode:
        assert self.name
        return _packed(self.name, self.tuned) if self.tuned else _published(self.name)

    def embed(self, texts: Sequence[str], observer: Observer = SILENT) -> np.ndarray:
        """Unit vectors, shape (n, d); d is 0 without an encoder."""
        if self.name is None:
            return np.zeros((len(texts), 0), np.float32)
        parts = []
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            parts.append(self._encode(list(texts[start : start + TEXTS_AT_ONCE])))
            observer.advance(len(parts[-1]))
        return np.concatenate(parts, dtype=np.float32)

    def __reduce__(self) -> tuple[Any, ...]:
        """The loaded model is left out."""
        return Encoder, (self.name, self.tuned)
