"""The packed encoder against sentence-transformers, and the choice of an encoder."""

import numpy as np
import pytest
from scripted import EXAMPLE
from sentence_transformers import SentenceTransformer

from rdes.classify.index import build_label_index
from rdes.examples import Pool
from rdes.io.files import write_json
from rdes.retrieval import bert, encoder
from rdes.retrieval.encoder import FEW_EXAMPLES, LARGE, PACKED, SMALL, Encoder, encoder_for
from rdes.retrieval.index import Index, IndexConfig
from rdes.retrieval.storage import load_index, save_index
from rdes.settings import Settings

TEXTS = [*EXAMPLE.texts[:20], "", "  Ünïcode  CAFÉ 我的包裹 🙂", "[SEP] </s> <mask>", " ".join(EXAMPLE.texts[:90])]


@pytest.mark.parametrize("name", PACKED)
def test_embeddings_are_those_of_sentence_transformers(name, monkeypatch):
    expected = SentenceTransformer(name, device="cpu").encode(TEXTS, batch_size=4, normalize_embeddings=True)
    assert (Encoder(name).embed(TEXTS) * expected).sum(1).min() > 0.998
    monkeypatch.setattr(bert, "fast_float", lambda device: "float32")
    assert encoder._packed(name, None, {})(TEXTS) == pytest.approx(expected, abs=1e-4)


def test_an_embedding_does_not_depend_on_the_other_texts():
    alone = np.concatenate([Encoder(SMALL).embed([text]) for text in TEXTS])
    assert Encoder(SMALL).embed(TEXTS) == pytest.approx(alone, abs=2e-3)


@pytest.mark.parametrize(
    ("wanted", "texts", "chosen"),
    [
        ("auto", ["a"] * FEW_EXAMPLES, LARGE),
        ("auto", ["a"] * (FEW_EXAMPLES + 1), SMALL),
        ("auto", ["где моя посылка"], None),
        (SMALL, ["a"], SMALL),
        ("mine", ["где моя посылка"], "mine"),
        (None, ["a"], None),
    ],
)
def test_the_encoder_suits_the_pool(wanted, texts, chosen):
    assert encoder_for(wanted, texts) == chosen


def test_a_pool_that_grows_keeps_its_encoder(monkeypatch):
    pool = Pool.of(["my parcel is late", "refund me"], ["post", "money"], fold_case=True)
    index, _ = build_label_index(pool, Settings())
    monkeypatch.setattr(encoder, "FEW_EXAMPLES", 1)
    index, _ = index.with_pool(pool.corrected(["I forgot my password"], ["login"])[0])
    assert index.index.config.encoder == LARGE
    best = index.look_up(["cannot sign in", "the delivery never came"]).log_prior.argmax(1)
    assert [index.labels[label] for label in best] == ["login", "post"]


def test_a_saved_index_keeps_its_encoders_revision_when_the_hub_moves_on(monkeypatch, tmp_path):
    loaded, latest = [], "first"

    def load(name, revision):
        loaded.append(revision)
        return lambda texts: np.ones((len(texts), 1))

    monkeypatch.setattr(encoder, "_any", load)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda name, file: f"snapshots/{latest}/{file}")
    save_index(Index.build(["a"], IndexConfig(analysers=("word",), encoder="my/encoder")), tmp_path)
    encoder._published.cache_clear()
    loaded, latest = [], "second"
    load_index(tmp_path, ["a"]).with_texts(["a", "b"])
    assert loaded == ["first"]


def test_an_index_of_format_1_embeds_in_float32_as_it_did_even_when_saved_again(monkeypatch, tmp_path):
    monkeypatch.setattr(bert, "fast_float", lambda device: "bfloat16")
    save_index(Index.build(["a"], IndexConfig(analysers=("word",), encoder=None)), tmp_path)
    write_json(tmp_path / "index.json", {"recipe": {"analysers": ["word"], "encoder": SMALL}})
    save_index(load_index(tmp_path, ["a"]), tmp_path)
    expected = SentenceTransformer(SMALL, device="cpu").encode(TEXTS[:5], normalize_embeddings=True)
    assert load_index(tmp_path, ["a"]).vectors_of(TEXTS[:5]).dense == pytest.approx(expected, abs=1e-5)
