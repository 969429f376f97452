"""Intervals from replicates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from fastevals._estimates import BOOTSTRAP_METHODS, Estimates, Method, Remark, Resampling
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.dependence import Spread
from fastevals.design.influence import Influence, Squares, by_group
from fastevals.design.sampler import Sampler, Widening, combinations_of
from fastevals.inference import formulas
from fastevals.inference.closed_form import allowing_for_the_unseen, closed_form
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.replicates import Resampled, resampled
from fastevals.metrics._metric import Definition, OfEstimates
from fastevals.summaries.moments.payoffs import MeanPayment

MOST_UNDEFINED = 0.05
# BCa's correction has a pole, and a normal tail underflows.
_MOST_CORRECTED_SCORE, _MOST_SCORE = 8, 37


class _Corrections(NamedTuple):
    """BCa's bias and skew. Both are 0 where the replicates are `one_sided`."""

    bias: Array
    skew: Array
    one_sided: Array


@dataclass(frozen=True)
class BootstrapSample:
    """A value with the replicates `drawn`, which are NaN where undefined.

    The callables give, on demand, its influence values and its closed form.
    """

    metric: Definition
    value: Array
    drawn: Resampled
    bounds: tuple[float, float]
    influence: Callable[[], Influence | None]
    closed_form: Callable[[], Estimates | None]
    unseen_variance: Callable[[Spread], Array | float] | None = None  # if not its influence's own

    @lazy
    def widening(self) -> Widening:
        widening = self.drawn.sampler.widening(self.influence)
        known = self.influence() if isinstance(self.metric.statistic, OfEstimates) else None
        if not known:
            return widening
        spread = known.spread()
        unseen = self.unseen_variance(spread) if self.unseen_variance else known.unseen_variance()
        inflation = np.sqrt(spread.leverage.inflation**2 + unseen / spread.variance)
        own = Widening.of(np.fmax(inflation, widening.inflation), spread.degrees)
        degrees = np.minimum(own.degrees, widening.degrees)
        return widening._replace(inflation=own.inflation, degrees=degrees)

    @lazy
    def replicates(self) -> Array:
        """Those that intervals and p-values are read from."""
        return self.widening.applied(self.value, self.drawn.values)

    @lazy
    def ordered(self) -> Array:
        return np.sort(self.replicates, axis=-1)

    @lazy
    def defined(self) -> Array:
        return _count(~np.isnan(self.replicates))

    @lazy
    def deviations(self) -> Array:
        shifts = self.drawn.values - self.value
        shifts *= self.widening.error_factor
        shifts[is_undefined := np.isnan(shifts)] = 0
        shifts -= shifts.sum(axis=-1, keepdims=True) / self.defined
        shifts[is_undefined] = 0
        return np.asarray(shifts)

    @lazy
    def std_error(self) -> Array:
        squares = np.square(self.deviations).sum(-1, keepdims=True)
        return np.asarray(np.sqrt(squares / (self.defined - 1)))

    @property
    def rounding(self) -> Array:
        """Replicates are summed in another order than the value, and may differ by this much."""
        return 1e-12 * np.abs(self.value)

    def quantiles(self, scores: Array) -> Array:
        """At these normal scores. Past the last replicate, the tail follows their spread."""
        from scipy.special import ndtr

        beyond = np.maximum(self._tail_score(ndtr(-np.abs(scores))) - self._last_score, 0)
        inside = quantiles(self.ordered, self.defined, ndtr(scores))
        return np.asarray(inside + np.sign(scores) * beyond * self._tail_scale)

    def share_beyond(self, distance: Array) -> Array:
        """The share of all possible replicates that lie this far past the last one drawn."""
        from scipy.special import stdtr

        score = self._last_score + distance / self._tail_scale
        return np.asarray(stdtr(self.widening.degrees, -score))

    def _tail_score(self, share: Array) -> Array:
        from scipy.special import stdtrit

        return np.asarray(-stdtrit(self.widening.degrees, share))

    @lazy
    def _last_score(self) -> Array:
        return self._tail_score(1 / (self.defined + 1))

    @property
    def _tail_scale(self) -> Array:
        return np.asarray(self.std_error * self.widening.inflation)

    @lazy
    def corrections(self) -> _Corrections:
        from scipy.special import ndtri

        below = _count(self.replicates < self.value - self.rounding)
        above = _count(self.replicates > self.value + self.rounding)
        bias = ndtri((self.defined + below - above) / (2 * self.defined))  # ties count half
        smooth, one_sided = self.metric.statistic.smooth, np.isinf(bias)
        skew = _skew_within_strata(self.influence(), smooth, self.drawn.sampler)
        if skew is None:  # a linear statistic's replicates have the skew of its influence values
            cubes = (self.deviations**2 * self.deviations).sum(-1, keepdims=True)
            skew = cubes / self.defined / self.std_error**3
        skew = np.where(one_sided | ~np.isfinite(skew), 0, skew)
        return _Corrections(np.where(one_sided, 0, bias), skew, one_sided)


def _count(mask: Array) -> Array:
    return np.asarray(np.count_nonzero(mask, axis=-1, keepdims=True))


def quantiles(ordered: Array, defined: Array, shares: Array) -> Array:
    """The (B + 1) × share-th of B sorted values, interpolated. Shares are stacked on axis 0."""
    last = np.maximum(defined - 1, 0)
    position = np.clip(np.nan_to_num(shares) * (defined + 1) - 1, 0, last)
    below = position.astype(np.int64)
    low, high = (
        np.take_along_axis(ordered[None], index, -1)
        for index in (below, np.minimum(below + 1, last))
    )
    return np.where(low == high, low, low + (position - below) * (high - low))


def tails(level: float) -> Array:
    return np.asarray((1 + formulas.SIDES * level) / 2)


def _percentile(sample: BootstrapSample, level: float) -> Array:
    return sample.quantiles(formulas.SIDES * formulas.normal_quantile(level))


def _basic(sample: BootstrapSample, level: float) -> Array:
    return np.asarray(2 * sample.value - _percentile(sample, level)[::-1])


def _bca(sample: BootstrapSample, level: float) -> Array:
    """Efron's (1987) interval. Its acceleration is a sixth of the skew."""
    bias, skew, _ = sample.corrections
    shifted = bias + formulas.SIDES * formulas.normal_quantile(level)
    scores = bias + shifted / np.maximum(1 - skew / 6 * shifted, 1e-9)
    return sample.quantiles(scores.clip(-_MOST_CORRECTED_SCORE, _MOST_CORRECTED_SCORE))


def _studentized(sample: BootstrapSample, level: float) -> Array:
    """Its pivots already allow for few units, but not for a likeness between them."""
    from scipy.special import ndtri

    closed, drawn = sample.closed_form(), sample.drawn
    assert closed is not None
    assert drawn.std_errors is not None
    shifts = np.where(sample.widening.likeness, sample.replicates, drawn.values) - sample.value
    pivots = np.where(np.abs(shifts) <= sample.rounding, 0, shifts / drawn.std_errors)
    defined, (share, _) = _count(~np.isnan(pivots)), tails(level)
    beyond = formulas.normal_quantile(level) + ndtri(np.maximum(share, 1 / (defined + 1)))
    pivots = quantiles(np.sort(pivots, axis=-1), defined, tails(level)) + formulas.SIDES * beyond
    return np.asarray(sample.value - pivots[::-1] * closed.std_error)


_INTERVALS = {
    Method.PERCENTILE: _percentile,
    Method.BASIC: _basic,
    Method.BCA: _bca,
    Method.STUDENTIZED: _studentized,
}


def bootstrap_interval(sample: BootstrapSample, asked: Method, level: float) -> Estimates:
    """Where the replicates give no interval, the closed form serves if there is one."""
    sampler, has_errors = sample.drawn.sampler, sample.drawn.std_errors is not None
    dependence, units = sampler.design.dependence, by_group(sampler.design.units.per_group)
    method = Method.BCA if asked is Method.STUDENTIZED and not has_errors else asked
    ends = _INTERVALS[method](sample, level)

    undefined, defined = sampler.replicates - sample.defined, ~np.isnan(sample.value)
    lone, usable = defined & (units <= 1), defined & (units > 1)
    sparse = usable & (undefined > MOST_UNDEFINED * sampler.replicates)
    flat = usable & ~sparse & (np.ptp(ends.clip(*sample.bounds), axis=0) <= sample.rounding)
    unbounded = usable & ~sparse & ~flat & ~np.isfinite(ends).all(axis=0)
    holds = usable & ~sparse & ~unbounded

    estimates = Estimates.without_interval(sample.value, dependence.unit)
    estimates.method[:], estimates.poisson = method, by_group(sampler.poisson_groups)
    estimates.resampling = Resampling(sampler.replicates, sampler.strata is not None)
    estimates.replicates, estimates.degrees = sample.drawn.values, sample.widening.degrees
    estimates.likeness = sample.widening.likeness * holds
    estimates.lower, estimates.upper = np.where(holds, np.clip(ends, *sample.bounds), np.nan)
    estimates.std_error = np.where(holds, sample.std_error, np.nan)
    doubts = {
        Remark.NOT_STUDENTIZED: method is not asked,
        Remark.ONE_SIDED_REPLICATES: method is Method.BCA and sample.corrections.one_sided,
    }
    estimates.note_all({**doubts, **dependence.doubts(units)}, where=holds & ~flat)
    estimates.note_all(sample.widening.doubts, where=holds & ~flat)
    estimates.note(Remark.UNDEFINED_REPLICATES, undefined * usable)

    failed = sparse | flat | unbounded | lone
    if failed.any() and (closed := sample.closed_form()):
        estimates.note(Remark.CLOSED_FORM_FOR_UNDEFINED, sparse)
        estimates.note(Remark.CLOSED_FORM_FOR_CONSTANT, flat)
        estimates.note(Remark.CLOSED_FORM_FOR_UNBOUNDED, unbounded)
        estimates.fall_back(failed, closed)
    else:
        estimates.note(Remark.TOO_MANY_UNDEFINED, sparse)
        estimates.note(Remark.NO_VARIATION, flat)
        estimates.note(Remark.ONE_UNIT, lone)
    return estimates


def to_wald(estimates: Estimates, level: float) -> None:
    reach = formulas.SIDES * formulas.normal_quantile(level) * estimates.std_error
    estimates.lower, estimates.upper = estimates.value + reach
    estimates.method[:], estimates.degrees = Method.WALD_OF_REPLICATES, np.array(np.inf)


def _skew_within_strata(
    influence: Influence | None, smooth: bool, sampler: Sampler
) -> Array | None:
    """The skew of the influence values, each taken about the mean of its stratum.

    None leaves it to the replicates, which show it only if the statistic is `smooth`.
    """
    if influence is None:
        return None if smooth else np.zeros(1)
    if sampler.stratum_of_unit is None and (skew := influence.squares().skew) is not None:
        return skew
    design, each = influence.design, []
    for label in range(influence.labels):
        if (values := influence.values(label)) is None:
            return None
        if sampler.stratum_of_unit is not None:
            stratum = combinations_of(design.units.group, sampler.stratum_of_unit)
            count = design.units.count
            totals = np.bincount(stratum, values if count is None else values * count)
            values = values - (totals / np.bincount(stratum, count))[stratum]
        each.append(Squares.of_values(values, design))
    return Squares.of_labels(each).skew


def p_value_of_zero(sample: BootstrapSample, method: Method, rounding: Array) -> Array:
    """One minus the level at which the interval just reaches 0."""
    from scipy.special import ndtr, ndtri

    past_edge = sample.replicates - (2 * sample.value if method is Method.BASIC else 0)
    # Ties at the edge count against the difference, as they keep the interval on it.
    low, high = _count(past_edge <= rounding), _count(past_edge >= -rounding)
    fewer, nearest = np.minimum(low, high), np.fmin.reduce(np.abs(past_edge), -1, keepdims=True)
    share = np.where(fewer > 0, (fewer + 1) / (sample.defined + 1), sample.share_beyond(nearest))
    z = np.where(low < high, 1, -1) * np.maximum(ndtri(share), -_MOST_SCORE)
    if method in (Method.BCA, Method.STUDENTIZED):
        bias, skew, _ = sample.corrections
        z = (z - bias) / np.maximum(1 + skew / 6 * (z - bias), 1e-9) - bias
    return np.where(2 * fewer >= sample.defined, 1, 2 * ndtr(-np.abs(z)))


def bootstrapped(measures: list[Measure], request: Request) -> Iterator[Estimates]:
    """The estimates of the measures that are resampled."""
    drawn = resampled(measures, request, request.bootstrap_method is Method.STUDENTIZED)
    return (_bootstrapped(*each, request) for each in zip(measures, drawn, strict=True))


def _bootstrapped(measure: Measure, drawn: Resampled, request: Request) -> Estimates:
    metric, value = measure.metric, measure.value()
    influence = cache(lambda: None if metric.is_order_statistic else measure.influence())

    def closed() -> Estimates | None:
        known = influence()
        return closed_form(metric, value, known, request.level) if known else None

    sample = BootstrapSample(metric, value, drawn, metric.bounds, influence, cache(closed))
    estimates = bootstrap_interval(sample, request.bootstrap_method or metric.method, request.level)
    if request.interval == "wald":
        to_wald(estimates, request.level)
    elif metric.rises_with_noise and (known := influence()):
        # Every replicate has the noise too, so none shows how low the truth may be.
        estimates.lower = np.maximum(estimates.lower - known.possible_bias(), metric.bounds[0])
    elif isinstance(metric.statistic, OfEstimates | MeanPayment) and (known := influence()):
        # No replicate has a large stake that the rows lack, nor shows which side of a kink is true.
        ends = np.array([estimates.lower, estimates.upper])
        widened = allowing_for_the_unseen(ends, metric, known, request.level)
        is_drawn = np.isin(estimates.method, list(BOOTSTRAP_METHODS))
        estimates.lower, estimates.upper = np.where(is_drawn, widened, ends)
    estimates.note(Remark.UNDEFINED, np.isnan(value))
    return estimates
