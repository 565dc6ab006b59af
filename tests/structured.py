"""A small task with JSON outputs, and scripted LLMs for it. The requests are filled from model-written templates."""

import json
import math
import random
import re

from rdes.io.labelled import LabelledTexts
from rdes.llm import LikelihoodRequest, Reply

ACTIONS = {"book": "please book a table", "remind": "set a reminder", "order": "order some flowers"}
SLOTS = {
    "city": ("in", ["Oslo", "Lima", "Accra", "Hanoi", "Quito", "Perth"]),
    "day": ("on", ["Monday", "Tuesday", "Friday", "Sunday"]),
    "time": ("at", ["noon", "dawn", "six", "ten", "midnight"]),
    "guest": ("with", ["mum", "dad", "grandma", "neighbours"]),
    "budget": ("under", ["20", "50", "90"]),
}


def made_requests(count, seed=0):
    rng, rows = random.Random(seed), {}
    while len(rows) < count:
        action = rng.choice(list(ACTIONS))
        slots = {name: rng.choice(SLOTS[name][1]) for name in rng.sample(list(SLOTS), rng.randint(1, 3))}
        text = " ".join([ACTIONS[action], *(f"{SLOTS[name][0]} {value}" for name, value in slots.items())])
        rows[text] = json.dumps({"action": action} | slots)
    return LabelledTexts(list(rows), list(rows.values()))


REQUESTS = made_requests(360)
POOL, TEST = (REQUESTS.where((row < 300) == side for row in range(360)) for side in (True, False))
TRUTH = dict(zip(REQUESTS.texts, REQUESTS.labels, strict=True))


def read_examples_in(prompt):
    """The input, and the demonstrations' outputs in order, from a plain prompt."""
    return re.findall(r"^Input: (.*)$", prompt, re.M)[-1], re.findall(r"^Output: (.+)$", prompt, re.M)


def only_shown_keys(text, shown):
    """Gets a key right if any demonstration has it."""
    known = {key for output in shown for key in json.loads(output)}
    return json.dumps({key: value for key, value in json.loads(TRUTH.get(text, "{}")).items() if key in known})


class WritingLLM:
    """Writes `rule(input, shown outputs)`. With `scores`, an output is 3 nats less likely for each wrong key."""

    context_length = 4096

    def __init__(self, rule=only_shown_keys, scores=False):
        self.rule, self.scores = rule, scores
        self.identity = {"backend": "scripted"}
        self.requests = []

    def stream(self, requests):
        self.requests += requests
        yield [(position, self.reply(request)) for position, request in enumerate(requests)]

    def reply(self, request):
        written, tokens = self.rule(*read_examples_in(request.text)), len(request.text.split())
        if self.scores and isinstance(request, LikelihoodRequest):
            wrong = json.loads(written).items() ^ json.loads(request.output).items()
            return Reply("", (math.log(0.9) - 3 * len(wrong),), tokens, 0)
        return Reply(f" {written}", None, tokens, len(written.split()))
