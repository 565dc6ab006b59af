"""The label prior on known texts, corrections, rare labels and large pools."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from scripted import EXAMPLE

from rdes.classify import prior
from rdes.classify.building import build_label_index, rebuild_label_index
from rdes.classify.index import LabelCandidates
from rdes.classify.storage import load_label_index, save_label_index
from rdes.examples import Pool
from rdes.io.splits import first_per_label
from rdes.retrieval import vectors
from rdes.retrieval.candidates import NONE
from rdes.retrieval.vectors import Lexicon
from rdes.settings import Settings

FIRST = first_per_label(EXAMPLE.labels, 12)
OLD, NEW = EXAMPLE.where(FIRST), EXAMPLE.where(~FIRST)


def build(texts, labels):
    return build_label_index(Pool.of(texts, labels, fold_case=True), Settings(encoder=None))


def predict(index, texts):
    return np.array(index.labels)[index.look_up(texts).log_prior.argmax(1)]


@pytest.fixture(scope="module")
def index():
    return build(OLD.texts, OLD.labels)[0]


def test_a_slip_among_repeats_is_reported_and_neither_predicted_nor_shown():
    texts = ["status update please"] * 201 + ["where is my parcel", "status of my refund", "any update on my money"]
    index, _ = build(texts, ["delivery"] * 200 + ["refund", "delivery", "refund", "refund"])
    found = index.look_up(["Status update please"])
    assert np.exp(found.log_prior[0, 0]) > 0.99
    shown = [index.pool[row] for row in found.rows[0] if row != NONE]
    assert [example.output for example in shown if example.input == texts[0]] == ["delivery"]
    assert index.notes[0].startswith("1 text came with more than one label")


def test_a_pool_text_gets_its_label_however_unlikely_and_held_out_rows_do_not():
    shuffled = np.random.default_rng(0).permutation(OLD.labels).tolist()
    index, held_out = build(OLD.texts, shuffled)
    assert index.weights[3] >= 0
    assert predict(index, [text.upper() for text in OLD.texts]).tolist() == shuffled
    found = index.look_up([OLD.texts[0], NEW.texts[0]])
    assert found.known.tolist() == [True, False]
    assert np.exp(found.log_prior).sum(1) == pytest.approx(1)
    assert not held_out.inputs.known.any()
    assert (held_out.inputs.log_prior.argmax(1) == held_out.truth).mean() < 0.12


def test_a_correction_reaches_near_copies_and_costs_other_texts_nothing(index):
    texts, labels = OLD.texts[:20], OLD.labels[7:27]
    corrected, _ = rebuild_label_index(index, index.pool.corrected(texts, labels)[0])
    for copies in ([f"Hi, {text} Thanks" for text in texts], [text[:9] + text[10:] for text in texts]):
        assert predict(corrected, copies).tolist() == labels
    silent = replace(corrected, examples_vote=False)
    assert (predict(corrected, NEW.texts) == NEW.labels).sum() >= (predict(silent, NEW.texts) == NEW.labels).sum() - 1


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_rare_labels_are_found_beside_large_ones(rows):
    rng = np.random.default_rng(0)
    words = ["".join(letters) for letters in rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (300, 6))]

    def draw(labels):
        """Three of the label's own twelve words, and five of any."""
        picks = ([*(12 * label + rng.choice(12, 3, replace=False)), *rng.choice(300, 5)] for label in labels)
        return [" ".join(words[word] for word in own) for own in picks], np.array(list(map(str, labels)))

    texts, labels = draw([0, 1, 2] * 150 + [3, 4, 5, 6, 7] * rows)
    index, _ = build(texts, labels.tolist())
    (rare, rare_labels), (large, large_labels) = draw([3, 4, 5, 6, 7] * 40), draw([0, 1, 2] * 60)
    plain = replace(index, prior=replace(index.prior, allowance=0 * index.prior.allowance))
    assert (predict(index, rare) == rare_labels).mean() > (predict(plain, rare) == rare_labels).mean() + 0.1
    assert (predict(index, large) == large_labels).mean() > 0.97


def test_labels_that_a_number_decides_are_calibrated():
    codes = ["402", "503", "404"]
    index, held_out = build([f"{text} (error {code})" for code in codes for text in OLD.texts[:9]], sorted(codes * 9))
    assert index.calibrated
    assert np.bincount(held_out.truth).tolist() == [9, 9, 9]


def test_a_tiny_pool_that_grows_is_calibrated_and_its_notes_stay_true():
    tiny, held_out = build(OLD.texts[:2], ["a", "b"])
    assert (held_out, tiny.calibrated) == (None, False)
    assert "fewer than 3 distinct examples a label, calibration was skipped" in tiny.notes[0]
    grown, held_out = rebuild_label_index(tiny, tiny.pool.corrected(OLD.texts, OLD.labels)[0])
    assert (grown.calibrated, grown.notes, len(held_out)) == (True, (), len(OLD))
    twins, _ = build([f"{kind} {number}" for kind in ("order", "invoice") for number in range(9)], [*"a" * 9, *"b" * 9])
    assert "once near-duplicates count as one" in twins.notes[0]


def test_a_stored_index_takes_the_new_rules_only_when_its_pool_changes(tmp_path):
    save_label_index(load_label_index(Path(__file__).parent / "stored/format-1/default"), tmp_path)
    stored = load_label_index(tmp_path)
    assert not stored.look_up(stored.pool.inputs).known.any()
    assert rebuild_label_index(stored, stored.pool)[0].look_up(stored.pool.inputs).known.all()


def test_candidates_give_their_ranks_and_survive_slicing(index):
    found = index.look_up(NEW.texts[:4], index.index.vectors_of(NEW.texts[:4]))
    joined = LabelCandidates.concatenate([found[2:], found[:2]])
    assert np.array_equal(joined.log_prior, index.look_up(NEW.texts[:4]).log_prior[[2, 3, 0, 1]])
    assert (joined.group_rank[0, 13], joined.rank_in_group[0, 13]) == (2, 3)
    plain = index.index.look_up(NEW.texts[:4], places=5)[1:]
    by_similarity = index.ranked_by_similarity().look_up(NEW.texts[1:4])
    assert plain.groups is None
    assert np.array_equal(plain.rows, np.take_along_axis(by_similarity.rows, by_similarity.nearest(5), 1))


def test_many_labels_keep_a_bounded_number_of_weights_and_their_accuracy(index, monkeypatch, tmp_path):
    most = index.prior.svm_sparse.size // 8
    monkeypatch.setattr(prior, "MOST_TERM_WEIGHTS", most)
    save_label_index(build(OLD.texts, OLD.labels)[0], tmp_path)
    pruned = load_label_index(tmp_path)
    for table in (pruned.prior.svm_sparse, pruned.prior.centroids, pruned.prior.names):
        assert sp.issparse(table) and table.nnz <= most
    assert (predict(pruned, NEW.texts) == NEW.labels).mean() > (predict(index, NEW.texts) == NEW.labels).mean() - 0.03


def test_long_texts_take_no_more_memory_together_than_alone(index, monkeypatch):
    monkeypatch.setattr(vectors, "CHARACTERS_AT_ONCE", 1000)
    text, peaks = "where is my parcel " * 1000, []
    for count in (1, 8):
        tracemalloc.start()
        index.index.vectors_of([text] * count)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_of_a_huge_pool_a_sample_gives_the_terms_and_only_the_longest_texts_are_cut(monkeypatch):
    monkeypatch.setattr(vectors, "VOCABULARY_CHARACTERS", 3000)
    monkeypatch.setattr(vectors, "INDEXED_CHARACTERS", sum(map(len, OLD.texts)) + 1000)
    long = " ".join(NEW.texts)
    lexicon, rows = Lexicon.fit([*OLD.texts, long], ["word"])
    assert len(lexicon.terms["word"]) < len(Lexicon.fit(OLD.texts[::3], ["word"])[0].terms["word"]) * 1.1
    assert (rows != lexicon.transform([*OLD.texts, long[:1000]])).nnz == 0
