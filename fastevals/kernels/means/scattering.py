"""Adding rows into a table of cells, in whatever order they lie.

The rows are cut into parts, each with a table of its own. The parts depend on the data alone and
are added in order, so a sum has the same bits on any number of threads.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.chunks import GRAIN_ROWS, Chunks, spans
from fastevals.runtime.blocks import LEAST_TASK_ROWS, offsets_of, segment_of_each
from fastevals.runtime.intrinsics import (
    ROW_WIDTH,
    add,
    flattened,
    load_row,
    prefetch,
    row_of,
    store_row,
)
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import empty
from fastevals.runtime.pool import run

MIXED = -1  # in place of the cell of a tile that has several
NO_CODES = np.empty(0, np.uint32)
PROBES = 5
_SHARES = (np.arange(PROBES) + 0.5) / PROBES
_SAMPLED_ROWS_A_CELL, _GOLDEN_RATIO = 32, (5**0.5 - 1) / 2
_MOST_PARTS, _ROWS_A_CELL = 16, 32
_TALLY_ROWS, ROWS_AHEAD = 256, np.uint64(384)
# Neighbouring rows go to separate copies of a small table, so that no add has to wait.
_SMALL_TABLE, _COPIES = 1 << 8, 4


class Layout(NamedTuple):
    """Each row's cell among `size`: its entry in `codes` or, without those, its segment."""

    offsets: Array
    codes: Array
    size: int

    @classmethod
    def of_offsets(cls, offsets: Array) -> "Layout":
        return cls(offsets, NO_CODES, len(offsets) - 1)

    @classmethod
    def of_codes(cls, codes: Array, size: int) -> "Layout":
        return cls(np.array([0, len(codes)]), codes, int(size))

    @property
    def rows(self) -> int:
        return int(self.offsets[-1])

    @property
    def cell_of_row(self) -> Array | None:
        """None where there is one cell."""
        if self.size == 1:
            return None
        return self.codes if len(self.codes) else segment_of_each(self.offsets)

    @property
    def codes_for_kernels(self) -> Array:
        """As `cell_of_row`, in one type, and empty for None."""
        codes = self.cell_of_row
        return NO_CODES if codes is None else codes.astype(NO_CODES.dtype, copy=False)

    def sorted_offsets(self) -> Array:
        return offsets_of(tally(self)[:, 0])

    def within(self, rows: slice) -> "Layout":
        """For columns that have been cut down to these rows."""
        offsets = self.offsets - rows.start if rows.start else self.offsets
        return Layout(offsets, self.codes[rows], self.size)


@helper
def next_tile(layout: Layout, start: int, stop: int, earlier_cell: int) -> tuple[int, Any]:
    """Where a tile from `start` ends, by `stop` at the latest, and its one cell or MIXED."""
    if not len(layout.codes):
        cell = earlier_cell
        while layout.offsets[cell + 1] <= start:
            cell += 1
        return min(stop, layout.offsets[cell + 1]), cell
    codes, differences = layout.codes[start:stop], 0
    if codes[0] != codes[len(codes) - 1]:
        return stop, MIXED
    for i in range(len(codes)):
        differences |= codes[i] ^ codes[0]
    return stop, MIXED if differences else np.int64(codes[0])


@helper
def add_row(sums: Array, place: Any, row: Any) -> None:
    store_row(sums, place, add(load_row(sums, place), row))


def summed_in_parts(
    add_rows: Callable[[slice, Array], object], rows: int, cells: int, shape: tuple[int, ...],
    *columns: Array | Chunks, dtype: Any = np.float64,
) -> Array:  # fmt: skip
    """The table that `add_rows(span, table)` fills. The spans suit the chunks of the `columns`."""
    if rows < LEAST_TASK_ROWS:
        add_rows(slice(0, rows), table := np.zeros(shape, dtype))
        return table
    most = min(rows // max(2 * LEAST_TASK_ROWS, _ROWS_A_CELL * cells), _MOST_PARTS)
    least = 2 if rows > 2 * max(LEAST_TASK_ROWS, 2 * cells) else 1
    parts = 1 << max(most, least).bit_length() - 1  # a power of two shares out evenly
    tables = empty((parts, *shape), dtype)
    grain = GRAIN_ROWS if dtype is np.float64 else 1  # whole numbers add up alike in any order

    def fill(part: int) -> None:
        tables[part] = 0
        for span in spans(
            slice(rows * part // parts, rows * (part + 1) // parts), *columns, grain=grain
        ):
            add_rows(span, tables[part])

    run(fill, range(parts))
    return np.asarray(tables[0] if parts == 1 else tables.sum(axis=0, dtype=dtype))


@kernel
def _find_rows(codes: Array, step: int, visits: int, found: Out, rows: Out) -> None:
    """Fill up each cell's `rows` from those that are a `step` apart, going round and round."""
    row = 0
    for _ in range(visits):
        cell = codes[row]
        if found[cell] < PROBES:
            rows[cell, found[cell]] = row
            found[cell] += 1
        row += step if row + step < len(codes) else step - len(codes)


@kernel
def _space_rows(offsets: Array, rows: Out) -> None:
    for cell in range(len(rows)):
        for k in range(PROBES):
            rows[cell, k] = offsets[cell] + int((offsets[cell + 1] - offsets[cell]) * _SHARES[k])


def probe_rows(layout: Layout) -> Array:
    """Cells by PROBES: a few rows of each, from all over. No cell may be empty."""
    rows = np.zeros((layout.size, PROBES), np.int64)
    if not len(layout.codes):
        _space_rows(layout.offsets, rows)
        return rows
    found = np.zeros(layout.size, np.uint8)
    if (visits := _SAMPLED_ROWS_A_CELL * layout.size) < layout.rows // 8:
        _find_rows(layout.codes, int(layout.rows * _GOLDEN_RATIO) | 1, visits, found, rows)
    if (lacking := found < PROBES).any():  # small cells take their first rows
        found[lacking] = 0
        _find_rows(layout.codes, 1, layout.rows, found, rows)
    return np.take_along_axis(rows, (found[:, None] * _SHARES).astype(np.int64), axis=1)


@kernel
def _tally(
    offsets: Array, codes: Array | None, true: Array | None, predicted: Array, classes: int,
    low: int | None, values: Array | None, times: Array | None, copies: int | None, places: Out,
    table: Out,
) -> bool:  # fmt: skip
    """A tile's `places` are found first, in vectors, so that no add waits for its address.

    `offsets` ends with the rows. It gives up at a class that is not among so many from `low`.
    """
    sums, word, base = flattened(table), np.uint32, np.uint32(classes)
    start = segment = strays = 0
    while start < offsets[-1]:
        while offsets[segment + 1] <= start:
            segment += 1
        first, size = np.uint64(start), np.uint64(min(len(places), offsets[segment + 1] - start))
        for i in range(size):
            key = word(segment if codes is None else codes[first + i])
            if true is not None:
                row, column = true[first + i], predicted[first + i]
                if low is not None:
                    row, column = row - low, column - low
                    strays |= row | column | (classes - 1 - row) | (classes - 1 - column)
                key = word(word(word(key * base) + word(row)) * base + word(column))
            if copies is not None:
                key = word(key * word(_COPIES) + (word(i) & word(_COPIES - 1)))
            places[i] = key
        if strays < 0:
            return False
        for i in range(size):
            count = 1 if times is None else times[first + i]
            if codes is not None:
                prefetch(codes, first + i + ROWS_AHEAD)
            if low is not None:
                prefetch(true, first + i + ROWS_AHEAD)
                prefetch(predicted, first + i + ROWS_AHEAD)
            if values is None:
                sums[places[i]] += count
            elif table.shape[2] > 1:
                value = values[first + i]
                square = count * value * value
                powers = row_of(count, count * value, square, square * value)
                add_row(sums, ROW_WIDTH * np.int64(places[i]), powers)
            else:
                sums[places[i]] += count * values[first + i]
        start += int(size)
    return True


def tally(
    layout: Layout, values: Array | None = None, times: Array | None = None, powers: bool = False,
    sides: Sequence[Array | Chunks] = (), classes: int = 1, low: int | None = None,
) -> Array:  # fmt: skip
    """Cells by 1: the sums of the `values`, each so many `times`. None stands for ones.

    With `powers` there are four columns, for the values' powers from 0. With `sides`, two columns
    of codes of `classes`, each cell is a confusion matrix of further cells. Given `low`, the sides
    are any integers, and the table is empty unless all are among so many from there.
    """
    size, gave_up = layout.size * classes**2, list[slice]()
    copies = _COPIES if size <= _SMALL_TABLE else None

    def add_rows(rows: slice, table: Array) -> None:
        offsets, codes, _ = layout.within(rows)
        true, predicted = (sides[0][rows], sides[1][rows]) if sides else (None, NO_CODES)
        weights, counts = (None if column is None else column[rows] for column in (values, times))
        cells = np.minimum(offsets, rows.stop - rows.start), codes if len(codes) else None
        given = *cells, true, predicted, classes, low, weights, counts
        if gave_up or not _tally(*given, copies, np.empty(_TALLY_ROWS, np.uint32), table):
            gave_up.append(rows)

    shape = size, copies or 1, ROW_WIDTH if powers and values is not None else 1
    dtype = np.uint32 if values is None and times is None else np.float64
    table = summed_in_parts(add_rows, layout.rows, size, shape, *sides, dtype=dtype)
    table = table[:0] if gave_up else table
    return np.asarray(np.add.reduce(table, 1, float) if copies else table[:, 0], float)


def totals_by(
    cells: Array, size: int, values: Array | None = None, times: Array | None = None
) -> Array:
    """By the rows' `cells`, the sum of `values`, each so many `times`. None stands for ones."""
    return tally(Layout.of_codes(cells, size), values, times)[:, 0]
