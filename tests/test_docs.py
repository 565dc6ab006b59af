"""The manual against the code."""

import re
from pathlib import Path

import pytest
from pydantic import BaseModel
from scripted import EXAMPLE, SMALL_MODEL

from rdes.model.methods import METHODS
from rdes.settings import DEFAULTS, Annealing

ROOT = Path(__file__).parents[1]


def defaults(settings, prefix=""):
    for name, value in settings:
        if isinstance(value, BaseModel) and not isinstance(value, Annealing):
            yield from defaults(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}".replace("training.budget", "budget"), value


def test_every_setting_is_documented_with_its_default():
    documented = dict(re.findall(r"^\| `(\S+)` \| (.*?) \|", (ROOT / "docs/settings.md").read_text(), re.M))
    for name, value in defaults(DEFAULTS):
        if isinstance(value, Annealing):
            value = ", ".join(f"{part} {number:g}" for part, number in value)
        assert documented.pop(name).replace("`", "") == ("none" if value in (None, {}) else str(value))
    assert not documented


def test_every_method_is_documented():
    assert set(METHODS) <= set(re.findall(r"^\| `(\S+)` \|", (ROOT / "docs/method.md").read_text(), re.M))


@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
def test_the_examples_run_with_a_real_model(page, tmp_path, monkeypatch):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    labels = ["refund_status", "charged_twice", "delivery_late"]
    rows = EXAMPLE.where(label in labels for label in EXAMPLE.labels)
    names = {"texts": rows.texts[:15], "labels": rows.labels[:15], "new": rows.texts[15:]}
    exec(re.sub(r"hf:[\w/-]+", SMALL_MODEL, code), names)
    assert names["model"].score(rows.texts[15:], rows.labels[15:]) > 0.6
