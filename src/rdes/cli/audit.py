"""`rdes audit`: list the examples whose label looks wrong, as a sheet that `rdes add` reads back."""

import logging
from argparse import Namespace

import pandas as pd

from rdes.cli.options import load_classifier
from rdes.cli.tables import check_output
from rdes.io.output import add_columns, write_chunks
from rdes.io.terminal import one_line
from rdes.progress import ProgressBars
from rdes.settings import Settings

log = logging.getLogger("rdes")

PAIRS_SHOWN = 10


def run(arguments: Namespace) -> int:
    classifier = load_classifier(arguments)
    if arguments.out:
        check_output(arguments.out, arguments, keep_existing=True)
    with ProgressBars() as bars:
        audit = classifier.audit(bars)
    write_chunks([_sheet(audit.suspects, classifier.model_.settings)], arguments.out)
    log.info(f"{len(audit.suspects):,} of the {audit.checked:,} examples that could be checked have a doubtful label.")
    if len(audit.confusions):
        log.info("Labels that are confused with each other:")
    for first, second, examples, share in audit.confusions.head(PAIRS_SHOWN).itertuples(index=False):
        log.info(f"  {one_line(str(first))} and {one_line(str(second))}: {examples:,} examples, {share:.0%} of theirs")
    return 0


def _sheet(suspects: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Under the model's own column names. A text that was joined from several columns stands in the first."""
    first, *others = settings.text_columns or ["text"]
    own = {first: suspects.text, **dict.fromkeys(others, ""), settings.label_column or "label": suspects.label}
    hints = suspects.drop(columns=["text", "label"]).round(4)
    return add_columns(pd.DataFrame(own, dtype=object), {name: hints[name].tolist() for name in hints})
