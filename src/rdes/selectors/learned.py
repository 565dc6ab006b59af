"""Selectors that follow a policy."""

from dataclasses import dataclass, field

import numpy as np

from rdes.generate.index import AnswerIndex
from rdes.kinds.generate import Generation
from rdes.progress import Observer
from rdes.retrieval.candidates import NONE, Candidates, HeldOut
from rdes.rl.environment import Actor, Environment, Features, State, choose
from rdes.rl.label_features import PaperFeatures, PriorFeatures, SparingFeatures, WidthFeatures
from rdes.rl.part_features import PartFeatures
from rdes.rl.policy import Policy, new_agent
from rdes.rl.rewards import OutputReward, RightPrediction
from rdes.rl.training import FEWEST_ROWS, plan_training, train
from rdes.selectors.base import Fitted, SelectionContext, Selector
from rdes.selectors.fixed import Nearest
from rdes.settings import Settings

TOO_LITTLE = "The budget or the pool is too small to train a policy"
FEWEST_EXAMPLES = 2 * FEWEST_ROWS
"""A smaller pool could never validate a trained policy, so a generator spends no calls on one."""


@dataclass(frozen=True)
class Learned(Selector):
    """Without a policy, it gives the nearest examples."""

    policy: Policy | None = None
    _actors: dict[int, Actor] = field(default_factory=dict, init=False, repr=False, compare=False)
    """By k. Making one takes longer than a selection."""

    def features(self, context: SelectionContext) -> Features:
        raise NotImplementedError

    def select(self, inputs: Candidates, context: SelectionContext) -> list[list[int]]:
        if self.policy is None:
            return Nearest().select(inputs, context)
        features, settings = self.features(context), context.settings
        k = settings.most_demonstrations if features.may_stop else settings.k
        if k not in self._actors:
            self._actors[k] = self.policy.actor(settings, features)
        return features.demonstrations(self._choose(self._actors[k], features, inputs, k))

    def _choose(self, actor: Actor, features: Features, inputs: Candidates, k: int) -> State:
        return choose(actor, features, inputs, k)

    def __reduce__(self) -> tuple[type, tuple[Policy | None]]:
        return type(self), (self.policy,)


class LearnedForLabels(Learned):
    """The default classifier's. It is fitted together with the combination that it serves."""

    def features(self, context: SelectionContext) -> Features:
        """Q-learning keeps to k demonstrations, and so do the policies of formats 1 to 4."""
        names = self.policy.state_names if self.policy else WidthFeatures.state_names
        has_fixed_width = context.settings.agent == "q" or names == PriorFeatures.state_names
        return PriorFeatures() if has_fixed_width else WidthFeatures(context.settings.k)


class LearnedForOutputs(Learned):
    """The default generator's. Fitting goes on from the policy that it has."""

    def features(self, context: SelectionContext) -> PartFeatures:
        assert isinstance(context.kind, Generation)
        return PartFeatures(context.kind)

    def fit(self, context: SelectionContext, held_out: HeldOut | None, observer: Observer) -> Fitted:
        assert self.policy
        settings, training = context.settings, context.settings.training
        plan = None
        if held_out and len(held_out) >= FEWEST_EXAMPLES:
            plan = plan_training(held_out, training.budget, settings, training.group_size)
        if plan is None:
            reason = TOO_LITTLE if training.budget else "With a budget of 0 no policy was trained"
            return Fitted(self, (f"{reason}, so the starting policy chooses the demonstrations.",))
        features = self.features(context)
        agent = self.policy.agent(settings, features, training.group_size)
        reward = OutputReward(features, context.meter, training.token_price)
        trained = train(agent, Environment(features, reward, settings.k), plan, settings, observer)
        source = "the true output's likelihood" if reward.temperature else "the metric of what the LLM wrote"
        notes = (f"The reward was {source}.", trained.note("the start"))
        return Fitted(type(self)(Policy.of(agent, features)), notes, trained.curve)


class LearnedAsInPaper(Learned):
    """The LLM predicts after every demonstration, and is rewarded for being right."""

    LEAD_IN_ERRORS = 1.0
    """Being right is a noisy reward, so among several checkpoints one would often lead by chance."""
    KEEPS_LAST = False

    def features(self, context: SelectionContext) -> Features:
        index = context.index
        places = {label: place for place, label in enumerate(index.labels)}
        as_label = index.answer_in if isinstance(index, AnswerIndex) else str

        def label_by_llm(texts: list[str], demonstrations: list[list[int]]) -> np.ndarray:
            outputs = (
                read.output for read in context.ask(list(map(context.kind.prompt, texts, demonstrations, strict=True)))
            )
            return np.array([NONE if output is None else places.get(as_label(output), NONE) for output in outputs])

        return PaperFeatures(index.index, len(places), label_by_llm)

    def _choose(self, actor: Actor, features: Features, inputs: Candidates, k: int) -> State:
        assert isinstance(features, PaperFeatures)
        return choose(actor, SparingFeatures(**vars(features), actor=actor), inputs, k)

    def calls(self, settings: Settings) -> int:
        return settings.k - 1 if self.policy else 0

    def fit(self, context: SelectionContext, held_out: HeldOut | None, observer: Observer) -> Fitted:
        settings, plan = context.settings, None
        if held_out:
            rows = held_out[np.random.default_rng(settings.seed).permutation(len(held_out))]
            plan = plan_training(rows, settings.training.budget // settings.k, settings)
        if plan is None:
            return Fitted(type(self)(), (f"{TOO_LITTLE}, so the nearest examples serve as demonstrations.",))
        features = self.features(context)
        agent, environment = new_agent(settings, features), Environment(features, RightPrediction(), settings.k)
        trained = train(
            agent, environment, plan, settings, observer, lead_in_errors=self.LEAD_IN_ERRORS, keep_last=self.KEEPS_LAST
        )
        policy = Policy.of(agent, features) if trained.kept_episode else None
        return Fitted(type(self)(policy), (trained.note("the nearest examples"),), trained.curve)


class LastAsInPaper(LearnedAsInPaper):
    """Keeps the policy that training ends with, as the paper does, even if the nearest examples score better."""

    KEEPS_LAST = True
