"""Giving each measure the interval that was asked for."""

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import BOOTSTRAP_METHODS, Estimates, Method, Remark
from fastevals._types import Array
from fastevals.design.batches import require_room
from fastevals.inference.closed_form import closed_form, wald
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.plan import Wanted
from fastevals.metrics._metric import Definition
from fastevals.summaries.base import ReplicateBatch, Statistic


def estimate(measures: list[Measure], request: Request) -> list[Estimates]:
    to_resample = [measure for measure in measures if is_resampled(measure.metric, request)]
    if to_resample:
        from fastevals.inference.bootstrap import bootstrapped

        of_replicates = bootstrapped(to_resample, request)
    results = []
    for measure in measures:
        if is_resampled(measure.metric, request):
            estimates = next(of_replicates)
        else:
            estimates = analytic(measure, request)
        _require_within_bounds(estimates.value, measure.metric)
        estimates.note_all(measure.summary.notes(measure.metric.statistic))
        estimates.note_all(measure.summary.flagged)
        if (bound := measure.error_bound()) is not None:
            estimates.widen(bound, measure.metric.bounds, Remark.BINS_MOVE_VALUE)
        results.append(estimates)
    return results


def require_room_to_resample(wanted: list[Wanted], groups: int, request: Request) -> None:
    """Before the summaries are made. Once they are, a metric of each class counts for more."""
    if metrics := sum(is_resampled(one.metric, request) for one in wanted):
        require_room(groups * metrics, request.bootstrap.replicates)


def is_resampled(metric: Definition, request: Request) -> bool:
    if request.interval is None or metric.method is Method.NONE:
        return False
    return request.bootstrap_method is not None or metric.method in BOOTSTRAP_METHODS


def is_resampled_in_pairs(metric: Definition, request: Request) -> bool:
    by_default = metric.is_order_statistic and request.interval is not None
    return by_default or is_resampled(metric, request)


def _require_within_bounds(value: Array, metric: Definition) -> None:
    low, high = metric.bounds
    if np.count_nonzero(outside := (value < low) | (value > high)):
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
    elif influence.is_of_quantile:
        from fastevals.inference.woodruff import woodruff

        estimates = woodruff(value, influence, request)
    else:
        build = wald if request.interval == "wald" else closed_form
        estimates = build(measure.metric, value, influence, request.level)
    estimates.note(Remark.UNDEFINED, np.isnan(value))
    return estimates
