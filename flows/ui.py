"""Serve MLflow's UI for this workspace's runs and models."""

import os
import sys

from flows.servers import HOST, local_server
from rdes.integrations.mlflow_tracking import client, is_local, store
from tasks import command


def main(port: int = 5000) -> None:
    if not is_local():
        return command.say("The runs go to the server that MLFLOW_TRACKING_URI names. Open that in a browser.")
    client()
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")  # several processes that nothing here needs
    arguments = ["server", "--backend-store-uri", store(), "--no-serve-artifacts", "--workers", "1"]
    with local_server("mlflow", arguments, port) as process:
        command.say(f"MLflow is at http://{HOST}:{port}/#/experiments. Ctrl-C stops it.")
        sys.exit(process.wait())


if __name__ == "__main__":
    command.run(main)
