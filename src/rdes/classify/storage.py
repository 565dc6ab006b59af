"""A label index and its held-out rows on disk."""

from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rdes.classify import prior
from rdes.classify.centroids import DetailCentroids
from rdes.classify.guessing import Guesses
from rdes.classify.index import LabelCandidates, LabelConfig, LabelIndex
from rdes.classify.precision import TrackRecord
from rdes.classify.scope import Scope
from rdes.classify.unlabelled import NO_TEXTS, Unlabelled
from rdes.io.files import read_json, write_json
from rdes.retrieval.candidates import Candidates, HeldOut
from rdes.retrieval.storage import (
    INDEX_FILES,
    POOL_FILES,
    checked_sparse,
    load_index,
    load_pool,
    read_arrays,
    save_index,
    save_pool,
    write_arrays,
)

UNLABELLED_FILES = ("unlabelled.parquet", "unlabelled.safetensors")
LABEL_INDEX_FILES = (*POOL_FILES, *INDEX_FILES, "prior.json", "prior.safetensors", *UNLABELLED_FILES)
_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def save_label_index(index: LabelIndex, folder: Path) -> None:
    """Write `LABEL_INDEX_FILES` into `folder`."""
    save_pool(index.pool, folder)
    save_index(index.index, folder)
    header = {
        "config": index.config.model_dump(),
        "calibrated": index.calibrated,
        "spared": sorted(index.spared),
        "examples_vote": index.examples_vote,
        "scope": index.scope and index.scope.model_dump(),
    }
    write_json(folder / "prior.json", header)
    record = {f"record.{name}": array for name, array in vars(index.record).items()} if index.record else {}
    write_arrays(folder / "prior.safetensors", {"weights": index.weights, **flattened(index.prior), **record})
    if index.unlabelled:
        pq.write_table(pa.table({"text": index.unlabelled.texts}), folder / "unlabelled.parquet")
        write_arrays(folder / "unlabelled.safetensors", {"embeddings": index.unlabelled.embeddings})


def load_label_index(folder: Path) -> LabelIndex:
    """The label index in `folder`, of any format."""
    pool, arrays = load_pool(folder), read_arrays(folder / "prior.safetensors")
    weights = arrays.pop("weights")
    arrays.setdefault("allowance", np.zeros_like(arrays["frequency"]))  # formats 1 and 2 made none
    header = _header(folder, weights)
    config, has_record = LabelConfig.parse(header["config"]), "record.right" in arrays
    return LabelIndex(
        config,
        pool,
        load_index(folder, pool.inputs, config.labelling(pool)),
        restored(prior.PriorEnsemble, arrays, detail=DetailCentroids, guesses=Guesses),
        weights,
        header["calibrated"],
        frozenset(header["spared"]),
        header["examples_vote"],
        Scope.parse(header["scope"]) if header.get("scope") else None,
        TrackRecord(arrays["record.confidence"], arrays["record.right"]) if has_record else None,
        _load_unlabelled(folder),
    )


def _load_unlabelled(folder: Path) -> Unlabelled:
    if not (folder / "unlabelled.parquet").exists():
        return NO_TEXTS
    texts = pq.read_table(folder / "unlabelled.parquet")["text"].to_pylist()
    return Unlabelled(texts, read_arrays(folder / "unlabelled.safetensors")["embeddings"])


def flattened(members: Any) -> dict[str, np.ndarray]:
    """The tables of a dataclass. A sparse one becomes four arrays, and an inner dataclass its own tables."""
    arrays = {}
    for name, table in vars(members).items():
        if isinstance(table, np.ndarray):
            arrays[name] = table
        elif is_dataclass(table):
            arrays |= {f"{name}.{part}": array for part, array in flattened(table).items()}
        elif table is not None:
            arrays |= {f"{name}.{part}": np.asarray(getattr(table, part)) for part in _SPARSE_PARTS}
    return arrays


def restored(kind: Any, arrays: dict[str, np.ndarray], **inner_kinds: Any) -> Any:
    """The dataclass of this kind that was `flattened`. The fields in `inner_kinds` are dataclasses too, or None."""

    def table(name: str) -> Any:
        if name in inner_kinds:
            own = {key.removeprefix(f"{name}."): array for key, array in arrays.items() if key.startswith(f"{name}.")}
            return restored(inner_kinds[name], own) if own else None
        if name in arrays:
            return arrays[name]
        data, indices, indptr, shape = (arrays[f"{name}.{part}"] for part in _SPARSE_PARTS)
        return checked_sparse(data, indices, indptr, tuple(shape))

    return kind(*(table(field.name) for field in fields(kind)))


def _header(folder: Path, weights: np.ndarray) -> dict[str, Any]:
    """Formats 1 and 2 had no prior.json, and kept its settings in index.json."""
    recipe = read_json(folder / "index.json")["recipe"]
    if "k" not in recipe:
        return dict(read_json(folder / "prior.json"))
    config = {name: value for name, value in recipe.items() if name in LabelConfig.model_fields}
    defaults = np.array_equal(weights, weights.round(1))  # fitted weights are never round
    return {"config": config, "calibrated": not defaults, "spared": [], "examples_vote": False}


def save_held_out(held_out: HeldOut | None, folder: Path) -> None:
    """Write the held-out rows, if there are any, into `folder`."""
    if held_out is not None:
        arrays = {name: array for name, array in vars(held_out.inputs).items() if array is not None}
        pq.write_table(pa.table({"text": arrays.pop("texts"), "truth": held_out.truth}), folder / "held-out.parquet")
        write_arrays(folder / "candidates.safetensors", arrays)


def load_held_out(folder: Path, kind: type[Candidates] = LabelCandidates) -> HeldOut | None:
    """The held-out rows in `folder`, if it has any, with candidates of this kind."""
    if not (folder / "held-out.parquet").exists():
        return None
    rows = pq.read_table(folder / "held-out.parquet")
    texts = np.array(rows["text"].to_pylist(), object)
    arrays: dict[str, Any] = {"groups": None} | read_arrays(folder / "candidates.safetensors")
    return HeldOut(kind(texts, **arrays), rows["truth"].to_numpy())
