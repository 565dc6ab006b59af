"""What the baselines that learn have in common: they choose rows of the pool once, for all inputs."""

from dataclasses import dataclass, replace

from rdes.paper.probing import PoolProber
from rdes.progress import Observer
from rdes.retrieval.candidates import Candidates, HeldOut
from rdes.selectors.base import Fitted, SelectionContext, Selector
from rdes.selectors.fixed import AtRandom

TOO_LITTLE = "The budget or the pool is too small for this baseline, so random examples serve."


@dataclass(frozen=True)
class Curated(Selector):
    """Shows the rows that fitting chose, or random ones if it chose none."""

    rows: tuple[int, ...] = ()

    def curate(self, prober: PoolProber) -> list[int]:
        """Rows of the pool; none when the budget or the pool is too small."""
        raise NotImplementedError

    def fit(self, context: SelectionContext, held_out: HeldOut | None, observer: Observer) -> Fitted:
        rows = tuple(self.curate(PoolProber(context)))
        return Fitted(replace(self, rows=rows), () if rows else (TOO_LITTLE,))

    def select(self, inputs: Candidates, context: SelectionContext) -> list[list[int]]:
        return [list(self.rows) for _ in inputs.texts] if self.rows else AtRandom().select(inputs, context)
