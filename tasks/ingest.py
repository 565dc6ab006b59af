"""Turn a benchmark or a user's file into Parquet splits and an audit."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from rdes.io.files import write_json
from rdes.io.ingest import audit, is_pin, load_splits, write_split
from rdes.kinds.label_checks import check_labels
from rdes.settings import DEFAULTS, Count
from tasks import command, layout, params

WORDING = {"instruction", "descriptions", "trust_labels"}
LIMITS = {"most_calls", "most_inputs"}


class Dataset(params.Section):
    source: Path
    text_column: str | list[str] | None = None
    label_column: str | None = None
    sheet: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    encoding: str | None = None
    trust_labels: bool = DEFAULTS.trust_labels
    test_share: float = Field(0.2, gt=0, lt=1)
    per_label: Count | None = None
    most_calls: Count | None = None
    most_inputs: Count | None = None
    instruction: str = DEFAULTS.instruction
    descriptions: dict[str, str] = DEFAULTS.descriptions


def main(dataset: str) -> None:
    chosen = params.section(Dataset, "datasets", dataset)
    splits = load_splits(**chosen.model_dump(exclude=WORDING | LIMITS))
    pool, columns = splits["pool"], {}
    if not is_pin(chosen.source):
        command.say(f"{dataset}: {pool.columns}.")
        check_labels(pool.texts, pool.labels, trusted=chosen.trust_labels)
        columns = {"text_columns": pool.columns.texts, "label_column": pool.columns.label}
    for name, examples in splits.items():
        write_split(examples, layout.split(dataset, name))
    write_json(layout.audit(dataset), audit(splits))
    # Later stages read these from here, so that they do not depend on how the rows were chosen.
    write_json(layout.wording(dataset), chosen.model_dump(include=WORDING) | columns)
    for name in LIMITS:
        write_json(layout.limit(dataset, name), getattr(chosen, name))
    sizes = ", ".join(f"{len(examples):,} {name} rows" for name, examples in splits.items())
    command.say(f"{dataset}: {sizes}; {pool.skipped:,} left out for want of a text or a label.")


if __name__ == "__main__":
    command.run(main)
