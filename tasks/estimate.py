"""Say what training and evaluating everything would cost, without asking an LLM. Run `dvc repro features` first."""

from rdes.errors import InputError
from tasks import command, evaluate, layout, params, train
from tasks.models import llm_settings, untrained


def estimate(dataset: str, llm: str) -> None:
    if not layout.features(dataset, "default").exists():
        raise InputError(f"{dataset} has no features yet. Run `dvc repro features`, which asks no LLM.")
    chosen, settings = params.section(evaluate.Evaluate, "evaluate"), llm_settings(llm)
    command.say(f"{dataset} with {llm}")
    train.estimate(train.learners(dataset, settings, settings.context_length), settings)
    models = evaluate.models_for(
        chosen, lambda preset, _: untrained(dataset, settings, settings.context_length, preset=preset)
    )
    budget = chosen.remote_budget if settings.remote else None
    evaluate.estimate(models, evaluate.samples(dataset, chosen), settings, budget)


def main() -> None:
    for pair in params.pairs():
        estimate(*pair)


if __name__ == "__main__":
    command.run(main)
