"""The one training loop, for any agent and environment."""

from dataclasses import dataclass

import numpy as np

from rdes.progress import SILENT, Observer
from rdes.retrieval.candidates import HeldOut
from rdes.rl.environment import STOP, Agent, Environment, Progress
from rdes.rl.schedules import anneal
from rdes.settings import Settings

Curve = list[dict[str, float]]

FEWEST_ROWS = 16
"""With fewer validation rows, no checkpoint can show that it is better than the untrained policy."""
ENOUGH_ROWS = 100
"""There are fewer checkpoints where that gives each of them more validation rows, up to this many."""


@dataclass(frozen=True)
class Plan:
    """How a budget of episodes and the held-out rows are divided."""

    examples: HeldOut
    validation: HeldOut
    checkpoints: int
    """Besides the untrained policy."""
    episodes: int
    """For training."""
    group_size: int


def plan_training(rows: HeldOut, episodes: int, settings: Settings, group_size: int = 1) -> Plan | None:
    """None if that leaves nothing to train or to validate on. `rows` are in a random order."""
    training = settings.training
    for_validation = max(int(episodes * training.validation_share), min(2 * FEWEST_ROWS, episodes // 2))
    checkpoints = int(np.clip(for_validation // min(ENOUGH_ROWS, max(len(rows) // 2, 1)) - 1, 1, training.checkpoints))
    size = min(len(rows) // 2, for_validation // (checkpoints + 1))
    left = (episodes - size * (checkpoints + 1)) // group_size * group_size
    return Plan(rows[size:], rows[:size], checkpoints, left, group_size) if size and left else None


def with_kept(curve: Curve, episode: int) -> Curve:
    """The curve with `kept` at each checkpoint: 1 at this episode's, and 0 at the others."""
    return [
        point | {"kept": float(point["episode"] == episode)} if "validation_reward" in point else point
        for point in curve
    ]


def kept_episode(curve: Curve) -> int | None:
    """The episode of the checkpoint that the model uses: 0 for the untrained policy, and None without checkpoints."""
    return next((int(point["episode"]) for point in curve if point.get("kept")), None)


@dataclass(frozen=True)
class Trained:
    """The outcome of training. The agent holds the weights that were kept."""

    curve: Curve
    kept_episode: int
    """0 for the untrained policy."""
    lead: float
    """The best checkpoint's mean reward on the validation rows, less the untrained policy's."""
    error: float
    """The standard error of `lead`."""
    rows: int

    def note(self, untrained: str) -> str:
        """Which policy was kept, and why. `untrained` says what the untrained one is."""
        figures = f"{self.lead:+.3f} ± {self.error:.3f} in reward on {self.rows} held-out examples"
        if self.kept_episode:
            return f"The policy after {self.kept_episode:,} episodes was kept: it led {untrained} by {figures}."
        if self.rows < FEWEST_ROWS:
            return (
                f"The untrained policy, {untrained}, was kept: the budget or the pool left {self.rows} held-out "
                f"examples to judge a trained one on, and that takes {FEWEST_ROWS}."
            )
        return f"The untrained policy, {untrained}, was kept: the best trained one's lead was {figures}."


def _batches(plan: Plan, settings: Settings) -> list[np.ndarray]:
    """The rows of each update. A row stands once for each episode of its group."""
    rng, count = np.random.default_rng(settings.seed), plan.episodes // plan.group_size
    passes = [rng.permutation(len(plan.examples)) for _ in range(count // len(plan.examples) + 1)]
    order = np.concatenate(passes)[:count]
    updates = -(-count // settings.training.batch_episodes)
    return [np.repeat(rows, plan.group_size) for rows in np.array_split(order, updates)]


def _mean(values: np.ndarray) -> float:
    """Without the episodes whose request failed."""
    return float(values[~np.isnan(values)].mean()) if not np.isnan(values).all() else 0.0


def train(
    agent: Agent,
    environment: Environment,
    plan: Plan,
    settings: Settings,
    observer: Observer = SILENT,
    *,
    lead_in_errors: float = 0.0,
    keep_last: bool = False,
    rewards_diversity: bool = True,
) -> Trained:
    """Play the plan's episodes, and leave the agent with the best checkpoint.

    The untrained policy competes too, and stays unless the best leads it by more than `lead_in_errors` standard errors.
    With `keep_last`, the last checkpoint is kept however it scores.
    """
    curve: Curve = []
    checkpoints: dict[int, tuple[np.ndarray, dict[str, np.ndarray]]] = {}

    def validate(episode: int) -> dict[str, float]:
        worth = environment.worth(agent, plan.validation)
        checkpoints[episode] = worth, agent.weights()
        observer.checkpoint(episode, agent.weights())
        return {"validation_reward": _mean(worth), "validation_inputs": float(len(worth))}

    def record(episode: int, point: dict[str, float]) -> None:
        observer.metrics(episode, point)
        curve.append({"episode": episode, **point})

    record(0, validate(0))
    batches, episode = _batches(plan, settings), 0
    checks = {-(-len(batches) * (i + 1) // plan.checkpoints) for i in range(plan.checkpoints)}
    for done, rows in enumerate(batches, start=1):
        progress = Progress(episode, plan.episodes)
        diversity_weight = anneal(settings.training.diversity, progress) if rewards_diversity else 0.0
        rollout = environment.roll_out(agent, plan.examples[rows], progress)
        point = {
            "reward": _mean(rollout.rewards(diversity_weight).sum(0)),
            "accuracy_reward": _mean(rollout.accuracy.sum(0)),
            "diversity": _mean(rollout.diversity_gain.sum(0)),
            "demonstrations": _mean((rollout.actions != STOP).sum(0)),
            "lambda": diversity_weight,
            **agent.learn(rollout, diversity_weight, progress),
        }
        episode += len(rows)
        record(episode, point | (validate(episode) if done in checks else {}))

    leads = {
        episode: np.nan_to_num(worth - checkpoints[0][0]) for episode, (worth, _) in checkpoints.items() if episode
    }
    best = max(leads) if keep_last else max(reversed(leads), key=lambda episode: leads[episode].mean())
    lead, rows_used = float(leads[best].mean()), len(plan.validation)
    error = float(leads[best].std() / np.sqrt(max(rows_used - 1, 1)))
    is_proven = rows_used >= FEWEST_ROWS and lead > lead_in_errors * error
    kept = best if is_proven or keep_last else 0
    agent.load(checkpoints[kept][1])
    return Trained(with_kept(curve, kept), kept, lead, error, rows_used)
