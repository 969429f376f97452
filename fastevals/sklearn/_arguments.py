"""scikit-learn's arguments as checked columns, classes and weights, and its ways of complaining."""

import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, listing, warn
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.binding import MOST_ROWS
from fastevals.binding.classes import declared_labels, distinct, plain, require_classes
from fastevals.binding.inputs import NO_CLASSES, Inputs
from fastevals.binding.weights import scaled_weights
from fastevals.columns.arrays import as_values
from fastevals.columns.column import Column
from fastevals.columns.tensors import without_tensors
from fastevals.design.design import Design
from fastevals.kernels.coding.keys import Extent
from fastevals.summaries.base import Items
from fastevals.summaries.moments.summary import mean_values

# Each function looks at its own 0 / 0, so NumPy need not warn of it.
quietly = np.errstate(all="ignore")


class InputTypeError(InputError, TypeError):
    """Where scikit-learn raises a TypeError."""


class UnsupportedError(InputError, NotImplementedError):
    """Where scikit-learn raises a NotImplementedError."""


@dataclass(eq=False)
class Argument(Column):
    """One column, or a matrix of `width` columns laid flat in the `order` that it came in.

    It words some refusals itself, as the engine's advice names options that the drop-in lacks.
    """

    width: int = 1
    order: Literal["C", "F"] = "C"

    fix_for_missing = "Fill them in, or leave those rows out."
    fix_for_scores = "Pass probabilities, such as those of predict_proba."
    fix_for_fractions = "Apply a threshold first, or use a metric of scores or of numbers."

    @property
    def rows(self) -> int:
        return len(self) // self.width

    def shaped(self, flat: Array) -> Array:
        return flat.reshape((self.rows, self.width), order=self.order)

    @property
    def matrix(self) -> Array:
        return self.shaped(self.numbers)

    def refuse(self, bad: Array, what: str, fix: str) -> NoReturn:
        row_of_value, _ = np.indices((self.rows, self.width))
        Column.refuse(replace(self, origins=row_of_value.ravel(self.order)), bad, what, fix)

    def require_width(self, width: int, reason: str) -> None:
        if self.width != width:
            raise InputError(
                f"{self.name} has the shape {(self.rows, self.width)}, but needs {width} "
                f"column{'s' * (width > 1)}: {reason}."
            )

    def require_rows(self, rows: int) -> None:
        if self.rows != rows:
            raise InputError(
                f"{self.name} has {self.rows:,} rows but the targets have {rows:,}. "
                "Rows pair by position, so give columns of one length."
            )


def is_sparse(data: Any) -> bool:
    return hasattr(data, "tocsr")


def _as_matrix(data: Any) -> Array:
    if isinstance(data, np.ma.MaskedArray):
        return data
    types = list(getattr(data, "dtypes", ()))
    if types and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in types):
        # pandas would join booleans and numbers as objects.
        return np.asarray(data, np.result_type(*set(types)))
    return np.asarray(data)


def argument(name: str, data: Any) -> Argument:
    data = without_tensors(data)
    if is_sparse(data):
        data = data.toarray()
    elif isinstance(data, list | tuple) and data and np.ndim(data[0]):
        if len(set(map(np.size, data))) > 1:
            raise InputError(f"The rows of {name} differ in length. Give each a value per column.")
        data = np.asarray(data)
    if len(getattr(data, "shape", ())) != 2:
        column = Argument(name, as_values(data, name))
    else:
        matrix = _as_matrix(data)
        order: Literal["C", "F"] = "F" if matrix.flags.f_contiguous else "C"
        column = Argument(name, as_values(matrix.ravel(order), name), None, data.shape[1], order)
    if not len(column := column.rounded()):
        raise InputError(f"{name} is empty, and a metric needs at least one row.")
    if getattr(column.values, "type", None) in (pa.binary(), pa.large_binary()):
        raise InputTypeError(f"{name} holds bytes, which are not classes or numbers. Decode them.")
    if len(column) > MOST_ROWS:
        raise InputError(f"{name} has {len(column):,} values, and the limit is {MOST_ROWS:,}.")
    return column


def arguments(**data_by_name: Any) -> tuple[Argument, Argument]:
    truth, prediction = (argument(name, data) for name, data in data_by_name.items())
    prediction.require_rows(truth.rows)
    return truth, prediction


def require_option(option: str, value: Any, choices: Collection[str | None]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise InputError(f"{option}={value!r} cannot be used here. Use one of {listing(choices)}.")


def warn_undefined(message: str) -> None:
    """In scikit-learn's category if that is loaded, so that users' filters keep working."""
    exceptions = sys.modules.get("sklearn.exceptions")
    warn(message, getattr(exceptions, "UndefinedMetricWarning", UserWarning))


def average_of(values: Array, weights: Array | None = None, where: Array | None = None) -> float:
    """The mean over classes, rows or outputs. Weights that sum to 0 count as equal ones."""
    if where is not None:
        values, weights = values[where], None if weights is None else weights[where]
    if weights is not None and (total := weights.sum()):
        return float((values * weights).sum() / total)
    return float(values.sum() / len(values))


class Rows(NamedTuple):
    """Targets and predictions, group after group at `offsets`.

    If a kernel meets NaN or infinity, the `unchecked` columns say where it came from.
    """

    truth: Array
    prediction: Array
    offsets: Array
    weight: Array | None = None
    unchecked: tuple[Column, ...] = ()

    def items(self, extent: Extent | None = None) -> Items:
        """As the engine's summaries take them. The `extent` of scores spares their sort a pass."""

        def verify() -> None:
            for column in self.unchecked:
                column.require_finite()

        inputs = Inputs(lambda: self[:2], NO_CLASSES, extent, verify, sources=self.unchecked)
        return Items(inputs, Design(self.offsets, self.weight))

    def means(self, *statistics: Any) -> list[Array]:
        """Each statistic by group, from one pass over the items of the first."""
        return mean_values(statistics[0].items_of(*self.items()), statistics)


class Weights:
    """`of_rows` is `sample_weight` divided by `scale`, or None if there is none."""

    def __init__(self, sample_weight: Any, rows: int) -> None:
        self.rows, self.scale, self.are_integers = rows, 1.0, True
        self.of_rows: Array | None = None
        self._nonzero: Array | slice = slice(None)
        if sample_weight is None:
            return
        column = argument("sample_weight", sample_weight)
        column.require_width(1, "each row has one weight")
        column.require_rows(rows)
        self.of_rows, self.scale = scaled_weights(column)
        self.are_integers = not column.is_float
        if column.extent.high == 0:
            raise InputError("sample_weight is zero in every row. One weight must be positive.")
        if column.extent.low == 0:
            self._nonzero = np.flatnonzero(self.of_rows)

    def nonzero(self, values: Array) -> Array:
        """The rows that have weight."""
        return values[self._nonzero]

    def by_column(self, truth: Array, prediction: Array, *unchecked: Column) -> Rows:
        """The rows that have weight, with each column of the two matrices as a group."""
        truth, prediction = self.nonzero(truth), self.nonzero(prediction)
        columns = truth.size // len(truth)
        weight = None if self.of_rows is None else self.nonzero(self.of_rows)
        if weight is not None and columns > 1:
            weight = np.tile(weight, columns)
        offsets = np.arange(columns + 1) * len(truth)
        return Rows(truth.ravel("F"), prediction.ravel("F"), offsets, weight, unchecked)

    def mean(self, values: Array, normalize: bool = True) -> float:
        """Without `normalize`, the weighted sum."""
        if self.of_rows is not None:
            total = (values * self.of_rows).sum() * self.scale
        else:
            total = np.count_nonzero(values) if values.dtype == bool else values.sum()
        return float(total) / (self.total if normalize else 1)

    @lazy
    def total(self) -> float:
        return float(self.rows if self.of_rows is None else self.of_rows.sum() * self.scale)


def classes_in(truth: Argument) -> list[Any]:
    """Those that occur, in order."""
    truth.require_width(1, "this metric takes one class for each row")
    truth.require_discrete()
    require_classes(truth)
    return sorted(distinct(truth))


def is_class(truth: Argument, label: Any) -> Array:
    return truth.encoded.recoded([value == label for value in distinct(truth)], 2)


def require_among(pos_label: Any, classes: list[Any]) -> None:
    """With one class only, the positive one may be absent."""
    same_type = isinstance(pos_label, str) == isinstance(classes[0], str)
    if pos_label not in classes and (len(classes) > 1 or not same_type):
        raise InputError(
            f"pos_label={pos_label!r} is not a valid label. Use one of {listing(classes)}."
        )


def implies_positive(classes: list[Any]) -> bool:
    return set(classes) <= {0, 1} or set(classes) <= {-1, 1}


def positives(truth: Argument, pos_label: Any) -> Array:
    classes = classes_in(truth)
    if pos_label is not None:
        require_among(plain(pos_label), classes)
    elif not implies_positive(classes):
        raise InputError(
            f"y_true has the classes {listing(classes)}. Say which is positive with pos_label."
        )
    return is_class(truth, 1 if pos_label is None else pos_label)


def column_codes(truth: Argument, labels: Any, scores: Argument) -> Array:
    """Each row's class as its column of `scores`, whose single column stands for two."""
    classes = classes_in(truth)
    if labels is not None:
        classes = declared_labels(labels)
        require_classes(truth, classes)
    if classes != sorted(classes):
        raise InputError(
            f"labels is [{listing(classes)}], but scikit-learn takes the columns of {scores.name} "
            "to be in sorted order. Sort both alike."
        )
    if len(classes) != max(scores.width, 2):
        raise InputError(
            f"{scores.name} is for {max(scores.width, 2)} classes, but there are {len(classes)}: "
            f"{listing(classes)}. Give a column for each, and list them all in labels."
        )
    column_of = {label: column for column, label in enumerate(classes)}
    return truth.encoded.recoded([column_of[label] for label in distinct(truth)], len(classes))


def indicators(marks: Argument) -> Array:
    """Rows by labels, as bytes."""
    marks.require_present()
    if not isinstance(marks.values, np.ndarray) or not set(distinct(marks)) <= {0, 1}:
        raise InputError(
            f"{marks.name} has {marks.width} columns, so it must mark each row's labels with 0 "
            "and 1. For several outputs of classes, pass one column at a time."
        )
    return marks.shaped(is_class(marks, 1))
