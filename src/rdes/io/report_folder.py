"""Where a model's evaluation report goes by default.

The report quotes texts, so its folder hides itself from git. That folder lies inside the model's, so that saving the
model again, perhaps without a text that must be forgotten, takes the old report away.
"""

from pathlib import Path

from rdes.io.files import PARTIAL, write_text

FOLDER, REPORT = "evaluation", "report.html"
GITIGNORE = "# The report quotes your texts.\n*\n"


def default_report(model: Path) -> Path:
    """The report's path for the model in this folder."""
    return model / FOLDER / REPORT


def make_report_folder(model: Path) -> None:
    """Call this before writing to `default_report`."""
    write_text(model / FOLDER / ".gitignore", GITIGNORE)


def is_report_folder(path: Path) -> bool:
    """Whether this entry of a model's folder holds the report and nothing of the user's own."""
    if path.name != FOLDER or not path.is_dir():
        return False
    return all(file.name in (REPORT, ".gitignore", ".DS_Store") or file.suffix == PARTIAL for file in path.iterdir())
