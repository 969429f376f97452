"""Each metric's default interval, from its value and its influence."""

import math
from dataclasses import dataclass

import numpy as np

from fastevals._estimates import Estimates, Likeness, Method, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.dependence import Spread
from fastevals.design.influence import Alternatives, Influence
from fastevals.inference import formulas, tails
from fastevals.metrics._metric import Definition
from fastevals.summaries.derivatives import slopes_of

SMALL_CLASS = 100
_FEW_EFFECTIVE_UNITS = 20
# Below this, skew and few units leave Hall's ends near those of t, and well among the units.
_TAME = 0.2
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

    def _quantile(self, method: Method, degrees: Array) -> Array:
        self.estimates.method[:], self.estimates.degrees = method, degrees
        return formulas.t_quantile(self.level, degrees)

    @lazy
    def _trials(self) -> list[Array]:
        """With no variance to tell how alike a unit's rows are, each unit counts once."""
        if not self.flat.any():
            return list(self.influence.trials())
        most = np.where(self.flat, self.spread.units, np.inf)
        return [np.minimum(trials, most) for trials in self.influence.trials()]

    @lazy
    def _unseen(self) -> Array:
        return self.influence.unseen_variance()

    def wilson(self) -> Array:
        quantile = self._quantile(Method.WILSON, self.spread.score_degrees)
        trials = self.value * (1 - self.value) / self.error**2
        if self.flat.any():
            trials = np.where(self.flat, self._trials[0], trials)
        return formulas.wilson(self.value, trials, quantile)

    def hall(self) -> Array:
        # No row may have both a great weight and a great loss, and that is a heavy tail too.
        unequal = self.spread.leverage.is_very_unequal
        if any_unequal := unequal.any():
            self.heavy = self.heavy | (unequal & self._is_open)
        quantile, skew = self._tail_quantiles(Method.HALL), self.spread.skew
        assert skew is not None
        skew = np.where(np.isfinite(skew) & ~self.flat, skew, 0)
        reach = tails.hall(skew, quantile)
        is_wild = np.abs(skew) * quantile + quantile**2 / self.spread.effective_units > _TAME
        if is_wild.any():
            reach = np.where(is_wild, self._among_units(reach, skew, quantile), reach)
        # A few heavy units make the skew itself too uncertain to shorten either side.
        if any_unequal:
            reach = np.where(unequal, np.maximum(reach, quantile), reach)
        return self._unless_flat(self.value + formulas.SIDES * reach * self.error, quantile)

    @property
    def _is_open(self) -> Array:
        """The side on which a loss has no bound, if it has one on the other."""
        is_finite = np.isfinite(self.bounds).reshape(formulas.SIDES.shape)
        return np.asarray(~is_finite & is_finite[::-1])

    def _among_units(self, reach: Array, skew: Array, quantile: Array) -> Array:
        """Hall's transformation can throw an end far past every unit. This holds it back."""
        units, bounds = self.spread.effective_units, np.reshape(self.bounds, formulas.SIDES.shape)
        furthest = tails.to_furthest_unit(skew, units)
        to_bound = formulas.SIDES * (bounds - self.value) / self.error
        plausible = np.fmax(tails.by_unseen_units(furthest, to_bound, units, quantile), quantile)
        needs_long_end = self._is_open | (self.heavy & np.isinf(bounds))
        reach = np.where(needs_long_end, reach, np.minimum(reach, plausible))
        if not self.influence.design.dependence.rows_are_units:
            return reach
        spans_truth = quantile**2 < units - 1  # or else even rows with no skew lie too close
        return np.where(spans_truth, np.minimum(reach, furthest), reach)

    def _tail_quantiles(self, method: Method) -> Array:
        self.estimates.method[:], self.estimates.degrees = method, self.spread.degrees
        return tails.quantiles(self.level, self.spread.degrees, self.heavy)

    def delong(self) -> Array:
        quantile = self._quantile(Method.DELONG, self.spread.score_degrees)
        ends = formulas.within_bounds(self.value, self.error, quantile, self.bounds)
        negatives, positives = self._trials
        small = self.flat | (np.minimum(negatives, positives) < SMALL_CLASS)
        if not small.any():
            return ends
        self.estimates.method[small] = Method.DELONG_AND_NEWCOMBE
        by_score = formulas.newcombe(self.value, negatives, positives, quantile)
        return np.where(small, formulas.outer_ends(ends, by_score), ends)

    def delta(self) -> Array:
        method = _DELTA_METHODS[sum(map(math.isfinite, self.bounds))]
        quantile = self._tail_quantiles(method)
        error = np.sqrt(self.error**2 + self._unseen)
        if self.excess is not None:
            quantile = tails.with_unseen_errors(quantile, self.excess, self.spread, self.level)
        ends = formulas.within_bounds(self.value, error, quantile, self.bounds)
        if self._unseen.any():
            # Near a bound the scale magnifies an unseen row, but an empty count hides only z² rows.
            by_seen = formulas.within_bounds(self.value, self.error, quantile, self.bounds)
            furthest = by_seen + formulas.SIDES * quantile**2 * np.sqrt(self._unseen)
            ends = np.where(formulas.SIDES * (ends - furthest) > 0, furthest, ends)
        return self._unless_flat(ends, quantile)

    def debiased(self) -> Array:
        """The bias depends on a shape that is only assumed, so it moves the lower end alone."""
        quantile = self._quantile(Method.DEBIASED, self.spread.score_degrees)
        negatives, positives = self._trials
        # Dependent rows are noisier than their number says, and the variance shows by how much.
        by_variance = 4 * self.error**2 / (1 - self.value**2)
        noise = np.fmax(1 / negatives + 1 / positives, by_variance)
        ends = self.value + formulas.SIDES * quantile * self.error
        ends[0] -= formulas.bias_of_widest_gap(self.value, noise)
        return self._unless_flat(ends, quantile)

    def _unless_flat(self, ends: Array, quantile: Array) -> Array:
        if not self.flat.any():
            return ends
        if self._trials and all(map(math.isfinite, self.bounds)):
            return np.where(self.flat, self._wilson_over_range(), ends)
        self.estimates.note(Remark.NO_VARIATION, self.flat & (self._unseen == 0))
        by_unseen = self.value + formulas.SIDES * quantile * np.sqrt(self._unseen)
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
    Method.DEBIASED: _Builder.debiased,
}


def closed_form(metric: Definition, value: Array, influence: Influence, level: float) -> Estimates:
    spread, bounds, scale = influence.spread(), metric.bounds, metric.scale
    estimates, flat = _with_error(value, spread, bounds)
    error = estimates.std_error * spread.leverage.inflation
    excess = None
    if metric.normal_variance and influence.design.dependence.rows_are_units:
        excess = spread.effective_units * spread.variance / metric.normal_variance(value)
    heavy = _heavy_sides(excess, estimates, influence, spread)
    estimates.note(Remark.HEAVY_TAILS, heavy[0] | heavy[1])
    builder = _Builder(
        estimates, value, error, flat, heavy, excess, influence, spread, bounds, level
    )
    if scale:
        builder.value, builder.error = scale.to(value), error * slopes_of(scale.to, [value])[0]
        builder.bounds = tuple(scale.to(np.array(bounds)).tolist())
    ends = _BUILDERS[metric.method](builder).clip(*builder.bounds)
    ends = scale.back(ends) if scale else ends
    if (bias := influence.possible_bias()) is not None:
        ends = formulas.outer_ends(ends, ends - bias).clip(*bounds)
    for alternatives in influence.with_unseen_rows():
        ends = _allowing_for(alternatives, metric, level, ends)
    lower, upper = ends
    set_ends(estimates, np.minimum(lower, value), np.maximum(upper, value), influence, spread)
    return estimates


def _allowing_for(
    alternatives: Alternatives, metric: Definition, level: float, ends: Array
) -> Array:
    """The outer ends of these and of the interval under each alternative."""
    supposed = closed_form(metric, *alternatives, level)
    by_alternative = (*ends.shape[1:], -1)
    lower = np.fmin.reduce(supposed.lower.reshape(by_alternative), axis=-1)
    upper = np.fmax.reduce(supposed.upper.reshape(by_alternative), axis=-1)
    return np.where(np.isnan(ends), ends, formulas.outer_ends(ends, np.array([lower, upper])))


def wald(metric: Definition, value: Array, influence: Influence, level: float) -> Estimates:
    spread = influence.spread()._replace(likeness=np.array(Likeness.NONE))
    estimates, flat = _with_error(value, spread, metric.bounds)
    estimates.method[:] = Method.WALD
    estimates.note(Remark.NO_VARIATION, flat)
    reach = formulas.normal_quantile(level) * estimates.std_error
    set_ends(estimates, value - reach, value + reach, influence, spread)
    return estimates


def _with_error(
    value: Array, spread: Spread, bounds: tuple[float, float]
) -> tuple[Estimates, Array]:
    """Estimates with a standard error, and where that is nothing but rounding."""
    estimates, error = Estimates.without_interval(value), np.sqrt(spread.variance)
    flat = (error <= 1e-14 * np.abs(value)) | (value <= bounds[0]) | (value >= bounds[1])
    flat &= ~np.isnan(error)
    unusable = np.isnan(value) | np.isinf(error)
    estimates.std_error = np.where(unusable, np.nan, np.where(flat, 0.0, error))
    return estimates, flat


def set_ends(
    estimates: Estimates, lower: Array, upper: Array, influence: Influence, spread: Spread
) -> None:
    """Give the estimates their interval, or a note of why there is none."""
    dependence = influence.design.dependence
    missing = np.isnan(estimates.std_error) | np.isnan(lower) | np.isnan(upper)
    estimates.lower, estimates.upper, estimates.unit = lower, upper, dependence.unit
    if missing.any():
        estimates.lower, estimates.upper = np.where(missing, np.nan, [lower, upper])
        estimates.keep_notes(~missing)
        # Only sums of losses can overflow to NaN. A share lacks a variance if a class has one row.
        is_share = bool(influence.trials())
        overflow = np.isinf(spread.variance) | (not is_share and spread.units > 1)
        unexplained = missing & ~np.isnan(estimates.value)
        estimates.note(dependence.too_few, unexplained & ~overflow)
        estimates.note(Remark.OVERFLOW, unexplained & overflow)
    estimates.note_all(dependence.doubts(spread.units), where=~missing)
    if spread.doubts or spread.likeness.ndim:
        varies = ~missing & (estimates.std_error > 0)
        estimates.note_all(spread.doubts, where=varies)
        estimates.likeness = spread.likeness * varies
    if (unequal := spread.leverage.is_very_unequal).any():
        few = unequal & (spread.effective_units < _FEW_EFFECTIVE_UNITS) & ~missing
        estimates.note(Remark.UNEQUAL_UNITS, np.where(few, np.rint(spread.effective_units), 0))


def _heavy_sides(
    excess: Array | None, estimates: Estimates, influence: Influence, spread: Spread
) -> Array:
    """A heavy tail shows as skew or, on both sides, as a variance far above that of normal data."""
    heavy, skew = np.zeros(formulas.SIDES.shape, bool), influence.tail_skew()
    if skew is not None:
        heavy = tails.heavy_sides(skew, spread.units)
    if excess is not None:
        rows = spread.effective_units
        by_chance, harmless = 1 + 12 / np.sqrt(rows), np.maximum(1.8, np.sqrt(rows) / 15)
        heavy = heavy | (excess > np.maximum(by_chance, harmless))  # both by simulation
    return np.asarray(heavy & (estimates.std_error > 0))
