"""RDES learns which demonstrations to put in an LLM's few-shot prompt."""

import os
from typing import TYPE_CHECKING, Any

from rdes.errors import RDESError

if TYPE_CHECKING:
    from rdes.estimators.classifier import RDESClassifier
    from rdes.estimators.generator import RDESGenerator
    from rdes.estimators.multilabel import RDESMultiLabelClassifier

__all__ = ["RDESClassifier", "RDESError", "RDESGenerator", "RDESMultiLabelClassifier"]

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# By default torch's idle threads spin for milliseconds, which slows two runs on the same cores many times over.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")


def __getattr__(name: str) -> Any:
    """Import the estimators on first use, so that the command line starts quickly."""
    if name in __all__:
        from rdes.estimators import loading

        return getattr(loading, name)
    raise AttributeError(f"module 'rdes' has no attribute {name!r}")
