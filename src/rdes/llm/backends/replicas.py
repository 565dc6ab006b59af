"""A local model spread over Ray actors."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

from rdes.errors import LLMError, RDESError
from rdes.llm.backends.ray_cluster import has_cluster, start_ray
from rdes.llm.base import LLM, Finished, Reply, Request, complete
from rdes.llm.settings import LLMSettings

CHUNK = {"hf": 16, "vllm": 256}
"""Requests that a replica gets at once. It does not depend on the number of replicas, so neither do the replies."""
RESTARTS = 3
START_SECONDS = 600

Backend = Callable[[LLMSettings], LLM]


class Replica:
    def __init__(self, backend: Backend, settings: LLMSettings, threads: int) -> None:
        import torch

        torch.set_num_threads(threads)
        self._llm = cache(lambda precision: backend(settings.model_copy(update={"precision": precision})))

    def fastest_precision(self) -> str:
        return self._llm("auto").identity["precision"]

    def answer(self, requests: list[Request], precision: str) -> list[Reply]:
        return complete(self._llm(precision), requests)


def share(nodes: list[dict[str, float]], settings: LLMSettings) -> tuple[int, float]:
    """One replica's threads and GPUs. Replicas share a GPU only when there are too few."""
    cores = [node.get("CPU", 0) for node in nodes]
    gpus = 0 if settings.device == "cpu" else sum(node.get("GPU", 0) for node in nodes)
    if settings.backend == "vllm" and 0 < gpus < settings.replicas:
        raise LLMError(f"Each vLLM replica needs a GPU of its own. Set replicas to at most {gpus:g}.")
    threads = max(int(min(sum(cores) / settings.replicas, max(cores))), 1)
    return threads, 1 / math.ceil(settings.replicas / gpus) if gpus else 0


class RayLLM:
    def __init__(self, settings: LLMSettings, backend: Backend) -> None:
        self.settings = settings
        self._backend = backend
        self._single = settings.model_copy(update={"replicas": 1})
        self._on_cluster = has_cluster()
        # Describes the model, and never loads it. This machine may lack a cluster's device and precision.
        anywhere = {"device": "cpu", "precision": "float32"} if self._on_cluster else {}
        self._local = backend(self._single.model_copy(update=anywhere))

    @property
    def identity(self) -> dict[str, str]:
        return self._local.identity | {"precision": self._precision}

    @property
    def context_length(self) -> int:
        return self._local.context_length

    @cached_property
    def _precision(self) -> str:
        """One for all replicas, so that a reply does not depend on which of them gave it."""
        if not self._on_cluster:
            return self._local.identity["precision"]
        if self.settings.precision != "auto" or self.settings.backend == "vllm":  # vLLM goes by the model's own
            return self.settings.precision
        with self._calling() as ray:
            fastest = set(ray.get([actor.fastest_precision.remote() for actor in self.actors], timeout=START_SECONDS))
        return fastest.pop() if len(fastest) == 1 else "float32"

    @cached_property
    def actors(self) -> list[Any]:
        """Ray restarts one that dies, and gives it its chunk again."""
        ray = start_ray()
        threads, gpus = share([node["Resources"] for node in ray.nodes() if node["Alive"]], self.settings)
        actor = ray.remote(Replica).options(
            num_cpus=0,  # reserved cores would keep a second model in this process waiting for ever
            num_gpus=gpus,
            scheduling_strategy="SPREAD",
            max_restarts=-1,
            max_task_retries=RESTARTS,
        )
        return [actor.remote(self._backend, self._single, threads) for _ in range(self.settings.replicas)]

    def stream(self, requests: Sequence[Request]) -> Iterator[Finished]:
        if not requests:
            return
        precision = self._precision
        with self._calling() as ray:
            ray.get([actor.answer.remote([], precision) for actor in self.actors], timeout=START_SECONDS)
            yield from self._spread(ray, requests)

    @contextmanager
    def _calling(self) -> Iterator[Any]:
        ray = start_ray()
        try:
            yield ray
        except ray.exceptions.RayError as error:
            del self.actors
            if isinstance(cause := getattr(error, "cause", None), RDESError):
                raise cause from None
            raise LLMError(
                f"The Ray replicas failed ({type(cause or error).__name__}). Check that the cluster has free GPUs "
                f"and the memory for {self.settings.replicas} copies of the model, and RDES on every node."
            ) from error

    def _spread(self, ray: Any, requests: Sequence[Request]) -> Iterator[Finished]:
        # A chunk is yielded, and so cached, whole: a resumed run cuts what is left into the same chunks.
        # Over-long rows, which are never cached, come last and shift no others.
        order = sorted(range(len(requests)), key=lambda i: (len(requests[i].text), repr(requests[i])))
        size = CHUNK[self.settings.backend]
        chunks = deque(order[start : start + size] for start in range(0, len(order), size))
        idle = list(self.actors)
        running: dict[Any, tuple[Any, list[int]]] = {}
        while chunks or running:
            while chunks and idle:
                actor, chunk = idle.pop(), chunks.popleft()
                running[actor.answer.remote([requests[i] for i in chunk], self._precision)] = actor, chunk
            (done,), _ = ray.wait(list(running))
            actor, chunk = running.pop(done)
            idle.append(actor)
            yield list(zip(chunk, ray.get(done), strict=True))
