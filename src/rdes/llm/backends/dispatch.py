"""Sends requests to a server side by side, as many as it keeps up with."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from rdes.llm.base import Finished, Reply, Request


class Unavailable(Exception):
    """A request got no answer, for a reason that may pass."""


class Window:
    """How many requests may be in flight.

    It starts at one, so a wrong key costs one request, and widens only while replies come well within the timeout,
    so a server that answers one request at a time never has a queue that times out.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.size = 1

    def adjust(self, strain: float) -> None:
        """`strain` is the share of its timeout that a request took; 1 if it had to be repeated."""
        if strain < 1 / 4:
            self.size = min(self.size + 1, self.limit)
        elif strain > 1 / 2:
            self.size = max(self.size // 2, 1)


def dispatch(
    requests: Sequence[Request], ask: Callable[[Request], Reply], insist: Callable[[Request], Reply], window: Window
) -> Iterator[Finished]:
    """Yield each reply before another request takes its place, so that a crash loses only those in flight.

    A request that `ask` finds `Unavailable` goes to `insist` once nothing else is in flight.
    """
    waiting = deque(sorted(range(len(requests)), key=lambda i: requests[i].text))  # neighbours share a prefix
    outcomes: queue.SimpleQueue[tuple[int, Reply | Exception]] = queue.SimpleQueue()
    failed: deque[int] = deque()
    running = 0

    def run(position: int) -> None:
        try:
            outcomes.put((position, ask(requests[position])))
        except Exception as error:
            outcomes.put((position, error))

    while waiting or running or failed:
        while waiting and not failed and running < window.size:
            threading.Thread(target=run, args=(waiting.popleft(),), daemon=True).start()  # Ctrl-C waits for none
            running += 1
        if not running:
            position = failed.popleft()
            yield [(position, insist(requests[position]))]
            continue
        arrived = [outcomes.get()]
        arrived += [outcomes.get() for _ in range(outcomes.qsize())]
        running -= len(arrived)
        if finished := [(position, outcome) for position, outcome in arrived if isinstance(outcome, Reply)]:
            yield finished
        for position, outcome in arrived:
            if isinstance(outcome, Unavailable):
                failed.append(position)
                window.size = 1
            elif isinstance(outcome, Exception):
                raise outcome
