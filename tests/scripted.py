"""LLMs whose behaviour is known, and data to try them on."""

import re
import zlib
from collections import Counter
from pathlib import Path

import numpy as np

from rdes.io.labelled import read_examples
from rdes.llm import Reply

SMALL_MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
EXAMPLE_FILE = Path(__file__).parents[1] / "data/example/support.csv"
EXAMPLE = read_examples(EXAMPLE_FILE)


def read_prompt(prompt):
    """The input, and the demonstrations' labels in order."""
    return re.findall(r"^Text: (.*)$", prompt, re.M)[-1], re.findall(r"^Label: (.+)$", prompt, re.M)


class ScriptedLLM:
    """Answers `rule(input, shown labels, choices)`, with label scores or as plain text."""

    context_length = 4096

    def __init__(self, rule, scores=False):
        self.rule, self.scores = rule, scores
        self.identity = {"backend": "scripted"}
        self.requests = []

    def stream(self, requests):
        self.requests += requests
        yield [(position, self.reply(request)) for position, request in enumerate(requests)]

    def reply(self, request):
        if not request.choices:
            return Reply("It is a message.", None, len(request.text.split()), 4)
        text = self.rule(*read_prompt(request.text), request.choices)
        logprobs = tuple(-0.1 if choice == text else -4.0 for choice in request.choices) if self.scores else None
        return Reply(text, logprobs, len(request.text.split()), 1)


def majority(text, shown, choices):
    """Copies the commonest label; a tie goes to the last one shown."""
    return Counter(reversed(shown)).most_common(1)[0][0] if shown else choices[0]


def useless(text, shown, choices):
    return choices[zlib.crc32(text.encode()) % len(choices)]


def knowing(texts, labels):
    """A rule that is right whenever the true label is among the demonstrations."""
    truth = dict(zip(texts, map(str, labels), strict=True))
    return lambda text, shown, choices: truth[text] if truth.get(text) in shown else majority(text, shown, choices)


def accuracy(predictions, labels):
    return float(np.mean([ours == true for ours, true in zip(predictions, labels, strict=True)]))
