"""Choose the columns that hold the texts and the labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rdes.errors import InputError
from rdes.io.cells import fold
from rdes.io.terminal import one_line
from rdes.settings import Task

TEXT_NAMES = frozenset(
    {"text", "texts", "message", "utterance", "sentence", "query", "question", "body", "content", "input"}
    | {"review", "comment"}
)
LABEL_NAMES = frozenset({"label", "labels", "intent", "category", "class", "target", "topic", "sentiment", "tag"})
NAMES_FOR_TASK = {
    "multilabel": LABEL_NAMES | {"intents", "categories", "classes", "targets", "topics", "tags"},
    "generate": LABEL_NAMES | {"output", "answer"},
}


@dataclass(frozen=True)
class Columns:
    """The columns whose cells, joined in this order, make a text, and the one that holds its label or output."""

    texts: Sequence[str] = ()
    label: str | None = None

    def __str__(self) -> str:
        texts = " + ".join(f'"{one_line(name)}"' for name in self.texts)
        return f"texts from {texts}" + (f' and labels from "{one_line(self.label)}"' if self.label else "")

    @property
    def labels(self) -> list[str]:
        return [self.label] if self.label else []


NO_COLUMNS = Columns()


@dataclass(frozen=True)
class Wanted:
    """What to look for in a table: the columns that the user named, else a model's own, else common names."""

    given: Columns = NO_COLUMNS
    remembered: Columns = NO_COLUMNS
    task: Task | None = None
    """None where only texts are read."""

    @property
    def label_names(self) -> frozenset[str]:
        return NAMES_FOR_TASK.get(self.task or "", LABEL_NAMES)

    @property
    def expected(self) -> set[str]:
        """The folded names that the user or the model gave."""
        texts, labels = self.given.texts or self.remembered.texts, self.given.labels or self.remembered.labels
        return {fold(name) for name in (*texts, *labels)}

    @property
    def named_by_user(self) -> set[str]:
        """The folded names that the user gave for this very table."""
        return {fold(name) for name in (*self.given.texts, *self.given.labels)}

    @property
    def known(self) -> set[str]:
        """Every folded name that could be a wanted column's."""
        return self.expected | TEXT_NAMES | self.label_names

    def could_be_in(self, header: Sequence[str]) -> bool:
        """Whether the header has a name for the texts and, if labels are read, one for them."""
        names = set(map(fold, header))

        def has(given: Sequence[str], remembered: Sequence[str], common: Collection[str]) -> bool:
            return not names.isdisjoint(map(fold, given or [*remembered, *common]))

        has_labels = self.task is None or has(self.given.labels, self.remembered.labels, self.label_names)
        return has_labels and has(self.given.texts, self.remembered.texts, TEXT_NAMES)

    def choose(self, header: Sequence[str], where: str) -> Columns:
        """The header's own names for the wanted columns. `where` names the table in messages."""
        if not self.given.texts and len(header) == 1 and fold(header[0]) not in self.label_names:
            texts = [header[0]]
        else:
            texts = _choose(header, where, "text", self.given.texts, self.remembered.texts, TEXT_NAMES)
        if self.task is None:
            return Columns(texts)
        (label,) = _choose(header, where, "label", self.given.labels, self.remembered.labels, self.label_names)
        if label in texts:
            raise InputError(
                f'{where}: "{one_line(label)}" cannot hold both the texts and the labels. '
                "Choose two columns with --text-column and --label-column."
            )
        return Columns(texts, label)


ANY_TEXTS = Wanted()


def frame_columns(header: Sequence[str], remembered: Sequence[str]) -> list[str]:
    """A model's columns of text in a caller's frame."""
    return _choose(header, "The frame", "text", (), remembered, TEXT_NAMES, "Rename its columns, or pass only texts.")


def _choose(
    header: Sequence[str],
    where: str,
    role: str,
    given: Sequence[str],
    remembered: Sequence[str],
    common: Collection[str],
    advice: str = "",
) -> list[str]:
    """One common name may stand in for another. Nothing stands in for a model's column that has a name of its own."""
    advice = advice or f"Choose one with --{role}-column."
    listing = f"Its columns are: {one_line(', '.join(header), 400)}"

    def column(name: str, alike: Collection[str]) -> str:
        matches = [other for other in header if fold(other) in alike]
        if len(matches) > 1:
            several = one_line(", ".join(matches))
            raise InputError(f"{where} has several columns that could hold the {role}s: {several}. {advice}")
        if not matches:
            origin = ", which the model was fitted on" if remembered and not given else ""
            raise InputError(f'{where} has no column "{one_line(name)}"{origin}. {listing}. {advice}')
        return matches[0]

    names = given or remembered
    if not names:
        return [column(role, common)]
    if not given and len(names) == 1 and fold(names[0]) in set(common) - set(map(fold, header)):
        return [column(names[0], common)]
    return list(dict.fromkeys(name if name in header else column(name, [fold(name)]) for name in names))
