"""The settings `thinking` and `parameters`: what is sent, what a refusal does, and what they cost."""

import json
import re
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from rdes.cli.options import assignments
from rdes.errors import InputError, LLMError
from rdes.estimators.estimate import describe, most_thinking
from rdes.llm import CachedLLM, ChoiceRequest, LikelihoodRequest, LLMSettings, Usage, WriteRequest, complete
from rdes.llm.backends.thinking import switches
from rdes.llm.connect import backend
from rdes.llm.endpoint import key_variable
from tests.llm.fake_server import FakeServer, Raw, completion, error

pytestmark = pytest.mark.filterwarnings("ignore:deprecated$")  # the client says so of the completions API

ROOT = Path(__file__).parents[2]
PICK = ChoiceRequest("Classify.", "Text: hello", "Label:", ("card", "refund"))
WRITE = WriteRequest("Write.", "Text: hello", max_tokens=20, stop=("\n",))


def llm_at(server, **settings):
    return backend(LLMSettings(spec="openai:fake", base_url=server.url, retries=0, **settings))


def sent(request, owner="fake", **settings):
    with FakeServer(lambda _: "card", owner=owner) as server:
        complete(llm_at(server, **settings), [request])
    (body,) = server.bodies
    return body


@pytest.mark.parametrize(
    ("thinking", "for_label", "for_text"), [("auto", "none", None), ("off", "none", "none"), ("high", "high", "high")]
)
def test_thinking_is_off_for_labels_alone_unless_it_is_set(thinking, for_label, for_text):
    assert sent(PICK, thinking=thinking).get("reasoning_effort") == for_label
    assert sent(WRITE, thinking=thinking).get("reasoning_effort") == for_text


def test_a_level_gets_its_room_from_the_first_request():
    body = sent(WRITE, thinking="low", reasoning_tokens=1000)
    assert body["max_tokens"] == 1020 and "stop" not in body


@pytest.mark.parametrize(("status", "complaint"), [(400, "Bad reasoning_effort"), (500, "reasoning effort"), (400, "")])
@pytest.mark.parametrize(("allowed", "least"), [(("minimal", "low"), "minimal"), (("low",), "low"), ((), None)])
def test_a_label_gets_the_least_thinking_that_the_model_allows(allowed, least, status, complaint):
    def intercept(body):
        return None if body.get("reasoning_effort") in (None, *allowed) else error(status, complaint)

    with FakeServer(lambda _: "card", intercept) as server:
        llm = llm_at(server)
        assert complete(llm, [PICK])[0].text == "card"
        server.bodies.clear()
        complete(llm, [PICK])

    (body,) = server.bodies
    assert body.get("reasoning_effort") == least
    assert {"logprobs", "response_format", "temperature", "seed", "max_tokens"} <= set(body)


def test_an_unexplained_refusal_of_the_switch_and_another_parameter_is_survived():
    with FakeServer(lambda _: "card", lambda body: {"reasoning_effort", "seed"} & set(body) and error(400)) as server:
        assert complete(llm_at(server), [PICK])[0].text == "card"
    assert "logprobs" in server.bodies[-1]


def test_a_parameter_that_clashes_with_thinking_is_dropped_and_the_level_stays():
    refusal = error(400, "temperature is not supported with reasoning_effort")
    with FakeServer(lambda _: "card", lambda body: refusal if "temperature" in body else None) as server:
        assert complete(llm_at(server, thinking="low"), [PICK])[0].text == "card"
    assert all(body["reasoning_effort"] == "low" for body in server.bodies)


@pytest.mark.parametrize(("status", "names_it"), [(400, True), (400, False), (403, False)])
@pytest.mark.parametrize(
    ("settings", "refused", "message"),
    [
        ({"thinking": "off"}, ["reasoning_effort"], '"thinking: off" for'),
        ({"thinking": "max", "parameters": {"top_k": 1}}, ["reasoning_effort"], '"thinking: max" for'),
        ({"thinking": "max", "parameters": {"top_k": 1}}, ["top_k"], '"parameters" (top_k) for'),
        ({"thinking": "max", "parameters": {"top_k": 1}}, ["top_k", "reasoning_effort"], '"thinking: max" and'),
        ({"parameters": {"temperature": 2}}, ["temperature"], '"parameters" (temperature) for'),
    ],
)
def test_a_refused_setting_of_the_users_stops_the_run(settings, refused, message, status, names_it):
    def intercept(body):
        is_refused = any(name in body and body[name] != 0 for name in refused)
        return error(status, f"Unsupported: {refused[0]}" if names_it else "No") if is_refused else None

    with FakeServer(lambda _: "card", intercept) as server, pytest.raises(LLMError) as failure:
        complete(llm_at(server, **settings), [PICK])
    assert f"refuses {message}" in str(failure.value)


def test_a_server_that_refuses_everything_is_not_blamed_on_the_settings():
    with FakeServer(lambda _: error(400)) as server, pytest.raises(LLMError, match="even the simplest"):
        complete(llm_at(server, thinking="off", parameters={"top_k": 1}), [PICK])


def test_a_model_that_ignores_off_is_reported_once(caplog):
    with FakeServer(lambda _: completion("card", reasoning_content="Well")) as server:
        complete(llm_at(server, thinking="off", concurrency=1), [PICK, replace(PICK, seed=1)])
    assert caplog.text.count("seems to think") == 1


@pytest.mark.parametrize("owner", ["vllm", "llamacpp"])
def test_a_local_server_gets_the_switch_for_its_template_and_only_in_a_chat(owner):
    assert not {"reasoning_effort", "chat_template_kwargs"} & set(sent(PICK, owner, thinking="off"))
    assert sent(PICK, owner, chat_template=True)["chat_template_kwargs"] == {"enable_thinking": False}
    assert sent(PICK, owner, thinking="low")["chat_template_kwargs"]["enable_thinking"] is True
    with pytest.raises(LLMError, match="chat_template"):
        sent(PICK, owner, thinking="low", chat_template=False)


def test_anthropic_and_deepseek_get_their_own_words():
    def first(host, thinking):
        return switches(LLMSettings(spec="openai:a", base_url=f"https://{host}/v1", thinking=thinking), "")[0]

    assert first("api.anthropic.com", "auto") == first("api.deepseek.com", "off") == {"thinking": {"type": "disabled"}}
    assert first("api.deepseek.com", "max") == {"reasoning_effort": "max", "thinking": {"type": "enabled"}}
    with pytest.raises(LLMError, match="ignores a level"):
        first("api.anthropic.com", "low")


def test_parameters_are_added_merged_and_taken_out():
    parameters = {"top_k": 5, "temperature": 0.5, "seed": None, "chat_template_kwargs": {"style": "terse"}}
    body = sent(PICK, "vllm", chat_template=True, parameters=parameters)

    assert (body["top_k"], body["temperature"], "seed" in body) == (5, 0.5, False)
    assert body["chat_template_kwargs"] == {"enable_thinking": False, "style": "terse"}
    assert {"top_k", "structured_outputs"} <= set(sent(PICK, "vllm", parameters=parameters))


@pytest.mark.parametrize(
    "parameters", [{"reasoning_effort": None}, {"extra_body": {"google": {"thinking_config": {}}}}]
)
def test_parameters_about_thinking_replace_the_automatic_switch(parameters):
    body = sent(PICK, parameters=parameters)
    assert "reasoning_effort" not in body and body.get("extra_body") == parameters.get("extra_body")


def test_parameters_go_with_a_likelihood_and_cannot_spoil_it():
    def echo(body):
        return Raw(body=json.dumps({"choices": [{"logprobs": {"token_logprobs": [-1.0] * len(body["prompt"])}}]}))

    with FakeServer(str, echo, owner="vllm") as server:
        server.routes["/tokenize"] = lambda body: {"tokens": list(body["prompt"].encode())}
        llm = llm_at(server, parameters={"priority": 1, "max_tokens": 99})
        assert complete(llm, [LikelihoodRequest("Write.", "hello", output="ab")])[0].logprobs == (-2,)
    assert (server.bodies[-1]["priority"], server.bodies[-1]["max_tokens"]) == (1, 0)


def test_only_settings_that_differ_from_the_defaults_count_in_the_cache_key(tmp_path, monkeypatch):
    monkeypatch.setenv("RDES_CACHE_DIR", str(tmp_path))
    with FakeServer(lambda _: "card") as server:

        def is_asked(**settings):
            server.bodies.clear()
            complete(CachedLLM(llm_at(server, **settings)), [PICK])
            return bool(server.bodies)

        before = {"backend": "openai", "endpoint": server.url, "model": "fake", "prompt": "plain"}
        assert llm_at(server).identity == before
        assert is_asked() and is_asked(thinking="off") and is_asked(thinking="low")
        assert is_asked(parameters={"a": 1, "b": 2}) and is_asked(parameters={"a": 1, "b": 3})
        assert not is_asked(parameters={"b": 2, "a": 1})


def test_both_settings_can_be_given_on_the_command_line_and_saved():
    given = ["llm.spec=openai:a", "llm.thinking=off", "llm.parameters.logit_bias={7: -100}"]
    settings = LLMSettings.parse(assignments(Namespace(set=given, llm=None, base_url=None))["llm"])

    assert (settings.thinking, settings.parameters) == ("off", {"logit_bias": {"7": -100}})
    assert LLMSettings.parse(json.loads(json.dumps(settings.model_dump()))) == settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"parameters": {name: "x"}}, "itself") for name in ("model", "Messages", "prompt", "stream", "api_base")),
        ({"parameters": {"extra_body": {"model": "x"}}}, "itself"),
        ({"parameters": {"api_key": "sk-1"}}, "environment"),
        ({"parameters": {"tools": [{"headers": {"Authorization": "sk-1"}}]}}, "environment"),
        ({"parameters": {"top_p": float("nan")}}, "JSON"),
        ({"thinking": True}, "'low'"),
        ({"thinking": "low", "parameters": {"reasoning_effort": "high"}}, "Keep one"),
        ({"spec": "hf:a", "thinking": "low"}, "for openai:"),
        ({"spec": "vllm:a", "parameters": {"top_k": 1}}, "for openai:"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(settings, message):
    with pytest.raises(InputError, match=message) as failure:
        LLMSettings.parse({"spec": "openai:a"} | settings)
    assert "sk-1" not in str(failure.value)


def test_ordinary_names_are_not_taken_for_keys():
    assert LLMSettings(spec="openai:a", parameters={"prompt_cache_key": "a", "max_tokens": 1, "eos_token": "b"})


@pytest.mark.parametrize(
    ("settings", "tokens"),
    [
        ({"reasoning_tokens": 1000}, 10_000),
        ({"context_length": 500}, 1800),
        ({"parameters": {"max_completion_tokens": 100}}, 800),
        ({"thinking": "off"}, 0),
        ({"spec": "hf:a"}, 0),
    ],
)
def test_an_estimate_allows_thinking_the_room_that_it_gets(settings, tokens):
    llm = LLMSettings.parse({"spec": "openai:a"} | settings)
    assert most_thinking(Usage(10, 3000, 200), llm).completion_tokens == tokens
    assert ("think" in describe(Usage(10, 3000, 200), llm, None)) == bool(tokens)


def test_the_manual_shows_a_real_estimate_valid_settings_and_the_right_keys(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    page = (ROOT / "docs/providers.md").read_text(encoding="utf-8")
    llm = LLMSettings(spec="openai:a", thinking="low", reasoning_tokens=1000, input_price=0.1, output_price=0.5)
    assert describe(Usage(1000, 300_000, 20_000), llm, None) in page

    ready, with_parameters = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    examples = (ROOT / "params.yaml").read_text(encoding="utf-8").split("\nllms:\n")[1].split("\n\n")[0]
    examples = re.sub(r"^  # (?=[\w-]+:|  )", "  ", examples, flags=re.MULTILINE)
    assert LLMSettings.parse(yaml.safe_load(with_parameters)).parameters
    for text in (ready, examples):
        for settings in map(LLMSettings.parse, yaml.safe_load(text).values()):
            if settings.remote and settings.url.startswith("https"):
                assert f"key in {key_variable(settings.url)}" in text
