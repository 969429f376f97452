"""Which way is better, for the columns of a table of results."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from fastevals._errors import InputError, listing, require_choice
from fastevals._types import Array
from fastevals.metrics._lookup import definition_of
from fastevals.metrics._metric import Definition, Metric

_NEGATED_SCORER = re.compile("(test_|train_)?neg_")


def columns_of(metrics: Any) -> dict[str, Definition | None]:
    """Each column of results, with the metric that it is named for, if any."""
    several = isinstance(metrics, Iterable) and not isinstance(metrics, str)
    columns = dict(map(_column_and_metric, metrics if several else [metrics]))
    if not columns:
        raise InputError("metrics is empty. Name at least one column of results.")
    return columns


def _column_and_metric(metric: Any) -> tuple[str, Definition | None]:
    if isinstance(metric, Metric):
        return metric.name, definition_of(metric)
    if not isinstance(metric, str):
        raise InputError(f"metrics takes the names of columns of results, not {metric!r:.60}.")
    # A user's table says nothing of a column but its name, which may end in a class: recall[cat].
    without_class, _, _ = metric.partition("[")
    try:
        return metric, definition_of(without_class)
    except InputError:
        return metric, None


def implied_direction(
    column: str, metric: Definition | None, by_model: dict[str, Array], of_search: bool
) -> str | None:
    """From the column's name and the sign of its results, or None where those leave a doubt."""
    by_name = metric.direction if metric else None
    positive = [model for model, results in by_model.items() if results.max() > 0]
    if of_search:  # every scorer rises with merit, so a loss that stayed positive is in doubt
        return None if by_name not in (None, "higher") and positive else "higher"
    if metric is None:
        return "higher" if _NEGATED_SCORER.match(column) else None
    # A loss that is never below 0 was negated, as by scikit-learn's scorers.
    is_loss = by_name == "lower" and metric.bounds[0] >= 0
    negated = [m for m, results in by_model.items() if m not in positive and results.min() < 0]
    if not (is_loss and negated):
        return by_name
    if positive:
        raise InputError(
            f"{column!r} is negative for the model {negated[0]!r} and positive for "
            f"{positive[0]!r}. If it was negated, as by scikit-learn's scorers, give all the "
            'results one sign. Otherwise say which way is better: direction="higher" or "lower".'
        )
    return "higher"


def asked_directions(columns: dict[str, Definition | None], direction: Any) -> dict[str, str]:
    """The keyword `direction`, by column."""
    if direction is None:
        return {}
    asked = dict(direction) if isinstance(direction, Mapping) else dict.fromkeys(columns, direction)
    for column, way in asked.items():
        require_choice("direction", way, ("higher", "lower"))
        if column not in columns:
            raise InputError(f"direction names {column!r}, but the metrics are {listing(columns)}.")
        usual = metric.direction if (metric := columns[column]) else None
        if isinstance(direction, str) and len(columns) > 1 and usual not in (None, way):
            raise InputError(
                f"direction={way!r} would also reverse {column!r}. Give it for each metric that "
                "needs it, as {metric: direction}."
            )
    return asked
