"""Predicted classes counted against true ones, with one label to a row or several."""

from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from fastevals._errors import InputError, listing
from fastevals._types import Array
from fastevals.binding.binding import Binding
from fastevals.binding.classes import Classes, declared_labels
from fastevals.binding.inputs import CLASSES
from fastevals.binding.models import Models
from fastevals.columns.slots import Slot
from fastevals.design.design import Design
from fastevals.metrics._catalogue import NAMED
from fastevals.results.confusion import MOST_DENSE_CLASSES
from fastevals.runtime.blocks import LEAST_TASK_ROWS
from fastevals.runtime.pool import run
from fastevals.sklearn._arguments import Weights, argument, arguments, indicators, is_sparse
from fastevals.summaries.base import Items
from fastevals.summaries.counts.cells import Cells
from fastevals.summaries.counts.confusion import Confusion
from fastevals.summaries.counts.summary import Counts


class Outcomes(NamedTuple):
    """The weight of each outcome, by label or by row."""

    tp: Array
    fp: Array
    fn: Array

    @property
    def support(self) -> Array:
        return np.asarray(self.tp + self.fn)


@dataclass(frozen=True)
class OneLabel:
    """The occupied cells of a confusion matrix. `true` and `predicted` are places in `labels`.

    `column_types` are the targets' and the predictions', which spell 1 as 1, 1.0 or True.
    """

    labels: list[Any]
    true: Array
    predicted: Array
    mass: Array
    weights: Weights
    column_types: list[np.dtype[Any]]

    def label_names(self) -> list[str]:
        """As in scikit-learn, the predictions' type counts only if they add a class."""
        adds_a_class = len(np.unique(self.true)) < len(self.labels)
        label_type = np.result_type(*self.column_types) if adds_a_class else self.column_types[0]
        return list(map(str, np.array(self.labels, label_type).tolist()))

    def accuracy(self, normalize: bool) -> float:
        right = self.mass[self.true == self.predicted].sum()
        return float(right / self.mass.sum() if normalize else right * self.weights.scale)

    def _places_in(self, labels: list[Any]) -> tuple[Array, Array]:
        """Of each cell's true and predicted class. Any that `labels` omits share a place after."""
        if labels == self.labels:
            return self.true, self.predicted
        if any(isinstance(label, str) != isinstance(self.labels[0], str) for label in labels):
            raise InputError(
                f"Text cannot match numbers: labels has {listing(labels)}, and the classes are "
                f"{listing(self.labels)}. Convert one, so that the label types agree."
            )
        place_of = {label: place for place, label in enumerate(labels)}
        places = np.array([place_of.get(label, len(labels)) for label in self.labels])
        return places[self.true], places[self.predicted]

    def outcomes(self, labels: list[Any]) -> Outcomes:
        true, predicted = self._places_in(labels)
        right = true == predicted

        def by_label(places: Array, counted: Array) -> Array:
            totals = np.bincount(places, self.mass * counted, len(labels))
            return totals[: len(labels)] * self.weights.scale

        return Outcomes(by_label(true, right), by_label(predicted, ~right), by_label(true, ~right))

    def among(self, labels: list[Any]) -> "OneLabel":
        """The cells whose true and predicted class are both in `labels`."""
        true, predicted = self._places_in(labels)
        if (true == len(labels)).all():
            raise InputError(f"At least one of labels must be in the targets: {listing(labels)}.")
        listed = (true < len(labels)) & (predicted < len(labels))
        cells = true[listed], predicted[listed], self.mass[listed]
        return OneLabel(labels, *cells, self.weights, self.column_types)

    def dense(self, scale: float = 1) -> Array:
        if (size := len(self.labels)) > MOST_DENSE_CLASSES:
            raise InputError(
                f"A dense matrix of {size:,} classes is past the limit of {MOST_DENSE_CLASSES:,}. "
                "Narrow it with labels, or use fastevals.confusion, which lists the occupied cells."
            )
        matrix = np.zeros((size, size))
        matrix[self.true, self.predicted] = self.mass * scale
        return matrix

    def agreement(self, metric: str) -> float:
        keys = self.true * len(self.labels) + self.predicted
        order = keys.argsort()
        cells = Cells(keys[order], Classes(tuple(self.labels), None), 1)
        # Only a spread would read the number of rows.
        confusion = Confusion(cells, self.mass[order, None], rows=np.ones((1, 1)))
        statistic: Any = NAMED[metric].statistic
        return float(statistic.value(confusion).item())


@dataclass(frozen=True)
class SeveralLabels:
    """Matrices of 0 and 1, rows by labels, dense or sparse."""

    true: Any
    predicted: Any
    weights: Weights

    @property
    def labels(self) -> list[Any]:
        return list(range(self.true.shape[1]))

    def label_names(self) -> list[str]:
        return list(map(str, self.labels))

    def accuracy(self, normalize: bool) -> float:
        _, fp, fn = self.outcomes(self.labels, by_row=True)
        return self.weights.mean(fp + fn == 0, normalize)

    def outcomes(self, labels: list[Any], by_row: bool = False) -> Outcomes:
        true, predicted, weight = self.true, self.predicted, self.weights.of_rows
        if labels != self.labels:
            if not set(labels) <= set(self.labels):
                raise InputError(
                    f"labels must be column numbers from 0 to {self.labels[-1]}, "
                    f"not {listing(labels)}."
                )
            true, predicted = true[:, labels], predicted[:, labels]
        both = true * predicted
        marks = Outcomes(tp=both, fp=predicted - both, fn=true - both)
        if by_row or weight is None:
            return Outcomes(*(mark.sum(axis=1 if by_row else 0, dtype=float) for mark in marks))
        return Outcomes(*(mark.T @ weight * self.weights.scale for mark in marks))


Tally = OneLabel | SeveralLabels


def _sparse_indicators(name: str, data: Any) -> Any:
    from scipy.sparse import csr_array

    matrix = csr_array(data if is_sparse(data) else indicators(argument(name, data)), copy=True)
    matrix.sum_duplicates()
    if not np.isin(matrix.data, (0, 1)).all():
        raise InputError(f"{name} is sparse, so it must mark each row's labels with 0 and 1.")
    return matrix.astype(np.uint8)


def _require_same_shape(true: tuple[int, int], predicted: tuple[int, int]) -> None:
    if true != predicted or 0 in true:
        raise InputError(
            f"The targets have the shape {true}, and the predictions {predicted}. Give both at "
            "least one row, as one class for each row or as one column for each label."
        )


def tallied(y_true: Any, y_pred: Any, sample_weight: Any) -> Tally:
    if any(is_sparse(data) and data.shape[-1] > 1 for data in (y_true, y_pred)):
        y_true, y_pred = _sparse_indicators("y_true", y_true), _sparse_indicators("y_pred", y_pred)
        _require_same_shape(y_true.shape, y_pred.shape)
        return SeveralLabels(y_true, y_pred, Weights(sample_weight, y_true.shape[0]))
    true, predicted = arguments(y_true=y_true, y_pred=y_pred)
    _require_same_shape((true.rows, true.width), (predicted.rows, predicted.width))
    weights = Weights(sample_weight, true.rows)
    if true.width > 1:
        return SeveralLabels(indicators(true), indicators(predicted), weights)
    if true.is_float or predicted.is_float:  # slow to encode, so take the two side by side
        long = true.rows >= LEAST_TASK_ROWS
        run(lambda column: column.encoded, [true, predicted], in_parallel=long)
    true.require_discrete()
    predicted.require_discrete()
    binding = Binding(None, {Slot("y_true"): true, Slot("y_pred"): predicted}, len(true), None, 0)
    # As one batch of many, since scikit-learn takes any two sets of classes.
    inputs = Models(binding, {}, partial=True).inputs("", CLASSES)
    confusion = Counts(Items(inputs, Design(np.array([0, len(true)]), weights.of_rows))).confusion
    cells = confusion.cells
    occurs = np.zeros(len(cells.classes), bool)  # even if only in rows without weight
    occurs[cells.true] = occurs[cells.predicted] = True
    labels, place = list(compress(cells.classes.labels, occurs)), occurs.cumsum() - 1
    types = [getattr(column.values, "dtype", np.dtype(object)) for column in (true, predicted)]
    mass = confusion.mass[:, 0]
    return OneLabel(labels, place[cells.true], place[cells.predicted], mass, weights, types)


def one_label(y_true: Any, y_pred: Any, sample_weight: Any, labels: Any = None) -> OneLabel:
    tally = tallied(y_true, y_pred, sample_weight)
    if isinstance(tally, SeveralLabels):
        raise InputError(
            "This metric takes one class for each row, not a multilabel matrix. "
            "Pass one column at a time."
        )
    return tally if labels is None else tally.among(declared_labels(labels))
