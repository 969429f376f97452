"""Rows pair by position, which is in doubt where pandas would pair them otherwise."""

from collections.abc import Iterator, Mapping
from typing import Any

from fastevals._errors import InputError
from fastevals.columns.keywords import Crossed, Serial

_NOT_OF_ROWS = ("labels", "ignore")

Indexes = Mapping[str, Any]


def indexes_of(arguments: Mapping[str, Any]) -> Indexes:
    """The index of each Series or frame among the arguments, by what messages call it."""
    of_rows = (keyword for keyword in arguments if keyword not in _NOT_OF_ROWS)
    return dict(found for keyword in of_rows for found in _indexes(keyword, arguments[keyword]))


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


def _indexes(name: str, argument: Any) -> Iterator[tuple[str, Any]]:
    if hasattr(argument, "iloc"):
        if hasattr(argument.index, "equals"):  # Dask's is not in memory
            yield name, argument.index
    elif isinstance(argument, dict | Serial | Crossed):
        for key, part in (argument if isinstance(argument, dict) else vars(argument)).items():
            yield from _indexes(f"{name} {key!r}", part)


def _have_same_labels(first: Any, second: Any) -> bool:
    if len(first) != len(second) or first.nlevels != second.nlevels:
        return False
    return bool(first.isin(second).all() and second.isin(first).all())
