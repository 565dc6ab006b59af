"""One input's candidates, with what a policy needs to know of each."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import logit

from rdes.generate.parts import Parts, ridge_weights
from rdes.prompts.text import WORD
from rdes.retrieval.candidates import NONE, Candidates
from rdes.retrieval.index import Index
from rdes.retrieval.vectors import Vectors

NEIGHBOURS = 128
PLACES = 48
TRACKED = 48
"""How many of an input's likeliest parts, and of its rarest terms, are checked for being shown."""
RARE_TERM_ROWS = 30
"""A term in no more rows than this brings its own neighbours, since the closest rows overall often lack it."""
RARE_TERMS, ROWS_A_TERM = 12, 2
MEANING_SHARE = 0.4
"""The encoder's share of the kernel. The rest is shared words, which say more about an output's structure."""
EVIDENCE_A_PART = 0.4
"""A word and its pairs come and go together, so each counts as less than one independent draw."""
LEAST_CHANCE = 0.02
REPEAT_PENALTY = 0.03
"""Each further example of one pattern counts as this much worse in F1, so that the list has several patterns."""


@dataclass(frozen=True)
class PartCandidates(Candidates):
    """A plain list, closest first. Arrays are (n, places) unless said, and 0 where there is no example."""

    meaning: np.ndarray
    """The cosine of the embeddings."""
    wording: np.ndarray
    """The cosine of the sets of words and word pairs."""
    influence: np.ndarray
    """The candidate's weight in the prediction of parts."""
    parts_f1: np.ndarray
    """Between its parts and the predicted ones."""
    stray_parts: np.ndarray
    """The share of its parts that are not predicted."""
    pattern_chance: np.ndarray
    """The chance that the input's output has exactly its parts, if it has those of any neighbour."""
    size_ratio: np.ndarray
    """The log of its number of parts over the predicted number."""
    length_ratio: np.ndarray
    """The log of its input's length over the input's."""
    part_ids: np.ndarray
    """(n, TRACKED): the likeliest parts, or `NONE`"""
    part_chances: np.ndarray
    """(n, TRACKED)"""
    has_part: np.ndarray
    """(n, places, TRACKED)"""
    term_weights: np.ndarray
    """(n, TRACKED): each of the input's rarest terms' share of them all"""
    has_term: np.ndarray
    """(n, places, TRACKED)"""
    copies_term: np.ndarray
    """(n, places, TRACKED): its output copies that term, and so shows what role the term has"""
    input_likeness: np.ndarray
    """(n, places, places)"""
    part_likeness: np.ndarray
    """(n, places, places): the Jaccard index of two candidates' parts"""


def _padded(array: np.ndarray, *shape: int, fill: int = 0) -> np.ndarray:
    """The array in the corner of one of `shape`, as a batch of one."""
    dtype = np.float32 if array.dtype == np.float64 else array.dtype
    padded = np.full((1, *shape), fill, dtype)
    padded[0][tuple(slice(size) for size in array.shape)] = array
    return padded


def _used_columns(matrix: sp.csr_array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where these rows are not zero, as a dense array of only the columns that they use; and those columns."""
    starts, counts = matrix.indptr[rows], matrix.indptr[rows + 1] - matrix.indptr[rows]
    entries = np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
    columns, places = np.unique(matrix.indices[entries], return_inverse=True)
    present = np.zeros((len(rows), len(columns)), np.float32)
    present[np.repeat(np.arange(len(rows)), counts), places] = 1
    return present, columns


def _ranks(scores: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-scores, kind="stable"))


def _earlier_repeats(patterns: np.ndarray) -> np.ndarray:
    return np.tril(patterns[:, None] == patterns, -1).sum(1)


def _pattern_chances(row_parts: np.ndarray, chances: np.ndarray, is_distinct: np.ndarray) -> np.ndarray:
    """Each row's parts as a draw from `chances`, normalised over the distinct patterns."""
    log_odds = EVIDENCE_A_PART * (row_parts @ logit(np.clip(chances, LEAST_CHANCE, 1 - LEAST_CHANCE)))
    odds = np.exp(log_odds - log_odds.max())
    return odds / odds[is_distinct].sum()


class CandidateFinder:
    """Lists an input's candidates from among its neighbours, so the work does not grow with the pool."""

    def __init__(self, index: Index, parts: Parts) -> None:
        self.parts, self.dense = parts, index.vectors.dense
        self.terms, self.idf = index.lexicon.terms["word"], index.lexicon.idf["word"]
        self.rows_by_term = sp.csr_array(index.vectors.sparse[:, : len(self.terms)].T)
        self.terms_by_row = sp.csr_array(self.rows_by_term.T)
        self.lengths = np.array([len(text) for text in index.texts]) + 1
        self.meaning_share = MEANING_SHARE if self.dense.shape[1] else 0

    def _neighbours(self, similarity: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """The closest rows, and the closest that have each rare term. The closest comes first."""
        count = min(NEIGHBOURS, len(similarity))
        found = [np.argpartition(-similarity, count - 1)[:count]]
        for term in terms[:RARE_TERMS]:
            rows = self.rows_by_term.indices[self.rows_by_term.indptr[term] : self.rows_by_term.indptr[term + 1]]
            if len(rows) <= RARE_TERM_ROWS:
                found.append(rows[np.argsort(-similarity[rows])[:ROWS_A_TERM]])
        rows = np.unique(np.concatenate(found))
        rows = rows[np.isfinite(similarity[rows])]
        return rows[np.argsort(-similarity[rows], kind="stable")]

    def find(self, text: str, query: Vectors, similarity: np.ndarray) -> PartCandidates:
        """`query` is the text's one vector, and `similarity` its likeness to every row, or -inf for a hidden one."""
        terms = query.sparse.indices[query.sparse.indices < len(self.terms)]
        terms = terms[np.argsort(-self.idf[terms], kind="stable")]
        rows = self._neighbours(similarity, terms)

        # Predict the input's parts from its neighbours'.
        row_terms, term_columns = _used_columns(self.terms_by_row, rows)
        unit_terms = row_terms / np.sqrt(np.maximum(row_terms.sum(1, keepdims=True), 1))
        wording = unit_terms[:, np.isin(term_columns, terms)].sum(1) / np.sqrt(max(len(terms), 1))
        dense, share = self.dense[rows], self.meaning_share
        meaning = dense @ query.dense[0]
        likeness = share * (dense @ dense.T) + (1 - share) * (unit_terms @ unit_terms.T)
        influence = ridge_weights(likeness, share * meaning + (1 - share) * wording)
        row_parts, part_ids = _used_columns(self.parts.matrix, rows)
        chances = np.clip(influence @ row_parts, 0, 1)
        expected_hits, sizes = row_parts @ chances, row_parts.sum(1)
        parts_f1 = 2 * expected_hits / (sizes + chances.sum())
        repeats = _earlier_repeats(self.parts.patterns[rows])
        pattern_chance = _pattern_chances(row_parts, chances, repeats == 0)

        # Keep the neighbours that are among the best in any one respect.
        terms = terms[:TRACKED]
        has_term = (row_terms @ (term_columns[:, None] == terms)) > 0
        varied_f1 = parts_f1 - REPEAT_PENALTY * repeats
        first_to_show_a_term = np.isin(np.arange(len(rows)), has_term.argmax(0)[:RARE_TERMS])
        best_rank = np.minimum.reduce([np.arange(len(rows)), _ranks(varied_f1) // 2, _ranks(influence)])
        kept = np.sort(np.argsort(np.where(first_to_show_a_term, 0, best_rank), kind="stable")[:PLACES])

        likeliest = np.argsort(-chances, kind="stable")[:TRACKED]
        shared_parts = row_parts[kept] @ row_parts[kept].T
        all_parts = sizes[kept, None] + sizes[kept] - shared_parts
        term_words = [frozenset(WORD.findall(self.terms[term])) for term in terms]
        copies = [[bool(words) and words <= self.parts.copied[row] for words in term_words] for row in rows[kept]]
        return PartCandidates(
            texts=np.array([text], object),
            rows=_padded(rows[kept], PLACES, fill=NONE),
            similarity=_padded(similarity[rows[kept]], PLACES),
            groups=None,
            meaning=_padded(meaning[kept], PLACES),
            wording=_padded(wording[kept], PLACES),
            influence=_padded(influence[kept], PLACES),
            parts_f1=_padded(parts_f1[kept], PLACES),
            stray_parts=_padded(1 - expected_hits[kept] / sizes[kept], PLACES),
            pattern_chance=_padded(pattern_chance[kept], PLACES),
            size_ratio=_padded(np.log(sizes[kept] / max(chances.sum(), 1)), PLACES),
            length_ratio=_padded(np.log(self.lengths[rows[kept]] / (len(text) + 1)), PLACES),
            part_ids=_padded(part_ids[likeliest], TRACKED, fill=NONE),
            part_chances=_padded(chances[likeliest], TRACKED),
            has_part=_padded(row_parts[np.ix_(kept, likeliest)] > 0, PLACES, TRACKED),
            term_weights=_padded(self.idf[terms] / self.idf[terms].sum(), TRACKED),
            has_term=_padded(has_term[kept], PLACES, TRACKED),
            copies_term=_padded(np.array(copies, bool), PLACES, TRACKED),
            input_likeness=_padded(likeness[np.ix_(kept, kept)], PLACES, PLACES),
            part_likeness=_padded(shared_parts / all_parts, PLACES, PLACES),
        )
