"""Influence values of the ranking metrics.

A slope is the change in a metric per unit of weight added at one point of the curve. Slopes are
classes by points, with negatives first.
"""

from functools import partial

import numpy as np

from fastevals._types import Array
from fastevals.kernels.ranking.curve import Curve, points_of, totals_before
from fastevals.runtime.blocks import Blocks, over_rows, over_segments
from fastevals.runtime.intrinsics import prefetch
from fastevals.runtime.jit import Out, helper, kernel, summing_helper
from fastevals.runtime.memory import empty

_AHEAD = 24
_LEAST = 1e-300  # stands for the weight above the first steps, if they are empty


@kernel
def _area_slopes(
    curve: Curve, areas: Array, max_fpr: float, slopes: Out, first: int, last: int
) -> None:
    for group in range(first, last):
        points = slice(curve.offsets[group], curve.offsets[group + 1])
        tp, fp, area = curve.tp[points], curve.fp[points], areas[group]
        steps, positives, negatives = len(tp) - 1, tp[-1], fp[-1]
        limit, per_pair = negatives * max_fpr, 1 / (positives * negatives)
        of_negative, of_positive = slopes[0, points.start + 1 :], slopes[1, points.start + 1 :]
        if max_fpr == 1:  # a separate loop, without a division, which vectorises
            for j in range(steps):
                of_negative[j] = ((tp[j] + tp[j + 1]) / 2 - area / negatives) * per_pair
                of_positive[j] = (limit - (fp[j] + fp[j + 1]) / 2 - area / positives) * per_pair
            continue
        # A new negative moves the limit too, along the height that the curve has there.
        height = positives
        for j in range(steps):
            if fp[j] < limit <= fp[j + 1]:
                height = tp[j] + (tp[j + 1] - tp[j]) * (limit - fp[j]) / (fp[j + 1] - fp[j])
        for j in range(steps):
            width, rise = fp[j + 1] - fp[j], tp[j + 1] - tp[j]
            # The share of the step left of the limit, and the area that a row of each class adds.
            inside = 1.0 if fp[j + 1] <= limit else max(limit - fp[j], 0.0) / max(width, 1e-300)
            by_positive = max(limit - fp[j + 1], 0.0) + width * inside * inside / 2
            by_negative = inside * (tp[j] + rise * inside / 2 - height) + max_fpr * height
            of_negative[j] = (by_negative - area / negatives) * per_pair
            of_positive[j] = (by_positive - area / positives) * per_pair


def area_slopes(curve: Curve, areas: Array, max_fpr: float) -> Array:
    """Slopes of the area as a share of all pairs. For the whole area, DeLong's placements.

    A row's placement is the weight of the other class that it is rightly ordered against, with ties
    counting half (DeLong, DeLong and Clarke-Pearson, 1988).
    """
    slopes = empty((2, len(curve.tp)))
    over_segments(partial(_area_slopes, curve, areas, max_fpr, slopes), curve.offsets)
    return slopes


@summing_helper
def _add_placement_powers(tp: Array, fp: Array, shifts: Array, out: Array) -> None:
    """The squares of the negatives' (n) and positives' (p) centred placements, then the cubes.

    At each step of the curve a negative's is x, and a positive's is −y.
    """
    n2 = n3 = p2 = p3 = 0.0
    fp_shift, tp_shift = shifts[0], shifts[1]
    for j in range(len(tp) - 1):
        x, y = (tp[j] + tp[j + 1]) / 2 + tp_shift, (fp[j] + fp[j + 1]) / 2 + fp_shift
        xx, yy = (fp[j + 1] - fp[j]) * x * x, (tp[j + 1] - tp[j]) * y * y
        n2, n3, p2, p3 = n2 + xx, n3 + xx * x, p2 + yy, p3 + yy * y
    out[0], out[1], out[2], out[3] = n2, p2, n3, -p3


@kernel
def _area_powers(curve: Curve, shifts: Array, bounds: Array, groups: Array, out: Out) -> None:
    for block in range(len(out)):
        points = points_of(bounds, block, curve.offsets[groups[block]])
        _add_placement_powers(curve.tp[points], curve.fp[points], shifts[groups[block]], out[block])


def area_slope_powers(curve: Curve, areas: Array) -> tuple[Array, Array]:
    """The sums of the whole area's squared and of its cubed slopes, each as classes by groups."""
    all_pairs = curve.positives * curve.negatives
    # Added to fp and tp, these give their distances from their means over the other class.
    shifts = np.column_stack([(areas - all_pairs) / curve.positives, -areas / curve.negatives])
    sums = Blocks(curve.offsets).reduce(partial(_area_powers, curve, shifts), 4)
    squares, cubes = sums.T.reshape(2, 2, -1)
    return squares / all_pairs**2, cubes / all_pairs**3


@helper
def _pulls(tp0: float, tp1: float, fp1: float) -> tuple[float, float, float]:
    """The precision after a step, and how a negative and a positive above move its gain."""
    per_row = 1 / max(tp1 + fp1, _LEAST)
    effect = (tp1 - tp0) * per_row * per_row
    return tp1 * per_row, -effect * tp1, effect * fp1


@summing_helper
def _total_pulls(tp: Array, fp: Array) -> tuple[float, float]:
    fall = lift = 0.0
    for j in range(len(tp) - 1):
        _, by_negative, by_positive = _pulls(tp[j], tp[j + 1], fp[j + 1])
        fall, lift = fall + by_negative, lift + by_positive
    return fall, lift


@kernel
def _pulls_of_blocks(curve: Curve, bounds: Array, groups: Array, out: Out) -> None:
    for block in range(len(out)):
        points = points_of(bounds, block, curve.offsets[groups[block]])
        out[block, 0], out[block, 1] = _total_pulls(curve.tp[points], curve.fp[points])


@kernel
def _precision_slopes(
    curve: Curve, averages: Array, slopes: Out, bounds: Array, groups: Array, below: Array, out: Out
) -> None:
    """A row changes the precision at every lower threshold: in all, a positive by `lift` and a
    negative by `fall`. A positive also brings its own precision into the average.

    It writes the `slopes` if they have room, and otherwise sums the powers of plain rows.
    """
    (tp, fp, offsets), one = curve, np.uint64(1)
    for block in range(len(out)):
        group, fall, lift = groups[block], below[block, 0], below[block, 1]
        per_positive, average = 1 / tp[offsets[group + 1] - 1], averages[group]
        points, n2, n3, p2, p3 = points_of(bounds, block, offsets[group]), 0.0, 0.0, 0.0, 0.0
        for passed in range(np.uint64(points.stop - points.start - 1)):
            j = np.uint64(points.stop - 1) - passed
            precision, by_negative, by_positive = _pulls(tp[j - one], tp[j], fp[j])
            fall, lift = fall + by_negative, lift + by_positive
            rise = precision + lift - average
            if slopes.size:
                slopes[0, j], slopes[1, j] = fall * per_positive, rise * per_positive
            else:
                falls, rises = (fp[j] - fp[j - one]) * fall**2, (tp[j] - tp[j - one]) * rise**2
                n2, n3, p2, p3 = n2 + falls, n3 + falls * fall, p2 + rises, p3 + rises * rise
        out[block, 0], out[block, 1], out[block, 2], out[block, 3] = n2, p2, n3, p3


def _of_precision(curve: Curve, averages: Array, points: int) -> tuple[Array, Array]:
    """Each block goes up from the pulls of those below it, so that all can run at once."""
    blocks, slopes = Blocks(curve.offsets), empty((2, points))
    below = np.zeros((len(blocks.segments), 2))
    if len(below) > len(averages):
        blocks.run(partial(_pulls_of_blocks, curve), below)
        firsts = blocks.segments.searchsorted(np.arange(len(curve.offsets)))
        below = totals_before(below[::-1], len(below) - firsts[::-1])[::-1].copy()
    return slopes, blocks.reduce(partial(_precision_slopes, curve, averages, slopes), 4, below).T


def precision_slopes(curve: Curve, averages: Array) -> Array:
    return _of_precision(curve, averages, len(curve.tp))[0]


def precision_slope_powers(curve: Curve, averages: Array) -> tuple[Array, Array]:
    """As `area_slope_powers`."""
    _, powers = _of_precision(curve, averages, 0)
    return powers[:2] / curve.positives**2, powers[2:] / curve.positives**3


@kernel
def _look_up_slopes(
    slopes: Array, scales: Array, points: Array, positive: Array, groups: Array, weight: Array,
    effects: Out,
) -> None:  # fmt: skip
    last = len(points) - 1
    for i in range(len(points)):
        ahead = np.uint64(min(i + _AHEAD, last))
        prefetch(slopes, (positive[ahead] & 1) * slopes.shape[1] + points[ahead])
        of_class, group = np.uint64(positive[i] & 1), np.uint64(groups[i] if len(groups) else 0)
        effects[i] = slopes[of_class, points[i]] * scales[of_class, group]
    for i in range(len(weight)):
        effects[i] *= weight[i]


def row_effects(
    slopes: Array, scales: Array, points: Array, positive: Array, groups: Array,
    weight: Array | None,
) -> Array:  # fmt: skip
    """The slope at each row's point, times its weight and its entry in `scales`.

    Those are classes by groups, and `groups` is empty if there is one.
    """
    effects, weight = empty(len(points)), np.empty(0) if weight is None else weight
    tables = np.ascontiguousarray(slopes), np.ascontiguousarray(scales)
    columns = points, positive, groups, weight, effects
    over_rows(lambda rows: _look_up_slopes(*tables, *(c[rows] for c in columns)), len(points))
    return effects


@summing_helper
def _add_powers(slopes: Array, running: Array, out: Array) -> None:
    squares = cubes = 0.0
    for j in range(len(slopes) - 1):
        rows, slope = running[j + 1] - running[j], slopes[j + 1]
        squares, cubes = squares + rows * slope * slope, cubes + rows * slope * slope * slope
    out[0], out[2] = squares, cubes


@kernel
def _slope_powers(curve: Curve, slopes: Array, bounds: Array, groups: Array, out: Out) -> None:
    for block in range(len(out)):
        points = points_of(bounds, block, curve.offsets[groups[block]])
        _add_powers(slopes[0, points], curve.fp[points], out[block])
        _add_powers(slopes[1, points], curve.tp[points], out[block, 1:])


def slope_powers_of(curve: Curve, slopes: Array) -> tuple[Array, Array]:
    """As `area_slope_powers`, of any slopes."""
    sums = Blocks(curve.offsets).reduce(partial(_slope_powers, curve, slopes), 4)
    squares, cubes = sums.T.reshape(2, 2, -1)
    return squares, cubes
