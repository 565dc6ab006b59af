"""The reply cache, and the meter in front of it."""

import json
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace

import pytest

from rdes.errors import RDESError
from rdes.llm import (
    OVER_BUDGET,
    CachedLLM,
    ChoiceRequest,
    LikelihoodRequest,
    LLMSettings,
    Message,
    Meter,
    Reply,
    Usage,
    WriteRequest,
    complete,
    connect,
    purge_cache,
)
from rdes.llm.cache import FORMAT, cache_path
from tests.llm.fake_server import HANG, FakeServer

ROWS = [WriteRequest("Echo.", f"row{n:02}") for n in range(30)]
ANSWERS = [row.body for row in ROWS]
RUN = """
import json, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
from rdes.llm import LLMSettings, ChoiceRequest, Request, WriteRequest, complete, connect
llm = connect(LLMSettings(spec="openai:fake", base_url=sys.argv[1], concurrency=4))
print(json.dumps([reply.text for reply in complete(llm, [WriteRequest("Echo.", f"row{n:02}") for n in range(30)])]))
"""


class Echo:
    context_length = 4096

    def __init__(self, model="echo"):
        self.identity = {"model": model}
        self.asked = []

    def stream(self, requests):
        for position, request in enumerate(requests):
            self.asked.append(request)
            yield [
                (position, Reply(request.body, (-0.1,) * len(request.choices), prompt_tokens=100, completion_tokens=3))
            ]


def start(server):
    return subprocess.Popen([sys.executable, "-c", RUN, server.url], stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_a_request_is_asked_once_and_its_reply_comes_back_unchanged():
    llm = Echo()
    cold = complete(CachedLLM(llm), [ROWS[0], ROWS[1], ROWS[0]])

    assert complete(CachedLLM(llm), [ROWS[0], ROWS[1], ROWS[0]]) == cold
    assert llm.asked == ROWS[:2]


def test_a_warm_run_knows_the_time_that_the_cache_saved_it(monkeypatch):
    llm = Echo()
    monkeypatch.setattr("rdes.llm.cache.time.perf_counter", lambda: 7.0 * len(llm.asked))
    cold, warm = (Meter(CachedLLM(llm)) for _ in range(2))
    cold.ask(ROWS[:2])
    warm.ask(ROWS[:3] * 2)
    assert (cold.saved_seconds, warm.saved_seconds) == (0, 14)


def test_every_part_of_a_request_and_the_identity_is_in_the_key():
    changes = {"instruction": "x", "body": "x", "cue": "x", "max_tokens": 1, "stop": ("x",), "temperature": 1.0}
    changes |= {"seed": 1, "messages": (Message("user", "x"),)}
    requests = [ROWS[0], *(replace(ROWS[0], **{name: value}) for name, value in changes.items())]
    requests += [
        ChoiceRequest("Echo.", "row00", choices=(one,), exact=exact) for one in "xy" for exact in (True, False)
    ]
    requests += [ChoiceRequest("Echo.", "row00", choices=("x",), whole=False)]
    requests += [LikelihoodRequest("Echo.", "row00", output=output) for output in "xy"]
    for llm in (Echo("one"), Echo("two")):
        complete(CachedLLM(llm), requests)
        assert llm.asked == requests


def test_a_second_endpoint_does_not_get_the_first_ones_replies():
    with FakeServer(lambda _: "one") as one, FakeServer(lambda _: "two") as two:
        llms = [connect(LLMSettings(spec="openai:fake", base_url=server.url)) for server in (one, two)]
        assert [complete(llm, ROWS[:1])[0].text for llm in llms] == ["one", "two"]


def test_the_cache_is_for_its_owner_only_and_holds_no_prompt(tmp_path, monkeypatch):
    monkeypatch.setenv("RDES_CACHE_DIR", str(tmp_path / "new"))
    complete(CachedLLM(Echo()), [WriteRequest("A private instruction.", "hello")])

    assert stat.S_IMODE(cache_path().parent.stat().st_mode) == 0o700
    assert stat.S_IMODE(cache_path().stat().st_mode) == 0o600
    assert b"private" not in cache_path().read_bytes()


@pytest.mark.parametrize("row", ["{", "7", '{"text": 1}', '{"logprobs": [0]}', b"\xff"])
def test_a_damaged_row_is_asked_again_and_no_other(row):
    whole = complete(CachedLLM(Echo()), ROWS[:2])
    with closing(sqlite3.connect(cache_path())) as database, database:
        database.execute("UPDATE replies SET reply = CAST(? AS TEXT) WHERE reply LIKE '%row00%'", [row])
    llm = Echo()
    assert [complete(CachedLLM(llm), ROWS[:2]) for _ in range(2)] == [whole, whole]
    assert llm.asked == ROWS[:1]


def test_a_damaged_cache_says_how_to_purge_it():
    llm = CachedLLM(Echo())
    complete(llm, ROWS[:1])
    cache_path().write_bytes(b"not a database" * 100)

    with pytest.raises(RDESError, match="rdes purge-cache"):
        complete(llm, ROWS[:1])
    purge_cache()
    assert complete(llm, ROWS[:1])[0].text == "row00"


def test_a_cache_of_a_newer_format_is_refused():
    complete(CachedLLM(Echo()), ROWS[:1])
    with closing(sqlite3.connect(cache_path())) as database:
        database.execute(f"PRAGMA user_version = {FORMAT + 1}")

    with pytest.raises(RDESError, match="newer RDES"):
        complete(CachedLLM(Echo()), ROWS[:1])


@pytest.mark.parametrize("signal", [9, 2], ids=["kill", "ctrl-c"])
def test_a_rerun_repeats_only_the_requests_that_were_in_flight(signal):
    stuck = threading.Semaphore(0)

    def hang_after_ten(prompt):
        if prompt.split()[-1] in ANSWERS[:10]:
            return prompt.split()[-1]
        stuck.release()
        return HANG

    with FakeServer(hang_after_ten) as server:
        with start(server) as run:
            full = all(stuck.acquire(timeout=100) for _ in range(4))
            run.send_signal(signal)
        assert full
        assert len(server.bodies) == 14
        server.answer = lambda prompt: prompt.split()[-1]

        assert json.loads(start(server).communicate()[0]) == ANSWERS
    assert sorted(prompt.split()[-1] for prompt in server.prompts[14:]) == ANSWERS[10:]


def test_two_processes_share_one_cache():
    both = threading.Barrier(2)

    def answer(prompt):
        if prompt.endswith("row00"):
            both.wait(100)
        return prompt.split()[-1]

    with FakeServer(answer) as server:
        runs = [start(server), start(server)]
        assert [json.loads(run.communicate()[0]) for run in runs] == [ANSWERS, ANSWERS]
    stored = complete(connect(LLMSettings(spec="openai:fake", base_url=server.url)), ROWS)
    assert [reply.text for reply in stored] == ANSWERS


def test_the_budget_is_never_overrun():
    llm = Echo()
    meter = Meter(llm, budget=5)
    replies = meter.ask(ROWS[:3]) + meter.ask(ROWS[3:7]) + meter.ask(ROWS[7:8])

    assert [reply.error for reply in replies] == [None] * 5 + [OVER_BUDGET] * 3
    assert llm.asked == ROWS[:5]


def test_cost_is_the_same_with_a_cold_or_a_warm_cache():
    llm = Echo()
    cold, warm = (Meter(CachedLLM(llm), budget=4) for _ in range(2))

    assert cold.ask(ROWS[:6]) == warm.ask(ROWS[:6])
    assert cold.usage == warm.usage == Usage(llm_calls=4, prompt_tokens=400, completion_tokens=12)
    assert warm.usage.cost(LLMSettings(input_price=0.5, output_price=1.5)) == pytest.approx(218e-6)
    assert len(llm.asked) == 4
