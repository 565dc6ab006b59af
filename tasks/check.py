"""Read every stage's parameters, so that a mistake in a late one is found before an early one spends anything."""

from rdes.errors import InputError
from rdes.estimators.methods import METHODS
from rdes.io.files import write_json
from tasks import command, evaluate, ingest, layout, params, study, train
from tasks.features import Features
from tasks.models import llm_settings


def main() -> None:
    for dataset in params.names("datasets"):
        params.section(ingest.Dataset, "datasets", dataset)
    chosen = params.section(evaluate.Evaluate, "evaluate")
    for llm in params.names("llms"):
        if chosen.reasoning.max_tokens > llm_settings(llm).context_length // 2:
            raise InputError(f"params.yaml: evaluate.reasoning.max_tokens is over half of {llm}'s context_length.")
    params.section(Features, "features")
    learners = [None, *params.section(train.Train, "train").learners]
    for method in chosen.methods:
        if (learner := METHODS[method].learner) not in learners:
            raise InputError(f'params.yaml: the method {method} needs "{learner}". Add it to train.learners.')
    for name in params.names("studies") if params.value("studies") != {} else ():
        study.plan(name)
    write_json(layout.CHECKED, True)


if __name__ == "__main__":
    command.run(main)
