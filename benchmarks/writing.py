"""Writing the outputs of the same prompts, through each engine."""

from functools import partial

import numpy as np

from benchmarks.common import pool, row, sample, table, timed
from benchmarks.engines import ask_server, replies_of, served
from benchmarks.generation import generator
from benchmarks.peers import FAST_FLOAT, generate
from rdes.llm import LLMSettings, Meter
from rdes.llm.backends.hf import TransformersLLM

TASKS = ("snips", "geoquery")
DRAFTING = "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 8"
"""llama-server's own drafts from the prompt."""
SERVERS = {"Q8_0": ("Q8_0", ""), "Q4_0": ("Q4_0", ""), "Q4_0, drafting": ("Q4_0", DRAFTING)}


def _requests(task, count):
    """The starting policy's prompts, and one more to warm up on."""
    model = generator(task, budget=0, encoder=None).fit(pool(task).texts, pool(task).labels).model_
    inputs = model.look_up(sample(task, count + 1).texts)
    return list(map(model.kind.request, model.prompts(inputs, Meter(None))))


def _generate(requests):
    return generate([request.text for request in requests], tokens=requests[0].max_tokens)


def _engines():
    llm = TransformersLLM(LLMSettings())
    yield f"`generate`, {FAST_FLOAT}", _generate
    yield f"RDES, {llm.precision}", partial(replies_of, llm)
    for name, (quantisation, options) in SERVERS.items():
        with served(quantisation, options) as url:
            yield f"llama-server, {name}", partial(ask_server, url)


def writing(options):
    requests = {task: _requests(task, options.written) for task in TASKS}
    table(f"Writing (n = {options.written})", "Engine", *(f"{task}: seconds a prompt, same text" for task in TASKS))
    references = {}
    for name, engine in _engines():
        cells = []
        engine(requests[TASKS[0]][:1])
        for task, (_, *own) in requests.items():
            replies, seconds = timed(engine, own)
            reference = references.setdefault(task, replies)
            same = np.mean([ours.strip() == theirs.strip() for ours, theirs in zip(replies, reference, strict=True)])
            cells.append(f"{seconds / len(own):.2f}, {same:.0%}")
        row(name, *cells)
