"""The formulas, against values worked out on paper."""

import math

import numpy as np
import pytest
import torch
from scripted import ScriptedLLM, majority

from rdes.classify.building import build_label_index
from rdes.classify.combination import FLOOR, Combination, Evidence, gains, margin
from rdes.estimators.presets import untrained_model
from rdes.examples import Pool
from rdes.llm import Meter
from rdes.retrieval.candidates import HeldOut
from rdes.retrieval.vectors import SKETCH_SIZE
from rdes.rl.environment import Environment, Progress
from rdes.rl.ppo import LEAST_SPREAD, clipped_surrogate, generalised_advantages, group_advantages
from rdes.rl.qlearning import QAgent, Situation
from rdes.rl.rewards import RightPrediction
from rdes.rl.schedules import anneal
from rdes.settings import Annealing, Settings, Training


def test_annealing_halves_the_distance_to_the_floor_in_one_half_life():
    schedule = Annealing(high=0.9, low=0.1, rate=math.log(2) / 10)
    assert [anneal(schedule, Progress(t, 99)) for t in (0, 10, 20)] == pytest.approx([0.9, 0.5, 0.3])


@pytest.mark.parametrize("episodes", [10, 10_000])
def test_a_schedule_without_a_rate_has_all_but_ended_with_the_budget(episodes):
    assert anneal(Annealing(high=1, low=0), Progress(episodes, episodes)) == pytest.approx(math.exp(-4))


def test_an_episode_has_the_papers_states_and_rewards():
    settings = Settings(preset="paper", k=3)
    pool = Pool.of(["red apple", "red cherry", "green leaf", "green grass"], ["a", "a", "b", "b"], fold_case=True)
    index, _ = build_label_index(pool, settings)
    model = untrained_model(settings, index, 4096)
    features = model.selector.features(model.context(Meter(ScriptedLLM(majority))))

    class Plan:  # b, then a, then a: the majority says b, a (a tie, and a is closer), a
        def act(self, observation, progress):
            return np.array([[3, 0, 1][observation.state.step]])

    rollout = Environment(features, RightPrediction(), 3).roll_out(
        Plan(), HeldOut(index.look_up(["red apple"]), np.array([0]))
    )

    assert rollout.rewards(0.6)[:, 0] == pytest.approx([0 + 0.6 / 3, 1 + 0.6 / 3, 1 + 0])
    text, memory, rest = np.split(rollout.observations[2].state_features[0], [SKETCH_SIZE, 2 * SKETCH_SIZE])
    apple, leaf = index.index.lexicon.transform(["red apple", "green leaf"]) @ index.index.lexicon.projection
    assert text == pytest.approx(apple)
    assert memory == pytest.approx((apple + leaf) / 2, abs=1e-6)
    assert rest == pytest.approx([1, 0, 2 / 3, 2 / 3])  # ŷ = a, D, the step


def test_q_update_moves_the_value_by_alpha_times_the_td_error():
    agent = QAgent(Training.parse({"discount": 0.5, "q": {"learning_rate": 0.25}}), k=2, places=4, seed=0)
    agent.fine[0, 1], agent.coarse[1], agent.visits[0, 1] = 0.3, 0.1, 7
    error = agent.update(Situation(0, np.arange(4), np.zeros(4)), action=1, reward=1.0, best_next=2.0)
    assert error == pytest.approx(1 + 0.5 * 2 - 0.4)
    assert agent.fine[0, 1] + agent.coarse[1] == pytest.approx(0.8)


def test_generalised_advantages():
    # TD errors: 1 + .5 * 1 - .5 = 1, 0 + .5 * 2 - 1 = 0, 3 - 2 = 1; each passes on a quarter
    estimates = generalised_advantages(np.array([[1.0], [0.0], [3.0]]), np.array([[0.5], [1.0], [2.0]]), 0.5, 0.5)
    assert estimates[:, 0] == pytest.approx([1.0625, 0.25, 1.0])


def test_an_episode_is_compared_with_those_of_its_own_input_and_a_failed_one_with_none():
    returns = np.array([0.9, 0.7, 0.1, 0.3, np.nan, 0.5, np.nan, np.nan])
    lead = 0.1 / (0.1 + LEAST_SPREAD)
    assert group_advantages(returns, 2) == pytest.approx([lead, -lead, -lead, lead, 0, 0, 0, 0])


@pytest.mark.parametrize(("ratio", "advantage", "value"), [(1.5, 2, 2.4), (0.5, 2, 1), (1.5, -2, -3), (0.5, -2, -1.6)])
def test_surrogate_clips_gains_but_not_losses(ratio, advantage, value):
    assert clipped_surrogate(torch.tensor([ratio]), torch.tensor([advantage]), 0.2).item() == pytest.approx(value)


def test_combination_shifts_probability_only_among_the_labels_on_offer():
    log_prior, said = np.log([0.6, 0.2, 0.2]), np.array([0.1, 0.9]) - FLOOR
    combination = Combination(prior_weight=1, llm_weight=1)
    # .6 * .1 : .2 * .9 = 1 : 3, of their .8
    assert np.exp(combination.combine(log_prior, [0, 1], said)) == pytest.approx([0.2, 0.6, 0.2])
    evidence = [Evidence(log_prior, [0, 1], said, y) for y in range(3)]
    assert gains(evidence, combination) == pytest.approx([-math.log(3), math.log(3), 0])


def test_margin_is_the_lead_over_the_best_rival_on_offer():
    log_prior = np.log([0.6, 0.3, 0.1])
    assert margin(log_prior, [0, 2]) == pytest.approx(math.log(6))
    assert margin(log_prior, [1, 2]) == pytest.approx(math.log(2))
    assert margin(log_prior, [1]) == math.inf
