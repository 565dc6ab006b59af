"""Each feature through the library, the command line and the server. None of these asks the LLM."""

import asyncio
import re
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from copy import copy
from functools import partial
from pathlib import Path

import aiohttp
import pandas as pd

from benchmarks.common import pool, row, splits, table, timed
from benchmarks.speed import command_seconds
from rdes import RDESClassifier, RDESGenerator, RDESMultiLabelClassifier
from rdes.io.label_sets import labels_in
from rdes.retrieval.encoder import SMALL

CLIENTS = 32
MANY = 1000
REPEATS = 3


def _models():
    """Each with texts that it has not seen."""
    few, tags, requests = pool("banking77_standard"), pool("nlupp_banking"), pool("geoquery")
    texts = splits("banking77_standard")["test"].texts[::3][:MANY]
    yield "Labels, no encoder", RDESClassifier(budget=0, encoder=None).fit(few.texts, few.labels), texts
    yield "Labels, MiniLM", RDESClassifier(budget=0, encoder=SMALL).fit(few.texts, few.labels), texts
    tagger = RDESMultiLabelClassifier(budget=0, encoder=SMALL).fit(tags.texts, list(map(labels_in, tags.labels)))
    yield "Several labels, MiniLM", tagger, splits("nlupp_banking")["test"].texts[:MANY]
    generator = RDESGenerator(budget=0, encoder=SMALL).fit(requests.texts, requests.labels)
    yield "Generation, MiniLM", generator, (splits("geoquery")["test"].texts * 4)[:MANY]


@contextmanager
def _serving(folder):
    command = [Path(sys.executable).with_name("rdes"), "serve", folder, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://[\d.:]+\d", server.stderr.readline())[0]
        finally:
            server.kill()


async def _load(url, texts, clients):
    """Each client sends one text at a time. Gives the count of each status."""
    waiting, statuses = iter(texts), Counter()

    async def client(session):
        for text in waiting:
            async with session.post(url, json={"texts": [text]}) as response:
                await response.read()
                statuses[response.status] += 1

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(client(session) for _ in range(clients)))
    return statuses


def _best(*command):
    return min(command_seconds(*command) for _ in range(REPEATS))


def _written(path, **columns):
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def answering(options):
    print(f"\n`import torch` takes {_best('python', '-c', 'import torch'):.2f} s.")
    columns = "Library, one (ms)", "Server, one (ms)", "Command, one (s)", f"Library, {MANY} (a second)"
    table("Answering", "Model", "Call", *columns, f"Server, {CLIENTS} clients", "Lost", f"Command, {MANY} (s)")
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch, "model")
        for name, model, texts in _models():
            model.save(saved)
            call = "select" if isinstance(model, RDESGenerator) else "predict"
            answer, some = getattr(model, call), texts[:50]
            one, many = (_written(Path(scratch, f"{len(own)}.csv"), text=own) for own in (texts[:1], texts))
            answer(some)
            alone, batch = sum(timed(answer, [text])[1] for text in some), timed(answer, texts)[1]
            with _serving(saved) as url:
                load = partial(_load, f"{url}/{call}")
                asyncio.run(load(some, 1))
                _, served_alone = timed(asyncio.run, load(some, 1))
                statuses, loaded = timed(asyncio.run, load(texts, CLIENTS))
            row(
                name,
                f"`{call}`",
                *(f"{1000 * seconds / len(some):.1f}" for seconds in (alone, served_alone)),
                f"{_best('rdes', call, saved, one if call == 'predict' else texts[0]):.2f}",
                f"{len(texts) / batch:.0f}",
                f"{len(texts) / loaded:.0f} ({batch / loaded:.0%})",
                len(texts) - statuses[200],
                f"{command_seconds('rdes', call, saved, many):.1f}" if call == "predict" else "",
            )


def labelling(options):
    """Five examples a label, with the default encoders. The commands start from the saved model."""
    few, heap = (splits("hwu64_standard")[name] for name in ("pool", "extra"))
    table("The labelling loop, in seconds", "Unlabelled texts", "`fit`", "`suggest`", "`add`", "`audit`")
    for count in options.heaps:
        texts, labels = heap.texts[:: len(heap) // count][:count], heap.labels[:: len(heap) // count][:count]
        model, fitting = timed(partial(RDESClassifier(budget=0).fit, few.texts, few.labels, unlabelled=texts))
        chosen, suggesting = timed(model.suggest, texts)
        answers = [labels[place] for place in chosen.index]
        library = suggesting, timed(copy(model).add_examples, chosen.text, answers)[1], timed(model.audit)[1]
        with tempfile.TemporaryDirectory() as scratch:
            model.save(saved := Path(scratch, "model"))
            inbox = _written(Path(scratch, "inbox.csv"), text=texts)
            sheet = _written(Path(scratch, "sheet.csv"), text=chosen.text, label=answers)
            commands = ("suggest", saved, inbox), ("add", saved, sheet), ("audit", saved)
            pairs = zip(library, (command_seconds("rdes", *command) for command in commands), strict=True)
            row(f"{count:,}", f"{fitting:.0f}", *(f"{own:.1f} ({command:.1f} as a command)" for own, command in pairs))
