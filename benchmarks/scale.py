"""Large pools. No benchmark has one, so they are spliced from real rows, and only timed."""

import resource
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from benchmarks.common import pool, reply_cache, row, table, timed
from rdes import RDESClassifier

FEW_CALLS = 60
"""A budget that loads the LLM. Its calls do not grow with the pool."""


def _by_label(dataset):
    examples, words = pool(dataset), {}
    for text, label in zip(examples.texts, examples.labels, strict=True):
        words.setdefault(label, []).append(text.split())
    return words


def _spliced(dataset, count, join):
    words, rng = _by_label(dataset), np.random.default_rng(0)
    labels = [list(words)[i % len(words)] for i in range(count)]
    return [" ".join(join(words[label], rng)) for label in labels], labels


def _thirds(texts, rng):
    parts = [texts[i] for i in rng.integers(len(texts), size=3)]
    return [word for i, part in enumerate(parts) for word in part[len(part) * i // 3 : len(part) * (i + 1) // 3]]


def peak_gb():
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB"


def alone(work, *arguments):
    """In a process of its own, so that the peak of memory is its own."""
    with reply_cache(), ProcessPoolExecutor(1, get_context("forkserver")) as process:
        return process.submit(work, *arguments).result()


def _large_pool(dataset, count):
    texts, labels = _spliced(dataset, count + 100, _thirds)
    classifier, seconds = timed(RDESClassifier(budget=FEW_CALLS).fit, texts[:count], labels[:count])
    one = statistics.median(timed(classifier.select, text)[1] for text in texts[count:])
    return f"{len(classifier.model_.index.pool):,}", f"{seconds:.0f} s", peak_gb(), f"{1000 * one:.1f} ms"


def rows(options):
    table("Large pools", "Rows", "Distinct", "`fit`", "Peak memory", "One selection")
    for count in (20_000, 200_000):
        row(f"{count:,}", *alone(_large_pool, options.datasets[0], count))
