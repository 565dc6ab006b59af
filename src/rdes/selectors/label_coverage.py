"""Demonstrations that between them show an input's likely labels."""

from dataclasses import dataclass

import numpy as np

from rdes.multilabel.index import LabelSetCandidates
from rdes.retrieval.candidates import NONE, Candidates
from rdes.selectors.base import SelectionContext, Selector

STRAY_PRICE = 0.05
"""Of each label that an example has and the input does not, since an LLM tends to copy it."""


@dataclass(frozen=True)
class LabelCoverage(Selector):
    """Greedily takes the example with the most similarity and the most chance in labels that are not yet shown.

    The root of a chance counts, so that a doubtful label, on which the LLM's view matters most, gets an example too.
    """

    def select(self, inputs: Candidates, context: SelectionContext) -> list[list[int]]:
        assert isinstance(inputs, LabelSetCandidates)
        each, missing = np.arange(len(inputs)), np.sqrt(inputs.likely_chances)
        worth = np.where(inputs.rows == NONE, -np.inf, inputs.similarity - STRAY_PRICE * inputs.stray_labels)
        chosen = np.zeros((len(inputs), inputs.most_places(context.settings.k)), int)
        for step in range(chosen.shape[1]):
            chosen[:, step] = best = (worth + (inputs.has_likely * missing[:, None]).sum(2)).argmax(1)
            worth[each, best] = -np.inf
            missing = missing * ~inputs.has_likely[each, best]
        return list(inputs.demonstrations(chosen).tolist())
