"""Saved models in MLflow's registry, where the alias `champion` marks the one to serve."""

import hashlib
import re
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from rdes.estimators.loading import AnyEstimator, load_estimator
from rdes.integrations.mlflow_gate import Gate, Judgement, judge
from rdes.integrations.mlflow_tracking import client, mlflow, plain_errors, track
from rdes.io.labelled import LabelledTexts
from rdes.io.splits import fingerprint
from rdes.kinds.metrics import Metric

ALIAS = "champion"
HOLDS_POOL = "This model holds the inputs and outputs of its pool. Whoever can read it in MLflow can read them."
SERVED = Path(__file__).resolve().with_name("mlflow_model.py")


def register(
    name: str, folder: Path, test: LabelledTexts, gate: Gate, say: Callable[[str], None], metric: Metric | None = None
) -> Judgement:
    """Register the model in `folder` unless it is there already, and move the alias if `judge` allows it.

    A generator's folder only names a metric of the user's own, so that has to be given as `metric`.
    """
    with plain_errors():
        registry, digest = client(), _digest(folder)
        if not registry.search_registered_models(f"name = '{name}'"):
            registry.create_registered_model(name, description=HOLDS_POOL)
        same = registry.search_model_versions(f"name = '{name}' and tags.sha256 = '{digest}'")
        version = same[0] if same else None
        champion = registry.get_registered_model(name).aliases.get(ALIAS)
        if version and str(version.version) == str(champion):
            return Judgement("unchanged", f"It is version {champion}, the champion.")
        # Judging a pair once also keeps an alias where its owner has moved it back.
        trial = f"{champion}:{fingerprint(test.texts, test.labels)}:{gate.model_dump_json()}"
        trial = hashlib.sha256(trial.encode()).hexdigest()
        if version and champion and version.tags.get("trial") == trial:
            return Judgement("unchanged", f"It is version {version.version}, judged before. {version.tags['reason']}")

        judgement = Judgement("promoted", "There was no champion.")
        if champion:
            judgement = judge(load_estimator(folder), _fetch(name, champion), test, gate, say, metric)
        if version is None:
            say(f"Registering {name}. {HOLDS_POOL}")
            version = _add_version(name, folder, digest)
        if judgement.outcome == "promoted":
            registry.set_registered_model_alias(name, ALIAS, version.version)
        for key, value in {"outcome": judgement.outcome, "reason": judgement.reason, "trial": trial}.items():
            registry.set_model_version_tag(name, version.version, key, value)
        return judgement


def _digest(folder: Path) -> str:
    files = sorted(set(folder.iterdir()) - {folder / ".DS_Store"})
    hashes = (file.name.encode() + hashlib.sha256(file.read_bytes()).digest() for file in files)
    return hashlib.sha256(b"".join(hashes)).hexdigest()


def _fetch(name: str, version: str) -> AnyEstimator:
    """Only the model's data is read. The code that was stored with it does not run."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(mlflow.artifacts.download_artifacts(f"models:/{name}/{version}", dst_path=scratch))
        stored = mlflow.models.Model.load(copy).flavors["python_function"]["artifacts"]["model"]
        return load_estimator(copy / stored["path"])


def _requirements() -> list[str]:
    """The library's dependencies as installed. The library itself is not on PyPI, so its code goes with the model."""
    names = [re.split(r"[^\w.-]", line)[0] for line in metadata.requires("rdes") or () if "extra ==" not in line]
    return [f"{name}=={metadata.version(name).partition('+')[0]}" for name in ["mlflow", *names]]


def _add_version(name: str, folder: Path, digest: str) -> Any:
    with track("registry", name, {"sha256": digest}) as run, mlflow.start_run(run.run_id):
        logged = mlflow.pyfunc.log_model(
            name=name,
            python_model=str(SERVED),
            artifacts={"model": str(folder)},
            code_paths=[str(SERVED.parents[1])],
            pip_requirements=_requirements(),
        )
    return client().create_model_version(
        name, logged.model_uri, run.run_id, {"sha256": digest}, description=HOLDS_POOL, model_id=logged.model_id
    )
