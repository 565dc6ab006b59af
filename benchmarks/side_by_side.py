"""Every tool on the same inputs, for accuracy and speed at once."""

from collections import defaultdict

import numpy as np

from benchmarks.common import FEW, accuracy, difference, fitted, pool, reply_cache, right, row, sample, table, timed
from benchmarks.engines import QUANTISATIONS, served
from benchmarks.peers import dspy_knn, langchain, linear_svm

RDES = "RDES"


def _tools(dataset, per_label, url):
    classifier, examples = fitted(dataset, per_label, 0), pool(dataset, per_label)
    encoder = classifier.model_.index.index.config.encoder
    yield RDES, classifier.predict
    yield "LangChain similarity + `generate`", langchain(examples, encoder)
    yield "LangChain MMR + `generate`", langchain(examples, encoder, mmr=True)
    yield f"DSPy KNNFewShot + llama-server, {QUANTISATIONS[0]}", dspy_knn(examples, encoder, url)
    yield "Linear SVM, no LLM", linear_svm(examples, encoder)


def _compare(title, datasets, per_label, n, url):
    scores, seconds = defaultdict(list), defaultdict(float)
    for dataset in datasets:
        test = sample(dataset, n)
        for name, predict in _tools(dataset, per_label, url):
            predict(pool(dataset).texts[-1:])  # loads the models
            with reply_cache():
                predictions, taken = timed(predict, test.texts)
            scores[name].append(right(predictions, test))
            seconds[name] += taken
    table(title, "Tool", "Accuracy", "RDES's lead in points", "Inputs a second", "RDES's speed over it")
    for name, own in scores.items():
        lead, ratio = difference(scores[RDES], own), f"{seconds[name] / seconds[RDES]:,.2f}×"
        rate = f"{np.size(own) / seconds[name]:,.1f}"
        row(name, accuracy(*own), *(("", rate, "") if name == RDES else (lead, rate, ratio)))


def peers(options):
    with served() as url:
        n, first = options.n, options.datasets[0]
        _compare(f"Peers, five examples a label (n = {n} a dataset)", options.datasets, FEW, n, url)
        _compare(f"Peers, the whole {first} pool (n = {2 * n})", [first], None, 2 * n, url)
