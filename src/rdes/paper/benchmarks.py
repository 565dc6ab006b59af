"""The paper's benchmarks. A pin file names each one's files and their hashes."""

import hashlib
import json
import os
import re
import tempfile
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.request import urlopen

import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rdes.errors import InputError
from rdes.io.labelled import LabelledTexts, read_examples
from rdes.io.splits import text_hash
from rdes.io.terminal import one_line

PINS = Path(__file__).parent / "pins"
ORIGIN = "https://raw.githubusercontent.com/"
MIRROR = "RDES_DATA_MIRROR"
TIMEOUT_SECONDS = 30


class PinnedFile(BaseModel):
    path: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    rows: tuple[int, int] | None = None
    """Where splits share a file: this one's range, once the rows are shuffled by the hashes of their texts."""


class Pin(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal["csv", "tsv", "jsonl", "parquet", "xlsx", "fasttext", "bbh", "gsm8k"]
    labels: dict[str, str] = {}
    """Names for the labels, where the files have only codes."""
    credit: str = ""
    licence: str = ""
    splits: dict[Literal["pool", "test", "challenge"], PinnedFile]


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
    return {split: _split(benchmark, file) for split, file in benchmark.splits.items()}


def _split(benchmark: Pin, file: PinnedFile) -> LabelledTexts:
    examples = _read(_fetch(file), benchmark.format, PurePosixPath(file.path).stem)
    if file.rows:
        ranks = np.argsort(np.argsort([text_hash(text) for text in examples.texts], kind="stable"))
        examples = examples.where((file.rows[0] <= ranks) & (ranks < file.rows[1]))
    return replace(examples, labels=[benchmark.labels.get(label, label) for label in examples.labels])


def _worked_problems(content: bytes) -> LabelledTexts:
    """An answer is a solution with notes for a calculator, then "####" and the number."""
    rows = [json.loads(line) for line in content.splitlines()]
    parts = [re.sub("<<.*?>>", "", row["answer"]).rpartition("####") for row in rows]
    numbers = [number.strip().replace(",", "") for _, _, number in parts]
    return LabelledTexts([row["question"] for row in rows], numbers, solutions=[steps.strip() for steps, _, _ in parts])


def _read(content: bytes, kind: str, name: str) -> LabelledTexts:
    if kind == "gsm8k":
        return _worked_problems(content)
    if kind == "bbh":
        rows = [(row["input"], row["target"]) for row in json.loads(content)["examples"]]
    elif kind == "fasttext":
        rows = [(text, label) for label, text in re.findall(r"^__label__(\S+)\s+(.*\S)", content.decode(), re.M)]
    else:
        with tempfile.TemporaryDirectory() as scratch:
            (copy := Path(scratch, f"{name}.{kind}")).write_bytes(content)
            return read_examples(copy, verbatim=True)
    return LabelledTexts([text for text, _ in rows], [label for _, label in rows])


def _fetch(file: PinnedFile) -> bytes:
    base = os.environ.get(MIRROR) or ORIGIN
    address = f"{base.rstrip('/')}/{file.path}"
    advice = f"Run again, or set {MIRROR} to a folder or URL that has the original file at {file.path}."
    try:
        if "://" in base:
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
