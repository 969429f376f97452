"""Metrics of predicted classes: formulas over tp, fp, fn and tn."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fastevals._estimates import Method, Remark
from fastevals._types import Array
from fastevals.binding.inputs import CLASSES, SEVERAL_LABELS
from fastevals.metrics._metric import Correlation, Definition, Proportion, Scale, Score
from fastevals.summaries.base import Step
from fastevals.summaries.counts.cells import Table
from fastevals.summaries.counts.class_statistics import PerClass, Pooled, average_terms
from fastevals.summaries.item_scores import overlap_of_labels
from fastevals.summaries.moments.means import mean_of_items

AVERAGES = ("macro", "weighted", "micro")
NO_CLASS = "this class neither occurs nor is predicted"
_NO_POSITIVES = "no row is of this class"
_NO_NEGATIVES = "every row is of this class"


def _proportion(name: str, hit: str, miss: str, undefined: str) -> Definition:
    """The share of one entry of a class's table, such as "TP", in the sum of that and another."""
    hits, misses = map(["TP", "FP", "FN", "TN"].index, (hit, miss))
    statistic = PerClass(lambda *t: t[hits] / (t[hits] + t[misses]), lambda *t: t[hits] + t[misses])
    metric = Proportion(name, f"{hit} / ({hit} + {miss})", statistic, undefined=undefined)
    return metric if hit in ("TP", "TN") else replace(metric, direction="lower")


_PRECISION = _proportion("precision", "TP", "FP", "this class is never predicted")
_RECALL = _proportion("recall", "TP", "FN", _NO_POSITIVES)
_FNR = _proportion("fnr", "FN", "TP", _NO_POSITIVES)
_F1 = Proportion(
    "f1",
    "2 TP / (2 TP + FP + FN)",
    PerClass(
        lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn), lambda tp, fp, fn, tn: tp + fp + fn
    ),
    undefined=NO_CLASS,
    # TP / (TP + FP + FN) is a proportion, j.
    scale=Scale(lambda f1: f1 / (2 - f1), lambda j: 2 * j / (1 + j), lambda f1: 2 / (2 - f1) ** 2),
)
_JACCARD = Proportion(
    "jaccard",
    "TP / (TP + FP + FN). Of several labels, its mean over the rows",
    PerClass(lambda tp, fp, fn, tn: tp / (tp + (fp + fn)), lambda tp, fp, fn, tn: tp + (fp + fn)),
    undefined=NO_CLASS,
)
_OVERLAP = mean_of_items(CLASSES, Step("overlap", overlap_of_labels), is_share=True)
_JACCARD_OF_ROWS = replace(_JACCARD, statistic=_OVERLAP, method=Method.HALL, of_all_labels=True)
_ACCURACY_WHEN_POOLED = (_PRECISION, _RECALL, _F1, _FNR)  # or its complement

PER_CLASS = [
    _PRECISION,
    _RECALL,
    _F1,
    _proportion("specificity", "TN", "FP", _NO_NEGATIVES),
    _proportion("npv", "TN", "FN", "this class is always predicted"),
    _proportion("fpr", "FP", "TN", _NO_NEGATIVES),
    _FNR,
    replace(_JACCARD, special_cases=((SEVERAL_LABELS, _JACCARD_OF_ROWS),)),
    Correlation(
        "youden",
        "recall + specificity − 1",
        PerClass(lambda tp, fp, fn, tn: tp / (tp + fn) - fp / (fp + tn)),
        undefined="it needs rows both of this class and of another",
        source="Youden (1950)",
    ),
]


def _present(t: Table) -> Array:
    return np.asarray((t.tp + t.fn).real > 0)


_OfPresent = partial(Pooled, caveat=(Remark.ABSENT_CLASSES, lambda t: ~_present(t) & t.is_real))


def _agreement(t: Table) -> Array:
    """Summed over classes, n² times the agreement beyond chance, in a form that cannot cancel."""
    return np.asarray(t.tp * t.tn - t.fp * t.fn)


ACCURACY = Proportion(
    "accuracy",
    "The share of rows predicted right",
    Pooled(lambda t: [t.tp, t.tp + t.fn], of_rows=True),
    right_or_wrong=True,
)
ERROR_RATE = Proportion(
    "error_rate",
    "The share of rows predicted wrong",
    Pooled(lambda t: [t.fn, t.tp + t.fn], of_rows=True),
    direction="lower",
    right_or_wrong=True,
)

METRICS = [
    ACCURACY,
    ERROR_RATE,
    Score(
        "balanced_accuracy",
        "The mean recall of the classes present in the targets",
        _OfPresent(lambda t: [np.where(_present(t), t.tp / (t.tp + t.fn), 0), _present(t)]),
    ),
    Score(
        "harmonic_class_accuracy",
        "The harmonic mean of those recalls",
        _OfPresent(lambda t: [_present(t), np.where(_present(t), (t.tp + t.fn) / t.tp, 0)]),
    ),
    Correlation(
        "mcc",
        "The correlation of true and predicted classes",
        Pooled(
            lambda t: [_agreement(t), (t.tp + t.fn) * (t.fp + t.tn), (t.tp + t.fp) * (t.fn + t.tn)],
            lambda agreement, true, predicted: agreement / np.sqrt(true * predicted),
        ),
        undefined="the targets or the predictions are all one class",
        source="Matthews (1975); Gorodkin (2004)",
    ),
    Correlation(
        "kappa",
        "(accuracy − chance) / (1 − chance), with chance from the margins",
        Pooled(lambda t: [_agreement(t), (t.tp + t.fn) * (t.fn + t.tn)]),
        undefined="the targets and the predictions are all one class",
        source="Cohen (1960)",
    ),
    Proportion(
        "flagged",
        "The share of rows called positive",
        PerClass(lambda tp, fp, fn, tn: (tp + fp) / (tp + fp + fn + tn), lambda *t: np.sum(t, 0)),
        direction="lower",
    ),
    *PER_CLASS,
]

_CLASS_WEIGHTS: dict[str, Callable[[Table], Array]] = {
    "macro": lambda t: (((t.tp + t.fp + t.fn).real > 0) | t.declared) & t.is_real,
    "weighted": lambda t: t.tp + t.fn,
}


def averaged(metric: Definition, average: str) -> Definition:
    """A per-class metric's average over the classes."""
    assert isinstance(metric.statistic, PerClass)
    formula, method = metric.statistic.formula, Method.DELTA
    if average == "micro":
        of_rows = metric in _ACCURACY_WHEN_POOLED
        statistic = Pooled(
            lambda t: [entry * t.is_real for entry in (t.tp, t.fp, t.fn, t.tn)], formula, of_rows
        )
        method = Method.WILSON if of_rows else method
    else:
        weights = _CLASS_WEIGHTS[average]

        def zeroed(t: Table) -> Array:
            return np.asarray(np.isnan(formula(*t[:4])) & (weights(t) > 0))

        statistic = Pooled(
            lambda t: average_terms(formula(*t[:4]), weights(t)),
            caveat=(Remark.ZEROED_CLASSES, zeroed),
            averages_classes=True,
        )
    return replace(
        metric,
        name=f"{metric.name}_{average}",
        statistic=statistic,
        method=method,
        scale=None,
        undefined="there is only one class",
        special_cases=(),
        average_of=(metric, average),
    )
