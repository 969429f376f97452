"""Copies of small batches, which wait to be summarised together.

A batch may wait only if it is so like one that the state has taken that it cannot be refused.
Nothing is refused here. A batch in doubt is summarised at once, which finds what is wrong.
"""

import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals.binding.problem import Problem
from fastevals.binding.weights import MOST_COUNTED_ROWS
from fastevals.columns.arrays import Values, as_values, decoded, is_ordered
from fastevals.columns.decimals import is_decimal, nearest_floats
from fastevals.columns.encoding import encode
from fastevals.columns.matrix import Entry
from fastevals.columns.slots import (
    GATHERING_KEYWORDS,
    NUMBER_OR_LABEL_KEYWORDS,
    NUMERIC_KEYWORDS,
    Slot,
)
from fastevals.columns.tensors import without_tensors
from fastevals.metrics._metric import plain_metrics
from fastevals.reading.paths import paths_of
from fastevals.reading.sources import is_stream, open_source
from fastevals.states.pile import Pile
from fastevals.states.settings import Settings
from fastevals.states.state import Contents

MOST_ROWS_OF_A_SMALL_BATCH = 1 << 16
MOST_BYTES = 1 << 24
_BYTES_OF_AN_EMPTY_ARRAY = 150
_WEIGHTS, _COUNTS = Slot("sample_weight"), Slot("count")
# Arrays of these types need no conversion.
_PLAIN_TYPES = frozenset(np.dtype(code) for code in ("?", "i4", "i8", "f4", "f8"))
_LARGEST_FLOAT, _LARGEST_EXACT_INTEGER = sys.float_info.max, 2**53
_LARGEST_COUNT = 2**28
# Past this, copying a matrix a column at a time costs more than summarising it.
_MOST_COLUMNS = 1024
# Rounded to three decimals, even two classes' probabilities may miss 1 by more than this.
_HARMLESS_MISS_OF_TOTAL = 0.0009


class Domain(NamedTuple):
    """A column's type, the range of its numbers, and its `members` where that says too little."""

    kind: Any
    width: tuple[int, ...]  # of a matrix
    low: float
    high: float
    members: frozenset[Any] | None = None

    def holds_for(self, values: Values) -> bool:
        if not isinstance(values, np.ndarray):
            if isinstance(self.kind, np.dtype) or values.type != self.kind or values.null_count:
                return False
            return self.members is None or self.members.issuperset(encode(values).values.tolist())
        if not isinstance(self.kind, np.dtype) or values.dtype != self.kind:
            return False
        if values.shape[1:] != self.width:
            return False
        # On few rows these take a fifth of the time of min and max. Both stop at a NaN.
        least, greatest = values.item(values.argmin()), values.item(values.argmax())
        if not (self.low <= least and greatest <= self.high):
            return False
        return self.members is None or self.members.issuperset(values.ravel().tolist())


@dataclass
class Buffer:
    """It has `room` for so many more rows. `rows` is what those that wait will add to the state's.

    `distributions` has the columns of each model of class probabilities.
    """

    domains: dict[Slot, Domain]
    distributions: list[list[Slot]]
    room: float
    rows: int = 0
    size: int = 0  # in bytes
    batches: list[dict[Slot, Values]] = field(default_factory=list)

    @classmethod
    def like(cls, columns: dict[Slot, Values], pile: Pile) -> "Buffer | None":
        """For batches like one whose rows are in the `pile`, if its columns can tell those."""
        contents, settings = pile.first.contents, pile.first.settings
        assert contents is not None
        problem = Problem(settings.slots, settings.keywords, contents.facts, partial=True)
        labels = problem.classes.labels if contents.task == "classification" else ()
        # Each row may have the largest count, and be the first of its group or unit.
        uncounted = MOST_COUNTED_ROWS - 1 - pile.first.rows - pile.rows
        buffer = cls(
            {slot: _domain_of(slot, values, labels, contents) for slot, values in columns.items()},
            [
                [slot for slot in columns if (slot.keyword, slot.name) == ("y_proba", model)]
                for model in problem.probabilistic
            ],
            min(uncounted // _LARGEST_COUNT, pile.room),
        )
        # A column with missing values may have a type that none of the rows kept has tried.
        return buffer if buffer._covers(columns) else None

    def _covers(self, columns: dict[Slot, Values]) -> bool:
        if columns.keys() != self.domains.keys() or len(set(map(len, columns.values()))) > 1:
            return False
        for slot, values in columns.items():
            if not self.domains[slot].holds_for(values):
                return False
            if slot.keyword == "count" and (values != np.floor(values)).any():
                return False
        for slots in self.distributions:
            totals = np.sum([columns[slot] for slot in slots], axis=0, dtype=float)
            if np.abs(totals - 1).max() > _HARMLESS_MISS_OF_TOTAL:
                return False
        return True

    def emptied(self) -> "Buffer":
        return replace(self, rows=0, size=0, batches=[])

    def take(self, columns: dict[Slot, Values]) -> bool:
        """Whether the batch now waits here."""
        size = len(next(iter(columns.values())))
        if size > self.room or self.size > MOST_BYTES or not self._covers(columns):
            return False
        if not (rows := _rows_counted(columns, size)):
            return False
        for values in columns.values():
            # Older Arrow has no nbytes for views.
            self.size += (
                values.nbytes if isinstance(values, np.ndarray) else values.get_total_buffer_size()
            )
            self.size += _BYTES_OF_AN_EMPTY_ARRAY
        self.room -= size
        self.rows += rows
        self.batches.append(columns)
        return True

    def columns(self, names: dict[Slot, str]) -> dict[str, Values]:
        return {name: _joined([b[slot] for b in self.batches]) for slot, name in names.items()}


def may_wait(settings: Settings, slots: Collection[Slot]) -> bool:
    """Whether the ranges of a batch's columns can tell that all its rows will be counted."""
    statistics = (metric.statistic for metric in plain_metrics(settings.metrics or []))
    steps = (getattr(statistic, "inner", statistic).reduce for statistic in statistics)
    return (
        len(slots) <= _MOST_COLUMNS
        and not settings.every  # any text may turn out not to be a date
        and settings.clustering != "Serial"
        and not settings.options["ignore"]
        and not settings.dense
        and all(slot.keyword != "proxy" for slot in slots)
        and all(step.takes_any_number for step in steps if step)
        and all(slot.keyword not in ("y_logits", *GATHERING_KEYWORDS) for slot in slots)
    )


def copies_if_small(columns: Mapping[Slot, Any]) -> dict[Slot, Values] | None:
    """None for a batch that is large, empty or unreadable."""
    copies = {}
    try:
        for slot, column in columns.items():
            if not 0 < len(column) <= MOST_ROWS_OF_A_SMALL_BATCH:
                return None
            copies[slot] = _copy(column)
            if slot.keyword in NUMERIC_KEYWORDS and is_decimal(copies[slot]):
                copies[slot] = nearest_floats(copies[slot])  # so that their range is checked
    except (InputError, TypeError):
        return None
    return copies


def columns_in_memory(data: Any, settings: Settings) -> dict[Slot, Any]:
    """Those of a frame or a dict. There are none for files, streams or whatever lacks one."""
    if not paths_of(data) and not is_stream(data):
        with suppress(InputError):
            names = list(settings.slots.values())
            columns = open_source(data, names, None).read(names)
            return {slot: columns[name] for slot, name in settings.slots.items()}
    return {}


def _copy(column: Any) -> Values:
    column = column.values if isinstance(column, Entry) else column
    if len(getattr(column, "shape", ())) == 2 and column.shape[1] > 1:
        matrix = without_tensors(column)
        is_small = type(matrix) is np.ndarray and matrix.nbytes < MOST_BYTES // 4
        if is_small and matrix.dtype.kind in "biuf":
            return matrix.copy()
    is_plain = type(column) is np.ndarray and column.ndim == 1 and column.dtype in _PLAIN_TYPES
    values = column if is_plain else as_values(column, "")
    if isinstance(values, np.ndarray):
        return values.copy()
    if is_ordered(values):  # whose groups come in the declared order
        return pa.chunked_array([pa.concat_arrays(values.unify_dictionaries().chunks)])
    if pa.types.is_dictionary(values.type):  # each batch may have other categories
        values = decoded(values)
    # Arrow's arrays can lie in the caller's memory too, and a slice keeps its whole parent alive.
    return pa.chunked_array([pa.concat_arrays(values.chunks)])


def _joined(parts: list[Values]) -> Values:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return pa.chunked_array([part.chunk(0) for part in parts])


def _rows_counted(columns: dict[Slot, Values], size: int) -> int:
    """A row of no weight is left out."""
    weights, counts = columns.get(_WEIGHTS), columns.get(_COUNTS)
    if counts is None:
        return size if weights is None else int(np.count_nonzero(weights))
    return int((counts if weights is None else counts[weights > 0]).sum(dtype=float))


def _domain_of(slot: Slot, values: Values, labels: tuple[Any, ...], contents: Contents) -> Domain:
    kind = values.dtype if isinstance(values, np.ndarray) else values.type
    width = values.shape[1:] if isinstance(values, np.ndarray) else ()
    is_float = isinstance(kind, np.dtype) and kind.kind == "f"
    largest = _LARGEST_FLOAT if is_float else _LARGEST_EXACT_INTEGER
    if labels and slot.keyword in NUMBER_OR_LABEL_KEYWORDS:
        if not is_float and _are_consecutive_integers(labels):
            return Domain(kind, width, min(labels), max(labels))
        return Domain(kind, width, -largest, largest, frozenset(labels))
    if slot.keyword == "y_proba":
        return Domain(kind, width, 0, 1)
    if slot.keyword == "y_score" and contents.facts.holds_probabilities(slot._replace(label=None)):
        return Domain(kind, width, 0, 1)
    if slot.keyword in ("sample_weight", "count"):
        return Domain(kind, width, 0, _LARGEST_COUNT if slot.keyword == "count" else largest)
    return Domain(kind, width, -largest, largest)


def _are_consecutive_integers(labels: tuple[Any, ...]) -> bool:
    whole = all(isinstance(label, int) for label in labels)
    return whole and max(labels) - min(labels) + 1 == len(labels)
