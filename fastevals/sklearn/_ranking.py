"""Metrics of the order of scores: areas, their curves, and the gains of ranked lists."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastevals._errors import InputError, require_between, require_whole, warn
from fastevals._types import Array
from fastevals.kernels.classes.probabilities import scan_rows
from fastevals.kernels.coding.keys import Extent
from fastevals.sklearn._arguments import (
    Argument,
    UnsupportedError,
    Weights,
    arguments,
    average_of,
    classes_in,
    column_codes,
    indicators,
    is_class,
    positives,
    quietly,
    require_option,
    warn_undefined,
)
from fastevals.sklearn._engine import (
    AVERAGE_PRECISION,
    ROC_AUC,
    Curve,
    Rows,
    Statistic,
    areas,
    curve,
    discounted_gains,
    mean_placements,
    partial_auc,
)

_AVERAGES_OF_CLASSES = (None, "micro", "macro", "weighted")
_AVERAGES = (*_AVERAGES_OF_CLASSES, "samples")


def _roc_areas(statistic: Statistic, rows: Rows, extent: Extent) -> Array:
    if np.isnan(values := areas(statistic, rows, extent)).any():
        warn_undefined("Only one class is present in y_true, so its ROC AUC is undefined.")
    return values


def _average_precisions(rows: Rows, extent: Extent) -> Array:
    if np.isnan(values := areas(AVERAGE_PRECISION, rows, extent)).any():
        warn("No positive class found in y_true, so its average precision is set to 0.")
        return np.nan_to_num(values)
    return values


def _averaged(
    areas_of: Callable[[Rows, Extent], Array],
    marks: Array,
    scores: Argument,
    weights: Weights,
    average: str | None,
) -> Any:
    """`marks` are 1 for a positive and 0 for a negative, and are shaped as the `scores` are."""
    scores.require_present()
    if scores.width == 1:
        average = "macro"
    if average == "samples":  # each row is a group
        marks, matrix = weights.nonzero(marks), weights.nonzero(scores.matrix)
        rows = Rows(marks.ravel(), matrix.ravel(), np.arange(len(marks) + 1) * scores.width)
        row_weights = None if weights.of_rows is None else weights.nonzero(weights.of_rows)
        return average_of(areas_of(rows, scores.extent), row_weights)
    rows = weights.by_column(marks, scores.matrix)
    if average == "micro":  # the columns are one group
        rows = rows._replace(offsets=rows.offsets[[0, -1]])
    values = areas_of(rows, scores.extent)
    if average == "weighted":
        positive_weight = rows.truth if rows.weight is None else rows.truth * rows.weight
        supports = positive_weight.reshape(scores.width, -1).sum(axis=1)
        return average_of(values, supports, where=supports > 0) if supports.any() else 0.0
    return values if average is None else average_of(values)


def _one_against_one(codes: Array, scores: Argument, weighted: bool) -> float:
    """Hand and Till (2001). One sort of a class's column gives its AUC against every class."""
    sizes = np.bincount(codes, minlength=scores.width)
    present = np.flatnonzero(sizes)

    def against_each(code: int) -> Array:
        column = np.ascontiguousarray(scores.matrix[:, code])
        return mean_placements((codes == code).view(np.uint8), column, codes, sizes)[present]

    pair_areas = np.array([against_each(code) for code in present.tolist()])
    pair_sizes = np.add.outer(sizes[present], sizes[present]) if weighted else None
    return average_of(pair_areas, pair_sizes, where=~np.eye(len(present), dtype=bool))


def _one_hot(codes: Array, classes: int) -> Array:
    """Rows by classes, with each class's column in one piece."""
    return np.asarray((codes == np.arange(classes, dtype=codes.dtype)[:, None]).view(np.uint8).T)


def _label_matrix(truth: Argument, scores: Argument) -> Array:
    scores.require_width(truth.width, "one for each label of y_true")
    return indicators(truth)


@quietly
def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    sample_weight: Any = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: Any = None,
) -> Any:
    """The area under the ROC curve, standardised up to `max_fpr`. The greater label is positive.

    Three or more classes take a column of probabilities each, and `multi_class` "ovr" or "ovo".

    >>> roc_auc_score([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.75
    """
    require_option("average", average, _AVERAGES)
    require_option("multi_class", multi_class, ("raise", "ovr", "ovo"))
    truth, scores = arguments(y_true=y_true, y_score=y_score)
    weights, whole_curve = Weights(sample_weight, truth.rows), max_fpr in (None, 1)
    roc_areas = partial(_roc_areas, ROC_AUC if whole_curve else partial_auc(max_fpr or 0))
    if truth.width > 1:
        return _averaged(roc_areas, _label_matrix(truth, scores), scores, weights, average)
    classes = classes_in(truth)
    if len(classes) <= 2 and scores.width <= 2:
        scores.require_width(1, "the scores of the greater class, such as [:, 1]")
        return _averaged(roc_areas, is_class(truth, classes[-1]), scores, weights, average)
    if multi_class == "raise" or not whole_curve:
        raise InputError(
            "With over two classes, multi_class must be 'ovr' or 'ovo', and no max_fpr."
        )
    codes = column_codes(truth, labels, scores)
    scores.require_finite()
    _, row_totals = scan_rows(np.ascontiguousarray(scores.matrix))
    if not np.allclose(1, row_totals):
        raise InputError("y_score must hold probabilities, whose rows sum to 1. Use predict_proba.")
    if multi_class == "ovr":
        require_option("average", average, _AVERAGES_OF_CLASSES)
        return _averaged(roc_areas, _one_hot(codes, scores.width), scores, weights, average)
    if average is None:
        raise UnsupportedError("multi_class='ovo' needs an average. Use 'macro' or 'weighted'.")
    require_option("average", average, ("macro", "weighted"))
    if sample_weight is not None:
        raise InputError("multi_class='ovo' takes no sample_weight. Use 'ovr'.")
    return _one_against_one(codes, scores, average == "weighted")


@quietly
def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: Any = None,
) -> Any:
    """The mean over positives of the precision at their score.

    >>> average_precision_score([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.833...
    """
    require_option("average", average, _AVERAGES)
    truth, scores = arguments(y_true=y_true, y_score=y_score)
    if truth.width == 1 and len(classes_in(truth)) <= 2:
        scores.require_width(1, "the scores of the positive class, such as [:, 1]")
        marks = positives(truth, pos_label)
    elif pos_label != 1:
        raise InputError("pos_label applies to two classes only. Leave it out.")
    elif truth.width == 1:
        marks = _one_hot(column_codes(truth, None, scores), scores.width)
    else:
        marks = _label_matrix(truth, scores)
    return _averaged(
        _average_precisions, marks, scores, Weights(sample_weight, truth.rows), average
    )


def _curve(y_true: Any, y_score: Any, pos_label: Any, weight: Any, origin_threshold: bool) -> Curve:
    truth, scores = arguments(y_true=y_true, y_score=y_score)
    scores.require_width(1, "the scores of the positive class, such as [:, 1]")
    is_positive, weights = positives(truth, pos_label), Weights(weight, truth.rows)
    scores.require_present()
    return curve(weights.by_column(is_positive, scores.numbers), scores.extent, origin_threshold)


def _with_ends(inner_kept: Array, points: int) -> Array:
    """The places of the origin, the first and last threshold, and the points kept between them."""
    kept = np.ones(points, bool)
    kept[2:-1] = inner_kept
    return np.flatnonzero(kept)


@quietly
def roc_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = True,
) -> tuple[Array, Array, Array]:
    """False and true positive rates, and their thresholds from +inf down.

    `drop_intermediate` leaves out points that lie midway between their neighbours.

    >>> [side.tolist() for side in roc_curve([0, 1, 1], [0.2, 0.2, 0.9])]
    [[0.0, 0.0, 1.0], [0.0, 0.5, 1.0], [inf, 0.9, 0.2]]
    """
    tp, fp, thresholds = _curve(y_true, y_score, pos_label, sample_weight, origin_threshold=True)
    if drop_intermediate:
        rises, runs = np.diff(tp[1:]), np.diff(fp[1:])
        kept = _with_ends((rises[1:] != rises[:-1]) | (runs[1:] != runs[:-1]), len(tp))
        tp, fp, thresholds = tp[kept], fp[kept], thresholds[kept]
    if not (tp[-1] and fp[-1]):
        lacking = "negative" if tp[-1] else "positive"
        warn_undefined(f"No {lacking} samples in y_true, so their rate is undefined.")
    return fp / fp[-1], tp / tp[-1], thresholds


@quietly
def precision_recall_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
) -> tuple[Array, Array, Array]:
    """Precision and recall at rising thresholds, then the point (1, 0), and those thresholds.

    `drop_intermediate` leaves out points whose neighbours both have the same recall.

    >>> [side.tolist() for side in precision_recall_curve([0, 1], [0.2, 0.9])]
    [[0.5, 1.0, 1.0], [1.0, 1.0, 0.0], [0.2, 0.9]]
    """
    tp, fp, thresholds = _curve(y_true, y_score, pos_label, sample_weight, origin_threshold=False)
    if drop_intermediate:
        before, after = tp[1:-2], tp[3:]
        kept = _with_ends(before != after, len(tp))
        tp, fp, thresholds = tp[kept], fp[kept], thresholds[kept[1:] - 1]
    if not tp[-1]:
        warn("No positive class found in y_true, so recall is set to 1 at every threshold.")
    recall = tp / tp[-1] if tp[-1] else np.ones(len(tp))
    precision = np.divide(tp, np.add(tp, fp, out=fp), out=fp)  # in place, as curves are long
    precision[0], recall[0] = 1, 0
    return precision[::-1], recall[::-1], thresholds[::-1]


def _lists(y_true: Any, y_score: Any, k: int | None) -> tuple[Argument, Argument]:
    if k is not None:
        require_whole("k", k, 1)
    grades, scores = arguments(y_true=y_true, y_score=y_score)
    scores.require_width(grades.width, "one for each document of y_true")
    if grades.width < 2:
        raise InputError("y_true needs a row for each query, with two or more documents in it.")
    grades.require_finite()
    scores.require_finite()
    return grades, scores


@quietly
def dcg_score(
    y_true: Any,
    y_score: Any,
    *,
    k: int | None = None,
    log_base: float = 2,
    sample_weight: Any = None,
    ignore_ties: bool = False,
) -> float:
    """The mean over queries of the sum of grade / log(rank + 1). Ties are always averaged.

    >>> dcg_score([[0, 3, 0]], [[0.9, 0.1, 0.5]])
    1.5
    """
    grades, scores = _lists(y_true, y_score, k)
    gains, _ = discounted_gains(grades.matrix, scores.matrix, k)
    if grades.extent.low < 0:
        gains -= discounted_gains(-grades.matrix, scores.matrix, k)[0]
    weights = Weights(sample_weight, grades.rows)
    in_base = math.log2(require_between("log_base", log_base, 0, math.inf))
    return weights.mean(gains) * in_base


@quietly
def ndcg_score(
    y_true: Any,
    y_score: Any,
    *,
    k: int | None = None,
    sample_weight: Any = None,
    ignore_ties: bool = False,
) -> float:
    """The mean over queries of the discounted gain, over that of the best order.

    >>> ndcg_score([[0, 3, 0]], [[0.9, 0.1, 0.5]])
    0.5
    """
    grades, scores = _lists(y_true, y_score, k)
    grades.require_at_least(0, "negative grades", "Give 0 to a document that is not relevant.")
    gains, ideal = discounted_gains(grades.matrix, scores.matrix, k)
    return Weights(sample_weight, grades.rows).mean(np.nan_to_num(gains / ideal()))
