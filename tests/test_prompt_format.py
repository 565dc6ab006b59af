"""A chat model gets a real chat, and `fit` keeps the better of that and a plain prompt."""

from dataclasses import replace
from importlib import import_module

import pytest
from scripted import EXAMPLE, SMALL_MODEL, ScriptedLLM, knowing, useless

from rdes import RDESClassifier
from rdes.llm import CachedLLM, LLMSettings, complete
from rdes.llm.backends.hf import TransformersLLM

TEXTS, LABELS = EXAMPLE.texts[:150], EXAMPLE.labels[:150]
KNOWING = knowing(EXAMPLE.texts, EXAMPLE.labels)


class TwoFormats(ScriptedLLM):
    def __init__(self, rules, chat):
        super().__init__(rules[bool(chat)], scores=True)
        self.rules, self.identity = rules, {"prompt": "chat" if chat else "plain"}

    def in_chat(self):
        return TwoFormats(self.rules, True)


@pytest.fixture
def fit(monkeypatch):
    def with_rules(*rules, **llm):
        module = import_module("rdes.llm.connect")
        monkeypatch.setattr(module, "backend", lambda settings: TwoFormats(rules, settings.chat_template))
        return RDESClassifier({"spec": "hf:two", **llm}, encoder=None, budget=400, agent="q").fit(TEXTS, LABELS)

    return with_rules


def test_the_better_format_is_kept_saved_and_paid_for_from_the_budget(fit, tmp_path):
    model = fit(useless, KNOWING)
    model.save(tmp_path / "model")
    assert model.notes_[0].startswith("The prompt is a chat") and model.model_.decider.asks
    assert 48 < model.model_.training.usage.llm_calls <= 400
    assert model.connection().identity == RDESClassifier.load(tmp_path / "model").connection().identity
    assert model.connection().identity == {"prompt": "chat"}


def test_plain_wins_a_tie_and_a_users_choice_stands(fit):
    assert fit(KNOWING, KNOWING).llm_settings().chat_template is False
    assert fit(useless, KNOWING, chat_template=False).connection().identity == {"prompt": "plain"}


def first_request():
    model = RDESClassifier(budget=0, encoder=None, k=2).fit(["red wine", "blue cheese"], ["drink", "food"]).model_
    return model.kind.request(model.kind.prompt("wine", [1, 0]))


def test_a_chat_lists_the_labels_and_shows_demonstrations_as_turns():
    (role, system), *turns = first_request().messages
    assert role == "system" and system.endswith("\nLabels: drink, food\nReply with the label alone.")
    assert [content for _, content in turns] == ["blue cheese", "food", "red wine", "drink", "wine"]


def test_replies_that_were_paid_for_without_turns_still_answer():
    llm = ScriptedLLM(useless)
    for request in (replace(first_request(), messages=()), first_request()):
        complete(CachedLLM(llm), [request])
    assert len(llm.requests) == 1


def test_a_real_model_reads_both_formats_with_one_copy_of_its_weights_and_no_date():
    plain = TransformersLLM(LLMSettings(spec=SMALL_MODEL))
    chat = plain.in_chat()
    assert chat.in_chat() is None and chat.model is plain.model
    assert complete(plain, [first_request()])[0].logprobs != complete(chat, [first_request()])[0].logprobs
    chat.tokenizer.chat_template = "{{ strftime_now('%Y-%m-%d') }}{{ messages[-1].content }}"
    assert chat.tokenizer.decode(chat.context(first_request()).tokens) == "2025-01-01wine"
