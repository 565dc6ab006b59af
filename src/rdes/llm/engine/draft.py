"""Guesses at what a model will write next, from what followed the same tokens earlier in its context.

This is prompt lookup decoding (Saxena 2023), with a vote among the matches and a length that follows their agreement.
"""

from collections.abc import Sequence

import numpy as np

LONGEST_MATCH = 12
MATCH_WEIGHT = 1.5
"""A match that is one token longer has this many times the vote."""
LATEST_WEIGHT = 1.5
"""The vote of a match at the end of the context, beside one at its start."""
LEAST_CHANCE = 0.25
"""A token that is less likely to be accepted costs more to check than it saves."""


def _advance(matches: np.ndarray, context: np.ndarray, token: int) -> np.ndarray:
    """`matches[i]` is how many tokens before place i equal the last ones written. This is the same after `token`."""
    longer = np.where(context == token, np.minimum(matches + 1, LONGEST_MATCH), 0)
    return np.concatenate([[0], longer[:-1]])


def draft(tokens: Sequence[int], limit: int) -> list[int]:
    """Up to `limit` tokens that are likely to follow `tokens`."""
    context = np.array(tokens)
    recency = np.linspace(1, LATEST_WEIGHT, len(context))
    matches = np.zeros_like(context)
    for token in tokens[-LONGEST_MATCH:]:
        matches = _advance(matches, context, token)
    drafted: list[int] = []
    chance = 1.0
    while len(drafted) < limit and (places := np.flatnonzero(matches)).size:
        candidates, candidate_at = np.unique(context[places], return_inverse=True)
        votes = np.bincount(candidate_at, weights=MATCH_WEIGHT ** matches[places] * recency[places])
        token = int(candidates[votes.argmax()])
        longest = matches[context == token].max()
        chance *= votes.max() / votes.sum() * longest / (longest + 1)
        if chance < LEAST_CHANCE:
            break
        drafted.append(token)
        matches = _advance(matches, context, token)
    return drafted
