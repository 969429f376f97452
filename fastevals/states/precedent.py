"""Telling cheaply that a batch is like rows that a state has taken, and so cannot be refused.

This never refuses anything. A batch in doubt is summarised at once, which finds what is wrong.
"""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastevals._errors import InputError
from fastevals.binding.problem import Problem
from fastevals.binding.weights import MOST_COUNTED_ROWS
from fastevals.columns.arrays import Values
from fastevals.columns.encoding import encode
from fastevals.columns.slots import NUMBER_OR_LABEL_KEYWORDS, Slot
from fastevals.inference.plan import plan
from fastevals.states.settings import Settings
from fastevals.states.state import Contents, State

_LARGEST_FLOAT, _LARGEST_EXACT_INTEGER = sys.float_info.max, 2**53
_LARGEST_COUNT = 2**28
# Past this, copying a matrix a column at a time costs more than summarising it.
_MOST_COLUMNS = 1024
# Rounded to three decimals, even two classes' probabilities may miss 1 by more than this.
_HARMLESS_MISS_OF_TOTAL = 0.0009


class Allowed(NamedTuple):
    """A column's type, the range of its numbers, and its `members` where that says too little."""

    kind: Any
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
        # On few rows these take a fifth of the time of min and max. Both stop at a NaN.
        least, greatest = values.item(values.argmin()), values.item(values.argmax())
        in_range = self.low <= least and greatest <= self.high
        return in_range and (self.members is None or self.members.issuperset(values.tolist()))


@dataclass(frozen=True)
class Precedent:
    """Any batches that it covers, up to `most_rows` in all, can be summarised together.

    `distributions` has the columns of each model of class probabilities.
    """

    allowed: dict[Slot, Allowed]
    distributions: list[list[Slot]]
    most_rows: int

    def covers(self, columns: dict[Slot, Values]) -> bool:
        if columns.keys() != self.allowed.keys() or len(set(map(len, columns.values()))) > 1:
            return False
        for slot, values in columns.items():
            if not self.allowed[slot].holds_for(values):
                return False
            if slot.keyword == "count" and (values != np.floor(values)).any():
                return False
        for slots in self.distributions:
            totals = np.sum([columns[slot] for slot in slots], axis=0, dtype=float)
            if np.abs(totals - 1).max() > _HARMLESS_MISS_OF_TOTAL:
                return False
        return True


def can_have_precedent(settings: Settings, slots: Collection[Slot]) -> bool:
    """Whether the ranges of a batch's columns can tell that all its rows will be counted."""
    steps = (metric.statistic.reduce for metric in settings.metrics or [])
    return (
        len(slots) <= _MOST_COLUMNS
        and not settings.every  # any text may turn out not to be a date
        and not settings.options["ignore"]
        and all(step.takes_any_number for step in steps if step)
        and all(slot.keyword != "y_logits" for slot in slots)
    )


def precedent_of(columns: dict[Slot, Values], state: State) -> Precedent | None:
    """What is set by a batch whose rows are in the state, if anything."""
    contents, settings = state.contents, state.settings
    assert contents is not None
    problem = Problem(settings.slots, settings.keywords, contents.seen, partial=True)
    try:
        for wanted in plan(problem, settings.metrics).wanted:
            problem.classes_in(wanted.model, wanted.reads)
        labels = problem.classes.labels if contents.task == "classification" else ()
    except InputError:
        return None  # labels can pass batch by batch and not together, as -1, 0 and 1 do
    precedent = Precedent(
        {slot: _allowed(slot, values, labels, contents) for slot, values in columns.items()},
        [
            [slot for slot in columns if (slot.keyword, slot.name) == ("y_proba", model)]
            for model in problem.probabilistic
        ],
        _rows_within_limits(contents, settings, len(labels)),
    )
    # A column with missing values may have a type that none of the rows kept has tried.
    return precedent if precedent.covers(columns) else None


def _allowed(slot: Slot, values: Values, labels: tuple[Any, ...], contents: Contents) -> Allowed:
    kind = values.dtype if isinstance(values, np.ndarray) else values.type
    is_float = isinstance(kind, np.dtype) and kind.kind == "f"
    largest = _LARGEST_FLOAT if is_float else _LARGEST_EXACT_INTEGER
    if labels and slot.keyword in NUMBER_OR_LABEL_KEYWORDS:
        if not is_float and _are_consecutive_integers(labels):
            return Allowed(kind, min(labels), max(labels))
        return Allowed(kind, -largest, largest, frozenset(labels))
    if slot.keyword == "y_proba":
        return Allowed(kind, 0, 1)
    if slot.keyword == "y_score" and contents.seen.holds_probabilities(slot):
        return Allowed(kind, 0, 1)
    if slot.keyword in ("sample_weight", "count"):
        return Allowed(kind, 0, _LARGEST_COUNT if slot.keyword == "count" else largest)
    return Allowed(kind, -largest, largest)


def _are_consecutive_integers(labels: tuple[Any, ...]) -> bool:
    whole = all(isinstance(label, int) for label in labels)
    return whole and max(labels) - min(labels) + 1 == len(labels)


def _rows_within_limits(contents: Contents, settings: Settings, classes: int) -> int:
    """Each row may have the largest count, and be the first of its group.

    Clusters and buckets meet no limit: their bins grow as coarse as they need to.
    """
    rows = (MOST_COUNTED_ROWS - 1 - int(contents.segments.rows.sum())) // _LARGEST_COUNT
    if not settings.under("by"):
        return rows
    if settings.retention.replicates:
        return 0  # each group takes the room of all its replicates
    rankings = classes if settings.under("y_proba") else 1
    # In the coarsest bins, a group has a cell of negative scores and one of the others.
    groups = settings.max_scores // rankings // 2
    return min(rows, groups - len(contents.segments))
