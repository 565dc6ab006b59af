"""The same prompts through each engine, with the LLM asked every time."""

import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import torch

from benchmarks.common import FEW, pool, right, row, sample, table, timed
from benchmarks.gguf_export import export
from benchmarks.llama_server import llama_server
from benchmarks.peers import ANSWER_TOKENS, FAST_FLOAT, MODEL, SLOTS, generate, label_in
from rdes import RDESClassifier
from rdes.kinds.classify import ListedClassification
from rdes.llm import LLMSettings, complete
from rdes.llm.backends.hf import TransformersLLM
from rdes.retrieval.encoder import SMALL

NATIVE = Path(__file__).parents[1] / ".venv/llama-native"
QUANTISATIONS = ("BF16" if FAST_FLOAT == "bfloat16" else "Q8_0", "Q4_0")
"""The fastest that is exact, or nearly so, and the fastest of all, with flash attention."""


@contextmanager
def served(quantisation=QUANTISATIONS[0], more_options=""):
    if not (NATIVE / "ready").exists():
        raise SystemExit("Run benchmarks/install-llama-server first. Another build may be far slower than it need be.")
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder, "served.gguf")
        command = [NATIVE / "bin/llama-quantize", export(MODEL, Path(folder, "whole.gguf")), weights, quantisation]
        subprocess.run(command, check=True, capture_output=True)
        options = f"-fa on -t {torch.get_num_threads()} -np {SLOTS} -c {2048 * SLOTS} {more_options}"
        with llama_server(NATIVE / "bin/llama-server", weights, options) as url:
            yield url


def ask_server(url, requests):
    """Its own endpoint, which keeps the shared opening, with no grammar or log-probabilities to slow it."""

    def ask(request):
        tokens = ANSWER_TOKENS if request.choices else request.max_tokens
        body = {"prompt": request.text, "n_predict": tokens, "temperature": 0, "top_k": 1, "stop": ["\n"]}
        post = Request(f"{url.removesuffix('/v1')}/completion", json.dumps(body).encode())
        with urlopen(post) as response:
            return json.load(response)["content"].strip()

    with ThreadPoolExecutor(SLOTS) as threads:
        return list(threads.map(ask, requests))


def replies_of(llm, requests):
    return [reply.text for reply in complete(llm, requests)]


def _compare(title, engines, requests, test):
    """The last engine's answers are the reference."""
    results = {}
    for name, engine in engines.items():
        engine(requests[:2])
        replies, seconds = timed(engine, requests[2:])
        results[name] = (
            [label_in(*pair) for pair in zip(replies, (r.choices for r in requests[2:]), strict=True)],
            seconds,
        )
    (_, ours), *_, (exact, _) = results.values()
    table(title, "Engine", "Prompts a second", "RDES's speed over it", "Accuracy", "Agrees with exact scores")
    for name, (answers, seconds) in results.items():
        agreement = np.mean([a == b for a, b in zip(answers, exact, strict=True)])
        rate, accuracy = len(answers) / seconds, right(answers, test).mean()
        row(name, f"{rate:.2f}", f"{seconds / ours:.1f}×", f"{accuracy:.3f}", f"{agreement:.0%}")


def requests_for(kind, index, texts):
    inputs = index.ranked_by_similarity().look_up(texts)
    shown = zip(texts, inputs.demonstrations(inputs.nearest(kind.settings.k)), strict=True)
    return [kind.request(kind.prompt(text, rows)) for text, rows in shown]


def engines(options):
    dataset = options.datasets[0]
    examples, test = pool(dataset, FEW), sample(dataset, options.n)
    model = RDESClassifier(budget=0, encoder=SMALL).fit(examples.texts, examples.labels).model_
    texts = model.index.pool.inputs[:2] + test.texts
    default, exact = TransformersLLM(LLMSettings()), TransformersLLM(LLMSettings(precision=FAST_FLOAT))
    listing = ListedClassification(model.index.pool, model.settings, model.context_length)
    with ExitStack() as servers:
        urls = {name: servers.enter_context(served(name)) for name in QUANTISATIONS}
        for title, kind in (("Five demonstrations", model.kind), ("Every label listed as well", listing)):
            pruned = kind is listing
            compared = {
                f"RDES, {default.precision}{', best first' * pruned}": partial(replies_of, default),
                f"`generate`, {FAST_FLOAT}": lambda requests: generate([request.text for request in requests]),
                **{f"llama-server, {name}": partial(ask_server, url) for name, url in urls.items()},
                f"RDES, {FAST_FLOAT}, exact": lambda requests: replies_of(
                    exact, [replace(r, exact=True) for r in requests]
                ),
            }
            requests = requests_for(kind, model.index, texts)
            _compare(f"{title} (n = {len(test)})", compared, requests, test)
