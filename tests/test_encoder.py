"""The packed encoder against sentence-transformers, and the choice of an encoder."""

import numpy as np
import pytest
from scripted import EXAMPLE, ScriptedLLM, majority
from sentence_transformers import SentenceTransformer

from rdes import RDESClassifier
from rdes.retrieval import bert, encoder
from rdes.retrieval.encoder import FEW_EXAMPLES, LARGE, PACKED, SMALL, Encoder, encoder_for

TEXTS = [*EXAMPLE.texts[:20], "", "  Ünïcode  CAFÉ 我的包裹 🙂", "[SEP] </s> <mask>", " ".join(EXAMPLE.texts[:90])]


@pytest.mark.parametrize("name", PACKED)
def test_embeddings_are_those_of_sentence_transformers(name, monkeypatch):
    expected = SentenceTransformer(name, device="cpu").encode(TEXTS, batch_size=4, normalize_embeddings=True)
    assert (Encoder(name).embed(TEXTS) * expected).sum(1).min() > 0.998
    monkeypatch.setattr(bert, "fast_float", lambda device: "float32")
    assert encoder._packed(name, {})(TEXTS) == pytest.approx(expected, abs=1e-4)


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


def test_a_pool_that_grows_keeps_its_encoder(monkeypatch, tmp_path):
    model = RDESClassifier(ScriptedLLM(majority), budget=0).fit(["my parcel is late", "refund me"], ["post", "money"])
    monkeypatch.setattr(encoder, "FEW_EXAMPLES", 1)
    model.add_examples(["I forgot my password"], ["login"]).save(tmp_path)
    model = RDESClassifier.load(tmp_path, llm=ScriptedLLM(majority))
    assert model.model_.index.index.config.encoder == LARGE
    assert model.predict(["cannot sign in", "the delivery never came"]).tolist() == ["login", "post"]
