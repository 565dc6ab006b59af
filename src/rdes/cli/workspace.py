"""A folder in which the pipeline runs on a user's own data."""

import re
import shutil
import subprocess
from pathlib import Path

from rdes.errors import InputError
from rdes.io.files import PARTIAL, write_text

PACKAGE = Path(__file__).resolve().parents[1]
FILES = (
    *("dvc.yaml", ".dvcignore", ".dvc/config", ".dvc/.gitignore", "models/README.md"),
    *("tasks/*.*", "tasks/common/*.py", "flows/*.py", "data/example/*"),
)
EXAMPLE = "  example:\n    source: data/example/support.csv\n"
EXAMPLE_PARAMS = {
    ("train", "learners"): "[rdes-b, rdes-ppo, rdes]",
    ("train", "budget"): "150",
    ("train", "batch_episodes"): "3",
    ("evaluate", "methods"): (
        "[zs, fs, top-k, rdes-b, rdes-c, rdes-ppo, no-llm, top-k-hybrid, coverage, rdes-untrained, rdes]"
    ),
    ("evaluate", "n"): "40",
}
"""Small enough for the example to finish in minutes on a laptop."""

GITIGNORE = """\
# Git sees only the files named here, so texts stay out of it, whatever their format and wherever they lie.
*
!/.gitignore
!/.dvcignore
!/.dvc/
!/.dvc/.gitignore
!/.dvc/config
!/dvc.yaml
!/dvc.lock
!/params.yaml
!/metrics.py
!/flows/
!/flows/*.py
!/tasks/
!/tasks/*.py
!/tasks/*.vl.json
!/tasks/common/
!/tasks/common/*.py
!/models/
!/models/README.md
!/reports/
!/reports/curves.csv
!/reports/figures/
!/reports/figures/*.svg
!/reports/metrics.json
!/reports/report.md
!/reports/results.csv
!/reports/tables.tex
"""


def init_workspace(folder: Path) -> None:
    """Make a workspace, or restore what an existing one or its clone lacks. No file is ever overwritten."""
    try:
        _check(folder)
        _copy(folder)
        _link(folder / "src" / "rdes")
        _start_git(folder)
    except OSError as error:
        raise InputError(f"Cannot make a workspace in {folder}: {error.strerror}. Choose another folder.") from error


def _check(folder: Path) -> None:
    paths = folder.iterdir() if folder.exists() else ()
    contents = {path.name for path in paths if path.suffix != PARTIAL} - {".git", ".DS_Store"}
    marks = {
        "dvc.yaml": "python -m tasks.ingest",
        ".gitignore": GITIGNORE.partition("\n")[0],
        "params.yaml": "remote_budget:",
    }
    marked = (mark.encode() in (folder / name).read_bytes() for name, mark in marks.items() if name in contents)
    if contents and not any(marked):
        raise InputError(f"{folder} is neither empty nor an RDES workspace. Choose a new folder.")


def _copy(folder: Path) -> None:
    """A wheel carries the pipeline's files as package data. An editable install finds them in its checkout."""
    origin = PACKAGE / "_workspace" if (PACKAGE / "_workspace").is_dir() else PACKAGE.parents[1]
    files = {".gitignore": GITIGNORE, "params.yaml": _for_example((origin / "params.yaml").read_text("utf-8"))}
    files |= {str(path.relative_to(origin)): path.read_text("utf-8") for glob in FILES for path in origin.glob(glob)}
    for name, text in files.items():
        if not (folder / name).exists():
            write_text(folder / name, text)


def _for_example(params: str) -> str:
    """Edited as text, which keeps the comments. The repository's own datasets become comments too."""
    head, datasets, tail = re.split(r"(?<=^datasets:\n)((?: .*\n)+)", params, flags=re.M)
    params = head + EXAMPLE + re.sub(r"^  (?!#)", "  # ", datasets, flags=re.M) + tail
    for (section, name), value in EXAMPLE_PARAMS.items():
        params = re.sub(rf"(^{section}:\n(?: .*\n)*?  {name}: )(?:\[[^]]*]|\S+)", rf"\g<1>{value}", params, flags=re.M)
    return params


def _link(link: Path) -> None:
    """`dvc.yaml` names the library by its path in the repository, so that any `dvc.lock` fits it."""
    if link.is_symlink():
        link.unlink()
    if not link.exists():
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(PACKAGE, target_is_directory=True)


def _start_git(folder: Path) -> None:
    """A repository of its own, since an outer one may ignore it, with the first commit that `dvc exp` needs."""

    def git(*arguments: str) -> bool:
        return subprocess.run(["git", *arguments], cwd=folder, capture_output=True).returncode == 0

    if (folder / ".git").exists() and (not shutil.which("git") or git("rev-parse", "--verify", "HEAD")):
        return
    if not shutil.which("git") or not git("init"):
        if not (folder / ".dvc/config.local").exists():
            write_text(folder / ".dvc/config.local", "[core]\n    no_scm = true\n")
        return
    known = git("config", "user.name") and git("config", "user.email")
    identity = () if known else ("-c", "user.name=RDES", "-c", "user.email=rdes@localhost")
    git("add", "--all")
    git(*identity, "commit", "--message", "Start an RDES workspace")
