"""The default preset and the estimator, with scripted LLMs."""

import enum
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scripted import EXAMPLE, ScriptedLLM, accuracy, knowing, majority, useless
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from rdes import RDESClassifier, RDESError
from rdes.io.splits import first_per_label
from rdes.llm import Reply

IN_POOL = first_per_label(EXAMPLE.labels, 10)
POOL, TEST = EXAMPLE.where(IN_POOL), EXAMPLE.where(~IN_POOL)
STRONG = knowing(EXAMPLE.texts, EXAMPLE.labels)
FRUIT = ["red apple", "green apple", "apple pie", "ripe banana", "banana split", "banana bread"], [*"aaabbb"]


def classifier(rule=majority, scores=False, **options):
    return RDESClassifier(ScriptedLLM(rule, scores), **{"encoder": None, "budget": 200, **options})


@pytest.fixture(scope="module")
def fitted():
    return classifier(STRONG, True, budget=800).fit(POOL.texts, POOL.labels)


@pytest.fixture(scope="module")
def without_llm():
    return classifier(budget=0).fit(POOL.texts, POOL.labels).score(TEST.texts, TEST.labels)


@pytest.mark.parametrize("agent", ["ppo", "q"])
@pytest.mark.parametrize("scores", [True, False])
def test_a_strong_llm_is_asked_and_beats_the_prior(scores, agent, without_llm):
    model = classifier(STRONG, scores, budget=1200, agent=agent).fit(POOL.texts, POOL.labels)
    answers = model.classify(TEST.texts)
    assert accuracy(answers.prediction, TEST.labels) > without_llm + 0.15
    assert (answers.status == "llm").mean() > 0.5
    assert model.model_.training.usage.llm_calls <= 1200


def test_policy_shows_more_labels_to_an_llm_that_picks_well(fitted):
    def labels_shown(model):
        return np.mean([len({shown.label for shown in one.demonstrations}) for one in model.select(TEST.texts)])

    assert labels_shown(fitted) > labels_shown(classifier(budget=0).fit(POOL.texts, POOL.labels)) + 1


@pytest.mark.parametrize("rule", [useless, lambda *_: "I cannot say."])
@pytest.mark.parametrize("scores", [True, False])
def test_a_useless_llm_does_no_harm_and_is_not_asked_again(rule, scores, without_llm):
    model = classifier(rule, scores, budget=1200).fit(POOL.texts, POOL.labels)
    spent = len(model.llm.requests)
    assert model.score(TEST.texts, TEST.labels) == without_llm
    assert len(model.llm.requests) == spent <= len(POOL)
    assert "will not be asked" in model.notes_[0]


def test_confidences_match_accuracy(fitted):
    answers = fitted.classify(TEST.texts)
    assert answers.confidence.mean() == pytest.approx(accuracy(answers.prediction, TEST.labels), abs=0.07)


def test_threshold_abstains_on_exactly_the_unsure(fitted):
    sure = pickle.loads(pickle.dumps(classifier().fit(POOL.texts, POOL.labels))).set_params(threshold=0.6)
    answers = sure.classify(TEST.texts)
    assert 0 < (answers.confidence < 0.6).mean() < 1
    assert (answers.status == "abstained").equals(answers.confidence < 0.6)
    assert answers.prediction.isna().equals(answers.confidence < 0.6)


def test_selecting_makes_no_call_and_shows_the_prompt_that_predict_sends(fitted):
    fitted.llm.requests.clear()
    selections = fitted.select(TEST.texts[:40])
    assert not fitted.llm.requests
    fitted.predict(TEST.texts[:40])
    assert fitted.llm.requests
    assert {request.text for request in fitted.llm.requests} <= {selection.prompt for selection in selections}
    for selection in selections:
        similarity = [shown.similarity for shown in selection.demonstrations]
        assert len({shown.text for shown in selection.demonstrations}) == len(similarity) > 1
        assert similarity == sorted(similarity)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_training_never_shows_an_input_or_its_duplicate_to_itself(preset):
    texts = POOL.texts + [f"{text.upper()}!!" for text in POOL.texts]
    model = classifier(STRONG, preset=preset).fit(texts, POOL.labels * 2)
    assert len(model.llm.requests) > 100
    for request in model.llm.requests:
        *shown, text = [line.lower().rstrip("!") for line in request.body.splitlines() if line.startswith("Text:")]
        assert text not in shown


@pytest.mark.parametrize(
    "labels",
    [
        [10, 10, 10, 9, 9, 9],
        np.array([2.5] * 3 + [10.0] * 3),
        [True] * 3 + [False] * 3,
        pd.Series(["NA"] * 3 + ["007"] * 3),
    ],
)
def test_labels_come_back_with_their_own_type_in_one_order(labels, tmp_path):
    classifier(budget=0).fit(pd.Series(FRUIT[0], index=range(6, 0, -1)), labels).save(tmp_path / "model")
    model = RDESClassifier.load(tmp_path / "model", llm=ScriptedLLM(majority))
    predictions, expected = model.predict(np.array(["apple", "banana"])), np.asarray(labels)[[0, -1]].tolist()
    assert [(label, type(label)) for label in predictions.tolist()] == [(label, type(label)) for label in expected]
    assert model.classes_.tolist() == sorted(expected)
    assert model.classes_[model.predict_proba(["apple", "banana"]).argmax(1)].tolist() == expected


def test_it_works_in_scikit_learn_pipelines():
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame[["message"]]), classifier(STRONG, budget=150))
    scores = cross_val_score(pipeline, pd.DataFrame({"message": EXAMPLE.texts}), EXAMPLE.labels, cv=2)
    assert min(scores) > 0.4  # chance is 1 in 24
    assert clone(classifier(k=3)).get_params()["k"] == 3
    with pytest.raises(NotFittedError):
        classifier().predict(["a"])


def test_fitting_again_replaces_the_pool_and_models_share_nothing():
    first, second = classifier().fit(POOL.texts, POOL.labels), classifier().fit(*FRUIT)
    assert {shown.label for shown in first.select("apple")[0].demonstrations} <= set(POOL.labels)
    assert first.fit(*FRUIT).select("refund") == second.select("refund")


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("each", [1, 2])
def test_a_tiny_pool_skips_training_and_says_so(each, preset):
    rows = [*range(each), *range(3, 3 + each)]
    model = classifier(preset=preset, k=9).fit(*([column[i] for i in rows] for column in FRUIT))
    assert not model.llm.requests
    assert "nearest examples serve" in model.notes_[0] and "calibration was skipped" in model.notes_[1]
    assert model.predict(["red apple", "ripe banana"]).tolist() == ["a", "b"]
    assert len(model.select("apple")[0].demonstrations) == 2 * each


@pytest.mark.parametrize("agent", ["ppo", "q"])
@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("budget", [0, 1, 7, 30, 90])
def test_no_budget_is_overrun(budget, preset, agent):
    model = classifier(STRONG, preset=preset, agent=agent, budget=budget).fit(POOL.texts[:100], POOL.labels[:100])
    assert len(model.llm.requests) == model.model_.training.usage.llm_calls <= budget
    assert model.score(POOL.texts[:100], POOL.labels[:100]) > 0.5


def test_rare_labels_survive_beside_a_huge_one():
    common = [f"{a} {b}" for a in POOL.texts[:20] for b in POOL.texts[20:40]]
    model = classifier().fit([*common, *FRUIT[0][:4]], ["shop"] * 400 + FRUIT[1][:4])
    assert model.predict(["apple juice", "a ripe banana", TEST.texts[0]]).tolist() == ["a", "b", "shop"]


def test_examples_come_and_go_without_training(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    model = RDESClassifier.load(tmp_path / "model", llm=ScriptedLLM(majority))
    model.add_examples(["zyxwv quokka sighting", "another quokka"], ["wildlife"] * 2)
    assert not model.llm.requests
    assert model.predict(["quokka"]).tolist() == ["wildlife"]
    assert model.model_.decider.combination == fitted.model_.decider.combination

    model.remove_examples(["zyxwv  quokka sighting"]).save(tmp_path / "model")
    for table in (tmp_path / "model").glob("*.parquet"):
        assert "zyxw" not in pd.read_parquet(table).to_csv()
    with pytest.raises(RDESError, match="not in the pool"):
        model.remove_examples(["another quokka", "never seen"])
    assert "wildlife" in model.classes_
    assert "wildlife" not in model.remove_examples(["another quokka"]).classes_


@pytest.mark.parametrize(("preset", "agent"), [("default", "ppo"), ("paper", "ppo"), ("paper", "q")])
def test_a_moved_model_predicts_and_selects_identically_in_a_new_process(preset, agent, tmp_path, monkeypatch):
    monkeypatch.setattr("rdes.selectors.learned.LearnedAsInPaper.LEAD_IN_ERRORS", -10)  # so that a policy is kept
    model = classifier(STRONG, True, preset=preset, agent=agent, budget=1200).fit(POOL.texts, POOL.labels)
    assert model.model_.selector.policy
    model.save(tmp_path / "first")
    folder = (tmp_path / "first").rename(tmp_path / "moved")
    script = f"""
import json, sys
sys.path[:0] = {sys.path!r}
from scripted import *
from rdes import RDESClassifier
model = RDESClassifier.load(sys.argv[1], llm=ScriptedLLM(knowing(EXAMPLE.texts, EXAMPLE.labels), True))
texts = EXAMPLE.texts[-30:]
print(json.dumps([model.predict_proba(texts).tolist(), [one.prompt for one in model.select(texts)]]))
"""
    output = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, check=True).stdout
    texts = EXAMPLE.texts[-30:]
    assert json.loads(output) == [model.predict_proba(texts).tolist(), [one.prompt for one in model.select(texts)]]
    assert {path.suffix for path in folder.iterdir()} == {".json", ".parquet", ".safetensors", ""}


def test_the_same_seed_gives_the_same_policy_and_another_seed_another(fitted):
    same, other = (clone(fitted).set_params(seed=seed).fit(POOL.texts, POOL.labels).model_ for seed in (0, 1))
    weights = fitted.model_.selector.policy.weights
    assert all(np.array_equal(same.selector.policy.weights[name], array) for name, array in weights.items())
    assert other.training.curve != same.training.curve


def test_saving_never_replaces_files_that_are_not_the_models(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    fitted.save(tmp_path / "model")
    (tmp_path / "model/notes.txt").write_text("mine")
    for target in ("model", "model/notes.txt", "."):
        with pytest.raises(RDESError, match="Choose another"):
            fitted.save(tmp_path / target)
    assert (tmp_path / "model/notes.txt").read_text() == "mine"


def test_a_damaged_or_newer_model_is_refused_by_name(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    for file in sorted((tmp_path / "model").glob("[!.]*")):
        whole = file.read_bytes()
        file.write_bytes(whole[: len(whole) // 2])
        with pytest.raises(RDESError, match="is damaged"):
            RDESClassifier.load(tmp_path / "model", llm=fitted.llm)
        file.write_bytes(whole)
    (tmp_path / "model/rdes-model.json").write_text('{"format": 99}')
    with pytest.raises(RDESError, match="newer RDES"):
        RDESClassifier.load(tmp_path / "model")
    (tmp_path / "model/rdes-model.json").write_text("{")
    fitted.save(tmp_path / "model")
    assert RDESClassifier.load(tmp_path / "model", llm=fitted.llm).notes_ == fitted.notes_


@pytest.mark.parametrize(("preset", "answered"), [("default", True), ("paper", False)])
@pytest.mark.parametrize(("reply", "status"), [(Reply("Hm."), "invalid"), (Reply(error="refused"), "error")])
def test_an_unusable_reply_is_marked_and_never_a_random_label(reply, status, preset, answered):
    model = classifier(preset=preset).fit(["red apple", "red cherry"], ["a", "b"])
    model.llm.reply = lambda request: reply
    answers = model.classify(["red", "", None])
    assert answers.status.tolist() == [status, "error", "error"]
    prior = model.classes_[model.model_.index.look_up(["red"]).log_prior.argmax()]
    assert answers.prediction.tolist() == [prior if answered else None, None, None]


@pytest.mark.parametrize(
    ("options", "texts", "labels", "message"),
    [
        ({}, ["a", "b"], ["x", "x"], "at least two"),
        ({}, [], [], "at least two"),
        ({}, ["a", "b"], ["x"], "2 texts and 1 labels"),
        ({}, "a text", ["x"], "must be a list"),
        ({}, ["a", 3], ["x", "y"], "Text 1 has the type int"),
        ({}, ["a", "b"], [1, "1"], "all strings"),
        ({}, ["a", "b"], ["x" * 2001, "y"], "A label has 2,001 characters"),
        ({"descriptions": ["a"]}, *FRUIT, "must be a mapping"),
        ({"instruction": "caf\udce9"}, *FRUIT, '"instruction"'),
        ({"settings": {"training": {"ppo": {"learning_rate": 1e30}}}}, *FRUIT, "learning_rate"),
        ({"k": 0}, *FRUIT, '"k"'),
        ({"settings": {"training": {"discuont": 0.5}}}, *FRUIT, "training.discuont"),
        ({"settings": {"training": 5}}, *FRUIT, "group of settings"),
        ({"instruction": "word " * 5000}, *FRUIT, "context"),
    ],
)
def test_bad_arguments_are_named_before_any_call(options, texts, labels, message):
    model = classifier(**options)
    with pytest.raises(RDESError, match=message):
        model.fit(texts, labels)
    assert not model.llm.requests


def test_a_much_repeated_template_neither_sways_the_prior_nor_stops_training():
    texts = [f"Your order {n} has been shipped" for n in range(300)] + FRUIT[0][:3]
    plain = classifier(budget=0).fit(POOL.texts, POOL.labels).model_
    model = classifier(STRONG).fit(POOL.texts + texts, POOL.labels + ["auto"] * len(texts))
    assert model.model_.index.weights == pytest.approx(plain.index.weights, abs=3)
    assert model.predict(["Your order 0 has been shipped"]).tolist() == ["auto"]
    assert model.model_.calibrated


def test_the_priors_confidence_on_new_texts_matches_its_accuracy():
    answers = classifier(budget=0).fit(POOL.texts, POOL.labels).classify(TEST.texts)
    assert answers.confidence.mean() == pytest.approx(accuracy(answers.prediction, TEST.labels), abs=0.06)


def test_a_useless_llm_is_dropped_on_nearly_every_small_pool():
    names, asked = sorted(set(POOL.labels)), 0
    for start in range(20):
        pool = POOL.where(first_per_label(POOL.labels, 5) & np.isin(POOL.labels, names[start : start + 5]))
        asked += classifier(useless, agent="q").fit(pool.texts, pool.labels).model_.decider.combination.gate > 0
    assert asked <= 2


def test_the_papers_policy_answers_as_many_rows_as_the_budget_pays_for():
    model = classifier(STRONG, preset="paper", budget=1200).fit(POOL.texts, POOL.labels)
    assert model.classify(TEST.texts[:100], model.meter(402)).status.tolist() == ["llm"] * 80 + ["over_budget"] * 20


def test_enum_labels_are_saved_as_their_values(tmp_path):
    team = enum.Enum("Team", {"A": "apples", "B": "bananas"}, type=str)
    classifier(budget=0).fit(FRUIT[0], [team.A] * 3 + [team.B] * 3).save(tmp_path)
    assert RDESClassifier.load(tmp_path, llm=ScriptedLLM(majority)).predict(["banana"])[0] == team.B


def test_another_llm_object_is_noticed_and_its_context_respected(fitted, tmp_path, caplog):
    other = ScriptedLLM(majority)
    other.identity, other.context_length = {"backend": "other"}, 256
    fitted.save(tmp_path)
    model = RDESClassifier.load(tmp_path, llm=other)
    assert model.select(TEST.texts[0])[0].dropped
    assert not model.current_model().calibrated
    assert caplog.text.count("not calibrated") == 1


def test_fitting_says_when_the_llm_never_had_a_choice():
    assert "raise k" in classifier(k=1).fit(POOL.texts, POOL.labels).notes_[0]


def test_one_part_of_a_schedule_can_be_set_and_validation_may_take_most_of_the_budget():
    training = {"diversity": {"high": 0.2}, "validation_share": 0.9, "checkpoints": 5}
    model = (
        classifier(STRONG, agent="q", budget=100, settings={"training": training}).fit(POOL.texts, POOL.labels).model_
    )
    assert model.training.curve[1]["lambda"] == 0.2
    assert model.training.usage.llm_calls <= 100


SCRIPTS = {
    "chinese": (
        ["我的包裹还没有到", "快递什么时候送到", "我想申请退款", "请把钱退给我"],
        ["包裹送到哪里了", "怎么退款"],
    ),
    "russian": (
        ["где моя посылка", "доставка задерживается", "верните деньги", "хочу возврат"],
        ["посылки нет", "возврат денег"],
    ),
    "hindi": (["मेरा पार्सल कहाँ है", "डिलीवरी में देरी", "पैसे वापस करो", "रिफंड चाहिए"], ["पार्सल नहीं आया", "मेरे पैसे वापस"]),
    "thai": (["พัสดุอยู่ที่ไหน", "จัดส่งล่าช้า", "ขอคืนเงิน", "ต้องการเงินคืน"], ["พัสดุยังไม่มา", "คืนเงินได้ไหม"]),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_other_scripts_work_with_default_settings(script):
    pool, new = SCRIPTS[script]
    model = RDESClassifier(ScriptedLLM(lambda text, shown, choices: shown[-1])).fit(pool, ["送", "送", "退", "退"])
    assert model.predict(new).tolist() == ["送", "退"]
    assert pool[0] in model.select(new)[0].prompt


def test_the_multilingual_encoder_matches_across_languages():
    model = classifier(encoder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", budget=0)
    model.fit(["where is my parcel", "give my money back"], [0, 1])
    assert model.predict(["где моя посылка", "我想申请退款"]).tolist() == [0, 1]
