"""The keywords that name columns, declared once for every verb."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

from fastevals._errors import InputError, suggestion

UNNAMED_MODEL = "model"


class _OfRows(TypedDict, total=False):
    y_true: Any
    y_pred: Any
    y_score: Any
    y_proba: Any
    y_logits: Any
    outcome: Any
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
    threshold: float | None
    missing: Literal["error", "drop"]
    ignore: Any
    encoding: str | None
    escape: str | None


def names_columns(keywords: Mapping[str, Any]) -> bool:
    return any(keywords.get(keyword) is not None for keyword in ValueKeywords.__annotations__)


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
