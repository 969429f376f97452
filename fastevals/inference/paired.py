"""Differences between models on the same rows, with their intervals and p-values."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.inference import formulas
from fastevals.inference.bootstrap import Replicated, bootstrap_interval, p_value_of_zero
from fastevals.inference.closed_form import NO_VARIATION, note_heavy_tails, with_ends
from fastevals.inference.estimates import Estimates
from fastevals.inference.estimation import is_resampled, resampled, skews_of, to_wald
from fastevals.inference.measures import Measure
from fastevals.inference.options import Bootstrap, Request
from fastevals.inference.sampler import Sampler
from fastevals.inference.verdicts import two_sided
from fastevals.metrics._metric import Shape
from fastevals.summaries.base import Spread, Summary, by_group, influence_between

MOST_PAIRED_CLASSES = 1000
_RIGHT_OR_WRONG = ("accuracy", "error_rate")


class Contrast(NamedTuple):
    model: Measure
    baseline: Measure

    def value(self) -> Array:
        return np.asarray(self.model.value() - self.baseline.value())

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.model.metric.bounds
        return low - high, high - low

    @property
    def _sides(self) -> list[tuple[Summary, Any]]:
        return [(own.summary, own.metric.statistic) for own in self]

    def influence(self, label: int) -> Array | None:
        model, baseline = self._sides
        return influence_between(model, baseline, label)

    def spread(self) -> Spread | None:
        (summary, statistic), baseline = self._sides
        spreads = []
        for label in range(len(self.model.labels)):
            if (spread := summary.difference(statistic, *baseline, label)) is None:
                return None
            spreads.append(spread)
        variance, skew = (
            np.hstack([np.asarray(own[field]) for own in spreads]) for field in (0, 1)
        )
        return spreads[0]._replace(variance=variance, skew=skew)


Tested = tuple[Estimates, Array]


def contrast(contrasts: list[Contrast], request: Request, strata: Array | None) -> list[Tested]:
    """Each difference with its interval, and its p-value."""
    if (classes := max(len(own.model.labels) for own in contrasts)) > MOST_PAIRED_CLASSES:
        raise InputError(
            f"{classes:,} classes are past the limit of "
            f"{MOST_PAIRED_CLASSES:,} for comparing each. "
            "Compare an average, such as 'f1_macro'."
        )
    needed = list(
        dict.fromkeys(m for own in contrasts for m in own if is_resampled(m.metric, request))
    )
    drawn = dict(zip(needed, resampled(needed, request, strata, errors=False), strict=True))
    found = []
    for own in contrasts:
        if own.model in drawn:
            (sampler, values, _), (_, others, _) = drawn[own.model], drawn[own.baseline]
            estimates, p_value = _bootstrapped(own, values - others, sampler, request)
        else:
            estimates, p_value = _closed(own, request)
        estimates.note(
            np.isnan(estimates.value), f"undefined for a model: {own.model.metric.undefined}"
        )
        p_value = _allowing_for_bins(own, estimates, p_value)
        found.append((estimates, np.where(np.isnan(estimates.lower), np.nan, p_value)))
    return found


def _allowing_for_bins(pair: Contrast, found: Estimates, p_value: Array) -> Array:
    """Widen the interval by what binning may have moved the models, and weaken the test alike."""
    found.notes += next(filter(None, (own.summary.caveats for own in pair)), [])
    slacks = [slack for own in pair if (slack := own.slack()) is not None]
    if not slacks:
        return p_value
    from scipy.special import ndtri

    slack = np.sum(slacks, axis=0)
    found.widen(slack, pair.bounds)
    found.note(slack, "that moves the difference by at most about {}")
    clear = np.minimum(-ndtri(p_value / 2), np.abs(found.value) / found.std_error)
    clear = np.fmax(clear - slack / found.std_error, 0)
    return np.where(slack > 0, two_sided(clear, np.inf), p_value)


def _closed(pair: Contrast, request: Request) -> Tested:
    value, metric, design = pair.value(), pair.model.metric, pair.model.summary.design
    found, spread = Estimates.bare(value), None if request.interval is None else pair.spread()
    if spread is None:
        found.note(request.interval is not None, "no valid test exists for a maximum")
        return found, np.full(value.shape, np.nan)
    rounding = 1e-13 * np.abs(pair.baseline.value())
    error = np.sqrt(spread.variance) + 0 * value
    found.std_error = np.where(spread.units > 1, np.where(error <= rounding, 0, error), np.nan)

    if metric.name in _RIGHT_OR_WRONG and design.plain and request.interval != "wald":
        found.method[:] = "mcnemar mid-p"
        ends, p_value = _mcnemar(value, spread, request.level)
    else:
        normal = request.interval == "wald" or (
            metric.shape is Shape.DELONG and not design.clustered
        )
        degrees = np.full(1, np.inf) if normal else spread.units - 1
        names = {Shape.DELONG: "paired delong", Shape.HALL: "paired t"}
        found.method[:] = (
            "wald" if request.interval == "wald" else names.get(metric.shape, "paired influence t")
        )
        ends = (
            value + formulas.SIDES * formulas.t_quantile(request.level, degrees) * found.std_error
        )
        # With no spread, the units all agree, and only their number is evidence: a sign test.
        agreed = np.where(np.abs(value) <= rounding, 1, 2.0 ** (1 - _fewest(pair, spread)))
        p_value = np.where(
            found.std_error == 0, agreed, two_sided(value / found.std_error, degrees)
        )
        found.note(found.std_error == 0, NO_VARIATION)
        if metric.shape is Shape.HALL and spread.skew is not None:
            note_heavy_tails(found, spread._replace(tails=np.abs(spread.skew)))
    lower, upper = np.clip(ends, *pair.bounds)
    return with_ends(found, lower, upper, spread._replace(sizes=list)), p_value


def _fewest(pair: Contrast, spread: Spread) -> Array:
    """The units or, if fewer, the rows of the smallest class."""
    own = pair.model.spread() if (spread.variance == 0).any() else None
    return np.asarray(
        np.fmin.reduce(
            np.broadcast_arrays(spread.units, *(own.sizes() if own and own.sizes else []))
        )
    )


def _mcnemar(value: Array, spread: Spread, level: float) -> tuple[Array, Array]:
    """The mid-p test on the rows that only one model gets right, and Agresti and Min's interval."""
    from scipy.special import betainc

    rows = spread.units
    lead, discordant = np.rint(value * rows), np.rint(rows * (rows * spread.variance + value**2))
    fewer = (discordant - np.abs(lead)) / 2

    def at_most(count: Array) -> Array:
        return np.where(count < 0, 0, betainc(discordant - count, count + 1, 0.5))

    p_value = np.where(lead == 0, 1, at_most(fewer) + at_most(fewer - 1))
    reach = formulas.normal_quantile(level) * np.sqrt(discordant + 1 - lead**2 / (rows + 2))
    return (lead + formulas.SIDES * reach) / (rows + 2), p_value


def _bootstrapped(pair: Contrast, replicates: Array, sampler: Sampler, request: Request) -> Tested:
    value, statistic = pair.value(), pair.model.metric.statistic
    closed: Callable[[], Tested] = cache(
        lambda: _closed(pair, request._replace(interval="analytic"))
    )

    @cache
    def skew() -> Array | None:
        skews = skews_of(map(pair.influence, range(len(pair.model.labels))), sampler)
        return np.zeros(value.shape) if skews is None and not statistic.smooth else skews

    smooth = not is_resampled(pair.model.metric, request._replace(interval="analytic"))
    sample = Replicated(
        value, replicates, None, pair.bounds, skew, lambda: closed()[0] if smooth else None
    )
    method = request.interval.method if isinstance(request.interval, Bootstrap) else "percentile"
    found = bootstrap_interval(sample, method, sampler, request.level)
    p_value = p_value_of_zero(sample, method)
    replaced = np.array(["bootstrap" not in name for name in found.method.ravel()]).reshape(
        value.shape
    )
    if replaced.any():
        p_value = np.where(replaced, closed()[1], p_value)
    agreed = ~replaced & (found.lower == found.upper)
    units = by_group(sampler.design.units_per_group)
    p_value = np.where(
        agreed, np.maximum(p_value, np.where(found.lower == 0, 1, 2.0 ** (1 - units))), p_value
    )
    if request.interval == "wald":
        return to_wald(found, request.level), np.where(
            agreed, p_value, two_sided(value / found.std_error, np.inf)
        )
    return found, p_value
