"""Replies that servers and vLLM gave before format 3 of the cache, some of which were misread then.

Each was paid for, so one is asked again only if it shows the marks of a fault and cannot be put right.
"""

import math
from dataclasses import replace
from itertools import pairwise

from rdes.llm.base import ChoiceRequest, Reply, Request
from rdes.llm.label_parsing import parse_label

RULED_OUT = -90.0
"""A score below this comes from tokens that the server ruled out, not from their probability."""
UNFINISHED = -10.0
"""The score of a label that would have gone on where a certain reply ended."""
ROUNDING = 1e-3
TURN_ENDS = "<|im_end|> <|endoftext|> <|eot_id|> <|end|> <end_of_turn> <eos> </s>"


def revised(reply: Reply, request: Request, identity: dict[str, str]) -> Reply | None:
    """The reply as it would be read today; None if it has to be asked for again."""
    if identity.get("backend") not in ("openai", "vllm"):
        return reply
    if not isinstance(request, ChoiceRequest):
        starved_by_hidden_thinking = reply.cut and reply.completion_tokens < request.max_tokens
        return None if starved_by_hidden_thinking else reply
    if reply.logprobs is None:
        fragment = reply.cut and parse_label(reply.text, request.choices, cut=True) is None
        return None if fragment else reply
    if _may_have_missed_the_end_of_turn(reply, request, identity):
        return None
    *rivals, best = sorted(reply.logprobs)
    if best == 0 and rivals and rivals[0] < RULED_OUT and all(r < RULED_OUT or r == UNFINISHED for r in rivals):
        return replace(reply, logprobs=None)  # placeholders, from a server that has no probabilities
    unlisted_labels_got_too_much = sum(map(math.exp, reply.logprobs)) > 1 + ROUNDING
    return None if unlisted_labels_got_too_much else reply


def _may_have_missed_the_end_of_turn(reply: Reply, request: ChoiceRequest, identity: dict[str, str]) -> bool:
    """vLLM spells that token out. It decides between a label and a longer one, and a short label may be part of it."""
    if (identity["backend"], identity.get("prompt")) != ("vllm", "chat"):
        return False
    ordered = sorted(request.choices)
    return reply.text in TURN_ENDS or any(later.startswith(earlier) for earlier, later in pairwise(ordered))
