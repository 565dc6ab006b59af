"""Texts as a sentence encoder's embeddings."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rdes.batching import batches
from rdes.errors import InputError, loading
from rdes.io.files import read_json
from rdes.progress import SILENT, Observer

Encode = Callable[[Sequence[str]], np.ndarray]

SMALL = "sentence-transformers/all-MiniLM-L6-v2"
LARGE = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SECOND = "intfloat/e5-small-v2"
PACKED = {SMALL: 256, LARGE: 384, MULTILINGUAL: 128, SECOND: 512, "sentence-transformers/all-MiniLM-L12-v2": 128}
"""The encoders that `PackedEncoder` is known to reproduce, with the most tokens that each reads."""
PREFIXES = {
    r"e5-.*instruct": "Instruct: Retrieve semantically similar text.\nQuery: ",
    r"(^|[-_])e5-(small|base|large)": "query: ",
    r"nomic-embed-text|modernbert-embed": "classification: ",
    r"embeddinggemma": "task: classification | query: ",
}
"""What these families of encoders were trained to read before a text, by a pattern for their names."""
FILES = ("config.json", "model.safetensors", "tokenizer.json")
REVISIONS = {
    SMALL: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    LARGE: "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    MULTILINGUAL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    SECOND: "ffb93f3bd4047442299a41ebb6fa998a38507c52",
}
LARGE_SIZE = 768
INNER_LAYERS = (4, 8, 10)
"""Of the large encoder. They keep differences of wording that its last layer has learnt to drop."""
SECOND_SCALE = 1.5
"""The second encoder's vectors lie closer together, and this lets them count as much."""
LONGEST_READ = 100_000
"""Characters, far more than an encoder reads. A tokenizer would work through the rest before it cut it off."""
CHARACTERS_AT_ONCE = 2**18


@cache
def english_words() -> frozenset[str]:
    """The words that the English encoders read as one token."""
    from huggingface_hub import hf_hub_download

    with loading(SMALL, InputError):
        rules = read_json(Path(hf_hub_download(SMALL, "tokenizer.json", revision=REVISIONS[SMALL])))
    return frozenset(filter(str.isascii, rules["model"]["vocab"]))


def packed_parts(name: str, revision: str | None) -> tuple[dict[str, Any], dict[str, Any], Any]:
    """The arguments of `PackedEncoder`."""
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from tokenizers import Tokenizer

    with loading(name, InputError):
        config, weights, rules = (Path(hf_hub_download(name, file, revision=revision)) for file in FILES)
        tokenizer = Tokenizer.from_file(str(rules))
        tokenizer.no_padding()
        tokenizer.enable_truncation(PACKED[name])
        return read_json(config), load_file(weights, "cuda" if torch.cuda.is_available() else "cpu"), tokenizer


def _packed(name: str, revision: str | None, tuned: dict[str, np.ndarray], inner_layers: Sequence[int] = ()) -> Encode:
    from rdes.retrieval.bert import PackedEncoder

    config, weights, tokenizer = packed_parts(name, revision)
    weights |= {part: weights[part].new_tensor(array) for part, array in tuned.items()}
    return PackedEncoder(config, weights, tokenizer, inner_layers)


def _any(name: str, revision: str | None) -> Encode:
    import transformers
    from sentence_transformers import SentenceTransformer

    transformers.logging.disable_progress_bar()
    with loading(name, InputError):
        model: Any = SentenceTransformer(
            name, revision=revision, trust_remote_code=False, model_kwargs={"use_safetensors": True}
        )
    return partial(model.encode, batch_size=64, normalize_embeddings=True, show_progress_bar=False)


@lru_cache(maxsize=3)
def _published(name: str, revision: str | None, packed: bool) -> Encode:
    return _packed(name, revision, {}) if packed and name in PACKED else _any(name, revision)


@lru_cache(maxsize=1)
def _detailed(revision: str | None) -> Encode:
    large, second = _packed(LARGE, revision, {}, INNER_LAYERS), Encoder.published(SECOND)
    return lambda texts: np.hstack([large(texts), SECOND_SCALE * second.embed(texts)])


def _latest_revision(name: str) -> str | None:
    """The commit that loading `name` from the hub gives today; None for a folder."""
    from huggingface_hub import try_to_load_from_cache

    if Path(name).is_dir():
        return None
    _published(name, None, True)  # brings the cache up to date
    repositories = [name] if "/" in name else [f"sentence-transformers/{name}", name]  # as that library reads a name
    cached = (try_to_load_from_cache(own, file) for own in repositories for file in ("modules.json", "config.json"))
    return next((Path(path).parent.name for path in cached if isinstance(path, str)), None)


@dataclass(frozen=True)
class Encoder:
    """A sentence encoder, loaded on first use. With no name it gives vectors of no dimensions."""

    name: str | None
    revision: str | None = None
    """Its commit on the hub. Vectors from different commits cannot be compared."""
    tuned: dict[str, np.ndarray] = field(default_factory=dict)
    """Weights that replace the published ones."""
    packed: bool = True
    """Whether `PackedEncoder` may run it. That rounds to bfloat16 where the hardware is faster at it."""
    prefix: str = ""
    detailed: bool = False
    """Only for the large encoder: its inner layers and a second encoder's embedding follow its own."""

    @classmethod
    def published(cls, name: str | None) -> Encoder:
        """The encoder of that name, tied to one revision."""
        if name is None:
            return cls(None)
        family = Path(name).name.lower()
        prefix = next((prefix for pattern, prefix in PREFIXES.items() if re.search(pattern, family)), "")
        return cls(name, REVISIONS.get(name) or _latest_revision(name), prefix=prefix)

    @cached_property
    def _encode(self) -> Encode:
        assert self.name
        if self.detailed:
            return _detailed(self.revision)
        if self.tuned:
            return _packed(self.name, self.revision, self.tuned)
        return _published(self.name, self.revision, self.packed)

    def embed(self, texts: Sequence[str], observer: Observer = SILENT) -> np.ndarray:
        """Shape (n, d); d is 0 without an encoder. They are unit vectors, unless they hold detail to `split` off."""
        if self.name is None:
            return np.zeros((len(texts), 0), np.float32)
        parts = []
        for batch in batches(texts, len, CHARACTERS_AT_ONCE):
            parts.append(self._encode([self.prefix + text[:LONGEST_READ] for text in batch]))
            observer.advance(len(batch))
        return np.concatenate(parts, dtype=np.float32)

    def split(self, embeddings: np.ndarray) -> list[np.ndarray]:
        """The encoder's own embeddings, and the detail that follows them."""
        return np.hsplit(embeddings, [LARGE_SIZE if self.detailed else embeddings.shape[1]])

    def __reduce__(self) -> tuple[Any, ...]:
        """The loaded model is left out."""
        return Encoder, (self.name, self.revision, self.tuned, self.packed, self.prefix, self.detailed)


NO_ENCODER = Encoder(None)
