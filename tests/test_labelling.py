"""From label names and unlabelled texts, through suggested labels, to an audit."""

import io
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scripted import ScriptedLLM, majority
from tagged import TOPICS, chats

from rdes import RDESClassifier, RDESError, RDESGenerator
from rdes.classify import guessing
from rdes.classify.suggest import most_telling
from rdes.cli import main
from rdes.retrieval.vectors import Lexicon, Vectors

LABELS = TOPICS[:6]
FEW, HEAP, TEST = chats(LABELS, 4, 0), chats(LABELS, 60, 1), chats(LABELS, 60, 2)
NAMES = {"late_parcel": "", "refund": "money back", "password": None}
MANUAL = (Path(__file__).parents[1] / "docs/labelling.md").read_text()


def classifier(**options):
    return RDESClassifier(ScriptedLLM(majority), budget=0, encoder=None, **options)


def test_names_alone_make_a_classifier_and_examples_replace_them():
    model = classifier(descriptions=NAMES).fit()
    assert model.predict(["my parcel is late", "I want my money", "new password"]).tolist() == list(NAMES)
    model.add_examples(["reimburse me"], ["refund"])
    assert model.model_.pool.stand_ins == ["late_parcel", "password"]
    assert "no example: late_parcel, password" in " ".join(model.notes_)
    assert model.remove_examples(["reimburse me"]).predict(["money back"]).tolist() == ["refund"]


def test_names_that_are_alike_do_not_make_their_texts_out_of_scope():
    names = dict.fromkeys(["card payment lost", "card payment late", "card payment wrong"], "")
    model = classifier(descriptions=names, out_of_scope="other").fit()
    assert model.predict(["it is late", "zzz"]).tolist() == ["card payment late", "other"]


def test_a_described_label_takes_the_type_of_the_others():
    model = classifier(descriptions={"3": "green tea"}).fit(["red wine", "blue cheese"], [1, 2])
    assert model.classes_.tolist() == [1, 2, 3] and model.predict(["tea"]).tolist() == [3]


@pytest.mark.parametrize(
    ("descriptions", "message"),
    [({"Topic_A": "x"}, "Spell them alike"), ({"a_b": "", "a/b": ""}, "words of its own"), ({" ": "x"}, "no label")],
)
def test_descriptions_that_would_make_a_wrong_label_are_refused(descriptions, message):
    with pytest.raises(RDESError, match=message):
        classifier(descriptions=descriptions).fit(FEW.texts, FEW.labels)


def blobs(labels, rng):
    """Embeddings around a centre for each label."""
    dense = np.random.default_rng(0).normal(size=(12, 16))[labels] + rng.normal(size=(len(labels), 16))
    dense = (dense / np.linalg.norm(dense, axis=1, keepdims=True)).astype(np.float32)
    return Vectors(Lexicon.fit(["a"], ["word"])[0].transform([""] * len(labels)), dense)


@pytest.mark.parametrize(
    "heap", [np.arange(600) % 8, np.repeat(range(8), [200, 150, 100, 50, 40, 30, 20, 10]), np.arange(600) % 10]
)
def test_unlabelled_texts_help_also_when_they_are_skewed_or_fit_no_label(heap):
    y, truth, gains = np.arange(8), heap[heap < 8], []
    for rng in map(np.random.default_rng, range(5)):
        names, examples, queries = blobs(y, rng), blobs(y, rng), blobs(truth, rng)
        by_centroid, by_votes = guessing.Graph(names, examples, y, blobs(heap, rng), 0).guesses(y).scores(queries)
        without = (queries.dense @ (names.dense + examples.dense).T).argmax(1)
        gains.append(((2 * by_centroid + by_votes).argmax(1) == truth).mean() - (without == truth).mean())
    assert np.mean(gains) > 0.05


def test_a_hidden_rows_label_reaches_no_guess():
    rng, y = np.random.default_rng(1), np.repeat(range(4), 3)
    names, examples, heap = blobs(np.arange(4), rng), blobs(y, rng), blobs(np.arange(80) % 4, rng)
    shown, relabelled = np.arange(1, len(y)), np.r_[3, y[1:]]
    first, second = (
        guessing.Graph(names, examples, own, heap, 0).guesses(shown).scores(heap) for own in (y, relabelled)
    )
    assert np.array_equal(first, second)


def test_unlabelled_texts_are_never_examples_and_can_be_forgotten(tmp_path):
    model = classifier().fit(FEW.texts, FEW.labels, unlabelled=[*HEAP.texts, *FEW.texts, "", None, "Zoë's secret"])
    index = model.model_.index
    assert len(index.pool) == len(index.record.right) == len(FEW) and len(index.unlabelled) == len(HEAP) + 1
    model.remove_examples(["zoë's secret!"]).add_examples(HEAP.texts[:1], HEAP.labels[:1]).save(tmp_path / "model")
    assert pd.read_parquet(tmp_path / "model/unlabelled.parquet").text.tolist() == HEAP.texts[1:]
    loaded = RDESClassifier.load(tmp_path / "model", llm=model.llm)
    assert np.array_equal(loaded.predict_proba(TEST.texts), model.predict_proba(TEST.texts))


@pytest.mark.parametrize("heap", [["x"], ["zzz", "yyy"], [FEW.texts[0]], []])
def test_a_few_unknown_texts_do_no_harm(heap):
    probabilities = classifier().fit(FEW.texts, FEW.labels, unlabelled=heap).predict_proba([*FEW.texts, "qqq"])
    assert np.isfinite(probabilities).all() and probabilities[:-1].argmax(1).tolist() == list(range(6)) * 4


def test_suggestions_are_new_distinct_and_unsure():
    model, texts = classifier().fit(FEW.texts, FEW.labels), ["", *FEW.texts, *HEAP.texts, *HEAP.texts]
    chosen = model.suggest(texts, 12)
    assert chosen.text.tolist() == [texts[row] for row in chosen.index]
    assert len(set(chosen.text) - set(FEW.texts)) == 12
    assert chosen.guess.tolist() == model.predict(chosen.text).tolist()
    assert chosen.confidence.mean() < model.classify(HEAP.texts).confidence.mean() - 0.1
    assert len(model.suggest(texts, 10_000)) == len(HEAP) and model.suggest(FEW.texts).empty


def test_texts_that_are_unsure_for_one_reason_get_one_suggestion():
    _, terms = Lexicon.fit(["card fee why", "card fee why so", "why card fee", "lost parcel"], ["word"])
    chosen = most_telling(Vectors(terms, np.zeros((4, 0))), np.array([0, 0, 0, 0.1]), 2)
    assert chosen[0] < 3 and chosen[1] == 3


def test_the_audit_finds_swapped_labels_and_labels_that_mean_the_same():
    labels = [f"{label}_too" if label == "topic_a" and row % 12 else label for row, label in enumerate(HEAP.labels)]
    swapped = range(2, 60, 6)
    labels = ["topic_f" if row in swapped else label for row, label in enumerate(labels)]
    audit = classifier().fit([*HEAP.texts, "the only one"], [*labels, "alone"]).audit()
    others = audit.suspects[~audit.suspects.label.str.startswith("topic_a")]
    assert len(set(others.text[:20]) & {HEAP.texts[row] for row in swapped}) >= 8
    assert audit.confusions.iloc[0].tolist()[:2] == ["topic_a", "topic_a_too"] and audit.checked == len(HEAP)


@pytest.fixture
def rdes(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("labels.csv").write_text("label,description\n-late,\nrefund,money back\n")
    messages = ["my parcel is late", "=money back now", "- late again", "refund please"]
    pd.DataFrame({"id": ["001", "002", "003", "004"], "Subject": messages}).to_csv("inbox.csv", index=False)

    def run(command, code=0):
        quick = ["--encoder", "none", "--budget", "0"] if command.startswith("fit") else []
        columns = ["--text-column", "Subject"] if "--unlabelled" in command else []
        assert main([*shlex.split(command), *quick, *columns]) == code
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_a_sheet_comes_back_as_it_was_written(rdes, suffix):
    rdes("fit --descriptions labels.csv --unlabelled inbox.csv --out model")
    rdes(f"suggest model inbox.csv --out sheet.{suffix}")
    assert "may hold your corrections" in rdes(f"suggest model inbox.csv --out sheet.{suffix}", code=1).err
    assert "4 examples, 4 of them new" in rdes(f"add model sheet.{suffix}").err
    pool = RDESClassifier.load("model").model_.pool
    assert set(pool.inputs) == set(pd.read_csv("inbox.csv").Subject) and pool.labels == ["-late", "refund"]
    assert rdes("suggest model inbox.csv").out == "id,Subject,label,guess,confidence,alternative\n"


def test_a_corrected_audit_replaces_labels_and_a_slip_is_named(rdes):
    labels = ["topic_b", *HEAP.labels[1:]]
    pd.DataFrame({"Note": HEAP.texts, "Team": labels}).to_csv("train.csv", index=False)
    rdes("fit train.csv --out model --text-column Note --label-column Team")
    sheet = pd.read_csv(io.StringIO(rdes("audit model").out)).set_index("Note")
    assert sheet.alternative[HEAP.texts[0]] == "topic_a"
    sheet.loc[HEAP.texts[0], "Team"] = "topic_aa"
    sheet.to_csv("sheet.csv")
    assert "New labels: topic_aa." in rdes("add model sheet.csv").err
    assert RDESClassifier.load("model").predict(HEAP.texts[:1]).tolist() == ["topic_aa"]


def test_fitting_again_keeps_what_was_added(rdes):
    Path("labels.txt").write_text("true\n01\n")
    Path("new.csv").write_text("text,label\nyes it is,TRUE\nthe first,1\ntrue,1\n")
    rdes("fit --descriptions labels.txt --unlabelled inbox.csv --out model")
    rdes("add model new.csv --text-column text")
    for _ in range(2):
        assert "3 added examples that this fit would lose" in rdes("fit --descriptions labels.txt --out model", 1).err
        rdes("fit model --out model")
    model = RDESClassifier.load("model")
    assert dict(model.examples_.to_numpy()) == {"yes it is": "true", "the first": "01", "true": "01"}
    assert len(model.model_.index.unlabelled) == 4


def test_a_tables_own_labels_stay_and_a_sheet_is_for_its_workbook(rdes):
    with pd.ExcelWriter("book.xlsx") as book:
        for name in ("old", "new"):
            pd.DataFrame({"Subject": ["late", "money"], "Category": ["refund", None]}).to_excel(book, sheet_name=name)
    rdes("fit --descriptions labels.csv --unlabelled book.xlsx --sheet new --out model")
    Path("own.csv").write_text("Subject,Category\nvery late,refund\nmy money,\n")
    sheet = pd.read_csv(io.StringIO(rdes("suggest model own.csv").out))
    assert sheet.Category.tolist() == ["refund", "refund"] and "label" not in sheet


def test_an_example_may_read_like_another_labels_name():
    model = classifier(descriptions=pd.Series(NAMES).fillna("")).fit().add_examples(["Password"], ["refund"])
    assert model.predict(["password"]).tolist() == ["refund"] and len(model.classes_) == 3


def test_add_loses_no_change_that_another_command_made(rdes, monkeypatch):
    rdes("fit --descriptions labels.csv --out model")
    Path("new.csv").write_text("text,label\nslow post,-late\n")
    other = RDESClassifier.load("model").add_examples(["pay me"], ["refund"])
    monkeypatch.setattr(RDESClassifier, "add_examples", lambda *_: other.save("model"))
    assert "Another command changed" in rdes("add model new.csv", code=1).err
    assert "pay me" in RDESClassifier.load("model").model_.pool.inputs


def test_a_generator_takes_examples_and_makes_no_suggestions(rdes):
    RDESGenerator(budget=0, encoder=None).fit(["call Sam"], ["call(Sam)"]).save("model")
    Path("new.csv").write_text("input,output\nplus,'+'\n")
    assert "2 examples, 1 of them new" in rdes("add model new.csv").err
    assert "'+'" in RDESGenerator.load("model").model_.pool.outputs
    assert "is for the task classify" in rdes("suggest model inbox.csv", code=1).err
    assert "learns from examples alone" in rdes("fit --descriptions labels.csv --task multilabel --out m", code=1).err


def test_the_manuals_commands_run(rdes):
    commands = re.findall(r"^rdes (.*?)(?: +#.*)?$", MANUAL, re.M)
    assert [command.split()[0] for command in commands] == ["fit", "suggest", "add", "audit", "add", "fit"]
    for command in commands[:-2] + commands[-1:]:
        rdes(command)


def test_the_tutorial_goes_round_the_loop_with_the_real_encoders(capsys, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1])
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.S)), {})
    printed, shown = capsys.readouterr().out, "".join(re.findall(r"```text\n(.*?)```", MANUAL, re.S))
    first, second = map(float, re.findall(r"^accuracy (\S+)", printed, re.M))
    assert [first, second] == pytest.approx(list(map(float, re.findall(r"^accuracy (\S+)", shown, re.M))), abs=0.08)
    assert second > first and printed.splitlines()[-1] == shown.splitlines()[-1]
