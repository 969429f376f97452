"""Metrics of predicted classes: of the whole confusion matrix, and label by label."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any, Literal, NamedTuple, TypedDict, Unpack, overload

import numpy as np

from fastevals._errors import InputError, require_whole, warn
from fastevals._types import Array
from fastevals.binding.classes import declared_labels, plain
from fastevals.metrics import _parametric
from fastevals.metrics._catalogue import NAMED
from fastevals.sklearn._arguments import (
    average_of,
    quietly,
    require_among,
    require_option,
    warn_undefined,
)
from fastevals.sklearn._tallies import Outcomes, SeveralLabels, Tally, one_label, tallied

_AXIS_SUMMED = {"true": 1, "pred": 0, "all": None}
_LARGEST_EXACT_SUM = 2**53  # of integers, in float64
_MEASURES = ("precision", "recall", "f-score")
_F_AT_BETA = {0.0: "precision", 1.0: "f1", math.inf: "recall"}
_HEADERS = ("precision", "recall", "f1-score", "support")


# The keywords that do not decide what an overload returns.
class _OfLabels(TypedDict, total=False):
    labels: Any
    sample_weight: Any
    zero_division: Any


class _ByClass(_OfLabels, total=False):
    pos_label: Any


class _Measures(_ByClass, total=False):
    beta: float
    warn_for: Collection[str]


class _Listing(_OfLabels, total=False):
    target_names: Any
    digits: int


@quietly
def accuracy_score(
    y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None
) -> float:
    """The share of rows predicted wholly right or, without `normalize`, their weight.

    Args:
        y_true, y_pred, sample_weight: As in scikit-learn.

    >>> accuracy_score([0, 1, 2, 2], [0, 1, 1, 2])
    0.75
    """
    return tallied(y_true, y_pred, sample_weight).accuracy(normalize)


@quietly
def balanced_accuracy_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False
) -> float:
    """The mean recall of the classes in `y_true`. If `adjusted`, guessing gives 0.

    Args:
        y_pred, sample_weight: As in scikit-learn.

    >>> balanced_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """
    tally = one_label(y_true, y_pred, sample_weight)
    outcomes = tally.outcomes(tally.labels)
    if not (in_targets := outcomes.support > 0).all():
        warn("y_pred contains classes not in y_true, which the mean leaves out.")
    recall = average_of(outcomes.tp / outcomes.support, where=in_targets)
    by_chance = 1 / in_targets.sum()
    return float((recall - by_chance) / (1 - by_chance)) if adjusted else recall


@quietly
def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: str | None = None,
) -> Array:
    """True classes in rows and predicted ones in columns. `normalize` is "true", "pred" or "all".

    Args:
        y_true, y_pred, labels, sample_weight: As in scikit-learn.

    >>> confusion_matrix(["cat", "cat", "dog"], ["cat", "dog", "dog"]).tolist()
    [[1, 1], [0, 1]]
    """
    require_option("normalize", normalize, (None, *_AXIS_SUMMED))
    tally = one_label(y_true, y_pred, sample_weight, labels)
    matrix = tally.dense(tally.weights.scale)
    if len(matrix) == 1:
        warn("A single label was found. For a matrix of all the classes, list them in labels.")
    if normalize:
        totals = matrix.sum(_AXIS_SUMMED[normalize], keepdims=True)
        return np.asarray(np.nan_to_num(matrix / totals))
    largest = tally.mass.max(initial=0) * tally.weights.scale
    is_exact = tally.weights.are_integers and largest < _LARGEST_EXACT_SUM
    return matrix.astype(np.int64) if is_exact else matrix


@quietly
def matthews_corrcoef(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The correlation of true and predicted classes, or 0 if either has only one.

    Args:
        y_true, y_pred, sample_weight: As in scikit-learn.

    >>> matthews_corrcoef([1, 1, 0, 0], [0, 0, 1, 1])
    -1.0
    """
    correlation = one_label(y_true, y_pred, sample_weight).agreement("mcc")
    return correlation if math.isfinite(correlation) else 0.0


@quietly
def cohen_kappa_score(
    y1: Any,
    y2: Any,
    *,
    labels: Any = None,
    weights: str | None = None,
    sample_weight: Any = None,
    replace_undefined_by: float = math.nan,
) -> float:
    """Agreement beyond chance. "linear" or "quadratic" `weights` grow with the labels' distance.

    Args:
        y1, y2, labels, sample_weight, replace_undefined_by: As in scikit-learn.

    >>> cohen_kappa_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """
    require_option("weights", weights, (None, "linear", "quadratic"))
    tally = one_label(y1, y2, sample_weight, labels)
    if weights:
        matrix = tally.dense()
        shares, places = matrix / matrix.sum(), np.arange(len(matrix))
        distances = np.abs(places[:, None] - places) ** (1 if weights == "linear" else 2)
        by_chance = np.outer(shares.sum(axis=1), shares.sum(axis=0))
        kappa = float(1 - (distances * shares).sum() / (distances * by_chance).sum())
    else:
        kappa = tally.agreement("kappa")
    if math.isfinite(kappa):
        return kappa
    warn_undefined(
        "Kappa is undefined, since y1 and y2 share one class only. It is set to "
        f"replace_undefined_by, {replace_undefined_by}."
    )
    return replace_undefined_by


class Selection(NamedTuple):
    """Outcomes by label or by row, and their `weights` if they are to be `averaged`."""

    outcomes: Outcomes
    averaged: bool = True
    weights: Array | None = None

    def value(
        self, name: str, zero_division: Any, warns: bool = True, f: Any = NAMED["f1"]
    ) -> float | Array:
        """`name` is one of `_MEASURES`, and `f` the metric that stands for the last."""
        metric: Any = f if name == "f-score" else NAMED[name]
        is_nan = zero_division != zero_division
        if zero_division not in ("warn", 0, 1) and not is_nan:
            raise InputError(f'zero_division is "warn", 0, 1 or nan, not {zero_division!r}.')
        values = metric.statistic.formula(*self.outcomes, None)
        if (undefined := np.isnan(values)).any():
            values[undefined] = 0 if zero_division == "warn" else zero_division
            if warns and zero_division == "warn":
                warn_undefined(
                    f"{name.capitalize()} is ill-defined and being set to 0.0 where "
                    f"{metric.undefined}. Use zero_division to choose the value."
                )
        return average_of(values, self.weights, ~np.isnan(values)) if self.averaged else values


def _select(tally: Tally, labels: Any, pos_label: Any, average: str | None) -> Selection:
    multilabel = isinstance(tally, SeveralLabels)
    special = ["samples"] if multilabel else ["binary"] if len(tally.labels) <= 2 else []
    if average == "binary" and average not in special:
        raise InputError(
            f"The target is {'multilabel' if multilabel else 'multiclass'}, but average='binary'. "
            "Choose None, 'micro', 'macro' or 'weighted'."
        )
    require_option("average", average, (None, "micro", "macro", "weighted", *special))
    if average == "binary":
        positive = plain(pos_label)
        require_among(positive, tally.labels)
        return Selection(tally.outcomes([positive]))
    if pos_label not in (None, 1):
        warn(f"pos_label is ignored unless average='binary'. Use labels=[{pos_label!r}].")
    labels = tally.labels if labels is None else declared_labels(labels)
    if average == "samples" and isinstance(tally, SeveralLabels):
        return Selection(tally.outcomes(labels, by_row=True), weights=tally.weights.of_rows)
    outcomes = tally.outcomes(labels)
    if average == "micro":
        return Selection(Outcomes(*np.sum(outcomes, axis=1, keepdims=True)))
    if average == "weighted":
        return Selection(outcomes, weights=outcomes.support)
    return Selection(outcomes, averaged=average == "macro")


def _supports_of(tally: Tally, outcomes: Outcomes) -> Array:
    return outcomes.support.astype(np.int64) if tally.weights.of_rows is None else outcomes.support


def _f_measure(beta: Any) -> Any:
    if not isinstance(beta, Real) or not float(beta) >= 0:
        raise InputError(f"beta must be a number of at least 0, not {beta!r}.")
    name = _F_AT_BETA.get(float(beta))
    return NAMED[name] if name else _parametric.fbeta(float(beta))._definition


@overload
def precision_recall_fscore_support(
    y_true: Any, y_pred: Any, *, average: None = ..., **options: Unpack[_Measures]
) -> tuple[Array, Array, Array, Array]: ...
@overload
def precision_recall_fscore_support(
    y_true: Any, y_pred: Any, *, average: str, **options: Unpack[_Measures]
) -> tuple[float, float, float, None]: ...
@quietly
def precision_recall_fscore_support(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float = 1.0,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Collection[str] = _MEASURES,
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> tuple[Any, Any, Any, Any]:
    """Precision, recall, F-beta and the weight of the targets, for each of `labels`.

    `average` is None, "binary" (the class `pos_label`), "micro", "macro", "weighted" or, for a
    multilabel matrix, "samples". 0 / 0 gives `zero_division`, and averages leave out NaN.

    Args:
        y_true, y_pred, beta, warn_for, sample_weight: As in scikit-learn.

    >>> precision_recall_fscore_support([0, 1, 1, 1], [0, 1, 0, 0], average="micro")
    (0.5, 0.5, 0.5, None)
    """
    tally = tallied(y_true, y_pred, sample_weight)
    selection, f = _select(tally, labels, pos_label, average), _f_measure(beta)
    precision, recall, f_score = (
        selection.value(name, zero_division, name in warn_for, f) for name in _MEASURES
    )
    return precision, recall, f_score, None if average else _supports_of(tally, selection.outcomes)


@overload
def precision_score(
    y_true: Any, y_pred: Any, *, average: None, **options: Unpack[_ByClass]
) -> Array: ...
@overload
def precision_score(
    y_true: Any, y_pred: Any, *, average: str = ..., **options: Unpack[_ByClass]
) -> float: ...
@quietly
def precision_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> float | Array:
    """TP / (TP + FP).

    Args:
        y_true, y_pred, labels, pos_label, average, sample_weight, zero_division: As in
            scikit-learn.

    >>> precision_score([0, 1, 1], [1, 1, 0])
    0.5
    """
    selection = _select(tallied(y_true, y_pred, sample_weight), labels, pos_label, average)
    return selection.value("precision", zero_division)


@overload
def recall_score(
    y_true: Any, y_pred: Any, *, average: None, **options: Unpack[_ByClass]
) -> Array: ...
@overload
def recall_score(
    y_true: Any, y_pred: Any, *, average: str = ..., **options: Unpack[_ByClass]
) -> float: ...
@quietly
def recall_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> float | Array:
    """TP / (TP + FN).

    Args:
        y_true, y_pred, labels, pos_label, average, sample_weight, zero_division: As in
            scikit-learn.

    >>> recall_score([0, 1, 1], [0, 1, 0])
    0.5
    """
    selection = _select(tallied(y_true, y_pred, sample_weight), labels, pos_label, average)
    return selection.value("recall", zero_division)


@overload
def f1_score(y_true: Any, y_pred: Any, *, average: None, **options: Unpack[_ByClass]) -> Array: ...
@overload
def f1_score(
    y_true: Any, y_pred: Any, *, average: str = ..., **options: Unpack[_ByClass]
) -> float: ...
@quietly
def f1_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> float | Array:
    """2 TP / (2 TP + FP + FN).

    Args:
        y_true, y_pred, labels, pos_label, average, sample_weight, zero_division: As in
            scikit-learn.

    >>> f1_score([0, 1, 1, 2], [0, 1, 2, 1], average=None)
    array([1. , 0.5, 0. ])
    """
    selection = _select(tallied(y_true, y_pred, sample_weight), labels, pos_label, average)
    return selection.value("f-score", zero_division)


@overload
def fbeta_score(
    y_true: Any, y_pred: Any, *, beta: float, average: None, **options: Unpack[_ByClass]
) -> Array: ...
@overload
def fbeta_score(
    y_true: Any, y_pred: Any, *, beta: float, average: str = ..., **options: Unpack[_ByClass]
) -> float: ...
@quietly
def fbeta_score(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> float | Array:
    """F, with recall `beta` times as important.

    Args:
        y_true, y_pred, labels, pos_label, average, sample_weight, zero_division: As in
            scikit-learn.

    >>> fbeta_score([0, 1, 1], [0, 1, 0], beta=2)
    0.555...
    """
    selection = _select(tallied(y_true, y_pred, sample_weight), labels, pos_label, average)
    return selection.value("f-score", zero_division, f=_f_measure(beta))


def _as_text(line: tuple[Any, ...], width: int, digits: int) -> str:
    name, scores, support = line  # precision, recall and F1, or the accuracy alone
    blanks = " " * 10 * (len(_MEASURES) - len(scores))
    cells = "".join(f" {score:>9.{digits}f}" for score in scores)
    return f"{name:>{width}} {blanks}{cells} {support:>9}\n"


@overload
def classification_report(
    y_true: Any, y_pred: Any, *, output_dict: Literal[False] = ..., **options: Unpack[_Listing]
) -> str: ...
@overload
def classification_report(
    y_true: Any, y_pred: Any, *, output_dict: Literal[True], **options: Unpack[_Listing]
) -> dict[str, Any]: ...
@overload
def classification_report(
    y_true: Any, y_pred: Any, *, output_dict: bool, **options: Unpack[_Listing]
) -> str | dict[str, Any]: ...
@quietly
def classification_report(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    target_names: Any = None,
    sample_weight: Any = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: Any = "warn",
) -> str | dict[str, Any]:
    """Each class's precision, recall, F1 and support, and their averages, as text or a dict.

    Args:
        y_true, y_pred, labels, target_names, sample_weight, digits, output_dict, zero_division: As
            in scikit-learn.

    >>> classification_report(["a", "b", "b"], ["a", "b", "a"], output_dict=True)["b"]
    {'precision': 1.0, 'recall': 0.5, 'f1-score': 0.666..., 'support': 2.0}
    """
    tally = tallied(y_true, y_pred, sample_weight)
    classes = tally.labels if labels is None else declared_labels(labels)
    multilabel = isinstance(tally, SeveralLabels)
    if target_names is not None and len(target_names) != len(classes):
        mismatch = f"There are {len(classes)} classes but {len(target_names)} target_names."
        if labels is None:
            raise InputError(f"{mismatch} Say which classes they name with labels.")
        warn(mismatch)
    if target_names is None:
        target_names = tally.label_names() if labels is None else map(str, np.asarray(labels))

    def scores(average: str | None) -> list[Any]:
        selection = _select(tally, classes, None, average)
        return [selection.value(name, zero_division) for name in _MEASURES]

    supports = _supports_of(tally, tally.outcomes(classes))
    by_class = list(zip(target_names, np.transpose(scores(None)).tolist(), supports, strict=False))
    kinds = ["micro", "macro", "weighted", *(["samples"] if multilabel else [])]
    averages = [(f"{kind} avg", scores(kind), supports.sum()) for kind in kinds]
    if not multilabel and set(classes) >= set(tally.labels):
        _, micro, total = averages[0]  # over all the classes, each of its scores is the accuracy
        averages[0] = ("accuracy", micro[-1:], total)
    if output_dict:
        return {
            name: dict(zip(_HEADERS, [*row, float(support)], strict=True)) if row[1:] else row[0]
            for name, row, support in by_class + averages
        }
    digits = require_whole("digits", digits, 0)
    width = max(digits, *(len(name) for name, _, _ in by_class + averages))
    header = " " * (width + 1) + "".join(f" {name:>9}" for name in _HEADERS) + "\n"
    parts = ("".join(_as_text(row, width, digits) for row in rows) for rows in (by_class, averages))
    return "\n".join([header, *parts])
