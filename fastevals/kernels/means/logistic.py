"""A logistic regression on one column, fitted in each group under each lane's weights."""

from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.means.deviances import exponential
from fastevals.runtime.blocks import Blocks
from fastevals.runtime.jit import Out, kernel

LINE_SUMS = 5
_MOST_STEPS = 60
_CONVERGED = 1e-8  # the step after one so small would be lost in rounding


class Line(NamedTuple):
    """Each is groups by lanes. The slope is NaN where the likelihood has no maximum.

    Around `centre`, the slope's `information` is apart from the intercept's.
    """

    intercept: Array
    slope: Array
    centre: Array
    information: Array


@kernel
def _add_sums(
    x: Array, y: Array, weights: Array, line: Line, sums: Out, bounds: Array, groups: Array
) -> None:
    for block in range(len(groups)):
        group = groups[block]
        intercept, slope, centre = line.intercept[group], line.slope[group], line.centre[group]
        lift, tilt, variance, first, second = (
            sums[0, group], sums[1, group], sums[2, group], sums[3, group], sums[4, group],
        )  # fmt: skip
        for row in range(bounds[block], bounds[block + 1]):
            weight, value, outcome = weights[row], x[row], y[row]
            for lane in range(len(weight)):
                fitted = 1 / (1 + exponential(min(-intercept[lane] - slope[lane] * value, 700.0)))
                residual, centred = weight[lane] * (outcome - fitted), value - centre[lane]
                spread = weight[lane] * fitted * (1 - fitted)
                lift[lane] += residual
                tilt[lane] += residual * centred
                variance[lane] += spread
                first[lane] += spread * centred
                second[lane] += spread * centred * centred


@kernel
def _widen_ranges(
    x: Array, y: Array, weights: Array, ranges: Out, bounds: Array, groups: Array
) -> None:
    """`ranges` is classes by (greatest, −least) by groups by lanes."""
    for block in range(len(groups)):
        for row in range(bounds[block], bounds[block + 1]):
            high, low = ranges[y[row] & 1, 0, groups[block]], ranges[y[row] & 1, 1, groups[block]]
            weight, value = weights[row], x[row]
            for lane in range(len(weight)):
                high[lane] = max(high[lane], value if weight[lane] > 0 else -np.inf)
                low[lane] = max(low[lane], -value if weight[lane] > 0 else -np.inf)


def fitted_line(x: Array, y: Array, weights: Array, offsets: Array) -> Line:
    """By Newton's method, from a flat line. `weights` are rows by lanes."""
    blocks, shape = Blocks(offsets), (len(offsets) - 1, weights.shape[1])
    ranges = np.full((2, 2, *shape), -np.inf)
    blocks.run_in_order(lambda *block: _widen_ranges(x, y, weights, ranges, *block), shape[1])
    classes_overlap = (ranges[0, 0] > -ranges[1, 1]) & (ranges[1, 0] > -ranges[0, 1])
    line = Line(*np.zeros((4, *shape)))
    for _ in range(_MOST_STEPS):
        line, is_settled = stepped(line, line_sums(line, x, y, weights, blocks), _CONVERGED)
        if (is_settled | ~classes_overlap | np.isnan(line.slope)).all():
            break
    return line._replace(slope=np.where(is_settled & classes_overlap, line.slope, np.nan))


def line_sums(line: Line, x: Array, y: Array, weights: Array, blocks: Blocks) -> Array:
    """The gradient and the curvature at the line, which add up over any parts of the rows."""
    sums = np.zeros((LINE_SUMS, *line.slope.shape))
    blocks.run_in_order(
        lambda *block: _add_sums(x, y, weights, line, sums, *block), 8 * weights.shape[1]
    )
    return sums


def stepped(line: Line, sums: Array, tolerance: float) -> tuple[Line, Array]:
    """After one step of Newton's, and whether that was within the tolerance."""
    lift, tilt, variance, first, second = sums
    shift = first / variance
    centre, information = line.centre + shift, second - first * shift
    step, rise = (tilt - lift * shift) / information, lift / variance
    moved = Line(line.intercept + rise - step * centre, line.slope + step, centre, information)
    return moved, np.abs(step) + np.abs(rise) <= tolerance * (1 + np.abs(moved.slope))
