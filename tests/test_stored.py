"""What users stored must open in every later release. The files under stored/ are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scripted import ScriptedLLM, majority
from structured import WritingLLM
from tagged import ListingLLM

from rdes import RDESClassifier, RDESGenerator, RDESMultiLabelClassifier
from rdes.llm import CachedLLM, ChoiceRequest, complete

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("format-1/default", 1e-3),
        ("format-1/paper-ppo", 1e-3),
        ("format-1/paper-q", 1e-3),
        ("format-2/tuned", 0.02),
        ("format-3/default", 1e-3),
        ("format-4/out-of-scope", 1e-3),
        ("format-4/documents", 0.05),
        ("format-4/multilabel", 1e-3),
        ("format-5/wide", 1e-3),
        ("format-5/unlabelled", 0.02),
    ],
)
def test_a_stored_model_answers_as_it_did(name, tolerance):
    """An encoder's rounding depends on the machine. Of the tuned weights, the fixture keeps only a few."""
    folder = STORED / name
    expected = json.loads(folder.with_name("expected.json").read_text())[folder.name]
    if folder.name == "multilabel":
        model = RDESMultiLabelClassifier.load(folder, llm=ListingLLM())
    else:
        model = RDESClassifier.load(folder, llm=ScriptedLLM(majority, scores=True))
    texts = expected["texts"]
    assert model.predict(texts).tolist() == expected["predictions"]
    assert model.predict_proba(texts) == pytest.approx(np.array(expected["probabilities"]), abs=tolerance)
    assert [[shown.text for shown in one.demonstrations] for one in model.select(texts)] == expected["demonstrations"]


def test_a_stored_generator_answers_as_it_did():
    expected = json.loads((STORED / "format-3/expected.json").read_text())["generator"]
    model = RDESGenerator.load(STORED / "format-3/generator", llm=WritingLLM())
    assert [selection.prompt for selection in model.select(expected["texts"])] == expected["prompts"]
    assert model.predict(expected["texts"]).tolist() == expected["predictions"]


@pytest.mark.parametrize(("version", "timed"), [("format-1", False), ("format-2", True), ("format-3", True)])
def test_a_stored_cache_still_answers(version, timed, tmp_path, monkeypatch):
    shutil.copy(STORED / version / "replies.sqlite", tmp_path)
    monkeypatch.setenv("RDES_CACHE_DIR", str(tmp_path))
    llm = ScriptedLLM(majority)
    (reply,) = complete(
        CachedLLM(llm), [ChoiceRequest("Classify.", "Text: a\nLabel: y\nText: b", "Label:", ("x", "y"))]
    )
    assert (reply.text, reply.logprobs) == ("y", (-4.0, -0.1))
    assert (reply.saved_seconds > 0) == timed
    assert not llm.requests
