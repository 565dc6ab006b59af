"""The files that a command's arguments name: reading its table, and checking where its output may go."""

import logging
from argparse import Namespace
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from rdes.errors import InputError
from rdes.io.cells import fold
from rdes.io.columns import Columns, Wanted
from rdes.io.files import check_writable, real
from rdes.io.label_sets import as_output
from rdes.io.labelled import NEEDED, LabelledTexts, each_label, read_examples, row_texts
from rdes.io.report_folder import default_report
from rdes.io.source import STDIN, Source, open_source
from rdes.io.tables import read_frames
from rdes.limits import check_lengths
from rdes.settings import Settings

log = logging.getLogger("rdes")


def labelled_table(arguments: Namespace, settings: Settings, known_labels: Collection[str] = ()) -> LabelledTexts:
    """Read the command's table of examples, and say what was read. `settings` has the model's task and columns."""
    examples = read_examples(
        arguments.table,
        arguments.text_columns,
        arguments.label_column,
        task=settings.task,
        sheet=arguments.sheet,
        encoding=arguments.encoding,
        remembered=Columns(settings.text_columns, settings.label_column),
        known_labels=known_labels,
    )
    _say_columns(examples.columns, settings)
    labels = "" if settings.task == "generate" else f" of {len(set(each_label(examples, settings.task))):,} labels"
    if settings.task == "multilabel" and (empty := examples.labels.count(as_output([]))):
        labels += f", {empty:,} of them with no label"
    skipped = f", and left out {examples.skipped:,} rows without {NEEDED[settings.task]}" if examples.skipped else ""
    log.info(f"Read {len(examples):,} examples{labels}{skipped}.")
    return examples


class TextTable:
    """A table of texts to answer, which can be gone through more than once."""

    def __init__(self, source: Source, wanted: Wanted, settings: Settings) -> None:
        self._source, self._wanted, self._settings = source, wanted, settings
        self.columns: Columns | None = None

    def chunks(self) -> Iterator[tuple[pd.DataFrame, list[str]]]:
        """Each frame with the texts of its rows. The first pass says which columns it reads."""
        rows_before = 0
        for frame in read_frames(self._source, self._wanted):
            if self.columns is None:
                self.columns = self._wanted.choose(list(frame.columns), self._source.name)
                _say_columns(self.columns, self._settings)
            texts = row_texts(frame, self.columns)
            check_lengths(texts, f"{self._source}, data row", rows_before + 1)
            rows_before += len(texts)
            yield frame, texts

    def rows_at(self, positions: pd.Index) -> pd.DataFrame:
        """The rows at these positions, in that order."""
        parts, start = [], 0
        for frame, _ in self.chunks():
            frame.index += start
            parts.append(frame[frame.index.isin(positions)])
            start += len(frame)
        return pd.concat(parts).loc[positions]


@contextmanager
def open_texts(arguments: Namespace, settings: Settings) -> Iterator[TextTable]:
    """Open the command's table of texts. `settings` has the model's own columns."""
    wanted = Wanted(Columns(arguments.text_columns or ()), Columns(settings.text_columns))
    with open_source(arguments.table, arguments.sheet, arguments.encoding) as source:
        yield TextTable(source, wanted, settings)


def _say_columns(read: Columns, settings: Settings) -> None:
    fitted = Columns(settings.text_columns, read.label and settings.label_column)
    if fitted.texts and fold(str(fitted)) != fold(str(read)):
        log.warning(f"Reading {read}. The model was fitted on {fitted}.")
    else:
        log.info(f"Reading {read}.")


def check_output(target: Path, arguments: Namespace, *, keep_existing: bool = False) -> None:
    """Refuse, before any work, a file that cannot or must not be written."""
    if keep_existing and target.is_file() and target.stat().st_size:
        raise InputError(f"{target} exists, and may hold your corrections. Delete it, or choose another file.")
    if real(arguments.model) in real(target).parents:
        raise InputError(f"{target} is inside the model's folder, which the next `rdes fit` replaces. Choose another.")
    if target.exists() and getattr(arguments, "table", STDIN) != STDIN and target.samefile(arguments.table):
        raise InputError(f"{target} is the input, which is never overwritten. Choose another file.")
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is a folder or a device. Name a file.")
    check_writable(target)


def report_path(arguments: Namespace) -> Path:
    """Where `evaluate` writes its report, once it is known that it can."""
    if arguments.report:
        check_output(arguments.report, arguments)
        return arguments.report
    report = default_report(real(arguments.model))
    try:
        check_writable(report)
    except InputError:
        raise InputError(f"Cannot write the report to {report}. Choose another file with --report.") from None
    return report
