"""Several labels a text: the files, the estimator and the commands."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import MultiLabelBinarizer
from tagged import LABELS, NEW_TAGS, NEW_TEXTS, TAGS, TEXTS, ListingLLM

from rdes import RDESClassifier, RDESError, RDESMultiLabelClassifier
from rdes.cli import main
from rdes.estimators.presets import top_k
from rdes.examples import Pool
from rdes.io.label_sets import as_output, labels_in, split_cells
from rdes.io.labelled import read_examples
from rdes.kinds.multilabel import Multilabel
from rdes.llm import Reply
from rdes.settings import Settings

as_table = MultiLabelBinarizer().fit([LABELS]).transform
ROWS = {"one": ["a", "b c"], "two": ["a"], "three": [], "four": ["b c", "d"]}


def tagger(llm=None, **options):
    return RDESMultiLabelClassifier(llm or ListingLLM(), **{"encoder": None, "budget": 0, **options})


@pytest.fixture(scope="module")
def fitted():
    return tagger().fit(TEXTS, TAGS)


@pytest.mark.parametrize(
    "cell",
    [
        ", ".join,
        ",".join,
        "; ".join,
        "|".join,
        " | ".join,
        "\n".join,
        json.dumps,
        str,
        lambda own: str(np.array(own)),
        lambda own: str(set(own)),
        lambda own: "{" + ",".join(own) + "}",
        lambda own: "".join(f"{one};" for one in own),
    ],
)
def test_a_cell_is_read_however_it_was_written(cell, tmp_path):
    pd.DataFrame({"text": list(ROWS), "tags": list(map(cell, ROWS.values()))}).to_csv(tmp_path / "a.csv", index=False)
    assert list(map(labels_in, read_examples(tmp_path / "a.csv", task="multilabel").labels)) == list(ROWS.values())


def test_lists_and_one_row_a_label_give_the_same(tmp_path):
    frame = pd.DataFrame({"text": list(ROWS), "labels": list(ROWS.values())})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.explode("labels").to_excel(tmp_path / "a.xlsx", index=False)
    for file in tmp_path.iterdir():
        examples = read_examples(file, task="multilabel")
        assert dict(zip(examples.texts, map(labels_in, examples.labels), strict=True)) == ROWS


@pytest.mark.parametrize(
    ("cells", "known", "labels"),
    [
        (["Billing, refunds", "Login"], (), [["Billing, refunds"], ["Login"]]),
        (["Billing, refunds; Login", "Login"], (), [["Billing, refunds", "Login"], ["Login"]]),
        (["a; b", "b, a"], (), [["a", "b"], ["b", "a"]]),
        (["a, b", "a, c", "a; d"], (), [["a", "b"], ["a", "c"], ["a", "d"]]),
        (["A, b; A, c", "A, b; d", "A, c"], (), [["A, b", "A, c"], ["A, b", "d"], ["A, c"]]),
        (["[np.str_('a'), np.str_('b')]", "[np.int64(3)]"], (), [["a", "b"], ["3"]]),
        (["a, b"], ("a", "b"), [["a", "b"]]),
        (["a, b", "a"], ("a, b", "a"), [["a, b"], ["a"]]),
        (["[1 2]", "[3, 4]", "[]"], (), [["1", "2"], ["3", "4"], []]),
        (["[WIP] fix; docs", "[WIP]; [urgent]"], (), [["[WIP] fix", "docs"], ["[WIP]", "[urgent]"]]),
    ],
)
def test_a_mark_inside_a_name_does_not_split_it(cells, known, labels):
    assert split_cells(cells, known) == labels


def test_it_finds_the_labels_of_new_texts_and_says_how_likely_they_are(fitted):
    true, chances = as_table(NEW_TAGS), fitted.predict_proba(NEW_TEXTS)
    predicted = as_table(fitted.predict(NEW_TEXTS))
    assert f1_score(true, predicted, average="micro") > 0.55
    assert fitted.score(NEW_TEXTS, NEW_TAGS) == pytest.approx(f1_score(true, predicted, average="samples"))
    assert fitted.classes_.tolist() == LABELS and chances.mean() == pytest.approx(true.mean(), abs=0.1)
    assert true[chances > 0.8].mean() > 0.75 and true[chances < 0.1].mean() < 0.15
    answers = fitted.classify([NEW_TEXTS[0], ""])
    assert answers.confidence[0] == pytest.approx(chances[0][predicted[0] == 1].tolist())
    assert (answers.prediction[1], answers.status[1]) == ([], "error")


def test_every_form_of_the_labels_gives_the_same_model(fitted):
    rows = pd.DataFrame({"text": TEXTS, "label": TAGS}).explode("label")
    for texts, labels in [(TEXTS, map("|".join, TAGS)), (TEXTS, list(map(set, TAGS))), (rows.text, rows.label)]:
        assert tagger().fit(texts, labels).model_.pool == fitted.model_.pool


def test_demonstrations_cover_more_of_the_true_labels_than_the_nearest_do():
    model = tagger(k=2).fit(TEXTS, TAGS).model_

    def covered(own):
        prompts = own.prompts(own.look_up(NEW_TEXTS), None)
        return np.mean(
            [LABELS.index(tag) in one.labels for one, tags in zip(prompts, NEW_TAGS, strict=True) for tag in tags]
        )

    assert covered(model) > covered(top_k(model)) + 0.05


def test_a_good_llm_is_asked_where_it_could_matter_also_after_saving(fitted, tmp_path):
    tagger(budget=60).fit(TEXTS, TAGS).save(tmp_path / "model")
    model = RDESMultiLabelClassifier.load(tmp_path / "model", llm=ListingLLM())
    assert model.model_.training.usage.llm_calls == 60
    assert model.score(NEW_TEXTS, NEW_TAGS) > fitted.score(NEW_TEXTS, NEW_TAGS) + 0.1
    assert set(model.classify(TEXTS[:5]).status) == {"prior"}
    with pytest.raises(RDESError, match=r"Use RDESMultiLabelClassifier\.load"):
        RDESClassifier.load(tmp_path / "model")


@pytest.mark.parametrize("rule", [lambda text: ", ".join(LABELS[len(text) % 4 :: 4]), lambda _: "I cannot say."])
def test_a_useless_llm_is_dropped(rule, fitted):
    model = tagger(ListingLLM(rule), budget=100).fit(TEXTS, TAGS)
    assert model.predict(NEW_TEXTS).tolist() == fitted.predict(NEW_TEXTS).tolist()
    assert len(model.llm.requests) == model.model_.training.usage.llm_calls


@pytest.mark.parametrize(
    ("reply", "labels"),
    [
        (" card, new card", ["card", "new card"]),
        ("Labels: New Card.", ["new card"]),
        ("<think>card?</think>- C++\n- card", ["C++", "card"]),
        (" none", []),
        (" cardboard", None),
    ],
)
def test_a_reply_is_read_by_whole_names(reply, labels):
    kind = Multilabel(Pool.of(["a"], [as_output(["card", "new card", "C++"])], fold_case=True), Settings(), 4096)
    assert kind.read(kind.prompt("b", [0]), Reply(reply)).output == (None if labels is None else as_output(labels))


def test_labels_keep_their_type_and_corrections_take_effect():
    model = tagger().fit(["red apple", "green pear", "red pear"], [[10, 2], [3], [2, 3]])
    assert model.predict(["Red apple"]).tolist() == [[2, 10]] and model.classes_.tolist() == [2, 3, 10]
    assert model.add_examples(["red apple"], [["2", 7]]).predict(["red apple"]).tolist() == [[2, 7]]
    assert model.remove_examples(["red apple"]).classes_.tolist() == [2, 3]
    assert model.select("a pear")[0].demonstrations[0].label in ([3], [2, 3])


def test_a_threshold_decides_after_fitting_and_scikit_learn_can_validate(fitted):
    strict = RDESMultiLabelClassifier.from_model(fitted.model_, fitted.llm).set_params(threshold=0.9)
    assert (as_table(strict.predict(NEW_TEXTS)) == (fitted.predict_proba(NEW_TEXTS) >= 0.9)).all()
    assert cross_val_score(tagger(), TEXTS[:36], TAGS[:36], cv=2).mean() > 0.2


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.eye(3), "table of zeros and ones"),
        (pd.DataFrame(np.eye(3)), "table of zeros and ones"),
        ([["a"], ["b"]], "3 texts and 2 lists"),
        ([["a"], [["b"]], []], "flat list"),
        ([["a"], [1], []], "all strings, all integers"),
        ([["a"], [], []], "2 of 3 examples have no label"),
        ([[], [], []], "No example has a label"),
        ([["a", "b"]] * 3, "the same labels"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(RDESError, match=message):
        tagger().fit(["one", "two", "three"], labels)


@pytest.mark.parametrize("labels", [[["a", "b"], ["b", "c"]], [["a", "b"], ["c"]]])
def test_a_classifier_of_one_label_points_here(labels):
    with pytest.raises(RDESError, match="RDESMultiLabelClassifier"):
        RDESClassifier(budget=0, encoder=None).fit(["one", "two"], labels)


def test_the_commands_give_lists_and_the_f1_of_scikit_learn(fitted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": TEXTS, "tags": map(";".join, TAGS)}).to_csv("train.csv", index=False)
    pd.DataFrame({"text": NEW_TEXTS, "tags": NEW_TAGS}).to_json("test.jsonl", orient="records", lines=True)

    def rdes(command, code=0):
        assert main(command.split()) == code
        return capsys.readouterr()

    rdes("fit train.csv --out m --task multilabel --encoder none --budget 0")
    for name in ("out.jsonl", "out.parquet", "out.csv"):
        rdes(f"predict m test.jsonl --out {name}")
        read_back = read_examples(Path(name), label_column="prediction", task="multilabel").labels
        assert list(map(labels_in, read_back)) == fitted.predict(NEW_TEXTS).tolist()
    assert list(pd.read_parquet("out.parquet").prediction[0]) == pd.read_json("out.jsonl", lines=True).prediction[0]

    found, pair = json.loads(rdes("evaluate m test.jsonl --json").out), (NEW_TAGS, fitted.predict(NEW_TEXTS))
    for name, average in {"micro_f1": "micro", "macro_f1": "macro", "accuracy": "samples"}.items():
        assert found["methods"]["rdes"][name] == pytest.approx(f1_score(*map(as_table, pair), average=average))
    assert sorted(found["recall_by_label"]) == LABELS and 0 < found["methods"]["rdes"]["calibration_error"] < 0.3
    assert "Labels:" in rdes("select m parcel").out
    assert "--task multilabel" in rdes("fit train.csv --out n --label-column tags", code=1).err
    assert (
        "--out-of-scope is for the task classify"
        in rdes("fit train.csv --out n --task multilabel --out-of-scope x", 1).err
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [([[1, 0], [0, 1]], "zeros and ones"), (["[1. 0.]", "[0. 1.]"], "zeros and ones"), (["", ""], "no row with both")],
)
def test_a_file_without_names_of_labels_is_refused(cells, message, tmp_path):
    pd.DataFrame({"text": ["one", "two"], "labels": cells}).to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    with pytest.raises(RDESError, match=message):
        read_examples(tmp_path / "a.jsonl", task="multilabel")


def test_a_classifier_points_here_if_many_texts_have_several_labels():
    rows = pd.DataFrame({"text": TEXTS, "label": TAGS}).explode("label")
    assert "--task multilabel" in " ".join(RDESClassifier(budget=0, encoder=None).fit(rows.text, rows.label).notes_)


def test_a_frames_labels_never_become_text():
    frame = pd.DataFrame({"text": TEXTS, "labels": map("; ".join, TAGS)})
    with pytest.raises(RDESError, match='"labels" holds the answers'):
        tagger().fit(frame, TAGS)
    with pytest.raises(RDESError, match="table of zeros and ones"):
        tagger().fit(frame[["text"]].assign(title="Help"), pd.DataFrame(as_table(TAGS)))
