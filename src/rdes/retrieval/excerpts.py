"""The passages of a long text that say most about its label, wherever they stand in it.

Their words give a shortlist, and a small encoder, the scout, ranks that by meaning. The index's own encoder and the LLM
then need to read only the best.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rdes.boilerplate import Boilerplate
from rdes.prompts.text import estimate_tokens, fits
from rdes.retrieval.encoder import Encoder
from rdes.retrieval.evidence import Anchors, Labelling, MeaningEvidence, WordEvidence
from rdes.retrieval.passages import passages_of, size_of, without_markup

LONG = 800
"""A text of up to this many bytes is read whole."""
SHORTLIST, EXCERPT = 1400, 480
"""The bytes of a longer one that the scout reads, and that the index's encoder does."""
LEAST_BY_WORDS, LEAST_BY_MEANING = 0.4, 0.8
"""A passage with less than this share of the best one's evidence would only dilute it."""
WORDS_BESIDE_MEANING = 0.08
COUNTED_CHARACTERS = 3_000_000
LONGEST_COUNTED = 20_000
SCOUTED_A_LABEL, MOST_SCOUTED = 20, 1500
"""The examples that the scout compares passages with."""
OPENINGS_COMPARED = 200
REMEMBERED_TEXTS = 1024

Passages = list[tuple[int, str]]
"""Each with its place in the text."""


def is_long(text: str) -> bool:
    return len(text) > LONG or size_of(text) > LONG


def _plain(content: str) -> str:
    return without_markup(content) if is_long(content) else content


def _ranked(passages: Passages, evidence: np.ndarray, least_share: float) -> Passages:
    """Those that are worth reading, the best first."""
    order = np.argsort(-evidence, kind="stable")
    return [passages[i] for i in order[: max(1, (evidence >= least_share * evidence.max()).sum())]]


def _within(ranking: Passages, room: int, size: Callable[[str], int] = size_of) -> Passages:
    """The best passages that fit. The very best is kept even if it alone does not."""
    kept: Passages = []
    for place, passage in ranking:
        if (needed := size(passage) + 1) <= room or not kept:
            kept.append((place, passage))
            room -= needed
    return kept


def _shortlist(passages: Passages, by_words: np.ndarray) -> Passages:
    return _within(_ranked(passages, by_words, 0), SHORTLIST)


def _as_text(passages: Passages) -> str:
    return " ".join(passage for _, passage in sorted(passages))


@dataclass(frozen=True)
class Excerpts:
    """Chooses passages by what a pool shows. Nothing is worked out until a long text comes.

    Its methods take a text's content, which is the text without its boilerplate.
    """

    texts: Sequence[str]
    boilerplate: Boilerplate
    labelling: Labelling
    scout: Encoder
    """Without a name, words alone decide."""
    saved_anchors: Anchors | None = None
    """Those of long examples take long to find, so a saved model keeps them."""
    _latest: dict[str, Passages] = field(default_factory=dict, init=False, repr=False, compare=False)
    """By content. A prompt is made soon after its input is encoded, and needs the same ranking."""

    @property
    def has_costly_anchors(self) -> bool:
        return self.scout.name is not None and any(map(is_long, self.texts))

    def for_encoder(self, content: str) -> str:
        plain = _plain(content)
        if not is_long(content) or size_of(plain) <= EXCERPT:
            return plain
        return _as_text(_within(self._ranking(content, plain), EXCERPT))

    def for_prompt(self, content: str, tokens: int) -> tuple[str, bool]:
        """What a prompt with room for `tokens` shows, and whether that leaves out more than markup."""
        if fits(plain := _plain(content), tokens):
            return plain, False
        return _as_text(_within(self._ranking(content, plain), tokens, estimate_tokens)), True

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A pickle holds no text that the model was asked about."""
        return Excerpts, (self.texts, self.boilerplate, self.labelling, self.scout, self.saved_anchors)

    def _ranking(self, content: str, plain: str) -> Passages:
        if (ranking := self._latest.get(content)) is None:
            if len(self._latest) >= REMEMBERED_TEXTS:
                self._latest.clear()
            ranking = self._latest[content] = self._rank(plain, self._counted_row.get(content))
        return ranking

    def _rank(self, plain: str, own_row: int | None) -> Passages:
        passages, by_words = self._by_words(plain, own_row)
        if self.scout.name is None or len(passages) == 1:
            return _ranked(passages, by_words, LEAST_BY_WORDS)
        shortlist = _shortlist(passages, by_words)
        scouted_row = None if own_row is None else self._scouted_row.get(own_row)
        by_meaning = self._meaning.of([passage for _, passage in shortlist], scouted_row).max(1)
        shares_by_words = by_words[[place for place, _ in shortlist]] / (by_words.max() or 1)
        return _ranked(shortlist, by_meaning + WORDS_BESIDE_MEANING * shares_by_words, LEAST_BY_MEANING)

    def _by_words(self, plain: str, own_row: int | None) -> tuple[Passages, np.ndarray]:
        """The text's passages in their order, and the evidence of each for its best label."""
        passages = passages_of(plain) or [plain]
        evidence = self._words.of(passages, own_row).max(1)
        evidence[0] += self._lead_of_openings
        return list(enumerate(passages)), evidence

    @cached_property
    def _counted(self) -> tuple[list[str], Labelling]:
        """The contents and the labels of the examples whose words count: all, or of a large pool an even sample."""
        characters = sum(min(len(text), LONGEST_COUNTED) for text in self.texts)
        step = math.ceil(characters / COUNTED_CHARACTERS)
        contents = [self.boilerplate.strip(text) for text in self.texts[::step]]
        return contents, Labelling(self.labelling.matrix[::step], self.labelling.names)

    @cached_property
    def _counted_row(self) -> dict[str, int]:
        return {content: row for row, content in enumerate(self._counted[0])}

    @cached_property
    def _counted_plain(self) -> list[str]:
        return [_plain(content)[:LONGEST_COUNTED] for content in self._counted[0]]

    @cached_property
    def _words(self) -> WordEvidence:
        return WordEvidence(self._counted_plain, self._counted[1])

    @cached_property
    def _scouted_row(self) -> dict[int, int]:
        """From the row of a counted example to its row in `_meaning`, for the few of each label that that holds."""
        by_label = self._counted[1].matrix.T.tocsr()
        each = max(1, min(SCOUTED_A_LABEL, MOST_SCOUTED // by_label.shape[0]))
        rows = {row for own in np.split(by_label.indices, by_label.indptr[1:-1]) for row in own[:each].tolist()}
        return {row: place for place, row in enumerate(sorted(rows or {0}))}

    @cached_property
    def anchors(self) -> Anchors:
        """A long example is given as its shortlist."""
        if self.saved_anchors:
            return self.saved_anchors
        rows, examples = list(self._scouted_row), []
        for row in rows:
            text = self._counted_plain[row]
            shortlist = _shortlist(*self._by_words(text, row)) if is_long(text) else [(0, text)]
            examples.append([passage for _, passage in shortlist])
        return Anchors.of(self.scout, examples, Labelling(self._counted[1].matrix[rows], self.labelling.names))

    @cached_property
    def _meaning(self) -> MeaningEvidence:
        return MeaningEvidence(self.scout, self.anchors, self._counted[1].matrix[list(self._scouted_row)])

    @cached_property
    def _lead_of_openings(self) -> float:
        """How much more an example's first passage, such as a title, says for its true label than its others do."""
        rows, leads = [row for row, text in enumerate(self._counted_plain) if size_of(text) > EXCERPT], []
        for row in rows[:: max(1, len(rows) // OPENINGS_COMPARED)]:
            passages, true = passages_of(self._counted_plain[row]), self._words.labels[[row]].indices
            if len(passages) > 1 and len(true):
                evidence = self._words.of(passages, row)
                for_true = evidence[:, true].mean(1) - evidence.mean(1)
                leads.append(for_true[0] - for_true[1:].mean())
        return max(0.0, float(np.mean(leads))) if leads else 0.0
