"""The packed encoder against sentence-transformers, and the choice of an encoder."""

import numpy as np
import pytest
from scripted import EXAMPLE
from sentence_transformers import SentenceTransformer

from rdes.classify.building import build_label_index, rebuild_label_index
from rdes.examples import Pool
from rdes.io.files import write_json
from rdes.retrieval import bert, encoder
from rdes.retrieval.choice import FEW_EXAMPLES, Choice, contenders
from rdes.retrieval.encoder import LARGE, MULTILINGUAL, PACKED, SMALL, Encoder
from rdes.retrieval.index import Index
from rdes.retrieval.reading import Corpus
from rdes.retrieval.storage import load_index, save_index
from rdes.settings import Settings

TEXTS = [*EXAMPLE.texts[:20], "", "  Ünïcode  CAFÉ 我的包裹 🙂", "[SEP] </s> <mask>", " ".join(EXAMPLE.texts[:90])]


def index_with(name):
    return Index.of(Choice(Corpus.of(["a"], ["word"]), Encoder.published(name)))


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
    ("texts", "tried"),
    [
        (["where is it"] * FEW_EXAMPLES, [LARGE]),
        (["where is it"] * (FEW_EXAMPLES + 1), [SMALL]),
        (["где моя посылка"], [MULTILINGUAL, None]),
        (["Wo bleibt meine Lieferung?"], [MULTILINGUAL, LARGE, None]),
        (["the kubelet segfaults with cgroupv2 and containerd"], [LARGE, MULTILINGUAL, None]),
    ],
)
def test_the_encoders_that_are_tried_suit_the_pools_language(texts, tried):
    assert contenders(Corpus.of(texts, ["word"])) == tried


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("intfloat/e5-small-v2", "query: "), ("intfloat/multilingual-e5-base", "query: "), ("my/base5-small", "")],
)
def test_an_encoder_gets_its_prefix_also_after_saving(name, prefix, monkeypatch, tmp_path):
    read = []
    monkeypatch.setattr(encoder, "_published", lambda *_: lambda texts: read.extend(texts) or np.ones((len(texts), 1)))
    save_index(index_with(name), tmp_path)
    load_index(tmp_path, ["a"]).vectors_of(["b"])
    assert read == [f"{prefix}a", f"{prefix}b"]


def test_a_pool_that_grows_keeps_its_encoder(monkeypatch):
    pool = Pool.of(["my parcel is late", "refund me"], ["post", "money"], fold_case=True)
    index, _ = build_label_index(pool, Settings())
    monkeypatch.setattr("rdes.retrieval.choice.FEW_EXAMPLES", 1)
    index, _ = rebuild_label_index(index, pool.corrected(["I forgot my password"], ["login"])[0])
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
    save_index(index_with("my/encoder"), tmp_path)
    encoder._published.cache_clear()
    loaded, latest = [], "second"
    load_index(tmp_path, ["a"]).vectors_of(["b"])
    assert loaded == ["first"]


def test_an_index_of_format_1_embeds_in_float32_as_it_did_even_when_saved_again(monkeypatch, tmp_path):
    monkeypatch.setattr(bert, "fast_float", lambda device: "bfloat16")
    save_index(index_with(None), tmp_path)
    write_json(tmp_path / "index.json", {"recipe": {"analysers": ["word"], "encoder": SMALL}})
    save_index(load_index(tmp_path, ["a"]), tmp_path)
    expected = SentenceTransformer(SMALL, device="cpu").encode(TEXTS[:5], normalize_embeddings=True)
    assert load_index(tmp_path, ["a"]).vectors_of(TEXTS[:5]).dense == pytest.approx(expected, abs=1e-5)
