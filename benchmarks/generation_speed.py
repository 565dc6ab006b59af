"""Generation's selecting and training, and a large pool."""

import statistics
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import pool, row, splits, table, timed
from benchmarks.generation import generator
from benchmarks.scale import FEW_CALLS, alone, peak_gb
from benchmarks.speed import command_seconds, fastest_langchain_ms, median_ms
from rdes import RDESGenerator

LARGE_POOL = 100_000


def select(options):
    """A trained policy takes as long as the starting one."""
    table("Selecting for generation, in ms an input", "Pool", "LangChain + FAISS", "RDES, one input", "RDES, a batch")
    for task in options.tasks:
        examples, texts = pool(task), splits(task)["test"].texts[:200]
        model = generator(task, budget=0).fit(examples.texts, examples.labels)
        theirs, dtype = fastest_langchain_ms(examples, model.model_.index.index.config.encoder, texts)
        ours = median_ms(model.select, texts), 1000 * timed(model.select, texts)[1] / len(texts)
        row(task, f"{theirs:.1f} ({dtype})", *(f"{ms:.1f} ({ms / theirs:.2f} of it)" for ms in ours))


def train(options):
    """The command is timed from start to end, with its imports and the loading of the models."""
    table("Training for generation", "Pool", "`rdes fit --task generate`")
    with tempfile.TemporaryDirectory() as folder:
        training, saved = Path(folder, "pool.csv"), Path(folder, "model")
        for task in options.tasks:
            pd.DataFrame({"input": pool(task).texts, "output": pool(task).labels}).to_csv(training, index=False)
            command = "rdes", "fit", training, "--task", "generate", "--set", f"start_without={task}", "--out", saved
            row(task, f"{command_seconds(*command):.0f} s")


def _large_pool():
    """No benchmark is this large, so each pair joins two of TOP's."""
    examples = pool("top")
    pairs = np.random.default_rng(0).integers(len(examples), size=(LARGE_POOL + 100, 2))
    inputs = [f"{examples.texts[a]} and {examples.texts[b]}" for a, b in pairs]
    outputs = [f"{examples.labels[a]}; {examples.labels[b]}" for a, b in pairs]
    model, seconds = timed(RDESGenerator(budget=FEW_CALLS).fit, inputs[:LARGE_POOL], outputs[:LARGE_POOL])
    one = statistics.median(timed(model.select, text)[1] for text in inputs[LARGE_POOL:])
    return f"{len(model.model_.pool):,}", f"{seconds:.0f} s", peak_gb(), f"{1000 * one:.1f} ms"


def rows(options):
    table("A large pool for generation", "Distinct pairs", "`fit`", "Peak memory", "One selection")
    row(*alone(_large_pool))
