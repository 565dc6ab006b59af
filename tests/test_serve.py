"""`rdes serve`, as a real process on loopback, and its app alone."""

import asyncio
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi.testclient import TestClient
from scripted import EXAMPLE, ScriptedLLM, majority
from structured import REQUESTS, WritingLLM
from tagged import TAGS, TEXTS, ListingLLM

from rdes import RDESClassifier, RDESGenerator, RDESMultiLabelClassifier
from rdes.cli import main
from rdes.errors import LLMError
from rdes.serving import app
from rdes.serving.batcher import Batcher, Full

MAIN = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
from rdes.cli import main
code = main()
sys.exit(code or "torch" in sys.modules)
"""


@pytest.fixture(scope="module")
def model():
    return RDESClassifier(budget=0, encoder=None).fit(EXAMPLE.texts[:200], EXAMPLE.labels[:200])


def test_32_clients_each_get_their_own_answers_and_no_torch_is_loaded(model, tmp_path, capsys):
    model.save(tmp_path / "model")
    command, texts = [sys.executable, "-c", MAIN, "serve", tmp_path / "model", "--port", "0"], EXAMPLE.texts[200:]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url, port = re.search(r"(http://127\.0\.0\.1:(\d+))", server.stderr.readline()).groups()
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client, ThreadPoolExecutor(32) as threads:
                replies = list(threads.map(lambda text: client.post("/predict", json={"texts": [text]}), texts))
                assert client.get("/health").json() == {"status": "ok", "task": "classify", "waiting": 0}
                assert client.get("/health", headers={"Host": "pages.example"}).status_code == 400
                assert client.post("/predict", content=iter([b" " * app.MOST_BYTES, b"{}"])).status_code == 413
                assert set(client.get("/openapi.json").json()["paths"]) == {"/predict", "/select", "/health"}
            assert main(["serve", str(tmp_path / "model"), "--port", port]) == 1
            assert "Choose another --host or --port" in capsys.readouterr().err
        finally:
            server.send_signal(signal.SIGINT)
    assert [reply.json()["results"][0]["prediction"] for reply in replies] == model.predict(texts).tolist()
    assert server.returncode == 0


def test_waiting_requests_share_a_batch_and_a_full_queue_refuses():
    batches, release = [], threading.Event()

    def upper(texts):
        release.wait(30)
        batches.append(texts)
        return [text.upper() for text in texts]

    async def scenario():
        batcher = Batcher(most_waiting=3)
        first = asyncio.create_task(batcher.submit(upper, ["a"]))
        await asyncio.sleep(0.01)
        others = [asyncio.create_task(batcher.submit(upper, texts)) for texts in (["b", "c"], ["d"])]
        await asyncio.sleep(0)
        with pytest.raises(Full):
            await batcher.submit(upper, ["e"])
        others[0].cancel()
        release.set()
        return await first, await others[1], await batcher.submit(upper, ["f"])

    assert asyncio.run(scenario()) == (["A"], ["D"], ["F"])
    assert batches == [["a"], ["b", "c", "d"], ["f"]]


def test_a_full_server_says_when_to_come_back(model, monkeypatch):
    monkeypatch.setattr(app, "MOST_WAITING", 1)
    reply = TestClient(app.create_app(model)).post("/select", json={"texts": ["a", "b"]})
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")


@pytest.mark.parametrize("body", [{"texts": []}, {"texts": [7, "secret"]}, {"text": "secret"}, {"texts": ["a"] * 257}])
def test_a_bad_request_is_told_what_to_send(model, body):
    reply = TestClient(app.create_app(model)).post("/predict", json=body)
    assert reply.status_code == 422 and "Send JSON such as" in reply.text and "secret" not in reply.text


@pytest.mark.parametrize("route", ["predict", "select"])
def test_every_task_is_served_even_with_odd_texts(model, route):
    generator = RDESGenerator(WritingLLM(), budget=0, encoder=None).fit(REQUESTS.texts[:20], REQUESTS.labels[:20])
    tagger = RDESMultiLabelClassifier(ListingLLM(), budget=0, encoder=None).fit(TEXTS[:40], TAGS[:40])
    for estimator in (model, generator, tagger):
        body = b'{"texts": ["", "half a pair \\ud83d", "%s"]}' % REQUESTS.texts[30].encode()
        client = TestClient(app.create_app(estimator), headers={"Content-Type": "application/json"})
        first, _, last = client.post(f"/{route}", content=body).json()["results"]
        if route == "select":
            assert last["prompt"] == estimator.select(REQUESTS.texts[30])[0].prompt
        else:
            assert not first["prediction"] and first["status"] == "error"
            assert last["prediction"] == estimator.predict(REQUESTS.texts[30:31])[0]


def test_a_failed_llm_and_a_spent_budget_are_reported_and_the_server_goes_on():
    llm = ScriptedLLM(majority)
    paper = RDESClassifier(llm, preset="paper", budget=0).fit(EXAMPLE.texts[:50], EXAMPLE.labels[:50])
    client, body = TestClient(app.create_app(paper, budget=1)), {"texts": ["Where is my parcel?"]}

    def down(*_):
        raise LLMError("It is down.")

    llm.rule = down
    assert (reply := client.post("/predict", json=body)).status_code == 502 and "It is down." in reply.text
    llm.rule = majority
    assert [client.post("/predict", json=body).json()["results"][0]["status"] for _ in "ab"] == ["llm", "over_budget"]
