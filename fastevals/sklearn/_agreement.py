"""Metrics of the whole confusion matrix."""

import math
from typing import Any

import numpy as np

from fastevals._errors import InputError, warn
from fastevals._types import Array
from fastevals.results.confusion import MOST_DENSE_CLASSES
from fastevals.sklearn._arguments import quietly, require_option, warn_undefined
from fastevals.sklearn._tallies import OneLabel, one_label, tallied

_SUMMED_OVER = {"true": 1, "pred": 0, "all": None}


@quietly
def accuracy_score(
    y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None
) -> float:
    """The share of rows predicted wholly right or, without `normalize`, their weight.

    >>> accuracy_score([0, 1, 2, 2], [0, 1, 1, 2])
    0.75
    """
    found = tallied(y_true, y_pred, sample_weight)
    if normalize and isinstance(found, OneLabel):
        return found.value("accuracy")
    return found.hits() / found.weights.total if normalize else found.hits()


@quietly
def balanced_accuracy_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False
) -> float:
    """The mean recall of the classes in `y_true`. If `adjusted`, guessing gives 0.

    >>> balanced_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """
    found = one_label(y_true, y_pred, sample_weight)
    tp, _, fn = found.outcomes(found.labels)
    if (classes := np.count_nonzero(tp + fn)) < len(tp):
        warn("y_pred contains classes not in y_true, which the mean leaves out.")
    recall = np.float64(found.value("balanced_accuracy"))
    return float((recall - 1 / classes) / (1 - 1 / classes) if adjusted else recall)


def _dense(found: OneLabel) -> Array:
    cells = found.confusion.cells
    if (size := len(cells.classes)) > MOST_DENSE_CLASSES:
        raise InputError(
            f"A dense matrix of {size:,} classes is past the limit of {MOST_DENSE_CLASSES:,}. "
            "Narrow it with labels, or use fastevals.confusion, which lists the occupied cells."
        )
    matrix = np.zeros((size, size))
    matrix[cells.true, cells.predicted] = found.confusion.mass[:, 0] * found.weights.scale
    return matrix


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

    >>> confusion_matrix(["cat", "cat", "dog"], ["cat", "dog", "dog"]).tolist()
    [[1, 1], [0, 1]]
    """
    require_option("normalize", normalize, (None, *_SUMMED_OVER))
    found = one_label(y_true, y_pred, sample_weight).among(labels)
    matrix = _dense(found)
    if len(matrix) == 1:
        warn("A single label was found. For a matrix of all the classes, list them in labels.")
    if normalize:
        return np.asarray(
            np.nan_to_num(matrix / matrix.sum(_SUMMED_OVER[normalize], keepdims=True))
        )
    return matrix.astype(np.int64) if found.weights.whole else matrix


@quietly
def matthews_corrcoef(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The correlation of true and predicted classes, or 0 if either has only one.

    >>> matthews_corrcoef([1, 1, 0, 0], [0, 0, 1, 1])
    -1.0
    """
    found = one_label(y_true, y_pred, sample_weight).value("mcc")
    return found if math.isfinite(found) else 0.0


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

    >>> cohen_kappa_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """
    require_option("weights", weights, (None, "linear", "quadratic"))
    found = one_label(y1, y2, sample_weight)
    if labels is not None or weights:
        found = found.among(labels)
    if weights:
        matrix = _dense(found)
        shares, places = matrix / matrix.sum(), np.arange(len(matrix))
        distances = np.abs(places[:, None] - places) ** (1 if weights == "linear" else 2)
        by_chance = np.outer(shares.sum(axis=1), shares.sum(axis=0))
        kappa = float(1 - (distances * shares).sum() / (distances * by_chance).sum())
    else:
        kappa = found.value("kappa")
    if math.isfinite(kappa):
        return kappa
    warn_undefined(
        "Kappa is undefined, since y1 and y2 share one class only. It is set to "
        f"replace_undefined_by, {replace_undefined_by}."
    )
    return replace_undefined_by
