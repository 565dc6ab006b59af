"""Replies in caches of formats 1 and 2: the sound ones stay, and the misread ones do not."""

import json
import sqlite3
from contextlib import closing
from math import log

import pytest

from rdes.llm import CachedLLM, ChoiceRequest, Reply, WriteRequest, complete
from rdes.llm.cache import cache_path

PICK = ChoiceRequest("Classify.", "Text: hello", "Label:", ("card", "card lost", "refund"))
WRITE = WriteRequest("Write.", "hello", max_tokens=20)
SOUND = Reply("card", (log(0.7), log(0.2), log(0.1)))


class Fixed:
    context_length = 4096

    def __init__(self, backend, reply):
        self.identity, self.reply, self.calls = {"backend": backend, "prompt": "chat"}, reply, 0

    def stream(self, requests):
        self.calls += 1
        yield [(0, self.reply)]


def after_upgrading(backend, request, reply):
    """The reply from a cache of format 2, and how often the LLM is asked in two runs."""
    complete(CachedLLM(Fixed(backend, reply)), [request])
    with closing(sqlite3.connect(cache_path())) as database, database:
        row = json.loads(database.execute("SELECT reply FROM replies").fetchone()[0])
        del row["format"]
        database.execute("UPDATE replies SET reply = ?", [json.dumps(row)])
        database.execute("PRAGMA user_version = 2")
    llm = Fixed(backend, reply)
    return [complete(CachedLLM(llm), [request])[0] for _ in range(2)][-1], llm.calls


@pytest.mark.parametrize(
    ("backend", "request_", "reply", "calls"),
    [
        ("openai", PICK, SOUND, 0),
        ("openai", PICK, Reply("I cannot tell."), 0),
        ("openai", PICK, Reply("**Label: refund**\n\nThe text", cut=True), 0),
        ("openai", WRITE, Reply("and so", completion_tokens=20, cut=True), 0),
        ("hf", PICK, Reply("card", (0.0, -1.0, -1.0)), 0),
        ("vllm", ChoiceRequest("Classify.", "hello", choices=("card", "late", "refund")), SOUND, 0),
        ("vllm", PICK, SOUND, 1),
        ("openai", PICK, Reply("refund", (log(1 / 3), log(1 / 3), 0.0)), 1),
        ("openai", PICK, Reply('{"label": "ref', cut=True), 1),
        ("openai", WRITE, Reply("and so", completion_tokens=2, cut=True), 1),
    ],
)
def test_only_a_reply_that_may_have_been_misread_is_asked_again_and_only_once(backend, request_, reply, calls):
    assert after_upgrading(backend, request_, reply) == (reply, calls)


def test_stored_placeholders_become_a_plain_answer_without_a_call():
    assert after_upgrading("openai", PICK, Reply("refund", (-101.1, -101.1, 0.0))) == (Reply("refund"), 0)
