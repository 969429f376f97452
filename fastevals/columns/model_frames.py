"""A frame with a column for each model, which must not be mistaken for one of classes."""

from typing import Any

import numpy as np

from fastevals._errors import InputError, listing
from fastevals._types import Array
from fastevals.columns.arrays import as_arrow, as_values

_PROBED_ROWS = 1000
_ROUNDING = 0.02  # of probabilities that were saved with two digits
_IMPLIED_POSITIVES = {"1", "1.0", "True", "true"}


def columns_by_model(keyword: str, frame: Any, positive: Any) -> dict[str, Any]:
    """`frame` is of pandas, Polars or Arrow."""
    names = list(getattr(frame, "column_names", None) or frame.columns)
    if len(set(map(str, names))) < len(names):
        raise InputError(f"{keyword} has the columns {listing(names)}. Give each its own name.")
    columns = {str(name): frame[name] for name in names}
    if keyword != "outcome" and (sign := _sign_of_classes(keyword, columns, positive)):
        raise InputError(
            f"{keyword} is a frame of {listing(names)}, which may be classes and not models: "
            f"{sign}. Pass the positive class's column as y_score, or those of all the classes as "
            f"y_proba. If they are models, pass a dict: {keyword}={{name: column, ...}}."
        )
    return columns


def _sign_of_classes(keyword: str, columns: dict[str, Any], positive: Any) -> str | None:
    if columns.keys() & (_IMPLIED_POSITIVES if positive is None else {str(positive)}):
        return "one has the name of the positive class"
    if all(name.removeprefix("column_").isdigit() for name in columns):  # Polars numbers them so
        return "they have numbers for names"
    if _share_one_total(_first_rows(keyword, columns)):
        return "they have the same total in every row"
    return None


def _first_rows(keyword: str, columns: dict[str, Any]) -> Array:
    """Those that are complete, as columns by rows. There are none unless all hold numbers."""
    heads = (getattr(column, "iloc", column)[:_PROBED_ROWS] for column in columns.values())
    values = [as_arrow(as_values(head, keyword)) for head in heads]
    try:
        numbers = np.array([column.to_pylist() for column in values], float)
    except (TypeError, ValueError):
        return np.empty((len(columns), 0))
    return numbers[:, np.isfinite(numbers).all(axis=0)]


def _share_one_total(numbers: Array) -> bool:
    """As probabilities do, or their logarithms, or percentages, or margins of opposite signs."""
    if not numbers.size:
        return False
    numbers = np.exp(numbers) if numbers.max() <= 0 else numbers
    totals, widest = numbers.sum(axis=0), np.ptp(numbers, axis=1).max()
    return bool(np.abs(totals - 1).max() <= _ROUNDING or np.ptp(totals) < _ROUNDING * widest)
