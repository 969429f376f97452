"""The keywords that name columns, declared once for every verb, and what they take."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from fastevals._errors import InputError, suggestion

UNNAMED_MODEL = "model"
ONLY_ARRAYS = (
    "dense=True takes arrays in memory, by keyword or in a dict, and not frames, files, Dask or "
    "Spark. Update an fe.Accumulator(dense=True) with each batch of tensors, or store a row for "
    "each element, with a column to name as the cluster."
)
OR_DENSE = "For sequences or images, pass tensors in memory with dense=True."
_NOT_OF_ROWS = ("labels", "ignore")

Indexes = Mapping[str, Any]


class _OfRows(TypedDict, total=False):
    y_true: Any
    y_pred: Any
    y_score: Any
    y_proba: Any
    y_logits: Any
    outcome: Any
    proxy: Any
    model: Any
    item: Any
    query: Any
    columns: Any
    sample_weight: Any
    count: Any
    cluster: Any


class ValueKeywords(_OfRows, total=False):
    """The keywords that hold a value for each row. See `Predictions`."""

    by: Any


class Columns(_OfRows, total=False):
    """See `Predictions` for the meaning of each."""

    direction: Literal["higher", "lower"] | None
    task: Literal["classification", "regression"] | None
    positive: Any
    labels: Iterable[Any] | None
    threshold: float | Mapping[str, float] | None
    missing: Literal["error", "drop"]
    ignore: Any
    dense: bool
    encoding: str | None
    escape: str | None


@dataclass(frozen=True, eq=False)
class Serial:
    """For `cluster=`: rows that share a day, or lie on nearby days, are not independent.

    Args:
        column: The name or the values of a column of dates, times or numbers. Each distinct
            value is a cluster, and only their order counts.

    >>> import fastevals as fe
    >>> flights, days = fe.datasets.flights(), fe.Serial("date")
    >>> fe.Predictions(flights, y_true="late", y_score="p_boosted", cluster=days, missing="drop")
    <Predictions of 'p_boosted': ... rows, ... dropped>
    """

    __module__ = "fastevals"

    column: Any


@dataclass(frozen=True, eq=False)
class Crossed:
    """For `cluster=`: rows that share a value of either column are not independent.

    Args:
        first: The name or the values of one column, such as the day.
        second: Those of the other, such as the user.

    >>> import fastevals as fe
    >>> flights, both = fe.datasets.flights(), fe.Crossed("date", "carrier")
    >>> late = {"y_true": "late", "y_score": "p_boosted", "missing": "drop"}
    >>> fe.evaluate(flights, **late, cluster=both)["brier"].method
    'two-way clustered hall'
    """

    __module__ = "fastevals"

    first: Any
    second: Any


def names_columns(keywords: Mapping[str, Any]) -> bool:
    return any(keywords.get(keyword) is not None for keyword in ValueKeywords.__annotations__)


def is_dense(keywords: Mapping[str, Any]) -> bool:
    if not isinstance(dense := keywords.get("dense", False), bool):
        raise InputError(f"dense must be True or False, not {dense!r:.40}.")
    return dense


def require_known(keywords: Mapping[str, Any]) -> None:
    for keyword in keywords:
        if keyword not in Columns.__annotations__:
            near = suggestion(keyword, Columns.__annotations__)
            raise TypeError(f"Unexpected keyword argument {keyword!r}.{near}")


def named_columns(keyword: str, columns: Any, unnamed: str, has_data: bool) -> dict[str, Any]:
    """One column or several, each under its name in the data, its key in a dict, or `unnamed`."""
    if columns is None:
        return {}
    if isinstance(columns, str):
        return {columns: columns}
    if keyword == "cluster" and isinstance(columns, Serial):
        return _one_column("fe.Serial", columns.column, unnamed, has_data)
    if keyword == "cluster" and isinstance(columns, Crossed):
        first = _one_column("fe.Crossed", columns.first, "first", has_data)
        second = _one_column("fe.Crossed", columns.second, "second", has_data)
        if first.keys() == second.keys():
            raise InputError(f"fe.Crossed names {next(iter(first))!r} twice. Give it two columns.")
        return first | second
    # Without data to look them up in, a list of strings is a column of labels.
    may_list_names = has_data and isinstance(columns, list | tuple)
    if isinstance(columns, Mapping):
        names, columns = list(map(str, columns)), columns.values()
    elif may_list_names and all(isinstance(name, str) for name in columns):
        names = list(columns)
    else:
        return {unnamed: columns}
    if not names or len(set(names)) < len(names):
        raise InputError(f"{keyword} must name one or more columns, each once, not {names}.")
    return dict(zip(names, columns, strict=True))


def _one_column(kind: str, argument: Any, unnamed: str, has_data: bool) -> dict[str, Any]:
    columns = named_columns("cluster", argument, unnamed, has_data)
    if len(columns) != 1 or isinstance(argument, Serial | Crossed):
        raise InputError(f"Each argument of {kind} is one column: give its name or its values.")
    return columns


def indexes_of(arguments: Mapping[str, Any]) -> Indexes:
    """The index of each Series or frame among the arguments, by what messages call it."""
    indexes: dict[str, Any] = {}
    for name, argument in arguments.items():
        if name in _NOT_OF_ROWS:
            continue
        if hasattr(argument, "iloc"):
            if hasattr(argument.index, "equals"):  # Dask's is not in memory
                indexes[name] = argument.index
        elif isinstance(argument, dict | Serial | Crossed):
            parts = argument if isinstance(argument, dict) else vars(argument)
            indexes |= indexes_of({f"{name} {key!r}": part for key, part in parts.items()})
    return indexes


def require_one_order(indexes: Indexes) -> None:
    """Refuse two indexes that have the same labels in different orders.

    Either pairing may be meant: a Series that was sorted keeps its labels, but predictions for a
    shuffled frame get new ones from 0. Indexes with other labels can only pair by position.
    """
    unlike: dict[str, Any] = {}
    for name, index in indexes.items():
        if any(index.equals(other) for other in unlike.values()):
            continue
        for other_name, other in unlike.items():
            if _have_same_labels(index, other):
                raise InputError(
                    f"{name} has the index of {other_name} in another order, so their rows could "
                    "pair by label or by position. To pair by label, call .sort_index() on both. "
                    "To pair by position, pass .to_numpy()."
                )
        unlike[name] = index


def _have_same_labels(first: Any, second: Any) -> bool:
    if len(first) != len(second) or first.nlevels != second.nlevels:
        return False
    return bool(first.isin(second).all() and second.isin(first).all())
