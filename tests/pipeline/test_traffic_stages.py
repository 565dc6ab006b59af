"""Datasets with texts out of scope and with several labels, through every stage and the registry, in this process."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
import yaml
from fake_server import FakeServer
from tagged import NEW_TAGS, NEW_TEXTS, TAGS, TEXTS, TRUTH
from tiny_workspace import LABELS, ROWS, Workspace, own_store

from flows import promote
from rdes.cli.workspace import init_workspace
from rdes.integrations.mlflow_tracking import mlflow
from rdes.io.ingest import read_split
from tasks import check, evaluate, features, ingest, report, train
from tasks.common import layout

MANUAL = (Path(__file__).parents[2] / "docs/pipeline.md").read_text()
DATASETS = yaml.safe_load(re.search(r"## Real traffic.*?```yaml\n(.*?)```", MANUAL, re.S)[1])["datasets"]
CHATS = pd.DataFrame(ROWS, columns=["text", "label"]).assign(created_at=pd.date_range("2025-01-01", periods=len(ROWS)))
CHATS = CHATS[(CHATS.label != LABELS[0]) | (CHATS.index > 0.85 * len(ROWS))].replace({LABELS[0]: "other"})


def answer(prompt):
    return ", ".join(
        next((tags for text, tags in TRUTH.items() if prompt.rstrip("Labels:\n ").endswith(text)), LABELS[1:2])
    )


def write_issues(path, texts, tags):
    pd.DataFrame({"title": "Help", "body": texts, "labels": tags}).to_json(path, orient="records", lines=True)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    made = Workspace(tmp_path_factory.mktemp("traffic"), tmp_path_factory.mktemp("home"))
    init_workspace(made.root)
    with FakeServer(answer) as server, own_store(made.root):
        CHATS.to_csv("data/chats.csv", index=False)
        Path("data/issues").mkdir()
        write_issues("data/issues/train.jsonl", TEXTS, TAGS)
        write_issues("data/issues/test.jsonl", NEW_TEXTS, NEW_TAGS)
        made.change(
            datasets=DATASETS,
            llms={"fake": {"spec": "openai:fake", "base_url": server.url}},
            features={"k": 2, "encoder": None},
            train={"budget": 24, "learners": ["rdes", "rdes-b"]},
            evaluate={"n": 20, "methods": ["zs", "rdes-b", "no-llm", "top-k-hybrid", "rdes"]},
            registry={"enabled": True},
        )
        check.main()
        for dataset in DATASETS:
            for stage in (ingest, features):
                stage.main(dataset)
            for stage in (train, evaluate):
                stage.main(dataset, "fake")
        report.main()
        promote.main()
        yield made


def test_the_test_splits_are_the_latest_rows_and_the_users_own_file(done):
    latest = read_split(layout.split("chats", "test")).texts
    assert latest == CHATS.text.tolist()[-len(latest) :] and len(latest) == pytest.approx(len(CHATS) / 5, abs=1)
    assert read_split(layout.split("issues", "test")).texts == [f"Help\n{text}" for text in NEW_TEXTS]


def test_each_dataset_has_the_methods_and_the_scores_of_its_task(done):
    chats, issues = (rows.set_index("method") for _, rows in pd.read_csv("reports/results.csv").groupby("dataset"))
    assert issues.index.tolist() == ["no-llm", "top-k-hybrid", "rdes"] and issues.micro_f1["no-llm"] > 0.5
    assert len(chats) == 5 and chats.rejected.notna().all() and chats.micro_f1.isna().all()
    assert "Several labels a text" in Path("reports/report.md").read_text()


def test_a_served_model_takes_texts_or_columns_and_answers_in_json(done):
    def served(name, inputs):
        from mlflow.pyfunc.scoring_server import invocations

        model = mlflow.pyfunc.load_model(f"models:/{name}-fake@champion")
        reply = invocations(
            json.dumps({"inputs": inputs}), "application/json", model, model.metadata.get_input_schema()
        )
        return json.loads(reply.response)["predictions"]

    assert served("issues", [{"body": TEXTS[0], "title": "Help"}])[0]["prediction"] == TAGS[0]
    rejected, blank = served("chats", ["zzz qqq", ""])
    assert rejected["prediction"] == "other" and rejected["in_scope"] < 0.5 and blank["in_scope"] is None
