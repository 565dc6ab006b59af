"""What is read of a text: by TF-IDF, by the encoder, and in a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import scipy.sparse as sp

from rdes.boilerplate import Boilerplate
from rdes.progress import SILENT, Observer
from rdes.retrieval.encoder import NO_ENCODER, Encoder
from rdes.retrieval.evidence import Labelling
from rdes.retrieval.excerpts import Excerpts, is_long
from rdes.retrieval.vectors import Lexicon


@dataclass(frozen=True)
class Reader:
    """Leaves out what most of a pool's texts share and, if the pool has labels, finds a long text's telling part."""

    boilerplate: Boilerplate = field(default_factory=Boilerplate)
    excerpts: Excerpts | None = None
    """Without them, the encoder and a prompt get a long text's beginning."""

    @property
    def scout(self) -> Encoder:
        return self.excerpts.scout if self.excerpts else NO_ENCODER

    def contents(self, texts: Sequence[str]) -> list[str]:
        """The texts without their boilerplate."""
        return list(map(self.boilerplate.strip, texts))

    def for_encoder(self, contents: list[str]) -> list[str]:
        return list(map(self.excerpts.for_encoder, contents)) if self.excerpts else contents

    def for_prompt(self, text: str, tokens: int) -> tuple[str, bool]:
        """What is worth showing within about `tokens`, and whether passages had to go."""
        content = self.boilerplate.strip(text)
        return self.excerpts.for_prompt(content, tokens) if self.excerpts else (content, False)


@dataclass(frozen=True)
class Corpus:
    """A pool's texts as they are read, with all that needs no encoder."""

    texts: list[str]
    reader: Reader
    contents: list[str]
    lexicon: Lexicon
    whole: sp.csr_array
    """The TF-IDF of the contents."""
    _excerpt_of_row: dict[int, str] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, texts: Sequence[str], analysers: Sequence[str], labelling: Labelling | None = None) -> Corpus:
        """Its excerpts are chosen by words alone."""
        boilerplate = Boilerplate.of(texts, labelling.by_row if labelling else ())
        reader = Reader(boilerplate, Excerpts(texts, boilerplate, labelling, NO_ENCODER) if labelling else None)
        contents = reader.contents(texts)
        return cls(list(texts), reader, contents, *Lexicon.fit(contents, analysers))

    def scouted_by(self, scout: Encoder) -> Corpus:
        if self.reader.excerpts is None or scout == self.reader.scout:
            return self
        return replace(self, reader=replace(self.reader, excerpts=replace(self.reader.excerpts, scout=scout)))

    def excerpts(self, rows: Sequence[int], observer: Observer = SILENT) -> list[str]:
        """What the encoder reads of these rows. Each is worked out once."""
        new = (row for row in rows if self.reader.excerpts and row not in self._excerpt_of_row)
        if long := [row for row in new if is_long(self.contents[row])]:
            observer.phase("Reading long texts", len(long))
        for row in long:
            (self._excerpt_of_row[row],) = self.reader.for_encoder([self.contents[row]])
            observer.advance(1)
        return [self._excerpt_of_row.get(row, self.contents[row]) for row in rows]
