"""Index the pool for each preset, and list the candidates of its held-out rows."""

from typing import Any

from rdes.classify.index import HeldOut, LabelIndex, build_label_index
from rdes.classify.storage import save_held_out, save_label_index
from rdes.examples import Pool
from rdes.io.files import atomic, read_json
from rdes.io.ingest import read_split
from rdes.progress import ProgressBars
from rdes.settings import K, Seed, Settings
from tasks import command, layout, params

PRESETS = ("paper", "default")


class Features(params.Section):
    k: K
    seed: Seed
    encoder: str | None


def settings_for(dataset: str, **more: Any) -> Settings:
    """The settings that the dataset's features are built with, and `more`."""
    features = params.section(Features, "features")
    return Settings.parse(features.model_dump() | read_json(layout.wording(dataset)) | more)


def indexed(dataset: str, settings: Settings) -> tuple[LabelIndex, HeldOut | None]:
    examples = read_split(layout.split(dataset, "pool"))
    command.say(f"Indexing for the {settings.preset} preset")
    with ProgressBars() as bars:
        return build_label_index(Pool.of(examples.texts, examples.labels, fold_case=True), settings, bars)


def main(dataset: str) -> None:
    for preset in PRESETS:
        index, held_out = indexed(dataset, settings_for(dataset, preset=preset))
        with atomic(layout.features(dataset, preset)) as draft:
            draft.mkdir()
            save_label_index(index, draft)
            save_held_out(held_out, draft)


if __name__ == "__main__":
    command.run(main)
