"""Giving each measure the interval that was asked for."""

from functools import cache

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import BOOTSTRAP_METHODS, Estimates, Method, Remark
from fastevals._types import Array
from fastevals.design.influence import by_group
from fastevals.inference.bootstrap import BootstrapSample, bootstrap_interval, to_wald
from fastevals.inference.closed_form import closed_form, wald
from fastevals.inference.contrast import Uncertain
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.replicates import Resampled, resampled
from fastevals.inference.woodruff import woodruff
from fastevals.metrics._metric import Definition
from fastevals.summaries.base import ReplicateBatch, Statistic
from fastevals.summaries.one_vs_rest import EachClass
from fastevals.summaries.quantiles import QuantileInfluence


def estimate(measures: list[Measure], request: Request) -> list[Estimates]:
    to_resample = [measure for measure in measures if is_resampled(measure.metric, request)]
    studentized = request.bootstrap_method is Method.STUDENTIZED
    replicates = iter(resampled(to_resample, request, studentized) if to_resample else ())
    results = []
    for measure in measures:
        if is_resampled(measure.metric, request):
            estimates = _bootstrapped(measure, next(replicates), request)
        else:
            estimates = analytic(measure, request)
        _require_within_bounds(estimates.value, measure.metric)
        estimates.note_all(measure.summary.notes(measure.metric.statistic))
        estimates.note_all(measure.summary.flagged)
        if (bound := measure.error_bound()) is not None:
            estimates.widen(bound, measure.metric.bounds, Remark.BINS_MOVE_VALUE)
        results.append(estimates)
    return results


def uncertain(measure: Measure, estimates: Estimates, level: float) -> Uncertain:
    """The estimates as one side of a contrast with those of other units."""
    design = measure.design
    degrees = design.dependence.degrees(by_group(design.units.per_group))
    return Uncertain.of_interval(estimates, np.minimum(degrees, estimates.degrees), level)


def undefined_labels(measure: Measure, estimates: Estimates) -> Array:
    """How many of those in an average have no value, as a rare one may not in a few rows.

    An average over other labels is another quantity, so a test of the two would show only that.
    """
    remarks = [Remark.ZEROED_LABELS, Remark.LEFT_OUT_LABELS]
    if isinstance(measure.metric.statistic, EachClass):
        remarks.append(Remark.ABSENT_CLASSES)
    amounts = (estimates.notes.get(remark, 0) for remark in remarks)
    return np.asarray(sum(amounts, np.zeros(estimates.value.shape)))


def is_resampled(metric: Definition, request: Request) -> bool:
    if request.interval is None or metric.method is Method.NONE:
        return False
    return request.bootstrap_method is not None or metric.method in BOOTSTRAP_METHODS


def is_resampled_in_pairs(metric: Definition, request: Request) -> bool:
    by_default = metric.is_order_statistic and request.interval is not None
    return by_default or is_resampled(metric, request)


def _require_within_bounds(value: Array, metric: Definition) -> None:
    low, high = metric.bounds
    if (outside := (value < low) | (value > high)).any():
        raise InputError(
            f"{metric.name!r} came to {value[outside][0]:.6g}, outside its bounds "
            f"({low:g}, {high:g}). Check the function, or widen the bounds."
        )


def analytic(
    measure: Measure, request: Request, batch: ReplicateBatch[Statistic] | None = None
) -> Estimates:
    """The closed form of a measure, or of each of a batch of its replicates."""
    value = measure.value(batch)
    influence = None if request.interval is None else measure.influence(batch)
    if influence is None:
        estimates = Estimates.without_interval(value)
        estimates.note(Remark.NO_VALID_INTERVAL, request.interval is not None)
    elif isinstance(influence, QuantileInfluence):
        estimates = woodruff(value, influence, request)
    else:
        build = wald if request.interval == "wald" else closed_form
        estimates = build(measure.metric, value, influence, request.level)
    estimates.note(Remark.UNDEFINED, np.isnan(value))
    return estimates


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
    estimates.note(Remark.UNDEFINED, np.isnan(value))
    return estimates
