"""The encoder that a large pool tunes, on a pool that is declared large."""

import pickle

import numpy as np
import pytest
import torch
from scripted import EXAMPLE

from rdes.classify.building import build_label_index, rebuild_label_index
from rdes.classify.storage import load_label_index, save_label_index
from rdes.examples import Pool
from rdes.progress import SILENT
from rdes.retrieval import tuning
from rdes.retrieval.encoder import SMALL, Encoder
from rdes.settings import Settings

TEXTS, LABELS = EXAMPLE.texts[:66], EXAMPLE.labels[:66]


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    for module in ("retrieval.choice", "classify.building"):
        monkeypatch.setattr(f"rdes.{module}.FEW_EXAMPLES", 10)
    monkeypatch.setattr(tuning, "BATCH", 16)


@pytest.fixture
def taught(monkeypatch):
    """The texts of each tuning."""
    calls, real = [], tuning.tune
    monkeypatch.setattr(tuning, "tune", lambda name, texts, *more: calls.append(texts) or real(name, texts, *more))
    return calls


def fit(**options):
    return build_label_index(Pool.of(TEXTS, ["odd", "even", "third"] * 22, fold_case=True), Settings(**options))


def test_tuning_learns_a_distinction_that_the_published_encoder_hardly_makes():
    y = np.repeat([0, 1], 200)
    texts = [f"{('and', 'but')[label]} {text}" for label, text in zip(y, EXAMPLE.texts[:200] * 2, strict=True)]
    new = np.arange(400) % 200 >= 150

    def nearest_neighbour_accuracy(one):
        vectors = one.embed(texts)
        return (y[~new][(vectors[new] @ vectors[~new].T).argmax(1)] == y[new]).mean()

    with torch.inference_mode():  # as a caller's own code may have left it
        tuned = tuning.tune(SMALL, np.array(texts)[~new].tolist(), y[~new], 0, SILENT)
    assert nearest_neighbour_accuracy(tuned) > 0.97 > nearest_neighbour_accuracy(Encoder(SMALL)) + 0.05


def test_held_out_rows_are_new_to_the_encoder_even_after_the_pool_has_grown(taught, tmp_path):
    index, held_out = fit()
    assert len(held_out) > 5
    assert sorted([*taught[0], *held_out.inputs.texts]) == sorted(TEXTS)
    save_label_index(index, tmp_path)
    _, again = rebuild_label_index(
        load_label_index(tmp_path), index.pool.corrected(EXAMPLE.texts[66:99], ["odd"] * 33)[0]
    )
    assert len(taught) == 1
    assert sorted(again.inputs.texts) == sorted(held_out.inputs.texts)


def test_a_named_encoder_stays_as_published(taught):
    assert not fit(encoder=SMALL)[0].index.encoder.tuned
    assert not taught


def test_a_tuned_index_is_the_same_refitted_saved_or_pickled(tmp_path):
    (index, _), new = fit(), EXAMPLE.texts[-20:]
    save_label_index(index, tmp_path)
    for other in (fit()[0], load_label_index(tmp_path), pickle.loads(pickle.dumps(index))):
        assert np.array_equal(other.look_up(new).log_prior, index.look_up(new).log_prior)
    (tmp_path / "encoder.safetensors").unlink()
    with pytest.raises(FileNotFoundError):
        load_label_index(tmp_path)


def test_removing_an_example_tunes_afresh_without_it_and_adding_one_does_not(taught, monkeypatch):
    index, _ = fit()
    index, _ = rebuild_label_index(index, index.pool.corrected(["a quokka hopped by"], ["wildlife"])[0])
    assert len(taught) == 1
    assert index.labels[index.look_up(["I saw a quokka"]).log_prior.argmax()] == "wildlife"
    monkeypatch.setattr("rdes.classify.building.FEW_EXAMPLES", 3000)  # a pool that shrinks keeps its encoder too
    rebuild_label_index(index, index.pool.without(taught[0][:1]))
    assert len(taught) == 2
    assert taught[0][0] not in taught[1]
