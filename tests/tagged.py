"""Messages with several labels each, joined from the bundled example's."""

import re

import numpy as np
from scripted import EXAMPLE

from rdes.llm import Reply

LABELS = sorted(set(EXAMPLE.labels))[:8]


def _messages(rows, count, seed):
    rng, texts, labels = np.random.default_rng(seed), [], []
    for _ in range(count):
        own = rng.choice(rows, rng.integers(1, 4), replace=False)
        texts.append(" ".join(EXAMPLE.texts[row] for row in own))
        labels.append(sorted({EXAMPLE.labels[row] for row in own}))
    distinct = dict(zip(texts, labels, strict=True))
    return list(distinct), list(distinct.values())


_ROWS = [row for row, label in enumerate(EXAMPLE.labels) if label in LABELS]
TEXTS, TAGS = _messages([row for row in _ROWS if row % 4], 100, 0)
NEW_TEXTS, NEW_TAGS = _messages([row for row in _ROWS if not row % 4], 80, 1)
TRUTH = dict(zip(TEXTS + NEW_TEXTS, TAGS + NEW_TAGS, strict=True))


class ListingLLM:
    """Writes `rule(input)`."""

    context_length = 4096

    def __init__(self, rule=lambda text: ", ".join(TRUTH[text])):
        self.rule, self.identity, self.requests = rule, {"backend": "listing"}, []

    def stream(self, requests):
        self.requests += requests
        texts = (re.findall(r"^Text: (.*)$", request.text, re.M)[-1] for request in requests)
        yield [(position, Reply(self.rule(text), None, 50, 5)) for position, text in enumerate(texts)]
