"""How far a mean's interval reaches on each side, in standard errors, given its units' skew.

`skew` is Σu³ / (Σu²)^1.5, which is the skewness over √n. Results stack the two sides.
"""

import numpy as np

from fastevals._types import Array
from fastevals.design.dependence import Spread
from fastevals.inference.formulas import SIDES, t_quantile

_ERROR_RATE_IN_A_HEAVY_TAIL = 0.1
# How much further out than any seen an unseen unit is supposed to lie.
_FURTHER = 2
# By simulation. Normal data often have an excess of the second over √n.
_STRETCH_PER_EXCESS, _USUAL_EXCESS = 6, 2


def heavy_sides(skew: Array, units: Array) -> Array:
    """Where intervals missed too often in simulation. Unseen units may then outweigh all seen."""
    root = np.sqrt(units)
    least_skewness = np.maximum(3, np.maximum(root / 5, np.minimum(10, root / 3)))
    return np.asarray(SIDES * skew * root > least_skewness)


def quantiles(level: float, degrees: Array, heavy: Array) -> Array:
    """Those of t. On a `heavy` side it is taken at a smaller error rate."""
    usual = t_quantile(level, degrees)
    if not heavy.any():
        return usual
    return np.where(
        heavy, t_quantile(1 - (1 - level) * _ERROR_RATE_IN_A_HEAVY_TAIL, degrees), usual
    )


def with_unseen_errors(quantile: Array, excess: Array, spread: Spread, level: float) -> Array:
    """For a measure of fit, whose variance is `excess` times that of normal data.

    The rows that miss the largest errors show too good a fit, and only a mild excess. So the lower
    end starts to move out early, up to twice as far.
    """
    root = np.sqrt(spread.effective_units)
    stretch = 1 + _STRETCH_PER_EXCESS * (excess - 1 - _USUAL_EXCESS / root) / root
    stretched = t_quantile(level, spread.degrees) * np.minimum(stretch, 2)
    return np.where(SIDES < 0, np.fmax(quantile, stretched), quantile)


def hall(skew: Array, quantile: Array) -> Array:
    """Hall's (1992) transformation of t, which removes its skewness."""
    toward = SIDES * skew
    shifted = quantile + toward / 6
    root = np.cbrt(1 - toward * shifted)
    # 3 (1 - root) / skew, in a form that holds at a skew of 0.
    return np.asarray(3 * shifted / (root * root + root + 1))


def to_furthest_unit(skew: Array, units: Array) -> Array:
    """The least that it can lie from the mean, which it does if the units have only two values."""
    toward = SIDES * skew
    return np.asarray((toward + np.sqrt(toward**2 + 4 / units)) / 2 * np.sqrt(units * (units - 1)))


def by_unseen_units(furthest: Array, to_bound: Array, units: Array, quantile: Array) -> Array:
    """The score interval if the truth differs from these units only by some far out.

    They lie past the `furthest` seen, or at the bound. For 0 and 1 this is Wilson's interval.
    """
    distance = np.minimum(_FURTHER * furthest, to_bound)
    shrinking, lean = 1 + quantile**2 / units, quantile**2 * (distance / units - 1 / distance) / 2
    return np.asarray((lean + np.sqrt(lean**2 + shrinking * quantile**2)) / shrinking)


def on_the_long_side(skew: Array, units: Array, quantile: Array) -> Array:
    """Hall's reach where it is the longer and unseen units could explain it, or else that of t."""
    plausible = by_unseen_units(to_furthest_unit(skew, units), np.array(np.inf), units, quantile)
    return np.asarray(np.fmax(np.minimum(hall(skew, quantile), plausible), quantile))
