"""The benchmarks. A pin file names each one's files and their hashes."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import quote
from urllib.request import urlopen

import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rdes.errors import InputError
from rdes.io.labelled import LabelledTexts, read_examples
from rdes.io.splits import text_hash
from rdes.io.terminal import one_line
from rdes.paper import formats
from rdes.paper.execution import Database
from rdes.settings import Task

PINS = Path(__file__).parent / "pins"
ORIGIN = "https://raw.githubusercontent.com/"
MIRROR = "RDES_DATA_MIRROR"
TIMEOUT_SECONDS = 30


class PinnedFile(BaseModel):
    path: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")


class PinnedSplit(PinnedFile):
    parallel: list[PinnedFile] = []
    """Further files, with a line for each line of the first."""
    parts: list[str] = []
    """Where the file names a split for each row: the names that make up this one."""
    rows: tuple[int, int] | None = None
    """The range of rows to keep, once the rows are shuffled by the hashes of their texts."""
    label: str | None = None
    """The label of every row, where the file has only texts."""
    then: list[PinnedSplit] = []
    """Further files, whose rows follow."""


class Pin(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[
        "csv",
        "tsv",
        "jsonl",
        "parquet",
        "xlsx",
        "fasttext",
        "bbh",
        "gsm8k",
        "top",
        "snips",
        "text2sql",
        "lines",
        "nlupp",
    ]
    task: Task = "classify"
    out_of_scope: str | None = None
    metric: str | None = None
    """How generated outputs are scored: `exact`, `json`, `token-f1`, `number` or `MODULE:FUNCTION`."""
    database: PinnedFile | None = None
    """The SQLite file that the outputs query. Test rows whose own query fails on it are dropped."""
    drop_seen: bool = False
    """Whether to drop the test rows whose text is in the pool."""
    labels: dict[str, str] = {}
    """Names for the labels, where the files have only codes."""
    credit: str = ""
    licence: str = ""
    splits: dict[Literal["pool", "test", "challenge", "extra"], PinnedSplit]
    """`extra` has examples that a benchmark's usual pool leaves out."""


def pin_path(name: str) -> Path:
    pins = {path.stem: path for path in sorted(PINS.glob("*.yaml"))}
    if name not in pins:
        raise InputError(f'There is no benchmark "{one_line(name)}". Choose one of: {", ".join(pins)}.')
    return pins[name]


def read_pin(path: Path) -> Pin:
    try:
        pin = Pin.model_validate(yaml.safe_load(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except yaml.YAMLError as error:
        problem = str(error)
    except ValidationError as error:
        problem = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
    else:
        if {"pool", "test"} <= pin.splits.keys():
            return pin
        problem = "it needs the splits pool and test"
    raise InputError(f"{path} is not a benchmark pin ({one_line(problem)}). Compare it with {pin_path('banking77')}.")


def load_benchmark(pin: Path) -> dict[str, LabelledTexts]:
    """Fetch, verify and read every split that the pin file lists."""
    benchmark = read_pin(pin)
    splits: dict[str, LabelledTexts] = {split: _split(benchmark, file) for split, file in benchmark.splits.items()}
    if benchmark.drop_seen:
        seen = set(map(text_hash, splits["pool"].texts))
        splits["test"] = splits["test"].where(text_hash(text) not in seen for text in splits["test"].texts)
    if benchmark.database:
        database = Database(_fetch(benchmark.database))
        splits["test"] = splits["test"].where(database.rows(query) is not None for query in splits["test"].labels)
    return splits


@cache
def execution_metric(name: str = "geoquery") -> Callable[[str, str], float]:
    """A metric of (predicted, true) that runs both queries on the benchmark's database and compares their rows."""
    database = read_pin(pin_path(name)).database
    if database is None:
        raise InputError(f'The benchmark "{name}" has no database to run queries on. Choose another metric.')
    return Database(_fetch(database)).same_rows


def geoquery_execution(predicted: str, true: str) -> float:
    """GeoQuery's `execution_metric`, under a name that a pin or `--metric` can give."""
    return execution_metric("geoquery")(predicted, true)


def _split(benchmark: Pin, file: PinnedSplit) -> LabelledTexts:
    examples = _read(file, benchmark.format)
    if file.rows:
        ranks = np.argsort(np.argsort([text_hash(text) for text in examples.texts], kind="stable"))
        examples = examples.where((file.rows[0] <= ranks) & (ranks < file.rows[1]))
    texts, labels = examples.texts, [benchmark.labels.get(label, label) for label in examples.labels]
    for more in (_split(benchmark, other) for other in file.then):
        texts, labels = texts + more.texts, labels + more.labels
    return replace(examples, texts=texts, labels=labels)


def _read(file: PinnedSplit, kind: str) -> LabelledTexts:
    content = _fetch(file)
    match kind:
        case "bbh":
            return formats.bbh(content)
        case "fasttext":
            return formats.fasttext(content)
        case "gsm8k":
            return formats.gsm8k(content)
        case "top":
            return formats.top(content)
        case "snips":
            return formats.snips(content, *map(_fetch, file.parallel))
        case "lines":
            return formats.lines(content, file.label or _fetch(file.parallel[0]))
        case "nlupp":
            return formats.nlupp(content)
        case "text2sql":
            return formats.text2sql(content, file.parts)
    with tempfile.TemporaryDirectory() as scratch:
        (copy := Path(scratch, f"{PurePosixPath(file.path).stem}.{kind}")).write_bytes(content)
        return read_examples(copy, verbatim=True)


def _fetch(file: PinnedFile) -> bytes:
    base = os.environ.get(MIRROR) or ORIGIN
    is_url = "://" in base
    address = f"{base.rstrip('/')}/{quote(file.path) if is_url else file.path}"
    advice = f"Run again, or set {MIRROR} to a folder or URL that has the original file at {file.path}."
    try:
        if is_url:
            with urlopen(address, timeout=TIMEOUT_SECONDS) as response:
                content: bytes = response.read()
        else:
            content = Path(address).expanduser().read_bytes()
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "strerror", None) or getattr(error, "reason", error)
        raise InputError(f"Cannot fetch {address}: {one_line(str(reason))}. {advice}") from None
    if (found := hashlib.sha256(content).hexdigest()) != file.sha256:
        raise InputError(
            f"{address} has the sha256 {found}, not the pinned {file.sha256}: it is cut off or changed. {advice}"
        )
    return content
