"""A control for generation: a fixed greedy rule over the policy's own features, with no RL."""

from rdes.rl.policy import Policy
from rdes.selectors.learned import LearnedForOutputs

WEIGHTS = {"meaning": 0.5, "wording": 0.5, "parts_f1": 1.0, "new_parts": 1.0, "new_terms": 1.0}
"""Similarity, the match with the predicted parts, and what a candidate adds in parts and in terms count equally."""
NEVER_STOP = {"constant": -100.0}

COVERAGE = LearnedForOutputs(Policy.linear(WEIGHTS, NEVER_STOP))
