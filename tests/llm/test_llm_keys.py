"""A key goes to the server that the user's environment binds it to, and nowhere else."""

import json
import pickle
import traceback

import pytest

from rdes import RDESClassifier
from rdes.errors import InputError, LLMError
from rdes.llm import LLMSettings, WriteRequest, complete, connect
from rdes.llm.cache import cache_path
from rdes.llm.endpoint import key_variable
from tests.llm.fake_server import FakeServer

HELLO = [WriteRequest("Greet.", "hello")]


@pytest.fixture(autouse=True)
def openai_account(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, f"private-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private-gateway")


def served_by(server):
    return LLMSettings(spec="openai:fake", base_url=server.url)


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("https://api.openai.com/v1", "OPENAI_API_KEY"),
        ("https://API.openai.com:443/v1/", "OPENAI_API_KEY"),
        ("http://api.openai.com/v1", "RDES_KEY_API_OPENAI_COM_HTTP_80"),
        ("https://api.openai.com.example/v1", "RDES_KEY_API_OPENAI_COM_EXAMPLE"),
        ("https://api.deepseek.com/v1", "RDES_KEY_API_DEEPSEEK_COM"),
        ("https://api-deepseek.com/v1", "RDES_KEY_API__DEEPSEEK_COM"),
        ("http://localhost:8080/v1", "RDES_KEY_LOCALHOST_HTTP_8080"),
    ],
)
def test_each_server_has_a_variable_of_its_own(url, variable):
    assert key_variable(url) == variable


def test_a_key_set_for_another_provider_does_not_go_to_openai(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://llm.example/v1")

    assert key_variable("https://llm.example/v1") == "OPENAI_API_KEY"
    assert key_variable("https://api.openai.com/v1") == "RDES_KEY_API_OPENAI_COM"


@pytest.mark.parametrize("custom", ["X-Gateway: private-gateway", "authorization: Bearer private-token"])
def test_a_server_named_in_settings_gets_nothing_of_the_openai_account(monkeypatch, custom):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", custom)
    with FakeServer(lambda _: "hi") as server:
        assert complete(connect(served_by(server)), HELLO)[0].text == "hi"
    assert "private" not in str(server.headers)


def test_the_server_in_openai_base_url_gets_the_openai_key(monkeypatch):
    with FakeServer(lambda _: "hi", key="private-OPENAI_API_KEY") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        settings = LLMSettings(spec="openai:fake")

        assert settings.host == f"127.0.0.1:{server.port}"
        assert complete(connect(settings), HELLO)[0].text == "hi"
    assert server.headers[-1]["openai-organization"] == "private-OPENAI_ORG_ID"


def test_a_key_reaches_its_server_and_is_kept_nowhere(monkeypatch, caplog):
    caplog.set_level("DEBUG")
    with FakeServer(lambda _: "hi", key="sk-right") as server:
        monkeypatch.setenv(f"RDES_KEY_127_0_0_1_HTTP_{server.port}", "sk-right\n")
        llm = connect(served_by(server))
        assert complete(llm, HELLO)[0].text == "hi"

    stored = b"".join(file.read_bytes() for file in cache_path().parent.iterdir())
    assert "sk-right" not in f"{stored} {llm.identity} {served_by(server).model_dump()} {caplog.text}"


def test_a_wrong_key_is_named_by_its_variable_though_the_server_echoes_it(monkeypatch):
    with FakeServer(lambda _: "hi", key="sk-right") as server:
        variable = key_variable(server.url)
        with pytest.raises(LLMError, match=f"needs a key .* Set {variable} "):
            complete(connect(served_by(server)), HELLO)
        monkeypatch.setenv(variable, "sk-wrong")
        with pytest.raises(LLMError, match=f"does not accept the key in {variable} ") as caught:
            complete(connect(served_by(server)), HELLO)
    assert "sk-wrong" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "url", ["https://me:hunter2@llm.example/v1", "https://llm.example/v1?key=hunter2", "http://me:hunter2", "hunter2"]
)
def test_an_address_with_credentials_or_no_host_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="base_url") as parsed:
        LLMSettings.parse({"spec": "openai:fake", "base_url": url})
    with pytest.raises(ValueError, match="base_url") as made:
        LLMSettings(spec="openai:fake", base_url=url)
    assert "hunter2" not in f"{parsed.value} {made.value}"


def test_the_host_is_openai_by_default_and_none_for_a_local_model():
    assert LLMSettings(spec="openai:gpt-3.5-turbo").host == "api.openai.com"
    assert LLMSettings().host is None


def test_a_model_keeps_the_server_that_the_environment_named_at_fit(monkeypatch, tmp_path):
    with FakeServer(lambda _: "x") as first, FakeServer(lambda _: "x") as second:
        monkeypatch.setenv("OPENAI_BASE_URL", first.url)
        model = RDESClassifier("openai:fake", encoder=None, budget=0).fit(["red", "blue"], ["x", "y"])
        model.save(tmp_path / "model")
        monkeypatch.setenv("OPENAI_BASE_URL", second.url)
        for later in (model, pickle.loads(pickle.dumps(model)), RDESClassifier.load(tmp_path / "model")):
            assert later.connection().identity["endpoint"] == first.url
        complete(later.connection(), HELLO)

        assert "private" not in str(first.headers)  # the OPENAI_* variables are now meant for another server
        assert RDESClassifier.load(tmp_path / "model", base_url=second.url).llm_settings().url == second.url
        with monkeypatch.context() as unset:
            unset.delenv("OPENAI_BASE_URL")
            assert RDESClassifier.load(tmp_path / "model", llm="openai:other").llm_settings().url == first.url
        assert model.fit(["red", "blue"], ["x", "y"]).llm_settings().url == second.url


def test_a_model_that_records_no_server_waits_for_the_user_to_name_one(monkeypatch, tmp_path):
    url, header = "http://127.0.0.1:1/v1", tmp_path / "model/rdes-model.json"
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    RDESClassifier("openai:fake", encoder=None, budget=0).fit(["red", "blue"], ["x", "y"]).save(header.parent)
    saved = json.loads(header.read_text())
    header.write_text(json.dumps(saved | {"llm": saved["llm"] | {"base_url": None}}))

    assert RDESClassifier.load(header.parent).llm_settings().url == url
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert RDESClassifier.load(header.parent).predict(["red"]).tolist() == ["x"]  # it never asks
    with pytest.raises(InputError, match="does not record which server"):
        RDESClassifier.load(header.parent).meter().ask(HELLO)
