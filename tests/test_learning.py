"""Both agents learn, on a task small enough to enumerate."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from rdes.rl.mdp import choose, roll_out
from scripted import ScriptedLLM, knowing, majority

from rdes.classify.index import HeldOut, build_label_index
from rdes.estimators.model import Model
from rdes.examples import Pool
from rdes.llm import Meter
from rdes.progress import Observer
from rdes.retrieval.candidates import NONE
from rdes.rl.training import train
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
    return Model(settings, index, None, 4096).preset(meter), meter


@cache
def trained(agent, llm, diversity=0.0):
    settings, rows = settings_for(agent, diversity), task()[1]
    return train(environment(llm, settings)[0], rows[:1000], rows[1000:1200], 4500 // K, settings)[0]


def play(agent, llm):
    unseen = task()[1][1200:]
    return roll_out(agent, environment(llm, settings_for("q"))[0], unseen.inputs, unseen.truth, K)


def mean_return(agent, llm):
    return (play(agent, llm).accuracy * settings_for("q").training.discount ** np.arange(K)[:, None]).sum(0).mean()


class Fixed:
    def __init__(self, ranks):
        self.places = [rank * K + ranks[:step].count(rank) for step, rank in enumerate(ranks)]

    def act(self, observation, episode=None):
        return np.full(len(observation.features), self.places[observation.state.step])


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
        wrong = replace(rows, truth=np.ones_like(rows.truth))  # never what this LLM says, so only λ can teach
        policy, _ = train(environment("deaf", settings)[0], wrong[:1000], wrong[1000:1020], 1500 // K, settings)
        return play(policy, "deaf").diversity_gain.sum(0).mean()

    assert diversity(1.0) > max(0.95, diversity(0.0) + 0.15)


@pytest.mark.parametrize("agent", ["q", "ppo"])
def test_training_stays_within_its_budget_and_returns_the_best_checkpoint(agent):
    class Recorder(Observer):
        saved = ()

        def checkpoint(self, episode, weights):
            self.saved += (weights,)

    settings, rows, recorder = settings_for(agent), task()[1], Recorder()
    preset, meter = environment("majority", settings)
    policy, curve = train(preset, rows[:100], rows[100:110], 500 // K, settings, recorder)
    scores = [point["validation_reward"] for point in curve if "validation_reward" in point]
    best = recorder.saved[len(scores) - 1 - np.argmax(scores[::-1])]

    assert 500 - K < meter.usage.llm_calls <= 500
    assert len(scores) == 3
    assert all(np.array_equal(best[name], array) for name, array in policy.weights().items())


@pytest.mark.parametrize("agent", ["q", "ppo"])
def test_policy_picks_k_distinct_real_candidates(agent):
    inputs = task()[1][1200:].inputs
    places = choose(trained(agent, "majority"), environment("majority", settings_for(agent))[0], inputs, K)
    assert all(len(set(row)) == K and NONE not in row for row in inputs.demonstrations(places))
