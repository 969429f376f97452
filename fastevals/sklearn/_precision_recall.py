"""Precision, recall and F: by label, averaged as scikit-learn does, and as its table."""

from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastevals._errors import InputError, require_whole, warn
from fastevals._types import Array
from fastevals.sklearn._arguments import (
    average_of,
    quietly,
    require_among,
    require_option,
    warn_undefined,
)
from fastevals.sklearn._engine import (
    F1,
    PRECISION,
    RECALL,
    ClassMetric,
    declared_labels,
    fbeta,
    plain,
)
from fastevals.sklearn._tallies import Outcomes, SeveralLabels, Tally, tallied

_HEADERS = ("precision", "recall", "f1-score", "support")


class Selection(NamedTuple):
    """Outcomes by label or by row, and their `weights` if they are to be `averaged`."""

    outcomes: Outcomes
    averaged: bool = True
    weights: Array | None = None

    def value(self, metric: ClassMetric, zero_division: Any, warns: bool = True) -> Any:
        is_nan = zero_division != zero_division
        if zero_division not in ("warn", 0, 1) and not is_nan:
            raise InputError(f'zero_division is "warn", 0, 1 or nan, not {zero_division!r}.')
        values = metric.formula(*self.outcomes)
        if (undefined := np.isnan(values)).any():
            values[undefined] = 0 if zero_division == "warn" else zero_division
            if warns and zero_division == "warn":
                warn_undefined(
                    f"{metric.keyword.capitalize()} is ill-defined and being set to 0.0 where "
                    f"{metric.undefined_where}. Use zero_division to choose the value."
                )
        return average_of(values, self.weights, ~np.isnan(values)) if self.averaged else values


def _listed(tally: Tally, labels: Any) -> list[Any]:
    return tally.labels if labels is None else declared_labels(labels)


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
    labels = _listed(tally, labels)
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


def _f_measure(beta: Any) -> ClassMetric:
    if not isinstance(beta, Real) or not float(beta) >= 0:
        raise InputError(f"beta must be a number of at least 0, not {beta!r}.")
    return fbeta(float(beta))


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
    tally = tallied(y_true, y_pred, sample_weight)
    selection = _select(tally, labels, pos_label, average)
    precision, recall, f_score = (
        selection.value(metric, zero_division, metric.keyword in warn_for)
        for metric in (PRECISION, RECALL, _f_measure(beta))
    )
    return precision, recall, f_score, None if average else _supports_of(tally, selection.outcomes)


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
    selection = _select(tallied(y_true, y_pred, sample_weight), labels, pos_label, average)
    return selection.value(PRECISION, zero_division)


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
    selection = _select(tallied(y_true, y_pred, sample_weight), labels, pos_label, average)
    return selection.value(RECALL, zero_division)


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
    selection = _select(tallied(y_true, y_pred, sample_weight), labels, pos_label, average)
    return selection.value(F1, zero_division)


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
    selection = _select(tallied(y_true, y_pred, sample_weight), labels, pos_label, average)
    return selection.value(_f_measure(beta), zero_division)


class Line(NamedTuple):
    """`scores` are precision, recall and F1, or the accuracy alone."""

    name: str
    scores: list[float]
    support: float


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
) -> Any:
    """Each class's precision, recall, F1 and support, and their averages, as text or a dict.

    >>> classification_report(["a", "b", "b"], ["a", "b", "a"], output_dict=True)["b"]
    {'precision': 1.0, 'recall': 0.5, 'f1-score': 0.666..., 'support': 2.0}
    """
    tally = tallied(y_true, y_pred, sample_weight)
    classes, multilabel = _listed(tally, labels), isinstance(tally, SeveralLabels)
    if target_names is not None and len(target_names) != len(classes):
        mismatch = f"There are {len(classes)} classes but {len(target_names)} target_names."
        if labels is None:
            raise InputError(f"{mismatch} Say which classes they name with labels.")
        warn(mismatch)
    if target_names is None:
        target_names = tally.label_names() if labels is None else map(str, np.asarray(labels))

    def scores(average: str | None) -> list[Any]:
        selection = _select(tally, classes, None, average)
        return [selection.value(metric, zero_division) for metric in (PRECISION, RECALL, F1)]

    supports = _supports_of(tally, tally.outcomes(classes))
    by_class = list(map(Line, target_names, np.transpose(scores(None)).tolist(), supports))
    kinds = ["micro", "macro", "weighted", *(["samples"] if multilabel else [])]
    averages = [Line(f"{kind} avg", scores(kind), supports.sum()) for kind in kinds]
    if not multilabel and set(classes) >= set(tally.labels):
        micro = averages[0]  # over all the classes, each of its scores is the accuracy
        averages[0] = Line("accuracy", micro.scores[-1:], micro.support)
    if output_dict:
        return {line.name: _entry(line) for line in by_class + averages}
    return _text(by_class, averages, require_whole("digits", digits, 0))


def _entry(line: Line) -> float | dict[str, float]:
    if len(line.scores) == 1:
        return line.scores[0]
    return dict(zip(_HEADERS, [*line.scores, float(line.support)], strict=True))


def _text(by_class: list[Line], averages: list[Line], digits: int) -> str:
    width = max(digits, *(len(line.name) for line in by_class + averages))

    def row(name: str, cells: Sequence[object]) -> str:
        aligned_right = [""] * (len(_HEADERS) - len(cells)) + list(cells)
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in aligned_right) + "\n"

    def block(lines: list[Line]) -> str:
        return "".join(
            row(name, [*(f"{score:.{digits}f}" for score in scores), support])
            for name, scores, support in lines
        )

    return "\n".join([row("", _HEADERS), block(by_class), block(averages)])
