import re
import subprocess
import sys
from pathlib import Path

import pytest

from rdes.errors import InputError, LLMError
from rdes.llm import LLMSettings
from rdes.llm.backends.replicas import share


def test_importing_the_package_loads_no_back_end():
    script = "import sys, rdes.llm; print({'openai', 'torch', 'ray', 'vllm'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_manual_lists_every_setting_once():
    manual = (Path(__file__).parents[2] / "docs/llms.md").read_text(encoding="utf-8")
    table = manual.split("## Settings")[1].split("\n## ")[0]
    assert re.findall(r"^\| `(\w+)`", table, re.MULTILINE) == list(LLMSettings.model_fields)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"spec": "openai:fake", "replicas": 2}, 'raise "concurrency"'), ({"spec": "vllm:a", "precision": "int8"}, "hf:")],
)
def test_a_setting_of_another_back_end_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        LLMSettings.parse(settings)


@pytest.mark.parametrize(
    ("nodes", "settings", "threads", "gpus"),
    [
        ([{"CPU": 16}], {"replicas": 4}, 4, 0),
        ([{"CPU": 2}], {"replicas": 3}, 1, 0),
        ([{"CPU": 8}] * 4, {"replicas": 2}, 8, 0),
        ([{"CPU": 8, "GPU": 4}], {"replicas": 2}, 4, 1),
        ([{"CPU": 8, "GPU": 2}], {"replicas": 3}, 2, 0.5),
        ([{"CPU": 8, "GPU": 2}], {"replicas": 2, "device": "cpu"}, 4, 0),
    ],
)
def test_replicas_divide_the_cores_and_gpus(nodes, settings, threads, gpus):
    assert share(nodes, LLMSettings(**settings)) == (threads, gpus)


def test_vllm_replicas_do_not_share_a_gpu():
    with pytest.raises(LLMError, match="at most 1"):
        share([{"CPU": 8, "GPU": 1}], LLMSettings(spec="vllm:any", replicas=2))


@pytest.mark.parametrize("spec", ["hf:a", "openai:a"])
def test_the_fitted_prompt_format_stays_for_the_same_llm_unless_one_is_named(spec):
    fitted = LLMSettings(spec=spec, chat_template=True, base_url="http://127.0.0.1:1/v1")

    assert LLMSettings(spec=spec).pinned(fitted).chat_template is True
    assert LLMSettings(spec=spec, chat_template=False).pinned(fitted).chat_template is False
    assert LLMSettings(spec=f"{spec}2").pinned(fitted).chat_template is None
