"""The pool chooses how it is read, by its language, by accuracy on held-out rows, and by cost."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from rdes.duplicates import near_duplicate_groups
from rdes.progress import SILENT, Observer
from rdes.retrieval.encoder import LARGE, MULTILINGUAL, SMALL, Encoder, english_words
from rdes.retrieval.excerpts import SHORTLIST, is_long
from rdes.retrieval.passages import size_of
from rdes.retrieval.reading import Corpus
from rdes.retrieval.vectors import Vectors

log = logging.getLogger(__name__)

FEW_EXAMPLES = 3000
"""A small pool gains most from the large encoder. A larger one gains as much by tuning the small, which is faster."""
SOME_FOREIGN, MOSTLY_FOREIGN = 0.15, 0.3
"""Shares of words that the English encoders do not know. English has under 0.1, and French about 0.5."""
FEW_STOP_WORDS = 0.15
"""Technical English has many unknown words too, but more than this share of words such as "the" and "with"."""
MANY_LONG = 0.25
"""With this share of long texts, an encoder's time matters, and it may add nothing to TF-IDF."""
SAMPLE = 1000
RIDGE = 0.5
PRICE_OF_A_BYTE = {None: 0.0, SMALL: 4e-6, MULTILINGUAL: 8e-6, LARGE: 3e-5}
"""In accuracy, and in step with each encoder's arithmetic: a point for about 20 ms of one core."""

SCOUTS: dict[str | None, str] = {SMALL: SMALL, LARGE: SMALL, MULTILINGUAL: MULTILINGUAL}
"""For an index's encoder, the one that ranks a long text's passages. With any other, their words decide."""

Targets = Callable[[np.ndarray], sp.csr_array]
"""From rows of the pool to what should be predicted of them: 1 for each of their labels, or parts of their output."""


class Reading(NamedTuple):
    encoder: str | None
    scout: str | None


@dataclass(frozen=True)
class Choice:
    corpus: Corpus
    """As it is read for this encoder."""
    encoder: Encoder
    embedded: dict[str, np.ndarray] = field(default_factory=dict)
    """By content, the embeddings that are at hand already."""
    note: str = ""
    """Why it was chosen, if others were tried."""


def _mostly_latin(texts: Sequence[str]) -> bool:
    """At least half of the texts are at least half in Latin letters."""

    def latin(text: str) -> bool:
        return text.isascii() or sum(1 if letter < "\u0250" else -1 for letter in text if letter.isalpha()) >= 0

    return 2 * sum(map(latin, texts)) >= len(texts)


def _share_of_words(texts: Sequence[str], counts: Callable[[str], bool]) -> float:
    each = ([counts(word) for word in re.findall(r"[^\W\d_]+", text.lower())] for text in texts)
    return float(np.mean([np.mean(marks or [False]) for marks in each]))


def _has_many_long(corpus: Corpus) -> bool:
    return corpus.reader.excerpts is not None and bool(np.mean(list(map(is_long, corpus.contents))) > MANY_LONG)


def contenders(corpus: Corpus, others: Sequence[str] = ()) -> list[str | None]:
    """The encoders that are worth trying on a pool, the likeliest first. `others` are more texts of its language."""
    texts = [*corpus.contents, *others]
    sample = [text[:1000] for text in texts[:: max(1, len(texts) // SAMPLE)]]
    if not _mostly_latin(sample):
        return [MULTILINGUAL, None]
    english = LARGE if len(corpus.texts) <= FEW_EXAMPLES else SMALL
    names: list[str | None] = [english]
    if _has_many_long(corpus):
        names = [SMALL, english, None]
    known = english_words()
    if (unknown := _share_of_words(sample, lambda word: word not in known)) > SOME_FOREIGN:
        foreign = unknown > MOSTLY_FOREIGN and _share_of_words(sample, ENGLISH_STOP_WORDS.__contains__) < FEW_STOP_WORDS
        names = [MULTILINGUAL, *names, None] if foreign else [*names, MULTILINGUAL, None]
    return list(dict.fromkeys(names))


def _readings(names: Sequence[str | None], corpus: Corpus) -> list[Reading]:
    """The likeliest first. Short examples show a scout what to look for, but with long ones it has to earn its place.

    It finds one telling sentence among others, and does harm where a whole text tells a little, as a review does.
    """
    scouted = [Reading(name, SCOUTS.get(name)) for name in names]
    if not _has_many_long(corpus):
        return scouted
    affordable = [own for own in scouted if own.scout == own.encoder or len(names) == 1]
    return list(dict.fromkeys([*(Reading(name, None) for name in names), *affordable]))


def _held_out_accuracy(vectors: Vectors, targets: np.ndarray) -> np.ndarray:
    """For each row, the share of its targets that kernel ridge regression on all other rows ranks first.

    Leaving one row out needs no fit of its own: its residual is (K⁻¹Y)ᵢ / (K⁻¹)ᵢᵢ.
    """
    inverse = np.linalg.inv(vectors.similarity_to(vectors) + RIDGE * np.eye(len(vectors)))
    predicted = targets - inverse @ targets / np.diag(inverse)[:, None]
    ranked, counts = np.take_along_axis(targets, np.argsort(-predicted, axis=1), 1), targets.sum(1)
    return (ranked * (np.arange(targets.shape[1]) < counts[:, None])).sum(1) / np.maximum(counts, 1)


def _leads(accuracies: np.ndarray, likeliest: np.ndarray) -> float:
    """The lead less its standard error. One more win and one more loss keep that above 0 where every row agrees."""
    gaps = accuracies - likeliest
    return float(gaps.mean() - np.std([*gaps, -1, 1]) / np.sqrt(len(gaps) + 2))


def _in_words(reading: Reading, corpus: Corpus) -> str:
    name = reading.encoder.rpartition("/")[2] if reading.encoder else "none"
    return f"{name} with passages ranked by meaning" if reading.scout and _has_many_long(corpus) else name


def _price(reading: Reading, contents: Sequence[str], excerpts: Sequence[str]) -> float:
    """Of a text: for the encoder's work, and for its scout's."""
    scouted = np.mean([min(size_of(text), SHORTLIST) if is_long(text) else 0 for text in contents])
    encoded = np.mean([size_of(text) for text in excerpts])
    return float(PRICE_OF_A_BYTE[reading.encoder] * encoded + PRICE_OF_A_BYTE[reading.scout] * scouted)


def likeliest_encoder(wanted: str | None, corpus: Corpus, others: Sequence[str]) -> Choice:
    """For a pool that has no examples to try encoders on. `others` are texts without a label."""
    reading = _readings(contenders(corpus, others) if wanted == "auto" else [wanted], corpus)[0]
    return Choice(corpus.scouted_by(Encoder.published(reading.scout)), Encoder.published(reading.encoder))


def choose_encoder(
    wanted: str | None, corpus: Corpus, outputs: Sequence[str], targets: Targets, seed: int, observer: Observer = SILENT
) -> Choice:
    """The likeliest reading stays unless another, with its price, leads it by a standard error."""
    if wanted in (SMALL, LARGE) and not _mostly_latin(corpus.contents):
        log.warning(f'{wanted} reads only the Latin script, so the encoder is chosen as for "auto".')
        wanted = "auto"
    likeliest, *others = readings = _readings(contenders(corpus) if wanted == "auto" else [wanted], corpus)
    by_scout = {reading.scout: corpus.scouted_by(Encoder.published(reading.scout)) for reading in readings}
    if not others:
        return Choice(by_scout[likeliest.scout], Encoder.published(likeliest.encoder))

    rows = np.sort(np.random.default_rng(seed).permutation(len(outputs))[:SAMPLE])
    groups = near_duplicate_groups([corpus.texts[row] for row in rows], [outputs[row] for row in rows.tolist()])
    rows = rows[np.unique(groups, return_index=True)[1]]
    contents, true = [corpus.contents[row] for row in rows], targets(rows).toarray()
    names = {reading: _in_words(reading, corpus) for reading in readings}
    choices, accuracies, net = {}, {}, {}
    for reading in readings:
        own, encoder = by_scout[reading.scout], Encoder.published(reading.encoder)
        excerpts = own.excerpts(rows.tolist(), observer)
        observer.phase(f"Trying the encoder {names[reading]}", len(rows))
        vectors = Vectors(own.lexicon.stressing(own.whole[rows], contents, excerpts), encoder.embed(excerpts, observer))
        choices[reading] = Choice(own, encoder, dict(zip(contents, vectors.dense, strict=True)))
        accuracies[reading] = _held_out_accuracy(vectors, true)
        net[reading] = accuracies[reading] - _price(reading, contents, excerpts)
    better = [reading for reading in others if _leads(net[reading], net[likeliest]) > 0]
    best = max(better, key=lambda reading: net[reading].mean(), default=likeliest)
    figures = ", ".join(f"{names[reading]} {accuracies[reading].mean():.0%}" for reading in readings)
    note = f"The encoder is {names[best]}, by cost and by a quick trial on {len(rows):,} held-out examples: {figures}."
    return replace(choices[best], note=note)
