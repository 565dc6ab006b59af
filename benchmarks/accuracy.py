"""The default preset against its controls and a linear SVM, on whole test splits."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from benchmarks.common import FEW, accuracy, difference, fitted, pool, right, row, sample, splits, table
from benchmarks.peers import linear_svm
from rdes.classify.building import build_label_index
from rdes.evaluation.run import run_model
from rdes.evaluation.scores import summarise
from rdes.llm import Meter
from rdes.paper.methods import METHODS
from rdes.settings import Settings

CONTROLS = ("rdes", "rdes-untrained", "no-llm")


def _run(classifier, method, examples, **changes):
    return run_model(
        method, METHODS[method].vary(replace(classifier.model_, **changes)), examples, Meter(classifier.connection())
    )


def _correct(run):
    return run.rows.correct.to_numpy(float)


def _svm(dataset, per_label):
    return linear_svm(pool(dataset, per_label), fitted(dataset, per_label, 0).model_.index.index.config.encoder)


def whole_pool(options):
    table("The whole pool", "Dataset", "Split", "n", "`rdes`", "`no-llm`", "SVM", "Asked", "Calibration error")
    scores = defaultdict(list)
    for dataset in options.datasets:
        classifier, svm = fitted(dataset, None, 0), _svm(dataset, None)
        for split in ("test", "challenge"):
            test = splits(dataset)[split]
            run = _run(classifier, "rdes", test)
            own = _correct(run), _correct(_run(classifier, "no-llm", test)), right(svm(test.texts), test)
            scores[split].append(own)
            summary = summarise(run)
            cells = accuracy(own[0]), *(f"{other.mean():.3f}" for other in own[1:]), f"{summary['asked']:.0%}"
            row(dataset, split, len(test), *cells, f"{summary['calibration_error']:.3f}")
    for split, own in scores.items():
        row("mean", split, "", *(accuracy(*column) for column in zip(*own, strict=True)), "", "")
    print()
    for split, own in scores.items():
        ours, prior, svm = zip(*own, strict=True)
        print(f"- {split}: over `no-llm` {difference(ours, prior)}, over the SVM {difference(ours, svm)}")
    _notes(options, None, 1)


def five_a_label(options):
    """An input's score is its mean over the seeds, so that seeds do not pass for more inputs."""
    columns = "Asked", "One-label prompts (top-k)", "Calibration error", "Policies kept"
    table("Five examples a label", "Dataset", *(f"`{method}`" for method in CONTROLS), "SVM", *columns)
    scores = defaultdict(list)
    for dataset in options.datasets:
        test = splits(dataset)["test"]
        classifiers = [fitted(dataset, FEW, seed) for seed in range(options.seeds)]
        runs = {method: [_run(classifier, method, test) for classifier in classifiers] for method in CONTROLS}
        for method, own in runs.items():
            scores[method].append(np.array([_correct(run) for run in own]))
        scores["SVM"].append(right(_svm(dataset, FEW)(test.texts), test)[None])
        ours, untrained = ([summarise(run) for run in runs[method]] for method in CONTROLS[:2])
        row(
            dataset,
            *(f"{own[-1].mean():.3f}" for own in scores.values()),
            f"{_mean(ours, 'asked'):.0%}",
            f"{1 - _mean(ours, 'real_choice'):.0%} ({1 - _mean(untrained, 'real_choice'):.0%})",
            f"{_mean(ours, 'calibration_error'):.3f}",
            f"{sum(classifier.model_.selector.policy is not None for classifier in classifiers)} of {options.seeds}",
        )
    means = {method: [seeds.mean(0) for seeds in own] for method, own in scores.items()}
    row("mean", *(accuracy(*own) for own in means.values()), *[""] * len(columns))
    print()
    for method in list(scores)[1:]:
        gaps = np.mean([(a - b).mean(1) for a, b in zip(scores["rdes"], scores[method], strict=True)], axis=0)
        by_seed = ", ".join(f"{100 * gap:+.2f}" for gap in gaps)
        print(f"- over {method}: {difference(means['rdes'], means[method])}; by seed {by_seed}")
    _notes(options, FEW, options.seeds)


def _mean(summaries, name):
    return np.mean([summary[name] for summary in summaries])


def _notes(options, per_label, seeds):
    for dataset in options.datasets:
        for seed in range(seeds):
            model = fitted(dataset, per_label, seed).model_
            print(
                f"- {dataset}, seed {seed}, {model.training.usage.llm_calls} calls: {' '.join(model.notes)}", flush=True
            )


def _nearest_label(index, examples):
    inputs = index.ranked_by_similarity().look_up(examples.texts)
    return right([index.pool.labels[label] for label in inputs.groups[:, 0]], examples), 0


def _stages(classifier, test):
    def method(name, **changes):
        run = _run(classifier, name, test, **changes)
        return _correct(run), run.rows.asked.mean()

    model = classifier.model_
    lexical, _ = build_label_index(model.index.pool, Settings(preset="paper"))
    always = model.decider
    if always.asks:
        always = replace(always, combination=always.combination.model_copy(update={"gate": np.inf}))
    return {
        "The nearest example's label, by TF-IDF": _nearest_label(lexical, test),
        "Retrieval: the same with the encoder": _nearest_label(model.index, test),
        "The label prior (`no-llm`)": method("no-llm"),
        "The LLM, on the nearest examples (`rdes-untrained`)": method("rdes-untrained"),
        "RL (`rdes`)": method("rdes"),
        "The same without the gate": method("rdes", decider=always),
    }


def ablation(options):
    stages = [_stages(fitted(dataset, FEW, 0), sample(dataset, 3 * options.n)) for dataset in options.datasets]
    table(f"What each part adds (n = {3 * options.n} a dataset)", "Stage", "Accuracy", "Over the row above", "Asked")
    before = None
    for name in stages[0]:
        scores, asked = zip(*(stage[name] for stage in stages), strict=True)
        row(name, accuracy(*scores), difference(scores, before) if before else "", f"{np.mean(asked):.0%}")
        before = scores
