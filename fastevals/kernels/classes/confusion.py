"""Confusion counts, and sums over their occupied cells."""

from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.chunks import Chunks
from fastevals.kernels.means.scattering import Layout, tally
from fastevals.runtime.intrinsics import flattened
from fastevals.runtime.jit import Out, Written, helper, kernel
from fastevals.runtime.memory import empty

TP, FP, FN, TN = range(4)
_FIRST_ROWS = 2048
_WINDOW = 64  # how many consecutive integers `cross_integers` can count


class Counted(NamedTuple):
    """The occupied cells, in order of their keys: (segment, true, predicted) in mixed radix.

    `powers` is cells by powers: the sums of count times weight, weight squared, and so on.
    """

    keys: Array
    powers: Array


class Places(NamedTuple):
    """Where each occupied cell lies."""

    group: Array
    true: Array
    predicted: Array


class Parts(NamedTuple):
    """How cells are made of units: a part is one unit's weight in one cell, in order of units."""

    unit: Array
    cell: Array
    mass: Array
    unit_offsets: Array


@kernel
def find_places(keys: Array, classes: int, places: Written[Places]) -> None:
    """The keys rise, so only the first of each row of a matrix needs a division."""
    group = true = first_of_row = 0
    for cell in range(len(keys)):
        if not 0 <= keys[cell] - first_of_row < classes:
            group, true = divmod(keys[cell] // classes, classes)
            first_of_row = (group * classes + true) * classes
        places.group[cell], places.true[cell] = group, true
        places.predicted[cell] = keys[cell] - first_of_row


def lanes_of(array: Array) -> int | None:
    """The length of the last axis, or None for 1: a kernel is then compiled with no inner loop."""
    return None if array.shape[-1] == 1 else int(array.shape[-1])


@helper
def _entries_of(cells: Places, cell: int, tables: Array) -> tuple[Any, Any]:
    """Where a cell lies in flat `tables`, for its true class and for its predicted one.

    A correct cell must count once, so its second entry is a true negative.
    """
    _, groups, classes, _ = tables.shape
    group, true, predicted = cells.group[cell], cells.true[cell], cells.predicted[cell]
    as_true, as_predicted = (TP, TN) if true == predicted else (FN, FP)
    first = (as_true * groups + group) * classes + true
    return np.uint64(first), np.uint64((as_predicted * groups + group) * classes + predicted)


@kernel
def add_to_tables(cells: Places, mass: Array, lanes: int | None, tables: Out) -> None:
    """`tables` is (tp, fp, fn, and one of no use) by groups by classes by lanes."""
    entries, width = flattened(tables), np.uint64(1 if lanes is None else lanes)
    for cell in range(np.uint64(len(mass))):
        first, second = _entries_of(cells, cell, tables)
        for lane in range(width):
            entries[first * width + lane] += mass[cell, lane]
            entries[second * width + lane] += mass[cell, lane]


@kernel
def cell_effects(
    cells: Places, excess: Array, all_negative: Array, lanes: int | None, out: Out
) -> None:
    """A cell is a true negative of every class but two, whose slopes have an `excess` over that."""
    entries, width = flattened(excess), np.uint64(1 if lanes is None else lanes)
    for cell in range(np.uint64(len(out))):
        (first, second), group = _entries_of(cells, cell, excess), np.uint64(cells.group[cell])
        for lane in range(width):
            effect = all_negative[group, lane] + entries[first * width + lane]
            out[cell, lane] = effect + entries[second * width + lane]


@kernel
def unit_powers(
    offsets: Array, effects: Array, squares: Array, cubes: Array, lanes: int | None, out: Out
) -> None:
    """Σu² and Σu³ by groups by lanes. Each unit's count so many `squares` and `cubes`."""
    for group in range(len(offsets) - 1):
        second = third = 0.0  # one lane is summed in registers, where no add waits for memory
        for unit in range(np.uint64(offsets[group]), np.uint64(offsets[group + 1])):
            for lane in range(1 if lanes is None else lanes):
                if lanes is not None:
                    second, third = out[0, group, lane], out[1, group, lane]
                u = effects[unit, lane]
                out[0, group, lane] = second = second + squares[unit, lane] * (u * u)
                out[1, group, lane] = third = third + cubes[unit, lane] * (u * u) * u


@kernel
def sum_parts(parts: Parts, effects: Array, lanes: int | None, out: Out) -> None:
    """Add the cells' `effects` to those of the units."""
    for part in range(len(parts.unit)):
        unit, cell = np.uint64(parts.unit[part]), np.uint64(parts.cell[part])
        for lane in range(1 if lanes is None else lanes):
            out[unit, lane] += effects[cell, lane] * parts.mass[part]


class Touches(NamedTuple):
    """The classes that each unit has as a truth or a prediction.

    `slot` numbers the class within all groups, and `counts` has the unit's (tp, fp, fn).
    """

    unit: Array
    slot: Array
    counts: Array


@kernel
def _find_touches(
    cells: Places, parts: Parts, touch_of: Out, units: Out, slots: Out, counts: Out
) -> int:
    """Returns their number. `touch_of` has each class's latest, which starts as -1."""
    touches = first = 0
    for part in range(len(parts.unit)):
        unit, cell, mass = parts.unit[part], np.uint64(parts.cell[part]), parts.mass[part]
        true, predicted = np.uint64(cells.true[cell]), np.uint64(cells.predicted[cell])
        first = first if part and parts.unit[part - 1] == unit else touches
        for k in (true, predicted):
            if touch_of[k] < first:
                touch_of[k], units[touches] = touches, unit
                slots[touches] = cells.group[cell] * len(touch_of) + np.int64(k)
                for outcome in range(3):
                    counts[touches, outcome] = 0
                touches += 1
        counts[touch_of[true], TP if true == predicted else FN] += mass
        counts[touch_of[predicted], FP] += 0.0 if true == predicted else mass
    return touches


def touches_of(cells: Places, parts: Parts, classes: int) -> Touches:
    most = min(2 * len(parts.unit), (int(parts.unit[-1]) + 1) * classes)
    room = Touches(empty(most, np.int64), empty(most, np.int64), empty((most, 3)))
    number = _find_touches(cells, parts, np.full(classes, -1), *room)
    return Touches(*(column[:number] for column in room))


@kernel
def correct_class_powers(
    touches: Touches, weights: Array, slopes: Array, squares: Array, cubes: Array,
    lanes: int | None, out: Out,
) -> None:  # fmt: skip
    """Add what Σu² and Σu³ gain from the touches, over units of these `weights` with none.

    `slopes` is (tp, fp, fn, tn) by slots by lanes, and `out` is the two sums by the same.
    """
    for touch in range(len(touches.unit)):
        unit, slot = np.uint64(touches.unit[touch]), np.uint64(touches.slot[touch])
        for lane in range(1 if lanes is None else lanes):
            u = assumed = slopes[TN, slot, lane] * weights[unit]
            for outcome in range(TN):
                excess = slopes[outcome, slot, lane] - slopes[TN, slot, lane]
                u += excess * touches.counts[touch, outcome]
            out[0, slot, lane] += squares[unit, lane] * (u * u - assumed * assumed)
            out[1, slot, lane] += cubes[unit, lane] * (u * u * u - assumed * assumed * assumed)


class Crossed(NamedTuple):
    """The pairs of values that occur in two columns, and how often.

    Where they were counted in the cells of some `design`, `rows` is its cells by pairs by powers.
    """

    true: Array
    predicted: Array
    rows: Array
    design: object = None


def cross_integers(
    true: Array | Chunks, predicted: Array | Chunks, cells: Layout | None = None,
    weight: Array | None = None, count: Array | None = None,
) -> Crossed | None:  # fmt: skip
    """Find the labels and count them in one pass, if they lie near those of the first rows."""
    cells = cells or Layout.of_offsets(np.array([0, len(true)]))
    first = np.concatenate([true[:_FIRST_ROWS], predicted[:_FIRST_ROWS]])
    low, high = int(first.min()), int(first.max())
    span = high - low + 1
    if span > _WINDOW or max(-low, high) > 1 << 62 or 4 * cells.size * span**2 > len(true):
        return None
    if cells.size == 1:  # where room for further labels costs nothing
        low, span = low - min((_WINDOW - span) // 2, 8), _WINDOW
    if not len(table := tally(cells, weight, count, True, (true, predicted), span, low)):
        return None
    table = table.reshape(cells.size, span**2, -1)
    pairs = np.flatnonzero(table.sum(axis=0)[:, 0])
    rows = table if len(pairs) == span**2 else table.take(pairs, axis=1)
    return Crossed(pairs // span + low, pairs % span + low, rows)
