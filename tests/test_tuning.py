"""The encoder that a large pool tunes, on a pool that is declared large."""

import pickle

import numpy as np
import pytest
import torch
from scripted import EXAMPLE, ScriptedLLM, majority

from rdes import RDESClassifier, RDESError
from rdes.classify.index import build_label_index
from rdes.examples import Pool
from rdes.progress import SILENT
from rdes.retrieval import encoder, tuning
from rdes.retrieval.encoder import SMALL, Encoder
from rdes.settings import Settings

TEXTS, LABELS = EXAMPLE.texts[:66], EXAMPLE.labels[:66]


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(encoder, "FEW_EXAMPLES", 10)
    monkeypatch.setattr(tuning, "BATCH", 16)


@pytest.fixture
def taught(monkeypatch):
    """The texts of each tuning."""
    calls, real = [], tuning.tune
    monkeypatch.setattr(tuning, "tune", lambda name, texts, *more: calls.append(texts) or real(name, texts, *more))
    return calls


def fit(**options):
    return RDESClassifier(ScriptedLLM(majority), budget=0, **options).fit(TEXTS, ["odd", "even", "third"] * 22)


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


def test_held_out_rows_are_new_to_the_encoder(taught):
    _, held_out = build_label_index(Pool.of(TEXTS, ["a", "b"] * 33, fold_case=True), Settings())
    assert len(held_out) > 5
    assert sorted([*taught[0], *held_out.inputs.texts]) == sorted(TEXTS)


def test_a_named_encoder_stays_as_published(taught):
    assert not fit(encoder=SMALL).model_.index.index.encoder.tuned
    assert not taught


def test_a_tuned_model_is_the_same_refitted_saved_or_pickled(tmp_path):
    model, new = fit(), EXAMPLE.texts[-20:]
    model.save(tmp_path)
    model.save(tmp_path)
    for other in (fit(), RDESClassifier.load(tmp_path, llm=model.llm), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(other.predict_proba(new), model.predict_proba(new))
    (tmp_path / "encoder.safetensors").unlink()
    with pytest.raises(RDESError, match="is damaged"):
        RDESClassifier.load(tmp_path, llm=model.llm)


def test_removing_an_example_tunes_afresh_without_it_and_adding_one_does_not(taught, monkeypatch):
    model = fit().add_examples(["a quokka hopped by"], ["wildlife"])
    assert len(taught) == 1
    assert model.predict(["I saw a quokka"]).tolist() == ["wildlife"]
    monkeypatch.setattr(encoder, "FEW_EXAMPLES", 3000)  # a pool that shrinks keeps its encoder too
    model.remove_examples(taught[0][:1])
    assert len(taught) == 2
    assert taught[0][0] not in taught[1]
