"""The sums and the linear algebra of ratings. BLAS would give other bits on other threads."""

from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.runtime.jit import Out, kernel

_NONE = np.empty(0)


class PairSums(NamedTuple):
    """Each is groups by left models by right models. A battle weighs w, and left's share is y."""

    battles: Array
    w: Array
    ww: Array
    www: Array
    wy: Array
    wwy: Array
    wwyy: Array


@kernel
def _add_battles(pair: Array, share: Array, weight: Array, count: Array, table: Out) -> None:
    for i in range(len(pair)):
        sums, y = table[pair[i]], share[i]
        w, n = weight[i] if len(weight) else 1.0, count[i] if len(count) else 1.0
        sums[0] += n
        sums[1] += n * w
        sums[2] += n * w * w
        sums[3] += n * w * w * w
        sums[4] += n * w * y
        sums[5] += n * w * w * y
        sums[6] += n * w * w * y * y


def pair_sums(
    pair: Array, pairs: int, share: Array, weight: Array | None, count: Array | None
) -> Array:
    """The fields of `PairSums` by the codes of the pairs."""
    table = np.zeros((pairs, len(PairSums._fields)))
    weight, count = (_NONE if column is None else column for column in (weight, count))
    _add_battles(pair, share, weight, count, table)
    return table.T


@kernel
def _add_products(starts: Array, columns: Array, values: Array, times: Array, out: Out) -> None:
    width = np.uint32(out.shape[1])
    for row in range(len(times)):
        start, stop = np.uint64(starts[row]), np.uint64(starts[row + 1])
        for i in range(start, stop):
            column, factor = np.uint32(columns[i]), times[row] * values[i]
            sums, first_of_group = out[column], column // width * width
            for j in range(start, stop):
                sums[np.uint32(columns[j] - first_of_group)] += factor * values[j]


def summed_products(rows: Any, times: Array, width: int) -> Array:
    """Σ times x xᵀ over the rows x of a CSR matrix, as groups by `width` by `width`.

    Each group has so many of the columns, and a row has entries in those of one group.
    """
    starts, columns = (index.astype(np.int64, copy=False) for index in (rows.indptr, rows.indices))
    _add_products(starts, columns, rows.data, times, out := np.zeros((rows.shape[1], width)))
    return out.reshape(-1, width, width)


@kernel
def _eliminate(matrices: Out, sides: Out) -> None:
    size, width = np.uint64(sides.shape[1]), np.uint64(sides.shape[2])
    for system in range(len(matrices)):
        matrix, side = matrices[system], sides[system]
        for k in range(sides.shape[1]):
            pivot_row, pivot_side = matrix[k], side[k]
            for i in range(k + 1, sides.shape[1]):
                row, row_side, factor = matrix[i], side[i], pivot_row[i] / pivot_row[k]
                for j in range(np.uint64(i), size):
                    row[j] -= factor * pivot_row[j]
                for j in range(width):
                    row_side[j] -= factor * pivot_side[j]
        for k in range(sides.shape[1] - 1, -1, -1):
            solution, pivot = side[k], matrix[k, k]
            for j in range(width):
                solution[j] /= pivot
            for i in range(k):
                row_side, factor = side[i], matrix[i, k]
                for j in range(width):
                    row_side[j] -= factor * solution[j]


def solved(matrices: Array, sides: Array) -> tuple[Array, Array]:
    """For a stack of positive definite matrices, the solutions and the pivots."""
    matrices, sides = np.array(matrices, order="C"), np.array(sides, order="C")
    _eliminate(matrices, sides)
    return sides, np.diagonal(matrices, axis1=1, axis2=2)
