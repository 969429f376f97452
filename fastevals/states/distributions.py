"""How each column's values are spread in each period, which is all that shift needs of the rows.

They are kept apart from a state's summaries, since rows count here before their targets arrive.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.columns.column import Column
from fastevals.columns.encoding import ranked_together
from fastevals.columns.periods import Times, last_moments, names_zone, outer_times, within
from fastevals.columns.slots import MASK, MODEL_KEYWORDS, Slot
from fastevals.evidence.dataset import Dataset
from fastevals.kernels.ranking.score_tallies import least_scores, score_keys
from fastevals.states.segments import Segments
from fastevals.states.settings import Settings

_SHIFT_STEP, _MOST_SHIFT = 2, 62
NO_TIMES = Times(np.empty(0, "M8[us]"))


@dataclass(frozen=True, eq=False)
class Distribution:
    """The keys of the `cells` are the `by` columns, the period and the value. `mass` is by cell.

    Floats have lost `shift` low bits, as binned scores do. An ignored label has no mass.
    """

    cells: Segments
    mass: Array
    shift: int = 0

    @property
    def values(self) -> pa.Array:
        return self.cells.keys[-1]

    @classmethod
    def of_column(
        cls, column: Column, keys: list[Column], dataset: Dataset, label: Any = None
    ) -> "Distribution":
        design = dataset.design
        cell, cell_keys = ranked_together([key.encoded for key in (*keys, column)])
        masses = design.mass
        if masked := dataset.columns.get(MASK._replace(label=label)):
            masses = ~masked.values * (1 if masses is None else masses)
        rows, mass = (np.bincount(cell, by).astype(float) for by in (design.count, masses))
        return cls(Segments(cell_keys, rows), mass * design.weight_scale)

    @classmethod
    def merge(cls, parts: Sequence["Distribution"], names: list[str], most: int) -> "Distribution":
        merged = cls._at_shift(parts, names, max(part.shift for part in parts))
        if len(merged.cells) <= most or not pa.types.is_floating(merged.values.type):
            return merged
        values, shift = merged._floats(), merged.shift
        while shift < _MOST_SHIFT and 1 + np.count_nonzero(np.diff(_keys(values, shift))) > most:
            shift += _SHIFT_STEP
        return cls._at_shift([merged], names, shift)

    def _floats(self) -> Array:
        return np.asarray(self.values.to_numpy(zero_copy_only=False), float)

    @classmethod
    def _at_shift(
        cls, parts: Sequence["Distribution"], names: list[str], shift: int
    ) -> "Distribution":
        def binned(part: Distribution) -> Segments:
            if part.shift == shift:
                return part.cells
            values = pa.array(least_scores(_keys(part._floats(), shift), shift))
            return Segments([*part.cells.keys[:-1], values], part.cells.rows)

        cells, places = Segments.union(list(map(binned, parts)), names)
        mass = np.bincount(np.concatenate(places), np.concatenate([part.mass for part in parts]))
        return cls(cells, mass, shift)


def _keys(values: Array, shift: int) -> Array:
    return score_keys(np.ascontiguousarray(values), shift)


@dataclass(frozen=True, eq=False)
class Distributions:
    """`task` is what the predictions alone imply. Targets are kept only if they are classes.

    `times` are the outer ones of each period, or None if some rows came from a file without them.
    """

    task: str
    by_slot: dict[Slot, Distribution]
    times: Times | None

    @classmethod
    def of_predictions(
        cls, dataset: Dataset, keys: list[Column], times: Times, settings: Settings
    ) -> "Distributions":
        dataset.require_present()
        by_slot = {
            slot: Distribution.of_column(_checked(slot, dataset), keys, dataset, slot.label)
            for slot in dataset.problem.slots
            if slot.keyword in MODEL_KEYWORDS
        }
        return cls.merge([cls(dataset.problem.task_without_targets(), by_slot, times)], settings)

    @classmethod
    def merge(cls, parts: Sequence["Distributions"], settings: Settings) -> "Distributions":
        slots = dict.fromkeys(slot for part in parts for slot in part.by_slot)
        by_slot, keys = {}, list(settings.under("by").values())
        sharing = Counter(slot[:2] for slot in slots)  # a model's classes share its room
        for slot in slots:
            of_slot = [part.by_slot[slot] for part in parts if slot in part.by_slot]
            names = [*keys, settings.slots.get(slot, slot.keyword)]
            most = settings.max_scores // sharing[slot[:2]]
            by_slot[slot] = Distribution.merge(of_slot, names, most)
        # Whole numbers alone would pass for classes.
        is_numeric = any(part.task == "regression" for part in parts)
        known = [part.times for part in parts if part.times]
        assert settings.every
        times = outer_times(known, settings.every) if len(known) == len(parts) else None
        return cls("regression" if is_numeric else parts[0].task, by_slot, times)

    @property
    def of_all_rows(self) -> Segments:
        """The cells of a column that every row has, with a target or without."""
        return next(self.by_slot[slot].cells for slot in self.by_slot if slot.keyword != "y_true")

    def whole_periods_in(self, span: Any, every: str) -> tuple[Any, Any]:
        """A span of the same rows that starts and ends with stored periods, and names no zone."""
        starts = np.unique(np.asarray(self.of_all_rows.keys[-2], "M8[us]"))
        lasts = last_moments(starts, every)
        times = self.times or Times(np.append(starts, lasts))
        inside = within(times, span)
        if not self.times and names_zone(span, starts):
            raise InputError(
                "reference names a zone, but some rows of this state were saved with their local "
                "clock alone. Write its ends as that clock showed them, without a zone."
            )
        # A period is wholly out only if all its rows lie to one side.
        period, (start, end) = lasts.searchsorted(times.clock), span
        late, early = (np.bincount(period, within(times, s)) for s in ((start, None), (None, end)))
        touched = np.flatnonzero((late > 0) & (early > 0))
        if not len(touched):
            return lasts[-1], starts[0]  # which has none
        if not inside[(touched[0] <= period) & (period <= touched[-1])].all():
            raise InputError(
                f"The reference cuts through a {every}, and this state keeps each {every} whole. "
                "Let it start and end with whole ones."
            )
        return starts[touched[0]], lasts[touched[-1]]


def _checked(slot: Slot, dataset: Dataset) -> Column:
    """Anything but predicted classes must be numbers. Queries have none, and are only counted."""
    if (column := dataset.columns.get(slot)) is None:
        return Column(slot.keyword, np.zeros(dataset.design.size))
    return column if slot.keyword == "y_pred" else Column(column.name, column.numbers)
