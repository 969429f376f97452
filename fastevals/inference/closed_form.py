"""Each metric's default interval, from its value and its influence."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastevals._estimates import Estimates, Likeness, Method, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.dependence import Spread
from fastevals.design.influence import Alternatives, Influence
from fastevals.inference import formulas
from fastevals.inference.formulas import SIDES
from fastevals.kernels import intervals
from fastevals.kernels.intervals import elementwise
from fastevals.metrics._metric import ANY, Definition

SMALL_CLASS = 100
_FEW_EFFECTIVE_UNITS = 20
# By simulation. Normal data often have an excess of the second over √n.
_STRETCH_PER_EXCESS, _USUAL_EXCESS = 6, 2
_ZERO = np.zeros(())
# By the number of finite bounds, which decides the scale.
_DELTA_METHODS = (Method.DELTA, Method.LOG_DELTA, Method.LOGIT_DELTA)


@dataclass
class _Builder:
    """Builds an interval's ends, and records their method in `estimates`.

    `value` and `error` are on the scale of the interval. `flat` marks where nothing varies, and
    `heavy` the lower and upper ends that a heavy tail lies beyond. `excess` is the variance over
    that of normal data, where that is known.
    """

    estimates: Estimates
    value: Array
    error: Array
    flat: Array
    heavy: Array
    excess: Array | None
    influence: Influence
    spread: Spread
    bounds: tuple[float, float]
    level: float

    def _quantile(self, method: Method, degrees: Array, heavy: Array = _ZERO) -> Array:
        self.estimates.method.fill(method)
        self.estimates.degrees = degrees
        return formulas.tail_quantiles(self.level, degrees, heavy)

    @lazy
    def _trials(self) -> list[Array]:
        """With no variance to tell how alike a unit's rows are, each unit counts once."""
        if not np.count_nonzero(self.flat):
            return list(self.influence.trials())
        most = np.where(self.flat, self.spread.units, np.inf)
        return [np.minimum(trials, most) for trials in self.influence.trials()]

    @lazy
    def _unseen(self) -> Array:
        return self.influence.unseen_variance()

    def wilson(self) -> Array:
        quantile = self._quantile(Method.WILSON, self.spread.score_degrees)
        trials = self.value * (1 - self.value) / self.error**2
        if np.count_nonzero(self.flat):
            trials = np.where(self.flat, self._trials[0], trials)
        return formulas.wilson(self.value, trials, quantile)

    def hall(self) -> Array:
        spread, heavy, unequal = self.spread, self.heavy, self.spread.leverage.is_very_unequal
        # No row may have both a great weight and a great loss, and that is a heavy tail too.
        if np.count_nonzero(unequal):
            is_finite = np.isfinite(self.bounds).reshape(SIDES.shape)
            heavy = np.logical_or(heavy, unequal & ~is_finite & is_finite[::-1])
        quantile = self._quantile(Method.HALL, spread.degrees, heavy)
        assert spread.skew is not None
        given = SIDES, self.value, self.error, spread.skew, spread.effective_units, quantile
        of_rows = self.influence.design.dependence.rows_are_units
        ends = elementwise(intervals.hall, (*given, heavy, unequal), *self.bounds, of_rows)
        return self._unless_flat(ends, quantile)

    def _within_bounds(self, error: Array, quantile: Array) -> Array:
        given = SIDES, self.value, error, quantile
        return elementwise(intervals.within_bounds, given, *self.bounds)

    def delong(self) -> Array:
        quantile = self._quantile(Method.DELONG, self.spread.score_degrees)
        ends, (negatives, positives) = self._within_bounds(self.error, quantile), self._trials
        small = self.flat | (np.minimum(negatives, positives) < SMALL_CLASS)
        if not np.count_nonzero(small):
            return ends
        self.estimates.method[small] = Method.DELONG_AND_NEWCOMBE
        by_score = formulas.newcombe(self.value, negatives, positives, quantile)
        return np.where(small, formulas.outer_ends(ends, by_score), ends)

    def delta(self) -> Array:
        method = _DELTA_METHODS[sum(map(math.isfinite, self.bounds))]
        quantile = self._quantile(method, self.spread.degrees, self.heavy)
        if self.excess is not None:
            # The rows that miss the largest errors show too good a fit, and only a mild excess.
            # So the lower end starts to move out early, up to twice as far.
            root = np.sqrt(self.spread.effective_units)
            stretch = 1 + _STRETCH_PER_EXCESS * (self.excess - 1 - _USUAL_EXCESS / root) / root
            stretched = formulas.t_quantile(self.level, self.spread.degrees) * stretch.clip(max=2)
            quantile = np.where(SIDES < 0, np.fmax(quantile, stretched), quantile)
        ends = self._within_bounds(self.error, quantile)
        if np.count_nonzero(self._unseen):
            # Near a bound the scale magnifies an unseen row, but an empty count hides only z² rows.
            furthest = ends + SIDES * quantile**2 * np.sqrt(self._unseen)
            ends = self._within_bounds(np.sqrt(self.error**2 + self._unseen), quantile)
            ends = np.where(SIDES * (ends - furthest) > 0, furthest, ends)
        return self._unless_flat(ends, quantile)

    def plain_delta(self) -> Array:
        quantile = self._quantile(Method.PLAIN_DELTA, self.spread.degrees, self.heavy)
        ends = self.value + SIDES * quantile * np.sqrt(self.error**2 + self._unseen)
        return self._unless_flat(ends, quantile)

    def debiased(self) -> Array:
        """The bias depends on a shape that is only assumed, so it moves the lower end alone."""
        quantile = self._quantile(Method.DEBIASED, self.spread.score_degrees)
        negatives, positives = self._trials
        # Dependent rows are noisier than their number says, and the variance shows by how much.
        by_variance = 4 * self.error**2 / (1 - self.value**2)
        noise = np.fmax(1 / negatives + 1 / positives, by_variance)
        ends = self.value + SIDES * quantile * self.error
        ends[0] -= formulas.bias_of_widest_gap(self.value, noise)
        return self._unless_flat(ends, quantile)

    def _unless_flat(self, ends: Array, quantile: Array) -> Array:
        if not np.count_nonzero(self.flat):
            return ends
        if self._trials and all(map(math.isfinite, self.bounds)):
            return np.where(self.flat, self._wilson_over_range(), ends)
        self.estimates.note(Remark.NO_VARIATION, self.flat & (self._unseen == 0))
        by_unseen = self.value + SIDES * quantile * np.sqrt(self._unseen)
        return np.where(self.flat, by_unseen, ends)

    def _wilson_over_range(self) -> Array:
        """On the rarest class's trials or, for independent rows, those an unseen row implies."""
        (low, high), estimates, degrees = self.bounds, self.estimates, self.spread.score_degrees
        estimates.method[self.flat] = Method.WILSON_OVER_RANGE
        estimates.degrees = np.where(self.flat, degrees, estimates.degrees)
        trials = np.fmin.reduce([np.where(each > 0, each, np.nan) for each in self._trials])
        if self.influence.design.dependence.rows_are_units:
            implied = (high - low) / np.sqrt(np.where(self._unseen > 0, self._unseen, np.inf))
            trials = np.maximum(trials, implied)
        share = (self.value - low) / (high - low)
        quantile = formulas.t_quantile(self.level, degrees)
        return np.asarray(low + (high - low) * formulas.wilson(share, trials, quantile))


_BUILDERS = {
    Method.WILSON: _Builder.wilson,
    Method.HALL: _Builder.hall,
    Method.DELONG: _Builder.delong,
    Method.DELTA: _Builder.delta,
    Method.PLAIN_DELTA: _Builder.plain_delta,
    Method.DEBIASED: _Builder.debiased,
}


def closed_form(metric: Definition, value: Array, influence: Influence, level: float) -> Estimates:
    spread, scale = influence.spread(), metric.scale
    bounds = low, high = float(metric.bounds[0]), float(metric.bounds[1])
    estimates = _with_error(value, spread, bounds)
    error, flat = estimates.std_error * spread.leverage.inflation, estimates.std_error == _ZERO
    excess, heavy = None, _ZERO
    if metric.normal_variance and influence.design.dependence.rows_are_units:
        excess = spread.effective_units * spread.variance / metric.normal_variance(value)
    if (skew := influence.tail_skew()) is not None or excess is not None:
        heavy = heavy_sides(estimates.std_error, skew, spread, excess)
    if np.count_nonzero(heavy):
        estimates.note(Remark.HEAVY_TAILS, heavy.any(axis=0))
    builder = _Builder(
        estimates, value, error, flat, heavy, excess, influence, spread, bounds, level
    )
    if scale:
        builder.value, builder.error = scale.to(value), error * scale.slope(value)
        builder.bounds = low, high = float(scale.to(low)), float(scale.to(high))
    ends = np.minimum(np.maximum(_BUILDERS[metric.method](builder), low), high)
    ends = scale.back(ends) if scale else ends
    ends = allowing_for_the_unseen(ends, metric, influence, level)
    set_ends(estimates, np.minimum(ends[0], value), np.maximum(ends[1], value), influence, spread)
    return estimates


def allowing_for_the_unseen(
    ends: Array, metric: Definition, influence: Influence, level: float
) -> Array:
    if (bias := influence.possible_bias()) is not None:
        ends = formulas.outer_ends(ends, ends - bias).clip(*metric.bounds)
    for alternatives in influence.with_unseen_rows():
        ends = _allowing_for(alternatives, metric, level, ends)
    return ends


def _allowing_for(
    alternatives: Alternatives, metric: Definition, level: float, ends: Array
) -> Array:
    """The outer ends of these and of the interval under each alternative."""
    # Past a kink, a formula may leave its own range.
    unbounded = replace(metric, bounds=ANY) if metric.method is Method.PLAIN_DELTA else metric
    supposed = closed_form(unbounded, *alternatives, level)
    by_alternative = (*ends.shape[1:], -1)
    lower = np.fmin.reduce(supposed.lower.reshape(by_alternative), axis=-1)
    upper = np.fmax.reduce(supposed.upper.reshape(by_alternative), axis=-1)
    outer = formulas.outer_ends(ends, np.clip([lower, upper], *metric.bounds))
    return np.where(np.isnan(ends), ends, outer)


def wald(metric: Definition, value: Array, influence: Influence, level: float) -> Estimates:
    spread = influence.spread()._replace(likeness=np.array(Likeness.NONE))
    estimates = _with_error(value, spread, metric.bounds)
    estimates.method[:] = Method.WALD
    estimates.note(Remark.NO_VARIATION, estimates.std_error == 0)
    reach = formulas.normal_quantile(level) * estimates.std_error
    set_ends(estimates, value - reach, value + reach, influence, spread)
    return estimates


def _with_error(value: Array, spread: Spread, bounds: tuple[float, float]) -> Estimates:
    estimates, given = Estimates.without_interval(value), (value, spread.variance)
    estimates.std_error = elementwise(intervals.std_error, given, *map(float, bounds))
    return estimates


def set_ends(
    estimates: Estimates, lower: Array, upper: Array, influence: Influence, spread: Spread
) -> None:
    """Give the estimates their interval, or a note of why there is none."""
    dependence = influence.design.dependence
    missing = np.isnan(np.maximum(estimates.std_error, np.maximum(lower, upper)))
    estimates.lower, estimates.upper, estimates.unit = lower, upper, dependence.unit
    if np.count_nonzero(missing):
        estimates.lower, estimates.upper = np.where(missing, np.nan, [lower, upper])
        estimates.keep_notes(~missing)
        # Only sums of losses can overflow to NaN. A share lacks a variance if a class has one row.
        is_share = bool(influence.trials())
        overflow = np.isinf(spread.variance) | (not is_share and spread.units > 1)
        unexplained = missing & ~np.isnan(estimates.value)
        estimates.note(dependence.too_few, unexplained & ~overflow)
        estimates.note(Remark.OVERFLOW, unexplained & overflow)
    if doubts := dependence.doubts(spread.units):
        estimates.note_all(doubts, where=~missing)
    if spread.doubts or spread.likeness.ndim:
        varies = ~missing & (estimates.std_error > 0)
        estimates.note_all(spread.doubts, where=varies)
        estimates.likeness = spread.likeness * varies
    if np.count_nonzero(unequal := spread.leverage.is_very_unequal):
        few = unequal & (spread.effective_units < _FEW_EFFECTIVE_UNITS) & ~missing
        estimates.note(Remark.UNEQUAL_UNITS, np.where(few, np.rint(spread.effective_units), 0))


def heavy_sides(
    error: Array, skew: Array | None, spread: Spread, excess: Array | None = None
) -> Array:
    """Not 0 for each end that a heavy tail lies beyond, where there is any `error`."""
    skew, excess = _ZERO if skew is None else skew, _ZERO if excess is None else excess
    given = SIDES, error, skew, spread.units, excess, spread.effective_units
    return elementwise(intervals.heavy_tail, given)
