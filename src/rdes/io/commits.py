"""Which commit of the working directory's repository made a result."""

import subprocess


def _git(*arguments: str) -> str | None:
    """None without git, a repository or a first commit."""
    try:
        return subprocess.run(["git", *arguments], capture_output=True, text=True, check=True).stdout.strip()
    except OSError, subprocess.CalledProcessError:
        return None


def current_commit() -> str | None:
    """The full hash of HEAD, where there is one."""
    return _git("rev-parse", "HEAD")


def has_changes(*paths: str) -> bool:
    """Whether any of these files or folders differs from the current commit."""
    return bool(_git("status", "--porcelain", "--", *paths))
