"""Fitting a generator and predicting with it, on each kind of back end."""

import json
from urllib.request import Request, urlopen

import numpy as np
import pytest
from fake_server import FakeServer, Raw
from scripted import SMALL_MODEL
from structured import POOL, TEST, only_shown_keys

from rdes import RDESGenerator
from rdes.rl.rewards import OutputReward

pytestmark = pytest.mark.filterwarnings("ignore:deprecated$")  # the client says so of the completions API

LIKELIHOOD = "The reward was the true output's likelihood."
METRIC = "The reward was the metric of what the LLM wrote."
BUDGET = 8
FEW = POOL.where(row < 30 and label.count(":") <= 3 for row, label in enumerate(POOL.labels))
"""Short examples, and too few for every prompt to show the keys that it needs."""
NEW = ["set a reminder in Paris", "order some flowers on Saturday"]


@pytest.fixture
def earned(monkeypatch):
    """What the LLM's reply earned in each episode, before the price of tokens."""
    monkeypatch.setattr("rdes.selectors.learned.FEWEST_EXAMPLES", 2)
    rewards, original = [], OutputReward._earned
    monkeypatch.setattr(OutputReward, "_earned", lambda *arguments: rewards.append(original(*arguments)) or rewards[-1])
    return rewards


def fitted(spec, **llm):
    llm |= {"spec": spec, "context_length": 512, "timeout": 600}
    options = {"k": 1, "budget": BUDGET, "encoder": None, "instruction": "Write the request as JSON."}
    return RDESGenerator(llm, **options, settings={"max_output_tokens": 32}).fit(FEW.texts, FEW.labels)


def check(model, earned, source):
    assert model.notes_[0] == source
    assert "policy" in model.notes_[1] and "was kept" in model.notes_[1]
    assert len(earned) == model.model_.training.usage.llm_calls == BUDGET
    assert np.isfinite(earned).all() and 0 <= min(earned) < max(earned) <= 1
    answers = model.generate(NEW)
    assert answers.status.tolist() == ["llm", "llm"]
    assert all("action" in json.loads(output) for output in answers.prediction)


def test_a_local_model_is_rewarded_by_likelihood(earned):
    check(fitted(SMALL_MODEL), earned, LIKELIHOOD)


def test_llama_server_is_rewarded_by_likelihood(llama_url, earned):
    check(fitted("openai:smol", base_url=llama_url), earned, LIKELIHOOD)


def test_a_real_model_behind_a_bare_chat_api_is_rewarded_by_the_metric(llama_url, earned):
    def pass_on(body):
        sent = json.dumps(body | {"model": "smol"}).encode()
        with urlopen(Request(f"{llama_url}/chat/completions", sent, {"Content-Type": "application/json"})) as response:
            return Raw(body=response.read().decode())

    with FakeServer(str, pass_on) as proxy:
        check(fitted("openai:fake", base_url=proxy.url), earned, METRIC)
    assert all("messages" in body and "stop" not in body for body in proxy.bodies)


@pytest.mark.parametrize("wrapping", ["{}", "```json\n{}\n```", "Here it is:\n\n```\n{}\n```\nAnything else?"])
def test_a_chat_model_may_indent_and_fence_an_output_of_one_line(wrapping, earned):
    def answer(body):
        shown = [turn["content"] for turn in body["messages"] if turn["role"] == "assistant"]
        written = json.dumps(json.loads(only_shown_keys(body["messages"][-1]["content"], shown)), indent=2)
        return wrapping.format(written)

    with FakeServer(str, answer) as server:
        options = {"base_url": server.url, "k": 1, "budget": 48, "encoder": None}
        model = RDESGenerator("openai:fake", **options).fit(POOL.texts[:40], POOL.labels[:40])
        answers = model.generate(TEST.texts[:10])
    assert model.notes_[0] == METRIC
    assert 0 <= min(earned) < max(earned) == 1
    for selection, output in zip(model.select(TEST.texts[:10]), answers.prediction, strict=True):
        wanted = only_shown_keys(selection.text, [one.output for one in selection.demonstrations])
        assert output == json.dumps(json.loads(wanted), indent=2)
