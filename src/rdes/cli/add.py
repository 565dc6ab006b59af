"""`rdes add`: give a saved model new and corrected examples, in place."""

import logging
import re
from argparse import Namespace
from decimal import Decimal

from rdes.classify.index import LabelIndex
from rdes.cli.options import load_for_examples
from rdes.cli.tables import labelled_table
from rdes.errors import InputError
from rdes.estimators.storage import HEADER, check_destination
from rdes.io.cells import fold
from rdes.io.label_sets import labels_in
from rdes.io.labelled import in_known_spellings
from rdes.io.output import without_defusing
from rdes.io.terminal import one_line

log = logging.getLogger("rdes")


def run(arguments: Namespace) -> int:
    header = arguments.model / HEADER
    saved = header.read_bytes() if header.is_file() else None
    estimator = load_for_examples(arguments)
    before = estimator.model_
    check_destination(arguments.model)
    examples = labelled_table(arguments, before.settings, known_labels=before.index.labels)
    texts, outputs = examples.texts, examples.labels
    if isinstance(before.index, LabelIndex):
        texts, outputs = _as_suggested(texts, before.index), in_known_spellings(outputs, before.index.labels, _meaning)
    estimator.add_examples(texts, list(map(labels_in, outputs)) if estimator.task == "multilabel" else outputs)
    if saved not in (None, header.read_bytes()):
        raise InputError(f"Another command changed {arguments.model} meanwhile, so nothing was added. Run this again.")
    estimator.save(arguments.model)

    after = estimator.model_
    if estimator.task != "generate" and (new := sorted(set(after.index.labels) - set(before.index.labels))):
        log.warning(
            f"New labels: {one_line(', '.join(new), 400)}. If one is a slip, correct its rows and add them again."
        )
    old, now = (len(model.pool) - len(model.pool.stand_ins) for model in (before, after))
    log.info(f"Saved {arguments.model}, which has {now:,} examples, {now - old:,} of them new.")
    return 0


def _as_suggested(texts: list[str], index: LabelIndex) -> list[str]:
    """Without the apostrophe that guards a cell of our sheets, unless the model knows a text that has one."""
    known = {*index.pool.inputs, *index.unlabelled.texts}
    return [text if text in known else without_defusing(text) for text in texts]


def _meaning(label: str) -> str | Decimal:
    """A spreadsheet turns true into TRUE, and 01 into 1."""
    plain = fold(without_defusing(label))
    return Decimal(plain) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", plain) else plain
