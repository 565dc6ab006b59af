"""The settings of the method, with their defaults. `docs/settings.md` says what each means."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rdes.validation import Checked

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Weight = Annotated[float, Field(ge=0)]
K = Annotated[int, Field(ge=1, le=32)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Text = Annotated[str, AfterValidator(lambda text: text.encode().decode())]
"""Without half a surrogate pair, which is what a shell's bytes become if they are not UTF-8."""
Task = Literal["classify", "multilabel", "generate"]
Start = Literal["top", "snips", "geoquery"]
"""The benchmarks that the starting policy was trained on."""


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


class Annealing(Checked):
    """Falls from `high` towards `low`, by the factor exp(-rate) an episode. Without a rate it follows the budget."""

    high: Weight
    low: Weight
    rate: Weight | None = None


def _schedule(default: Annealing) -> BeforeValidator:
    """Lets one part of a schedule be set alone."""
    return BeforeValidator(lambda given: default.model_dump() | given if isinstance(given, dict) else given)


USUAL_K = 5
WIDEST_PROMPT = 12
EPSILON = Annealing(high=1.0, low=0.05)
DIVERSITY = Annealing(high=0.5, low=0.0)


class QSettings(Checked):
    learning_rate: Share = 0.1
    replays: Count = 12
    epsilon: Annotated[Annealing, _schedule(EPSILON)] = EPSILON


class PPOSettings(Checked):
    learning_rate: Share = 0.003
    hidden: Count = 32
    epochs: Count = 8
    clip_coef: Share = 0.3
    gae_lambda: Share = 0.8
    value_coef: Weight = 0.5
    entropy_coef: Weight = 0.01


class Training(Checked):
    budget: int = Field(1200, ge=0)
    batch_episodes: Count = 12
    group_size: int = Field(4, ge=2)
    token_price: Weight = 0.005
    validation_share: float = Field(0.25, gt=0, lt=1)
    checkpoints: Count = 3
    discount: float = Field(0.9, ge=0, lt=1)
    diversity: Annotated[Annealing, _schedule(DIVERSITY)] = DIVERSITY
    q: QSettings = QSettings()
    ppo: PPOSettings = PPOSettings()


class Reasoning(Checked):
    chains: Count = 1
    steps: Count = 2
    max_tokens: Count = 48
    temperature: float = Field(0.7, ge=0, le=2)


INSTRUCTIONS = {
    "classify": "Classify the text.",
    "multilabel": "Give all the labels of the last text, as in the examples.",
    "generate": "Write the output for the last input, as in the examples.",
}
ONLY_FOR: dict[str, tuple[Task, ...]] = {
    **dict.fromkeys(("precision", "out_of_scope", "out_of_scope_share", "max_k"), ("classify",)),
    **dict.fromkeys(("threshold", "descriptions", "trust_labels"), ("classify", "multilabel")),
    **dict.fromkeys(("preset", "agent"), ("classify", "generate")),
    **dict.fromkeys(("metric", "template", "example_template", "start_without"), ("generate",)),
    **dict.fromkeys(("max_prompt_tokens", "max_output_tokens"), ("generate",)),
}
"""The tasks of each setting that means nothing to the others."""


class Settings(Checked):
    task: Task = "classify"
    preset: Literal["default", "paper"] = "default"
    agent: Literal["ppo", "q"] = "ppo"
    k: K = USUAL_K
    max_k: K | None = None
    seed: Seed = 0
    encoder: str | None = "auto"
    instruction: Text = INSTRUCTIONS["classify"]
    descriptions: dict[str, Text] = Field(default_factory=dict)
    max_text_tokens: int = Field(400, ge=8)
    threshold: Share | None = None
    precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    out_of_scope: Annotated[Text, AfterValidator(_not_blank)] | None = None
    out_of_scope_share: float = Field(0.2, gt=0, lt=1)
    trust_labels: bool = False
    text_columns: list[str] = Field(default_factory=list)
    label_column: str | None = None
    training: Training = Training()
    reasoning: Reasoning = Reasoning()

    # Generation
    metric: str | None = None
    template: Text | None = None
    example_template: Text | None = None
    max_prompt_tokens: Count | None = None
    max_output_tokens: Count | None = None
    start_without: Start | None = None

    @model_validator(mode="before")
    @classmethod
    def _instruction_follows_task(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("instruction") is None:
            return values | {"instruction": INSTRUCTIONS.get(values.get("task", ""), INSTRUCTIONS["classify"])}
        return values

    @model_validator(mode="after")
    def _one_way_to_abstain(self) -> Self:
        if self.threshold is not None and self.precision is not None:
            raise ValueError("A precision sets the threshold. Give one of the two")
        return self

    @model_validator(mode="after")
    def _max_k_is_no_less_than_k(self) -> Self:
        if self.max_k is not None and self.max_k < self.k:
            raise ValueError(f"max_k is below k, which is {self.k}. Lower k too")
        return self

    @property
    def most_demonstrations(self) -> int:
        """The default classifier's PPO policy may show more than k. Whoever chose another k gets no more than that."""
        if (self.task, self.preset, self.agent) != ("classify", "default", "ppo"):
            return self.k
        return self.max_k or (WIDEST_PROMPT if self.k == USUAL_K else self.k)


DEFAULTS = Settings()
