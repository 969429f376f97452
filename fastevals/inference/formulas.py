"""Interval formulas. Each returns the lower and the upper ends, stacked."""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from fastevals._types import Array

# Turns a reach into both ends, on an axis before those of groups, labels and replicates.
SIDES = np.array([-1.0, 1.0])[:, None, None, None]
_KOLMOGOROV_MEAN = math.sqrt(math.pi / 2) * math.log(2)
_MANY_QUANTILES = 200


@lru_cache(maxsize=16)
def normal_quantile(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)


def t_quantile(level: float, degrees: Array) -> Array:
    if not degrees.ndim and degrees == np.inf:  # spares the import of SciPy
        return np.array(normal_quantile(level))
    from scipy.special import stdtrit

    if degrees.size < _MANY_QUANTILES:
        return np.asarray(stdtrit(degrees, (1 + level) / 2))
    distinct, places = np.unique(degrees, return_inverse=True)  # many groups are of one size
    return np.asarray(stdtrit(distinct, (1 + level) / 2)[places].reshape(degrees.shape))


def wilson(share: Array, trials: Array, quantile: Array) -> Array:
    pull = quantile * quantile / trials
    reach = np.sqrt(pull * (share * (1 - share) + pull / 4))
    return np.asarray((share + pull / 2 + SIDES * reach) / (1 + pull))


def within_bounds(
    value: Array, error: Array, quantile: Array, bounds: tuple[float, float]
) -> Array:
    """value ± quantile × error on a scale with no ends: logit for two bounds, log for one."""
    low, high = bounds
    reach, above, below = SIDES * quantile * error, value - low, high - value
    if math.isfinite(low) and math.isfinite(high):
        odds = below / above * np.exp(-reach * (high - low) / (above * below))
        return np.asarray(low + (high - low) / (1 + odds))
    if math.isfinite(low):
        return np.asarray(low + above * np.exp(reach / above))
    if math.isfinite(high):
        return np.asarray(high - below * np.exp(-reach / below))
    return np.asarray(value + reach)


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


def newcombe(auc: Array, negatives: Array, positives: Array, quantile: Array) -> Array:
    """Newcombe's (2006) score interval for the AUC, by bisection from each end of [0, 1]."""
    per_pair = quantile * quantile / (negatives * positives)
    others = (negatives + positives) / 2 - 1
    inside, outside = np.broadcast_arrays(auc, (SIDES + 1) / 2)
    for _ in range(np.finfo(float).nmant):
        x = (inside + outside) / 2
        variance = x * (1 - x) * (1 + others * ((1 - x) / (2 - x) + x / (1 + x)))
        holds = (auc - x) ** 2 <= per_pair * variance
        inside, outside = np.where(holds, x, inside), np.where(holds, outside, x)
    return inside


def unseen_share(units: Array, error_rate: float) -> Array:
    """The most that can be of a kind which none of so many units is. About 3 / n at 5%."""
    return np.asarray(1 - error_rate ** (1 / units))


def range_of_constant(value: Array) -> Array:
    """Where units show no range and have no bounds: from 0 to their value, or else to 1."""
    return np.where(value == 0, 1.0, np.abs(value))
