"""Which labels each row has, as compressed rows, so that the cost follows the labels present."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.classes.matrices import row_slices
from fastevals.kernels.coding.codes import take
from fastevals.runtime.blocks import Blocks, offsets_of
from fastevals.runtime.intrinsics import count_ones, lowest_one
from fastevals.runtime.jit import Out, kernel
from fastevals.runtime.memory import empty
from fastevals.runtime.pool import run

_BLOCK_CELLS = 1 << 21
_BLOCK_ROWS = 1 << 14
_ROW_COST = 8
_AT_ONCE = 6


class Marks(NamedTuple):
    """Row i has the labels `places[starts[i] : stops[i]]`. There may be gaps between rows."""

    starts: Array
    stops: Array
    places: Array

    @property
    def sizes(self) -> Array:
        return np.asarray(
            np.subtract(self.stops, self.starts, out=empty(len(self.stops), np.int64))
        )

    def at(self, rows: Array) -> "Marks":
        return Marks(take(self.starts, rows), take(self.stops, rows), self.places)

    def entries(self) -> tuple[Array, Array]:
        """The row and the label of each mark."""
        rows, places = np.empty((2, self.sizes.sum()), np.uint32)
        _list_entries(self, rows, places)
        return rows, places


class ByLabel(NamedTuple):
    """The rows that have each label, label after label."""

    rows: Array
    offsets: Array

    def rows_of(self, place: int) -> Array:
        return self.rows[self.offsets[place] : self.offsets[place + 1]]

    def indicator(self, place: int, size: int) -> Array:
        has_label = np.zeros(size, np.uint8)
        has_label[self.rows_of(place)] = 1
        return has_label


@kernel
def _deal_rows(marks: Marks, free: Out, rows: Out) -> None:
    for row in range(len(marks.starts)):
        for k in range(np.uint64(marks.starts[row]), np.uint64(marks.stops[row])):
            rows[free[marks.places[k]]] = row
            free[marks.places[k]] += np.uint64(1)


def by_label(marks: Marks, labels: int) -> ByLabel:
    totals = label_totals(marks, None, np.array([0, len(marks.starts)]), labels)
    offsets = offsets_of(totals[0].astype(np.int64))
    _deal_rows(marks, offsets.astype(np.uint64), rows := empty(offsets[-1], np.uint32))
    return ByLabel(rows, offsets)


@kernel
def _list_entries(marks: Marks, rows: Out, places: Out) -> None:
    entry = 0
    for row in range(len(marks.starts)):
        for k in range(marks.starts[row], marks.stops[row]):
            rows[entry], places[entry] = row, marks.places[k]
            entry += 1


@kernel
def _count_bits(words: Array) -> int:
    total = 0
    for i in range(len(words)):
        total += count_ones(words[i])
    return total


@kernel
def _list_bits(words: Array, sizes: Out, places: Out) -> None:
    """It writes _AT_ONCE places whether a word has so many or not, which spares most branches."""
    entry = np.uint64(0)
    for row in range(len(words)):
        first = entry
        for k in range(words.shape[1]):
            word, end = words[row, k], entry + np.uint64(count_ones(words[row, k]))
            while True:
                for j in range(_AT_ONCE):
                    places[entry + np.uint64(j)] = 64 * k + lowest_one(word)
                    word &= word - np.uint64(1)
                entry += np.uint64(_AT_ONCE)
                if entry >= end:
                    break
            entry = end
        sizes[row] = entry - first


def _if_binary(block: Array) -> Array | None:
    if block.dtype == bool or (block.itemsize == 1 and block.view(np.uint8).max() <= 1):
        return block
    is_one = block == 1
    return is_one if np.count_nonzero(block != 0) == np.count_nonzero(is_one) else None


def marks_in(matrix: Array, marked: Callable[[Array], Array | None] = _if_binary) -> Marks | None:
    """Of the cells that are `marked` in each block of rows. None if that is None for any."""
    width, offsets = matrix.shape[1], np.zeros(len(matrix) + 1, np.int64)

    def places_in(rows: slice) -> Array | None:
        if (block := marked(matrix[rows])) is None:
            return None
        # Whole bytes a row can be packed end to end, which is far quicker than row by row.
        bits = np.packbits(block, None if width % 8 == 0 else 1, "little").reshape(len(block), -1)
        words = np.zeros((len(block), -(-width // 64)), np.uint64)
        words.view(np.uint8)[:, : bits.shape[1]] = bits
        places = empty(_count_bits(words.ravel()) + _AT_ONCE, np.uint32)
        _list_bits(words, offsets[1:][rows], places)
        return places[:-_AT_ONCE]

    parts = run(places_in, row_slices(matrix, _BLOCK_CELLS))
    if len(listed := [part for part in parts if part is not None]) < len(parts):
        return None
    np.cumsum(offsets, out=offsets)
    return Marks(
        offsets[:-1], offsets[1:], np.concatenate(listed, out=empty(offsets[-1], np.uint32))
    )


@kernel
def _intersect(
    left: Marks, right: Marks, last_row: Out, starts: Out, stops: Out, places: Out
) -> None:
    """The shared labels lie end to end, from where `left` has those of its first row."""
    entry = np.uint64(left.starts[0])
    for row in range(len(stops)):
        for k in range(np.uint64(right.starts[row]), np.uint64(right.stops[row])):
            last_row[right.places[k]] = row
        starts[row] = entry
        for k in range(np.uint64(left.starts[row]), np.uint64(left.stops[row])):
            places[entry] = left.places[k]
            entry += np.uint64(last_row[left.places[k]] == row)
        stops[row] = entry


def _row_blocks(size: int) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, size, _BLOCK_ROWS)]


def shared_marks(left: Marks, right: Marks, labels: int) -> Marks:
    starts, stops = empty((2, len(left.starts)), np.int64)
    places = empty(len(left.places), np.uint32)

    def intersect(rows: slice) -> None:
        one, other = (Marks(s.starts[rows], s.stops[rows], s.places) for s in (left, right))
        _intersect(one, other, np.full(labels, -1, np.int32), starts[rows], stops[rows], places)

    run(intersect, _row_blocks(len(stops)))
    return Marks(starts, stops, places)


@kernel
def _total_by_label(
    marks: Marks, mass: Array | None, bounds: Array, groups: Array, totals: Out
) -> None:
    for block in range(len(groups)):
        by_label, row, end = totals[block], bounds[block], bounds[block + 1]
        while row < end:
            start, weight = marks.starts[row], 1.0 if mass is None else mass[row]
            # Unweighted rows that lie end to end make one loop, whose end is easy to predict.
            while mass is None and row + 1 < end and marks.starts[row + 1] == marks.stops[row]:
                row += 1
            for k in range(np.uint64(start), np.uint64(marks.stops[row])):
                by_label[marks.places[k]] += weight
            row += 1


def label_totals(marks: Marks, mass: Array | None, offsets: Array, labels: int) -> Array:
    """Groups by labels: the weight of the rows that have each."""
    blocks = Blocks(offsets, _ROW_COST if labels < _BLOCK_ROWS else 1)  # each has its own totals
    return blocks.reduce(lambda *block: _total_by_label(marks, mass, *block), labels)


@kernel
def _total_by_row(marks: Marks, effects: Array, totals: Out, bounds: Array, groups: Array) -> None:
    for block in range(len(groups)):
        by_label = effects[groups[block]]
        for row in range(bounds[block], bounds[block + 1]):
            total = 0.0
            for k in range(np.uint64(marks.starts[row]), np.uint64(marks.stops[row])):
                total += by_label[marks.places[k]]
            totals[row] = total


def row_totals(marks: Marks, effects: Array, offsets: Array) -> Array:
    """For each row, the sum of its labels' `effects`, which are groups by labels."""
    if (effects == effects[:, :1]).all():  # as for a micro average
        of_a_mark = effects[0, 0] if len(effects) == 1 else effects[:, 0].repeat(np.diff(offsets))
        return np.asarray(np.multiply(marks.sizes, of_a_mark, out=empty(offsets[-1])))
    totals, effects = empty(offsets[-1]), np.ascontiguousarray(effects)
    Blocks(offsets, _ROW_COST).run(lambda *block: _total_by_row(marks, effects, totals, *block))
    return totals
