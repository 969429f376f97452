"""Rows laid out in periods, beside their reference. A slot is one period of one `by` group."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, require_choice, require_whole
from fastevals._types import Array
from fastevals.columns.column import Column
from fastevals.columns.periods import (
    CALENDAR_UNITS,
    MOST_PERIODS,
    Times,
    calendar_codes,
    calendar_starts,
    every_code,
    finer_unit,
    times_of,
    unit_starts,
    within,
)
from fastevals.evidence.dataset import Dataset
from fastevals.evidence.grouping import NUMBER, Codes, Grouping, Rows, Source, T
from fastevals.evidence.order_statistics import order_statistics, ordered_keys
from fastevals.states.segments import Segments

OTHER_KIND = "The reference's predictions are of another kind. Give both the same keywords."


class _Given(NamedTuple):
    """A batch's rows before any is dropped, so that a missing target moves no period's edge."""

    groups: Codes
    times: Times | None
    is_dated: Array
    arrival: Array


class _Survey(NamedTuple):
    """`extent` is the first time and the last, if there are any."""

    groups: Segments
    names: list[str]
    extent: Array
    last_arrival: int

    def join(self, later: "_Survey") -> "_Survey":
        groups, _ = Segments.union([self.groups, later.groups], self.names)
        extents = [side.extent for side in (self, later) if len(side.extent)] or [self.extent]
        last_arrival = max(self.last_arrival, later.last_arrival)
        return _Survey(groups, self.names, _extent(np.concatenate(extents)), last_arrival)


class _Placed(NamedTuple):
    """Each given row's slot or -1, whether it lies in the reference's span, and its day."""

    slots: Array
    in_span: Array
    days: Column | None


@dataclass(eq=False)
class Timeline(Grouping):
    """Its groups are the slots, and its units are the days, or else the hours of a day.

    Once it is prepared, `starts` has each period's, and `survey` has the `by` groups.
    """

    time: Any
    every: Any
    span: Any
    by: Any
    drops_undated: bool
    survey: _Survey = field(init=False)
    starts: pa.Array = field(init=False)
    _first_times: Array = field(init=False)
    _first_rows: Array = field(init=False)
    _latest: dict[str, tuple[Any, Any]] = field(default_factory=dict)

    def prepare(self, source: Source) -> Self:
        if isinstance(self.every, Integral):
            self.every = require_whole("every", self.every, 1)
        else:
            require_choice("every", self.every, CALENDAR_UNITS)
        self.survey = source.fold(self._survey, _Survey.join, "Finding the periods")
        extent, dated = self.survey.extent, int(self.survey.groups.rows.sum())
        if not dated:
            raise InputError("time is missing in every row. Check the column.")
        if self.span is not None:
            within(Times(extent) if len(extent) else None, self.span)  # refuses a bad one now
        if isinstance(self.every, str):
            self.starts = calendar_starts(extent, self.every)
        else:
            self.starts = pa.array(every_code((dated - 1) // self.every))
            self._find_blocks(source)
        if self.size > 10 * MOST_PERIODS:
            raise InputError(
                f"Groups x periods is past the limit of {10 * MOST_PERIODS:,}. Use fewer of either."
            )
        return self

    @property
    def size(self) -> int:
        return len(self.survey.groups) * len(self.starts)

    def codes(self, rows: Rows) -> Codes:
        return Codes.of_numbers(_kept(rows, self.placed(rows).slots), self.size)

    def units(self, rows: Rows) -> Column:
        days = self.placed(rows).days
        assert days is not None
        return days.at(rows.kept)

    def placed(self, rows: Rows) -> _Placed:
        return self._remembered(self._place, rows)

    def _remembered(self, of_rows: Callable[[Rows], T], rows: Rows) -> T:
        """Rows in memory are one batch, so their times are read once, and never by `.shift`."""
        place, value = self._latest.get(of_rows.__name__, (None, None))
        if place != rows.place:
            self._latest[of_rows.__name__] = rows.place, (value := of_rows(rows))
        return cast(T, value)

    def _read(self, rows: Rows) -> _Given:
        columns, arrival = list(rows.further("time", self.time, whole=True).values()), rows.arrival
        if len(columns) > 1:
            raise InputError("time takes one column.")
        if columns and not self.drops_undated:
            columns[0].require_present()
        times = times_of(columns[0]) if columns else None
        is_dated = ~np.isnan(times.clock) if times else np.ones(len(arrival), bool)
        return _Given(_groups_in(rows, self.by), times, is_dated, arrival)

    def _survey(self, rows: Rows) -> _Survey:
        groups, times, is_dated, arrival = self._remembered(self._read, rows)
        sizes = np.bincount(groups.of_row[is_dated], minlength=groups.groups)
        extent = _extent(times.to_cut(self.every)[is_dated]) if times else np.empty(0)
        segments = Segments(list(groups.keys.values()), sizes)
        return _Survey(segments, list(groups.keys), extent, int(arrival.max()))

    def _find_blocks(self, source: Source) -> None:
        """The time of each block's first row, and then that row among those that tie with it."""
        ranks_of = partial(np.arange, 0, step=self.every)
        self._first_times = np.zeros(1, np.uint64)
        if len(self.survey.extent):
            (times,) = order_statistics(source, [self._time_keys], ranks_of, "Ordering the times")
            self._first_times = np.unique(times)
        if len(self._first_times) * (self.survey.last_arrival + 2) >= 2**64:
            raise InputError("There are too many blocks in too many partitions. Raise every.")
        (self._first_rows,) = order_statistics(source, [self._row_keys], ranks_of, "Finding blocks")

    def _time_keys(self, rows: Rows) -> tuple[Array, None]:
        _, times, is_dated, _ = self._remembered(self._read, rows)
        if not times:
            return np.zeros(len(is_dated), np.uint64), None
        # In the type of the whole column, since a null may have widened one batch's integers.
        return ordered_keys(times.instants[is_dated].astype(self.survey.extent.dtype)), None

    def _row_keys(self, rows: Rows) -> tuple[Array, None]:
        """They rise with time, and tell apart the rows at a block's first time by their arrival."""
        _, _, is_dated, arrival = self._remembered(self._read, rows)
        (times, _), edges = self._time_keys(rows), self._first_times
        after_all = self.survey.last_arrival + 1
        edge = edges.searchsorted(times, "right") - 1
        among_ties = np.where(edges[edge] == times, arrival[is_dated], after_all)
        return edge.astype(np.uint64) * (after_all + 1) + among_ties.astype(np.uint64), None

    def _place(self, rows: Rows) -> _Placed:
        groups, times, is_dated, _ = self._remembered(self._read, rows)
        if times and isinstance(self.every, str):
            period = calendar_codes(times.clock, self.every, self.survey.extent[0])
        else:
            period = np.zeros(len(is_dated), np.int64)
            period[is_dated] = self._first_rows[1:].searchsorted(self._row_keys(rows)[0], "right")
        slots = self._numbers_of(groups) * len(self.starts) + period
        # A slot is unknown only if the data has changed, which the pass will say when it ends.
        slots[~is_dated | (slots < 0) | (slots >= self.size)] = -1
        in_span = is_dated if self.span is None else within(times, self.span)
        return _Placed(slots, in_span, _days_of(times, self.every))

    def _numbers_of(self, groups: Codes) -> Array:
        """For each row, the group of this timeline that has its keys, or -1."""
        others = Segments(list(groups.keys.values()), np.zeros(groups.groups))
        both, (known, wanted) = Segments.union([self.survey.groups, others], self.survey.names)
        numbers = np.full(len(both), -1)
        numbers[known] = np.arange(len(known))
        return np.asarray(numbers[wanted][groups.of_row])

    def outside(self, dataset: Dataset) -> "Outside":
        """It has days too, if its data has dates under the same name."""
        days = None
        if isinstance(self.time, str) and dataset.design.dependence.rows_are_units:
            with suppress(InputError):
                (times,) = dataset.further("time", self.time, whole=True).values()
                days = _days_of(times_of(times), self.every)
        return Outside(dataset, self._numbers_of(_groups_in(dataset, self.by)), self.size, days)


@dataclass(eq=False)
class Reference(Grouping):
    """The rows in the span that lie in some slots. `group_of_slot` is -1 for the others."""

    timeline: Timeline
    group_of_slot: Array

    def codes(self, rows: Rows) -> Codes:
        slots, in_span, _ = self.timeline.placed(rows)
        groups = np.where(in_span, self.group_of_slot[slots], -1)
        return Codes.of_numbers(_kept(rows, groups), self.timeline.size)

    def units(self, rows: Rows) -> Column:
        return self.timeline.units(rows)


@dataclass(eq=False)
class Outside(Grouping):
    """A reference of other rows, which are in memory, with each one's group and day."""

    dataset: Dataset
    groups: Array
    size: int
    days: Column | None

    def codes(self, rows: Rows) -> Codes:
        return Codes.of_numbers(_kept(rows, self.groups), self.size)

    def units(self, rows: Rows) -> Column:
        assert self.days is not None
        return self.days.at(rows.kept)


class Layout:
    """The occupied `slots` of a source's rows in use, and the groups that have `references`.

    `reference_of` is each slot's place among the latter, where it `has_reference`. A slot
    `is_reference` if that has all its rows, and some slot `is_cut` if that has only a part.
    """

    def __init__(self, timeline: Timeline, source: Source, outside: Outside | None) -> None:
        census = source.fold(partial(_Census.of, timeline), _Census.join, "Counting the periods")
        self.timeline, self.outside, self.undated = timeline, outside, int(census.rows[0])
        self.slots = slots = np.flatnonzero(census.rows[1:])
        self.rows, in_reference = census.rows[slots + 1], census.in_span[slots + 1]
        self.groups = groups = slots // len(timeline.starts)
        self._days = census.days
        self.reference: Grouping
        if outside:
            self.reference = outside
            self.references = np.asarray(outside.codes(outside.dataset).keys[NUMBER])
            in_reference[:] = 0
        else:
            if timeline.span is None:
                in_reference[1:] *= groups[1:] > groups[:-1]
            group_of_slot = np.full(timeline.size + 1, -1)
            group_of_slot[slots] = np.where(in_reference > 0, groups, -1)
            self.reference = Reference(timeline, group_of_slot)
            self.references = np.unique(groups[in_reference > 0])
        if not len(slots) or not len(self.references):
            raise InputError(
                "The reference has no usable rows. Check its range of time, or its groups."
            )
        self.reference_of = self.references.searchsorted(groups).clip(0, len(self.references) - 1)
        self.has_reference = self.references[self.reference_of] == groups
        self.is_reference = in_reference == self.rows
        self.is_cut = bool(((in_reference > 0) & ~self.is_reference).any())

    @property
    def most_days(self) -> int:
        """No period has more of them than this."""
        every = self.timeline.every
        if not len(self._days) or not isinstance(every, str):
            return len(self._days)
        return int(np.bincount(calendar_codes(self._days, every, self._days[0])).max())

    def by_day(self) -> list[Grouping]:
        """The periods and the references, with days as their units."""
        periods, reference = copy(self.timeline), copy(self.reference)
        periods.names_units = True
        reference.names_units = not self.outside or self.outside.days is not None
        return [periods, reference]

    def in_every_slot(self, values: Array, blank: Any = np.nan) -> Array:
        """From those of the occupied slots."""
        whole = np.full((self.timeline.size, *values.shape[1:]), blank, values.dtype)
        whole[self.slots] = values
        return whole

    def pooled(self, values: Array, so_far: bool, add: np.ufunc = np.add) -> Array:
        """Totals over each group's periods, or only those `so_far`, which no later one changes."""
        totals = add.accumulate(self.by_period(values, 0), axis=1)
        return self.by_slot(totals if so_far else np.broadcast_to(totals[:, -1:], totals.shape))

    def by_period(self, values: Array, blank: Any) -> Array:
        """Those of the occupied slots, as groups by periods by labels."""
        groups, periods = len(self.timeline.survey.groups), len(self.timeline.starts)
        return self.in_every_slot(values, blank).reshape(groups, periods, -1)

    def by_slot(self, values: Array) -> Array:
        """The reverse of `by_period`, as slots by labels by 1."""
        return np.asarray(values.reshape(self.timeline.size, -1, 1)[self.slots])


class _Census(NamedTuple):
    """The rows in use, and those of them in the span: the undated ones, and then by slot."""

    rows: Array
    in_span: Array
    days: Array

    @classmethod
    def of(cls, timeline: Timeline, rows: Rows) -> "_Census":
        slots, in_span, days = timeline.placed(rows)
        cells = _kept(rows, 2 * (slots + 1) + in_span)
        sizes = np.bincount(cells, rows.design.count, 2 * (timeline.size + 1))
        distinct = days.values.filter(slots >= 0).unique() if days else []
        return cls(sizes[::2] + sizes[1::2], sizes[1::2], np.sort(np.array(distinct, "M8[us]")))

    def join(self, later: "_Census") -> "_Census":
        days = np.union1d(self.days, later.days)
        return _Census(self.rows + later.rows, self.in_span + later.in_span, days)


def _kept(rows: Rows, column: Array) -> Array:
    return column if rows.kept is None else column[rows.kept]


def _groups_in(rows: Rows, by: Any) -> Codes:
    columns = rows.further("by", by, whole=True)
    return Codes.of_columns(columns) if columns else Codes(np.zeros(len(rows.arrival), int), {})


def _days_of(times: Times | None, every: Any) -> Column | None:
    unit = finer_unit(every)
    starts = unit_starts(times.clock, unit) if times and unit else None
    return None if starts is None else Column("time", pa.chunked_array([starts]))


def _extent(times: Array) -> Array:
    return np.array([times.min(), times.max()]) if len(times) else times
