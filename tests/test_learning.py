"""Both agents learn, on a task small enough to enumerate."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scripted import ScriptedLLM, knowing, majority

from rdes.classify.building import build_label_index
from rdes.estimators.presets import untrained_model
from rdes.examples import Pool
from rdes.llm import Meter
from rdes.progress import Observer
from rdes.retrieval.candidates import NONE, HeldOut
from rdes.rl.environment import Environment, choose
from rdes.rl.label_features import SparingFeatures
from rdes.rl.policy import new_agent
from rdes.rl.rewards import RightPrediction
from rdes.rl.training import FEWEST_ROWS, Plan, plan_training, train
from rdes.settings import Settings

K = 3
WORDS = ["amber", "basil", "cedar", "dune", "ember", "fjord"]
TRUE_RANK = [0.25, 0.55, 0.2]
"""The label of the nearest example is the true one less often than the second label is."""


def settings_for(agent, diversity=0.0):
    training = {"diversity": {"high": diversity, "low": diversity, "rate": 0}, "batch_episodes": 24}
    return Settings.parse({"preset": "paper", "agent": agent, "k": K, "training": training})


@cache
def task():
    """An input repeats three labels' words 5, 3 and 1 times, which fixes their ranks."""
    rows = [(f"{word} {filler}", word) for word in WORDS for filler in ("one", "two", "six")]
    index, _ = build_label_index(Pool.of(*zip(*rows, strict=True), fold_case=True), settings_for("q"))
    rng = np.random.default_rng(0)
    triples = [rng.permutation(len(WORDS))[:3] for _ in range(1500)]
    texts = [" ".join([WORDS[a]] * 5 + [WORDS[b]] * 3 + [WORDS[c], f"n{i}"]) for i, (a, b, c) in enumerate(triples)]
    truth = np.array([rng.choice(triple, p=TRUE_RANK) for triple in triples])
    rules = {
        "majority": majority,
        "knowing": knowing(texts, [WORDS[label] for label in truth]),
        "deaf": lambda text, shown, choices: choices[0],
    }
    return index, HeldOut(index.look_up(texts), truth), rules


def environment(llm, settings, budget=None):
    index, _, rules = task()
    meter = Meter(ScriptedLLM(rules[llm]), budget)
    model = untrained_model(settings, index, 4096)
    return Environment(model.selector.features(model.context(meter)), EveryStep(), K), meter


class EveryStep(RightPrediction):
    """Checkpoints are judged by the return that these tests look at."""

    adds_up = True


def trained_on(llm, settings, plan, **options):
    world = environment(llm, settings)[0]
    agent = new_agent(settings, world.features)
    return agent, train(agent, world, plan, settings, **options)


@cache
def trained(agent, llm, diversity=0.0):
    settings, rows = settings_for(agent, diversity), task()[1]
    return trained_on(llm, settings, Plan(rows[:1000], rows[1000:1200], 3, 900, 1))[0]


def play(agent, llm):
    unseen = task()[1][1200:]
    return environment(llm, settings_for("q"))[0].roll_out(agent, unseen)


def mean_return(agent, llm):
    return (play(agent, llm).accuracy * settings_for("q").training.discount ** np.arange(K)[:, None]).sum(0).mean()


class Recorder(Observer):
    saved = ()

    def checkpoint(self, episode, weights):
        self.saved += (weights,)


class Fixed:
    def __init__(self, ranks):
        self.places = [rank * K + ranks[:step].count(rank) for step, rank in enumerate(ranks)]

    def act(self, observation, progress=None):
        return np.full(len(observation.allowed), self.places[observation.state.step])


@cache
def best_return(llm):
    """Examples of one label are alike to these LLMs, so the sequences of label ranks are all the choices there are."""
    return max(mean_return(Fixed(ranks), llm) for ranks in itertools.product(range(4), repeat=K))


@pytest.mark.parametrize("agent", ["q", "ppo"])
@pytest.mark.parametrize(("llm", "other"), [("majority", "knowing"), ("knowing", "majority")])
def test_policy_nears_the_best_return_and_beats_one_trained_for_another_llm(agent, llm, other):
    own = mean_return(trained(agent, llm), llm)
    assert mean_return(Fixed((0, 0, 0)), llm) < 0.7 * best_return(llm)
    assert own >= 0.95 * best_return(llm)
    assert own > mean_return(trained(agent, other), llm) + 0.1


@pytest.mark.parametrize("agent", ["q", "ppo"])
def test_diversity_reward_raises_diversity_when_the_llm_ignores_its_prompt(agent):
    def diversity(weight):
        settings, rows = settings_for(agent, weight), task()[1]
        checkpoints = Recorder()
        wrong = replace(rows, truth=np.ones_like(rows.truth))  # never what this LLM says, so only λ can teach
        policy, _ = trained_on("deaf", settings, Plan(wrong[:1000], wrong[1000:1020], 1, 440, 1), observer=checkpoints)
        policy.load(checkpoints.saved[-1])
        return play(policy, "deaf").diversity_gain.sum(0).mean()

    assert diversity(1.0) > max(0.95, diversity(0.0) + 0.15)


@pytest.mark.parametrize("agent", ["q", "ppo"])
def test_training_stays_within_its_budget_and_returns_the_best_checkpoint(agent):
    settings, rows, recorder = settings_for(agent), task()[1], Recorder()
    world, meter = environment("majority", settings)
    policy = new_agent(settings, world.features)
    outcome = train(policy, world, plan_training(rows[:80], 2000 // K, settings), settings, recorder)
    scores = [point["validation_reward"] for point in outcome.curve if "validation_reward" in point]
    best = recorder.saved[len(scores) - 1 - np.argmax(scores[::-1])]

    assert 2000 - K < meter.usage.llm_calls <= 2000
    assert len(scores) == 4 and scores[0] < max(scores)
    assert all(np.array_equal(best[name], array) for name, array in policy.weights().items())


@pytest.mark.parametrize("agent", ["q", "ppo"])
def test_policy_picks_k_distinct_real_candidates(agent):
    inputs = task()[1][1200:].inputs
    places = choose(
        trained(agent, "majority"), environment("majority", settings_for(agent))[0].features, inputs, K
    ).chosen
    assert all(len(set(row)) == K and NONE not in row for row in inputs.demonstrations(places))


@pytest.mark.parametrize("agent", ["q", "ppo"])
@pytest.mark.parametrize("llm", ["majority", "knowing"])
def test_sparing_the_calls_that_cannot_matter_changes_no_choice(agent, llm):
    policy, inputs = trained(agent, llm), task()[1].inputs[:200]
    (usual, every_step), (other, spared) = (environment(llm, settings_for(agent)) for _ in range(2))
    expected = choose(policy, usual.features, inputs, K)
    found = choose(policy, SparingFeatures(**vars(other.features), actor=policy), inputs, K)
    assert found.chosen.tolist() == expected.chosen.tolist()
    if llm == "majority":  # its predictions tell a policy little
        assert spared.usage.llm_calls < every_step.usage.llm_calls


def test_the_last_policy_can_be_kept_where_the_held_out_rows_would_not_keep_it():
    rows, settings = task()[1], settings_for("ppo")
    plan = Plan(rows[:100], rows[-FEWEST_ROWS:], 2, 96, 1)
    (untrained, judged), (last, unjudged) = (
        trained_on("majority", settings, plan, lead_in_errors=1000, keep_last=keep) for keep in (False, True)
    )
    assert (judged.kept_episode, unjudged.kept_episode) == (0, 96)
    assert not np.array_equal(untrained.weights()["actor.linear"], last.weights()["actor.linear"])


@pytest.mark.parametrize("agent", ["q", "ppo"])
def test_the_untrained_policy_shows_the_nearest_examples_and_stays_where_too_few_rows_can_judge(agent):
    rows = task()[1]
    policy, outcome = trained_on("majority", settings_for(agent), Plan(rows[:100], rows[-FEWEST_ROWS + 1 :], 1, 200, 1))
    state = choose(policy, environment("majority", settings_for(agent))[0].features, rows.inputs[:50], K)
    similarity = [np.take_along_axis(state.inputs.similarity, at, 1) for at in (state.chosen, state.inputs.nearest(K))]
    assert similarity[0] == pytest.approx(similarity[1])
    assert outcome.note("the nearest examples").startswith("The untrained policy, the nearest examples, was kept")
