"""Labels that a classifier's settings name, brought into line with those of its examples."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rdes.errors import InputError
from rdes.estimators.arguments import as_known, as_labels
from rdes.io.cells import fold
from rdes.io.terminal import one_line


def described_labels(descriptions: Mapping[Any, str | None], classes: list[Any]) -> dict[Any, str]:
    """By label, in the type of the examples' `classes`. A label that is only another spelling of one is refused."""
    labels = as_labels(list(descriptions), len(descriptions))
    if None in labels:
        raise InputError("A description has no label. Name its label, or leave it out.")
    if classes:
        labels = [typed_as(label, classes, "The label of a description") for label in labels]
    spellings = {fold(str(label)): label for label in classes}
    for label in set(labels).difference(classes):
        if (alike := spellings.get(fold(str(label)))) is not None:
            raise InputError(
                f'"{one_line(str(label))}" is described, and the examples have "{one_line(str(alike))}". '
                "Spell them alike."
            )
    return {label: meaning or "" for label, meaning in zip(labels, descriptions.values(), strict=True)}


def typed_as(label: Any, classes: list[Any], role: str = "out_of_scope") -> Any:
    """scikit-learn's scores need all labels to be of one type."""
    (label,) = as_known(as_labels([label], 1), classes)
    kind = type(classes[0])
    if kind in (int, float):
        with suppress(ValueError):
            return kind(str(label))
    if not isinstance(label, kind):
        raise InputError(f"{role} must be of the type {kind.__name__}, as the other labels are.")
    return label
