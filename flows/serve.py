"""Run the pipeline on the schedule in params.yaml, with a local Prefect server unless PREFECT_API_URL names one."""

import os
import re
from contextlib import ExitStack
from pathlib import Path

from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import EntrypointType
from prefect.settings import PREFECT_API_URL, temporary_settings
from pydantic import ValidationError

from flows.pipeline import Schedule, pipeline
from flows.servers import HOST, local_server
from rdes.errors import InputError
from tasks.common import command, params


def _schedules() -> list[CronSchedule]:
    schedule = params.section(Schedule, "schedule")
    try:
        return [] if schedule.cron is None else [CronSchedule(cron=schedule.cron, timezone=schedule.timezone)]
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        raise InputError(f'params.yaml: schedule.{name} is not valid. Examples: "0 3 * * *", Europe/Paris.') from None


def main(port: int = 4200) -> None:
    schedules = _schedules()
    with ExitStack() as stack:
        if not PREFECT_API_URL.value():
            os.environ["PREFECT_API_URL"] = url = f"http://{HOST}:{port}/api"
            stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
            stack.enter_context(local_server("prefect", ["server", "start"], port))
        pipeline.serve(
            name=re.sub("[%&<>]", "-", Path.cwd().name),  # Prefect refuses these
            schedules=schedules,
            # DVC cannot run one stage twice at once, so a run that falls due during another is cancelled.
            global_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
            entrypoint_type=EntrypointType.MODULE_PATH,
        )


if __name__ == "__main__":
    command.run(main)
