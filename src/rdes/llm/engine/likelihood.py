"""The log-probability of a given continuation, from one forward pass."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rdes.llm.engine.packed import Context, Engine, Step


class Vocabulary:
    """Finds tokens by how their spelling begins."""

    def __init__(self, tokens: dict[str, int]) -> None:
        self._tokens, self._sorted = tokens, sorted(tokens)
        self._spellings = {token: spelling for spelling, token in tokens.items()}

    def covering(self, tokens: Sequence[int]) -> list[int]:
        """Every token that spells all of `tokens` at once, and perhaps more."""
        start = "".join(self._spellings[token] for token in tokens)
        first = bisect_left(self._sorted, start)
        last = bisect_right(self._sorted, start, first, key=lambda spelling: spelling[: len(start)])
        return [self._tokens[spelling] for spelling in self._sorted[first:last]]


@dataclass(frozen=True)
class Continuation:
    """The `tokens` that follow a prompt's `context`."""

    context: Context
    tokens: list[int]
    open_ended: bool
    """They end in a stop string, after which anything may follow."""

    def step(self) -> Step:
        return Step(Context(self.context.tokens + self.tokens[:-1], shared=self.context.shared), rows=len(self.tokens))

    def logprob(self, logits: Tensor, vocabulary: Vocabulary) -> float:
        """A token that runs past the stop ends the output too: two line breaks in one token count as one does."""
        logprobs = logits.float().log_softmax(-1)
        own = logprobs[range(len(self.tokens)), self.tokens]
        if not self.open_ended:
            return own.sum().item()
        endings = [
            own[:place].sum() + logprobs[place, covering].logsumexp(0)
            for place in range(len(self.tokens))
            if (covering := vocabulary.covering(self.tokens[place:]))
        ]
        return torch.stack(endings).logsumexp(0).item()


def likelihoods(engine: Engine, vocabulary: Vocabulary, continuations: Sequence[Continuation]) -> list[float]:
    """The log-probability of each continuation. An empty one is certain."""
    steps = {place: each.step() for place, each in enumerate(continuations) if each.tokens}
    scores = [0.0] * len(continuations)
    for (place, step), logits in zip(steps.items(), engine.run(list(steps.values())), strict=True):
        scores[place] = continuations[place].logprob(logits, vocabulary)
        step.context.memory = None  # no later pass needs its keys and values
    return scores
