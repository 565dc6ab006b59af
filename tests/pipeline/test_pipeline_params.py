from pathlib import Path

import pytest
import yaml

from flows.pipeline import Schedule
from flows.promote import Registry
from rdes.errors import InputError
from tasks import check, layout, params
from tasks.evaluate import Evaluate
from tasks.features import Features
from tasks.ingest import Dataset
from tasks.train import Train

SHIPPED = yaml.safe_load((Path(__file__).parents[2] / "params.yaml").read_text())
KINDS = {"features": Features, "train": Train, "evaluate": Evaluate, "schedule": Schedule, "registry": Registry}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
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
        ({"studies": None}, '"studies" must map'),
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
