"""A regression's rows as points, or as their density where they are many."""

from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.binding.inputs import NUMBERS
from fastevals.evidence.base import Evidence
from fastevals.results.plots.grids import BINS, MOST_DOTS, plot_points


class _Extent(NamedTuple):
    """`points` are x and y by all the rows while those are few, and then by two corners."""

    points: Array
    has_every_row: bool

    @classmethod
    def of(cls, model: str, kind: str, rows: Any) -> "_Extent":
        return cls(_points(model, kind, rows), rows.design.mass is None).thinned()

    def join(self, later: "_Extent") -> "_Extent":
        points = np.hstack([self.points, later.points])
        return _Extent(points, self.has_every_row and later.has_every_row).thinned()

    def thinned(self) -> "_Extent":
        if self.has_every_row and self.points.shape[1] <= MOST_DOTS:
            return self
        return _Extent(np.column_stack([self.points.min(axis=1), self.points.max(axis=1)]), False)


def _points(model: str, kind: str, rows: Any) -> Array:
    numbers = rows.grouped().inputs(model, NUMBERS)
    numbers.verify()
    true, predicted = (column.astype(float) for column in numbers.columns)
    return np.array([true, predicted] if kind == "predicted" else [predicted, true - predicted])


def _density(model: str, kind: str, low: Array, width: Array, rows: Any) -> Array:
    scaled = (_points(model, kind, rows) - low[:, None]) * (BINS / width[:, None])
    x, y = scaled.astype(np.int64).clip(0, BINS - 1)
    mass = None if rows.design.mass is None else rows.design.mass * rows.design.weight_scale
    return np.bincount(y * BINS + x, mass, BINS**2)


def plot_errors(evidence: Evidence, model: str, kind: str, ax: Any = None) -> Any:
    """Predicted against true values if `kind` is "predicted", or else the residuals."""
    name = f"Predicted by {model}"
    names, slope = (("True", name), 1) if kind == "predicted" else ((name, "True − predicted"), 0)
    points, has_every_row = evidence.fold(partial(_Extent.of, model, kind), _Extent.join, "Drawing")
    if has_every_row:
        return plot_points(points[0], points[1], None, names, slope, ax)
    low, high = points.T
    width = np.where(high > low, high - low, 1.0)
    density: Array = evidence.fold(partial(_density, model, kind, low, width), add, "Drawing")
    x, y = np.meshgrid(*np.linspace(low, low + width, BINS).T)  # a point in each bin
    return plot_points(x.ravel(), y.ravel(), density, names, slope, ax)
