"""`rdes add`: give a saved model new and corrected examples, in place."""

import logging
from argparse import Namespace

from rdes.cli.options import load_for_examples
from rdes.cli.tables import labelled_table
from rdes.errors import InputError
from rdes.estimators.storage import HEADER, check_destination
from rdes.io.label_sets import labels_in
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
    texts, outputs = (list(map(without_defusing, cells)) for cells in (examples.texts, examples.labels))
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
