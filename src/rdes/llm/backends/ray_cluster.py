"""Joins the Ray cluster that the environment names, or starts one that talks to this machine only."""

import logging
import os
from typing import Any
from unittest.mock import patch

from rdes.errors import LLMError, require


def start_ray() -> Any:
    """The `ray` module, connected. A connection that the program made itself is used as it is."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = require("ray", "ray")
    if ray.is_initialized():
        return ray
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address := os.environ.get("RAY_ADDRESS"):
        try:
            ray.init(address, **quiet)
        except (OSError, ValueError, RuntimeError) as error:
            raise LLMError(f"Cannot join the Ray cluster at {address}. Check RAY_ADDRESS, or unset it.") from error
        return ray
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
    return ray
