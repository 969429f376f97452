"""True values on a few rows, beside a proxy for them on all."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.binding import Binding
from fastevals.binding.classes import distinct
from fastevals.binding.shape import ByRow
from fastevals.binding.sums import totals_of
from fastevals.columns.arrays import as_arrow, as_values, is_text
from fastevals.columns.column import Column
from fastevals.columns.keywords import Columns
from fastevals.columns.slots import Slot, columns_under
from fastevals.kernels.coding.places import places_of
from fastevals.runtime.memory import empty


def with_and_without_truth(columns: ByRow, keywords: Columns) -> tuple[ByRow, ByRow]:
    """The columns with the proxy where the true values are missing, and with it everywhere.

    Each has the other's values as its proxy, so that both drop the same rows.
    """
    if keywords.get("ignore") is not None:
        raise InputError("proxy does not go with ignore. Filter those rows out first.")
    with_truth, without = dict(columns), dict(columns)
    for truth_slot, proxy_slot in _paired_slots(columns):
        truth, proxy = columns[truth_slot], columns[proxy_slot]
        assert isinstance(truth, Column)
        assert isinstance(proxy, Column)
        if keywords.get("missing") != "drop":
            proxy.require_present()
        missing = truth.missing_rows()
        is_labelled = np.ones(len(truth), bool) if missing is None else ~missing
        filled = _filled(truth, places_of(is_labelled), proxy)
        with_truth |= {
            truth_slot: filled,
            Slot("labelled", truth_slot.name): Column(truth.name, is_labelled),
        }
        without |= {truth_slot: proxy, proxy_slot: filled}
    return with_truth, without


def _paired_slots(columns: ByRow) -> list[tuple[Slot, Slot]]:
    """By name if they have the same names, and otherwise in order."""
    truths = [slot for slot in columns if slot.keyword in ("y_true", "outcome")]
    proxies = [slot for slot in columns if slot.keyword == "proxy"]
    if len(truths) != len(proxies):
        raise InputError(
            f"proxy has {len(proxies)} columns, and y_true or outcome has {len(truths)}. "
            "Give each column of true values its own proxy, in the same order."
        )
    if {slot.name for slot in truths} == {slot.name for slot in proxies}:
        proxies = [Slot("proxy", slot.name) for slot in truths]
    return list(zip(truths, proxies, strict=True))


def _filled(truth: Column, labelled: Array, proxy: Column) -> Column:
    if not len(labelled):
        return proxy
    name, known = f"{truth.name} or {proxy.name}", (given := truth.at(labelled)).values
    if given.dtype is None and is_text(known.type) and "" in (labels := distinct(given)):
        is_empty = given.encoded.recoded([label == "" for label in labels], 2) > 0
        given.refuse(is_empty, "empty text", "Make it null where a row has no true value.")
    if isinstance(known, np.ndarray) and isinstance(proxy.values, np.ndarray):
        # A gap makes floats of true labels, which the proxy's own type holds just as well.
        with np.errstate(invalid="ignore"):
            fits = np.array_equal(known, known.astype(proxy.values.dtype))
        filled = empty(
            len(proxy), proxy.values.dtype if fits else np.result_type(known, proxy.values)
        )
        filled[:] = proxy.values
        filled[labelled] = known
        return Column(name, filled)
    sides = as_arrow(proxy.values), as_arrow(known)
    if is_text(sides[0].type) != is_text(sides[1].type):
        raise InputError(
            f"Text cannot match numbers, and only one of {truth.name} and {proxy.name} is text. "
            "Write them alike."
        )
    kind = pa.large_string() if is_text(sides[0].type) else pa.float64()
    rows = np.arange(len(proxy))
    rows[labelled] = len(proxy) + np.arange(len(labelled))
    both = pa.chunked_array([side.cast(kind) for side in sides])
    return replace(Column(name, as_values(both, name)).at(rows), origins=None)


def require_true_values(binding: Binding) -> None:
    for marks in columns_under(binding.columns_by_row, "labelled"):
        if not np.any(marks.values):
            raise InputError(
                f"{marks.name} has no true value, so its proxy cannot be corrected. Label a random "
                "sample of the rows or, to trust the proxy as it is, pass it as y_true or outcome."
            )


def labelled(binding: Binding, model: str) -> Array:
    """Whether each item has the model's true value."""
    marks = {s.name: c for s, c in binding.columns_by_row.items() if s.keyword == "labelled"}
    by_row = (marks[model] if len(marks) > 1 else next(iter(marks.values()))).values
    if not (gathered := binding.gathered):
        return np.asarray(by_row)
    share = totals_of(binding, model, by_row) / totals_of(binding, model, np.ones(len(by_row)))
    if len(partly := np.flatnonzero((share > 0) & (share < 1))):
        items = gathered.items if binding.kept is None else gathered.items[binding.kept]
        noun = gathered.gathering.noun
        raise InputError(
            f"Only some rows have a true value in {len(partly):,} values of {noun}: "
            f"{gathered.gathering.named(items[partly])}. Label all the rows of each {noun} or none."
        )
    return np.asarray(share == 1)
