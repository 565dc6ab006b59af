"""Requests that wait together are answered in one batch, which is several times faster than one by one."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rdes.estimators.model import TEXTS_AT_ONCE

Work = Callable[[list[str]], list[Any]]
"""From texts to a result for each."""


class Full(Exception):
    """Too many texts are waiting."""


@dataclass(frozen=True, eq=False)
class _Job:
    work: Work
    texts: list[str]
    results: asyncio.Future[list[Any]]


class Batcher:
    """One batch runs at a time, in a thread. None waits to fill up: the next is whatever came in meanwhile."""

    def __init__(self, most_waiting: int) -> None:
        self.most_waiting = most_waiting
        self._jobs: deque[_Job] = deque()
        self._worker: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> int:
        return sum(len(job.texts) for job in self._jobs)

    async def submit(self, work: Work, texts: list[str]) -> list[Any]:
        if self.waiting + len(texts) > self.most_waiting:
            raise Full
        self._jobs.append(job := _Job(work, texts, asyncio.get_running_loop().create_future()))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work_off())
        return await job.results

    def _next_batch(self) -> list[_Job]:
        """The oldest job, and as many more for the same work as fit."""
        batch, size = list[_Job](), 0
        for job in list(self._jobs):
            if not batch or (job.work == batch[0].work and size + len(job.texts) <= TEXTS_AT_ONCE):
                self._jobs.remove(job)
                batch.append(job)
                size += len(job.texts)
        return batch

    async def _work_off(self) -> None:
        while self._jobs:
            batch = self._next_batch()
            texts = [text for job in batch for text in job.texts]
            try:
                results = iter(await asyncio.to_thread(batch[0].work, texts))
            except Exception as error:
                for job in batch:
                    if not job.results.cancelled():
                        job.results.set_exception(error)
            else:
                for job in batch:
                    own = [next(results) for _ in job.texts]
                    if not job.results.cancelled():
                        job.results.set_result(own)
