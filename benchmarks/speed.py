"""Selecting, training and classifying, through each interface."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.common import FEW, fitted, pool, pool_name, reply_cache, right, row, splits, table, timed
from benchmarks.peers import FAST_FLOAT, langchain_selector
from rdes import RDESClassifier

ROOT = Path(__file__).parents[1]
SINGLES = 300


def median_ms(select, texts):
    select(texts[-1])
    return 1000 * statistics.median(timed(select, text)[1] for text in texts[:SINGLES])


def fastest_langchain_ms(examples, encoder, texts):
    """The time in the faster of two precisions, and that precision."""
    return min((_langchain_ms(examples, encoder, dtype, texts), dtype) for dtype in {"float32", FAST_FLOAT})


def _langchain_ms(examples, encoder, dtype, texts):
    selector = langchain_selector(examples, encoder, dtype=dtype)
    return median_ms(lambda text: selector.select_examples({"text": text}), texts)


def select(options):
    """LangChain's selectors take one input at a time, so its time for a batch is the same."""
    dataset = options.datasets[0]
    texts = splits(dataset)["test"].texts
    table("Selecting, in ms an input", "Pool", "LangChain + FAISS", "RDES, one input", "RDES, a batch")
    for per_label in (None, FEW):
        classifier, examples = fitted(dataset, per_label, 0), pool(dataset, per_label)
        encoder = classifier.model_.index.index.config.encoder
        theirs, dtype = fastest_langchain_ms(examples, encoder, texts)
        ours = median_ms(classifier.select, texts), 1000 * timed(classifier.select, texts)[1] / len(texts)
        row(pool_name(per_label), f"{theirs:.1f} ({dtype})", *(f"{ms:.1f} ({theirs / ms:.1f}×)" for ms in ours))


def _command(program, *arguments, **options):
    return subprocess.run([Path(sys.executable).with_name(program), *arguments], capture_output=True, **options)


def command_seconds(*command):
    with reply_cache():
        return timed(lambda: _command(*command, check=True, cwd=ROOT))[1]


def classify(options):
    """The commands are timed from start to end, with their imports and the loading of the models."""
    dataset = options.datasets[0]
    test = splits(dataset)["test"]
    columns = "`rdes fit`", "`rdes predict`", "`classify` in a program", "Asked", "Accuracy"
    table(f"Training, and classifying {len(test):,} inputs", "Pool", *columns)
    with tempfile.TemporaryDirectory() as folder:
        training, inputs, saved = (Path(folder, name) for name in ("pool.csv", "inputs.csv", "model"))
        pd.DataFrame({"text": test.texts}).to_csv(inputs, index=False)
        for per_label in (None, FEW):
            examples = pool(dataset, per_label)
            pd.DataFrame({"text": examples.texts, "label": examples.labels}).to_csv(training, index=False)
            fitting = command_seconds("rdes", "fit", training, "--out", saved)
            predicting = command_seconds("rdes", "predict", saved, inputs)
            classifier = RDESClassifier.load(saved)
            with reply_cache():
                classifier.classify(pool(dataset).texts[-50:])
                answers, seconds = timed(classifier.classify, test.texts)
            row(
                pool_name(per_label),
                f"{fitting:.0f} s, {classifier.model_.training.usage.llm_calls:,} calls",
                f"{predicting:.1f} s, {len(test) / predicting:,.0f} a second",
                f"{len(test) / seconds:,.0f} a second",
                f"{(answers.status == 'llm').mean():.1%}",
                f"{right(answers.prediction, test).mean():.3f}",
            )


def pipeline(options):
    if _command("dvc", "status", "--quiet", cwd=ROOT).returncode:
        print("\n`dvc repro` has work to do, so it was not timed.")
    else:
        print(f"\n`dvc repro` with nothing to do takes {command_seconds('dvc', 'repro'):.1f} s.")
