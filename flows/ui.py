"""Serve MLflow's UI for this workspace's runs and models."""

import os
import sys

from flows.servers import HOST, local_server
from rdes.integrations.mlflow_tracking import client, is_local, plain_errors, store
from tasks.common import command

VIEW = "workflowType=machine_learning"
"""Without it the UI opens on traces, of which there are none."""


def main(port: int = 5000) -> None:
    if not is_local():
        return command.say("The runs go to the server that MLFLOW_TRACKING_URI names. Open that in a browser.")
    with plain_errors():
        experiments = client().search_experiments(filter_string="name LIKE 'rdes/%'", order_by=["name"])
    os.environ.setdefault("MLFLOW_ENABLE_AI_GATEWAY", "false")
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")  # several processes that nothing here needs
    arguments = ["server", "--backend-store-uri", store(), "--no-serve-artifacts", "--workers", "1"]
    with local_server("mlflow", arguments, port) as process:
        page = f"http://{HOST}:{port}/#/experiments"
        command.say(f"MLflow is at {page}?{VIEW} until you press Ctrl-C.")
        for experiment in experiments:
            charts = "&compareRunsMode=CHART" if experiment.name.endswith(("/train", "/evaluate")) else ""
            command.say(f"  {experiment.name}: {page}/{experiment.experiment_id}/runs?{VIEW}{charts}")
        sys.exit(process.wait())


if __name__ == "__main__":
    command.run(main)
