"""The formulas of the usual intervals, an estimate at a time.

A `side` is -1 for the lower end and 1 for the upper. A `reach` is in standard errors. `skew` is
Σu³ / (Σu²)^1.5, which is the skewness over √n.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastevals._types import Array
from fastevals.runtime.jit import Out, helper, kernel

# Below this, skew and few units leave Hall's ends near those of t, and well among the units.
_TAME = 0.2
# How much further out than any seen an unseen unit is supposed to lie.
_FURTHER = 2
_BISECTIONS = np.finfo(float).nmant


def elementwise(formula: Callable[..., None], arrays: tuple[Any, ...], *constants: Any) -> Array:
    """One of these kernels, on the `arrays` broadcast together as the rows of what it is given."""
    out = np.empty(np.broadcast(*arrays).shape)
    given = np.empty((len(arrays), *out.shape))
    for row, array in enumerate(arrays):
        given[row] = array
    formula(given.reshape(len(arrays), out.size), *constants, out.ravel())
    return out


@kernel
def skew_of_mean(given: Array, out: Out) -> None:
    """From sums over the units of products of their weight w and their weighted term x."""
    for i in range(len(out)):
        w, ww, www, x, wx, wwx, xx, wxx, xxx = given[:, i]
        mean = x / w
        second = xx - mean * (2 * wx - mean * ww)
        third = xxx - mean * (3 * wxx - mean * (3 * wwx - mean * www))
        out[i] = third / (second * math.sqrt(second))


@kernel
def std_error(given: Array, low: float, high: float, out: Out) -> None:
    """It is 0 at a bound, and where it is nothing but rounding."""
    for i in range(len(out)):
        value, error = given[0, i], math.sqrt(given[1, i])
        is_flat = error <= 1e-14 * abs(value) or value <= low or value >= high
        is_usable = math.isfinite(error) and not math.isnan(value)
        out[i] = (0.0 if is_flat else error) if is_usable else math.nan


@kernel
def heavy_tail(given: Array, out: Out) -> None:
    """1 where intervals missed too often in simulation. Unseen units may then outweigh all seen.

    It shows as skew or, on both sides, as a variance in great `excess` of that of normal data.
    """
    for i in range(len(out)):
        side, error, skew, units, excess, effective_units = given[:, i]
        root, effective_root = math.sqrt(units), math.sqrt(effective_units)
        is_skewed = side * skew * root > max(3.0, root / 5, min(10.0, root / 3))
        is_wide = excess > max(1 + 12 / effective_root, 1.8, effective_root / 15)
        out[i] = error > 0 and (is_skewed or is_wide)


@kernel
def wilson(given: Array, out: Out) -> None:
    for i in range(len(out)):
        side, share, trials, quantile = given[:, i]
        pull = quantile * quantile / trials
        reach = math.sqrt(pull * (share * (1 - share) + pull / 4))
        out[i] = (share + pull / 2 + side * reach) / (1 + pull)


@kernel
def within_bounds(given: Array, low: float, high: float, out: Out) -> None:
    """value ± quantile × error on a scale with no ends: logit for two bounds, log for one."""
    for i in range(len(out)):
        side, value, error, quantile = given[:, i]
        step, above, below = side * quantile * error, value - low, high - value
        if math.isfinite(low) and math.isfinite(high):
            odds = below / above * math.exp(-step * (high - low) / (above * below))
            out[i] = low + (high - low) / (1 + odds)
        elif math.isfinite(low):
            out[i] = low + above * math.exp(step / above)
        else:
            out[i] = high - below * math.exp(-step / below) if math.isfinite(high) else value + step


@kernel
def newcombe(given: Array, out: Out) -> None:
    """Newcombe's (2006) score interval for the AUC, by bisection from each end of [0, 1]."""
    for i in range(len(out)):
        side, auc, negatives, positives, quantile = given[:, i]
        per_pair = quantile * quantile / (negatives * positives)
        inside, outside, others = auc, (side + 1) / 2, (negatives + positives) / 2 - 1
        for _ in range(_BISECTIONS):
            x = (inside + outside) / 2
            variance = x * (1 - x) * (1 + others * ((1 - x) / (2 - x) + x / (1 + x)))
            holds = (auc - x) * (auc - x) <= per_pair * variance
            inside, outside = (x, outside) if holds else (inside, x)
        out[i] = inside


@helper
def _hall_reach(toward: float, quantile: float) -> float:
    """Hall's (1992) transformation of t, which removes the skew `toward` this side."""
    shifted = quantile + toward / 6
    cube = 1 - toward * shifted
    root = math.copysign(math.pow(abs(cube), 1 / 3), cube)
    return 3 * shifted / (root * root + root + 1)  # 3 (1 - root) / skew, but for a skew of 0 too


@helper
def _to_furthest_unit(toward: float, units: float) -> float:
    """The least that it can lie from the mean, which it does if the units have only two values."""
    return (toward + math.sqrt(toward * toward + 4 / units)) / 2 * math.sqrt(units * (units - 1))


@helper
def _plausible_reach(furthest: float, to_bound: float, units: float, quantile: float) -> float:
    """That of t or, if longer, of the score interval where only some units far out were missed.

    They lie past the `furthest` seen, or at the bound. For 0 and 1 this is Wilson's interval.
    """
    distance, square = min(_FURTHER * furthest, to_bound), quantile * quantile
    shrinking, lean = 1 + square / units, square * (distance / units - 1 / distance) / 2
    reach = (lean + math.sqrt(lean * lean + shrinking * square)) / shrinking
    return reach if reach > quantile else quantile


@kernel
def hall(given: Array, low: float, high: float, rows_are_units: bool, out: Out) -> None:
    """Hall's transformation can throw an end far past every unit, so a wild one is held back."""
    for i in range(len(out)):
        side, value, error, skew, units, quantile, is_heavy, is_unequal = given[:, i]
        toward = side * skew if math.isfinite(skew) else 0.0
        reach = _hall_reach(toward, quantile)
        if abs(toward) * quantile + quantile * quantile / units > _TAME:
            bound, opposite = (low, high) if side < 0 else (high, low)
            furthest, to_bound = _to_furthest_unit(toward, units), side * (bound - value) / error
            needs_long_end = math.isinf(bound) and (math.isfinite(opposite) or is_heavy > 0)
            if not needs_long_end:
                reach = min(reach, _plausible_reach(furthest, to_bound, units, quantile))
            # With fewer units, even rows with no skew lie too close to span the truth.
            if rows_are_units and quantile * quantile < units - 1:
                reach = min(reach, furthest)
        if is_unequal:  # a few heavy units make the skew too uncertain to shorten either side
            reach = max(reach, quantile)
        out[i] = value + side * reach * error


@kernel
def on_the_long_side(given: Array, out: Out) -> None:
    """Hall's reach where it is the longer and unseen units could explain it, or else that of t."""
    for i in range(len(out)):
        toward, units, quantile = given[:, i]
        plausible = _plausible_reach(_to_furthest_unit(toward, units), math.inf, units, quantile)
        reach = _hall_reach(toward, quantile)
        out[i] = min(reach, plausible) if reach > quantile else quantile
