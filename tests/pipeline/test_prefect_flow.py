"""Against a real Prefect server, started by the documented command."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.request import Request, urlopen

import pandas as pd
import psutil
import pytest
from fake_server import HANG, FakeServer
from tiny_workspace import FIRST_ROWS, PATIENCE, ROWS, STAGES, Workspace, free_port, listening, wait_for

from rdes.integrations.mlflow_tracking import mlflow

PROMOTE = "promote@tickets-fake"


class Prefect:
    def __init__(self, workspace):
        self.workspace, self.process = workspace, None
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/api"

    def post(self, path, body):
        request = Request(f"{self.url}/{path}", json.dumps(body).encode(), {"Content-Type": "application/json"})
        with urlopen(request) as reply:
            return json.load(reply)

    def wait_for(self, probe):
        return wait_for(probe, self.process)

    def find(self, kind, **filters):
        return self.post(f"{kind}/filter", filters)

    def flow_runs(self, *states):
        return self.find("flow_runs", flow_runs={"state": {"type": {"any_": states}}}, sort="START_TIME_ASC")

    def task_runs(self, flow_run):
        return {run["name"]: run for run in self.find("task_runs", flow_runs={"id": {"any_": [flow_run["id"]]}})}

    def states(self, flow_run):
        return {name: run["state_name"] for name, run in self.task_runs(flow_run).items()}

    def judged(self):
        """The completed flow runs that offered a new model. A task's state reaches the server a little late."""
        return [run for run in self.flow_runs("COMPLETED") if self.states(run).get(PROMOTE) in ("Promoted", "Refused")]

    def stored(self):
        with closing(sqlite3.connect(self.workspace.root / ".rdes/prefect/prefect.db", timeout=PATIENCE)) as database:
            return "".join(database.iterdump())


@pytest.fixture(scope="module")
def prefect(finished, tmp_path_factory):
    """After two scheduled runs, between which the user's file has grown."""
    server = Prefect(finished.copy(tmp_path_factory.mktemp("scheduled") / "tickets"))
    server.workspace.change(schedule={"cron": "* * * * * */5"}, registry={"enabled": True})
    with server.workspace.background(f"python -m flows.serve --port {server.port}") as server.process:
        server.wait_for(lambda: listening(server.port))
        server.wait_for(lambda: server.judged() or server.flow_runs("FAILED", "CRASHED"))
        server.workspace.export(ROWS)
        server.wait_for(lambda: len(server.judged()) == 2 or server.flow_runs("FAILED", "CRASHED"))
        assert not server.flow_runs("FAILED", "CRASHED")
        server.post(f"deployments/{server.judged()[0]['deployment_id']}/pause_deployment", {})
        yield server
    assert not listening(server.port)


def test_the_server_listens_on_loopback_only(prefect):
    family = psutil.Process(prefect.process.pid).children()
    (server,) = [p for p in family if p.is_running() and "server" in p.cmdline()]
    assert {c.laddr.ip for c in server.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}


def test_the_schedule_fires_and_the_flow_shows_cached_stages_and_the_results(prefect, finished):
    first, _ = prefect.judged()
    assert first["auto_scheduled"]
    assert prefect.states(first) == dict.fromkeys(STAGES, "Cached") | {PROMOTE: "Promoted"}
    (table,) = prefect.find("artifacts", flow_runs={"id": {"any_": [first["id"]]}})
    results = pd.read_csv(finished.root / "reports/results.csv")
    shown = {row["method"]: row["accuracy"] for row in json.loads(table["data"])}
    assert shown == dict(zip(results.method, results.accuracy, strict=True))


def test_a_scheduled_run_retrains_on_a_grown_file_and_judges_the_new_model(prefect):
    states = prefect.states(prefect.judged()[1])
    assert [states[stage] for stage in STAGES] == ["Cached"] + ["Completed"] * 5
    registry = mlflow.MlflowClient(f"sqlite:///{prefect.workspace.root}/.rdes/mlflow.db")
    reason = registry.get_model_version("tickets-fake", 2).tags["reason"]
    _, ours, theirs = (int(word) for word in reason.rstrip(".").split() if word.isdigit())
    champion = int(registry.get_model_version_by_alias("tickets-fake", "champion").version)
    assert (states[PROMOTE], champion) == (("Promoted", 2) if ours >= theirs else ("Refused", 1))


def test_a_failing_stage_is_retried_then_fails_the_flow_and_keeps_its_text_from_prefect(prefect, workspace):
    workspace.change(schedule={"retries": 1, "retry_seconds": 0})
    (workspace.root / "data/tickets.csv").write_text(f'"{FIRST_ROWS[0][0]}"\nand no header\n')
    done = workspace.attempt("python -m flows.pipeline", PREFECT_API_URL=prefect.url)
    assert done.returncode == 1
    assert done.stderr.endswith("To see why, run: dvc repro --single-item ingest@tickets\n")
    assert FIRST_ROWS[0][0][:30] in done.stderr
    (failed,) = prefect.flow_runs("FAILED")
    prefect.wait_for(lambda: prefect.states(failed).get("ingest@tickets") == "Failed")
    assert prefect.task_runs(failed)["ingest@tickets"]["run_count"] == 2
    assert "Completed" not in prefect.states(failed).values()
    stored = prefect.stored()
    assert "ingest@tickets failed" in stored
    assert not [text for text, _ in ROWS if text[:30].replace("'", "''") in stored]


def test_stopping_a_flow_stops_the_stage_that_is_asking_the_llm(prefect, workspace):
    with FakeServer(lambda prompt: HANG) as stuck:
        workspace.change(llms={"fake": {"spec": "openai:fake", "base_url": stuck.url, "timeout": 2 * PATIENCE}})
        with workspace.background("python -m flows.pipeline", PREFECT_API_URL=prefect.url) as running:
            wait_for(lambda: stuck.bodies, running)
            stages = [p for p in psutil.Process(running.pid).children(recursive=True) if "tasks.train" in p.cmdline()]
            running.terminate()
            assert running.wait(PATIENCE) != 0
            assert stages and not [p for p in stages if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def run_script(folder, script):
    """In a new process, with the checkout's flows and no server."""
    env = Workspace(folder, folder).env | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_slot_of_a_killed_run_still_expires_after_the_server_restarts(tmp_path):
    start = (
        "import asyncio, datetime, flows\n"
        "from prefect.server.concurrency.lease_storage import get_concurrency_lease_storage as leases\n"
    )
    lease = run_script(tmp_path, start + "print(asyncio.run(leases().create_lease([], datetime.timedelta(0))).id)")
    assert run_script(tmp_path, start + "print(*asyncio.run(leases().read_expired_lease_ids()))") == lease


def test_a_workspace_may_have_a_name_that_prefect_refuses(tmp_path):
    (folder := tmp_path / "R&D 100%").mkdir()
    (folder / "params.yaml").write_bytes((Path(__file__).parents[2] / "params.yaml").read_bytes())
    script = (
        "import contextlib, flows.serve as serve\n"
        "serve.local_server = lambda *_: contextlib.nullcontext()\n"
        "serve.pipeline.serve = lambda name, **_: print(serve.pipeline.to_deployment(name).name)\n"
        "serve.main()"
    )
    assert run_script(folder, script) == "R-D 100-"
