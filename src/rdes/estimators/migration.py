"""Saved models of formats 1 and 2, in today's terms. The two differ only in files that `retrieval` reads."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from rdes.classify.combination import NEVER_ASK
from rdes.rl.label_features import PaperFeatures, PriorFeatures

Weights = dict[str, np.ndarray]


def to_format_3(header: dict[str, Any], weights: Weights, folder: Path) -> tuple[dict[str, Any], Weights]:
    """The header and the policy's weights, such that the model chooses and answers as it did."""
    settings, training = header["settings"], header["settings"]["training"]
    # Two settings once had no upper limit.
    settings["reasoning"]["temperature"] = min(settings["reasoning"]["temperature"], 2)
    training["ppo"]["learning_rate"] = min(training["ppo"]["learning_rate"], 1)

    features = PaperFeatures if settings["preset"] == "paper" else PriorFeatures
    names = {"state_features": features.state_names, "candidate_features": features.candidate_names}
    header = header | {"policy": names if weights else None, "combined": None}
    if "solution" in pq.read_schema(folder / "pool.parquet").names:  # GSM-8K, from the pipeline
        settings |= {"task": "generate", "metric": "number"}
        header["classes"] = []
    elif settings["preset"] == "default":
        header["combined"] = _combined(header)
    return header, weights and _with_nearness(weights, settings)


def _combined(header: dict[str, Any]) -> dict[str, Any]:
    """A budget of 0 promised that the LLM is never asked, which the model of a tiny pool did not keep."""
    if not header["settings"]["training"]["budget"]:
        return {"combination": NEVER_ASK.model_dump(), "for_nearest": NEVER_ASK.model_dump(), "calibrated": True}
    combinations = {"combination": header["combination"], "for_nearest": header["nearest_combination"]}
    return combinations | {"calibrated": header["calibrated"]}


def _with_nearness(weights: Weights, settings: dict[str, Any]) -> Weights:
    """The weight of a candidate's similarity was fixed in the code, and no policy could stop."""
    if settings["agent"] == "q":
        return weights | {"nearness": np.array([1e-6])}
    nearness = np.array([10 if settings["preset"] == "default" else 0], np.float32)
    return weights | {"actor.nearness": nearness, "actor.stop": np.zeros(len(weights["actor.state"]), np.float32)}
