"""Free writing, several tokens a pass.

Each pass reads a draft after the last written token. The model's own next token is then known at every place of the
draft, so the draft is kept as far as the model agrees with it, and the text is what one token a pass would give.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator

import torch
from torch import Tensor

from rdes.llm.base import Finished, Reply, WriteRequest
from rdes.llm.engine.draft import draft
from rdes.llm.engine.packed import Context, Engine, Step

DRAFT_TOKENS = 32


class Writer:
    """Writes the reply to one request. `decode` gives the text of tokens, and any of `end_tokens` ends the reply."""

    def __init__(
        self, request: WriteRequest, context: Context, decode: Callable[[list[int]], str], end_tokens: Collection[int]
    ) -> None:
        self.request, self.context, self.decode, self.end_tokens = request, context, decode, end_tokens
        self.prompt_tokens = len(context.tokens)
        self.written: list[int] = []
        self.drafted: list[int] = []
        self.generator = torch.Generator().manual_seed(request.seed)

    def step(self, engine: Engine) -> Step:
        """Put a draft after the written tokens, and ask for the logits at each of its places."""
        room = min(DRAFT_TOKENS, self.request.max_tokens - len(self.written) - 1)
        drafted = draft(self.context.tokens, room) if engine.can_forget(self.context) else []
        self.drafted = drafted[: self._before_end(drafted)]
        self.context.tokens += self.drafted
        return Step(self.context, rows=len(self.drafted) + 1)

    def take(self, engine: Engine, logits: Tensor) -> Reply | None:
        """Keep the draft as far as the model agrees, and then its own token. The reply, if that finishes it."""
        chosen = []
        for row, guess in zip(logits, [*self.drafted, None], strict=True):
            chosen.append(self._choose(row))
            if chosen[-1] != guess:
                break
        self.written += chosen
        ended = self._ended(self.written)  # no draft holds an end, so only the last token can be one
        if ended or len(self.written) >= self.request.max_tokens:
            text = self.decode([token for token in self.written if token not in self.end_tokens])
            stops = [text.index(stop) for stop in self.request.stop if stop in text]
            return Reply(text[: min(stops, default=None)], None, self.prompt_tokens, len(self.written), cut=not ended)
        if rejected := len(self.drafted) + 1 - len(chosen):
            engine.forget(self.context, rejected)
        self.context.tokens.append(chosen[-1])
        return None

    def _choose(self, logits: Tensor) -> int:
        if not self.request.temperature:
            return int(logits.max(-1).indices)  # in bfloat16, five times faster than argmax
        chances = (logits.float().cpu() / self.request.temperature).softmax(-1)
        return int(torch.multinomial(chances, 1, generator=self.generator))

    def _ended(self, tokens: list[int]) -> bool:
        text = self.decode(tokens)
        return any(token in self.end_tokens for token in tokens) or any(stop in text for stop in self.request.stop)

    def _before_end(self, drafted: list[int]) -> int:
        """How many tokens of a draft come before one that would end the reply."""
        return bisect_left(range(len(drafted)), True, key=lambda last: self._ended(self.written + drafted[: last + 1]))


@torch.inference_mode()
def write(
    engine: Engine, writers: Iterable[tuple[int, Writer]], size: Callable[[int], int], limit: int
) -> Iterator[Finished]:
    """Run the writers, each given with its request's position, and yield replies as they are finished.

    Those at work have sizes that add up to at most `limit`; a larger one works alone. The next starts as soon as there
    is room, so that a long reply does not have the model to itself.
    """
    waiting = iter(writers)
    upcoming = next(waiting, None)
    working: dict[int, Writer] = {}
    while upcoming or working:
        while upcoming and (not working or sum(map(size, [*working, upcoming[0]])) <= limit):
            working.update([upcoming])
            upcoming = next(waiting, None)
        steps = [writer.step(engine) for writer in working.values()]
        finished = [
            (position, reply)
            for (position, writer), logits in zip(working.items(), engine.run(steps), strict=True)
            if (reply := writer.take(engine, logits))
        ]
        for position, _ in finished:
            del working[position]
        if finished:
            yield finished
