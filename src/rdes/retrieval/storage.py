"""A pool and its index on disk: JSON, Parquet and safetensors, so that loading runs no code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from safetensors.numpy import load, save

from rdes.boilerplate import Boilerplate
from rdes.examples import Example, Pool, example_id
from rdes.io.files import read_json, write_bytes, write_json
from rdes.retrieval.encoder import REVISIONS, Encoder
from rdes.retrieval.evidence import Anchors, Labelling
from rdes.retrieval.excerpts import Excerpts
from rdes.retrieval.index import Index, IndexConfig
from rdes.retrieval.reading import Reader
from rdes.retrieval.vectors import ANALYSERS, Lexicon, Vectors

POOL_FILES = ("pool.parquet",)
INDEX_FILES = (
    "index.json",
    "vectors.safetensors",
    "encoder.safetensors",
    "anchors.safetensors",
    *(f"{analyser}-terms.parquet" for analyser in ANALYSERS),
)
_COLUMNS = ("id", "input", "output", "source", "weight", "dissent")


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """Write a safetensors file."""
    write_bytes(path, save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Read a safetensors file."""
    return load(path.read_bytes())


def checked_sparse(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, ...]) -> sp.csr_array:
    """A matrix from stored arrays. SciPy alone trusts the indices, and would read outside its arrays."""
    matrix = sp.csr_array((data, indices, indptr), shape)
    matrix.check_format()
    return matrix


def save_pool(pool: Pool, folder: Path) -> None:
    """Write `POOL_FILES` into `folder`."""
    columns = {name: [getattr(example, name) for example in pool.examples] for name in _COLUMNS}
    metadata = {"fold_case": str(pool.fold_case), "named": json.dumps(pool.named)}
    pq.write_table(pa.table(columns, metadata=metadata), folder / "pool.parquet")


def load_pool(folder: Path) -> Pool:
    """The pool in `folder`, row for row as it was saved."""
    table = pq.read_table(folder / "pool.parquet")
    if "text" in table.column_names:
        return _pool_of_formats_1_and_2(table.to_pydict(), read_json(folder / "index.json")["labels"])
    examples = map(Example, *(table[name].to_pylist() for name in _COLUMNS), strict=True)
    metadata = table.schema.metadata
    return Pool(tuple(examples), metadata[b"fold_case"] == b"True", tuple(json.loads(metadata.get(b"named", "[]"))))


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
    header = {
        "recipe": index.config.model_dump(),
        "revision": index.encoder.revision,
        "packed": index.encoder.packed,
        "tuned": bool(index.encoder.tuned),
        "prefix": index.encoder.prefix,
        "detailed": index.encoder.detailed,
        "note": index.note,
        "boilerplate": index.reader.boilerplate.passages,
        "excerpts": index.reader.excerpts is not None,
        "scout": index.reader.scout.name,
    }
    write_json(folder / "index.json", header)
    if index.encoder.tuned:
        write_arrays(folder / "encoder.safetensors", index.encoder.tuned)
    if (excerpts := index.reader.excerpts) and excerpts.has_costly_anchors:
        write_arrays(folder / "anchors.safetensors", vars(excerpts.anchors))
    for analyser, terms in lexicon.terms.items():
        pq.write_table(pa.table({"term": terms, "idf": lexicon.idf[analyser]}), folder / f"{analyser}-terms.parquet")
    parts = {"data": sparse.data, "indices": sparse.indices, "indptr": sparse.indptr}
    write_arrays(folder / "vectors.safetensors", {**parts, "dense": index.vectors.embeddings})


def load_index(folder: Path, texts: list[str], labelling: Labelling | None = None) -> Index:
    """The index in `folder`. `texts` and `labelling` are of the pool that was saved with it."""
    header = _header(folder)
    config = IndexConfig.parse({name: header["recipe"][name] for name in IndexConfig.model_fields})
    tables = {analyser: pq.read_table(folder / f"{analyser}-terms.parquet") for analyser in config.analysers}
    lexicon = Lexicon(
        {analyser: table["term"].to_pylist() for analyser, table in tables.items()},
        {analyser: table["idf"].to_numpy() for analyser, table in tables.items()},
    )
    stored = read_arrays(folder / "vectors.safetensors")
    shape = len(texts), sum(map(len, tables.values()))
    sparse = checked_sparse(stored["data"], stored["indices"], stored["indptr"], shape)
    tuned = read_arrays(folder / "encoder.safetensors") if header["tuned"] else {}
    encoder = Encoder(config.encoder, header["revision"], tuned, header["packed"], header["prefix"], header["detailed"])
    boilerplate, scout = Boilerplate(tuple(header["boilerplate"])), Encoder.published(header.get("scout"))
    anchors = Anchors(**read_arrays(path)) if (path := folder / "anchors.safetensors").exists() else None
    excerpts = Excerpts(texts, boilerplate, labelling, scout, anchors) if labelling and header["excerpts"] else None
    reader = Reader(boilerplate, excerpts)
    vectors = Vectors(sparse, *encoder.split(stored["dense"]))
    return Index(config, encoder, lexicon, texts, vectors, reader, header["note"])


def _header(folder: Path) -> dict[str, Any]:
    """index.json, with what earlier formats left unsaid. Format 1, which lacks "tuned", never used `PackedEncoder`."""
    header = read_json(folder / "index.json")
    revision = REVISIONS.get(header["recipe"]["encoder"])
    unsaid = {
        "packed": "tuned" in header,
        "tuned": False,
        "prefix": "",
        "detailed": False,
        "note": "",
        "boilerplate": [],
        "excerpts": False,
    }
    return {"revision": revision, **unsaid, **header}
