"""Runs in MLflow: on the server that MLFLOW_TRACKING_URI names, or else in the workspace's own SQLite file."""

import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from rdes.data.terminal import one_line
from rdes.errors import RDESError, require

QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": "", "MLFLOW_LOGGING_LEVEL": "WARNING"}
for _name, _value in QUIET.items():
    os.environ.setdefault(_name, _value)
mlflow = require("mlflow", "pipeline")  # it reads those variables on import

STATE = Path(".rdes")
FLUSH_SECONDS = 10


def server() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def local_store() -> str:
    return f"sqlite:///{STATE.resolve() / 'mlflow.db'}"


@cache
def client() -> Any:
    """An `MlflowClient`. MLflow's module-level functions then use the same store."""
    STATE.mkdir(mode=0o700, exist_ok=True)
    with FileLock(STATE / "mlflow.lock"):  # processes that create one database at once leave it broken
        mlflow.set_tracking_uri(server() or local_store())
        made = mlflow.MlflowClient()
        made.search_experiments(max_results=1)
    return made


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except mlflow.MlflowException as error:
        raise RDESError(f"MLflow failed: {one_line(error.message, 400)} Check MLFLOW_TRACKING_URI.") from error


def _experiment(name: str) -> str:
    tracking = client()
    with FileLock(STATE / "mlflow.lock"):
        if (found := tracking.get_experiment_by_name(name)) is None:
            artifacts = None if server() else (STATE.resolve() / "artifacts").as_uri()
            # Without this tag the UI opens on traces, of which there are none.
            return tracking.create_experiment(name, artifacts, {"mlflow.experimentKind": "custom_model_development"})
        if found.lifecycle_stage == "deleted":  # its name stays taken
            tracking.restore_experiment(found.experiment_id)
        return found.experiment_id


def _commit() -> dict[str, str]:
    try:
        head = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return {}
    return {"mlflow.source.git.commit": head.stdout.strip()}


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, str(value)


class Tracked:
    """A run in progress. Its metrics go out in batches, since each request takes tens of milliseconds."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self._waiting: list[Any] = []
        self._sent = time.monotonic()

    def metrics(self, values: Mapping[str, Any], step: int = 0) -> None:
        """Whatever is not a number is left out."""
        numbers = {name: float(value) for name, value in values.items() if isinstance(value, int | float)}
        now = int(time.time() * 1000)
        self._waiting += [mlflow.entities.Metric(name, number, now, step) for name, number in numbers.items()]
        if time.monotonic() - self._sent > FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        client().log_batch(self.run_id, metrics=self._waiting)
        self._waiting, self._sent = [], time.monotonic()

    def artifact(self, file: Path, folder: str | None = None) -> None:
        client().log_artifact(self.run_id, str(file), folder)

    def note(self, text: str) -> None:
        client().set_tag(self.run_id, "mlflow.note.content", text)


@contextmanager
def track(experiment: str, name: str, parameters: Mapping[str, Any]) -> Iterator[Tracked]:
    """A run in the experiment `rdes/<experiment>`, which ends as failed if the block raises."""
    with plain_errors():
        run = Tracked(client().create_run(_experiment(f"rdes/{experiment}"), tags=_commit(), run_name=name).info.run_id)
        status = "FAILED"
        try:
            client().log_batch(run.run_id, params=[mlflow.entities.Param(*pair) for pair in _flat(parameters)])
            yield run
            status = "FINISHED"
        finally:
            run.flush()
            client().set_terminated(run.run_id, status)
