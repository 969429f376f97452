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

_TILE_STEPS = 512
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
def _precision_slopes(curve: Curve, averages: Array, slopes: Out, first: int, last: int) -> None:
    """A row changes the precision at every lower threshold: in all, a positive by `lift` and a
    negative by `fall`. A positive also brings its own precision into the average.
    """
    tp, fp, offsets = curve
    for group in range(first, last):
        origin, end, average = offsets[group], offsets[group + 1] - 1, averages[group]
        per_positive, lift, fall = 1 / tp[end], 0.0, 0.0
        for j in range(end, origin, -1):
            per_row = 1 / (tp[j] + fp[j])
            effect = (tp[j] - tp[j - 1]) * per_row * per_row
            lift, fall = lift + effect * fp[j], fall - effect * tp[j]
            slopes[0, j] = fall * per_positive
            slopes[1, j] = (tp[j] * per_row + lift - average) * per_positive


def precision_slopes(curve: Curve, average_precision: Array) -> Array:
    slopes = empty((2, len(curve.tp)))
    over_segments(partial(_precision_slopes, curve, average_precision, slopes), curve.offsets)
    return slopes


@summing_helper
def _step_effects(tp: Array, fp: Array, lift: Array, of_negative: Array, precision: Array) -> None:
    """What each step adds to `lift` and `of_negative`, as in `_precision_slopes`."""
    for j in range(len(tp) - 1):
        per_row = 1 / (tp[j + 1] + fp[j + 1])
        effect = (tp[j + 1] - tp[j]) * per_row * per_row
        lift[j], of_negative[j] = effect * fp[j + 1], -effect * tp[j + 1]
        precision[j] = tp[j + 1] * per_row


@summing_helper
def _add_slope_powers(
    tp: Array, fp: Array, of_negative: Array, of_positive: Array, out: Array
) -> None:
    """The negatives' (n) and the positives' (p) sums of squares and cubes."""
    n2 = n3 = p2 = p3 = 0.0
    for j in range(len(tp) - 1):
        negative_squares = (fp[j + 1] - fp[j]) * of_negative[j] * of_negative[j]
        positive_squares = (tp[j + 1] - tp[j]) * of_positive[j] * of_positive[j]
        n2, n3 = n2 + negative_squares, n3 + negative_squares * of_negative[j]
        p2, p3 = p2 + positive_squares, p3 + positive_squares * of_positive[j]
    out[0], out[1], out[2], out[3] = out[0] + n2, out[1] + p2, out[2] + n3, out[3] + p3


@kernel
def _precision_powers(
    curve: Curve, averages: Array, out: Out, tile: Out, first: int, last: int
) -> None:
    """A tile at a time from the bottom, so that all but the running sums are in vector lanes."""
    lifts, of_negative, of_positive = tile[0], tile[1], tile[2]
    for group in range(first, last):
        origin, lift, fall = curve.offsets[group], -averages[group], 0.0
        for stop in range(curve.offsets[group + 1], origin + 1, -tile.shape[1]):
            points = slice(max(stop - 1 - tile.shape[1], origin), stop)
            tp, fp = curve.tp[points], curve.fp[points]
            _step_effects(tp, fp, lifts, of_negative, of_positive)
            for back in range(2, len(tp) + 1):
                j = np.uint64(len(tp) - back)
                lift, fall = lift + lifts[j], fall + of_negative[j]
                of_negative[j], of_positive[j] = fall, of_positive[j] + lift
            _add_slope_powers(tp, fp, of_negative, of_positive, out[group])


def precision_slope_powers(curve: Curve, average_precision: Array) -> tuple[Array, Array]:
    """The sums of squared and of cubed slopes, each as classes by groups."""
    sums = np.zeros((len(average_precision), 4))

    def task(first: int, last: int) -> None:
        _precision_powers(curve, average_precision, sums, np.empty((3, _TILE_STEPS)), first, last)

    over_segments(task, curve.offsets)
    squares, cubes = sums.T.reshape(2, 2, -1)
    return squares / curve.positives**2, cubes / curve.positives**3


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
def _weighted_powers(slopes: Array, squares: Array, cubes: Array) -> tuple[float, float]:
    second = third = 0.0
    for j in range(len(slopes)):
        second += slopes[j] * slopes[j] * squares[j]
        third += slopes[j] * slopes[j] * slopes[j] * cubes[j]
    return second, third


@kernel
def _slope_powers(
    slopes: Array, squares: Array, cubes: Array, bounds: Array, _: Array, out: Out
) -> None:
    for block in range(len(out)):
        points = slice(bounds[block], bounds[block + 1])
        out[block, 0], out[block, 1] = _weighted_powers(
            slopes[points], squares[points], cubes[points]
        )


def slope_powers_of_runs(
    curve: Curve, slopes: Array, weight_squares: Array, weight_cubes: Array
) -> tuple[Array, Array]:
    """The rows' sums of squared and of cubed slope times weight, each as classes by groups.

    The weights' sums are classes by points, as the `slopes` are.
    """
    slopes[:, curve.offsets[:-1]], blocks = 0, Blocks(curve.offsets)
    of_classes = zip(slopes, weight_squares, weight_cubes, strict=True)
    sums = np.array([blocks.reduce(partial(_slope_powers, *each), 2) for each in of_classes])
    return sums[..., 0], sums[..., 1]
