"""Metrics of predicted classes: formulas over tp, fp, fn and tn."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastevals._estimates import Method, Remark
from fastevals._types import Array
from fastevals.binding.inputs import CLASSES, SEVERAL_LABELS
from fastevals.metrics._metric import SHARE, SIGNED, Definition, Direction, Scale
from fastevals.summaries.class_averages import AverageTerms, average_terms
from fastevals.summaries.counts.cells import Table
from fastevals.summaries.counts.class_statistics import Formula, PerClass, Pooled
from fastevals.summaries.item_scores import OverlapOfLabels
from fastevals.summaries.moments.means import mean_of_items

AVERAGES = ("macro", "weighted", "micro")
_NO_POSITIVES = "no row is of this class"
_NO_NEGATIVES = "every row is of this class"


def _proportion(
    name: str,
    about: str,
    hits: Formula,
    misses: Formula,
    undefined: str,
    direction: Direction = "higher",
) -> Definition:
    def trials(*table: Array) -> Array:
        return np.add(hits(*table), misses(*table))

    statistic = PerClass(lambda *table: hits(*table) / trials(*table), trials)
    return Definition(
        name,
        about,
        statistic,
        direction=direction,
        bounds=SHARE,
        method=Method.WILSON,
        undefined=undefined,
    )


def _tp(tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
    return tp


def _fp(tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
    return fp


def _fn(tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
    return fn


def _tn(tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
    return tn


_PRECISION = _proportion("precision", "TP / (TP + FP)", _tp, _fp, "this class is never predicted")
_RECALL = _proportion("recall", "TP / (TP + FN)", _tp, _fn, _NO_POSITIVES)
_FNR = _proportion("fnr", "FN / (FN + TP)", _fn, _tp, _NO_POSITIVES, "lower")
_F1 = Definition(
    "f1",
    "2 TP / (2 TP + FP + FN)",
    PerClass(
        lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn), lambda tp, fp, fn, tn: tp + fp + fn
    ),
    direction="higher",
    bounds=SHARE,
    method=Method.WILSON,
    undefined="this class neither occurs nor is predicted",
    # TP / (TP + FP + FN) is a proportion.
    scale=Scale(lambda f1: f1 / (2 - f1), lambda jaccard: 2 * jaccard / (1 + jaccard)),
)
_JACCARD = _proportion(
    "jaccard",
    "TP / (TP + FP + FN). Of several labels, its mean over the rows",
    _tp,
    lambda tp, fp, fn, tn: fp + fn,
    "this class neither occurs nor is predicted",
)
_JACCARD_OF_ROWS = replace(
    _JACCARD,
    statistic=mean_of_items(CLASSES, OverlapOfLabels(), is_share=True),
    method=Method.HALL,
    of_all_labels=True,
)
_ACCURACY_WHEN_POOLED = (_PRECISION, _RECALL, _F1, _FNR)  # or its complement

PER_CLASS = [
    _PRECISION,
    _RECALL,
    _F1,
    _proportion("specificity", "TN / (TN + FP)", _tn, _fp, _NO_NEGATIVES),
    _proportion("npv", "TN / (TN + FN)", _tn, _fn, "this class is always predicted"),
    _proportion("fpr", "FP / (FP + TN)", _fp, _tn, _NO_NEGATIVES, "lower"),
    _FNR,
    replace(_JACCARD, special_cases=((SEVERAL_LABELS, _JACCARD_OF_ROWS),)),
    Definition(
        "youden",
        "recall + specificity − 1",
        PerClass(lambda tp, fp, fn, tn: tp / (tp + fn) - fp / (fp + tn)),
        direction="higher",
        bounds=SIGNED,
        method=Method.DELTA,
        undefined="it needs rows both of this class and of another",
        source="Youden (1950)",
    ),
]


def _present(t: Table) -> Array:
    return np.asarray((t.tp + t.fn).real > 0)


_ABSENT = (Remark.ABSENT_CLASSES, lambda t: ~_present(t) & t.is_real)


def _agreement(t: Table) -> Array:
    """Summed over classes, n² times the agreement beyond chance, in a form that cannot cancel."""
    return np.asarray(t.tp * t.tn - t.fp * t.fn)


ACCURACY = Pooled(lambda t: [t.tp, t.tp + t.fn], of_rows=True)

OVERALL = [
    Definition(
        "accuracy",
        "The share of rows predicted right",
        ACCURACY,
        right_or_wrong=True,
        direction="higher",
        bounds=SHARE,
        method=Method.WILSON,
    ),
    Definition(
        "error_rate",
        "The share of rows predicted wrong",
        Pooled(lambda t: [t.fn, t.tp + t.fn], of_rows=True),
        right_or_wrong=True,
        direction="lower",
        bounds=SHARE,
        method=Method.WILSON,
    ),
    Definition(
        "balanced_accuracy",
        "The mean recall of the classes present in the targets",
        Pooled(
            lambda t: [np.where(_present(t), t.tp / (t.tp + t.fn), 0), _present(t)], caveat=_ABSENT
        ),
        direction="higher",
        bounds=SHARE,
        method=Method.DELTA,
    ),
    Definition(
        "harmonic_class_accuracy",
        "The harmonic mean of those recalls",
        Pooled(
            lambda t: [_present(t), np.where(_present(t), (t.tp + t.fn) / t.tp, 0)], caveat=_ABSENT
        ),
        direction="higher",
        bounds=SHARE,
        method=Method.DELTA,
    ),
    Definition(
        "mcc",
        "The correlation of true and predicted classes",
        Pooled(
            lambda t: [_agreement(t), (t.tp + t.fn) * (t.fp + t.tn), (t.tp + t.fp) * (t.fn + t.tn)],
            lambda agreement, true, predicted: agreement / np.sqrt(true * predicted),
        ),
        direction="higher",
        bounds=SIGNED,
        method=Method.DELTA,
        undefined="the targets or the predictions are all one class",
        source="Matthews (1975); Gorodkin (2004)",
    ),
    Definition(
        "kappa",
        "(accuracy − chance) / (1 − chance), with chance from the margins",
        Pooled(lambda t: [_agreement(t), (t.tp + t.fn) * (t.fn + t.tn)]),
        direction="higher",
        bounds=SIGNED,
        method=Method.DELTA,
        undefined="the targets and the predictions are all one class",
        source="Cohen (1960)",
    ),
]
METRICS = [*OVERALL, *PER_CLASS]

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

        def terms(t: Table) -> AverageTerms:
            values = formula(*t[:4])
            return average_terms(values, weights(t), np.isnan(values))

        def zeroed(t: Table) -> Array:
            return np.asarray(np.isnan(formula(*t[:4])) & (weights(t) > 0))

        statistic = Pooled(terms, caveat=(Remark.ZEROED_CLASSES, zeroed), averages_classes=True)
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
