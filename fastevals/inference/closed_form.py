"""Each metric's default interval, from its value and spread."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.inference import formulas
from fastevals.inference.estimates import Estimates
from fastevals.metrics._metric import Definition, Shape
from fastevals.summaries.base import Spread, slopes_of

FEW_CLUSTERS = 30
SMALL_CLASS = 100
NO_VARIATION = "these rows show no variation, which does not make the value certain"


@dataclass
class _Case:
    """A value on the scale that its interval is built on."""

    value: Array
    error: Array
    spread: Spread
    level: float
    bounds: tuple[float, float]
    flat: Array

    @lazy
    def t(self) -> Array:
        return formulas.t_quantile(self.level, self.spread.units - 1)

    @property
    def z(self) -> Any:
        """The normal quantile, unless the variance rests on clusters."""
        return self.t if self.spread.clustered else formulas.normal_quantile(self.level)

    @lazy
    def sizes(self) -> list[Array]:
        """With no variance to tell how alike a cluster's rows are, each cluster counts once."""
        assert self.spread.sizes
        most = np.where(self.flat & self.spread.clustered, self.spread.units, np.inf)
        return [np.minimum(size, most) for size in self.spread.sizes()]

    @lazy
    def unseen(self) -> Array:
        return self.spread.unseen() if self.spread.unseen else np.zeros(1)

    def as_share(self) -> Array:
        """Wilson over the metric's range, on as many trials as an unseen row's effect implies."""
        low, high = self.bounds
        rarest = np.fmin.reduce([np.where(size > 0, size, np.nan) for size in self.sizes])
        implied = (high - low) / np.sqrt(np.where(self.unseen > 0, self.unseen, np.inf))
        trials = np.maximum(rarest, implied * (not self.spread.clustered))
        return low + (high - low) * formulas.wilson(
            (self.value - low) / (high - low), trials, self.z
        )


def _wilson(case: _Case, found: Estimates) -> Array:
    found.method[:] = "wilson"
    trials = case.value * (1 - case.value) / case.error**2
    if case.flat.any():
        trials = np.where(case.flat, case.sizes[0], trials)
    return formulas.wilson(case.value, trials, case.z)


def _hall(case: _Case, found: Estimates) -> Array:
    found.method[:] = "hall"
    assert case.spread.skew is not None
    skew = np.where(np.isfinite(case.spread.skew) & ~case.flat, case.spread.skew, 0)
    return _where_flat(case, found, formulas.hall(case.value, case.error, skew, case.t))


def _delong(case: _Case, found: Estimates) -> Array:
    found.method[:] = "logit delong"
    ends = formulas.within_bounds(case.value, case.error, case.z, case.bounds)
    negatives, positives = case.sizes
    small = case.flat | (np.minimum(negatives, positives) < SMALL_CLASS)
    if not small.any():
        return ends
    found.method[small] = "logit delong and newcombe"
    score = formulas.newcombe(case.value, negatives, positives, case.z)
    return np.where(small, [np.fmin(ends[0], score[0]), np.fmax(ends[1], score[1])], ends)


def _delta(case: _Case, found: Estimates) -> Array:
    found.method[:] = f"{formulas.scale_name(case.bounds)}delta"
    error = np.sqrt(case.error**2 + case.unseen)
    return _where_flat(case, found, formulas.within_bounds(case.value, error, case.t, case.bounds))


def _where_flat(case: _Case, found: Estimates, ends: Array) -> Array:
    if not case.flat.any():
        return ends
    if case.spread.sizes and all(map(math.isfinite, case.bounds)):
        found.method[case.flat] = "wilson over the range"
        return np.where(case.flat, case.as_share(), ends)
    found.note(case.flat & (case.unseen == 0), NO_VARIATION)
    return np.where(case.flat, case.value + formulas.SIDES * case.t * np.sqrt(case.unseen), ends)


_SHAPES = {Shape.WILSON: _wilson, Shape.HALL: _hall, Shape.DELONG: _delong, Shape.DELTA: _delta}


def closed_form(metric: Definition, value: Array, spread: Spread, level: float) -> Estimates:
    found, flat = _with_error(value, spread, metric.bounds)
    case = _Case(value, found.std_error, spread, level, metric.bounds, flat)
    if metric.scale:
        case.value, case.error = (
            metric.scale.to(value),
            case.error * slopes_of(metric.scale.to, [value])[0],
        )
    ends = np.clip(_SHAPES[metric.shape](case, found), *metric.bounds)
    note_heavy_tails(found, spread)
    if metric.scale:
        ends = metric.scale.back(ends)
    return with_ends(found, np.minimum(ends[0], value), np.maximum(ends[1], value), spread)


def wald(metric: Definition, value: Array, spread: Spread, level: float) -> Estimates:
    found, flat = _with_error(value, spread, metric.bounds)
    found.method[:] = "wald"
    found.note(flat, NO_VARIATION)
    reach = formulas.normal_quantile(level) * found.std_error
    return with_ends(found, value - reach, value + reach, spread)


def _with_error(
    value: Array, spread: Spread, bounds: tuple[float, float]
) -> tuple[Estimates, Array]:
    """The standard error, and where it is nothing but rounding."""
    found, error = Estimates.bare(value), np.sqrt(spread.variance)
    flat = (error <= 1e-14 * np.abs(value)) | (value <= bounds[0]) | (value >= bounds[1])
    flat &= ~np.isnan(error)
    found.std_error = np.where(
        np.isnan(value) | np.isinf(error), np.nan, np.where(flat, 0.0, error)
    )
    return found, flat


def with_ends(found: Estimates, lower: Array, upper: Array, spread: Spread) -> Estimates:
    missing = np.isnan(found.std_error) | np.isnan(lower) | np.isnan(upper)
    found.lower, found.upper = np.where(missing, np.nan, lower), np.where(missing, np.nan, upper)
    if missing.any():
        found.notes = [note._replace(counts=note.counts * ~missing) for note in found.notes]
        reason = (
            "one cluster gives no interval" if spread.clustered else "too few rows for an interval"
        )
        overflow = np.isinf(spread.variance) | (spread.sizes is None and spread.units > 1)
        found.note(missing & ~np.isnan(found.value) & ~overflow, reason)
        found.note(missing & ~np.isnan(found.value) & overflow, "the variance overflows float64")
    if spread.clustered:
        found.method = "clustered " + found.method
        note_few_clusters(found, spread.units)
    return found


def note_heavy_tails(found: Estimates, spread: Spread) -> None:
    """Intervals covered too rarely in simulation once the skewness passed both 3 and √n / 3."""
    if spread.tails is not None:
        heavy = spread.tails > np.maximum(1 / 3, 3 / np.sqrt(spread.units))
        found.note(
            heavy & (found.std_error > 0),
            "a few large losses dominate, so the interval may be too narrow",
        )


def note_few_clusters(found: Estimates, clusters: Array) -> None:
    few = (clusters < FEW_CLUSTERS) & ~np.isnan(found.lower)
    found.note(clusters * few, "only {} clusters, so the interval may be too narrow")
