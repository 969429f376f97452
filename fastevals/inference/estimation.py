"""Giving each measure the interval that was asked for."""

from dataclasses import replace
from functools import cache

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.inference import formulas
from fastevals.inference.bootstrap import Replicated, bootstrap_interval
from fastevals.inference.closed_form import closed_form, wald
from fastevals.inference.estimates import Estimates
from fastevals.inference.measures import Measure
from fastevals.inference.options import Bootstrap, Request
from fastevals.inference.replicates import replicate_values, require_room
from fastevals.inference.sampler import Sampler, takes_poisson
from fastevals.kernels.blocks import segment_of_each
from fastevals.metrics._metric import Definition, Shape
from fastevals.summaries.base import Replicates, spread_of

RESAMPLED_SHAPES = {Shape.PERCENTILE: "percentile", Shape.BCA: "bca", Shape.DEBIASED: "debiased"}


def estimate(
    measures: list[Measure], request: Request, strata: Array | None = None
) -> list[Estimates]:
    resampled = [measure for measure in measures if is_resampled(measure.metric, request)]
    bootstrapped = iter(_bootstrap(resampled, request, strata) if resampled else [])
    found = []
    for measure in measures:
        own = (
            next(bootstrapped)
            if is_resampled(measure.metric, request)
            else analytic(measure, request)
        )
        low, high = measure.metric.bounds
        if (outside := (own.value < low) | (own.value > high)).any():
            raise InputError(
                f"{measure.metric.name!r} came to {own.value[outside][0]:.6g}, outside its bounds "
                f"({low:g}, {high:g}). Check the function, or widen the bounds."
            )
        own.notes += measure.summary.notes(measure.metric.statistic)
        found.append(own)
    return found


def is_resampled(metric: Definition, request: Request) -> bool:
    if request.interval is None or metric.shape is Shape.NONE:
        return False
    return isinstance(request.interval, Bootstrap) or metric.shape in RESAMPLED_SHAPES


def analytic(measure: Measure, request: Request, source: Replicates | None = None) -> Estimates:
    """The closed form of a measure, or of each of a batch of its replicates."""
    metric, value = measure.metric, measure.value(source)
    spread = None if request.interval is None else measure.spread(source)
    if spread is None:
        found = Estimates.bare(value)
        found.note(request.interval is not None, "no valid interval exists for a maximum")
    else:
        found = (wald if request.interval == "wald" else closed_form)(
            metric, value, spread, request.level
        )
    return _explained(found, metric)


def _explained(found: Estimates, metric: Definition) -> Estimates:
    found.note(np.isnan(found.value), f"undefined: {metric.undefined}")
    return found


def sampler_for(measures: list[Measure], options: Bootstrap, strata: Array | None) -> Sampler:
    require_room(
        measures,
        options.replicates,
        "replicates",
        'Use fewer replicates, groups or metrics in a call, or interval="analytic".',
    )
    design = measures[0].summary.design
    poisson = takes_poisson(options.scheme, design, strata is not None)
    return Sampler(design, options.replicates, options.seed, poisson, strata)


def _bootstrap(measures: list[Measure], request: Request, strata: Array | None) -> list[Estimates]:
    asked = request.interval if isinstance(request.interval, Bootstrap) else None
    options = asked or request.default
    sampler = sampler_for(measures, options, strata)
    drawn = replicate_values(measures, sampler, options.method == "studentized")
    found = []
    for measure, (values, errors) in zip(measures, drawn, strict=True):
        method = options.method if asked else RESAMPLED_SHAPES[measure.metric.shape]
        sample = _replicated(measure, values, errors, sampler, request.level)
        own = bootstrap_interval(sample, method, sampler, request.level)
        if request.interval == "wald":
            lower, upper = (
                own.value + formulas.SIDES * formulas.normal_quantile(request.level) * own.std_error
            )
            own = replace(own, lower=lower, upper=upper)
            own.method[:] = "wald, bootstrap standard error"
        found.append(_explained(own, measure.metric))
    return found


def _replicated(
    measure: Measure, values: Array, errors: Array | None, sampler: Sampler, level: float
) -> Replicated:
    value, spread = measure.value(), cache(measure.spread)

    def skew() -> Array | None:
        if (known := spread()) is None:
            return None if measure.metric.statistic.smooth else np.zeros(value.shape)
        if known.skew is not None and sampler.strata is None:
            return known.skew
        labels = range(len(measure.labels))
        return np.concatenate(
            [skew_of(measure.influence(label), sampler) for label in labels], axis=1
        )

    def closed() -> Estimates | None:
        known = spread()
        return known and closed_form(measure.metric, value, known, level)

    return Replicated(value, values, errors, measure.metric.bounds, skew, cache(closed))


def skew_of(influence: Array | None, sampler: Sampler) -> Array:
    """The skew of influence values, each taken about the mean of its stratum."""
    assert influence is not None
    design, (order, offsets) = sampler.design, sampler.segments
    if order is not None:
        stratum = np.empty(len(order), np.int64)
        stratum[order] = segment_of_each(offsets)
        count = design.unit_count
        totals = np.bincount(stratum, influence if count is None else influence * count)
        influence = influence - (totals / np.bincount(stratum, count))[stratum]
    return np.asarray(spread_of(influence, design).skew)
