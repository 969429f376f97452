"""Metrics of the whole confusion matrix."""

import math
from typing import Any

import numpy as np

from fastevals._errors import InputError, warn
from fastevals._types import Array
from fastevals.results.confusion import MOST_DENSE_CLASSES
from fastevals.sklearn._arguments import average_of, quietly, require_option, warn_undefined
from fastevals.sklearn._engine import KAPPA, MCC, Cells, agreement
from fastevals.sklearn._tallies import one_label, tallied

_AXIS_SUMMED = {"true": 1, "pred": 0, "all": None}
_LARGEST_EXACT_SUM = 2**53  # of integers, in float64


@quietly
def accuracy_score(
    y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None
) -> float:
    """The share of rows predicted wholly right or, without `normalize`, their weight.

    >>> accuracy_score([0, 1, 2, 2], [0, 1, 1, 2])
    0.75
    """
    return tallied(y_true, y_pred, sample_weight).accuracy(normalize)


@quietly
def balanced_accuracy_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False
) -> float:
    """The mean recall of the classes in `y_true`. If `adjusted`, guessing gives 0.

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


def _dense(cells: Cells) -> Array:
    if (size := len(cells.labels)) > MOST_DENSE_CLASSES:
        raise InputError(
            f"A dense matrix of {size:,} classes is past the limit of {MOST_DENSE_CLASSES:,}. "
            "Narrow it with labels, or use fastevals.confusion, which lists the occupied cells."
        )
    matrix = np.zeros((size, size))
    matrix[cells.true, cells.predicted] = cells.weight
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
    require_option("normalize", normalize, (None, *_AXIS_SUMMED))
    tally = one_label(y_true, y_pred, sample_weight)
    cells = tally.cells_among(labels)
    matrix = _dense(cells._replace(weight=cells.weight * tally.weights.scale))
    if len(matrix) == 1:
        warn("A single label was found. For a matrix of all the classes, list them in labels.")
    if normalize:
        totals = matrix.sum(_AXIS_SUMMED[normalize], keepdims=True)
        return np.asarray(np.nan_to_num(matrix / totals))
    is_exact = (
        tally.weights.are_integers
        and cells.weight.max(initial=0) * tally.weights.scale < _LARGEST_EXACT_SUM
    )
    return matrix.astype(np.int64) if is_exact else matrix


@quietly
def matthews_corrcoef(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The correlation of true and predicted classes, or 0 if either has only one.

    >>> matthews_corrcoef([1, 1, 0, 0], [0, 0, 1, 1])
    -1.0
    """
    correlation = agreement(MCC, one_label(y_true, y_pred, sample_weight).cells)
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

    >>> cohen_kappa_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """
    require_option("weights", weights, (None, "linear", "quadratic"))
    cells = one_label(y1, y2, sample_weight).cells_among(labels)
    if weights:
        matrix = _dense(cells)
        shares, places = matrix / matrix.sum(), np.arange(len(matrix))
        distances = np.abs(places[:, None] - places) ** (1 if weights == "linear" else 2)
        by_chance = np.outer(shares.sum(axis=1), shares.sum(axis=0))
        kappa = float(1 - (distances * shares).sum() / (distances * by_chance).sum())
    else:
        kappa = agreement(KAPPA, cells)
    if math.isfinite(kappa):
        return kappa
    warn_undefined(
        "Kappa is undefined, since y1 and y2 share one class only. It is set to "
        f"replace_undefined_by, {replace_undefined_by}."
    )
    return replace_undefined_by
