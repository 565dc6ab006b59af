"""The `rdes` command."""

from rdes.cli.entry import main

__all__ = ["main"]
