"""A model inside the saved state of a DSPy program: the files of its folder, as text."""

import base64
import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path

from rdes.errors import InputError
from rdes.estimators.loading import AnyEstimator, estimator_around
from rdes.estimators.storage import FILES, load_model

log = logging.getLogger("rdes")

OWN_LLM = "was fitted with an LLM object, which is not saved. Before loading, give RDESPredict a model with that llm."


def packed(model: AnyEstimator) -> dict[str, str]:
    """Each file's bytes in Base64, by its name."""
    if model.model_.training.llm is None:
        log.warning(f"This program's model {OWN_LLM}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "model"
        model.save(folder)
        return {file.name: base64.b64encode(file.read_bytes()).decode() for file in sorted(folder.iterdir())}


def unpacked(files: Mapping[str, str], replaced: AnyEstimator | None) -> AnyEstimator:
    """The model that was `packed`. Where that names no LLM, it takes the one of the model that it replaces."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            for name in set(FILES) & set(files):
                (Path(scratch) / name).write_bytes(base64.b64decode(files[name]))
            model = load_model(Path(scratch))
        except (ValueError, TypeError) as error:
            reason = str(error).replace(scratch, "the saved state")
            raise InputError(f"The saved program's model cannot be read: {reason}") from error
    if model.training.llm:
        return estimator_around(model)
    if replaced is None:
        raise InputError(f"The saved program's model {OWN_LLM}")
    return estimator_around(model, replaced.llm, replaced.base_url)
