"""Data, timing and tables for all the benchmarks."""

import os
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import numpy as np
from scipy.stats import norm

from rdes import RDESClassifier
from rdes.io.splits import first_per_label
from rdes.paper.benchmarks import load_benchmark, pin_path

DATASETS = ["banking77", "clinc150", "hwu64", "liu54"]
FEW = 5
CHOSEN_LLM = {}
"""Has "llm" if --llm was given."""


@cache
def splits(dataset):
    return load_benchmark(pin_path(dataset))


def pool(dataset, per_label=None):
    whole = splits(dataset)["pool"]
    return whole.where(first_per_label(whole.labels, per_label)) if per_label else whole


def sample(dataset, n):
    test = splits(dataset)["test"]
    return test.where(np.random.default_rng(0).permutation(len(test)) < n)


def pool_name(per_label):
    return f"{per_label} a label" if per_label else "whole"


@contextmanager
def reply_cache(folder=None):
    """An empty one, unless a folder is given."""
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, RDES_CACHE_DIR=str(folder or empty)):
        yield


@cache
def fitted(dataset, per_label, seed):
    examples = pool(dataset, per_label)
    return RDESClassifier(shared_llm(), seed=seed).fit(examples.texts, examples.labels)


@cache
def shared_llm():
    """The LLM of the whole run, loaded once."""
    return RDESClassifier(**CHOSEN_LLM).connection()


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    return result, time.perf_counter() - start


def right(predictions, examples):
    return np.array([ours == true for ours, true in zip(predictions, examples.labels, strict=True)], float)


def mean_and_error(by_dataset):
    """Each dataset counts equally. Each is an array with a score for each input."""
    variance = sum(np.var(scores, ddof=1) / len(scores) for scores in by_dataset)
    return np.mean([np.mean(scores) for scores in by_dataset]), np.sqrt(variance) / len(by_dataset)


def accuracy(*by_dataset):
    mean, error = mean_and_error(by_dataset)
    return f"{mean:.3f} ± {1.96 * error:.3f}"


def difference(ours, theirs):
    """Paired by input, in points, with its 95% interval and p-value."""
    mean, error = mean_and_error([a - b for a, b in zip(ours, theirs, strict=True)])
    p_value = 2 * norm.sf(abs(mean) / error) if error else 1
    return f"{100 * mean:+.2f} ± {196 * error:.2f} (p {'< .001' if p_value < 0.001 else f'= {p_value:.3f}'})"


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def table(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))
