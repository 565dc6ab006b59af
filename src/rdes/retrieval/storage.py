"""An index on disk: JSON, Parquet and safetensors, so that loading runs no code."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from safetensors.numpy import load, save

from rdes.classify.prior import members_for
from rdes.io.files import read_json, write_bytes, write_json
from rdes.retrieval.candidates import Inputs
from rdes.retrieval.encoder import Encoder
from rdes.retrieval.index import HeldOut, Index, IndexConfig
from rdes.retrieval.pool import Pool
from rdes.retrieval.vectors import ANALYSERS, Lexicon, Vectors

INDEX_FILES = (
    "index.json",
    "pool.parquet",
    "vectors.safetensors",
    "prior.safetensors",
    "encoder.safetensors",
    *(f"{analyser}-terms.parquet" for analyser in ANALYSERS),
)


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    write_bytes(path, save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    return load(path.read_bytes())


def save_index(index: Index, folder: Path) -> None:
    pool, lexicon, sparse = index.pool, index.lexicon, index.vectors.sparse
    header = {"recipe": index.recipe.model_dump(), "labels": pool.labels, "tuned": bool(index.encoder.tuned)}
    write_json(folder / "index.json", header)
    if index.encoder.tuned:
        write_arrays(folder / "encoder.safetensors", index.encoder.tuned)
    solutions = {"solution": pool.solutions} if pool.solutions else {}
    pq.write_table(pa.table({"text": pool.texts, "label": pool.y} | solutions), folder / "pool.parquet")
    for analyser, terms in lexicon.terms.items():
        pq.write_table(pa.table({"term": terms, "idf": lexicon.idf[analyser]}), folder / f"{analyser}-terms.parquet")
    vectors = {"data": sparse.data, "indices": sparse.indices, "indptr": sparse.indptr, "dense": index.vectors.dense}
    write_arrays(folder / "vectors.safetensors", vectors)
    write_arrays(folder / "prior.safetensors", {"weights": index.weights, **vars(index.members)})


def load_index(folder: Path) -> Index:
    header = read_json(folder / "index.json")
    recipe = IndexConfig.parse(header["recipe"])
    rows = pq.read_table(folder / "pool.parquet").to_pydict()
    pool = Pool(rows["text"], np.array(rows["label"]), header["labels"], rows.get("solution"))
    tables = {analyser: pq.read_table(folder / f"{analyser}-terms.parquet") for analyser in recipe.analysers}
    lexicon = Lexicon(
        {analyser: table["term"].to_pylist() for analyser, table in tables.items()},
        {analyser: table["idf"].to_numpy() for analyser, table in tables.items()},
    )
    stored, prior = read_arrays(folder / "vectors.safetensors"), read_arrays(folder / "prior.safetensors")
    shape = len(pool), sum(map(len, tables.values()))
    sparse = sp.csr_array((stored["data"], stored["indices"], stored["indptr"]), shape)
    sparse.check_format()  # SciPy trusts the indices, and would read outside its arrays
    weights = prior.pop("weights")
    encoder = Encoder(recipe.encoder, read_arrays(folder / "encoder.safetensors") if header.get("tuned") else {})
    return Index(recipe, encoder, pool, lexicon, Vectors(sparse, stored["dense"]), members_for(pool)(**prior), weights)


def save_held_out(held_out: HeldOut | None, folder: Path) -> None:
    if held_out is not None:
        arrays = dict(vars(held_out.inputs))
        pq.write_table(pa.table({"text": arrays.pop("texts"), "truth": held_out.truth}), folder / "held-out.parquet")
        write_arrays(folder / "candidates.safetensors", arrays)


def load_held_out(folder: Path) -> HeldOut | None:
    if not (folder / "held-out.parquet").exists():
        return None
    rows = pq.read_table(folder / "held-out.parquet")
    inputs = Inputs(np.array(rows["text"].to_pylist(), object), **read_arrays(folder / "candidates.safetensors"))
    return HeldOut(inputs, rows["truth"].to_numpy())
