import numpy as np
import pytest
import scipy.sparse as sp
from scripted import EXAMPLE
from sklearn.preprocessing import normalize

from rdes.classify import prior
from rdes.classify.building import build_label_index
from rdes.classify.folds import stratified_folds
from rdes.classify.softmax import fit_weights
from rdes.examples import Pool
from rdes.io.splits import first_per_label
from rdes.retrieval import index as index_module
from rdes.retrieval.candidates import NONE
from rdes.retrieval.sketch import Sketch
from rdes.retrieval.vectors import Lexicon, Vectors
from rdes.settings import Settings

POOL = Pool.of(EXAMPLE.texts[:400], EXAMPLE.labels[:400], fold_case=True)


def test_folds_take_equally_from_every_label_and_spare_a_lone_example():
    texts = EXAMPLE.texts[:22]
    pool = Pool.of(texts, ["a", "b", "c"] * 7 + ["lone"], fold_case=True)
    folds = [fold.hidden for fold in stratified_folds(np.arange(22), pool.y, seed=0)]
    assert [np.bincount(pool.y[fold], minlength=4).tolist() for fold in folds] == [[2, 2, 2, 0]] * 2 + [
        [1, 1, 1, 0]
    ] * 3
    assert sorted(np.concatenate(folds)) == list(range(21))


def test_templated_copies_stay_in_one_fold_so_the_prior_does_not_look_perfect():
    copies = [
        (f"Ticket {n}: {text}", label) for n in (101, 202, 303) for text, label in zip(POOL.inputs, POOL.y, strict=True)
    ]
    pool = Pool.of([text for text, _ in copies], [str(label) for _, label in copies], fold_case=True)
    _, held_out = build_label_index(pool, Settings(encoder=None))
    assert (held_out.inputs.log_prior.argmax(1) == held_out.truth).mean() < 0.75


@pytest.mark.parametrize("k", [1, 3, 8])
def test_candidates_hold_the_true_nearest_neighbours_at_any_chunk_size(k, monkeypatch):
    index, _ = build_label_index(POOL, Settings(preset="paper", k=k))
    texts = EXAMPLE.texts[400:]
    monkeypatch.setattr(index_module, "SIMILARITIES_AT_ONCE", 7 * len(POOL))
    inputs = index.look_up(texts)
    everything = index.index.vectors.similarity_to(
        Vectors(index.index.lexicon.transform(texts), np.zeros((len(texts), 0)))
    )

    shown = np.take_along_axis(everything, inputs.demonstrations(inputs.nearest(k)), 1)
    assert shown == pytest.approx(np.sort(everything, axis=1)[:, -k:])
    assert (POOL.y[inputs.rows] == inputs.groups)[inputs.rows != NONE].all()


def test_weights_follow_much_data_and_stay_near_their_defaults_with_little():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4000, 5, 2))
    truth = (scores @ [2.0, -1.0] + rng.gumbel(size=(4000, 5))).argmax(1)
    centre, spread = np.zeros(2), np.full(2, 0.3)
    assert fit_weights(scores, truth, centre, spread)[0] == pytest.approx([2, -1], abs=0.15)
    assert np.abs(fit_weights(scores[:2], truth[:2], centre, spread)[0]).max() < 0.4


def test_the_lexicon_turns_its_own_texts_into_what_scikit_learn_made_of_them():
    texts = [*POOL.inputs[:50], "no no no NO", "我的包裹", "ﬁne café!"]
    lexicon, fitted = Lexicon.fit(texts, ["word", "char"])
    assert lexicon.transform(texts).toarray() == pytest.approx(fitted.toarray(), abs=1e-6)
    assert lexicon.transform(["", "ψψ"]).nnz == 0


def test_similarity_is_the_plain_product_of_the_vectors():
    _, sparse = Lexicon.fit(POOL.inputs, ["word", "char"])
    vectors = Vectors(sparse, np.zeros((len(POOL), 0), np.float32))
    assert vectors.similarity_to(vectors[:50]) == pytest.approx((sparse[:50] @ sparse.T).toarray(), abs=1e-5)


def test_an_svm_averaged_over_parts_of_the_pool_is_nearly_as_accurate(monkeypatch):
    known = first_per_label(EXAMPLE.labels, 10)
    old, new = EXAMPLE.where(known), EXAMPLE.where(~known)

    def svm_accuracy():
        index, _ = build_label_index(Pool.of(old.texts, old.labels, fold_case=True), Settings(encoder=None))
        scores = index.index.lexicon.transform(new.texts) @ index.prior.svm_sparse + index.prior.svm_bias
        return np.mean(np.array(index.pool.labels)[scores.argmax(1)] == new.labels)

    whole = svm_accuracy()
    monkeypatch.setattr(prior, "SVM_ROWS", 100)
    assert svm_accuracy() > 0.75 * whole > 0.15  # chance is 1 in 24


@pytest.mark.parametrize("labels", [2, 3, 10])
def test_centroids_discount_the_direction_in_which_a_labels_own_examples_differ(labels):
    rng = np.random.default_rng(0)
    centres, y = rng.normal(size=(labels, 64)), np.arange(400) % labels

    def vectors(dense):
        return Vectors(sp.csr_array((len(dense), 1)), normalize(dense))

    rows = vectors(centres[y] + rng.normal(size=(400, 64)) + 6 * rng.normal(size=(400, 1)))
    few = slice(5 * labels)
    plain = normalize(np.eye(labels)[y[few]].T @ rows.dense[few]).T
    adapted = prior._centroids(rows, y, np.arange(400)[few], vectors(centres))
    assert ((rows.dense @ adapted).argmax(1) == y).mean() > ((rows.dense @ plain).argmax(1) == y).mean() + 0.1


def test_a_large_pools_search_finds_the_same_closest_rows_with_their_exact_similarity():
    rng = np.random.default_rng(0)
    dense = normalize(rng.normal(size=(6020, 128)) / np.arange(3, 131)).astype(np.float32)
    terms = normalize(sp.random_array((6020, 300), density=0.03, format="csr", dtype=np.float32, rng=rng))
    pool, queries = Vectors(terms, dense)[20:], Vectors(terms, dense)[:20]
    exact, found = pool.similarity_to(queries), Sketch.of(pool).similarity_to(queries)
    assert np.sort(found)[:, -10:] == pytest.approx(np.sort(exact)[:, -10:], abs=1e-5)
    assert not np.allclose(found, exact, atol=1e-3)
