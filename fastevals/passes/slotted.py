"""Files whose rows are given their slot, which is one period of one group, as they are read."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import require_whole
from fastevals._types import Array
from fastevals.binding.binding import fetch
from fastevals.columns.column import Column
from fastevals.columns.encoding import ranked_together
from fastevals.columns.periods import (
    Times,
    calendar_codes,
    every_code,
    finer_unit,
    periods_of,
    require_dated,
    times_of,
    unit_starts,
    within,
)
from fastevals.columns.slots import Slot
from fastevals.passes.file_source import FileSource
from fastevals.passes.order_statistics import OrderStatistics, order_statistics, ordered_keys
from fastevals.passes.source import Rereadable, Result, Scan
from fastevals.reading.sources import open_source
from fastevals.states.segments import Segments

# The columns that are added.
SLOT, IN_SPAN, REFERENCE = "fastevals:slot", "fastevals:in_span", "fastevals:reference"
DAY = "fastevals:day"

Change = Callable[[Iterable[pa.Table]], Iterator[pa.Table]]


class _Visit(Scan[None]):
    def __init__(self, visit: Callable[[pa.Table], None]) -> None:
        self._visit = visit

    def of_partition(self, number: int, batches: Iterable[Any]) -> None:
        for batch in filter(len, batches):
            self._visit(batch)

    def merge(self, results: Iterable[None]) -> None:
        """Files are one partition."""


def visit_batches(
    source: Rereadable, visit: Callable[[pa.Table], None], names: list[str], doing: str
) -> None:
    """For files, whose batches come in order and in this process."""
    source.scan(_Visit(visit), names, doing)


@dataclass(frozen=True)
class _OfChanged(Scan[Result]):
    scan: Scan[Result]
    change: Change

    def of_partition(self, number: int, batches: Iterable[Any]) -> Result:
        return self.scan.of_partition(number, self.change(batches))

    def merge(self, results: Iterable[Result]) -> Result:
        return self.scan.merge(results)


class WithReference(Rereadable):
    """Adds REFERENCE: the row's group if it is in that group's reference, or else one past all.

    No row is left out, so the classes and the rows' numbers stay those of the files.
    """

    def __init__(self, source: "SlottedFiles", reference_of_slot: Array) -> None:
        self._source, self._reference_of_slot = source, reference_of_slot
        self.most_bytes = source.most_bytes

    def scan(self, scan: Scan[Result], names: list[str], doing: str) -> Result:
        names = [name for name in names if name != REFERENCE]
        return self._source.scan(_OfChanged(scan, self._marked), names, doing)

    def _marked(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for batch in batches:
            group = self._reference_of_slot[batch[SLOT].to_numpy()]
            group[~batch[IN_SPAN].to_numpy()] = len(self._source.groups)
            yield batch.append_column(REFERENCE, pa.array(group))


class SlottedFiles(Rereadable):
    """Adds SLOT and IN_SPAN. A row without a time has the slot one past the last.

    A scan may also ask for DAY, the start of each row's finer unit of the calendar.
    A first pass finds the `groups` and the periods' `starts`. `time` and `by` name columns.
    """

    def __init__(
        self,
        keywords: Any,
        paths: list[str],
        time: str | None,
        by: dict[str, str],
        every: Any,
        span: Any,
    ) -> None:
        self._time, self._by, self._every, self._span = time, by, every, span
        self._names = list(dict.fromkeys([*by.values(), *([] if time is None else [time])]))
        self._files = FileSource(paths, keywords, self._names or None)
        self._drops, self.most_bytes = keywords.get("missing") == "drop", self._files.most_bytes
        self._dated, self._extents = 0, list[Array]()
        self.groups = Segments([], np.zeros(1))
        self._has_groups, self._days = False, np.empty(0, "M8[us]")

    def survey(self, any_name: str) -> None:
        """`any_name` is a column to count the rows of, if no other is needed."""
        visit_batches(self._files, self._note, self._names or [any_name], "Finding the periods")
        require_dated(self._dated)
        self._extent = None
        if self._extents:
            ends = np.concatenate(self._extents)
            self._extent = np.array([ends.min(), ends.max()])
        if self._span is not None:
            within(
                None if self._extent is None else Times(self._extent), self._span
            )  # refuses a bad one now
        if not isinstance(self._every, Integral):
            self.starts = periods_of(self._extent, self._every, 2).starts
            return
        self._every = require_whole("every", self._every, 1)
        blocks = every_code((self._dated - 1) // self._every)
        self.starts = pa.array(blocks)
        if self._extent is not None:
            ranks, extent = blocks * self._every, ordered_keys(self._extent)
            self._block_starts = order_statistics(self._read_keys, ranks, extent)

    @property
    def most_days(self) -> int:
        """No period has more of the finer units than this."""
        if isinstance(self._every, Integral) or not len(self._days):
            return len(self._days)
        return int(np.bincount(calendar_codes(self._days, self._every, self._days[0])).max())

    def _days_in(self, times: Times | None) -> pa.Array | None:
        unit = finer_unit(self._every)
        return unit_starts(times.clock, unit) if times and unit else None

    def _note(self, batch: pa.Table) -> None:
        if (days := self._days_in(zoned := self._times(batch))) is not None:
            self._days = np.union1d(self._days, days.unique().to_numpy(zero_copy_only=False))
        if (times := self._to_cut(zoned)) is None:
            self._dated += len(batch)
        elif len(times := times[~np.isnan(times)]):
            self._dated += len(times)
            self._extents.append(np.array([times.min(), times.max()]))
        if self._by:
            earlier = [self.groups] if self._has_groups else []
            self.groups, _ = Segments.union([*earlier, self._groups_in(batch)[1]], list(self._by))
            self._has_groups = True

    def _times(self, batch: pa.Table) -> Times | None:
        if self._time is None:
            return None
        (column,) = _columns(batch, "time", {self._time: self._time})
        if not self._drops:
            column.require_present()
        return times_of(column)

    def _to_cut(self, times: Times | None) -> Array | None:
        return times.to_cut(self._every) if times else None

    def _groups_in(self, batch: pa.Table) -> tuple[Array, Segments]:
        columns = _columns(batch, "by", self._by)
        codes, keys = ranked_together([column.encoded for column in columns])
        return codes, Segments(keys, np.zeros(len(keys[0])))

    def _keys(self, times: Array) -> Array:
        """In the type of the whole column, since a null may have widened one batch's integers."""
        assert self._extent is not None
        return ordered_keys(times[~np.isnan(times)].astype(self._extent.dtype))

    def _read_keys(self, take: Callable[[Array], None]) -> None:
        def visit(batch: pa.Table) -> None:
            times = self._to_cut(self._times(batch))
            assert times is not None
            take(self._keys(times))

        visit_batches(self._files, visit, [str(self._time)], "Ordering the times")

    def scan(self, scan: Scan[Result], names: list[str], doing: str) -> Result:
        slotted = partial(self._slotted, with_days=DAY in names)
        of_files = [name for name in names if name not in (SLOT, DAY)]
        names = list(dict.fromkeys([*of_files, *self._names]))
        return self._files.scan(_OfChanged(scan, slotted), names, doing)

    def _slotted(self, batches: Iterable[pa.Table], with_days: bool) -> Iterator[pa.Table]:
        periods, rows_before = len(self.starts), 0
        ties_before = np.zeros(periods, np.int64)
        for batch in filter(len, batches):
            zoned = self._times(batch)
            times = self._to_cut(zoned)
            if times is None:
                period = (rows_before + np.arange(len(batch))) // self._every
            elif isinstance(self._every, Integral):
                period = np.full(len(batch), -1)
                period[~np.isnan(times)] = _blocks(
                    self._keys(times), self._block_starts, int(self._every), ties_before
                )
            else:
                assert self._extent is not None
                period = calendar_codes(times, self._every, self._extent[0])
            rows_before += len(batch)
            slot = self._group_codes(batch) * periods + period
            slot[period < 0] = len(self.groups) * periods
            in_span = period >= 0 if self._span is None else within(zoned, self._span)
            dated = batch.append_column(DAY, self._days_in(zoned)) if with_days else batch
            yield dated.append_column(SLOT, pa.array(slot)).append_column(
                IN_SPAN, pa.array(in_span)
            )

    def _group_codes(self, batch: pa.Table) -> Array | int:
        if not self._by:
            return 0
        codes, groups = self._groups_in(batch)
        _, (_, numbers) = Segments.union([self.groups, groups], list(self._by))
        return np.asarray(numbers[codes])


def _columns(batch: pa.Table, keyword: str, names: dict[str, str]) -> list[Column]:
    source = open_source(batch, list(names.values()), None)
    return list(fetch(source, {Slot(keyword, key): name for key, name in names.items()}).values())


def _blocks(keys: Array, starts: OrderStatistics, every: int, ties_before: Array) -> Array:
    """Rows that tie with the first of a block take their ranks in the order of the files.

    `ties_before` counts such rows in earlier batches, and is brought up to date.
    """
    block = starts.keys.searchsorted(keys, "right") - 1
    tied = np.flatnonzero(starts.keys[block] == keys)
    tied = tied[np.argsort(block[tied], kind="stable")]
    start = block[tied]
    among_ties = ties_before[start] + np.arange(len(tied)) - start.searchsorted(start)
    block[tied] = (starts.below[start] + among_ties) // every
    ties_before += np.bincount(start, minlength=len(ties_before))
    return np.asarray(block)
