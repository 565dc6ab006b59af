"""Gather every evaluation into tables, curves and one HTML page."""

from rdes.evaluation.report import Experiment, Training, write_report
from rdes.evaluation.run import load_runs
from rdes.files import read_json
from rdes.integrations.mlflow_tracking import track
from rdes.llm import LLMSettings
from tasks import command, layout, params


def experiments(dataset: str, llm: str) -> list[Experiment]:
    training = {name: Training(**record) for name, record in read_json(layout.training(dataset, llm)).items()}
    settings, features = params.section(LLMSettings, "llms", llm), params.value("features")
    folders = {split: layout.runs(dataset, llm, split) for split in params.value("evaluate", "splits")}
    return [
        Experiment(dataset, split, llm, settings, features["k"], features["seed"], load_runs(folder), training)
        for split, folder in folders.items()
        if folder.exists()
    ]


def main() -> None:
    audits = {dataset: read_json(layout.audit(dataset)) for dataset in params.names("datasets")}
    write_report([found for pair in params.pairs() for found in experiments(*pair)], audits, layout.REPORTS)
    scope = {"datasets": ", ".join(audits), "llms": ", ".join(params.names("llms"))}
    with track("report", " · ".join(scope.values()), scope) as run:
        for name in ("report.html", "report.md", "results.csv", "curves.csv", "metrics.json"):
            run.artifact(layout.REPORTS / name)
    command.say(f"The report is {(layout.REPORTS / 'report.html').resolve()}")


if __name__ == "__main__":
    command.run(main)
