"""The openai back end against servers that fail."""

import socket
import threading
import time
from collections import Counter

import pytest

from rdes.errors import LLMError
from rdes.llm import LLMSettings, WriteRequest, complete, connect
from rdes.llm.backends.dispatch import Window
from tests.llm.fake_server import BROKEN_OFF, HANG, FakeServer, Raw, completion, error

ROWS = [WriteRequest("Echo.", f"row{n:02}") for n in range(12)]
ANSWERS = [row.body for row in ROWS]


def echo(prompt):
    return prompt.split()[-1]


def ask(server, rows=ROWS, **settings):
    return complete(connect(LLMSettings(**{"spec": "openai:fake", "base_url": server.url} | settings)), rows)


def texts(replies):
    return [reply.text for reply in replies]


def test_no_row_is_lost_to_passing_faults_and_none_is_cached():
    faults = [error(429), error(500), HANG, BROKEN_OFF, Raw(), Raw(body='{"choices": ['), completion("")]
    faults += [completion(None), Raw(body='{"choices": []}'), completion("ro", finish="error")]
    pending = dict(zip(ANSWERS, faults, strict=False))
    with FakeServer(lambda prompt: pending.pop(echo(prompt), echo(prompt))) as server:
        assert texts(ask(server, timeout=2)) == ANSWERS
    assert not pending
    assert texts(ask(server)) == ANSWERS


def test_a_row_outlasts_the_clients_retries():
    faults = [error(500)] * 2
    with FakeServer(lambda prompt: faults.pop() if "row05" in prompt and faults else echo(prompt)) as server:
        assert texts(ask(server, retries=1)) == ANSWERS


@pytest.mark.parametrize("fault", [error(500), error(429), completion(""), BROKEN_OFF])
def test_an_outage_stops_the_run_and_keeps_its_progress(fault):
    with FakeServer(lambda prompt: echo(prompt) if len(server.bodies) <= 5 else fault) as server:
        with pytest.raises(LLMError, match="is not answering"):
            ask(server, retries=0, concurrency=1)
        server.answer = echo
        server.bodies.clear()

        assert texts(ask(server)) == ANSWERS
        assert sorted(map(echo, server.prompts)) == ANSWERS[5:]


def test_a_server_that_fails_on_every_real_prompt_is_an_outage():
    with FakeServer(lambda p: error(500) if "row" in p else "3") as server, pytest.raises(LLMError, match="HTTP 500"):
        ask(server, retries=0)


@pytest.mark.parametrize("busy", ["queues", "refuses"])
def test_a_server_that_answers_one_request_at_a_time_is_no_outage(busy):
    turn = threading.Lock()

    def answer(prompt):
        if not turn.acquire(blocking=busy == "queues"):
            return error(503)
        time.sleep(0.02)
        turn.release()
        return echo(prompt)

    with FakeServer(answer) as server:
        assert texts(ask(server, retries=0, concurrency=64)) == ANSWERS


def test_the_window_keeps_a_serial_servers_queue_within_the_timeout():
    window, service, waits = Window(limit=64), 0.1, []  # in shares of the timeout
    queued = [service]
    for _ in range(200):
        waits.append(queued.pop(0))
        window.adjust(waits[-1])
        while len(queued) < window.size:
            queued.append(service * (len(queued) + 1))
    assert service < max(waits) < 1


def test_concurrency_is_used_and_bounded():
    lock, flying, together = threading.Lock(), Counter(), threading.Barrier(3)

    def answer(prompt):
        with lock:
            flying["now"] += 1
            flying["most"] = max(flying["most"], flying["now"])
        if echo(prompt) in ANSWERS[6:9]:
            together.wait(60)
        with lock:
            flying["now"] -= 1
        return echo(prompt)

    with FakeServer(answer) as server:
        assert texts(ask(server, concurrency=3)) == ANSWERS
    assert flying["most"] == 3


def test_an_error_does_not_wait_for_requests_in_flight():
    script = {"row00": "row00", "row01": HANG, "row02": error(401)}
    with FakeServer(lambda p: script[echo(p)]) as server, pytest.raises(LLMError, match="needs a key"):
        ask(server, ROWS[:3], timeout=3600)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (error(400, "row03 is against our policy on temperature"), "was refused"),
        (error(400, "row03 exceeds the maximum context length"), "too long"),
        (error(403, "row03 was flagged"), "was refused"),
        (error(500, "row03 crashed the tokenizer"), "on this prompt alone"),
        (completion("", finish="content_filter"), "content filter"),
        (completion(None, refusal="I will not echo row03"), "content filter"),
        (completion("row03", prompt_tokens=4095), "may have cut it"),
    ],
)
def test_a_bad_row_fails_alone_unquoted_and_uncached(fault, reason):
    with FakeServer(lambda prompt: fault if "row03" in prompt else echo(prompt)) as server:
        replies = ask(server, retries=0)
        assert texts(replies) == [*ANSWERS[:3], "", *ANSWERS[4:]]
        assert reason in replies[3].error
        assert "row03" not in replies[3].error
        assert all("temperature" in body for body in server.bodies)

        server.answer = echo
        assert texts(ask(server)) == ANSWERS


def test_a_prompt_cut_to_a_smaller_context_than_was_set_is_caught():
    with FakeServer(lambda _: completion("a", prompt_tokens=2048)) as server:
        (reply,) = ask(server, [WriteRequest("Echo.", "word " * 2999)])
    assert reply.error == "the server cut a prompt of 3000 words to 2048 tokens: lower context_length"


def test_a_server_that_refuses_everything_is_not_a_table_of_row_errors():
    with FakeServer(lambda _: error(400, "arrears")) as server, pytest.raises(LLMError, match="even the simplest"):
        ask(server)


def test_a_wrong_model_name_is_named_after_one_request():
    with FakeServer(echo) as server, pytest.raises(LLMError, match=r'no model "gpt-0"\. It has: fake'):
        ask(server, spec="openai:gpt-0")
    assert len(server.bodies) == 1


def test_a_wrong_path_is_named():
    with FakeServer(echo) as server, pytest.raises(LLMError, match=r"address .* has no OpenAI API"):
        ask(server, base_url=server.url.removesuffix("/v1"))


def test_a_closed_port_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        with pytest.raises(LLMError, match=r"address .* cannot be reached"):
            complete(connect(LLMSettings(spec="openai:fake", base_url=url)), ROWS)


def test_texts_do_not_follow_a_redirect():
    with FakeServer(echo) as other:
        moved = Raw(307, headers={"Location": f"{other.url}/chat/completions"})
        with FakeServer(lambda _: moved) as server, pytest.raises(LLMError, match="HTTP 307"):
            ask(server)
    assert other.headers == []
