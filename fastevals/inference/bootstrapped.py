"""The estimates of the measures that are resampled."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from fastevals._estimates import Estimates, Method, Remark
from fastevals.inference.bootstrap import BootstrapSample, bootstrap_interval, to_wald
from fastevals.inference.closed_form import closed_form
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.replicates import Resampled, resampled


def bootstrapped(measures: list[Measure], request: Request) -> Iterator[Estimates]:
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
    estimates.note(Remark.UNDEFINED, np.isnan(value))
    return estimates
