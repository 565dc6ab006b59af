"""What every kind of task provides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rdes.examples import Pool
from rdes.llm import Reply, Request
from rdes.prompts.prompt import Prompt

TEMPLATE_TOKENS = 96
"""Tokens of the context that are left for a chat template and a short answer."""


@dataclass(frozen=True)
class Reading:
    """What a reply says."""

    output: str | None
    """None when the request failed, or the reply is no valid output."""
    probabilities: np.ndarray | None = None
    """Over the labels on offer, if the reply names one."""
    reply: str = ""
    error: str | None = None
    scored: bool = False
    """The back end gave the probabilities. Otherwise the output was read from what it wrote."""


class Kind(Protocol):
    """A kind of task renders, parses and scores its own outputs."""

    pool: Pool

    def prompt(self, text: str, rows: Sequence[int]) -> Prompt:
        """The prompt for `text` with these rows of the pool as demonstrations. If it is too long, the first go."""

    def request(self, prompt: Prompt) -> Request:
        """Asks for the prompt's output."""

    def read(self, prompt: Prompt, reply: Reply) -> Reading:
        """The output in a reply to `request(prompt)`."""

    def score(self, predicted: str, true: str) -> float:
        """From 0 for a wrong output to 1 for a right one."""
