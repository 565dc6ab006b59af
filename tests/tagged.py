"""Messages of made-up words about one topic or several. Words alone tell the topics apart, but not always."""

import re

import numpy as np

from rdes.io.labelled import LabelledTexts
from rdes.llm import Reply

TOPICS = [f"topic_{letter}" for letter in "abcdefghijklmnopqrst"]
LABELS = TOPICS[:8]
_LETTERS = np.random.default_rng(0).choice(list("abcdefghiklmnoprstuvw"), (len(TOPICS), 12, 6))
_WORDS = {topic: list(map("".join, own)) for topic, own in zip(TOPICS, _LETTERS, strict=True)}
_ANY_WORD = [word for own in _WORDS.values() for word in own]


def _message(topic, rng):
    return " ".join(rng.permutation([*rng.choice(_WORDS[topic], 2), *rng.choice(_ANY_WORD, 2)]))


def chats(topics, each, seed):
    rng = np.random.default_rng(seed)
    return LabelledTexts([_message(topic, rng) for topic in topics * each], topics * each)


def _messages(count, seed):
    rng = np.random.default_rng(seed)
    tags = [sorted(rng.choice(LABELS, rng.integers(1, 4), replace=False).tolist()) for _ in range(count)]
    return [" ".join(_message(topic, rng) for topic in own) for own in tags], tags


TEXTS, TAGS = _messages(100, 0)
NEW_TEXTS, NEW_TAGS = _messages(80, 1)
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
