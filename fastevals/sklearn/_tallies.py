"""Predicted classes counted against true ones, with one label to a row or several."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastevals._errors import InputError, listing
from fastevals._types import Array
from fastevals.runtime.blocks import LEAST_TASK_ROWS
from fastevals.runtime.pool import run
from fastevals.sklearn._arguments import Weights, argument, arguments, indicators, is_sparse
from fastevals.sklearn._engine import Cells, count_cells, declared_labels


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
    """`column_types` are the targets' and the predictions', which spell 1 as 1, 1.0 or True."""

    cells: Cells
    weights: Weights
    column_types: list[np.dtype[Any]]

    @property
    def labels(self) -> list[Any]:
        return self.cells.labels

    def label_names(self) -> list[str]:
        """As in scikit-learn, the predictions' type counts only if they add a class."""
        adds_a_class = len(np.unique(self.cells.true)) < len(self.labels)
        label_type = np.result_type(*self.column_types) if adds_a_class else self.column_types[0]
        return list(map(str, np.array(self.labels, label_type).tolist()))

    def accuracy(self, normalize: bool) -> float:
        _, true, predicted, weight = self.cells
        right = weight[true == predicted].sum()
        return float(right / weight.sum() if normalize else right * self.weights.scale)

    def _renumbered(self, labels: list[Any]) -> Cells:
        """With the classes in the order of `labels`, and any that it omits in one place after."""
        if labels == self.labels:
            return self.cells
        if any(isinstance(label, str) != isinstance(self.labels[0], str) for label in labels):
            raise InputError(
                f"Text cannot match numbers: labels has {listing(labels)}, and the classes are "
                f"{listing(self.labels)}. Convert one, so that the label types agree."
            )
        place_of = {label: place for place, label in enumerate(labels)}
        places = np.array([place_of.get(label, len(labels)) for label in self.labels])
        _, true, predicted, weight = self.cells
        return Cells(labels, places[true], places[predicted], weight)

    def outcomes(self, labels: list[Any]) -> Outcomes:
        _, true, predicted, weight = self._renumbered(labels)
        right = true == predicted

        def by_label(places: Array, counted: Array) -> Array:
            totals = np.bincount(places, weight * counted, len(labels))
            return totals[: len(labels)] * self.weights.scale

        return Outcomes(by_label(true, right), by_label(predicted, ~right), by_label(true, ~right))

    def cells_among(self, labels: Any) -> Cells:
        """Those whose true and predicted class are both in `labels`, if it is not None."""
        if labels is None:
            return self.cells
        labels, true, predicted, weight = self._renumbered(declared_labels(labels))
        if (true == len(labels)).all():
            raise InputError(f"At least one of labels must be in the targets: {listing(labels)}.")
        listed = (true < len(labels)) & (predicted < len(labels))
        return Cells(labels, true[listed], predicted[listed], weight[listed])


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
    cells = count_cells(true, predicted, weights.of_rows)
    types = [getattr(column.values, "dtype", np.dtype(object)) for column in (true, predicted)]
    return OneLabel(cells, weights, types)


def one_label(y_true: Any, y_pred: Any, sample_weight: Any) -> OneLabel:
    tally = tallied(y_true, y_pred, sample_weight)
    if isinstance(tally, SeveralLabels):
        raise InputError(
            "This metric takes one class for each row, not a multilabel matrix. "
            "Pass one column at a time."
        )
    return tally
