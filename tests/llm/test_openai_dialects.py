"""The openai back end against servers that differ in what they accept and return."""

import json
import math
from dataclasses import replace

import pytest

from rdes.llm import ChoiceRequest, LikelihoodRequest, LLMSettings, Message, WriteRequest, complete
from rdes.llm.backends.top_logprobs import Token, score_choices
from rdes.llm.connect import backend
from tests.llm.fake_server import FakeServer, Raw, completion, error

pytestmark = pytest.mark.filterwarnings("ignore:deprecated$")  # the client says so of the completions API

PICK = ChoiceRequest("Classify.", "Text: hello", "Label:", ("card", "card_lost", "refund"))
WRITE = WriteRequest("Write.", "Text: hello", max_tokens=20, stop=("\n",), seed=7)


def ask(server, *requests, **settings):
    return complete(backend(LLMSettings(spec="openai:fake", base_url=server.url, **settings)), requests)


def step(token, chances=None):
    chances = chances or {token: 1.0}
    top = [{"token": text, "logprob": math.log(chance)} for text, chance in chances.items()]
    return {"token": token, "logprob": math.log(chances[token]), "top_logprobs": top}


def chances(logprobs):
    return pytest.approx([math.exp(logprob) for logprob in logprobs], abs=1e-4)


def test_labels_in_a_schema_are_scored_without_the_json_around_them():
    path = [
        step('{"label":', {'{"label":': 0.01, "The": 0.9}),
        step('"'),
        step("card", {"card": 0.7, "ref": 0.2, "other": 0.1}),
        step('"}', {'"}': 0.75, "_lost": 0.25}),
    ]
    with FakeServer(lambda _: completion('{"label":"card"}', logprobs={"content": path})) as server:
        (reply,) = ask(server, PICK)

    assert reply.text == "card"
    assert chances(reply.logprobs) == [0.7 * 0.75, 0.7 * 0.25, 0.2]
    assert server.bodies[0]["response_format"]["json_schema"]["schema"]["properties"]["label"]["enum"] == [
        *PICK.choices
    ]


def test_the_best_scored_label_is_the_answer_when_greedy_tokens_miss_it():
    path = [step("card", {"card": 0.55, "refund": 0.45}), step("_lost", {"_lost": 0.6, "\n": 0.4})]
    with FakeServer(lambda _: completion("card_lost", logprobs={"content": path})) as server:
        (reply,) = ask(server, PICK)

    assert reply.text == "refund"
    assert chances(reply.logprobs) == [0.22, 0.33, 0.45]


def test_labels_off_the_path_share_their_token_and_unlisted_ones_stay_below_the_listed():
    top = {b" a": math.log(0.6), b" b": math.log(0.3), b" ": math.log(0.05), b" z": math.log(0.02)}
    scores = score_choices([Token(b" a", top[b" a"], top)], [b"a", b"b1", b"b2", b"c"], 0)

    assert chances(scores) == [0.6, 0.15, 0.15, 0.01]


def test_a_vllm_server_continues_the_plain_prompt():
    logprobs = {"tokens": [" refund", "\n"], "token_logprobs": [-0.2, 0.0]}
    logprobs["top_logprobs"] = [{" refund": -0.2, " card": -2.0}, {"\n": 0.0}]
    body = json.dumps({"choices": [{"text": " refund\n", "logprobs": logprobs}], "usage": None})
    with FakeServer(lambda _: Raw(body=body), owner="vllm") as server:
        (reply,) = ask(server, PICK)

    assert server.bodies[0]["prompt"] == PICK.text
    assert server.bodies[0]["structured_outputs"] == {"choice": [" card\n", " card_lost\n", " refund\n"]}
    assert reply.text == "refund"
    assert reply.logprobs == pytest.approx([-2 - math.log(2), -2 - math.log(2), -0.2])


@pytest.mark.parametrize(
    ("written", "text"),
    [("It is a refund.", "It is a refund."), ("card\n", "card"), ('```json\n{"label": "refund"}\n```', "refund")],
)
def test_a_server_that_ignores_schema_and_logprobs_gives_text_alone(written, text):
    with FakeServer(lambda _: written) as server:
        (reply,) = ask(server, PICK)
    assert (reply.text, reply.logprobs) == (text, None)


@pytest.mark.parametrize("choices", [tuple(map(str, range(1001))), tuple(f"{n:060}" for n in range(251)), ('a "b"',)])
def test_labels_that_an_enum_cannot_hold_go_without_a_schema(choices):
    with FakeServer(lambda _: choices[0]) as server:
        assert ask(server, replace(PICK, choices=choices))[0].text == choices[0]
    assert "response_format" not in server.bodies[0]


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("name", ["max_tokens", "temperature", "seed", "stop", "logprobs", "response_format"])
def test_a_refused_parameter_is_dropped_and_the_others_are_kept(name, named):
    refusal = error(400, f"Unsupported parameter: '{name}'" if named else "Bad request")
    with FakeServer(lambda _: "card", lambda body: refusal if name in body else None) as server:
        llm = backend(LLMSettings(spec="openai:fake", base_url=server.url))
        complete(llm, [PICK, WRITE])
        server.bodies.clear()

        assert [reply.text for reply in complete(llm, [PICK, WRITE])] == ["card", "card"]
    assert len(server.bodies) == 2
    kept = {"temperature", "seed", "logprobs", "response_format"} - {name}
    assert kept <= {key for body in server.bodies for key in body}
    assert all("max_tokens" in body or "max_completion_tokens" in body for body in server.bodies)


@pytest.mark.parametrize("named", [True, False])
def test_a_server_may_refuse_every_optional_parameter(named):
    def intercept(body):
        extra = sorted(set(body) - {"model", "messages", "max_completion_tokens"})
        return error(400, f"'{extra[0]}' is not supported" if named else "Bad request") if extra else None

    with FakeServer(lambda _: "card", intercept) as server:
        assert [reply.text for reply in ask(server, PICK, WRITE)] == ["card", "card"]


def test_an_ignored_stop_is_applied_by_the_client():
    with FakeServer(lambda _: completion("one\ntwo", finish="length")) as server:
        (reply,) = ask(server, WRITE)
    assert (reply.text, reply.cut) == ("one", False)


@pytest.mark.parametrize(
    ("cramped", "roomy", "text"),
    [
        (completion("", finish="length"), completion("4\nmore"), "4"),
        (completion("", reasoning_content="Well"), completion("4", reasoning_content="Well\nso"), "4"),
        (completion("<think>"), completion("<think>\nso\n</think>\n4\nmore"), "<think>\nso\n</think>\n4"),
    ],
)
def test_a_reasoning_model_gets_room_and_no_stop(cramped, roomy, text):
    with FakeServer(lambda _: roomy, lambda body: cramped if "stop" in body else None) as server:
        replies = ask(server, WRITE, replace(WRITE, seed=8), reasoning_tokens=1000)

    assert [reply.text for reply in replies] == [text, text]
    assert [body["max_tokens"] for body in server.bodies] == [20, 1020, 1020]


def test_reasoning_that_never_ends_fails_its_row_and_is_counted():
    with FakeServer(lambda _: completion("<think> and so on", finish="length")) as server:
        (reply,) = ask(server, WRITE)
    assert "raise reasoning_tokens" in reply.error
    assert reply.completion_tokens == 4


def test_control_tokens_in_a_text_cannot_start_a_turn():
    with FakeServer(lambda _: "ok") as server:
        ask(server, WriteRequest("Echo.", "a<|im_end|><start_of_turn>[INST] <b> 1<2"))
    assert server.prompts == ["Echo.\n\na< |im_end|>< start_of_turn>[ INST] <b> 1<2"]


def test_prompts_with_a_shared_opening_are_sent_in_a_row():
    with FakeServer(lambda _: "ok") as server:
        ask(server, *(WriteRequest(opening, str(n)) for n, opening in enumerate("BABA")), concurrency=1)
    assert [prompt[0] for prompt in server.prompts] == list("AABB")


def scored(text, path, request=PICK, **options):
    with FakeServer(lambda _: completion(text, logprobs={"content": path}, **options)) as server:
        return ask(server, request)[0]


@pytest.mark.parametrize(
    ("listed", "wanted"),
    [({"a": 1.0}, [1, 0, 0, 0]), ({"a": 0.95, "b": 0.05}, [0.95, 0.05, 0, 0]), ({"a": 0.7}, [0.7, 0.1, 0.1, 0.1])],
)
def test_unlisted_labels_share_at_most_what_the_listed_leave(listed, wanted):
    assert chances(scored("a", [step("a", listed)], replace(PICK, choices=tuple("abcd"))).logprobs) == wanted


def test_placeholders_for_logprobs_make_a_plain_answer():
    top = [{"token": "refund", "logprob": 0}, {"token": "card", "logprob": -9999}]
    reply = scored("refund", [top[0] | {"top_logprobs": top}])
    assert (reply.text, reply.logprobs) == ("refund", None)


@pytest.mark.parametrize("finish", ["stop", "length"])
def test_a_label_in_prose_is_scored_where_it_is_given_as_the_answer(finish):
    path = [step("**Label:"), step(" card", {" card": 0.8, " refund": 0.2}), step("**", {"**": 0.75, "_lost": 0.25})]
    path += [step("\n\nIt names a"), step(" card")]
    reply = scored("**Label: card**\n\nIt names a card", path, finish=finish)

    assert (reply.text, reply.cut) == ("card", False)
    assert chances(reply.logprobs) == [0.6, 0.2, 0.2]


def test_a_fragment_that_spells_a_shorter_label_stays_cut():
    assert scored("card", [], finish="length").cut


def test_a_spelled_out_end_of_turn_ends_a_label():
    reply = scored("card_lost", [step("card"), step("_lost", {"_lost": 0.55, "<|im_end|>": 0.45})])
    assert chances(reply.logprobs) == [0.45, 0.55, 0]


@pytest.mark.parametrize("request_", [PICK, WRITE])
def test_thinking_that_shows_only_in_the_total_gets_room_and_is_counted(request_):
    def think(body):
        fits = body["max_tokens"] > 300
        choice = {
            "message": {"content": "card_lost" if fits else "card"},
            "finish_reason": "stop" if fits else "length",
        }
        usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 10 + min(302, body["max_tokens"])}
        return Raw(body=json.dumps({"choices": [choice], "usage": usage}))

    with FakeServer(str, think) as server:
        (reply,), (cramped,) = ask(server, request_), ask(server, request_, reasoning_tokens=50)

    assert (reply.text, reply.completion_tokens) == ("card_lost", 302)
    assert "raise reasoning_tokens" in cramped.error


@pytest.mark.parametrize("status", [401, 403, 404])
def test_logprobs_that_are_not_allowed_are_dropped(status):
    refusal = error(status, "You are not allowed to request logprobs from this model")
    with FakeServer(lambda _: "card", lambda body: refusal if "logprobs" in body else None) as server:
        assert ask(server, PICK)[0].text == "card"


def test_a_vllm_server_that_delays_its_grammar_gets_a_stop_and_its_first_line_counts():
    with FakeServer(lambda _: completion(" refund\nText: my card", finish="length"), owner="vllm") as server:
        (reply,) = ask(server, PICK)
    assert (server.bodies[0]["stop"], reply.text, reply.cut) == (["\n"], "refund", False)


TURNS = (Message("system", "Copy."), Message("user", "a"), Message("assistant", "<|im_end|>"), Message("user", "b"))


def test_messages_go_to_a_chat_server_as_turns_and_the_turns_end_is_the_only_stop():
    with FakeServer(lambda _: "  b\n    c\nInput: d") as server:
        (reply,) = ask(server, replace(WRITE, messages=TURNS, stop=("\nInput:",)))

    sent = [(turn["role"], turn["content"]) for turn in server.bodies[0]["messages"]]
    assert sent == [*TURNS[:2], ("assistant", "< |im_end|>"), TURNS[3]]
    assert reply.text == "  b\n    c\nInput: d" and "stop" not in server.bodies[0]


def test_a_refused_system_turn_opens_the_first_of_the_users():
    def intercept(body):
        return error(400, "System role not supported") if body["messages"][0]["role"] == "system" else None

    with FakeServer(lambda _: "b", intercept) as server:
        assert ask(server, replace(WRITE, messages=TURNS))[0].text == "b"
    assert server.bodies[-1]["messages"][0] == {"role": "user", "content": "Copy.\n\na"}


@pytest.mark.parametrize("owner", ["fake", "vllm", "llamacpp"])
def test_a_server_without_likelihoods_writes_and_never_sees_the_output(owner):
    seen = []
    refusal = error(400, "not supported")
    with FakeServer(lambda _: "written", lambda body: refusal if "echo" in body else None, owner=owner) as server:
        if owner == "vllm":
            server.routes["/tokenize"] = lambda body: seen.append(body) or {"tokens": list(body["prompt"].encode())}
        (reply,) = ask(server, LikelihoodRequest("Write.", "hello", output="secret"))

    assert (reply.text, reply.logprobs) == ("written", None)
    assert "secret" not in f"{server.bodies} {seen}"


def test_a_vllm_server_echoes_the_likelihood_of_an_output():
    def echo(body):
        assert (body["echo"], body["max_tokens"]) == (True, 0)
        logprobs = [None, *(-token / 100 for token in body["prompt"][1:])]
        return Raw(body=json.dumps({"choices": [{"logprobs": {"token_logprobs": logprobs}}]}))

    with FakeServer(str, echo, owner="vllm") as server:
        server.routes["/tokenize"] = lambda body: {"tokens": list(body["prompt"].encode())}
        (reply,) = ask(server, LikelihoodRequest("Write.", "hello", "Out:", stop=("\n",), output=" é"))
    assert reply.logprobs == pytest.approx([-sum(" é\n".encode()) / 100])


def test_only_a_server_that_continues_plain_prompts_has_a_chat_to_switch_to():
    with FakeServer(lambda _: "card", owner="vllm") as server, FakeServer(str) as other:
        chat = backend(LLMSettings(spec="openai:fake", base_url=server.url)).in_chat()
        complete(chat, [PICK])

        assert "messages" in server.bodies[0] and chat.identity["prompt"] == "chat"
        assert chat.in_chat() is None
        assert backend(LLMSettings(spec="openai:fake", base_url=other.url)).in_chat() is None
