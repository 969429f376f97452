"""Derivatives of formulas, which turn them into influence values."""

from collections.abc import Callable, Sequence

import numpy as np

from fastevals._types import Array

_COMPLEX_STEP = 1e-30
_MANY_POINTS = 1000


def slopes_of(function: Callable[..., Array], points: Sequence[Array]) -> Array:
    """The derivative by each argument, stacked, by Squire and Trapp's complex step.

    Nothing is subtracted, so it is exact to rounding.
    """
    if points[0].size >= _MANY_POINTS:  # one at a time, so that the other arguments stay real
        return np.array([_slope_by(k, function, points) for k in range(len(points))])
    stacked, count = np.array(points), len(points)
    steps, stepped = _steps_at(stacked), stacked.astype(complex).repeat(count, axis=0)
    stepped.imag[:: count + 1] = steps  # the diagonal of arguments by directions
    return np.asarray(function(*stepped.reshape(count, *stacked.shape)).imag / steps)


def _slope_by(argument: int, function: Callable[..., Array], points: Sequence[Array]) -> Array:
    stepped, steps = points[argument].astype(complex), _steps_at(points[argument])
    stepped.imag = steps
    return np.asarray(function(*points[:argument], stepped, *points[argument + 1 :]).imag / steps)


def _steps_at(points: Array) -> Array:
    sizes = np.abs(points)
    return _COMPLEX_STEP * np.where(sizes, sizes, _COMPLEX_STEP**3)
