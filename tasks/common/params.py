"""Reads `params.yaml` one part at a time, so that a stage sees only the parameters that `dvc.yaml` lists for it."""

import re
from pathlib import Path
from typing import Any

import yaml

from rdes.errors import InputError
from rdes.io.terminal import one_line
from rdes.validation import Checked


class Section(Checked):
    page = "docs/pipeline.md"


def value(*path: str) -> Any:
    try:
        found = yaml.safe_load(Path("params.yaml").read_bytes())
    except OSError:
        raise InputError("There is no params.yaml here. Go to a workspace, or make one with `rdes init`.") from None
    except yaml.YAMLError as error:
        raise InputError(f"params.yaml is not valid YAML: {one_line(str(error))}") from None
    for key in path:
        if not isinstance(found, dict) or key not in found:
            raise InputError(f'params.yaml has no "{".".join(path)}". docs/pipeline.md lists what it needs.')
        found = found[key]
    return found


def section[Kind: Checked](kind: type[Kind], *path: str) -> Kind:
    values = value(*path)
    try:
        return kind.parse(values)
    except InputError as error:
        raise InputError(f"params.yaml, under {'.'.join(path)}: {error}") from None


def names(mapping: str) -> list[str]:
    """The keys of `datasets`, `llms` or `studies`."""
    found = value(mapping)
    if not isinstance(found, dict) or not found:
        raise InputError(f'params.yaml: "{mapping}" must map at least one name to its settings.')
    for name in found:
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_-]+", name):
            raise InputError(f'params.yaml: rename "{name}" under {mapping}. Use letters, digits, "-" and "_".')
    return list(found)


def pairs() -> list[tuple[str, str]]:
    """Every dataset with every LLM."""
    return [(dataset, llm) for dataset in names("datasets") for llm in names("llms")]
