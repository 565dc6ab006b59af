"""The trial that chooses how a family of baselines is prompted."""

import numpy as np
import pytest
import structured
from scripted import EXAMPLE, ScriptedLLM, majority, read_prompt

from rdes import RDESClassifier, RDESGenerator
from rdes.evaluation.run import run_model
from rdes.llm import Meter, Reply
from rdes.paper.fair_prompts import LABELLED_ROWS, choose_prompting
from rdes.paper.methods import METHODS

LABELS = sorted(set(EXAMPLE.labels))[:6]
ROWS = EXAMPLE.where(label in LABELS for label in EXAMPLE.labels)
POOL, TEST = (ROWS.where((row < 100) == side for row in range(len(ROWS))) for side in (True, False))
TRUTH = dict(zip(ROWS.texts, ROWS.labels, strict=True))


class Scorer(ScriptedLLM):
    """Gives the true label `insight` nats more, and the first label `bias` more. `chat` is its twin in a chat."""

    def __init__(self, insight, bias=0, chat=None):
        super().__init__(None)
        self.insight, self.bias, self.chat = insight, bias, chat

    def in_chat(self):
        return self.chat

    def reply(self, request):
        if not request.choices:
            return Reply("Hm.")
        true = TRUTH[read_prompt(request.text)[0]]
        scores = [self.insight * (label == true) + self.bias * (label == LABELS[0]) for label in request.choices]
        return Reply(request.choices[np.argmax(scores)], tuple(scores))


@pytest.fixture(scope="module")
def model():
    return RDESClassifier(Scorer(1), preset="paper", budget=0).fit(POOL.texts, POOL.labels).model_


def accuracy(method, model, llm, prompting=None):
    varied = METHODS[method].vary(model)
    varied, llm = prompting.apply(varied, llm) if prompting else (varied, llm)
    return run_model(method, varied, TEST, Meter(llm)).rows.correct.mean()


@pytest.mark.parametrize("method", ["zs", "kp", "cot", "sf", "fs", "fsc"])
def test_a_preference_for_one_label_is_taken_out_for_the_whole_family(model, method):
    llm = Scorer(insight=1, bias=3)
    prompting = choose_prompting(METHODS[METHODS[method].family].vary(model), Meter(llm), may_chat=True)
    assert str(prompting) == "debiased"
    assert accuracy(method, model, llm) < 0.3 and accuracy(method, model, llm, prompting) == 1


@pytest.mark.parametrize(
    ("plain", "may_chat", "chosen"), [(Scorer(0), True, "chat"), (Scorer(0), False, ""), (Scorer(1), True, "")]
)
def test_the_chat_is_used_only_where_it_is_allowed_and_better(model, plain, may_chat, chosen):
    plain.chat, meter = Scorer(1), Meter(plain)
    prompting = choose_prompting(METHODS["zs"].vary(model), meter, may_chat)
    assert str(prompting) == chosen and meter.usage.llm_calls == (
        4 * LABELLED_ROWS if may_chat else 2 * LABELLED_ROWS + 1
    )
    assert not chosen or accuracy("zs", model, plain, prompting) == 1


def test_an_llm_with_one_format_and_no_scores_costs_one_call(model):
    meter = Meter(ScriptedLLM(majority))
    assert str(choose_prompting(METHODS["zs"].vary(model), meter, may_chat=True)) == "" and meter.usage.llm_calls == 1


def test_the_trial_sees_only_the_pool_and_never_shows_a_row_to_itself(model):
    llm = Scorer(1)
    choose_prompting(METHODS["fs"].vary(model), Meter(llm), may_chat=True)
    texts = [read_prompt(request.text)[0] for request in llm.requests]
    assert set(texts) <= set(POOL.texts)
    assert all(request.text.count(text) == 1 for request, text in zip(llm.requests, texts, strict=True))


def test_a_format_whose_replies_are_invalid_loses_even_if_no_answer_is_right():
    silent = structured.WritingLLM(lambda *_: "")
    silent.in_chat = lambda: structured.WritingLLM(lambda *_: '{"wrong": 1}')
    generator = RDESGenerator(silent, budget=0, encoder=None).fit(structured.POOL.texts, structured.POOL.labels)
    assert choose_prompting(METHODS["zs"].vary(generator.model_), Meter(silent), may_chat=True).chat


def test_the_nearest_label_is_that_of_the_last_demonstration_of_top_k_and_takes_no_call(model):
    control, top_k = (
        run_model("", METHODS[name].vary(model), TEST, Meter(Scorer(1))) for name in ("nearest-label", "top-k")
    )
    assert control.rows.prediction.tolist() == [shown[-1] for shown in top_k.rows.demonstration_labels]
    assert control.usage.llm_calls == 0
