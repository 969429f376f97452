"""Updates that give the values themselves, to an accumulator that has no column names."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastevals._errors import InputError, listing, require_choice, suggestion
from fastevals.binding.classes import plain
from fastevals.columns.keywords import (
    UNNAMED_MODEL,
    Columns,
    ValueKeywords,
    indexes_of,
    named_columns,
    require_one_order,
)
from fastevals.columns.slots import MATRIX_KEYWORDS, MODEL_KEYWORDS, Slot, slots_of
from fastevals.states.intake import WithMatrices, require_servable
from fastevals.states.settings import NeedsRows, Settings

_SLOT_OF_A_SINGLE = {
    **{keyword: Slot(keyword) for keyword in ("y_true", "sample_weight", "count", "model")},
    **{keyword: Slot(keyword, UNNAMED_MODEL) for keyword in MODEL_KEYWORDS},
    **{
        keyword: Slot(keyword, keyword)
        for keyword in ("cluster", "by", "columns", "item", "query", "proxy")
    },
}


def require_servable_by_some_values(settings: Settings) -> None:
    """Refuse now what would be wrong whichever keywords the first update has."""
    if (task := settings.options["task"]) is not None:
        require_choice("task", task, ("classification", "regression"))
    for keywords in (("y_true", "y_pred"), ("y_true", "y_score"), ("outcome",)):
        slots = [_SLOT_OF_A_SINGLE[keyword] for keyword in (*keywords, "cluster")]
        try:
            require_servable(replace(settings, slots=_column_names(slots)))
        except NeedsRows:
            raise
        except InputError:
            continue  # other keywords may suit these settings


def values_by_slot(values: Mapping[str, Any], settings: Settings) -> dict[Slot, Any]:
    for keyword in values.keys() - ValueKeywords.__annotations__.keys():
        if keyword in Columns.__annotations__:
            raise InputError(f"{keyword} holds for every update, so give it to the Accumulator.")
        near = suggestion(keyword, ValueKeywords.__annotations__)
        raise TypeError(f"Unexpected keyword argument {keyword!r}.{near}")
    if not settings.takes_values:
        raise InputError(
            "This Accumulator was given column names, so update takes a frame, a dict of columns "
            "or files. To pass values by keyword, make it without column names."
        )
    if all(type(column) is np.ndarray and column.ndim == 1 for column in values.values()):
        # The usual step of a loop, for which `slots_of` would take as long as all the rest.
        slots = {_SLOT_OF_A_SINGLE[keyword]: column for keyword, column in values.items()}
        if slots.keys() == settings.slots.keys():
            return slots
    require_one_order(indexes_of(values))
    slots = slots_of(
        {**values, "labels": settings.options["labels"], "dense": settings.dense}, has_data=False
    )
    for name, column in named_columns("by", values.get("by"), "by", has_data=False).items():
        slots[Slot("by", name)] = column
    return slots


def settings_for(columns: dict[Slot, Any], settings: Settings) -> Settings:
    """The first update settles which columns there are, and the others must have the same."""
    for slot, column in columns.items():
        if isinstance(column, str):
            raise InputError(
                f"{slot.keyword}={column!r} names a column, but update takes the values. "
                "Pass those, or give the names to the Accumulator and a frame to update."
            )
    if not any(slot.keyword in ("y_true", "outcome") for slot in columns):
        raise InputError("y_true is needed: the targets of this batch.")
    if not settings.slots:
        slots = [slot._replace(label=plain(slot.label)) for slot in columns]
        settings = replace(settings, slots=_column_names(slots))
        require_servable(settings)
    elif columns.keys() != settings.slots.keys():
        surplus = [_spelled(slot) for slot in columns if slot not in settings.slots]
        lacking = [_spelled(slot) for slot in settings.slots if slot not in columns]
        differences = {"adds": surplus, "lacks": lacking}
        told = " and ".join(f"{verb} {listing(s)}" for verb, s in differences.items() if s)
        raise InputError(
            f"Beside the first update, this one {told}. Give every update the same keywords and "
            "models, or call reset() to start again."
        )
    return settings


def as_batch(values: Mapping[str, Any], columns: dict[Slot, Any], settings: Settings) -> Any:
    """Under the state's names, except that a matrix in the state's order of classes stays whole."""
    if settings.dense:
        return {name: columns[slot] for slot, name in settings.slots.items()}
    is_in_order = list(columns) == list(settings.slots)
    whole: Any = {k: values[k] for k in MATRIX_KEYWORDS if k in values} if is_in_order else {}
    named = {name: columns[s] for s, name in settings.slots.items() if s.keyword not in whole}
    return WithMatrices(named, whole)


def _column_names(slots: Iterable[Slot]) -> dict[Slot, str]:
    """What messages about rows would call the columns or, if two are alike, their full spelling."""
    short = {slot: _short_name(slot) for slot in slots}
    distinct = len(set(short.values())) == len(short)
    return short if distinct else {slot: _spelled(slot) for slot in short}


def _short_name(slot: Slot) -> str:
    if slot.label is not None:
        return str(slot.label)
    return slot.keyword if slot.name in ("", UNNAMED_MODEL) else slot.name


def _spelled(slot: Slot) -> str:
    is_single = slot.name == _SLOT_OF_A_SINGLE[slot.keyword].name
    model = "" if is_single else f"[{slot.name}]"
    return slot.keyword + model + ("" if slot.label is None else f"[{plain(slot.label)!r}]")
