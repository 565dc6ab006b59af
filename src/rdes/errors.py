"""Errors that users are meant to read: one line that says what is wrong, where, and what to do."""

import importlib
from types import ModuleType


class RDESError(Exception):
    """The base of every error that RDES raises on purpose."""


class InputError(RDESError, ValueError):
    """A file, setting or argument cannot be used."""


class LLMError(RDESError):
    """The LLM as a whole is out of reach: a wrong key, name or address, or an outage."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise RDESError(
            f'{error.name} is not installed. In the RDES checkout, run: pip install ".[{extra}]"'
        ) from error
