"""Run the pipeline once, as a Prefect flow with a task for each stage of dvc.yaml."""

import sys
import tempfile
import threading
import time
from contextlib import suppress
from graphlib import TopologicalSorter
from typing import Any

import pandas as pd
import psutil
from dvc.exceptions import DvcException
from dvc.repo import Repo
from prefect import flow, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture, wait
from prefect.states import Cancelled, Completed, State
from prefect.task_runners import ThreadPoolTaskRunner
from pydantic import Field

from flows import promote
from rdes.errors import InputError, RDESError
from rdes.io.terminal import one_line
from rdes.settings import Count, Weight
from tasks.common import command, layout, params

TABLE = [
    "dataset",
    "split",
    "llm",
    "method",
    "k",
    "seed",
    "study",
    "n",
    "accuracy",
    "ci_low",
    "ci_high",
    "invalid",
    "llm_calls",
]
STOPPING = threading.Event()
"""Set as the flow ends, so that a cancelled run leaves no stage behind to spend LLM calls."""


class Schedule(params.Section):
    cron: str | None
    timezone: str
    parallel_stages: Count
    retries: int = Field(ge=0)
    retry_seconds: Weight


def stage_graph() -> dict[str, list[str]]:
    """Each stage, with the stages that it waits for."""
    try:
        with Repo() as repo:
            graph = repo.index.graph
            return {stage.addressing: [earlier.addressing for earlier in graph.successors(stage)] for stage in graph}
    except DvcException as error:
        raise InputError(f"DVC cannot read the pipeline: {one_line(str(error), 400)}") from None


@task(cache_policy=NO_CACHE)  # with a second cache, DVC would record stale files as up to date
def reproduce(stage: str) -> State:
    """The stage's output goes to the terminal and not to Prefect, since an error may quote the user's file."""
    arguments = [sys.executable, "-m", "dvc", "--wait-for-lock", "repro", "--single-item", stage]
    with tempfile.TemporaryFile() as account, psutil.Popen(arguments, stdout=account) as dvc:
        while (code := dvc.poll()) is None:
            time.sleep(0.05)
            with suppress(psutil.NoSuchProcess):
                for process in dvc.children(recursive=True) if STOPPING.is_set() else ():
                    process.terminate()  # DVC then releases its locks and exits
        account.seek(0)
        ran = b"Running stage" in account.read()
    if not code:
        return Completed() if ran else Completed(name="Cached")
    if STOPPING.is_set():
        return Cancelled()
    raise RDESError(f"The stage {stage} failed. To see why, run: dvc repro --single-item {stage}")


def reproduce_all(parallel: int, retrying: dict[str, Any]) -> None:
    graph = stage_graph()
    futures: dict[str, PrefectFuture[Any]] = {}
    STOPPING.clear()
    with ThreadPoolTaskRunner[Any](max_workers=parallel) as runner:
        try:
            for stage in TopologicalSorter(graph).static_order():
                step: Any = reproduce.with_options(name=stage.partition("@")[0], task_run_name=stage, **retrying)
                futures[stage] = runner.submit(step, {"stage": stage}, [futures[earlier] for earlier in graph[stage]])
            wait(list(futures.values()))
        finally:
            STOPPING.set()
        for future in futures.values():
            future.result()  # raises the first failure, which fails the flow


@flow(name="rdes")
def pipeline() -> None:
    """Bring every stage up to date, publish the results, and offer the models to the registry."""
    schedule, registry = params.section(Schedule, "schedule"), promote.settings()
    retrying: dict[str, Any] = {"retries": schedule.retries, "retry_delay_seconds": schedule.retry_seconds}
    reproduce_all(schedule.parallel_stages, retrying)
    results = pd.read_csv(layout.REPORTS / "results.csv", usecols=TABLE, keep_default_na=False)
    create_table_artifact(results.to_dict("records"), key="results", description="Accuracy, with 95% intervals")
    for dataset, llm in params.pairs() if registry.enabled else ():
        offer.with_options(task_run_name=f"promote@{dataset}-{llm}", **retrying)(dataset, llm)


@task(name="promote", cache_policy=NO_CACHE)
def offer(dataset: str, llm: str) -> State:
    """A refusal is a result, so it does not fail the flow."""
    judgement = promote.offer(dataset, llm)
    return Completed(name=judgement.outcome.capitalize(), message=judgement.reason)


def main() -> None:
    pipeline()


if __name__ == "__main__":
    command.run(main)
