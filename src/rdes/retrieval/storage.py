"""A pool and its index on disk: JSON, Parquet and safetensors, so that loading runs no code."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from safetensors.numpy import load, save

from rdes.examples import Example, Pool, example_id
from rdes.io.files import read_json, write_bytes, write_json
from rdes.retrieval.encoder import Encoder
from rdes.retrieval.index import Index, IndexConfig
from rdes.retrieval.vectors import ANALYSERS, Lexicon, Vectors

POOL_FILES = ("pool.parquet",)
INDEX_FILES = (
    "index.json",
    "vectors.safetensors",
    "encoder.safetensors",
    *(f"{analyser}-terms.parquet" for analyser in ANALYSERS),
)
_COLUMNS = ("id", "input", "output", "source", "weight", "dissent")


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """Write a safetensors file."""
    write_bytes(path, save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Read a safetensors file."""
    return load(path.read_bytes())


def save_pool(pool: Pool, folder: Path) -> None:
    """Write `POOL_FILES` into `folder`."""
    columns = {name: [getattr(example, name) for example in pool.examples] for name in _COLUMNS}
    pq.write_table(pa.table(columns, metadata={"fold_case": str(pool.fold_case)}), folder / "pool.parquet")


def load_pool(folder: Path) -> Pool:
    """The pool in `folder`, row for row as it was saved."""
    table = pq.read_table(folder / "pool.parquet")
    if "text" in table.column_names:
        return _pool_of_formats_1_and_2(table.to_pydict(), read_json(folder / "index.json")["labels"])
    examples = map(Example, *(table[name].to_pylist() for name in _COLUMNS))
    return Pool(tuple(examples), fold_case=table.schema.metadata[b"fold_case"] == b"True")


def _pool_of_formats_1_and_2(columns: dict[str, list], labels: list[str]) -> Pool:
    """These kept each label's number, and a worked solution apart from its answer. Repeats were not merged."""
    outputs, classifies = [labels[place] for place in columns["label"]], "solution" not in columns
    if not classifies:
        outputs = [f"{steps}\n#### {number}" for steps, number in zip(columns["solution"], outputs, strict=True)]
    rows = zip(columns["text"], outputs, strict=True)
    return Pool(tuple(Example(example_id(text, classifies), text, output) for text, output in rows), classifies)


def save_index(index: Index, folder: Path) -> None:
    """Write `INDEX_FILES` into `folder`. The texts themselves are the pool's to save."""
    lexicon, sparse = index.lexicon, index.vectors.sparse
    write_json(folder / "index.json", {"recipe": index.config.model_dump(), "tuned": bool(index.encoder.tuned)})
    if index.encoder.tuned:
        write_arrays(folder / "encoder.safetensors", index.encoder.tuned)
    for analyser, terms in lexicon.terms.items():
        pq.write_table(pa.table({"term": terms, "idf": lexicon.idf[analyser]}), folder / f"{analyser}-terms.parquet")
    vectors = {"data": sparse.data, "indices": sparse.indices, "indptr": sparse.indptr, "dense": index.vectors.dense}
    write_arrays(folder / "vectors.safetensors", vectors)


def load_index(folder: Path, texts: list[str]) -> Index:
    """The index in `folder`. `texts` are the inputs of the pool that was saved with it."""
    header = read_json(folder / "index.json")
    config = IndexConfig.parse({name: header["recipe"][name] for name in IndexConfig.model_fields})
    tables = {analyser: pq.read_table(folder / f"{analyser}-terms.parquet") for analyser in config.analysers}
    lexicon = Lexicon(
        {analyser: table["term"].to_pylist() for analyser, table in tables.items()},
        {analyser: table["idf"].to_numpy() for analyser, table in tables.items()},
    )
    stored = read_arrays(folder / "vectors.safetensors")
    shape = len(texts), sum(map(len, tables.values()))
    sparse = sp.csr_array((stored["data"], stored["indices"], stored["indptr"]), shape)
    sparse.check_format()  # SciPy trusts the indices, and would read outside its arrays
    encoder = Encoder(config.encoder, read_arrays(folder / "encoder.safetensors") if header.get("tuned") else {})
    return Index(config, encoder, lexicon, texts, Vectors(sparse, stored["dense"]))
