"""Joins the Ray cluster that the environment names, or starts one that talks to this machine only."""

import logging
import os
from typing import Any
from unittest.mock import patch

from rdes.errors import LLMError, require

TESTED_RAY = "2.61"
"""Ray has no public way to start without listening on every interface and asking the clouds' metadata addresses.
The private names that prevent both may move, so RDES starts Ray by itself only in the release that was checked."""

_started_here = False


def _ray() -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    return require("ray", "ray")


def has_cluster() -> bool:
    """Whether the user provides the cluster, whose machines may then differ from this one."""
    return bool(os.environ.get("RAY_ADDRESS")) or (_ray().is_initialized() and not _started_here)


def obstacle() -> str | None:
    """Why there can be no Ray, and what to do; None if there can."""
    version = _ray().__version__
    if has_cluster() or version.startswith(f"{TESTED_RAY}."):
        return None
    return (
        f"RDES can keep only Ray {TESTED_RAY} to this machine, and Ray {version} is installed. "
        f'Run pip install "ray=={TESTED_RAY}.*", or start a cluster and set RAY_ADDRESS.'
    )


def start_ray() -> Any:
    """The `ray` module, connected. A connection that the program made itself is used as it is."""
    global _started_here
    ray = _ray()
    if ray.is_initialized():
        return ray
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    address = os.environ.get("RAY_ADDRESS")
    if address == "local":  # to Ray, this means to start a cluster, with none of the precautions below
        raise LLMError('RAY_ADDRESS is "local", which names no cluster. Unset it, and RDES starts Ray by itself.')
    if address:
        try:
            ray.init(address, **quiet)
        except (OSError, ValueError, RuntimeError) as error:
            raise LLMError(f"Cannot join the Ray cluster at {address}. Check RAY_ADDRESS, or unset it.") from error
        return ray
    if reason := obstacle():
        raise LLMError(reason)
    with (
        # Otherwise Ray replaces a loopback address with the machine's own and listens on every interface.
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # The dashboard's process probes the clouds' metadata addresses, even with it and usage stats turned off.
        patch("ray._private.node.Node.start_api_server"),
    ):
        ray.init(
            "local",
            include_dashboard=False,
            resources={"TPU": 0},  # Ray asks a metadata address about any TPU that it finds
            object_store_memory=2**28,  # only prompts and replies pass through it
            **quiet,
        )
    _started_here = True
    return ray
