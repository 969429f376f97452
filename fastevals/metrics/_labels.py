"""Metrics of several labels or outputs a row."""

from dataclasses import replace

from fastevals._errors import InputError
from fastevals._estimates import Method
from fastevals.binding import inputs
from fastevals.metrics._classes import OVERALL
from fastevals.metrics._metric import Definition
from fastevals.summaries.base import Statistic
from fastevals.summaries.counts.class_statistics import PerClass, Pooled
from fastevals.summaries.item_scores import AllLabelsRight
from fastevals.summaries.label_averages import OfAllLabels, OverLabels
from fastevals.summaries.label_totals import OverLabelCounts

_OF_ONE_LABEL = (inputs.CLASSES, inputs.SCORES, inputs.PROBABILITIES, inputs.NUMBERS)
# The interval of an average, where it is not the delta method's.
_METHOD_OF_AVERAGE = {
    Method.NONE: Method.NONE,
    Method.DEBIASED: Method.NONE,
    Method.WOODRUFF: Method.PERCENTILE,
}


def has_average(metric: Definition, average: str) -> bool:
    reads = metric.statistic.reads
    if reads not in _OF_ONE_LABEL or metric.average_of or metric.of_all_labels:
        return False
    return metric.name != "hamming_loss" and (reads != inputs.NUMBERS or average == "macro")


def name_of_average(name: str, average: str) -> str:
    stem, bracket, arguments = name.partition("(")
    return f"{stem}_{average}{bracket}{arguments}"


def over_labels(metric: Definition, average: str) -> Definition:
    """A metric of one label or output, averaged over several."""
    if not has_average(metric, average):
        raise InputError(f"{metric.name!r} has no {average} average. Ask for it by its own name.")
    inner, method = metric.statistic, _METHOD_OF_AVERAGE.get(metric.method, Method.DELTA)
    statistic: Statistic = OverLabels(inner, average == "weighted", reads=inner.reads)
    if average == "micro":
        statistic = OfAllLabels(inner, reads=inner.reads)
    if isinstance(inner, PerClass | Pooled):
        statistic = OverLabelCounts(inner.formula, average, reads=inner.reads)
    if metric.method is Method.HALL and average != "weighted" and metric.scale is None:
        method = Method.HALL
    name = name_of_average(metric.name, average)
    return Definition(
        name,
        metric.about,
        statistic,
        direction=metric.direction,
        bounds=metric.bounds,
        method=method,
        undefined=metric.undefined,
        grows_with_rows=metric.grows_with_rows,
        spelling=metric.spelling and name_of_average(metric.spelling, average),
        of_all_labels=True,
        rises_with_noise=metric.rises_with_noise,
    )


_ACCURACY, _ERROR_RATE, *_ = OVERALL
_OF_ALL_LABELS = replace(over_labels(_ERROR_RATE, "micro"), name="hamming_loss")
METRICS = [
    replace(
        _ACCURACY,
        name="subset_accuracy",
        about="The share of rows that have every label right",
        statistic=replace(_ACCURACY.statistic, reduce=AllLabelsRight()),
        of_all_labels=True,
    ),
    replace(
        _ERROR_RATE,
        name="hamming_loss",
        about="The share of labels that are wrong, over all the rows",
        special_cases=((inputs.SEVERAL_LABELS, _OF_ALL_LABELS),),
    ),
]
