"""The LLM's habits, as fitted on logged replies, and the gain that they predict."""

from collections import Counter

import numpy as np
import pytest
from scipy.special import softmax
from scripted import EXAMPLE

from rdes.classify.building import build_label_index
from rdes.classify.combination import Combination, Evidence, gains
from rdes.estimators.label_fitting import beats_nearest
from rdes.examples import Pool
from rdes.rl.environment import State, choose
from rdes.rl.label_features import PriorFeatures
from rdes.rl.reward_model import Explorer, RewardModel
from rdes.settings import Settings

K = 5
COMBINATION = Combination(llm_weight=0.7)
_, ROWS = build_label_index(Pool.of(EXAMPLE.texts, EXAMPLE.labels, fold_case=True), Settings(encoder=None))
VARIED = choose(Explorer(len(ROWS), K, K, 0), PriorFeatures(), ROWS.inputs, K)
WIDEST, ONE_LABEL = (State.end(ROWS.inputs, np.tile(step * np.arange(K), (len(ROWS), 1)), K) for step in (K, 1))


def replies(state, skill, copying):
    """From an LLM that favours the true label by `skill` nats, and a label by `copying` times its log-count."""
    rng, evidence = np.random.default_rng(0), []
    for row, shown in enumerate(np.take_along_axis(ROWS.inputs.groups, state.chosen, 1).tolist()):
        labels, counts = np.array(list(Counter(shown).items())).T
        logits = skill * (labels == ROWS.truth[row]) + copying * np.log(counts) + rng.normal(size=len(labels))
        item = Evidence(ROWS.inputs.log_prior[row], labels.tolist(), softmax(logits), ROWS.truth[row])
        evidence.append(item if len(labels) > 1 else None)
    return evidence


def test_the_explorer_tries_prompts_of_many_widths():
    assert set(VARIED.distinct_groups) >= {3, 4, 5}


@pytest.mark.parametrize(("skill", "copying"), [(2, 0), (0, 1.5), (1, 1)])
def test_habits_recover_an_llms_skill_and_its_liking_for_repeats(skill, copying):
    weights = RewardModel.fit(VARIED, replies(VARIED, skill, copying)).weights
    assert weights[1:3] == pytest.approx([skill, copying], abs=0.35)


@pytest.mark.parametrize("skill", [0, 2])
def test_the_predicted_gain_of_prompts_that_were_not_sent_is_near_the_real_one(skill):
    habits = RewardModel.fit(VARIED, replies(VARIED, skill, 1))
    real = gains(replies(WIDEST, skill, 1), COMBINATION).mean()
    assert (real > 0.2) if skill else (real < 0)
    assert habits.expected_gain(WIDEST, COMBINATION).mean() == pytest.approx(real, abs=0.1)
    assert habits.expected_gain(ONE_LABEL, COMBINATION) == pytest.approx(0)


@pytest.mark.parametrize(("lead", "inputs", "kept"), [(0.05, 200, False), (0.05, 600, True), (0, 600, False)])
def test_a_policy_is_kept_only_for_a_lead_beyond_noise(lead, inputs, kept):
    assert beats_nearest(lead + np.tile([-0.5, 0.5], inputs // 2))[0] == kept
