"""Checks that a classifier's labels are labels. Logs hold no label, so examples are named by their number."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from statistics import median

from rdes.errors import InputError
from rdes.io.cells import as_seen, fold
from rdes.io.label_sets import labels_in
from rdes.io.labelled import GAPS, LabelledTexts
from rdes.io.terminal import one_line
from rdes.settings import Settings

log = logging.getLogger(__name__)

TRUST = 'If they really are labels, say so with --trust-labels, or in Python with settings={"trust_labels": True}.'
GENERATE = "To have such outputs written, use --task generate or RDESGenerator."
SEVERAL = "For several labels a text, use --task multilabel or RDESMultiLabelClassifier."

MINUS_ONE = re.compile(r"-1(\.0+)?")
NEGATIVE = re.compile(r"-\d+(\.\d+)?")
ZERO_OR_ONE = re.compile(r"\+?[01](\.0+)?")
MOST_UNLABELLED, MOST_ON_A_SCALE = 0.5, 0.75
"""The share of rows that may be -1. It is higher where the other labels are 0 and 1, as in a scale of sentiment."""

SEPARATOR = re.compile(r"\s*[,;|]\s*")
NUMBER_WITH_COMMAS = re.compile(r"\d+,[05]0?|\d{1,3}(,\d{3})+")
LEAST_JOINED = 0.05
"""The share of rows with joined labels from which they are the file's way, and not a slip."""
BRACKETED_LIST = re.compile(r"""[\[({] ?(['"][^'"]*['"],? ?)+[\])}]|\[(\d+(, ?\d+)*)?]""")

STRUCTURES = {
    "JSON": re.compile(r"""^(\{.*[:}]|\[ ?[\[{"']|\[[-\d.]+,).*(?<=[}\]])$"""),
    "SQL": re.compile(
        r"^\(?(select .+ from |select [\w.]*[(*]|insert into |update \S+ set |delete from |with \w+ as ?\("
        r"|(create|alter|drop) (table|view|index) \S)",
        re.IGNORECASE,
    ),
    "code": re.compile(
        r"""\w\((\)|[^()]*["'=,(])"""  # a call
        r"|^(def|class|function) \w+ ?[(:]|^lambda\b.*:|^```|\w = \S| == | => |[;{}]$"
        r"|<(\w+)[^<>]*>.*</\w+>"  # markup
        r"|^[a-z][\w.]* (\S+ )*--?[a-z]"  # a shell command
        r"|^\[\w+:\w+ .*]$|^\( ?\w+ .*\(.*\)$"  # a bracketed parse
    ),
}
LOOKED_AT = 300
"""The patterns see this many characters at each end of a label, which bounds their time."""
LEAST_UNIQUE, LONG_WORDS, SENTENCE_WORDS = 0.8, 9, 4


def check_examples(examples: LabelledTexts, settings: Settings) -> None:
    """The checks below that apply to the task, for a table that has been read."""
    if settings.task == "classify":
        check_labels(examples.texts, examples.labels, trusted=settings.trust_labels, out_of_scope=settings.out_of_scope)
    elif settings.task == "multilabel":
        check_label_sets(examples.labels, trusted=settings.trust_labels)


def check_labels(
    texts: Sequence[str], labels: Sequence[object], *, trusted: bool, out_of_scope: str | None = None
) -> None:
    """Refuse labels that are something else, unless they are `trusted`, and warn of those that may be slips.

    Refused are scikit-learn's mark for unlabelled rows, lists of labels, and outputs such as JSON, SQL, code or
    sentences. A classifier would make a class of each, and give confident, wrong answers. Rows without a text or a
    label do not count.
    """
    rows = zip(texts, labels, strict=True)
    names = {number: str(label) for number, (text, label) in enumerate(rows, 1) if text and label is not None}
    if out_of_scope is not None:
        _refuse_other_spellings(out_of_scope, set(names.values()))
    if not trusted and (counts := Counter(as_seen(name) for name in names.values() if name != out_of_scope)):
        _refuse_unlabelled(counts)
        _refuse_outputs(counts)
        _refuse_joined(counts)
    _warn_of_slips(names.items())


def check_label_sets(outputs: Sequence[str], *, trusted: bool) -> None:
    """The same for sets of labels. A row without a label says that none fits, so most rows must have one."""
    sets = list(map(labels_in, outputs))
    counts = Counter(label for labels in sets for label in labels)
    if outputs and not counts:
        raise InputError("No example has a label. Fill in the labels, or choose another column.")
    if (empty := sets.count([])) > MOST_UNLABELLED * len(sets) and not trusted:
        raise InputError(
            f"{empty:,} of {len(sets):,} examples have no label, which teaches that no label fits them. If they are "
            "only not labelled yet, leave them out. If none fits, say so with --trust-labels, or in Python with "
            'settings={"trust_labels": True}.'
        )
    if counts and not trusted:
        _refuse_outputs(counts)
    _warn_of_slips((number, label) for number, labels in enumerate(sets, 1) for label in labels)


def _refuse_other_spellings(out_of_scope: str, labels: set[str]) -> None:
    if out_of_scope not in labels and (alike := [label for label in labels if fold(label) == fold(out_of_scope)]):
        raise InputError(
            f'The label for texts that are out of scope is "{one_line(out_of_scope)}", and the examples have '
            f'"{one_line(alike[0])}". Spell them alike.'
        )


def _refuse_unlabelled(counts: Counter[str]) -> None:
    others = [label for label in counts if not MINUS_ONE.fullmatch(label)]
    if any(map(NEGATIVE.fullmatch, others)):  # a scale, such as -2 to 2
        return
    unlabelled = counts.total() - sum(counts[label] for label in others)
    limit = MOST_ON_A_SCALE if all(map(ZERO_OR_ONE.fullmatch, others)) else MOST_UNLABELLED
    if unlabelled > limit * counts.total():
        raise InputError(
            f"{unlabelled:,} of {counts.total():,} labels are -1, scikit-learn's mark for an unlabelled row, so most "
            f"predictions would be -1. Leave those rows out, or empty their labels. {TRUST}"
        )


def _refuse_outputs(counts: Counter[str]) -> None:
    labels = [label if len(label) <= 2 * LOOKED_AT else label[:LOOKED_AT] + label[-LOOKED_AT:] for label in counts]
    if sum(bool(BRACKETED_LIST.fullmatch(label)) for label in labels) > len(labels) / 2:
        raise InputError(f"The labels are lists. {SEVERAL} {TRUST}")
    kinds = Counter(next((kind for kind, form in STRUCTURES.items() if form.search(label)), None) for label in labels)
    del kinds[None]
    if kinds.total() > len(labels) / 2:
        kind = kinds.most_common(1)[0][0]
    elif len(labels) >= LEAST_UNIQUE * counts.total() and _are_sentences(labels):
        kind = "sentences, and hardly any comes twice"
    else:
        return
    raise InputError(f"The labels look like {kind}. A classifier can only repeat one of them. {GENERATE} {TRUST}")


def _are_sentences(labels: Collection[str]) -> bool:
    words = median(len(label.split()) for label in labels)
    stopped = sum(label.endswith((".", "!", "?")) for label in labels) > len(labels) / 2
    stopped_without_spaces = sum(label.endswith(("。", "！", "？")) for label in labels) > len(labels) / 2
    return words >= LONG_WORDS or (stopped and words >= SENTENCE_WORDS) or stopped_without_spaces


def _refuse_joined(counts: Counter[str]) -> None:
    """In lists, the same names come first in one label and later in another. In "Billing, refunds" they do not."""
    parts = {
        label: [part for part in SEPARATOR.split(label) if part]
        for label in counts
        if not NUMBER_WITH_COMMAS.fullmatch(label)
    }
    leading = {names[0] for names in parts.values() if names}
    joined = [label for label, names in parts.items() if len(set(names)) > 1 and leading.intersection(names[1:])]
    moving = {name for label in joined for name in parts[label][1:]} & leading
    if len(moving) < 2:  # a hierarchy may have one name, such as "other", at two levels
        joined = [label for label in joined if all(name in counts for name in parts[label])]
    if (rows := sum(counts[label] for label in joined)) >= LEAST_JOINED * counts.total():
        raise InputError(
            f'{rows:,} of {counts.total():,} labels are lists of other labels, such as "{one_line(joined[0], 60)}". '
            f"{SEVERAL} {TRUST}"
        )


def _warn_of_slips(numbered: Iterable[tuple[int, str]]) -> None:
    """Only the user knows whether these are meant, so they are kept."""
    first_examples: dict[str, int] = {}
    for number, label in numbered:
        first_examples.setdefault(label, number)
    spellings: dict[str, list[int]] = {}
    for label, number in first_examples.items():
        spellings.setdefault(re.sub(r"^0*(\d+)(\.0+)?$", r"\1", fold(label).removesuffix(".")), []).append(number)
    if alike := [" and ".join(map(str, numbers)) for numbers in spellings.values() if len(numbers) > 1]:
        log.warning(
            "Examples %s: the labels differ only in case, width, spacing, zeros or a full stop, and are kept apart. "
            "If they mean the same, spell them alike.",
            one_line("; ".join(alike)),
        )
    gaps = {"null", "nan", *map(fold, GAPS)}
    if nulls := [numbers[0] for spelling, numbers in spellings.items() if spelling in gaps]:
        log.warning("Example %d: NULL, NaN or the like is read as a label. If it means none, empty it.", nulls[0])
