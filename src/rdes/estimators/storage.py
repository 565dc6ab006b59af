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
from rdes.classify.index import LabelIndex
from rdes.classify.storage import LABEL_INDEX_FILES, load_label_index, save_label_index
from rdes.errors import InputError
from rdes.estimators.deciders import ByLLM, Combined, Decider, Shifted
from rdes.estimators.migration import to_format_3
from rdes.estimators.model import Model, TrainingRecord
from rdes.estimators.presets import selector_type
from rdes.generate.index import output_index
from rdes.io.files import atomic, check_writable, read_folder, read_json, real, write_json, write_text
from rdes.io.report_folder import is_report_folder
from rdes.llm import LLMSettings, Usage
from rdes.multilabel.combination import Shifts
from rdes.multilabel.index import LabelSetIndex
from rdes.multilabel.storage import load_label_set_index, save_label_set_index
from rdes.retrieval.storage import load_index, load_pool, read_arrays, save_index, save_pool, write_arrays
from rdes.rl.policy import Policy
from rdes.selectors.base import Selector, TaskIndex
from rdes.selectors.label_coverage import LabelCoverage
from rdes.selectors.learned import Learned
from rdes.settings import Settings

FORMAT = 5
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


def save_task_index(index: TaskIndex, folder: Path) -> None:
    if isinstance(index, LabelIndex):
        save_label_index(index, folder)
    elif isinstance(index, LabelSetIndex):
        save_label_set_index(index, folder)
    else:
        save_pool(index.pool, folder)
        save_index(index.index, folder)


def load_task_index(folder: Path, settings: Settings) -> TaskIndex:
    if settings.task == "classify":
        return load_label_index(folder)
    if settings.task == "multilabel":
        return load_label_set_index(folder)
    pool = load_pool(folder)
    return output_index(pool, load_index(folder, pool.inputs), settings)


def save_model(model: Model, folder: Path) -> None:
    """For a model that a preset made. A control or a baseline of the paper cannot be saved."""
    assert isinstance(model.selector, Learned | LabelCoverage)
    policy = model.selector.policy if isinstance(model.selector, Learned) else None
    decider, training = model.decider, model.training
    header = {
        "format": FORMAT,
        "settings": model.settings.model_dump(),
        "llm": training.llm and training.llm.model_dump(),
        "fitted_for": training.llm_name,
        "context_length": model.context_length,
        "classes": [model.classes[label] for label in model.index.labels] if model.classes else [],
        "policy": policy and {"state_features": policy.state_names, "candidate_features": policy.candidate_names},
        "combined": _combined(decider) if isinstance(decider, Combined) else None,
        "shifts": decider.shifts.model_dump() if isinstance(decider, Shifted) else None,
        "usage": asdict(training.usage),
        "notes": training.notes,
        "curve": training.curve,
    }
    check_destination(folder)
    with atomic(folder) as draft:
        draft.mkdir()
        write_text(draft / ".gitignore", GITIGNORE)
        save_task_index(model.index, draft)
        if policy:
            write_arrays(draft / POLICY, policy.weights)
        write_json(draft / HEADER, header | {"sha256": _digests(draft, header)})


def _combined(decider: Combined) -> dict[str, Any]:
    combinations = {"combination": decider.combination.model_dump(), "for_nearest": decider.for_nearest.model_dump()}
    return combinations | {"calibrated": decider.calibrated}


def load_model(folder: Path) -> Model:
    return read_folder(folder, _read)


def _read(folder: Path) -> Model:
    if not (folder / HEADER).is_file():
        raise InputError(f"{folder} is not an RDES model: it has no {HEADER}. Make one with `rdes fit`.")
    try:
        header = read_json(folder / HEADER)
        if header["format"] > FORMAT:
            raise _Newer(f"{folder} has format {header['format']}, from a newer RDES. Upgrade RDES to open it.")
        found = _digests(folder, header)
        if changed := [name for name, digest in dict(header.get("sha256", ())).items() if found.get(name) != digest]:
            raise ValueError(f"{changed[0]} is not as it was saved")
        weights = read_arrays(folder / POLICY) if header.get("policy") or header.get("has_policy") else {}
        if header["format"] < 3:
            header, weights = to_format_3(header, weights, folder)
        return _model(header, weights, folder)
    except _Newer:
        raise
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Restore it or fit it again.") from error


def _model(header: dict[str, Any], weights: dict[str, Any], folder: Path) -> Model:
    settings, policy = Settings.parse(header["settings"]), None
    if names := header["policy"]:
        policy = Policy(weights, tuple(names["state_features"]), tuple(names["candidate_features"]))
    decider: Decider = ByLLM()
    if combined := header["combined"]:
        combination, for_nearest = (Combination.parse(combined[name]) for name in ("combination", "for_nearest"))
        decider = Combined(combination, for_nearest, combined["calibrated"])
    selector: Selector = selector_type(settings)(policy)
    if settings.task == "multilabel":
        selector, decider = LabelCoverage(), Shifted(Shifts.parse(header["shifts"]))
    llm = header["llm"] and LLMSettings.parse(header["llm"])
    return Model(
        settings,
        load_task_index(folder, settings),
        header["context_length"],
        selector,
        decider,
        training=TrainingRecord(
            llm, header["fitted_for"], Usage(**header["usage"]), header["curve"], tuple(header["notes"])
        ),
        classes={str(value): value for value in header["classes"]},
    )
