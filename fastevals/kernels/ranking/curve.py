"""The ROC curve of sorted rows, and the numbers, rates and grids read off it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.ranking.ordering import Ordering
from fastevals.runtime.blocks import Blocks, over_segments
from fastevals.runtime.jit import Out, helper, kernel, summing_helper
from fastevals.runtime.memory import empty

_GAP_ROUNDING = 1e-14


class Curve(NamedTuple):
    """The weight of positives and negatives at or above each distinct score, group by group.

    Each group starts with the point (0, 0), which stands for a threshold of +inf.
    """

    tp: Array
    fp: Array
    offsets: Array

    @property
    def positives(self) -> Array:
        return self.tp.take(self.offsets[1:] - 1)

    @property
    def negatives(self) -> Array:
        return self.fp.take(self.offsets[1:] - 1)


def trace(ordering: Ordering, mass: Array | None) -> Curve:
    """`mass` is each row's weight, in sorted order."""
    groups = len(ordering.offsets) - 1
    tp, fp = empty((2, np.count_nonzero(ordering.ends_tie) + groups))
    offsets = np.zeros(groups + 1, np.int64)
    _trace(ordering, mass, tp, fp, offsets)
    return Curve(tp, fp, offsets)


@kernel
def _trace(ordering: Ordering, mass: Array | None, tp: Out, fp: Out, offsets: Out) -> None:
    _, positive, ends_tie, row_offsets = ordering
    point = np.uint64(0)
    for group in range(len(row_offsets) - 1):
        tp[point] = fp[point] = positives = negatives = 0.0
        point += np.uint64(1)
        for i in range(np.uint64(row_offsets[group]), np.uint64(row_offsets[group + 1])):
            weight = 1.0 if mass is None else mass[i]
            if_positive = weight * positive[i]
            positives += if_positive
            negatives += weight - if_positive
            tp[point], fp[point] = positives, negatives
            point += np.uint64(ends_tie[i])  # within a tie, the next row overwrites the point
        offsets[group + 1] = point


@kernel
def _find_points(ordering: Ordering, origins: Array, points: Out, first: int, last: int) -> None:
    rows, _, ends_tie, offsets = ordering
    for group in range(first, last):
        point = origins[group] + 1
        for i in range(np.uint64(offsets[group]), np.uint64(offsets[group + 1])):
            points[rows[i]], point = point, point + ends_tie[i]


def points_of_rows(ordering: Ordering, curve: Curve) -> Array:
    """The end of each row's step."""
    points = empty(len(ordering.rows), np.uint32)
    over_segments(partial(_find_points, ordering, curve.offsets, points), ordering.offsets)
    return points


@helper
def points_of(bounds: Array, block: int, origin: int) -> slice:
    """A block's points, with the one before it unless the block opens its group."""
    return slice(bounds[block] - (bounds[block] > origin), bounds[block + 1])


@helper
def clipped_trapezoid(tp0: float, fp0: float, tp1: float, fp1: float, limit: float) -> float:
    """The area under the step from (fp0, tp0) to (fp1, tp1), left of `limit`."""
    width = (fp1 if fp1 < limit else limit) - fp0
    return width * (tp0 + (tp1 - tp0) * (width / (fp1 - fp0)) / 2) if width > 0 else 0.0


@helper
def precision_gain(tp0: float, tp1: float, fp1: float) -> float:
    """The weight of the positives in one step of the curve, times the precision at its end."""
    return (tp1 - tp0) * tp1 / (tp1 + fp1) if tp1 > tp0 else 0.0


@summing_helper
def _trapezoids(tp: Array, fp: Array, limit: float) -> float:
    total = 0.0
    if fp[len(fp) - 1] <= limit:
        for j in range(len(tp) - 1):
            total += (fp[j + 1] - fp[j]) * (tp[j + 1] + tp[j])
        return total / 2
    for j in range(len(tp) - 1):
        total += clipped_trapezoid(tp[j], fp[j], tp[j + 1], fp[j + 1], limit)
    return total


@kernel
def _areas(curve: Curve, limits: Array, bounds: Array, groups: Array, out: Out) -> None:
    for block in range(len(groups)):
        points = points_of(bounds, block, curve.offsets[groups[block]])
        out[block, 0] = _trapezoids(curve.tp[points], curve.fp[points], limits[groups[block]])


def area(curve: Curve, max_fpr: float) -> Array:
    """Each group's area under the curve up to `max_fpr`, in units of weight squared."""
    limits = curve.negatives * max_fpr
    return Blocks(curve.offsets).reduce(partial(_areas, curve, limits), 1)[:, 0]


@summing_helper
def _precision_gains(tp: Array, fp: Array, outranking: float) -> float:
    total = 0.0
    for j in range(len(tp) - 1):
        total += precision_gain(tp[j], tp[j + 1], fp[j + 1] + outranking)
    return total


@kernel
def _precision_areas(
    curve: Curve, outranking: Array, bounds: Array, groups: Array, out: Out
) -> None:
    for block in range(len(groups)):
        points = points_of(bounds, block, curve.offsets[groups[block]])
        out[block, 0] = _precision_gains(
            curve.tp[points], curve.fp[points], outranking[groups[block]]
        )


def precision_area(curve: Curve, outranking: Array | float = 0.0) -> Array:
    """Each group's sum of precision over the weight of its positives.

    `outranking` is the weight of further negatives above every row.
    """
    by_group = np.full(len(curve.offsets) - 1, outranking)
    return Blocks(curve.offsets).reduce(partial(_precision_areas, curve, by_group), 1)[:, 0]


@kernel
def _find_peaks(curve: Curve, peaks: Out, first: int, last: int) -> None:
    for group in range(first, last):
        points = slice(curve.offsets[group], curve.offsets[group + 1])
        tp, fp, widest, peak = curve.tp[points], curve.fp[points], np.int64(0), 0
        positives, negatives = tp[-1], fp[-1]
        for j in range(len(tp)):  # compared as bits, which vectorises
            gap = np.float64(abs(tp[j] * negatives - fp[j] * positives))
            widest = max(widest, gap.view(np.int64))
        level = np.int64(widest).view(np.float64) - _GAP_ROUNDING * positives * negatives
        for j in range(len(tp)):
            if abs(tp[j] * negatives - fp[j] * positives) >= level:
                peak = j
                break
        peaks[group] = points.start + peak


def peaks_of(curve: Curve) -> Array:
    """Each group's first point at which TPR and FPR are farthest apart."""
    peaks = np.empty(len(curve.offsets) - 1, np.int64)
    over_segments(partial(_find_peaks, curve, peaks), curve.offsets)
    return peaks


@kernel
def _find_bins(curve: Curve, rows: Array, bins: int, out: Out, first: int, last: int) -> None:
    tp, fp, offsets = curve
    for group in range(first, last):
        origin, end = offsets[group], offsets[group + 1] - 1
        per_weight = 1 / (tp[end] + fp[end])
        bins_a_share, out[origin] = bins * rows[group] / max(rows[group] - 1, 1), bins
        for j in range(np.uint64(origin + 1), np.uint64(end + 1)):
            below = (1 - (tp[j] + fp[j]) * per_weight) * bins_a_share
            # A score on an edge belongs to the lower bin, even if rounding has put it just above.
            out[j] = np.int32(min(max(np.ceil(below - 1e-9), 1.0), bins)) - 1
        above = bins
        for j in range(origin + 1, end):
            # A tie that fills the whole next bin moves there, if lower scores have begun its own.
            above, out[j] = out[j], out[j] + ((out[j] == out[j + 1]) & (above >= out[j] + 2))


def quantile_bins(curve: Curve, rows_per_group: Array, bins: int) -> Array:
    """Each point's bin, from how many rows' worth of weight lies below its score."""
    out = empty(len(curve.tp), np.int32)
    over_segments(partial(_find_bins, curve, rows_per_group, bins, out), curve.offsets)
    return out


@kernel
def _write_points(
    curve: Curve, scale: float, counts: Out, rates: Out, bounds: Array, groups: Array
) -> None:
    tp, fp, offsets = curve
    for block in range(len(groups)):
        points, last = slice(bounds[block], bounds[block + 1]), offsets[groups[block] + 1] - 1
        hits, false_alarms = tp[points], fp[points]
        for side, (flagged, total) in enumerate(((hits, tp[last]), (false_alarms, fp[last]))):
            above, below, rate = counts[side, points], counts[2 + side, points], rates[side, points]
            for j in range(len(flagged)):
                above[j], below[j] = flagged[j] * scale, (total - flagged[j]) * scale
                rate[j] = flagged[j] / total
        precision = rates[2, points]
        for j in range(len(hits)):
            precision[j] = hits[j] / (hits[j] + false_alarms[j])


def operating_points(curve: Curve, weight_scale: float | None) -> tuple[Array, Array]:
    """(tp, fp, fn, tn) by points, whole unless weighted, and (tpr, fpr, precision) by points."""
    counts = empty((4, len(curve.tp)), np.int64 if weight_scale is None else float)
    rates = empty((3, len(curve.tp)))
    Blocks(curve.offsets).run(partial(_write_points, curve, weight_scale or 1.0, counts, rates))
    return counts, rates


@kernel
def _interpolate(x: Array, y: Array, offsets: Array, grid: Array, highest: bool, out: Out) -> None:
    for group in range(len(offsets) - 1):
        first, last = offsets[group], offsets[group + 1] - 1
        for lane in range(x.shape[1]):
            j = first
            for k in range(len(grid)):
                target = grid[k] * x[last, lane]
                nudged = target * (1 + 1e-12 if highest else 1 - 1e-12)  # to a vertical's end
                while j + 1 < last and x[j + 1, lane] <= nudged:
                    j += 1
                width = x[j + 1, lane] - x[j, lane]
                share = min(max((target - x[j, lane]) / width, 0.0), 1.0) if width else 1.0
                out[group, k, lane] = y[j, lane] + share * (y[j + 1, lane] - y[j, lane])


def interpolate(x: Array, y: Array, offsets: Array, grid: Array, highest: bool) -> Array:
    """y where x reaches each share in `grid` of its total, as groups by grid by lanes.

    x and y are points by lanes. Where the curve is vertical, take its `highest` or lowest y.
    """
    out = np.empty((len(offsets) - 1, len(grid), x.shape[1]))
    _interpolate(np.ascontiguousarray(x), np.ascontiguousarray(y), offsets, grid, highest, out)
    return out


@kernel
def _accumulate(steps: Out, offsets: Array) -> None:
    for group in range(len(offsets) - 1):
        for j in range(offsets[group] + 1, offsets[group + 1]):
            for lane in range(steps.shape[1]):
                steps[j, lane] += steps[j - 1, lane]


def running_totals(steps: Array, offsets: Array) -> Array:
    """Cumulative sums down a matrix, afresh in each segment."""
    totals = np.array(steps, order="C")
    _accumulate(totals, offsets)
    return totals


def totals_before(steps: Array, offsets: Array) -> Array:
    """As `running_totals`, without each row's own."""
    shifted = np.zeros(steps.shape)
    shifted[1:] = steps[:-1]
    shifted[offsets[:-1]] = 0
    return running_totals(shifted, offsets)
