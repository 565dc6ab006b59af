"""Say what training and evaluating everything would cost, without asking an LLM. Run `dvc repro features` first."""

from dataclasses import replace

from rdes.errors import InputError
from rdes.estimators.model import Model, directly
from rdes.estimators.presets import top_k
from rdes.paper.methods import LEARNERS, METHODS
from tasks import evaluate, train
from tasks.common import command, layout, params
from tasks.common.models import llm_settings, untrained


def _stand_ins(models: dict[str, Model]) -> list[Model]:
    """The paper's policies ask the LLM as they choose. Until they are trained, top-k stands in for those calls."""
    learners = {name: METHODS[name].learner for name in models if METHODS[name].preset == "paper"}
    with_policy = [models[name] for name, learner in learners.items() if learner and not LEARNERS[learner].baseline]
    return [top_k(replace(model, strategy=directly)) for model in with_policy for _ in range(model.settings.k - 1)]


def estimate(dataset: str, llm: str) -> None:
    if not layout.features(dataset, "default").parent.exists():
        raise InputError(f"{dataset} has no features yet. Run `dvc repro features`, which asks no LLM.")
    chosen, settings = params.section(evaluate.Evaluate, "evaluate"), llm_settings(llm)
    command.say(f"{dataset} with {llm}")
    train.estimate(train.learners(dataset, settings, settings.context_length), settings)
    models = evaluate.models_for(
        chosen,
        dataset,
        lambda preset, _: untrained(dataset, settings, settings.context_length, preset=preset),
    )
    budget = chosen.remote_budget if settings.remote else None
    evaluate.estimate(models, evaluate.samples(dataset, chosen), settings, budget, _stand_ins(models))


def main() -> None:
    for pair in params.pairs():
        estimate(*pair)


if __name__ == "__main__":
    command.run(main)
