"""Influence values of the ranking metrics.

A slope is the change in a metric per unit of weight added at one point of the curve. Slopes come
as two rows, for a negative and for a positive.
"""

import numpy as np

from fastevals._types import Array
from fastevals.kernels.blocks import Blocks, over_segments
from fastevals.kernels.curve import Curve, points_of
from fastevals.kernels.jit import Out, kernel, summing_helper
from fastevals.kernels.ordering import Ordering


@summing_helper
def _add_placement_powers(own: Array, other: Array, mean: float, out: Array) -> None:
    squares = cubes = 0.0
    for j in range(len(own) - 1):
        placement = (other[j + 1] + other[j]) / 2 - mean
        square = (own[j + 1] - own[j]) * placement * placement
        squares += square
        cubes += square * placement
    out[0], out[1] = squares, cubes


@kernel
def _placement_powers(
    tp: Array, fp: Array, offsets: Array, auc: Array, bounds: Array, groups: Array, out: Out
) -> None:
    for block in range(len(groups)):
        group = groups[block]
        points, last = points_of(bounds, block, offsets[group]), offsets[group + 1] - 1
        hits, misses = tp[points], fp[points]
        _add_placement_powers(misses, hits, auc[group] * tp[last], out[block, :2])
        _add_placement_powers(hits, misses, (1 - auc[group]) * fp[last], out[block, 2:])


def auc_slope_powers(curve: Curve, auc: Array) -> tuple[Array, Array]:
    """The sums of squared and of cubed AUC slopes by class and group, straight off the curve."""
    sums = Blocks(curve.offsets).reduce(lambda *blocks: _placement_powers(*curve, auc, *blocks), 4)
    pairs = curve.positives * curve.negatives
    return sums.T[::2] / pairs**2, sums.T[1::2] * [[1], [-1]] / pairs**3


@kernel
def _area_slopes(
    tp: Array, fp: Array, offsets: Array, areas: Array, max_fpr: float, slopes: Out
) -> None:
    for group in range(len(areas)):
        first, last = offsets[group], offsets[group + 1] - 1
        positives, negatives, area = tp[last], fp[last], areas[group]
        limit, per_pair = negatives * max_fpr, 1 / (positives * negatives)
        # A new negative moves the limit too, along the height that the curve has there.
        height = positives
        for j in range(first, last if max_fpr < 1 else first):
            if fp[j] < limit <= fp[j + 1]:
                height = tp[j] + (tp[j + 1] - tp[j]) * (limit - fp[j]) / (fp[j + 1] - fp[j])
        for j in range(first, last):
            width, rise = fp[j + 1] - fp[j], tp[j + 1] - tp[j]
            inside = 1.0 if fp[j + 1] <= limit else max(limit - fp[j], 0.0) / max(width, 1e-300)
            right = max(limit - fp[j + 1], 0.0) + width * inside * inside / 2
            below = inside * (tp[j] + rise * inside / 2 - height) + max_fpr * height
            slopes[0, j + 1] = (below - area / negatives) * per_pair
            slopes[1, j + 1] = (right - area / positives) * per_pair


def area_slopes(curve: Curve, areas: Array, max_fpr: float) -> Array:
    """Slopes of the area as a share of all pairs. For the whole area, DeLong's placements."""
    slopes = np.empty((2, len(curve.tp)))
    over_segments(
        lambda first, last: _area_slopes(
            curve.tp, curve.fp, curve.offsets[first : last + 1], areas[first:last], max_fpr, slopes
        ),
        curve.offsets,
    )
    return slopes


@kernel
def _precision_slopes(tp: Array, fp: Array, offsets: Array, values: Array, slopes: Out) -> None:
    for group in range(len(values)):
        first, last = offsets[group], offsets[group + 1] - 1
        per_positive = 1 / tp[last]
        lifted = lowered = 0.0  # a row also changes the precision at every lower threshold
        for j in range(last, first, -1):
            per_row = 1 / (tp[j] + fp[j])
            effect = (tp[j] - tp[j - 1]) * per_row * per_row
            lifted += effect * fp[j]
            lowered += effect * tp[j]
            slopes[0, j] = -lowered * per_positive
            slopes[1, j] = (tp[j] * per_row + lifted - values[group]) * per_positive


def precision_slopes(curve: Curve, average_precision: Array) -> Array:
    slopes = np.empty((2, len(curve.tp)))
    over_segments(
        lambda first, last: _precision_slopes(
            curve.tp, curve.fp, curve.offsets[first : last + 1], average_precision[first:last],
            slopes,
        ),
        curve.offsets,
    )  # fmt: skip
    return slopes


@kernel
def _total_by_unit(
    positive: Array, ends_tie: Array, groups: Array, points: Array, slopes: Array,
    scales: Array, weight: Array | None, units: Array, totals: Out,
) -> None:  # fmt: skip
    for group in range(len(groups) - 1):
        point = np.uint64(points[group] + 1)
        for i in range(np.uint64(groups[group]), np.uint64(groups[group + 1])):
            slope = slopes[positive[i], point] * scales[group, positive[i]]
            totals[units[i]] += slope if weight is None else slope * weight[i]
            point += np.uint64(ends_tie[i])


def total_by_unit(
    ordering: Ordering, curve: Curve, slopes: Array, scales: Array,
    weight: Array | None, units: Array, unit_count: int,
) -> Array:  # fmt: skip
    """Each unit's sum of slope times weight, scaled by group and class. Rows are sorted."""
    totals = np.zeros(unit_count)
    over_segments(
        lambda first, last: _total_by_unit(
            ordering.positive, ordering.ends_tie, ordering.offsets[first : last + 1],
            curve.offsets[first:], slopes, scales[first:last], weight, units, totals,
        ),
        ordering.offsets,
    )  # fmt: skip
    return totals
