import re
from pathlib import Path

import pytest
import yaml

from flows.pipeline import Schedule
from flows.promote import Registry
from rdes.errors import InputError
from rdes.io.files import write_json
from tasks import check
from tasks.common import layout, params
from tasks.common.models import Features, llm_settings
from tasks.evaluate import Evaluate
from tasks.features import presets
from tasks.ingest import Dataset, dataset_named
from tasks.study import plan
from tasks.train import Train

ROOT = Path(__file__).parents[2]
SHIPPED = yaml.safe_load((ROOT / "params.yaml").read_text())
KINDS = {"features": Features, "train": Train, "evaluate": Evaluate, "schedule": Schedule, "registry": Registry}


def dataset(**settings):
    return {"datasets": {"own": {"source": "data/own.csv", **settings}}}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("src").symlink_to(ROOT / "src")
    return lambda values: Path("params.yaml").write_text(values if isinstance(values, str) else yaml.safe_dump(values))


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("features", {"kk": 3}, 'under features: There is no setting "kk". Check its spelling in docs/pipeline.md'),
        ("train", {"learners": ["sarsa"]}, 'under train: Bad setting "learners": "sarsa" is none of rdes-b'),
        ("train", {"ppo": {"epochs": 0}}, 'under train: Bad setting "ppo.epochs"'),
        ("evaluate", {"methods": ["best"]}, 'There is no method "best"'),
        ("evaluate", {"splits": ["pool"]}, 'Bad setting "splits.0"'),
        ("evaluate", {"remote_budget": None}, 'Bad setting "remote_budget"'),
        ("schedule", {"retries": -1}, 'Bad setting "retries"'),
        ("registry", {"learner": "aes"}, 'Bad setting "learner"'),
        ("registry", {"tolerance": 2}, 'Bad setting "tolerance"'),
    ],
)
def test_a_bad_setting_is_named_in_one_line(write, section, change, message):
    write(SHIPPED)
    params.section(KINDS[section], section)
    write({section: SHIPPED[section] | change})
    with pytest.raises(InputError, match=message) as error:
        params.section(KINDS[section], section)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"evaluate": SHIPPED["evaluate"] | {"m": 3}}, 'under evaluate: There is no setting "m"'),
        ({"train": SHIPPED["train"] | {"learners": ["rdes"]}}, 'the method aes needs "aes"'),
        ({"train": SHIPPED["train"] | {"max_text_tokens": 1}}, "max_text_tokens"),
        ({"llms": SHIPPED["llms"] | {"late": {"concurency": 2}}}, '"concurency". Check its spelling in docs/llms.md'),
        ({"studies": {"k": {"k": [3, 99]}}}, 'under studies.k: Bad setting "k.1"'),
        ({"studies": {"k": {"methods": ["best"]}}}, 'There is no method "best"'),
        ({"evaluate": SHIPPED["evaluate"] | {"splits": []}}, "splits"),
        ({"evaluate": SHIPPED["evaluate"] | {"reasoning": {"max_tokens": 4000}}}, "reasoning.max_tokens"),
        ({"studies": {"big": {"own_llms": {"smollm2-360m": {}}}}}, "that name is taken"),
        ({"studies": {name: {"own_llms": {"big": {"spec": f"hf:{name}"}}} for name in "ab"}}, "that name is taken"),
        ({"studies": None}, '"studies" must map'),
        (dataset(metric="json"), '"metric" is for the task generate'),
        (dataset(task="generate", descriptions={"a": "b"}), '"descriptions" is for the task classify'),
        (dataset(task="generate", metric="bleu"), 'under datasets.own: There is no metric "bleu"'),
        (dataset(task="generate", template="{input}"), "template needs {demonstrations}"),
        (dataset(only_methods=["best"]), 'There is no method "best"'),
        (dataset(only_methods=["coverage"]), "none of evaluate.methods applies"),
        (dataset(task="translate"), 'Bad setting "task"'),
        ({"evaluate": SHIPPED["evaluate"] | {"methods": ["coverage"]}}, "none of evaluate.methods applies"),
        ({"studies": {"k": {"methods": ["coverage"]}}}, "none of the methods of the study k applies"),
    ],
)
def test_a_mistake_in_any_stages_parameters_stops_the_first_stage(write, change, message):
    write(SHIPPED | change)
    with pytest.raises(InputError, match=message):
        check.main()
    assert not layout.CHECKED.exists()
    write(SHIPPED)
    check.main()
    assert layout.CHECKED.exists()


@pytest.mark.parametrize(
    ("task", "only", "indexed"),
    [
        ("classify", None, ["default", "paper"]),
        ("classify", ["top-k"], ["paper"]),
        ("generate", ["coverage", "rdes"], ["default"]),
        ("multilabel", None, ["default"]),
    ],
)
def test_a_dataset_is_indexed_only_for_the_presets_of_its_methods(write, task, only, indexed):
    write(SHIPPED)
    check.main()
    write_json(layout.settings("own"), {"task": task})
    write_json(layout.limit("own", "only_methods"), only)
    assert presets("own") == indexed


def test_the_study_of_a_larger_llm_need_only_be_uncommented_and_leaves_the_main_run_alone(write):
    head, study = (ROOT / "params.yaml").read_text().split("  # larger-llm:")
    write(f"{head}  larger-llm:{study.replace('  #   ', '    ', 4)}")
    check.main()
    (cell,), chosen = plan("larger-llm")
    assert (cell["dataset"], chosen.splits) == ("banking77", ["challenge"])
    assert llm_settings(cell["llm"]).spec == "hf:HuggingFaceTB/SmolLM3-3B"
    assert {llm for _, llm in params.pairs()} == {"smollm2-360m"}


def test_the_parameters_of_an_earlier_workspace_still_pass(write):
    train = {name: value for name, value in SHIPPED["train"].items() if name not in ("group_size", "token_price")}
    write(SHIPPED | {"train": train | {"diversity": {"high": 0.5, "low": 0.0, "rate": 0.02}}})
    check.main()
    assert layout.CHECKED.exists()


def test_the_generation_benchmarks_take_their_task_and_metric_from_their_pins(write):
    write(re.sub(r"# ((geoquery|gsm8k|sst5): )", r"\1", (ROOT / "params.yaml").read_text()))
    datasets = [dataset_named(name) for name in ("top", "snips", "geoquery", "gsm8k", "sst5")]
    assert [own.task for own in datasets] == ["generate"] * 4 + ["classify"]
    assert [own.metric and own.metric.split(":")[-1] for own in datasets] == [
        "exact",
        "json",
        "geoquery_execution",
        "number",
        None,
    ]


def test_a_missing_file_section_or_source_is_named(write):
    with pytest.raises(InputError, match=r"There is no params\.yaml here"):
        params.value("train")
    write("train: [")
    with pytest.raises(InputError, match="not valid YAML"):
        params.value("train")
    write({"datasets": {"tickets": {}}})
    with pytest.raises(InputError, match=r'has no "train\.budget"'):
        params.value("train", "budget")
    with pytest.raises(InputError, match=r'under datasets\.tickets: Bad setting "source"'):
        params.section(Dataset, "datasets", "tickets")


def test_a_name_that_dvc_would_split_at_its_dot_is_refused(write):
    write({"llms": {"smollm2-1.7b": {}}})
    with pytest.raises(InputError, match=r'rename "smollm2-1\.7b" under llms'):
        params.names("llms")
