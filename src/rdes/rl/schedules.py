"""Values that fall as training goes on."""

import math

from rdes.rl.environment import Progress
from rdes.settings import Annealing

TIME_CONSTANTS = 4.0
"""A schedule that follows the budget has covered all but 2% of its fall when training ends."""


def anneal(schedule: Annealing, progress: Progress) -> float:
    """λ(t), the paper's Eq. 4: favour varied labels early and accuracy late. Q-learning's ε decays the same way."""
    rate = TIME_CONSTANTS / progress.episodes if schedule.rate is None else schedule.rate
    return schedule.low + (schedule.high - schedule.low) * math.exp(-rate * progress.episode)
