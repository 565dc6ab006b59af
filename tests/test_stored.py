"""What users stored must open in every later release. The files under stored/ are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scripted import ScriptedLLM, majority

from rdes import RDESClassifier
from rdes.llm import CachedLLM, Request, complete

STORED = Path(__file__).parent / "stored/format-1"


@pytest.mark.parametrize("name", ["default", "paper-ppo", "paper-q"])
def test_a_model_of_format_1_answers_as_it_did(name):
    expected = json.loads((STORED / "expected.json").read_text())[name]
    model, texts = RDESClassifier.load(STORED / name, llm=ScriptedLLM(majority, scores=True)), expected["texts"]
    assert model.predict(texts).tolist() == expected["predictions"]
    assert model.predict_proba(texts) == pytest.approx(np.array(expected["probabilities"]), abs=1e-3)
    assert [[shown.text for shown in one.demonstrations] for one in model.select(texts)] == expected["demonstrations"]


def test_a_cache_of_format_1_still_answers(tmp_path, monkeypatch):
    shutil.copy(STORED / "replies.sqlite", tmp_path)
    monkeypatch.setenv("RDES_CACHE_DIR", str(tmp_path))
    llm = ScriptedLLM(majority)
    (reply,) = complete(CachedLLM(llm), [Request("Classify.", "Text: a\nLabel: y\nText: b", "Label:", ("x", "y"))])
    assert (reply.text, reply.logprobs) == ("y", (-4.0, -0.1))
    assert not llm.requests
