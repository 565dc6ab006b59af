"""Turn a benchmark or a user's file into Parquet splits and an audit."""

from pathlib import Path

from pydantic import Field

from rdes.io.files import write_json
from rdes.io.ingest import audit, load_splits, write_split
from rdes.settings import DEFAULTS, Count
from tasks import command, layout, params

WORDING = {"instruction", "descriptions"}
LIMITS = {"most_calls", "most_inputs"}


class Dataset(params.Section):
    source: Path
    text_column: str | None = None
    label_column: str | None = None
    test_share: float = Field(0.2, gt=0, lt=1)
    per_label: Count | None = None
    most_calls: Count | None = None
    most_inputs: Count | None = None
    instruction: str = DEFAULTS.instruction
    descriptions: dict[str, str] = DEFAULTS.descriptions


def main(dataset: str) -> None:
    chosen = params.section(Dataset, "datasets", dataset)
    splits = load_splits(**chosen.model_dump(exclude=WORDING | LIMITS))
    for name, examples in splits.items():
        write_split(examples, layout.split(dataset, name))
    write_json(layout.audit(dataset), audit(splits))
    # Later stages read these from here, so that they do not depend on how the rows were chosen.
    write_json(layout.wording(dataset), chosen.model_dump(include=WORDING))
    for name in LIMITS:
        write_json(layout.limit(dataset, name), getattr(chosen, name))
    sizes = ", ".join(f"{len(examples):,} {name} rows" for name, examples in splits.items())
    command.say(f"{dataset}: {sizes}; {splits['pool'].skipped:,} left out for want of a text or a label.")


if __name__ == "__main__":
    command.run(main)
