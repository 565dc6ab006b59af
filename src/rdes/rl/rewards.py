"""What an episode earns. The default classifier's reward is in `reward_model`."""

import numpy as np

from rdes.kinds.metrics import token_f1
from rdes.llm import Meter, Reply
from rdes.prompts.prompt import Prompt
from rdes.rl.environment import STOP, State
from rdes.rl.part_features import PartFeatures

LEAST_TEMPERATURE = 3.0
"""In nats. An output that the LLM nearly gets right still earns much, and a hopeless one cannot outweigh the rest."""
PARTIAL_CREDIT = 0.5


class RightPrediction:
    """The paper's: 1 at every step after which the LLM predicts the true label."""

    adds_up = False

    def __call__(self, state: State, truth: np.ndarray) -> np.ndarray:
        return state.prediction == truth


class OutputReward:
    """One call an episode: how likely the LLM finds the true output, less a price for each demonstration's tokens.

    A back end that cannot score an output writes one, and that earns its metric, with partial credit.
    """

    adds_up = True

    def __init__(self, features: PartFeatures, meter: Meter, token_price: float) -> None:
        self.features, self.kind, self.meter, self.token_price = features, features.kind, meter, token_price
        self.temperature: float | None = None
        """Set by the first likelihoods, so that long outputs, which are all unlikely, still differ in reward."""

    def __call__(self, state: State, truth: np.ndarray) -> np.ndarray:
        places = state.chosen[:, -1]
        tokens = self.features.relative_tokens(state)[np.arange(len(places)), places]
        price = self.token_price * np.where(places == STOP, 0, tokens)
        return (self._quality(state, truth) if state.done else 0) - price

    def _quality(self, state: State, truth: np.ndarray) -> np.ndarray:
        prompts = list(map(self.kind.prompt, state.inputs.texts, self.features.demonstrations(state), strict=True))
        outputs = [self.kind.pool.labels[place] for place in truth]
        replies = self.meter.ask(list(map(self.kind.likelihood_request, prompts, outputs, strict=True)))
        if self.temperature is None and (losses := [-reply.logprobs[0] for reply in replies if reply.logprobs]):
            self.temperature = max(LEAST_TEMPERATURE, float(np.median(losses)))
        return np.array(list(map(self._earned, prompts, replies, outputs, strict=True)))

    def _earned(self, prompt: Prompt, reply: Reply, true: str) -> float:
        """NaN for a request that failed, which says nothing about its demonstrations."""
        if reply.error:
            return np.nan
        if reply.logprobs and self.temperature:
            return float(np.exp(reply.logprobs[0] / self.temperature))
        output = self.kind.read(prompt, reply).output
        if output is None:
            return 0.0
        score = self.kind.score(output, true)
        return score + (1 - score) * PARTIAL_CREDIT * token_f1(output, true)
