"""What `rdes fit` learns from: tables of examples, descriptions and unlabelled texts, or what a saved model holds."""

import logging
from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from rdes.classify.index import LabelIndex
from rdes.cli.tables import labelled_table, open_texts
from rdes.errors import InputError
from rdes.estimators.model import Model
from rdes.estimators.storage import HEADER, load_model
from rdes.examples import example_id
from rdes.io.columns import Columns
from rdes.io.descriptions import read_descriptions
from rdes.io.labelled import LabelledTexts, each_label
from rdes.io.tables import WORKBOOKS
from rdes.retrieval.storage import load_pool
from rdes.settings import Settings

log = logging.getLogger("rdes")


@dataclass(frozen=True)
class TrainingData:
    examples: LabelledTexts
    descriptions: dict[str, str] = field(default_factory=dict)
    unlabelled: list[str] = field(default_factory=list)
    out_of_scope: str | None = None
    added: frozenset[str] = frozenset()
    """The ids of the examples that came from `rdes add`."""

    def marking_added(self, model: Model) -> Model:
        """The model with those examples marked as before, so that a later `fit` still spares them."""
        if not self.added:
            return model
        examples = (replace(one, source="added") if one.id in self.added else one for one in model.pool.examples)
        return replace(model, index=replace(model.index, pool=replace(model.pool, examples=tuple(examples))))


def _of_model(folder: Path, task: str) -> TrainingData:
    model = load_model(folder)
    settings, real = model.settings, [one for one in model.pool.examples if one.source != "description"]
    if settings.task != task:
        raise InputError(f"{folder} is a model for the task {settings.task}. Give --task {settings.task}.")
    log.info(f"Read {len(real):,} examples from the model {folder}.")
    columns = Columns(settings.text_columns, settings.label_column)
    return TrainingData(
        LabelledTexts([one.input for one in real], [one.output for one in real], columns=columns),
        {label: meaning for label, meaning in settings.descriptions.items() if label in model.index.labels},
        model.index.unlabelled.texts if isinstance(model.index, LabelIndex) else [],
        settings.out_of_scope,
        frozenset(one.id for one in real if one.source == "added"),
    )


def _reading(arguments: Namespace, path: Path) -> Namespace:
    """The arguments for one of the tables. `--sheet` is for the first workbook among them, or else the first table."""
    tables = [table for table in (arguments.table, arguments.unlabelled, arguments.descriptions) if table]
    with_sheet = next((table for table in tables if table.suffix.lower() in WORKBOOKS), tables[0])
    return Namespace(**vars(arguments) | {"table": path, "sheet": arguments.sheet if path is with_sheet else None})


def read_training_data(arguments: Namespace, settings: Settings) -> TrainingData:
    if arguments.table is None:
        data = TrainingData(
            LabelledTexts([], [], columns=Columns(arguments.text_columns or (), arguments.label_column))
        )
    elif (arguments.table / HEADER).is_file():
        data = _of_model(arguments.table, settings.task)
    else:
        data = TrainingData(labelled_table(_reading(arguments, arguments.table), settings))
    if path := arguments.descriptions:
        known, sheet = set(each_label(data.examples, settings.task)), _reading(arguments, path).sheet
        data = replace(data, descriptions=read_descriptions(path, sheet, arguments.encoding, known))
    return _with_unlabelled(data, _reading(arguments, arguments.unlabelled), settings) if arguments.unlabelled else data


def _with_unlabelled(data: TrainingData, arguments: Namespace, settings: Settings) -> TrainingData:
    """Without examples, the model's columns of text are those of this table."""
    columns = data.examples.columns
    with open_texts(arguments, settings.model_copy(update={"text_columns": columns.texts})) as table:
        texts = [text for _, own in table.chunks() for text in own if text]
    if not texts or not table.columns:
        raise InputError(f"{arguments.table} has no texts. Fill them in, or leave out --unlabelled.")
    log.info(f"Read {len(texts):,} unlabelled texts.")
    columns = replace(columns, texts=columns.texts or table.columns.texts)
    return replace(data, examples=replace(data.examples, columns=columns), unlabelled=texts)


def refuse_to_lose_added(folder: Path, examples: LabelledTexts) -> None:
    """The examples that a model got from `rdes add` may be nowhere else."""
    lost: set[str] = set()
    with suppress(OSError, ValueError, KeyError):  # there is no model, or a damaged one
        pool = load_pool(folder)
        lost = {one.id for one in pool.examples if one.source == "added"}
        lost.difference_update(example_id(text, pool.fold_case) for text in examples.texts if lost)
    if lost:
        raise InputError(
            f"{folder} holds {len(lost):,} added examples that this fit would lose. To fit on all that it holds, give "
            "that folder as TRAIN. Otherwise delete it, or choose another --out."
        )
