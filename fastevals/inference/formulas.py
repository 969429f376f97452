"""Interval formulas. Each returns the lower and the upper ends, stacked."""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from fastevals._types import Array
from fastevals.kernels import intervals
from fastevals.kernels.intervals import elementwise

# Turns a reach into both ends, on an axis before those of groups, labels and replicates.
SIDES = np.array([-1.0, 1.0])[:, None, None, None]
_KOLMOGOROV_MEAN = math.sqrt(math.pi / 2) * math.log(2)
_MANY_QUANTILES = 200
_ERROR_RATE_IN_A_HEAVY_TAIL = 0.1


@lru_cache(maxsize=16)
def normal_quantile(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)


def t_quantile(level: float, degrees: Array) -> Array:
    if not degrees.ndim and float(degrees) == math.inf:  # spares the import of SciPy
        return np.array(normal_quantile(level))
    import scipy.special

    if degrees.size < _MANY_QUANTILES:
        return np.asarray(scipy.special.stdtrit(degrees, (1 + level) / 2))
    distinct, places = np.unique(degrees, return_inverse=True)  # many groups are of one size
    return np.asarray(scipy.special.stdtrit(distinct, (1 + level) / 2)[places])


def tail_quantiles(level: float, degrees: Array, heavy: Array) -> Array:
    """Those of t. On a `heavy` side it is taken at a smaller error rate."""
    usual, cautious = t_quantile(level, degrees), 1 - (1 - level) * _ERROR_RATE_IN_A_HEAVY_TAIL
    if not np.count_nonzero(heavy):
        return usual
    return np.where(heavy, t_quantile(cautious, degrees), usual)


def wilson(share: Array, trials: Array, quantile: Array) -> Array:
    return elementwise(intervals.wilson, (SIDES, share, trials, quantile))


def newcombe(auc: Array, negatives: Array, positives: Array, quantile: Array) -> Array:
    return elementwise(intervals.newcombe, (SIDES, auc, negatives, positives, quantile))


def bias_of_widest_gap(gap: Array, noise: Array) -> Array:
    """How far a Kolmogorov-Smirnov distance overshoots. `noise` is 1 / positives + 1 / negatives.

    A peak that is curved like that of two normal classes gains noise^(2/3). A flat one gains the
    most, which is the mean of Kolmogorov's distribution.
    """
    from scipy.special import ndtri

    z = ndtri((1 + gap) / 2)
    density = np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    if_curved = noise ** (2 / 3) * np.cbrt(density / (2 * z))
    return np.asarray(np.minimum(if_curved, _KOLMOGOROV_MEAN * np.sqrt(noise)))


def outer_ends(first: Array, second: Array) -> Array:
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])


def unseen_share(units: Array, error_rate: float) -> Array:
    """The most that can be of a kind which none of so many units is. About 3 / n at 5%."""
    return np.asarray(1 - error_rate ** (1 / units))


def range_of_constant(value: Array) -> Array:
    """Where units show no range and have no bounds: from 0 to their value, or else to 1."""
    return np.where(value == 0, 1.0, np.abs(value))
