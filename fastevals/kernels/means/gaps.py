"""Powers of the gap between every two models' influence values, with no pair written out."""

from functools import partial

import numpy as np

from fastevals._types import Array
from fastevals.runtime.jit import Out, kernel, summing_helper
from fastevals.runtime.pool import run

_TILE_UNITS = 1024
_TASK_MODELS = 8
_MOST_TASK_OPERATIONS = 1 << 29  # so that Ctrl-C is heard


@summing_helper
def _add_squares(left: Array, right: Array, out: Array) -> None:
    squares = 0.0
    for i in range(len(left)):
        squares += (left[i] - right[i]) ** 2
    out[0] += squares


@summing_helper
def _add_three_powers(left: Array, right: Array, out: Array) -> None:
    squares = cubes = fourth = 0.0
    for i in range(len(left)):
        gap = left[i] - right[i]
        square = gap * gap
        squares, cubes, fourth = squares + square, cubes + square * gap, fourth + square * square
    out[0] += squares
    out[1] += cubes
    out[2] += fourth


@kernel
def _add_gap_powers(
    values: Array, offsets: Array, begin: int, end: int, powers: Out, first: int
) -> None:
    """Over the units from `begin` to `end`, for a few models against all the earlier ones."""
    last = min(first + _TASK_MODELS, len(values))
    for group in range(len(offsets) - 1):
        stop = min(offsets[group + 1], end)
        for start in range(max(offsets[group], begin), stop, _TILE_UNITS):
            tile = slice(start, min(start + _TILE_UNITS, stop))
            for earlier in range(last):
                for later in range(max(first, earlier + 1), last):
                    sums = powers[group, later * (later - 1) // 2 + earlier]
                    if len(sums) == 1:
                        _add_squares(values[later, tile], values[earlier, tile], sums)
                    else:
                        _add_three_powers(values[later, tile], values[earlier, tile], sums)


def gap_powers(values: Array, offsets: Array, higher: bool) -> Array:
    """From models by units, Σd² and, if `higher`, Σd³ and Σd⁴. d is a later model less an earlier.

    The result is groups by pairs by those powers, with the pairs in the order of `np.tril_indices`.
    """
    (models, units), values = values.shape, np.ascontiguousarray(values)
    powers = np.zeros((len(offsets) - 1, models * (models - 1) // 2, 3 if higher else 1))
    step, firsts = _MOST_TASK_OPERATIONS // (models * _TASK_MODELS), range(0, models, _TASK_MODELS)
    for begin in range(0, units, step):
        run(partial(_add_gap_powers, values, offsets, begin, begin + step, powers), firsts[::-1])
    return powers
