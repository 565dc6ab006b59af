"""What a command says about its use of the LLM, before and after."""

import logging
from collections.abc import Callable

from rdes.estimators.estimate import describe
from rdes.llm import LLMSettings, Meter, Usage

log = logging.getLogger("rdes")

INCOMPLETE = 3


def announce(estimate: Callable[[], Usage] | None, llm: LLMSettings, budget: int | None, dry_run: bool) -> None:
    """Print the estimate of a dry run, and log it before a server is asked. It is None where the LLM is not used."""
    if dry_run:
        print(describe(estimate(), llm, budget) if estimate else "Estimate: 0 LLM calls. No text goes to the LLM.")
    elif estimate and llm.remote:
        log.info(describe(estimate(), llm, budget))


def exit_code(meter: Meter, *, only_controls_refused: bool = False) -> int:
    """Warns of requests without a reply. It is no failure if the budget ran out for a control alone."""
    if trouble := meter.trouble():
        log.warning(trouble)
    return INCOMPLETE if meter.failures or (meter.refused and not only_controls_refused) else 0
