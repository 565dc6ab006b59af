"""The pipeline on Prefect, and the commands around it. Run each in a workspace as `python -m flows.NAME`."""

import os
import sys
from pathlib import Path

# Prefect reads its settings on import, so these come first. The user's own values win.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
# A run's slot is in the database. If its lease is only in memory, a restart keeps the slot taken and cancels every run.
os.environ.setdefault("PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE", "prefect.server.concurrency.lease_storage.filesystem")
if "PREFECT_HOME" not in os.environ:
    Path(".rdes").mkdir(mode=0o700, exist_ok=True)
    os.environ["PREFECT_HOME"] = str(Path(".rdes/prefect").resolve())
    if (profiles := Path.home() / ".prefect/profiles.toml").exists():  # where `prefect cloud login` writes
        os.environ.setdefault("PREFECT_PROFILES_PATH", str(profiles))

# The stages' commands say `python`, which must be this one even if its environment is not activated.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
