"""Mid-ranks under weights, and Spearman's correlation from them."""

import numpy as np

from fastevals._types import Array
from fastevals.kernels.ranking.ordering import Ordering
from fastevals.runtime.intrinsics import prefetch
from fastevals.runtime.jit import Out, helper, kernel
from fastevals.runtime.memory import empty

_MOST_ROWS_PER_CALL = 1 << 20  # each is a cache miss, and Ctrl-C waits for the call
_AHEAD = 24


@helper
def _rank_group(ordering: Ordering, group: int, values: Array | None, out: Array) -> None:
    span = slice(ordering.offsets[group], ordering.offsets[group + 1])
    rows, ends_tie = ordering.rows[span], ordering.ends_tie[span]
    total = np.float64(len(rows))
    if values is not None:
        total = np.float64(0)
        for i in range(len(rows)):
            total += values[rows[i]]
    before_tie = through_tie = -total / 2
    tie_start = 0
    for i in range(len(rows)):
        through_tie += 1.0 if values is None else values[rows[i]]
        prefetch(out, rows[np.uint64(min(i + _AHEAD, len(rows) - 1))])
        if ends_tie[i]:
            for j in range(np.uint64(tie_start), np.uint64(i + 1)):
                out[rows[j]] = (before_tie + through_tie) / 2
            before_tie, tie_start = through_tie, i + 1


@kernel
def _rank_groups(ordering: Ordering, values: Array | None, out: Out) -> None:
    for group in range(len(ordering.offsets) - 1):
        _rank_group(ordering, group, values, out)


def centred_ranks(ordering: Ordering, values: Array | None) -> Array:
    """For each row, half of: the sum of `values` over higher rows, less that over lower rows.

    With weights as `values`, or with none, that is the row's mid-rank less the mean rank.
    """
    out = empty(len(ordering.rows))
    _rank_groups(ordering, values, out)
    return out


@kernel
def _rank_correlations(
    x: Ordering, y: Ordering, weight: Array | None, drawn: Array, first_lane: int, scratch: Out,
    out: Out,
) -> None:  # fmt: skip
    mass, u, v = scratch[0], scratch[1], scratch[2]  # u and v are the centred ranks of x and y
    for lane in range(len(out)):
        for i in range(len(mass)):
            mass[i] = drawn[i, first_lane + lane] * (1.0 if weight is None else weight[i])
        for group in range(len(x.offsets) - 1):
            _rank_group(x, group, mass, u)
            _rank_group(y, group, mass, v)
            uu = vv = uv = total = 0.0
            for i in range(x.offsets[group], x.offsets[group + 1]):
                total += mass[i]
                uu += mass[i] * u[i] * u[i]
                vv += mass[i] * v[i] * v[i]
                uv += mass[i] * u[i] * v[i]
            varies = min(uu, vv) > 1e-20 * total**3  # more than rounding leaves of a constant
            out[lane, group] = uv / np.sqrt(uu * vv) if varies else np.nan


def rank_correlations(x: Ordering, y: Ordering, weight: Array | None, drawn: Array) -> Array:
    """Spearman's correlation as groups by lanes, where `drawn` is rows by lanes."""
    rows, lanes = drawn.shape
    scratch, out = np.empty((3, rows)), np.empty((lanes, len(x.offsets) - 1))
    step = max(_MOST_ROWS_PER_CALL // rows, 1)
    for first in range(0, lanes, step):
        _rank_correlations(x, y, weight, drawn, first, scratch, out[first : first + step])
    return out.T
