"""The keys and values of recent prompts, for later prompts that begin the same way.

The steps of an episode repeat most of each other's demonstrations, and so do prompts with fixed ones.
"""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor

Memory = dict[int, tuple[Tensor, ...]]
"""By layer, the keys and values of a sequence's tokens, in pieces."""

KEPT_TOKENS = 4096


def first_tokens(memory: Memory, count: int) -> Memory:
    """What is remembered of the first `count` tokens. Nothing is copied."""

    def cut(pieces: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        kept, left = [], count
        for piece in pieces:
            if left > 0:
                kept.append(piece[..., :left, :])
            left -= piece.shape[-2]
        return tuple(kept)

    return {layer: cut(pieces) for layer, pieces in memory.items()}


class Prefixes:
    """Reuses only whole blocks of tokens, counted from the end of a prompt's `opening`.

    Attention works in the same blocks. So a block is rounded alike whether it is recalled or read again, and a reply
    does not depend on what was asked before.
    """

    def __init__(self, block: int) -> None:
        self.block = block
        self._memories: OrderedDict[tuple[int, tuple[int, ...]], Memory] = OrderedDict()

    def _block_ends(self, tokens: Sequence[int], opening: int) -> range:
        return range(opening + self.block, len(tokens) + 1, self.block)

    def keep(self, tokens: Sequence[int], opening: int, memory: Memory) -> None:
        snapshot = dict(memory)
        for end in self._block_ends(tokens, opening):
            key = opening, tuple(tokens[:end])
            self._memories[key] = snapshot
            self._memories.move_to_end(key)
        while len(self._memories) * self.block > KEPT_TOKENS:
            self._memories.popitem(last=False)

    def recall(self, tokens: Sequence[int], opening: int) -> tuple[int, Memory] | None:
        """The length and the memory of the longest known beginning that goes past the opening."""
        for end in reversed(self._block_ends(tokens, opening)):
            if memory := self._memories.get((opening, tuple(tokens[:end]))):
                return end, first_tokens(memory, end)
        return None
