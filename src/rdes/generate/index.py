"""A pool of inputs and free outputs, made searchable."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from rdes.duplicates import near_duplicate_groups
from rdes.errors import InputError
from rdes.examples import Pool
from rdes.generate.candidates import CandidateFinder
from rdes.generate.parts import Parts
from rdes.kinds.metrics import saved_metric
from rdes.progress import SILENT, Observer
from rdes.retrieval.candidates import NONE, Candidates, HeldOut, closest_in_groups, closest_of_groups
from rdes.retrieval.choice import choose_encoder
from rdes.retrieval.index import Comparison, Index, IndexConfig, one_blas_thread
from rdes.retrieval.reading import Corpus
from rdes.retrieval.vectors import Vectors
from rdes.settings import Settings

MOST_HELD_OUT = 1000
PARTS_COMPARED = 2000
"""Encoders are compared on this many of the commonest parts."""
FEWEST_GROUPS = 5
"""A grouped list has this many answers, or k if that is more."""


@dataclass(frozen=True)
class OutputIndex:
    """Finds candidates by their inputs, and by the parts that their outputs have."""

    pool: Pool
    index: Index
    settings: Settings

    @property
    def labels(self) -> list[str]:
        """The distinct outputs."""
        return self.pool.labels

    @property
    def y(self) -> np.ndarray:
        """Each pool row's place in `labels`."""
        return self.pool.y

    @property
    def notes(self) -> tuple[str, ...]:
        """What a user should know about the pool, in sentences."""
        if not (conflicts := self.pool.conflicts):
            return ()
        inputs = "1 input came" if conflicts == 1 else f"{conflicts:,} inputs came"
        return (f"{inputs} with more than one output. The commonest output was kept, and in a tie the latest.",)

    @cached_property
    def parts(self) -> Parts:
        """A word that an output shares only with a passage that most inputs have, such as a schema, is no copy."""
        return Parts.of(self.index.reader.contents(self.pool.inputs), self.pool.outputs)

    @cached_property
    def _finder(self) -> CandidateFinder:
        return CandidateFinder(self.index, self.parts)

    def _candidates(self, texts: Sequence[str], found: Comparison) -> Candidates:
        each = (self._finder.find(text, found.queries[i : i + 1], found.similarity[i]) for i, text in enumerate(texts))
        return Candidates.concatenate(list(each))

    def look_up(self, texts: Sequence[str], vectors: Vectors | None = None) -> Candidates:
        """Each text's candidates. `vectors` are `index.vectors_of(texts)`, if those are at hand."""
        queries = self.index.vectors_of(texts) if vectors is None else vectors
        with one_blas_thread():
            lists = [self._candidates(texts[found.rows], found) for found in self.index.compare(queries)]
        return Candidates.concatenate(lists)

    def ranked_by_similarity(self) -> Self:
        """Its lists always hold the closest examples."""
        return self

    def with_pool(self, pool: Pool) -> Self:
        """The index of `pool`. Nothing of a removed example stays, and only new inputs go through the encoder."""
        _check(pool)
        return replace(self, pool=pool, index=self.index.with_corpus(self.index.corpus_of(pool.inputs)))

    def held_out(self) -> HeldOut | None:
        """Random rows as inputs, each without itself and its near-duplicates. None if there is only one such group."""
        groups = near_duplicate_groups(self.pool.inputs, self.pool.outputs)
        _, distinct = np.unique(groups, return_index=True)
        if len(distinct) < 2:
            return None
        rows = np.random.default_rng(self.settings.seed).permutation(distinct)[:MOST_HELD_OUT]
        lists = []
        with one_blas_thread():
            for found in self.index.compare(self._as_if_new(rows)):
                found.similarity[groups[rows[found.rows], None] == groups] = -np.inf
                lists.append(self._candidates([self.pool.inputs[row] for row in rows[found.rows]], found))
        return HeldOut(Candidates.concatenate(lists), self.y[rows])

    def _as_if_new(self, rows: np.ndarray) -> Vectors:
        """The rows' vectors without the terms that no other row has, since a new input's unknown terms are dropped."""
        vectors = self.index.vectors
        in_several_rows = np.bincount(vectors.sparse.indices, minlength=vectors.sparse.shape[1]) > 1
        known = self.index.lexicon.as_if_new(vectors.sparse[rows], in_several_rows)
        return Vectors(known, vectors.dense[rows])


class AnswerIndex(OutputIndex):
    """For the paper's preset, which needs labels. Outputs that the metric takes for the same answer share one."""

    @cached_property
    def _answers(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(
            np.array([self.answer_in(output) for output in self.pool.outputs], object), return_inverse=True
        )

    def answer_in(self, output: str) -> str:
        return saved_metric(self.settings.metric or "exact").canonical(output) or output

    @cached_property
    def labels(self) -> list[str]:
        """The distinct answers."""
        return list(self._answers[0])

    @property
    def y(self) -> np.ndarray:
        return self._answers[1]

    def _candidates(self, texts: Sequence[str], found: Comparison) -> Candidates:
        k, by_answer = self.settings.k, np.argsort(self.y, kind="stable")
        bounds = np.searchsorted(self.y[by_answer], np.arange(len(self.labels) + 1))
        similarity = found.similarity[:, by_answer]
        nearest = closest_of_groups(similarity, bounds)
        answers = np.argsort(-nearest, axis=1, kind="stable")[:, : max(k, FEWEST_GROUPS)]
        places, closeness = closest_in_groups(similarity, bounds, answers, k)
        rows = np.where(places == NONE, NONE, by_answer[places])
        return Candidates(np.array(texts, object), rows, closeness, np.repeat(answers, k, axis=1))


def _check(pool: Pool) -> None:
    if not len(pool):
        raise InputError("There are no examples. Give at least one input with its output.")


def output_index(pool: Pool, index: Index, settings: Settings) -> OutputIndex:
    return (AnswerIndex if settings.preset == "paper" else OutputIndex)(pool, index, settings)


def build_output_index(pool: Pool, settings: Settings, observer: Observer = SILENT) -> OutputIndex:
    _check(pool)
    config = IndexConfig.of(settings)
    corpus = Corpus.of(pool.inputs, config.analysers)

    def parts_of(rows: np.ndarray) -> sp.csr_array:
        parts = Parts.of([corpus.contents[row] for row in rows], [pool.outputs[row] for row in rows]).matrix
        return parts[:, np.argsort(-parts.sum(0), kind="stable")[:PARTS_COMPARED]]

    choice = choose_encoder(config.encoder, corpus, pool.outputs, parts_of, settings.seed, observer)
    return output_index(pool, Index.of(choice, observer), settings)
