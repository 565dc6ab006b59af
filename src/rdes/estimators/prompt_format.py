"""Plain prompt or chat? Where an LLM takes both, a few held-out rows decide."""

from dataclasses import replace

import numpy as np

from rdes.estimators.model import Model
from rdes.kinds.generate import Generation
from rdes.llm import LLM, Meter, Reply, Request, Usage
from rdes.llm.base import in_chat
from rdes.progress import Observer
from rdes.prompts.prompt import Prompt
from rdes.retrieval.candidates import HeldOut
from rdes.selectors.fixed import Nearest

ROWS, FEWEST_ROWS = 24, 12
LEAST_BUDGET = 400
"""A smaller budget is better spent on training."""
SEARCHED = 500


def _cases(model: Model, held_out: HeldOut, meter: Meter) -> list[tuple[Prompt, int]]:
    """Prompts of the nearest examples, with their truths. A choice among labels must offer the true one and another."""
    rows = held_out[np.random.default_rng(model.settings.seed).permutation(len(held_out))[:SEARCHED]]
    cases = zip(replace(model, selector=Nearest()).prompts(rows.inputs, meter), rows.truth.tolist(), strict=True)
    writes = isinstance(model.kind, Generation)
    return [(own, truth) for own, truth in cases if writes or (len(own.labels) > 1 and truth in own.labels)][:ROWS]


def _request(model: Model, prompt: Prompt, truth: int) -> Request:
    if isinstance(model.kind, Generation):
        return model.kind.likelihood_request(prompt, model.pool.labels[truth])
    return model.kind.request(prompt)


def _worth(model: Model, prompt: Prompt, truth: int, reply: Reply) -> float:
    """From 0 to 1: the chance of the true label, or of each token of the true output, or else the metric."""
    if isinstance(model.kind, Generation) and reply.logprobs:
        return float(np.exp(reply.logprobs[0] / max(reply.completion_tokens, 1)))
    reading = model.kind.read(prompt, reply)
    if reading.probabilities is not None:
        return float(reading.probabilities[prompt.labels.index(truth)])
    return 0.0 if reading.output is None else model.kind.score(reading.output, model.pool.labels[truth])


def choose_format(model: Model, held_out: HeldOut | None, llm: LLM, observer: Observer) -> tuple[Model, LLM]:
    """The model with the outcome in its training record, and the LLM in the better format.

    The plain prompt is shorter, so it stays unless the chat leads by a standard error.
    """
    settings, llm_settings = model.settings, model.training.llm
    is_open = llm_settings is not None and llm_settings.chat_template is None and settings.preset == "default"
    if not (is_open and held_out and settings.task != "multilabel" and settings.training.budget >= LEAST_BUDGET):
        return model, llm
    if not (chat := in_chat(llm)) or len(cases := _cases(model, held_out, Meter(llm, 0))) < FEWEST_ROWS:
        return model, llm
    observer.phase("Trying a plain prompt and a chat", 2 * len(cases))
    requests, usage, worths = [_request(model, *case) for case in cases], Usage(), []
    for meter in (Meter(llm, None, observer.advance), Meter(chat, None, observer.advance)):
        worths.append([_worth(model, *case, reply) for case, reply in zip(cases, meter.ask(requests), strict=True)])
        usage += meter.usage
    plain_worth, chat_worth = np.array(worths)
    leads = chat_worth - plain_worth
    chat_wins = bool(leads.mean() > leads.std(ddof=1) / np.sqrt(len(leads)))
    note = (
        f"The prompt is {'a chat' if chat_wins else 'plain text'}: on {len(cases)} held-out examples, plain text "
        f"scored {plain_worth.mean():.2f} and a chat {chat_worth.mean():.2f}."
    )
    assert llm_settings is not None
    decided = llm_settings.model_copy(update={"chat_template": chat_wins})
    training = replace(model.training, llm=decided, usage=usage, notes=(note,))
    return replace(model, training=training), chat if chat_wins else llm
