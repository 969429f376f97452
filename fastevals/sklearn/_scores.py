"""Metrics of scores: areas and their curves, gains of ranked lists, and losses of probabilities."""

import math
from typing import Any, TypedDict, Unpack, overload

import numpy as np

from fastevals._errors import InputError, require_between, require_whole, warn
from fastevals._types import Array
from fastevals.binding.classes import declared_labels
from fastevals.kernels.classes.probabilities import compare_rows, judge_rows, scan_rows
from fastevals.kernels.coding.keys import Extent
from fastevals.kernels.ranking.lists import NO_CUT_OFF, Gain, find_relevant, place_relevant
from fastevals.metrics import _parametric
from fastevals.metrics._catalogue import NAMED
from fastevals.sklearn._arguments import (
    Argument,
    Rows,
    UnsupportedError,
    Weights,
    arguments,
    average_of,
    classes_in,
    column_codes,
    implies_positive,
    indicators,
    is_class,
    positives,
    quietly,
    require_option,
    warn_undefined,
)
from fastevals.summaries.rankings.summary import Ranking, ranking_of
from fastevals.summaries.rankings.thresholds import scores_at

_AVERAGE_PRECISION = NAMED["average_precision"].statistic
_AVERAGES_OF_CLASSES = (None, "micro", "macro", "weighted")
_AVERAGES = (*_AVERAGES_OF_CLASSES, "samples")
_UNSET: Any = "deprecated"


# The keywords that do not decide what an overload returns.
class _Area(TypedDict, total=False):
    sample_weight: Any
    max_fpr: float | None
    multi_class: str
    labels: Any


class _Precision(TypedDict, total=False):
    pos_label: Any
    sample_weight: Any


def _areas(statistic: Any, rows: Rows, extent: Extent) -> Array:
    """By group."""
    if not np.isnan(values := ranking_of(rows.items(extent)).group_values(statistic)).any():
        return values
    if statistic is _AVERAGE_PRECISION:
        warn("No positive class found in y_true, so its average precision is set to 0.")
        return np.nan_to_num(values)
    warn_undefined("Only one class is present in y_true, so its ROC AUC is undefined.")
    return values


def _averaged(
    statistic: Any, marks: Array, scores: Argument, weights: Weights, average: str | None
) -> float | Array:
    """`marks` are 1 for a positive and 0 for a negative, and are shaped as the `scores` are."""
    scores.require_present()
    if scores.width == 1:
        average = "macro"
    if average == "samples":  # each row is a group
        marks, matrix = weights.nonzero(marks), weights.nonzero(scores.matrix)
        rows = Rows(marks.ravel(), matrix.ravel(), np.arange(len(marks) + 1) * scores.width)
        row_weights = None if weights.of_rows is None else weights.nonzero(weights.of_rows)
        return average_of(_areas(statistic, rows, scores.extent), row_weights)
    rows = weights.by_column(marks, scores.matrix)
    if average == "micro":  # the columns are one group
        rows = rows._replace(offsets=rows.offsets[[0, -1]])
    values = _areas(statistic, rows, scores.extent)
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
        """By class, the mean share of this one's rows that outscore a row. A tie counts half."""
        marks, column = (codes == code).view(np.uint8), np.ascontiguousarray(scores.matrix[:, code])
        ranking = Ranking(Rows(marks, column, np.array([0, len(column)])).items())
        tp, fp = ranking.curve.tp, ranking.curve.fp
        placements = np.repeat((tp[1:] + tp[:-1]) / (2 * tp[-1]), np.diff(tp + fp).astype(int))
        return np.asarray(np.bincount(codes[ranking.row_order], placements, len(sizes)) / sizes)

    pair_areas = np.array([against_each(code)[present] for code in present.tolist()])
    pair_sizes = np.add.outer(sizes[present], sizes[present]) if weighted else None
    return average_of(pair_areas, pair_sizes, where=~np.eye(len(present), dtype=bool))


def _one_hot(codes: Array, classes: int) -> Array:
    """Rows by classes, with each class's column in one piece."""
    return np.asarray((codes == np.arange(classes, dtype=codes.dtype)[:, None]).view(np.uint8).T)


def _label_matrix(truth: Argument, scores: Argument) -> Array:
    scores.require_width(truth.width, "one for each label of y_true")
    return indicators(truth)


@overload
def roc_auc_score(
    y_true: Any, y_score: Any, *, average: None, **options: Unpack[_Area]
) -> float | Array: ...
@overload
def roc_auc_score(
    y_true: Any, y_score: Any, *, average: str = ..., **options: Unpack[_Area]
) -> float: ...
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
) -> float | Array:
    """The area under the ROC curve, standardised up to `max_fpr`. The greater label is positive.

    Three or more classes take a column of probabilities each, and `multi_class` "ovr" or "ovo".

    Args:
        y_true, y_score, average, sample_weight, labels: As in scikit-learn.

    >>> roc_auc_score([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.75
    """
    require_option("average", average, _AVERAGES)
    require_option("multi_class", multi_class, ("raise", "ovr", "ovo"))
    truth, scores = arguments(y_true=y_true, y_score=y_score)
    weights, whole_curve = Weights(sample_weight, truth.rows), max_fpr in (None, 1)
    area = NAMED["roc_auc"] if whole_curve else _parametric.partial_auc(max_fpr or 0)._definition
    if truth.width > 1:
        return _averaged(area.statistic, _label_matrix(truth, scores), scores, weights, average)
    classes = classes_in(truth)
    if len(classes) <= 2 and scores.width <= 2:
        scores.require_width(1, "the scores of the greater class, such as [:, 1]")
        return _averaged(area.statistic, is_class(truth, classes[-1]), scores, weights, average)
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
        return _averaged(area.statistic, _one_hot(codes, scores.width), scores, weights, average)
    if average is None:
        raise UnsupportedError("multi_class='ovo' needs an average. Use 'macro' or 'weighted'.")
    require_option("average", average, ("macro", "weighted"))
    if sample_weight is not None:
        raise InputError("multi_class='ovo' takes no sample_weight. Use 'ovr'.")
    return _one_against_one(codes, scores, average == "weighted")


@overload
def average_precision_score(
    y_true: Any, y_score: Any, *, average: None, **options: Unpack[_Precision]
) -> float | Array: ...
@overload
def average_precision_score(
    y_true: Any, y_score: Any, *, average: str = ..., **options: Unpack[_Precision]
) -> float: ...
@quietly
def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: Any = None,
) -> float | Array:
    """The mean over positives of the precision at their score.

    Args:
        y_true, y_score, average, pos_label, sample_weight: As in scikit-learn.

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
    return _averaged(_AVERAGE_PRECISION, marks, scores, Weights(sample_weight, truth.rows), average)


def _ranking(y_true: Any, y_score: Any, pos_label: Any, weight: Any) -> Ranking:
    truth, scores = arguments(y_true=y_true, y_score=y_score)
    scores.require_width(1, "the scores of the positive class, such as [:, 1]")
    is_positive, weights = positives(truth, pos_label), Weights(weight, truth.rows)
    scores.require_present()
    return Ranking(weights.by_column(is_positive, scores.numbers).items(scores.extent))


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

    Args:
        y_true, y_score, pos_label, sample_weight: As in scikit-learn.

    >>> [side.tolist() for side in roc_curve([0, 1, 1], [0.2, 0.2, 0.9])]
    [[0.0, 0.0, 1.0], [0.0, 0.5, 1.0], [inf, 0.9, 0.2]]
    """
    ranking = _ranking(y_true, y_score, pos_label, sample_weight)
    tp, fp, thresholds = ranking.curve.tp, ranking.curve.fp, scores_at(ranking)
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

    Args:
        y_true, y_score, pos_label, sample_weight: As in scikit-learn.

    >>> [side.tolist() for side in precision_recall_curve([0, 1], [0.2, 0.9])]
    [[0.5, 1.0, 1.0], [1.0, 1.0, 0.0], [0.2, 0.9]]
    """
    ranking = _ranking(y_true, y_score, pos_label, sample_weight)
    tp, fp, thresholds = ranking.curve.tp, ranking.curve.fp, ranking.thresholds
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


def _placed(grades: Array, scores: Array) -> Any:
    """Where the relevant documents of each row come in the order of its scores."""
    offsets = np.arange(len(grades) + 1) * grades.shape[1]
    scores = scores if scores.dtype.kind == "f" else scores.astype(float)
    return place_relevant(find_relevant(grades.ravel(), offsets), scores.ravel(), offsets)


def _lists(y_true: Any, y_score: Any, k: int | None) -> tuple[Argument, Argument, int]:
    """The grades, the scores and the last rank that counts."""
    cut_off = NO_CUT_OFF if k is None else min(require_whole("k", k, 1), NO_CUT_OFF)
    grades, scores = arguments(y_true=y_true, y_score=y_score)
    scores.require_width(grades.width, "one for each document of y_true")
    if grades.width < 2:
        raise InputError("y_true needs a row for each query, with two or more documents in it.")
    grades.require_finite()
    scores.require_finite()
    return grades, scores, cut_off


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

    Args:
        y_true, y_score, k, log_base, sample_weight, ignore_ties: As in scikit-learn.

    >>> dcg_score([[0, 3, 0]], [[0.9, 0.1, 0.5]])
    1.5
    """
    grades, scores, cut_off = _lists(y_true, y_score, k)
    gains = _placed(grades.matrix, scores.matrix).gains(Gain.DISCOUNTED, cut_off)
    if grades.extent.low < 0:
        gains -= _placed(-grades.matrix, scores.matrix).gains(Gain.DISCOUNTED, cut_off)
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

    Args:
        y_true, y_score, k, sample_weight, ignore_ties: As in scikit-learn.

    >>> ndcg_score([[0, 3, 0]], [[0.9, 0.1, 0.5]])
    0.5
    """
    grades, scores, cut_off = _lists(y_true, y_score, k)
    grades.require_at_least(0, "negative grades", "Give 0 to a document that is not relevant.")
    placed = _placed(grades.matrix, scores.matrix)
    shares = placed.gains(Gain.DISCOUNTED, cut_off) / placed.ideal_gains(cut_off)
    return Weights(sample_weight, grades.rows).mean(np.nan_to_num(shares))


def _codes(truth: Argument, labels: Any, chances: Argument) -> Array:
    """Each row's column. The targets may be one-hot."""
    if truth.width == 1:
        listed = None if labels is None else declared_labels(labels)
        if listed and listed != sorted(listed):
            warn(f"The columns of y_proba are taken in the sorted order of labels, not {listed}.")
        return column_codes(truth, listed and sorted(listed), chances)
    if chances.width > 1 or truth.width > 2:
        chances.require_width(truth.width, "one for each column of y_true")
    codes, marks_per_row = scan_rows(np.ascontiguousarray(indicators(truth)))
    if (marks_per_row != 1).any():
        raise InputError(
            "y_true has several columns, so each row must mark exactly one class. "
            "For labels that are not exclusive, pass one column at a time."
        )
    return codes.astype(np.uint8) if truth.width <= 256 else codes


def _checked_matrix(chances: Argument) -> Array:
    matrix = np.ascontiguousarray(chances.matrix)
    _, totals = scan_rows(matrix)
    if max(totals.max() - 1, 1 - totals.min()) > _epsilon(chances) ** 0.5 + 1e-8:
        warn("The rows of y_proba do not sum to one. Make sure to pass probabilities.")
    return matrix


def _epsilon(chances: Argument) -> float:
    return float(np.finfo(chances.numbers.dtype if chances.is_float else float).eps)


@quietly
def log_loss(
    y_true: Any,
    y_proba: Any = None,
    *,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
    y_pred: Any = _UNSET,
) -> float:
    """The mean of −ln(the true class's probability), clipped at the epsilon of its type.

    `y_proba` has a column for each class in sorted order, or just that of the greater of two.
    `y_pred` is its older name.

    Args:
        y_true, normalize, sample_weight, labels: As in scikit-learn.

    >>> log_loss(["no", "yes"], [0.5, 0.5])
    0.693...
    """
    if (y_proba is None) == (y_pred is _UNSET):
        raise InputError("Pass the probabilities once, as y_proba.")
    truth, chances = arguments(y_true=y_true, y_proba=y_pred if y_proba is None else y_proba)
    chances.require_probabilities()
    weights, codes = Weights(sample_weight, truth.rows), _codes(truth, labels, chances)
    chance, epsilon = chances.numbers, _epsilon(chances)
    if chances.width > 1:  # the loss is that of a positive with the true class's chance
        chance = judge_rows(_checked_matrix(chances), codes).chance
        codes = np.ones(truth.rows, np.uint8)
    if chance.dtype.kind == "f" and min(chances.extent.low, 1 - chances.extent.high) < epsilon:
        chance = chance.clip(epsilon, 1 - epsilon)
    (loss,) = weights.by_column(codes, chance).means(NAMED["log_loss"].statistic)
    return float(loss.item()) * (1 if normalize else weights.total)


@quietly
def brier_score_loss(
    y_true: Any,
    y_proba: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    labels: Any = None,
    scale_by_half: bool | str = "auto",
) -> float:
    """The mean over rows of Σ (probability − outcome)², by default halved for two classes.

    Args:
        y_true, y_proba, sample_weight, pos_label, labels, scale_by_half: As in scikit-learn.

    >>> brier_score_loss([0, 1], [0.5, 1.0])
    0.125
    """
    if scale_by_half not in ("auto", True, False):
        raise InputError(f'scale_by_half is "auto", True or False, not {scale_by_half!r}.')
    truth, chances = arguments(y_true=y_true, y_proba=y_proba)
    chances.require_probabilities()
    weights = Weights(sample_weight, truth.rows)
    if chances.width > 1:
        codes = _codes(truth, labels, chances)
        squared_distances = compare_rows(_checked_matrix(chances), codes).distance
        loss = weights.mean(squared_distances)
    else:
        if len(classes := classes_in(truth)) > 2:
            chances.require_width(len(classes), "one for each class")
        if pos_label is None and not implies_positive(classes) and not isinstance(classes[0], str):
            pos_label = classes[-1]
        rows = weights.by_column(positives(truth, pos_label), chances.numbers)
        loss = 2 * float(rows.means(NAMED["brier"].statistic)[0].item())  # for both classes
    halved = chances.width < 3 if scale_by_half == "auto" else scale_by_half
    return loss / 2 if halved else loss


@quietly
def top_k_accuracy_score(
    y_true: Any,
    y_score: Any,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
) -> float:
    """The share of rows whose class is among the `k` highest scored. A tie goes to the later one.

    Args:
        y_true, y_score, normalize, sample_weight, labels: As in scikit-learn.

    >>> top_k_accuracy_score([0, 1, 2, 2], [[5, 3, 2], [5, 3, 2], [5, 3, 2], [1, 2, 7]])
    0.75
    """
    truth, scores = arguments(y_true=y_true, y_score=y_score)
    scores.require_present()
    weights, codes = Weights(sample_weight, truth.rows), column_codes(truth, labels, scores)
    if require_whole("k", k, 1) >= max(scores.width, 2):
        warn_undefined(f"k={k} takes in every class, so the score is perfect and meaningless.")
    if scores.width > 1:
        ranks = judge_rows(scores.matrix, codes).rank
        hits = ranks < min(k, scores.width)
    else:
        threshold = 0.5 if scores.holds_probabilities else 0.0
        hits = ((scores.numbers > threshold) == codes) | (k > 1)
    return weights.mean(hits, normalize)
