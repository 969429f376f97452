"""Metrics of class probabilities."""

from typing import Any

import numpy as np

from fastevals._errors import InputError, require_whole, warn
from fastevals._types import Array
from fastevals.kernels.classes.probabilities import compare_rows, judge_rows, scan_rows
from fastevals.sklearn._arguments import (
    Argument,
    Weights,
    arguments,
    classes_in,
    column_codes,
    implies_positive,
    indicators,
    positives,
    quietly,
    warn_undefined,
)
from fastevals.sklearn._engine import BRIER, LOG_LOSS, declared_labels, means

_UNSET: Any = "deprecated"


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
    (loss,) = means(weights.by_column(codes, chance), LOG_LOSS)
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
        (of_one_class,) = means(
            weights.by_column(positives(truth, pos_label), chances.numbers), BRIER
        )
        loss = 2 * float(of_one_class.item())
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
