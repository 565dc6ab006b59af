"""A label index and its held-out rows on disk."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rdes.classify import prior
from rdes.classify.index import HeldOut, LabelCandidates, LabelConfig, LabelIndex
from rdes.io.files import read_json, write_json
from rdes.retrieval.storage import (
    INDEX_FILES,
    POOL_FILES,
    load_index,
    load_pool,
    read_arrays,
    save_index,
    save_pool,
    write_arrays,
)

LABEL_INDEX_FILES = (*POOL_FILES, *INDEX_FILES, "prior.json", "prior.safetensors")


def save_label_index(index: LabelIndex, folder: Path) -> None:
    """Write `LABEL_INDEX_FILES` into `folder`."""
    save_pool(index.pool, folder)
    save_index(index.index, folder)
    header = {"config": index.config.model_dump(), "calibrated": index.calibrated, "spared": sorted(index.spared)}
    write_json(folder / "prior.json", header)
    write_arrays(folder / "prior.safetensors", {"weights": index.weights, **vars(index.prior)})


def load_label_index(folder: Path) -> LabelIndex:
    """The label index in `folder`, of any format."""
    pool, arrays = load_pool(folder), read_arrays(folder / "prior.safetensors")
    weights = arrays.pop("weights")
    header = _header(folder, weights)
    return LabelIndex(
        LabelConfig.parse(header["config"]),
        pool,
        load_index(folder, pool.inputs),
        prior.PriorEnsemble(**arrays),
        weights,
        header["calibrated"],
        frozenset(header["spared"]),
    )


def _header(folder: Path, weights: np.ndarray) -> dict[str, Any]:
    """Formats 1 and 2 had no prior.json, and kept its settings in index.json."""
    recipe = read_json(folder / "index.json")["recipe"]
    if "k" not in recipe:
        return dict(read_json(folder / "prior.json"))
    config = {name: value for name, value in recipe.items() if name in LabelConfig.model_fields}
    defaults = np.array_equal(weights, weights.round(1))  # fitted weights are never round
    return {"config": config, "calibrated": not defaults, "spared": []}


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
