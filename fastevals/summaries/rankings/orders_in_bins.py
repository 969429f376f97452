"""The best and the worst that the order of the rows within each bin can be."""

from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.ranking.curve import Curve


class Range(NamedTuple):
    """Where the value of the rows themselves must lie."""

    lowest: Array
    highest: Array


class ExtremeCurves(NamedTuple):
    """The ROC curve of the rows lies between these two, whatever their order and their ties."""

    worst: Curve
    best: Curve


def extreme_curves(curve: Curve) -> ExtremeCurves:
    """Each step becomes two: the negatives and then the positives, or the other way round."""

    def stepped(totals: Array, comes_first: bool) -> Array:
        both = totals.repeat(2)
        if not comes_first:
            both[2::2] = totals[:-1]
            both[2 * curve.offsets[:-1]] = 0
        return both

    worst, best = (
        Curve(stepped(curve.tp, first), stepped(curve.fp, not first), 2 * curve.offsets)
        for first in (False, True)
    )
    return ExtremeCurves(worst, best)


def least_precision_area(curve: Curve) -> Array:
    """With each bin's negatives first, and its positives' weight in ever smaller rows.

    A row's precision is taken after its own weight, so larger rows and ties only add to this.
    """
    gained, before = np.diff(curve.tp, prepend=0), np.append(0, curve.tp[:-1])
    lost = np.where(curve.fp > 0, curve.fp * np.log1p(gained / (before + curve.fp)), 0)
    areas = gained - lost
    areas[curve.offsets[:-1]] = 0
    return np.add.reduceat(areas, curve.offsets[:-1])
