"""A model as one movable folder. It holds the pool's texts, and neither code nor credentials."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from rdes.classify.combination import Combination
from rdes.classify.storage import LABEL_INDEX_FILES, load_label_index, save_label_index
from rdes.errors import InputError
from rdes.estimators.model import Model
from rdes.io.files import atomic, check_writable, read_folder, read_json, real, write_json, write_text
from rdes.io.report_folder import is_report_folder
from rdes.llm import LLMSettings, Usage
from rdes.retrieval.storage import read_arrays, write_arrays
from rdes.settings import Settings

FORMAT = 2
"""Format 1 is the same without a tuned encoder or worked solutions."""
HEADER = "rdes-model.json"
POLICY = "policy.safetensors"
FILES = (HEADER, POLICY, ".gitignore", *LABEL_INDEX_FILES)
GITIGNORE = "# This folder holds the texts that the model was fitted on.\n*\n"


class _Newer(InputError):
    """The folder is whole, but of a later format."""


def check_destination(folder: Path) -> None:
    """Saving replaces the whole folder, so it must hold nothing but a model's own files."""
    check_writable(folder)
    if folder.is_file():
        raise InputError(f"{folder} is a file, and a model is a folder. Choose another path.")
    if os.path.ismount(folder) or real(folder) == Path.cwd():
        raise InputError(f"{folder} is a mount point or the working directory. Choose another folder, inside it.")
    read_folder(folder, _check_contents)


def _check_contents(folder: Path) -> None:
    with suppress(FileNotFoundError):
        names = {path.name for path in folder.iterdir() if not is_report_folder(path)} - {".DS_Store"}
        ours = HEADER in names or (".gitignore" in names and (folder / ".gitignore").read_bytes() == GITIGNORE.encode())
        if foreign := sorted(names - set(FILES if ours else ())):
            raise InputError(
                f'{folder} holds "{foreign[0]}", which is not part of an RDES model. Choose another folder.'
            )


def _digests(folder: Path, header: dict[str, Any]) -> dict[str, str]:
    """The header's own leaves out the LLM's settings, so that an address can be corrected by hand."""
    fitted = {name: value for name, value in header.items() if name not in ("llm", "sha256")}
    digests = {HEADER: hashlib.sha256(json.dumps(fitted).encode()).hexdigest()}
    for name in (POLICY, *LABEL_INDEX_FILES):
        with suppress(FileNotFoundError), (folder / name).open("rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


def save_model(model: Model, folder: Path, classes: list[Any] | None = None) -> None:
    """`classes` are the caller's own values for the pool's labels, which may not be strings."""
    check_destination(folder)
    with atomic(folder) as draft:
        draft.mkdir()
        save_label_index(model.index, draft)
        if model.policy is not None:
            write_arrays(draft / POLICY, model.policy)
        write_text(draft / ".gitignore", GITIGNORE)
        header = {
            "format": FORMAT,
            "has_policy": model.policy is not None,
            "settings": model.settings.model_dump(),
            "llm": model.llm and model.llm.model_dump(),
            "fitted_for": model.fitted_for,
            "context_length": model.context_length,
            "classes": classes or model.index.pool.labels,
            "combination": model.combination.model_dump(),
            "nearest_combination": model.nearest_combination.model_dump(),
            "calibrated": model.calibrated,
            "usage": asdict(model.usage),
            "notes": model.notes,
            "curve": model.curve,
        }
        write_json(draft / HEADER, header | {"sha256": _digests(draft, header)})


def load_model(folder: Path) -> tuple[Model, list[Any]]:
    """The model, and the caller's own values for its labels."""
    return read_folder(folder, _read)


def _read(folder: Path) -> tuple[Model, list[Any]]:
    if not (folder / HEADER).is_file():
        raise InputError(f"{folder} is not an RDES model: it has no {HEADER}. Make one with `rdes fit`.")
    try:
        header = read_json(folder / HEADER)
        if header["format"] > FORMAT:
            raise _Newer(f"{folder} has format {header['format']}, from a newer RDES. Upgrade RDES to open it.")
        found = _digests(folder, header)
        if changed := [name for name, digest in dict(header.get("sha256", ())).items() if found.get(name) != digest]:
            raise ValueError(f"{changed[0]} is not as it was saved")
        # Two settings of training once had no upper limit.
        reasoning, ppo = header["settings"]["reasoning"], header["settings"]["training"]["ppo"]
        reasoning["temperature"], ppo["learning_rate"] = min(reasoning["temperature"], 2), min(ppo["learning_rate"], 1)
        model = Model(
            settings=Settings.parse(header["settings"]),
            index=load_label_index(folder),
            llm=header["llm"] and LLMSettings.parse(header["llm"]),
            context_length=header["context_length"],
            policy=read_arrays(folder / POLICY) if header["has_policy"] else None,
            combination=Combination.parse(header["combination"]),
            nearest_combination=Combination.parse(header["nearest_combination"]),
            fitted_for=header["fitted_for"],
            calibrated=header["calibrated"],
            usage=Usage(**header["usage"]),
            curve=header["curve"],
            notes=tuple(header["notes"]),
        )
        return model, header["classes"]
    except _Newer:
        raise
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Restore it or fit it again.") from error
