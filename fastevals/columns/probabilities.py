"""Class probabilities: binding their columns to classes by name, and checking their rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastevals._errors import InputError, listing
from fastevals._types import Array
from fastevals.columns.classes import Classes, like
from fastevals.columns.column import Column
from fastevals.columns.keywords import UNNAMED_MODEL
from fastevals.kernels.class_probabilities import scan_rows


def _by_class(given: Any) -> Any:
    """A frame's columns are named for their classes."""
    names = getattr(given, "column_names", None) or getattr(given, "columns", None)
    return given if names is None else {name: given[name] for name in names}


def _is_matrix(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return bool(given) and np.ndim(given[0]) == 1 and len(given[0]) > 1
    shape: Any = getattr(given, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def probability_columns(given: Any, labels: Any) -> dict[str, dict[Any, Any]]:
    """`y_proba` as model to class to column."""
    if given is None:
        return {}
    several = (
        isinstance(given, Mapping)
        and given
        and all(isinstance(own, Mapping) or _is_matrix(own) for own in given.values())
    )
    models = {str(name): own for name, own in given.items()} if several else {UNNAMED_MODEL: given}
    return {model: _columns(_by_class(own), labels) for model, own in models.items()}


def _columns(given: Any, labels: Any) -> dict[Any, Any]:
    if isinstance(given, Mapping) and len(given) > 1:
        return dict(given)
    if not _is_matrix(given):
        raise InputError(
            "y_proba takes {class: column} for every class, or a matrix of rows by classes. "
            "Pass one column of probabilities as y_score."
        )
    try:
        matrix = np.asanyarray(given)
    except ValueError as error:
        raise InputError(
            "The rows of y_proba differ in length. Give each a value per class."
        ) from error
    if labels is None or len(labels) != matrix.shape[1]:
        raise InputError(
            f"y_proba is a matrix of {matrix.shape[1]} columns, so labels must list the class of "
            "each, in order: for scikit-learn, labels=model.classes_."
        )
    return dict(zip(labels, matrix.T, strict=True))


@dataclass(frozen=True)
class Probabilities:
    """One model's columns in the order of the classes, as they are and as one matrix."""

    columns: list[Column]
    matrix: Array
    likeliest: Array


def checked_probabilities(given: dict[Any, Column], classes: Classes, name: str) -> Probabilities:
    by_class = {like(label, classes.labels[0]): column for label, column in given.items()}
    if by_class.keys() != classes.index.keys():
        raise InputError(
            f"{name} has columns for {listing(by_class)}, but the classes are "
            f"{listing(classes.labels)}. Give one column for each class, under its name."
        )
    columns = [by_class[label] for label in classes.labels]
    for column in columns:
        column.require_probabilities()
    narrow = all(column.numbers.dtype == np.float32 for column in columns)
    matrix = np.stack(
        [column.numbers for column in columns], axis=1, dtype=np.float32 if narrow else float
    )
    likeliest, totals = scan_rows(matrix)
    # What rounding each probability to three decimals can add up to.
    if (off := np.abs(totals - 1) > min(0.0005 * len(columns), 0.01) + 1e-6).any():
        Column(name, totals, columns[0].origins).refuse(
            off,
            "a total other than 1",
            "Check that no class is left out, or divide each row by its total.",
        )
    return Probabilities(columns, matrix, likeliest)
