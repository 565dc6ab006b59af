"""`rdes suggest`: write the rows most worth labelling, as a sheet that `rdes add` reads back."""

import logging
from argparse import Namespace

import pandas as pd

from rdes.cli.options import load_classifier
from rdes.cli.tables import check_output, open_texts
from rdes.io.cells import fold
from rdes.io.columns import LABEL_NAMES
from rdes.io.labelled import cell_texts
from rdes.io.output import add_columns, write_chunks
from rdes.limits import SUGGESTED
from rdes.progress import ProgressBars

log = logging.getLogger("rdes")


def run(arguments: Namespace) -> int:
    classifier = load_classifier(arguments)
    settings = classifier.model_.settings
    count = SUGGESTED if arguments.n is None else arguments.n
    if arguments.out:
        check_output(arguments.out, arguments, keep_existing=True)
    with open_texts(arguments, settings) as table:
        with ProgressBars() as bars:
            chosen = classifier.suggest([text for _, texts in table.chunks() for text in texts], count, bars)
        sheet = table.rows_at(chosen.index)
    sheet = _with_labels(sheet, settings.label_column, chosen.guess.tolist())
    hints = chosen[["guess", "confidence", "alternative"]].round({"confidence": 4})
    write_chunks([add_columns(sheet, {name: hints[name].tolist() for name in hints})], arguments.out)
    if len(sheet):
        log.info(f"{len(sheet):,} rows to label. Correct each label, or empty it to skip the row. Then run `rdes add`.")
    else:
        log.warning("There is nothing to label: the table has no text that is not an example already.")
    return 0


def _with_labels(sheet: pd.DataFrame, remembered: str | None, guesses: list[object]) -> pd.DataFrame:
    """The guesses fill the column of labels. A label that a row came with stays."""
    wanted = [fold(remembered)] if remembered else ["label", *sorted(LABEL_NAMES)]
    column = next((own for name in wanted for own in sheet.columns if fold(own) == name), remembered or "label")
    given = cell_texts(sheet[column]) if column in sheet else [""] * len(sheet)
    labels = [own or guess for own, guess in zip(given, guesses, strict=True)]
    return sheet.assign(**{column: pd.Series(labels, sheet.index, object)})
