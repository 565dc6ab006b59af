"""The training loop, for any agent and preset."""

import numpy as np

from rdes.classify.index import FEWEST_LABELS, HeldOut
from rdes.progress import SILENT, Observer
from rdes.rl.mdp import Agent, Preset, anneal, roll_out
from rdes.settings import Settings

Curve = list[dict[str, float]]


def new_agent(settings: Settings) -> Agent:
    if settings.agent == "q":
        from rdes.rl.qlearning import QAgent

        return QAgent(settings.training, settings.k, settings.k * max(settings.k, FEWEST_LABELS), settings.seed)
    from rdes.rl.ppo import PPOAgent

    return PPOAgent(settings.training, settings.seed)


def split(rows: HeldOut, episodes: int, settings: Settings) -> tuple[HeldOut, HeldOut]:
    """Rows to train on, and as many as every checkpoint can be scored on out of `episodes` in all."""
    training = settings.training
    size = min(len(rows) // 2, int(episodes * training.validation_share) // training.checkpoints)
    return rows[size:], rows[:size]


def train(
    preset: Preset,
    examples: HeldOut,
    validation: HeldOut,
    episodes: int,
    settings: Settings,
    observer: Observer = SILENT,
) -> tuple[Agent, Curve]:
    """Play at most `episodes`, and return the checkpoint that earned most on `validation`, diversity aside."""
    training, agent, rng = settings.training, new_agent(settings), np.random.default_rng(settings.seed)
    episodes -= training.checkpoints * len(validation)
    order = np.concatenate([rng.permutation(len(examples)) for _ in range(episodes // len(examples) + 1)])[:episodes]
    batches = np.array_split(order, -(-episodes // training.batch_episodes))
    checks = {-(-len(batches) * (i + 1) // training.checkpoints) for i in range(training.checkpoints)}

    curve: Curve = []
    episode, best, best_weights = 0, -np.inf, {}
    for done, rows in enumerate(batches, start=1):
        batch, weight = examples[rows], anneal(episode, training.diversity)
        rollout = roll_out(agent, preset, batch.inputs, batch.truth, settings.k, episode)
        point = {
            "reward": float(rollout.rewards(weight).sum(0).mean()),
            "accuracy_reward": float(rollout.accuracy.sum(0).mean()),
            "diversity": float(rollout.diversity_gain.sum(0).mean()),
            "lambda": weight,
            **agent.learn(rollout, weight, episode),
        }
        episode += len(rows)
        if done in checks:
            greedy = roll_out(agent, preset, validation.inputs, validation.truth, settings.k)
            point["validation_reward"] = float(greedy.accuracy.sum(0).mean())
            observer.checkpoint(episode, agent.weights())
            if point["validation_reward"] >= best:
                best, best_weights = point["validation_reward"], agent.weights()
        observer.metrics(episode, point)
        curve.append({"episode": episode, **point})
    agent.load(best_weights)
    return agent, curve
