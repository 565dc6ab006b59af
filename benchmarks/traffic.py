"""Real traffic: texts that fit no label, texts with several, and long ones."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from benchmarks.common import accuracy, difference, pool, right, row, shared_llm, splits, table, timed
from rdes import RDESClassifier, RDESMultiLabelClassifier
from rdes.estimators.presets import without_llm
from rdes.evaluation.diagnosis import at_threshold
from rdes.evaluation.run import run_model
from rdes.evaluation.scores import summarise
from rdes.io.label_sets import labels_in
from rdes.io.labelled import LabelledTexts
from rdes.llm import Meter
from rdes.paper.benchmarks import pin_path, read_pin

PRECISION = 0.9
DOCUMENT_CHARACTERS = 2700
"""About 600 tokens."""
DOCUMENT_LABELS, DOCUMENTS_A_LABEL = 15, 10


def _runs(model, test):
    methods = {"`rdes`": model, "`no-llm`": without_llm(model)} if model.decider.asks else {"both": model}
    return {name: run_model(name, own, test, Meter(shared_llm())) for name, own in methods.items()}


def scope(options):
    columns = "AUROC", "Accuracy", "Right in scope", "Rejected out of scope", "Asked"
    table("Out of scope", "Dataset", "Examples of it", "Method", *columns, f"Asked for {PRECISION}: labelled, right")
    for dataset, with_extra in (("sofmattress", False), ("clinc150_oos", False), ("clinc150_oos", True)):
        examples, extra = pool(dataset), splits(dataset)["extra"] if with_extra else LabelledTexts([], [])
        model = RDESClassifier(shared_llm(), out_of_scope=read_pin(pin_path(dataset)).out_of_scope)
        model.fit(examples.texts + extra.texts, examples.labels + extra.labels)
        for name, run in _runs(model.model_, splits(dataset)["test"]).items():
            scores, kept = summarise(run), at_threshold(run, model.threshold_for(PRECISION).threshold)
            figures = (f"{scores[own]:.3f}" for own in ("in_scope_accuracy", "out_of_scope_recall"))
            overall = f"{scores['in_scope_auroc']:.3f}", accuracy(run.rows.correct)
            automated = f"{kept['coverage']:.0%}, {kept['accuracy']:.3f}"
            row(dataset, len(extra), name, *overall, *figures, f"{scores['asked']:.0%}", automated)


def _svm_f1(index, examples, test):
    """One balanced SVM a label, on the same vectors."""
    binarizer = MultiLabelBinarizer().fit(map(labels_in, examples.outputs + test.labels))
    svm = OneVsRestClassifier(LinearSVC(class_weight="balanced"))
    svm.fit(index.vectors.joined(), binarizer.transform(map(labels_in, examples.outputs)))
    predicted = svm.predict(index.vectors_of(test.texts).joined())
    true = binarizer.transform(map(labels_in, test.labels))
    return (f"{f1_score(true, predicted, average=average, zero_division=0):.3f}" for average in ("micro", "macro"))


def multilabel(options):
    table("NLU++ banking", "Pool", "Method", "Micro-F1", "Macro-F1", "All labels right", "Calibration error", "Asked")
    few, many = splits("nlupp_banking").values()
    for name, examples, test in (("folds 0 and 1", few, many), ("folds 2 to 19", many, few)):
        model = RDESMultiLabelClassifier(shared_llm()).fit(examples.texts, map(labels_in, examples.labels)).model_
        for method, run in _runs(model, test).items():
            scores = summarise(run)
            figures = (f"{scores[own]:.3f}" for own in ("micro_f1", "macro_f1", "exact_match", "calibration_error"))
            row(name, method, *figures, f"{scores['asked']:.0%}")
        row(name, "SVM", *_svm_f1(model.index.index, model.pool, test), "", "", "")


def _buried(examples, filler, rng):
    """Each text at a random place among sentences of film reviews."""
    documents = []
    for text in examples.texts:
        sentences = []
        while sum(map(len, sentences)) < DOCUMENT_CHARACTERS:
            sentences.append(filler[rng.integers(len(filler))])
        sentences.insert(rng.integers(len(sentences) + 1), text if text[-1] in ".?!" else f"{text}.")
        documents.append(" ".join(sentences))
    return replace(examples, texts=documents)


def documents(options):
    """Run it with OMP_NUM_THREADS=1 for the speed of one core. The control reads a text from its beginning."""
    labels, rng = sorted(set(pool("hwu64").labels))[::4][:DOCUMENT_LABELS], np.random.default_rng(0)
    short, test = pool("hwu64", DOCUMENTS_A_LABEL), splits("hwu64")["test"]
    short, test = (own.where(label in labels for label in own.labels) for own in (short, test))
    test = test.where(rng.permutation(len(test)) < 150)
    long_pool, long_test = _buried(short, pool("sst5").texts, rng), _buried(test, splits("sst5")["test"].texts, rng)

    def measured(examples, inputs):
        model = RDESClassifier(budget=0).fit(examples.texts, examples.labels)
        model.predict(inputs.texts[:3])
        predictions, seconds = timed(model.predict, inputs.texts)
        return right(predictions, inputs), f"{len(inputs) / seconds:.1f}", model.model_.index.index.config.encoder

    columns = "Accuracy", "Texts a second", "Encoder", "From the beginning", "Texts a second", "Lead in points"
    table("One telling sentence in 600 tokens", "Examples", *columns)
    for name, examples in (("short", short), ("as long", long_pool)):
        ours, speed, encoder = measured(examples, long_test)
        with patch("rdes.retrieval.excerpts.LONG", 10**9):
            theirs, their_speed, _ = measured(examples, long_test)
        row(name, accuracy(ours), speed, encoder, accuracy(theirs), their_speed, difference([ours], [theirs]))
    print(f"\n- The sentences alone: {accuracy(measured(short, test)[0])}")
