"""Rows laid out in periods, beside their reference."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.columns.arrays import as_values
from fastevals.columns.encoding import encode, ranked_together
from fastevals.columns.periods import (
    MOST_PERIODS,
    clock_times,
    finer_unit,
    periods_of,
    times_of,
    unit_starts,
    within,
)
from fastevals.design.clusters import Clusters
from fastevals.design.plain_clusters import plain_clusters
from fastevals.evidence.dataset import Dataset
from fastevals.evidence.frame import Frame
from fastevals.inference.correlation import correlations
from fastevals.kernels.coding.codes import compact, group_rows
from fastevals.studies.drift.changes import Layout, uncorrelated
from fastevals.studies.predictions import Predictions

NO_REFERENCE_ROWS = "The reference has no usable rows. Check its range of time, or its groups."


class _Facing(NamedTuple):
    reference_of: Array
    has_reference: Array


class _Groups(NamedTuple):
    """Each row's group, and the `by` columns with one entry for each group."""

    codes: Array
    keys: dict[str, pa.Array]


def _key_tuples(keys: dict[str, pa.Array]) -> list[tuple[Any, ...]]:
    return list(zip(*(key.to_pylist() for key in keys.values()), strict=True)) or [()]


def _matching(keys: dict[str, pa.Array], groups: _Groups) -> Array:
    code_of = {key: code for code, key in enumerate(_key_tuples(keys))}
    return np.array([code_of.get(key, -1) for key in _key_tuples(groups.keys)])[groups.codes]


def outside_of(reference: Any) -> Dataset | None:
    return reference._dataset if isinstance(reference, Predictions) else None


class Timeline:
    """A slot is one period of one `by` group. `keys` and `starts` have an entry for each slot.

    `outside` is the reference's dataset, where the reference is not a part of these rows.
    """

    def __init__(
        self, groups: dict[str, pa.Array], starts: pa.Array, by: Any, outside: Dataset | None
    ) -> None:
        self.outside = outside
        self._outside_groups = (
            _matching(groups, _groups_of(outside, by)) if outside else np.empty(0)
        )
        self.group_count, self.period_count = max(map(len, groups.values()), default=1), len(starts)
        self.size = self.group_count * self.period_count
        if self.size > 10 * MOST_PERIODS:
            raise InputError(
                f"Groups x periods is past the limit of {10 * MOST_PERIODS:,}. Use fewer of either."
            )
        slot_group, slot_period = np.divmod(np.arange(self.size), self.period_count)
        self.keys = {name: key.take(slot_group) for name, key in groups.items()}
        self.starts = starts.take(slot_period)

    def references_of(self, slots: Array, occupied: Array) -> _Facing:
        """Each slot's place among the `occupied` groups, which are those with a reference."""
        group = slots // self.period_count
        reference_of = occupied.searchsorted(group).clip(0, len(occupied) - 1)
        return _Facing(reference_of, occupied[reference_of] == group)

    def matching_groups(self, outside: Dataset) -> Array:
        """For each row of `outside`, the timeline's group with the same keys, or -1."""
        return _kept(outside, self._outside_groups)

    def outside_groups(self, outside: Dataset) -> tuple[Frame, Array]:
        group = self.matching_groups(outside)
        return _grouped(outside, group >= 0, group, self.group_count)


class RowTimeline(Timeline):
    """Of rows in memory. Codes are of the rows as given, before any drop."""

    def __init__(self, dataset: Dataset, time: Any, every: Any, reference: Any, by: Any) -> None:
        binding = dataset.binding
        columns = list(binding.further("time", time, whole=True).values())
        if len(columns) > 1:
            raise InputError("time takes one column.")
        if columns and not binding.drops:
            columns[0].require_present()
        times = times_of(columns[0]) if columns else None
        gathered = binding.gathered  # items lie in the order of their ids, not as they came
        arrival = gathered.gathering.first_rows[gathered.items] if gathered else None
        periods = periods_of(times.to_cut(every) if times else None, every, binding.size, arrival)
        groups = _groups_of(dataset, by)
        super().__init__(groups.keys, periods.starts, by, outside_of(reference))
        self._period_codes, self._group_codes = periods.codes, groups.codes
        self._in_range = None if reference is None or self.outside else within(times, reference)
        self._time = time if isinstance(time, str) else None
        self._times, self._unit = times, finer_unit(every)

    def undated(self, dataset: Dataset) -> int:
        """The rows that `dataset` uses but that have no time."""
        undated, count = _kept(dataset, self._period_codes) < 0, dataset.grouped().design.count
        return int(undated.sum() if count is None else count[undated].sum())

    def lay_out(self, dataset: Dataset, outside: Dataset | None) -> Layout:
        period, group = _kept(dataset, self._period_codes), _kept(dataset, self._group_codes)
        slot = group * self.period_count + period
        periods, slots = _grouped(dataset, period >= 0, slot, self.size)
        if outside:
            reference, occupied = self.outside_groups(outside)
            facing, is_reference = self.references_of(slots, occupied), np.zeros(len(slots), bool)
            layout = Layout(periods, slots, reference, *facing, is_reference, uncorrelated)
            return layout._replace(
                by_day=partial(self._by_day, layout, dataset, periods, reference)
            )
        if self._in_range is None:
            first_period = np.full(self.group_count, self.period_count)
            np.minimum.at(first_period, *np.divmod(slots, self.period_count))
            in_reference = period == first_period[group]
        else:
            in_reference = _kept(dataset, self._in_range)
        # A period is a part of the reference if none of its rows lies outside.
        is_reference = periods.design.group_totals(~periods.design.arranged(in_reference)) == 0
        reference, occupied = _grouped(dataset, in_reference, group, self.group_count)
        facing = self.references_of(slots, occupied)
        correlate = partial(correlations, facing.reference_of)
        layout = Layout(periods, slots, reference, *facing, is_reference, correlate)
        return layout._replace(by_day=partial(self._by_day, layout, dataset, periods, reference))

    def _by_day(
        self, layout: Layout, dataset: Dataset, periods: Frame, reference: Frame
    ) -> Layout | None:
        if not self._times or not self._unit:
            return None
        if (days := _days_of(_kept(dataset, self._times.clock), self._unit)) is None:
            return None
        if self.outside:
            reference = outside_by_day(self.outside, reference, self._time, self._unit)
        else:
            reference = _clustered(reference, days)
        return layout._replace(periods=_clustered(periods, days), reference=reference)


def outside_by_day(outside: Dataset, frame: Frame, time: str | None, unit: str) -> Frame:
    """A reference of other rows has days too, if its data has dates under the same name."""
    if time is not None and frame.design.dependence.rows_are_units:
        with suppress(InputError):
            (times,) = outside.binding.further("time", time).values()
            if days := _days_of(clock_times(times), unit):
                return _clustered(frame, days)
    return frame


def _days_of(clock: Array, unit: str) -> Clusters | None:
    if (starts := unit_starts(clock, unit)) is None:
        return None
    return plain_clusters(*ranked_together([encode(as_values(starts, "time"))]))


def _clustered(frame: Frame, days: Clusters) -> Frame:
    """`days` are of all the rows that the frame's were taken from."""
    assert frame.design.origins is not None
    design = replace(frame.design, dependence=days.take(frame.design.origins))
    return replace(frame, design=design, make_inputs=frame.inputs)


def _kept(dataset: Dataset, column: Array) -> Array:
    return column if dataset.binding.kept is None else column[dataset.binding.kept]


def _groups_of(dataset: Dataset, by: Any) -> _Groups:
    columns = dataset.binding.further("by", by, whole=True)
    if not columns:
        return _Groups(np.zeros(dataset.binding.size, np.int64), {})
    codes, keys = ranked_together([column.encoded for column in columns.values()])
    return _Groups(codes.astype(np.int64), dict(zip(columns, keys, strict=True)))


def _grouped(dataset: Dataset, chosen: Array, codes: Array, size: int) -> tuple[Frame, Array]:
    """The chosen rows with a group for each code that occurs, and those codes."""
    rows = np.flatnonzero(chosen).astype(np.uint32)
    if not len(rows):
        raise InputError(NO_REFERENCE_ROWS)
    occupied, groups = compact(codes[rows], size)
    order, offsets = group_rows(groups, len(occupied))
    return dataset.grouped().take(rows[order], offsets), occupied
