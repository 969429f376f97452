"""The ROC sweep under every replicate's weights.

Rows are outside and replicates inside, so the sequential sweep runs in vector lanes and no
resample is ever built or sorted.
"""

from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.ranking.curve import Curve, clipped_trapezoid
from fastevals.kernels.ranking.ordering import Ordering
from fastevals.kernels.resampling.draws import TILE_UNITS, Draws, fill_tile
from fastevals.runtime.blocks import Blocks
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import aligned, empty

# A cut that falls short of a point of the curve by this share does so by rounding alone.
CUT_ROUNDING = 1e-14


class SortedRows(NamedTuple):
    positive: Array
    ends_tie: Array
    weight: Array | None
    units: Array


class Swept(NamedTuple):
    """Each field is groups by lanes."""

    positives: Array
    negatives: Array
    area: Array
    precision_area: Array


class Reading(IntEnum):
    """What to read off a curve once its totals are known."""

    WIDEST_GAP = 0  # between the shares of positives and of negatives: Kolmogorov–Smirnov
    AREA_UP_TO = 1  # a share of the negatives
    POINTS_BEFORE = 2  # a share of the positives
    NEGATIVE_PLACEMENTS = 3  # their squared distances from a share of the positives
    POSITIVE_PLACEMENTS = 4  # and from a share of the negatives
    POSITIVES_AT_FPR = 5  # above the cut that lets a share of the negatives through
    POSITIVES_IN_TOP = 6  # above the cut that lets a share of all the rows through


@helper
def _add(total: Array, drawn: Array, weight: float) -> None:
    for lane in range(len(total)):
        total[lane] += drawn[lane] * weight


@helper
def _add_precision(gained: Array, weight: float, tp: Array, fp: Array, total: Array) -> None:
    for lane in range(len(total)):
        # The floor turns 0/0 into 0 and keeps the loop free of branches.
        total[lane] += gained[lane] * weight * tp[lane] / max(tp[lane] + fp[lane], 1e-300)


@kernel
def _sweep(
    positive: Array, ends_tie: Array, weight: Array | None, units: Array, draws: Draws,
    wheels: Array, tile: Out, with_precision: bool, state: Out, bounds: Array, groups: Array,
) -> None:  # fmt: skip
    """`state` is groups by running sums by lanes, and carries over from block to block.

    A tie's positives come first and wait in `tied`, where its negatives count them half.
    """
    for block in range(len(groups)):
        sums = state[groups[block]]
        tp, fp, area, precision, tied = sums[0], sums[1], sums[2], sums[3], sums[4]
        in_tie = True  # whether `tied` may hold the positives of an unfinished tie
        for start in range(bounds[block], bounds[block + 1], TILE_UNITS):
            stop = min(start + TILE_UNITS, bounds[block + 1])
            fill_tile(units[start:], stop - start, draws, wheels, tile)
            for i in range(start, stop):
                drawn, w = tile[i - start], 1.0 if weight is None else weight[i]
                if not positive[i] and not in_tie:
                    for lane in range(len(tp)):
                        width = drawn[lane] * w
                        fp[lane] += width
                        area[lane] += width * tp[lane]
                elif not positive[i]:
                    for lane in range(len(tp)):
                        width = drawn[lane] * w
                        fp[lane] += width
                        area[lane] += width * (tp[lane] + tied[lane] / 2)
                elif ends_tie[i] and not in_tie:
                    _add(tp, drawn, w)
                    if with_precision:
                        _add_precision(drawn, w, tp, fp, precision)
                else:
                    _add(tied, drawn, w)
                    in_tie = True
                if in_tie and ends_tie[i]:
                    _add(tp, tied, 1.0)
                    if with_precision:
                        _add_precision(tied, 1.0, tp, fp, precision)
                    for lane in range(len(tp)):
                        tied[lane] = 0.0
                    in_tie = False


def resampled_sweep(rows: SortedRows, offsets: Array, draws: Draws, with_precision: bool) -> Swept:
    state = aligned((len(offsets) - 1, 5, draws.lanes))
    task = partial(_sweep, *rows, *draws.tile_arguments(), with_precision, state)
    Blocks(offsets).run_in_order(task, draws.lanes)
    return Swept(*state.swapaxes(0, 1)[:4])


@helper
def _add_placements(x: Array, x0: Array, y: Array, y0: Array, mean: Array, total: Array) -> None:
    """One class steps from x0 to x while the other steps from y0 to y, among which it is placed."""
    for lane in range(len(total)):
        placement = (y[lane] + y0[lane]) / 2 - mean[lane]
        total[lane] += (x[lane] - x0[lane]) * placement * placement
        x0[lane], y0[lane] = x[lane], y[lane]


@helper
def _advance_to_cut(
    tp: Array, tp0: Array, fp: Array, fp0: Array, tp_mark: Array, fp_mark: Array,
    positives_count: float, reached: Array,
) -> None:  # fmt: skip
    for lane in range(len(reached)):
        gained = tp[lane] - tp0[lane]
        width = fp[lane] - fp0[lane] + positives_count * gained
        mark = (fp_mark[lane] + positives_count * tp_mark[lane]) * (1 + CUT_ROUNDING)
        room = mark - fp0[lane] - positives_count * tp0[lane]
        reached[lane] += gained if room >= width else gained * max(room, 0.0) / max(width, 1e-300)
        tp0[lane], fp0[lane] = tp[lane], fp[lane]


@kernel
def _read(
    positive: Array, ends_tie: Array, weight: Array | None, units: Array, draws: Draws,
    wheels: Array, tile: Out, reading: int, state: Out, bounds: Array, groups: Array,
) -> None:  # fmt: skip
    """(fp0, tp0) is the curve's previous point, and the marks are a share of each class's total."""
    for block in range(len(groups)):
        sums = state[groups[block]]
        result, tp, fp, tp0, fp0 = sums[0], sums[1], sums[2], sums[3], sums[4]
        tp_mark, fp_mark = sums[5], sums[6]
        for start in range(bounds[block], bounds[block + 1], TILE_UNITS):
            stop = min(start + TILE_UNITS, bounds[block + 1])
            fill_tile(units[start:], stop - start, draws, wheels, tile)
            for i in range(start, stop):
                drawn, w = tile[i - start], 1.0 if weight is None else weight[i]
                _add(tp if positive[i] else fp, drawn, w)
                if not ends_tie[i]:
                    continue
                if reading == Reading.WIDEST_GAP:
                    for lane in range(len(tp)):
                        gap = abs(tp[lane] * fp_mark[lane] - fp[lane] * tp_mark[lane])
                        result[lane] = max(result[lane], gap)
                elif reading == Reading.POINTS_BEFORE:
                    for lane in range(len(tp)):
                        result[lane] += tp[lane] < tp_mark[lane]
                elif reading == Reading.NEGATIVE_PLACEMENTS:
                    _add_placements(fp, fp0, tp, tp0, tp_mark, result)
                elif reading == Reading.POSITIVE_PLACEMENTS:
                    _add_placements(tp, tp0, fp, fp0, fp_mark, result)
                elif reading >= Reading.POSITIVES_AT_FPR:
                    in_top = 1.0 * (reading == Reading.POSITIVES_IN_TOP)
                    _advance_to_cut(tp, tp0, fp, fp0, tp_mark, fp_mark, in_top, result)
                else:
                    for lane in range(len(tp)):
                        step = tp0[lane], fp0[lane], tp[lane], fp[lane]
                        result[lane] += clipped_trapezoid(*step, fp_mark[lane])
                        tp0[lane], fp0[lane] = tp[lane], fp[lane]


def resampled_reading(
    rows: SortedRows, offsets: Array, draws: Draws, swept: Swept, reading: Reading,
    share: float | Array,
) -> Array:  # fmt: skip
    """A second sweep, giving groups by lanes. Gaps and areas are in units of weight squared."""
    state = aligned((len(offsets) - 1, 7, draws.lanes))
    state[:, 5], state[:, 6] = swept.positives * share, swept.negatives * share  # the marks
    task = partial(_read, *rows, *draws.tile_arguments(), int(reading), state)
    Blocks(offsets).run_in_order(task, 2 * draws.lanes)
    return state[:, 0]


@kernel
def _write_items(
    curve: Curve, side: int, most: Array, counts: Out, positive: Out, ends_tie: Out, offsets: Out
) -> None:
    (tp, fp, points), item = curve, np.uint64(0)
    ranked = tp if side else fp
    for group in range(len(most)):
        start, end = points[group], points[group + 1] - 1
        for j in range(start + 1, end + 1):
            if j < end and ranked[j + 1] == ranked[start]:
                continue  # the other class's run goes on
            positives, negatives, start = tp[j] - tp[start], fp[j] - fp[start], j
            while positives + negatives > 0:
                is_positive = positives > 0
                piece = min(positives if is_positive else negatives, most[group])
                positives -= piece * is_positive
                negatives -= piece * (not is_positive)
                counts[item], positive[item] = piece, is_positive
                ends_tie[item] = positives + negatives <= 0
                item += np.uint64(1)
        offsets[group + 1] = item


def counted_runs(curve: Curve, side: int, most_counts: Array) -> tuple[Array, Ordering]:
    """Plain rows, ranked among the class `side`, as sorted items to draw: one a class in each run.

    A run of more rows than its group's entry of `most_counts` is cut into several.
    """
    room = 2 * len(curve.tp) + int(np.ceil((curve.positives + curve.negatives) / most_counts).sum())
    columns = empty(room), empty(room, np.uint8), empty(room, np.uint8)
    offsets = np.zeros(len(curve.offsets), np.int64)
    _write_items(curve, side, most_counts, *columns, offsets)
    counts, positive, ends_tie = (column[: offsets[-1]] for column in columns)
    return counts, Ordering(np.arange(len(counts), dtype=np.uint32), positive, ends_tie, offsets)
