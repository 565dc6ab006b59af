"""Trains the starting policies that ship with RDES: python -m benchmarks.train_starts [TASK ...]

Each benchmark gives one policy, trained on its pool alone with the default LLM and settings. RDES starts from their
mean. Keeping them apart lets a benchmark's own figures leave its policy out.
"""

import sys
from dataclasses import replace

from benchmarks.common import pool, shared_llm
from benchmarks.generation import TASKS
from rdes.estimators.fitting import fit_model
from rdes.estimators.presets import build_index, pool_for, untrained_model
from rdes.io.files import read_json, write_json
from rdes.rl.policy import STARTS, Policy
from rdes.selectors import coverage
from rdes.selectors.learned import LearnedForOutputs
from rdes.settings import Settings

SHARPNESS = 2.5
"""Training begins with the coverage rule, scaled so that it explores only among the likelier candidates."""
STOPPING = {"constant": 0.3, "step": 4.0, "parts_not_shown": -1.0, "terms_not_shown": -1.0, "doubt": -2.0}
"""It begins inclined to stop only late, and only where the parts are nearly certain and all shown."""


def first_policy():
    return Policy.linear({name: SHARPNESS * weight for name, weight in coverage.WEIGHTS.items()}, STOPPING)


def train(task):
    settings, examples, llm = Settings.parse({"task": "generate"}), pool(task), shared_llm()
    index, held_out = build_index(pool_for(settings, examples.texts, examples.labels), settings)
    model = replace(untrained_model(settings, index, llm.context_length), selector=LearnedForOutputs(first_policy()))
    model = fit_model(model, held_out, llm)
    print(task, *model.training.notes, flush=True)
    paths = model.selector.policy.named_weights()
    return {path: {name: round(weight, 3) for name, weight in weights.items()} for path, weights in paths.items()}


if __name__ == "__main__":
    for name in sys.argv[1:] or TASKS:
        trained = train(name)
        write_json(STARTS, dict(sorted((read_json(STARTS) | {name: trained}).items())))
