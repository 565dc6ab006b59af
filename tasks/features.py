"""Index the pool for each preset in use, and list the candidates of a classifier's held-out rows."""

from rdes.classify.storage import save_held_out
from rdes.estimators.presets import build_index, pool_for
from rdes.estimators.storage import save_task_index
from rdes.io.files import atomic, read_json
from rdes.io.ingest import read_split
from rdes.kinds.generate import tidy_output
from rdes.paper.methods import METHODS
from rdes.progress import ProgressBars
from rdes.retrieval.candidates import HeldOut
from rdes.selectors.base import TaskIndex
from rdes.settings import Settings
from tasks.common import command, layout
from tasks.common.methods import methods_for
from tasks.common.models import index_settings


def indexed(dataset: str, settings: Settings) -> tuple[TaskIndex, HeldOut | None]:
    examples = read_split(layout.split(dataset, "pool"))
    outputs = examples.labels if settings.task == "classify" else list(map(tidy_output, examples.labels))
    command.say(f"Indexing for the {settings.preset} preset")
    with ProgressBars() as bars:
        return build_index(pool_for(settings, examples.texts, outputs), settings, bars)


def presets(dataset: str) -> list[str]:
    """Those of the run that one of the dataset's methods has."""
    own = {METHODS[method].preset for method in methods_for(dataset)}
    return [preset for preset in read_json(layout.CHECKED) if preset in own]


def main(dataset: str) -> None:
    for preset in presets(dataset):
        # Without a budget a generator lists no held-out rows. Their candidates are large, so training lists them.
        index, held_out = indexed(dataset, index_settings(dataset, preset=preset, training={"budget": 0}))
        with atomic(layout.features(dataset, preset)) as draft:
            draft.mkdir()
            save_task_index(index, draft)
            save_held_out(held_out, draft)


if __name__ == "__main__":
    command.run(main)
