"""Precision, recall and F."""

from collections.abc import Collection
from typing import Any

from fastevals.sklearn._arguments import quietly
from fastevals.sklearn._averaging import F1, PRECISION, RECALL, choose, f_measure, supports_of
from fastevals.sklearn._tallies import tallied


@quietly
def precision_recall_fscore_support(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float = 1.0,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Collection[str] = ("precision", "recall", "f-score"),
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> tuple[Any, Any, Any, Any]:
    """Precision, recall, F-beta and the weight of the targets, for each of `labels`.

    `average` is None, "binary" (the class `pos_label`), "micro", "macro", "weighted" or, for a
    multilabel matrix, "samples". 0 / 0 gives `zero_division`, and averages leave out NaN.

    >>> precision_recall_fscore_support([0, 1, 1, 1], [0, 1, 0, 0], average="micro")
    (0.5, 0.5, 0.5, None)
    """
    found = tallied(y_true, y_pred, sample_weight)
    chosen = choose(found, labels, pos_label, average)
    precision, recall, f = (
        chosen.value(measure, zero_division, measure.name in warn_for)
        for measure in (PRECISION, RECALL, f_measure(beta))
    )
    return precision, recall, f, None if average else supports_of(found, chosen)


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
) -> Any:
    """TP / (TP + FP). Options as for `precision_recall_fscore_support`.

    >>> precision_score([0, 1, 1], [1, 1, 0])
    0.5
    """
    chosen = choose(tallied(y_true, y_pred, sample_weight), labels, pos_label, average)
    return chosen.value(PRECISION, zero_division)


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
) -> Any:
    """TP / (TP + FN). Options as for `precision_recall_fscore_support`.

    >>> recall_score([0, 1, 1], [0, 1, 0])
    0.5
    """
    chosen = choose(tallied(y_true, y_pred, sample_weight), labels, pos_label, average)
    return chosen.value(RECALL, zero_division)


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
) -> Any:
    """2 TP / (2 TP + FP + FN). Options as for `precision_recall_fscore_support`.

    >>> f1_score([0, 1, 1, 2], [0, 1, 2, 1], average=None)
    array([1. , 0.5, 0. ])
    """
    chosen = choose(tallied(y_true, y_pred, sample_weight), labels, pos_label, average)
    return chosen.value(F1, zero_division)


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
) -> Any:
    """F, with recall `beta` times as important. Options as for `precision_recall_fscore_support`.

    >>> fbeta_score([0, 1, 1], [0, 1, 0], beta=2)
    0.555...
    """
    chosen = choose(tallied(y_true, y_pred, sample_weight), labels, pos_label, average)
    return chosen.value(f_measure(beta), zero_division)
