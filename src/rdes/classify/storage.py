"""A label index and its held-out rows on disk."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rdes.classify import prior
from rdes.classify.index import LabelCandidates, LabelConfig, LabelIndex
from rdes.classify.precision import TrackRecord
from rdes.classify.scope import Scope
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

LABEL_INDEX_FILES = (*POOL_FILES, *INDEX_FILES, "prior.json", "prior.safetensors")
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
        restored(prior.PriorEnsemble, arrays),
        weights,
        header["calibrated"],
        frozenset(header["spared"]),
        header["examples_vote"],
        Scope.parse(header["scope"]) if header.get("scope") else None,
        TrackRecord(arrays["record.confidence"], arrays["record.right"]) if has_record else None,
    )


def flattened(members: Any) -> dict[str, np.ndarray]:
    """The tables of a dataclass. A sparse one becomes four arrays."""
    arrays = {}
    for name, table in vars(members).items():
        if isinstance(table, np.ndarray):
            arrays[name] = table
        else:
            arrays |= {f"{name}.{part}": np.asarray(getattr(table, part)) for part in _SPARSE_PARTS}
    return arrays


def restored(kind: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The dataclass of this kind that was `flattened`."""

    def table(name: str) -> prior.Table:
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
