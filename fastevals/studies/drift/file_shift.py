"""The distributions in the periods of long files, a range of values in each pass."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._types import Array
from fastevals.binding.classes import distinct
from fastevals.columns.column import Column
from fastevals.columns.slots import Slot
from fastevals.evidence.dataset import Dataset
from fastevals.inference.shift import NumericShift, Sample
from fastevals.passes.slotted import REFERENCE, SLOT, WithReference
from fastevals.studies.drift.file_timeline import FileTimeline, added_column, masses_of
from fastevals.studies.drift.shift import Distributions, Samples, shared_slots, sorted_labels

# An entry is a group, a value and a mass. It is copied when it is trimmed, and when it is sorted.
_BYTES_AN_ENTRY = 64
_ENTRIES_AT_ONCE = 2**19


class _Masses:
    """The mass of each value in each group, for the lowest values above a `floor`.

    To stay within about `most` entries, it lowers its `ceiling`, which is included.
    """

    def __init__(self, floor: Any = None, most: float = np.inf) -> None:
        self._floor, self._most, self.ceiling = floor, most, None
        self._tables: list[pa.Table] = []

    def add(self, groups: Array, values: Array, masses: Array) -> None:
        chosen = groups >= 0
        if self._floor is not None:
            chosen &= values > self._floor
        if self.ceiling is not None:
            chosen &= values <= self.ceiling
        entries = {"group": groups[chosen], "value": values[chosen], "mass": masses[chosen]}
        self._tables.append(_summed(pa.table(entries)))
        if sum(map(len, self._tables)) > self._most:
            self._trim()

    def _trim(self) -> None:
        table, kept = self.table, int(self._most * 0.75)
        values = table["value"].to_numpy()
        self.ceiling = np.partition(values, kept)[kept]
        at_ceiling = _summed(table.filter(values == self.ceiling))
        self._tables = [table.filter(values < self.ceiling), at_ceiling]

    @property
    def table(self) -> pa.Table:
        return pa.concat_tables(self._tables, promote_options="permissive")

    def join_ties(self) -> None:
        self._tables = [_summed(self.table)]

    def ascending(self) -> Iterator[pa.Table]:
        """In short pieces, which no value straddles."""
        table = self.table.combine_chunks()
        self._tables = []
        values = table["value"].to_numpy()
        order = np.argsort(values)
        starts = values.searchsorted(values[order[::_ENTRIES_AT_ONCE]], sorter=order)
        for start, stop in pairwise([*np.unique(starts), len(order)]):
            yield table.take(order[start:stop])


def _summed(entries: pa.Table) -> pa.Table:
    sums = entries.group_by(["group", "value"], use_threads=False).aggregate([("mass", "sum")])
    return sums.select(["group", "value", "mass_sum"]).rename_columns(entries.column_names)


class FileDistributions(Distributions):
    """The groups of `_Masses` are the occupied slots, and then the references."""

    def __init__(self, timeline: FileTimeline, with_targets: bool) -> None:
        self._timeline, outside = timeline, timeline.outside
        self._with_targets = with_targets
        if not with_targets:
            outside = outside and outside.without_targets()
        census = timeline.census(with_targets)
        assert census.example
        reference_of_slot, groups = timeline.reference_of_slots(census), timeline.group_count
        self._source, self._outside = WithReference(timeline.files, reference_of_slot), outside
        self.shared_slots = list(shared_slots(census.example, outside or census.example))
        self.slots, self.rows = census.slots, census.rows[census.slots]
        if outside:
            timeline.outside_groups(outside)  # refuses one with no rows
            self._outside_group = group = timeline.matching_groups(outside) % (groups + 1)
            rows, mass = outside.grouped().design.count, masses_of(outside)
        else:
            group, rows, mass = reference_of_slot, census.rows_in_span, census.mass_in_span
        rows, mass = (np.bincount(group, each, groups + 1)[:-1] for each in (rows, mass))
        occupied = np.flatnonzero(rows)
        self.reference_of, self.has_reference = timeline.references_of(self.slots, occupied)
        self._reference_rows, self._masses = (
            rows[occupied],
            (census.mass[self.slots], mass[occupied]),
        )
        self._place_of_slot = np.full(timeline.size + 1, -1, np.int32)
        self._place_of_slot[self.slots] = np.arange(len(self.slots))
        self._place_of_reference = np.full(groups + 1, -1, np.int32)
        self._place_of_reference[occupied] = len(self.slots) + np.arange(len(occupied))

    def _read(
        self,
        slot: Slot,
        reference_slot: Slot,
        values_of: Callable[[Column], Array],
        add: Callable[[Array, Array, Array], None],
    ) -> None:
        def visit(dataset: Dataset) -> None:
            values, masses = values_of(dataset.binding.columns[slot]), masses_of(dataset)
            add(self._place_of_slot[added_column(dataset, SLOT)], values, masses)
            add(self._place_of_reference[added_column(dataset, REFERENCE)], values, masses)

        self._timeline.visit(self._source, self._with_targets, visit, "Measuring the shift")
        if outside := self._outside:
            values = values_of(outside.binding.columns[reference_slot])
            add(self._place_of_reference[self._outside_group], values, masses_of(outside))

    def _samples(self, entries: pa.Table) -> Samples:
        group, values, mass = (column.to_numpy() for column in entries.columns)
        group = group.astype(np.int64)
        of_periods, slots = group < len(self.slots), len(self.slots)
        rest = ~of_periods
        return Samples(
            Sample(group[of_periods], mass[of_periods], self.rows, values[of_periods]),
            Sample(group[rest] - slots, mass[rest], self._reference_rows, values[rest]),
        )

    def of_classes(self, slot: Slot, reference_slot: Slot) -> tuple[list[Any], Samples]:
        code_of: dict[Any, int] = {}
        masses = _Masses()

        def codes(column: Column) -> Array:
            codes = [code_of.setdefault(label, len(code_of)) for label in distinct(column)]
            return column.encoded.recoded(codes, len(code_of)).astype(np.int64)

        def add(groups: Array, values: Array, mass: Array) -> None:
            masses.add(groups, values, mass)
            masses.join_ties()

        self._read(slot, reference_slot, codes, add)
        labels = sorted_labels(code_of)
        rank = np.argsort([code_of[label] for label in labels])
        samples = self._samples(masses.table)
        return labels, Samples._make(side._replace(values=rank[side.values]) for side in samples)

    def of_numbers(self, slot: Slot, reference_slot: Slot) -> tuple[Array, Array]:
        shift = NumericShift(*self._masses, self.reference_of)
        most = self._source.most_bytes // _BYTES_AN_ENTRY
        floor = None
        while True:
            masses = _Masses(floor, most)
            self._read(slot, reference_slot, _wide_numbers, masses.add)
            for entries in masses.ascending():
                shift.add(*self._samples(entries))
            if (floor := masses.ceiling) is None:
                return shift.stability_index(self.rows, self._reference_rows), shift.distance


def _wide_numbers(column: Column) -> Array:
    return column.numbers.astype(float if column.is_float else np.int64, copy=False)
