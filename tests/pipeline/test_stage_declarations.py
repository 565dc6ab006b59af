"""`dvc.yaml` and `params.yaml` against the code that they describe."""

import ast
from pathlib import Path

import pytest
import yaml
from rdes.estimators.methods import LEARNERS, METHODS

from rdes.settings import DEFAULTS

ROOT = Path(__file__).parents[2]
STAGES = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]
PARAMS = yaml.safe_load((ROOT / "params.yaml").read_text())
LAYERS = """errors batching progress hardware limits validation settings files data llm retrieval prompting decision rl
selection model evaluation classifier integrations workspace commands cli"""


def imported_by(file):
    """Imports inside functions count, except the one by which `rdes` offers `RDESClassifier` on demand."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            if (file, node.module) != (ROOT / "src/rdes/__init__.py", "rdes.estimators.classifier"):
                yield from (
                    f"{node.module}.{alias.name}".replace("RDESClassifier", "classifier") for alias in node.names
                )


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_depends_on_the_folders_of_code_and_on_no_single_module(name):
    dependencies = STAGES[name].get("do", STAGES[name])["deps"]
    assert [path for path in dependencies if path.startswith(("src", "tasks"))] == ["tasks", "src/rdes"]


def test_imports_point_one_way():
    """A part of the package may import only those before it."""
    order = LAYERS.split()
    for file in (ROOT / "src/rdes").rglob("*.py"):
        own = file.relative_to(ROOT / "src/rdes").parts[0].removesuffix(".py")
        used = {name.split(".")[1] for name in imported_by(file) if name.startswith("rdes.")}
        assert own == "__init__" or used <= set(order[: order.index(own) + 1]), file


def test_the_parameters_spell_out_the_defaults_of_the_library():
    defaults = DEFAULTS.model_dump()
    assert PARAMS["features"] == {name: defaults[name] for name in ("k", "seed", "encoder")}
    assert PARAMS["train"] == defaults["training"] | {
        "learners": list(LEARNERS),
        "capped": True,
        "max_text_tokens": DEFAULTS.max_text_tokens,
    }
    assert PARAMS["evaluate"]["reasoning"] == defaults["reasoning"] | {"max_tokens": 24}
    assert PARAMS["evaluate"]["methods"] == list(METHODS)
    assert set(PARAMS["datasets"]) <= {pin.stem for pin in (ROOT / "src/rdes/paper/pins").iterdir()}
