"""The keywords that name columns, declared once for every verb."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

from fastevals._errors import InputError, suggestion

UNNAMED_MODEL = "model"


class Columns(TypedDict, total=False):
    """See `Predictions` for the meaning of each."""

    y_true: Any
    y_pred: Any
    y_score: Any
    y_proba: Any
    task: Literal["classification", "regression"] | None
    positive: Any
    labels: Iterable[Any] | None
    threshold: float | None
    sample_weight: Any
    count: Any
    cluster: Any
    missing: Literal["error", "drop"]
    encoding: str | None


def require_known(keywords: Mapping[str, Any]) -> None:
    for keyword in keywords:
        if keyword not in Columns.__annotations__:
            near = suggestion(keyword, Columns.__annotations__)
            raise TypeError(f"Unexpected keyword argument {keyword!r}.{near}")


def named_columns(keyword: str, given: Any, unnamed: str, has_data: bool) -> dict[str, Any]:
    """One column or several, by name: a column's own, a dict's key, or else `unnamed`."""
    if given is None:
        return {}
    if isinstance(given, str):
        return {given: given}
    if isinstance(given, Mapping):
        pairs = [(str(name), column) for name, column in given.items()]
    elif has_data and isinstance(given, list | tuple) and all(isinstance(v, str) for v in given):
        pairs = [(name, name) for name in given]
    else:
        return {unnamed: given}
    if not pairs or len(dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise InputError(f"{keyword} must name one or more columns, each once, not {names}.")
    return dict(pairs)
