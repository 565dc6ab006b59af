"""The examples that demonstrations are drawn from, for any kind of task."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np

from rdes.errors import InputError
from rdes.limits import check_pool_size, check_rows

Source = Literal["fit", "added", "description"]
"""A label that has no example gets its name and description as one."""

_SENTENCE_MARKS = r"""\s.,!?;:"'‘’“”„«»¿¡。、،؟।"""
_MARKS_OUTSIDE_NUMBERS = re.compile(rf"(\d(?:[.,: ]\d|\d)*)|[{_SENTENCE_MARKS}]")


def flatten(text: str) -> str:
    """The text on one line, as a prompt shows it."""
    return " ".join(text.split())


def fold(text: str) -> str:
    """The text without differences of case or of Unicode spelling."""
    return unicodedata.normalize("NFKC", text).casefold()


def example_id(text: str, fold_case: bool) -> str:
    """Equal for texts that differ only in their spacing or, with `fold_case`, in their case."""
    identity = flatten(fold(text) if fold_case else text)
    return hashlib.sha256(identity.encode("utf-8", "surrogatepass")).hexdigest()[:16]


def wording_of(text: str) -> str:
    """Equal for texts that differ only in case, spacing or sentence punctuation. "1.5" is not "15"."""
    folded = flatten(fold(text))
    return _MARKS_OUTSIDE_NUMBERS.sub(r"\1", folded) or folded


@dataclass(frozen=True, slots=True)
class Example:
    """An input with its right output."""

    id: str
    """The `example_id` of the input."""
    input: str
    output: str
    source: Source = "fit"
    weight: int = 1
    """The rows that gave this input this output."""
    dissent: int = 0
    """The rows that gave it another."""


@dataclass(frozen=True)
class Pool:
    """One example for each distinct input. Rows are sorted by output, so that a label's rows are one slice."""

    examples: tuple[Example, ...]
    fold_case: bool
    """Whether inputs that differ only in their case are the same input."""
    named: tuple[str, ...] = ()
    """Labels that the pool has even without an example."""

    @classmethod
    def of(cls, inputs: Sequence[str], outputs: Sequence[str], *, fold_case: bool, named: tuple[str, ...] = ()) -> Pool:
        """Repeats of an input merge. Its commonest output wins, and a tie goes to the latest."""
        check_rows(len(inputs))
        rows = zip(inputs, outputs, strict=True)
        examples = (Example(example_id(text, fold_case), text, output) for text, output in rows)
        return cls((), fold_case, named)._holding(examples)

    def _holding(self, examples: Iterable[Example]) -> Pool:
        repeats: dict[str, list[Example]] = {}
        for example in examples:
            repeats.setdefault(example.id, []).append(example)
        merged = sorted(map(_majority, repeats.values()), key=lambda example: example.output)
        check_pool_size(len(merged), sum(len(example.input) + len(example.output) for example in merged))
        return replace(self, examples=tuple(merged))

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, row: int) -> Example:
        return self.examples[row]

    @cached_property
    def inputs(self) -> list[str]:
        """Each row's input."""
        return [example.input for example in self.examples]

    @cached_property
    def outputs(self) -> list[str]:
        """Each row's output."""
        return [example.output for example in self.examples]

    @cached_property
    def labels(self) -> list[str]:
        """The distinct outputs and the `named` labels, sorted."""
        return sorted({*self.outputs, *self.named})

    @cached_property
    def y(self) -> np.ndarray:
        """Each row's place in `labels`. Shape (rows,)."""
        place = {label: i for i, label in enumerate(self.labels)}
        return np.array([place[output] for output in self.outputs], np.int64)

    @property
    def conflicts(self) -> int:
        """How many inputs came with several outputs."""
        return sum(example.dissent > 0 for example in self.examples)

    @cached_property
    def _row_of_id(self) -> dict[str, int]:
        return {example.id: row for row, example in enumerate(self.examples)}

    def row_of(self, text: str) -> int | None:
        """The row whose input this is, if there is one."""
        return self._row_of_id.get(example_id(text, self.fold_case))

    def corrected(self, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[Pool, int]:
        """The pool with these examples, and how many known inputs they gave another output. The latest wins."""
        added = {}
        for text, output in zip(inputs, outputs, strict=True):
            example = Example(example_id(text, self.fold_case), text, output, "added")
            added[example.id] = example
        kept, replaced = [], set()
        for example in self.examples:
            if example.id not in added:
                kept.append(example)
            elif example.output == added[example.id].output:
                kept.append(replace(example, dissent=0))
            elif example.source != "description":
                replaced.add(example.id)
        return self._holding([*kept, *added.values()]), len(replaced)

    @property
    def stand_ins(self) -> list[str]:
        """The labels that have no example but their name and description."""
        return [example.output for example in self.examples if example.source == "description"]

    def with_stand_ins(self, text_by_label: Mapping[str, str]) -> Pool:
        """Each of these labels that has no example gets its text as one, and the earlier stand-ins go."""
        if not text_by_label and not self.stand_ins:
            return self
        real = {example.id: example for example in self.examples if example.source != "description"}
        examples, has_example = dict(real), {example.output for example in real.values()}
        for label, text in text_by_label.items():
            if label not in has_example:
                own = f"{text} {text}" if example_id(text, self.fold_case) in real else text  # another label's example
                stand_in = Example(example_id(own, self.fold_case), flatten(own), label, "description")
                if not stand_in.input or examples.setdefault(stand_in.id, stand_in) != stand_in:
                    raise InputError(f"The label {label[:200]!r} reads like another. Describe it in words of its own.")
        return self._holding(examples.values())

    def without(self, texts: Sequence[str], elsewhere: Collection[str] = ()) -> Pool:
        """The pool without these inputs. Each must be in it, or among the texts that the model has `elsewhere`.

        Copies that differ only in case, spacing or sentence punctuation go too.
        """
        unwanted, wordings = set(map(wording_of, texts)), [wording_of(text) for text in self.inputs]
        if missing := unwanted.difference(wordings, map(wording_of, elsewhere)):
            raise InputError(f"{len(missing)} of these texts are not in the pool, so nothing was removed.")
        return self._holding(compress(self.examples, (wording not in unwanted for wording in wordings)))


def _majority(repeats: list[Example]) -> Example:
    if len(repeats) == 1:
        return repeats[0]
    votes: Counter[str] = Counter()
    for example in repeats:
        votes[example.output] += example.weight
    winner = max(reversed(repeats), key=lambda example: votes[example.output])
    rows = sum(example.weight + example.dissent for example in repeats)
    return replace(winner, weight=votes[winner.output], dissent=rows - votes[winner.output])
