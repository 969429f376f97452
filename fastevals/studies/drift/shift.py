"""How the predictions and the classes have moved, with or without targets."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.classes import distinct, label_array
from fastevals.binding.problem import Problem
from fastevals.columns.column import Column
from fastevals.columns.slots import MASK, MODEL_KEYWORDS, Slot
from fastevals.evidence.base import Evidence
from fastevals.evidence.grouping import NUMBER, Grouping, Rows, T
from fastevals.inference.shift import NumericShift, Sample, stability_index
from fastevals.studies.drift.timeline import OTHER_KIND, Layout, Outside, Timeline

_TARGETS = Slot("y_true")
_MOST_SHARES = 1000
# An entry is a group, a value and a mass. It is copied when it is trimmed, and when it is sorted.
_BYTES_AN_ENTRY = 80
_ENTRIES_AT_ONCE = 2**19


class _Shift(NamedTuple):
    """One measure of shift, with a value for each occupied slot of its `layout`."""

    model: str | None
    metric: str
    label: Any
    values: Array
    layout: Layout

    @property
    def in_every_slot(self) -> Array:
        return self.layout.in_every_slot(np.where(self.layout.has_reference, self.values, np.nan))


def shift_columns(
    timeline: Timeline, evidence: Evidence, outside: Outside | None, task: str
) -> tuple[Array, dict[str, Any]]:
    """Each row's slot, and the other columns."""
    if task == "ranking":
        raise InputError(
            "Shift is of one prediction a row, which queries do not have. For that of the scores "
            "themselves, pass a table of them as y_score alone."
        )
    shifts = list(_shifts(timeline, evidence, outside, task))
    values = [shift.in_every_slot for shift in shifts]
    sizes = [shift.layout.in_every_slot(shift.layout.rows, 0) for shift in shifts]
    slot, index = np.divmod(np.arange(timeline.size * len(shifts)), len(shifts))
    return slot, {
        "model": pa.array([shift.model for shift in shifts], pa.string()).take(index),
        "metric": pa.array([shift.metric for shift in shifts]).take(index),
        "label": label_array([shift.label for shift in shifts]).take(index),
        "value": np.column_stack(values).ravel(),
        "n": np.column_stack(sizes).ravel().astype(np.int64),
    }


def _shifts(
    timeline: Timeline, evidence: Evidence, outside: Outside | None, task: str
) -> Iterator[_Shift]:
    def layout_of(slot: Slot, reference_slot: Slot) -> Layout:
        others = outside and replace(outside, dataset=outside.dataset.rows_with(reference_slot))
        return Layout(timeline, evidence.rows_with(slot), others)

    problem, of_reference = evidence.problem, (outside.dataset if outside else evidence).problem
    shared = _shared_slots(problem, of_reference)
    layout = layout_of(*shared[0])
    for slot, reference_slot in shared:
        sides, (keyword, model, label) = _Sides(evidence, layout, slot, reference_slot), slot
        if task == "classification" and keyword == "y_pred" and label is None:
            yield from sides.of_classes(model, "predicted_share_change")
        else:
            label = label if label is None or type(label) in (int, bool) else str(label)
            yield from sides.of_numbers(model, label)
    # Beside a proxy, most rows' targets are not the true ones.
    has_targets = all(side.has_targets and not side.has_proxy for side in (problem, of_reference))
    if task == "classification" and has_targets and not problem.outputs:
        sides = _Sides(evidence, layout_of(_TARGETS, _TARGETS), _TARGETS, _TARGETS)
        yield from sides.of_classes(None, "true_share_change")


def _shared_slots(problem: Problem, reference: Problem) -> list[tuple[Slot, Slot]]:
    """Each column of predictions with the reference's, wherever both have one."""
    pairs = [
        (slot, slot._replace(name=problem.counterpart(model, reference)))
        for model in problem.models
        for slot in problem.slots
        if slot.keyword in MODEL_KEYWORDS and slot.name == model
    ]
    if not (shared := [pair for pair in pairs if pair[1] in reference.slots]):
        raise InputError(OTHER_KIND)
    return shared


class _Grouped(NamedTuple):
    """A column of a batch, and the group and mass of its `chosen` rows. `rows` is by group."""

    column: Column
    chosen: Array | slice
    groups: Array
    mass: Array
    rows: Array


class _Side(NamedTuple):
    """A column in the periods or in their references, whose groups have these `numbers`."""

    slot: Slot
    grouping: Grouping
    numbers: Array

    def read(self, summarise: Callable[[_Grouped], T], rows: Rows) -> T:
        codes, design = self.grouping.codes(rows), rows.design
        chosen: Array | slice = slice(None) if codes.chosen is None else codes.chosen
        groups = self.numbers.searchsorted(np.asarray(codes.keys[NUMBER]))[codes.of_row]
        if masked := rows.columns.get(MASK._replace(label=self.slot.label)):
            is_heeded = ~masked.values[chosen]
            chosen, groups = np.arange(design.size)[chosen][is_heeded], groups[is_heeded]
        mass = np.ones(len(groups)) if design.mass is None else design.mass[chosen]
        mass = mass * design.weight_scale  # the user's scale, which all batches share
        count = None if design.count is None else design.count[chosen]
        sizes = np.bincount(groups, count, len(self.numbers))
        return summarise(_Grouped(rows.columns[self.slot], chosen, groups, mass, sizes))


class _Classes(NamedTuple):
    """The `rows` of each group, and each class's `mass` in each."""

    rows: Array
    mass: dict[Any, Array]

    @classmethod
    def of(cls, grouped: _Grouped) -> "_Classes":
        column, chosen, groups, mass, rows = grouped
        labels = distinct(column)
        codes = column.encoded.recoded(np.arange(len(labels)), len(labels))[chosen]
        cells = np.bincount(groups * len(labels) + codes, mass, len(rows) * len(labels))
        return cls(rows, dict(zip(labels, cells.reshape(len(rows), -1).T, strict=True)))

    def join(self, later: "_Classes") -> "_Classes":
        added = {label: self.mass.get(label, 0) + mass for label, mass in later.mass.items()}
        return _Classes(self.rows + later.rows, self.mass | added)

    def shares(self, labels: list[Any]) -> Array:
        """Groups by labels."""
        mass = np.column_stack([self.mass.get(label, 0 * self.rows) for label in labels])
        return np.asarray(mass / mass.sum(axis=1, keepdims=True))


class _Numbers(NamedTuple):
    """The `rows` and the `mass` of each group, and the `entries` of one range of values.

    To hold only so many entries, it lowers the `ceiling` of that range, which is included.
    """

    rows: Array
    mass: Array
    entries: Sample
    ceiling: Any = np.inf

    @classmethod
    def above(cls, floor: Any, grouped: _Grouped) -> "_Numbers":
        column, chosen, groups, mass, rows = grouped
        values = column.numbers[chosen].astype(float if column.is_float else np.int64, copy=False)
        entries = Sample(groups.astype(np.int32), values, mass)
        entries = entries if floor is None else entries.at(values > floor)
        return cls(rows, np.bincount(groups, mass, len(rows)), entries)

    def join(self, later: "_Numbers", most: float) -> "_Numbers":
        ceiling = min(self.ceiling, later.ceiling)
        parts = [self.up_to(ceiling), _summed(later.up_to(ceiling))]
        if sum(len(part.values) for part in parts) > most:
            kept = int(most * 0.75)
            ceiling = np.partition(np.concatenate([part.values for part in parts]), kept)[kept]
            ties = _summed(_joined([part.at(part.values == ceiling) for part in parts]))
            parts = [*(part.at(part.values < ceiling) for part in parts), ties]
        return _Numbers(self.rows + later.rows, self.mass + later.mass, _joined(parts), ceiling)

    def up_to(self, ceiling: Any) -> Sample:
        entries = self.entries
        return entries if ceiling == self.ceiling else entries.at(entries.values <= ceiling)


def _joined(parts: list[Sample]) -> Sample:
    return Sample._make(map(np.concatenate, zip(*parts, strict=True)))


def _summed(entries: Sample) -> Sample:
    """With one entry for each value of each group."""
    table = pa.table(entries._asdict()).group_by(["groups", "values"], use_threads=False)
    sums = table.aggregate([("mass", "sum")])
    return Sample(*(sums[name].to_numpy() for name in ("groups", "values", "mass_sum")))


def _ascending(*sides: Sample) -> Iterator[list[Sample]]:
    """In short pieces, which no value straddles."""
    orders = [np.argsort(side.values) for side in sides]
    firsts = [
        side.values[order[::_ENTRIES_AT_ONCE]] for side, order in zip(sides, orders, strict=True)
    ]
    edges = np.unique(np.concatenate(firsts))
    pieces = (
        np.split(order, side.values.searchsorted(edges[1:], sorter=order))
        for side, order in zip(sides, orders, strict=True)
    )
    for rows in zip(*pieces, strict=True):
        yield list(map(Sample.at, sides, rows))


class _Sides:
    """One column in the periods, and one in their references."""

    def __init__(
        self, evidence: Evidence, layout: Layout, slot: Slot, reference_slot: Slot
    ) -> None:
        self._source, self._layout = evidence.rows_with(slot), layout
        self._periods = _Side(slot, layout.timeline, layout.slots)
        self._reference = _Side(reference_slot, layout.reference, layout.references)

    def _fold(self, summarise: Callable[[_Grouped], T], join: Callable[[T, T], T]) -> list[T]:
        outside = self._layout.outside
        sides = [self._periods] if outside else [self._periods, self._reference]
        folded = self._source.fold(
            lambda rows: [side.read(summarise, rows) for side in sides],
            lambda earlier, later: list(map(join, earlier, later)),
            "Measuring the shift",
        )
        return [*folded, self._reference.read(summarise, outside.dataset)] if outside else folded

    def of_classes(self, model: str | None, metric: str) -> Iterator[_Shift]:
        layout, (periods, reference) = self._layout, self._fold(_Classes.of, _Classes.join)
        labels = sorted(periods.mass | reference.mass, key=lambda k: (isinstance(k, str), k))
        actual, expected = periods.shares(labels), reference.shares(labels)[layout.reference_of]
        if model is not None:
            rows = periods.rows, reference.rows[layout.reference_of]
            yield _Shift(model, "psi", None, stability_index(actual, expected, *rows), layout)
        if len(labels) <= _MOST_SHARES:
            for label, change in zip(labels, (actual - expected).T, strict=True):
                yield _Shift(model, metric, label, change, layout)

    def of_numbers(self, model: str, label: Any) -> Iterator[_Shift]:
        """A range of values in each fold, from the lowest up."""
        join = partial(_Numbers.join, most=self._source.most_bytes / _BYTES_AN_ENTRY)
        periods, reference = self._fold(partial(_Numbers.above, None), join)
        rows, facing = (periods.rows, reference.rows), self._layout.reference_of
        shift = NumericShift(periods.mass, reference.mass, facing)
        while True:
            ceiling = min(periods.ceiling, reference.ceiling)
            for piece in _ascending(periods.up_to(ceiling), reference.up_to(ceiling)):
                shift.add(*piece)
            if ceiling == np.inf:
                break
            del periods, reference  # to make room for the next
            periods, reference = self._fold(partial(_Numbers.above, ceiling), join)
        has_rows = (rows[0] > 0) & (rows[1][facing] > 0)  # a label may be ignored in all of them
        for metric, values in (("psi", shift.stability_index(*rows)), ("ks", shift.distance)):
            yield _Shift(model, metric, label, np.where(has_rows, values, np.nan), self._layout)
