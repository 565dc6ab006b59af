"""Multi-label classification: the output is any set of the pool's labels, even the empty one."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from rdes.examples import Pool
from rdes.io.label_sets import as_output, labels_in
from rdes.kinds.base import Reading
from rdes.kinds.label_prompts import LabelPrompts
from rdes.llm import Reply, WriteRequest
from rdes.llm.label_parsing import after_reasoning
from rdes.prompts.layouts import Markers
from rdes.prompts.prompt import Prompt
from rdes.prompts.text import estimate_tokens

LONGEST_REPLY = 256  # tokens


def label_matrix(pool: Pool) -> tuple[list[str], sp.csr_array]:
    """The sorted labels of a pool whose outputs are sets of them, and a matrix of its rows by those."""
    sets = [labels_in(output) for output in pool.labels]
    labels = sorted({label for own in sets for label in own})
    column = {label: place for place, label in enumerate(labels)}
    columns = np.array([column[label] for own in sets for label in own], np.int32)
    entries = np.ones(len(columns), np.float32), columns, np.cumsum([0, *map(len, sets)])
    return labels, sp.csr_array(entries, (len(sets), len(labels)))[pool.y]


def f1(predicted: str, true: str) -> float:
    """Of two sets of labels. Two empty sets agree."""
    ours, theirs = set(labels_in(predicted)), set(labels_in(true))
    return 2 * len(ours & theirs) / (len(ours) + len(theirs)) if ours or theirs else 1.0


class Multilabel(LabelPrompts):
    """The LLM writes a list, and only the labels that the demonstrations show are read from it."""

    layout = Markers("Text:", "Labels:")

    @cached_property
    def _labelled(self) -> tuple[list[str], sp.csr_array]:
        return label_matrix(self.pool)

    @cached_property
    def labels(self) -> list[str]:
        return self._labelled[0]

    @cached_property
    def _no_label(self) -> str:
        return "(no label)" if "none" in map(str.casefold, self.names) else "none"

    @cached_property
    def _separator(self) -> str:
        return "; " if any("," in name for name in self.names) else ", "

    @cached_property
    def reply_tokens(self) -> int:
        """Room for the longest example's labels, rounded up so that a change of the pool seldom changes it."""
        return min(LONGEST_REPLY, (estimate_tokens(max(self.pool.labels, key=len)) // 32 + 1) * 32)

    def _labels_of(self, row: int) -> list[int]:
        matrix = self._labelled[1]
        return list(matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]].tolist())

    def _answer(self, row: int) -> str:
        return self._separator.join(self.names[label] for label in self._labels_of(row)) or self._no_label

    def _offer(self, rows: Sequence[int]) -> tuple[tuple[int, ...], str]:
        labels = tuple(sorted({label for row in rows for label in self._labels_of(row)}))
        return labels, self._glossary(labels)

    def request(self, prompt: Prompt) -> WriteRequest:
        return WriteRequest(*prompt.plain(), self.reply_tokens, ("\n",), messages=prompt.chat())

    def read(self, prompt: Prompt, reply: Reply) -> Reading:
        """`probabilities` has 1 for each label on offer that was written. A list that was cut short is invalid."""
        if reply.error:
            return Reading(None, error=reply.error)
        names = [self.names[label] for label in prompt.labels]
        longest_first = "|".join(map(re.escape, sorted([*names, self._no_label], key=len, reverse=True)))
        answer = after_reasoning(reply.text).partition(self.layout.next_example)[0]
        found = set(re.findall(rf"(?<!\w)(?:{longest_first})(?!\w)", answer, re.IGNORECASE))
        if reply.cut or not found:
            return Reading(None, reply=reply.text)
        in_another_case = {name.casefold() for name in found.difference(names)}
        written = np.array([name in found or name.casefold() in in_another_case for name in names], float)
        output = as_output(self.labels[prompt.labels[place]] for place in np.flatnonzero(written))
        return Reading(output, written, reply.text)

    def score(self, predicted: str, true: str) -> float:
        return f1(predicted, true)
