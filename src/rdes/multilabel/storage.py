"""The index of a pool with several labels a text, on disk. Its files have the names of a label index's."""

from pathlib import Path

from rdes.classify.index import LabelConfig
from rdes.classify.storage import flattened, restored
from rdes.io.files import read_json, write_json
from rdes.multilabel.building import labelling_of
from rdes.multilabel.index import LabelSetIndex
from rdes.multilabel.prior import LabelScorers
from rdes.retrieval.storage import load_index, load_pool, read_arrays, save_index, save_pool, write_arrays


def save_label_set_index(index: LabelSetIndex, folder: Path) -> None:
    save_pool(index.pool, folder)
    save_index(index.index, folder)
    header = {"config": index.config.model_dump(), "calibrated": index.calibrated, "cutoff": index.cutoff}
    write_json(folder / "prior.json", header)
    write_arrays(folder / "prior.safetensors", {"weights": index.weights, **flattened(index.scorers)})


def load_label_set_index(folder: Path) -> LabelSetIndex:
    pool, header, arrays = (
        load_pool(folder),
        read_json(folder / "prior.json"),
        read_arrays(folder / "prior.safetensors"),
    )
    config = LabelConfig.parse(header["config"])
    index, scorers = load_index(folder, pool.inputs, labelling_of(pool, config)), restored(LabelScorers, arrays)
    return LabelSetIndex(config, pool, index, scorers, arrays["weights"], header["calibrated"], header["cutoff"])
