"""The default preset against its controls on the four intent benchmarks. Prints the table of docs/results.md.

python benchmarks/accuracy.py --per-label 5 --n 600
python benchmarks/accuracy.py --methods rdes no-llm
"""

import argparse

import numpy as np

from rdes import RDESClassifier
from rdes.data.benchmarks import load_benchmark, pin_path
from rdes.data.splits import first_per_label
from rdes.evaluation.run import run_method
from rdes.evaluation.scores import paired, summarise

DATASETS = ["banking77", "clinc150", "hwu64", "liu54"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    parser.add_argument("--methods", nargs="+", default=["rdes", "no-llm", "rdes-untrained", "top-k-hybrid"])
    parser.add_argument("--per-label", type=int, help="keep the first rows of each label as the pool")
    parser.add_argument("--n", type=int, help="score a seeded sample of the test split")
    arguments = parser.parse_args()

    first, second, *_ = methods = arguments.methods
    columns = ["dataset", "n", *methods, f"{first} − {second} (95%)", "asked", "calibration error", "training calls"]
    print(f"| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
    accuracies, notes = [], []
    for dataset in arguments.datasets:
        splits = load_benchmark(pin_path(dataset))
        pool, test = splits["pool"], splits["test"]
        if arguments.per_label:
            pool = pool.where(first_per_label(pool.labels, arguments.per_label))
        if arguments.n:
            test = test.where(np.random.default_rng(0).permutation(len(test)) < arguments.n)
        classifier = RDESClassifier().fit(pool.texts, pool.labels)
        runs = [run_method(classifier.model_, method, test, classifier.meter()) for method in methods]
        scores, gap = [summarise(run) for run in runs], paired(runs[0], runs[1])
        accuracies.append([score["accuracy"] for score in scores])
        cells = [
            dataset,
            str(len(test)),
            *(f"{accuracy:.3f}" for accuracy in accuracies[-1]),
            f"{gap.difference:+.3f} ({gap.ci_low:+.3f} to {gap.ci_high:+.3f})",
            f"{scores[0]['asked']:.0%}",
            f"{scores[0]['calibration_error']:.3f}",
            str(classifier.model_.usage.llm_calls),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        notes += [f"- {dataset}: {note}" for note in classifier.notes_]
    print(f"| mean | | {' | '.join(f'{mean:.3f}' for mean in np.mean(accuracies, axis=0))} | | | | |\n")
    print("\n".join(notes))


if __name__ == "__main__":
    main()
