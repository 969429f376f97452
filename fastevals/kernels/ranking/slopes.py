"""Influence values of the ranking metrics.

A slope is the change in a metric per unit of weight added at one point of the curve. Slopes are
classes by points, with negatives first. Each kernel takes the groups from `first` up to `last`.
"""

from functools import partial

import numpy as np

from fastevals._types import Array
from fastevals.kernels.ranking.curve import Curve, points_of
from fastevals.kernels.ranking.ordering import Ordering
from fastevals.runtime.blocks import Blocks, over_segments
from fastevals.runtime.intrinsics import prefetch
from fastevals.runtime.jit import Out, kernel, summing_helper
from fastevals.runtime.memory import empty

_AHEAD = np.uint64(24)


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


@kernel
def _precision_slopes(
    curve: Curve, averages: Array, slopes: Out, powers: Out, first: int, last: int
) -> None:
    """A row changes the precision at every lower threshold: in all, a positive by `lift` and a
    negative by `fall`. A positive also brings its own precision into the average.

    It writes the `slopes` if they have room, and otherwise the `powers` of plain rows.
    """
    (tp, fp, offsets), one = curve, np.uint64(1)
    for group in range(first, last):
        origin, end = np.uint64(offsets[group]), np.uint64(offsets[group + 1] - 1)
        per_positive, average = 1 / tp[end], averages[group]
        lift = fall = n2 = n3 = p2 = p3 = 0.0
        for below in range(end - origin):
            j = end - below
            per_row, gained = 1 / (tp[j] + fp[j]), tp[j] - tp[j - one]
            effect = gained * per_row * per_row
            lift, fall = lift + effect * fp[j], fall - effect * tp[j]
            rise = tp[j] * per_row + lift - average
            if slopes.size:
                slopes[0, j], slopes[1, j] = fall * per_positive, rise * per_positive
            else:
                falls, rises = (fp[j] - fp[j - one]) * fall * fall, gained * rise * rise
                n2, n3, p2, p3 = n2 + falls, n3 + falls * fall, p2 + rises, p3 + rises * rise
        powers[0, group], powers[1, group], powers[2, group], powers[3, group] = n2, p2, n3, p3


def _of_precision(curve: Curve, averages: Array, points: int) -> tuple[Array, Array]:
    slopes, powers = empty((2, points)), np.empty((4, len(averages)))
    over_segments(partial(_precision_slopes, curve, averages, slopes, powers), curve.offsets)
    return slopes, powers


def precision_slopes(curve: Curve, averages: Array) -> Array:
    return _of_precision(curve, averages, len(curve.tp))[0]


def precision_slope_powers(curve: Curve, averages: Array) -> tuple[Array, Array]:
    """As `area_slope_powers`."""
    _, powers = _of_precision(curve, averages, 0)
    return powers[:2] / curve.positives**2, powers[2:] / curve.positives**3


@kernel
def _total_by_unit(
    ordering: Ordering, origins: Array, slopes: Array, scales: Array, weight: Array | None,
    units: Array, totals: Out, first: int, last: int,
) -> None:  # fmt: skip
    _, positive, ends_tie, offsets = ordering
    for group in range(first, last):
        point = np.uint64(origins[group] + 1)
        for i in range(np.uint64(offsets[group]), np.uint64(offsets[group + 1])):
            prefetch(totals, units[min(i + _AHEAD, np.uint64(len(units) - 1))])
            slope = slopes[positive[i], point] * scales[group, positive[i]]
            totals[units[i]] += slope if weight is None else slope * weight[i]
            point += np.uint64(ends_tie[i])


def total_by_unit(
    ordering: Ordering, curve: Curve, slopes: Array, scales: Array,
    weight: Array | None, units: Array, unit_count: int,
) -> Array:  # fmt: skip
    """Each unit's sum of slope times weight times `scales`, groups by classes. Rows are sorted."""
    totals = empty(unit_count)
    totals[:] = 0
    task = partial(_total_by_unit, ordering, curve.offsets, slopes, scales, weight, units, totals)
    over_segments(task, ordering.offsets)
    return totals


@summing_helper
def _add_powers(
    points: slice, slopes: Array, running: Array, squares: Array | None, cubes: Array | None,
    out: Array,
) -> None:  # fmt: skip
    second = third = 0.0
    for j in range(np.uint64(points.start + 1), np.uint64(points.stop)):
        rows, squared = running[j] - running[j - np.uint64(1)], slopes[j] * slopes[j]
        second += squared * (rows if squares is None else squares[j])
        third += squared * slopes[j] * (rows if cubes is None else cubes[j])
    out[0], out[1] = second, third


@kernel
def _slope_powers(
    origins: Array, slopes: Array, running: Array, squares: Array | None, cubes: Array | None,
    bounds: Array, groups: Array, out: Out,
) -> None:  # fmt: skip
    for block in range(len(out)):
        points = points_of(bounds, block, origins[groups[block]])
        _add_powers(points, slopes, running, squares, cubes, out[block])


def slope_powers_of(curve: Curve, slopes: Array, weight_sums: Array | None) -> tuple[Array, Array]:
    """The rows' sums of squared and of cubed slope times weight, each as classes by groups.

    Any `weight_sums` are (Σw², Σw³) by classes by points. Without them, the curve counts the rows.
    """
    squares, cubes = [[None, None]] * 2 if weight_sums is None else weight_sums
    of_classes = zip(slopes, (curve.fp, curve.tp), squares, cubes, strict=True)
    tasks = [partial(_slope_powers, curve.offsets, *of_class) for of_class in of_classes]
    sums = np.array([Blocks(curve.offsets).reduce(task, 2) for task in tasks])
    return sums[..., 0], sums[..., 1]
