"""Give each family of baselines the prompt that suits it best, as judged on rows of the pool.

Two things can hold a baseline back that are no fault of its method. The LLM may need its chat template to follow an
instruction. And without relevant demonstrations, it prefers short and common labels whatever the text says.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rdes.estimators.model import Model
from rdes.kinds.base import Reading
from rdes.kinds.classify import ListedClassification
from rdes.llm import LLM, ChoiceRequest, Meter, Reply
from rdes.llm.base import in_chat
from rdes.prompts.prompt import Prompt
from rdes.selectors.base import SelectionContext

LABELLED_ROWS, WRITTEN_ROWS = 48, 16
"""The rows of a trial. A written output costs several times as much as a label."""
FEWEST_ROWS = 8
VALID_WORTH = 0.25
"""Added to the score of a valid reply. Where the LLM gets next to nothing right, that decides."""
LEAST_PROBABILITY = 1e-30


class Debiased(ListedClassification):
    """Takes from each label's score what the LLM gives that label on average.

    That needs a score for every label. It is that of the label's beginning, which costs a fraction of the whole.
    """

    def __init__(self, model: Model, bias: np.ndarray) -> None:
        super().__init__(model.pool, model.settings, model.context_length)
        self.bias = bias

    def request(self, prompt: Prompt) -> ChoiceRequest:
        return replace(super().request(prompt), exact=True, whole=False)

    def read(self, prompt: Prompt, reply: Reply) -> Reading:
        if reply.logprobs is not None:
            reply = replace(reply, logprobs=tuple(reply.logprobs - self.bias))
        return super().read(prompt, reply)


def debiased(model: Model, bias: np.ndarray) -> Model:
    kind = Debiased(model, bias)

    def strategy(prompts: Sequence[Prompt], context: SelectionContext) -> list[Reading]:
        return model.strategy(prompts, replace(context, kind=kind))

    return replace(model, strategy=strategy)


@dataclass(frozen=True)
class Prompting:
    """How a family's prompts are sent, and their replies read."""

    chat: bool = False
    """Whether to put them in the chat template of an LLM that otherwise gets plain text."""
    bias: np.ndarray | None = None
    """The LLM's mean log-probability of each label."""

    def __str__(self) -> str:
        return ", ".join(["chat"] * self.chat + ["debiased"] * (self.bias is not None))

    def apply(self, model: Model, llm: LLM) -> tuple[Model, LLM]:
        return model if self.bias is None else debiased(model, self.bias), (self.chat and in_chat(llm)) or llm


Trial = tuple[Prompting, np.ndarray]
"""A way of prompting, and what it earned on each row."""


def trial_rows(model: Model) -> list[int]:
    count = LABELLED_ROWS if model.settings.task == "classify" else WRITTEN_ROWS
    rows = np.random.default_rng(model.settings.seed).permutation(len(model.pool))[:count].tolist()
    return rows if len(rows) >= FEWEST_ROWS else []


def most_trial_calls(model: Model) -> int:
    """In one format. A label is asked for twice: as usual, and with a score for every label."""
    return len(trial_rows(model)) * (2 if model.settings.task == "classify" else 1)


def choose_prompting(model: Model, meter: Meter, may_chat: bool) -> Prompting:
    """For the family whose simplest member is `model`. The meter's budget and usage cover the trial.

    The prompt stays as it is unless another way leads it by a standard error.
    """
    rows, chat = trial_rows(model), in_chat(meter.llm) if may_chat else None
    if not rows or not (chat or _scores_labels(model, rows[0], meter)):
        return Prompting()
    trials = _try(model, rows, meter, Prompting())
    if chat:
        chat_meter = Meter(chat, meter.budget and meter.budget - meter.usage.llm_calls, meter.on_calls)
        trials += _try(model, rows, chat_meter, Prompting(chat=True))
        meter.usage += chat_meter.usage
    (usual, usual_scores), (best, best_scores) = trials[0], max(trials, key=lambda trial: trial[1].mean())
    leads = best_scores - usual_scores
    return best if leads.mean() > leads.std(ddof=1) / np.sqrt(len(leads)) else usual


def _scores_labels(model: Model, row: int, meter: Meter) -> bool:
    """One call shows whether there is a bias to measure."""
    return model.settings.task == "classify" and _ask_about(model, [row], meter)[0].scored


def _try(model: Model, rows: list[int], meter: Meter, prompting: Prompting) -> list[Trial]:
    """What each row's reply is worth as it stands, and if the LLM scores the labels, also without its bias."""
    pool, readings = model.pool, _ask_about(model, rows, meter)
    worth = [
        0.0 if reading.output is None else VALID_WORTH + model.kind.score(reading.output, pool.outputs[row])
        for reading, row in zip(readings, rows, strict=True)
    ]
    trials = [(prompting, np.array(worth))]
    if model.settings.task == "classify" and all(reading.scored for reading in readings):
        trials += _without_bias(model, rows, meter, prompting)
    return trials


def _without_bias(model: Model, rows: list[int], meter: Meter, prompting: Prompting) -> list[Trial]:
    """Each row is corrected by the bias on the other rows. There is no trial unless all rows get scores."""
    readings = _ask_about(debiased(model, np.zeros(len(model.pool.labels))), rows, meter)
    scored = [reading.probabilities for reading in readings if reading.scored and reading.probabilities is not None]
    if len(scored) < len(rows):
        return []
    logprobs = np.log(np.maximum(scored, LEAST_PROBABILITY))
    bias_of_other_rows = (logprobs.sum(0) - logprobs) / (len(rows) - 1)
    right = (logprobs - bias_of_other_rows).argmax(1) == model.pool.y[rows]
    return [(replace(prompting, bias=logprobs.mean(0)), VALID_WORTH + right)]


def _ask_about(model: Model, rows: list[int], meter: Meter) -> list[Reading]:
    """With no row as its own demonstration."""
    texts, context = [model.pool.inputs[row] for row in rows], model.context(meter)
    selections = model.selector.select(model.look_up(texts), context)
    others = ([other for other in shown if other != row] for row, shown in zip(rows, selections, strict=True))
    return model.strategy(list(map(model.kind.prompt, texts, others, strict=True)), context)
