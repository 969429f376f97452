"""The classes of a task: which there are, their order, the positive one, and those ignored."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_array, text_array, with_nulls
from fastevals._errors import CHANGED, InputError, listing, warn
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.codings import lookalikes
from fastevals.columns.column import Column

MOST_CLASSES = 1_000_000
_PLAIN_TYPES = frozenset([bool, int, str])


@dataclass(frozen=True)
class Classes:
    """`declared` means that the user listed the labels, so that averages include unseen ones.

    Classes `by_place` are a negative and a positive one, whose labels are only their names.
    An `ignored` label is no class. It has a code only because a model can predict it, in error.
    """

    labels: tuple[Any, ...]
    positive: int | None
    declared: bool = False
    by_place: bool = False
    ignored: frozenset[Any] = frozenset()

    def __len__(self) -> int:
        return len(self.labels)

    @lazy
    def index(self) -> dict[Any, int]:
        return {label: code for code, label in enumerate(self.labels)}

    @lazy
    def real(self) -> Array:
        """The codes of all but the ignored."""
        codes = np.arange(len(self))
        return np.delete(codes, [self.index[k] for k in self.ignored]) if self.ignored else codes

    def codes_of(self, column: Column) -> Array:
        codes = [self.index.get(value) for value in distinct(column)]
        if None in codes:
            raise InputError(CHANGED)
        return column.encoded.recoded(codes, len(self))

    def against_rest(self) -> "Classes":
        """The two classes that a threshold separates, the positive one last."""
        assert self.positive is not None
        positive = self.labels[self.positive]
        others = [label for label in self.labels if label != positive and label not in self.ignored]
        if len(others) == 1:
            return Classes((others[0], positive), 1, self.declared, by_place=True)
        return Classes((f"not {positive}", positive), 1, by_place=True)


HIT_OR_MISS = Classes((False, True), 1, by_place=True)


def plain(label: Any) -> Any:
    """A label as Python holds it, with 1.0 as 1."""
    if getattr(label, "ndim", None) == 0:  # NumPy's scalar, or a tensor of one value
        label = label.item()
    if isinstance(label, Decimal) and label.is_finite():
        return int(label) if label == int(label) else float(label)
    whole = isinstance(label, float) and label.is_integer() and abs(label) < 2**63
    return int(label) if whole else label


class Spelled(str):
    """A label typed on a command line, which takes the type of the classes that it is among."""


def like(label: Any, example: Any) -> Any:
    if not isinstance(label, Spelled):
        return plain(label)
    if not isinstance(example, str):
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(label.lower()), int | float):
                return plain(parsed)
    return str(label)


def as_typed(value: Any) -> Any:
    """Text that spells a number is that number, since a file or a flag cannot tell them apart."""
    return like(Spelled(value) if isinstance(value, str) else value, example=0)


def all_like(labels: Iterable[Any], example: Any) -> list[Any]:
    listed = list(labels)
    return listed if _are_plain(listed) else [like(label, example) for label in listed]


def _are_plain(labels: list[Any]) -> bool:
    """True of most labels, and quick to tell of thousands."""
    return _PLAIN_TYPES.issuperset(map(type, labels))


def distinct(column: Column) -> list[Any]:
    return listed_labels(column, column.encoded.values)


def listed_labels(column: Column, values: Any) -> list[Any]:
    return [plain(value) for value in values.tolist()] if column.is_float else list(values.tolist())


def label_array(labels: Sequence[Any]) -> pa.Array:
    """Labels in their own type or, where types differ, as text."""
    known = [label for label in labels if label is not None]
    if not known:
        return pa.nulls(len(labels), pa.string())
    kinds, filled = set(map(type, known)), [known[0] if k is None else k for k in labels]
    if kinds in ({bool}, {float}, {int, float}):
        values = numbers_array(np.array(filled, bool if bool in kinds else float))
    elif kinds == {int}:
        values = numbers_array(np.array(filled, np.uint64 if max(known) >= 2**63 else np.int64))
    else:
        values = text_array(list(map(str, filled)))
    if len(known) == len(labels):
        return values
    return with_nulls(values, np.array([label is None for label in labels]))


def warn_of_lookalikes(values: Iterable[Any], what: str, fix: str) -> None:
    if alike := lookalikes(values):
        warn(
            f"The {what} {listing(alike)} differ only in letter case, spacing or the form of a "
            f"character, and are counted apart. {fix}"
        )


def is_binary(labels: Iterable[Any]) -> bool:
    return set(labels) <= {0, 1}


def classes_of(
    seen: Sequence[tuple[str, Sequence[Any]]],
    labels: Any,
    positive: Any,
    expected: Sequence[Any],
    ignore: Sequence[Any] = (),
    order: Sequence[Any] = (),
) -> Classes:
    """The classes, given the name and distinct values of the targets and of each prediction.

    `expected` classes count even if unseen, as those that have a column of probabilities do.
    Those that have a declared `order` come first, in it.
    """
    declared, example = None if labels is None else declared_labels(labels), seen[0][1][0]
    positive, expected = like(positive, example), all_like(expected, example)
    if not isinstance(positive, str | int | float | None):
        raise InputError(f"positive must be one class, not {positive!r}.")
    declared = declared and declared_labels(all_like(declared, example))

    examples = [(name, values[0]) for name, values in seen]
    examples += [("labels", label) for label in _one_of_each_type(declared or ())]
    examples += [] if positive is None else [("positive", positive)]
    examples += [("y_proba's classes", label) for label in _one_of_each_type(expected)]
    _require_one_kind(examples)
    if declared:
        predicted = _ignored_among({label for _, values in seen[1:] for label in values}, ignore)
        listed = [*declared, *sorted(predicted.difference(declared))]
    else:
        listed = sorted(set().union(*(values for _, values in seen), expected))
        if positive is not None and len(listed) == 1:
            listed = sorted({*listed, positive})  # rows of the other class only
        if place_of := {label: place for place, label in enumerate(order)}:
            listed.sort(key=lambda label: place_of.get(label, len(order)))
        listed = _completed(listed, isinstance(example, bool))
    ignored = _ignored_among(listed, ignore)
    real = [label for label in listed if label not in ignored] if ignored else listed
    positive = _positive_among(real, positive)
    code = None if positive is None else listed.index(positive)
    return Classes(tuple(listed), code, bool(declared), ignored=ignored)


def ignored_values(ignore: Any) -> list[Any]:
    """The keyword as a list, in one order and spelling, so that states can compare theirs."""
    if ignore is None:
        return []
    ignore = ignore.tolist() if hasattr(ignore, "tolist") else ignore
    is_one = isinstance(ignore, str | bytes) or not isinstance(ignore, Iterable)
    values = [as_typed(value) for value in ([ignore] if is_one else ignore)]
    if not all(isinstance(value, str | int | float) and value == value for value in values):
        raise InputError(
            f"ignore takes a target's value, or a list of them, not {ignore!r}. "
            'For null and NaN, say missing="drop".'
        )
    return sorted(set(values), key=repr)


def ignored_rows(targets: Column, ignored: list[Any]) -> Array:
    if isinstance(targets.values, np.ndarray):
        return ignored_numbers(targets.values, ignored)
    is_ignored = [as_typed(value) in ignored for value in distinct(targets)]
    return targets.encoded.recoded(is_ignored, 2).astype(bool)


def ignored_numbers(targets: Array, ignored: list[Any]) -> Array:
    """A float is compared in the targets' own precision."""
    found = np.zeros(targets.shape, bool)
    for value in ignored:
        if not isinstance(value, str):
            found |= targets == value
    return found


def _ignored_among(labels: Iterable[Any], ignore: Sequence[Any]) -> frozenset[Any]:
    if not ignore:
        return frozenset()
    return frozenset(k for k in labels if (as_typed(k) if isinstance(k, str) else k) in ignore)


def require_classes(column: Column, labels: list[Any] | None = None) -> None:
    """Refuse values that cannot be classes, or that are not among the `labels`."""
    seen = checked_labels(column, column.encoded.values, labels is not None)
    require_declared(column, seen, classes_of([(column.name, seen)], labels, None, []))


def declared_labels(labels: Any) -> list[Any]:
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        raise InputError(f"labels must be a list of classes, not {labels!r}.")
    listed = list(labels.tolist() if hasattr(labels, "tolist") else labels)
    if not _are_plain(listed):
        listed = list(map(plain, listed))
        if not all(isinstance(v, str | int | float) and v == v for v in listed):
            raise InputError(f"labels must be text, numbers or booleans, not {listing(listed)}.")
    if not listed or len(set(listed)) < len(listed):
        raise InputError(f"labels must list each class once, but is [{listing(listed)}].")
    return listed


def require_few_classes(column: str, distinct: int) -> None:
    if distinct > MOST_CLASSES:
        raise InputError(
            f"{column} has {distinct:,} distinct values, and the limit is "
            f'{MOST_CLASSES:,} classes. If they are numbers, use task="regression".'
        )


def checked_labels(column: Column, values: Any, declared: bool) -> list[Any]:
    """A column's distinct values as labels, if they can be classes."""
    if not isinstance(values, np.ndarray) and values.null_count:
        column.require_present()
    if not declared:
        column.require_discrete()
    require_few_classes(column.name, len(values))
    labels = listed_labels(column, values)
    if not isinstance(labels[0], str | int | float):
        raise InputError(
            f"{column.name} holds {type(labels[0]).__name__} values, but classes must be text, "
            "numbers or booleans. Convert it to text."
        )
    return labels


def _one_of_each_type(labels: Sequence[Any]) -> list[Any]:
    types = list(map(type, labels))
    return [labels[types.index(kind)] for kind in dict.fromkeys(types)]


def _require_one_kind(named: list[tuple[str, Any]]) -> None:
    first, example = named[0]
    for name, value in named:
        if isinstance(value, str) != isinstance(example, str):
            raise InputError(
                f"Text cannot match numbers: {first} holds values like {example!r}, and {name} "
                f"like {value!r}. Convert one, so that the label types agree."
            )


def require_declared(column: Column, seen: Sequence[Any], classes: Classes) -> None:
    if strays := set(seen) - classes.index.keys():
        is_stray = column.encoded.recoded([label in strays for label in distinct(column)], 2)
        fix = "Add them to labels, or leave labels out. Name padding in ignore."
        column.refuse(is_stray.astype(bool), "classes that are not in labels", fix)


def _completed(labels: list[Any], boolean: bool) -> list[Any]:
    """Targets of 0 and 1 have both classes, even where only one occurs."""
    if is_binary(labels):
        return [False, True] if boolean else [0, 1]
    return [-1, 1] if labels == [-1] else [int(v) if isinstance(v, bool) else v for v in labels]


def _positive_among(labels: list[Any], positive: Any) -> Any:
    if positive is None:
        return 1 if set(labels) in ({0, 1}, {-1, 1}) else None
    if positive not in labels:
        raise InputError(
            f"positive={positive!r} is not one of the classes, {listing(labels)}. Check its "
            "spelling or, if it just does not occur in these rows, list it in labels."
        )
    return positive
