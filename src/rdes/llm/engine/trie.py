"""Log-probabilities of whole answers, from a trie of their tokens."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor

from rdes.llm.engine.packed import Context, Engine, Path, Step


@dataclass
class Search:
    """Scores `answers` after one prompt.

    An exact search takes the whole trie in one pass. Otherwise it opens the likeliest first token, and then every
    first token that is likelier than the best whole answer. No other can win, so the best answer is still exact.
    """

    context: Context
    answers: Sequence[Path]
    exact: bool
    known: dict[Path, float] = field(default_factory=lambda: {(): 0.0})

    def step(self) -> Step | None:
        waiting = [answer for answer in self.answers if answer not in self.known]
        if not self.exact:
            if not self.context.read:
                return Step(self.context)
            likeliest = max((self.known[answer[:1]] for answer in waiting), default=0.0)
            bar = max((self.known[answer] for answer in self.answers if answer in self.known), default=likeliest)
            waiting = [answer for answer in waiting if self.known[answer[:1]] >= bar]
        if not waiting:
            return None
        return Step(self.context, sorted({answer[:depth] for answer in waiting for depth in range(1, len(answer))}))

    def take(self, step: Step, logits: Tensor) -> None:
        nodes = [(), *step.branches][-len(logits) :]
        row = {node: i for i, node in enumerate(nodes)}
        paths = {answer[: depth + 1] for answer in self.answers for depth in range(len(answer))}
        children = sorted(path for path in paths if path[:-1] in row)
        logprobs = logits.float().log_softmax(-1)[[row[path[:-1]] for path in children], [p[-1] for p in children]]
        for path, logprob in zip(children, logprobs.tolist(), strict=True):
            self.known[path] = self.known[path[:-1]] + logprob

    def scores(self) -> tuple[float, ...]:
        """Answers that were not opened share their first token's probability equally."""
        sharing = Counter(answer[:1] for answer in self.answers)
        return tuple(
            self.known.get(answer, self.known[answer[:1]] - math.log(sharing[answer[:1]])) for answer in self.answers
        )


def shortest_beginnings(answers: Sequence[Path]) -> list[Path]:
    """Each answer, as far as the first token at which it differs from all others."""
    sharing = Counter(answer[:depth] for answer in answers for depth in range(1, len(answer)))
    return [
        next((answer[:depth] for depth in range(1, len(answer)) if sharing[answer[:depth]] == 1), answer)
        for answer in answers
    ]


def score(engine: Engine, searches: Sequence[Search]) -> list[tuple[float, ...]]:
    while steps := [(search, step) for search in searches if (step := search.step())]:
        for (search, step), logits in zip(steps, engine.run([step for _, step in steps]), strict=True):
            search.take(step, logits)
    return [search.scores() for search in searches]
