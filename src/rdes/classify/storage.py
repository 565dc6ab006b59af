"""A label index and its held-out rows on disk."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rdes.classify import prior
from rdes.classify.index import LabelCandidates, LabelConfig, LabelIndex
from rdes.io.files import read_json, write_json
from rdes.retrieval.candidates import HeldOut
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
    }
    write_json(folder / "prior.json", header)
    write_arrays(folder / "prior.safetensors", {"weights": index.weights, **_flattened(index.prior)})


def load_label_index(folder: Path) -> LabelIndex:
    """The label index in `folder`, of any format."""
    pool, arrays = load_pool(folder), read_arrays(folder / "prior.safetensors")
    weights = arrays.pop("weights")
    arrays.setdefault("allowance", np.zeros_like(arrays["frequency"]))  # formats 1 and 2 made none
    header = _header(folder, weights)
    return LabelIndex(
        LabelConfig.parse(header["config"]),
        pool,
        load_index(folder, pool.inputs),
        _restored(arrays),
        weights,
        header["calibrated"],
        frozenset(header["spared"]),
        header["examples_vote"],
    )


def _flattened(members: prior.PriorEnsemble) -> dict[str, np.ndarray]:
    """A sparse table becomes four arrays."""
    arrays = {}
    for name, table in vars(members).items():
        if isinstance(table, np.ndarray):
            arrays[name] = table
        else:
            arrays |= {f"{name}.{part}": np.asarray(getattr(table, part)) for part in _SPARSE_PARTS}
    return arrays


def _restored(arrays: dict[str, np.ndarray]) -> prior.PriorEnsemble:
    def table(name: str) -> prior.Table:
        if name in arrays:
            return arrays[name]
        data, indices, indptr, shape = (arrays[f"{name}.{part}"] for part in _SPARSE_PARTS)
        return checked_sparse(data, indices, indptr, tuple(shape))

    return prior.PriorEnsemble(*(table(field.name) for field in fields(prior.PriorEnsemble)))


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
        arrays = dict(vars(held_out.inputs))
        pq.write_table(pa.table({"text": arrays.pop("texts"), "truth": held_out.truth}), folder / "held-out.parquet")
        write_arrays(folder / "candidates.safetensors", arrays)


def load_held_out(folder: Path) -> HeldOut | None:
    """The held-out rows in `folder`, if it has any."""
    if not (folder / "held-out.parquet").exists():
        return None
    rows = pq.read_table(folder / "held-out.parquet")
    texts = np.array(rows["text"].to_pylist(), object)
    return HeldOut(LabelCandidates(texts, **read_arrays(folder / "candidates.safetensors")), rows["truth"].to_numpy())
