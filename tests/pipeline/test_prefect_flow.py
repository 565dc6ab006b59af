"""Against a real Prefect server, started by the documented command."""

import json
from urllib.request import Request, urlopen

import pandas as pd
import psutil
from tiny_workspace import FIRST_ROWS, ROWS, STAGES, free_port, listening, wait_for

from rdes.integrations.mlflow_tracking import mlflow


class Prefect:
    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/api"

    def find(self, kind, **filters):
        request = Request(
            f"{self.url}/{kind}/filter", json.dumps(filters).encode(), {"Content-Type": "application/json"}
        )
        with urlopen(request) as reply:
            return json.load(reply)

    def flow_runs(self, *states):
        return self.find("flow_runs", flow_runs={"state": {"type": {"any_": states}}}, sort="START_TIME_ASC")

    def task_runs(self, flow_run):
        return {run["name"]: run for run in self.find("task_runs", flow_runs={"id": {"any_": [flow_run["id"]]}})}

    def states(self, flow_run):
        return {name: run["state_name"] for name, run in self.task_runs(flow_run).items()}


def test_the_schedule_fires_retrains_on_new_rows_and_a_failing_stage_fails_the_flow(workspace, finished, tmp_path):
    prefect, promote = Prefect(), "promote@tickets-fake"
    workspace.change(schedule={"cron": "* * * * * */5"}, registry={"enabled": True})

    with workspace.background(f"python -m flows.serve --port {prefect.port}") as serving:
        wait_for(lambda: listening(prefect.port), serving)
        family = psutil.Process(serving.pid).children()
        assert {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}

        def decided(outcomes):
            """The flow runs whose last task, the promotion, has ended in one of these states."""
            runs = prefect.flow_runs("RUNNING", "COMPLETED")
            assert not prefect.flow_runs("FAILED", "CRASHED")
            return [run for run in runs if prefect.states(run).get(promote) in outcomes]

        (first,) = wait_for(lambda: decided({"Promoted"}), serving)
        workspace.export(ROWS)
        assert first["auto_scheduled"]
        assert prefect.states(first) == dict.fromkeys(STAGES, "Cached") | {promote: "Promoted"}
        (table,) = prefect.find("artifacts", flow_runs={"id": {"any_": [first["id"]]}})
        results = pd.read_csv(finished.root / "reports/results.csv")
        assert [(row["method"], row["accuracy"]) for row in json.loads(table["data"])] == list(
            zip(results.method, results.accuracy, strict=True)
        )

        (second,) = wait_for(lambda: [r for r in decided({"Promoted", "Refused"}) if r["id"] != first["id"]], serving)
        wait_for(lambda: {first["id"], second["id"]} <= {run["id"] for run in prefect.flow_runs("COMPLETED")}, serving)
        assert [prefect.states(second)[stage] for stage in STAGES] == ["Completed"] * 5
        registry = mlflow.MlflowClient(f"sqlite:///{workspace.root}/.rdes/mlflow.db")
        verdict, outcome = registry.get_model_version("tickets-fake", 2).tags["reason"], prefect.states(second)[promote]
        *_, ours, theirs = (int(word) for word in verdict.rstrip(".").split() if word.isdigit())
        champion = int(registry.get_model_version_by_alias("tickets-fake", "champion").version)
        assert (outcome, champion) == (("Promoted", 2) if ours >= theirs else ("Refused", 1))

        broken = finished.copy(tmp_path / "broken")
        broken.change(schedule={"retries": 1, "retry_seconds": 0})
        (broken.root / "data/tickets.csv").write_text(f'"{FIRST_ROWS[0][0]}"\nand no header\n')
        done = broken.attempt("python -m flows.pipeline", PREFECT_API_URL=prefect.url)
        assert done.returncode == 1
        assert done.stderr.endswith("To see why, run: dvc repro --single-item ingest@tickets\n")
        assert FIRST_ROWS[0][0][:30] in done.stderr
        (failed,) = prefect.flow_runs("FAILED")
        wait_for(lambda: prefect.states(failed).get(STAGES[0]) == "Failed", serving)
        assert prefect.task_runs(failed)[STAGES[0]]["run_count"] == 2
        assert "Completed" not in prefect.states(failed).values()

    assert not listening(prefect.port)
    stored = b"".join(path.read_bytes() for path in (workspace.root / ".rdes/prefect").glob("prefect.db*"))
    assert b"ingest@tickets failed" in stored
    assert not [text for text, _ in ROWS if text[:30].encode() in stored]
