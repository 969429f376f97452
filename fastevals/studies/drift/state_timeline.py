"""A state's stored periods laid out in longer ones, beside their reference."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.classes import plain
from fastevals.columns.periods import (
    CALENDAR_UNITS,
    Times,
    calendar_codes,
    finer_unit,
    is_made_of,
    last_moments,
    names_zone,
    periods_of,
    unit_starts,
    within,
)
from fastevals.columns.slots import Slot
from fastevals.inference.correlation import correlations
from fastevals.inference.shift import NumericShift, Sample
from fastevals.states.by_unit import ByUnit
from fastevals.states.distributions import Distribution
from fastevals.states.segments import Segments, ranks_of
from fastevals.states.settings import PERIOD
from fastevals.states.state import State
from fastevals.states.stored import StoredEvidence, kept_columns
from fastevals.studies.drift.changes import Correlations, Layout, uncorrelated
from fastevals.studies.drift.shift import Distributions, Samples, sorted_labels
from fastevals.studies.drift.timeline import NO_REFERENCE_ROWS, Timeline, outside_of

_TARGETS = Slot("y_true")


class _Placed(NamedTuple):
    """Some segments: the occupied `slots` and `referenced` groups, and each one's place in those.

    Segments outside the reference have the place after the last.
    """

    slots: Array
    is_reference: Array
    referenced: Array
    in_slots: Array
    in_reference: Array


class StateTimeline(Timeline):
    def __init__(self, state: State, time: Any, every: Any, reference: Any, by: Any) -> None:
        settings = state.settings
        _require_answerable(state, time, every, reference)
        assert state.distributions is not None
        assert settings.every is not None
        self._known, self._names = list(settings.under("by")), kept_columns(settings, by)
        self._every, self._stored_every, self._span = every, settings.every, reference
        cells, self._outer_times = state.distributions.of_all_rows, state.distributions.times
        self._groups = self._groups_in(cells)
        starts = self._starts_of(cells)
        self._first = starts.min()
        keys = dict(zip(self._names, self._groups.keys, strict=True))
        super().__init__(keys, periods_of(starts, every, len(starts)).starts, by, None)

    def _keys_of(self, segments: Segments) -> list[pa.Array]:
        return [segments.keys[self._known.index(name)] for name in self._names]

    def _groups_in(self, segments: Segments) -> Segments:
        group, keys = ranks_of(self._keys_of(segments), len(segments))
        return Segments(keys, np.bincount(group, segments.rows))

    def _starts_of(self, segments: Segments) -> Array:
        starts = segments.keys[self._known.index(PERIOD)]
        return np.asarray(starts.to_numpy(zero_copy_only=False).astype("M8[us]"))

    def place(self, segments: Segments) -> _Placed:
        of_segments = Segments(self._keys_of(segments), segments.rows)
        _, (_, group) = Segments.union([self._groups, of_segments], self._names)
        starts = self._starts_of(segments)
        period = calendar_codes(starts, self._every, self._first)
        slots, in_slots = np.unique(group * self.period_count + period, return_inverse=True)
        if self._span is None:
            first_period = np.full(self.group_count, self.period_count)
            np.minimum.at(first_period, group, period)
            inside = period == first_period[group]
        else:
            inside = self._inside_span(starts)
            share_inside = np.bincount(in_slots, inside) / np.bincount(in_slots)
            if (share_inside % 1).any():
                raise self._cut_by_span()
        if not inside.any():
            raise InputError(NO_REFERENCE_ROWS)
        referenced = np.unique(group[inside])
        in_reference = np.where(inside, referenced.searchsorted(group), len(referenced))
        return _Placed(slots, np.bincount(in_slots, inside) > 0, referenced, in_slots, in_reference)

    def _cut_by_span(self) -> InputError:
        return InputError(
            f"The reference cuts through a {self._every}, and a state cannot tell how far the two "
            "overlap. Let it start and end with whole periods."
        )

    def _inside_span(self, starts: Array) -> Array:
        """Which of the stored periods with these starts lie in the reference."""
        every = self._stored_every
        times = self._outer_times or Times(np.append(starts, last_moments(starts, every)))
        inside = within(times, self._span)
        if not self._outer_times and names_zone(self._span, starts):
            raise InputError(
                "reference names a zone, but some rows of this state were saved with their local "
                "clock alone. Write its ends as that clock showed them, without a zone."
            )
        period = calendar_codes(times.clock, every, self._first)
        start, end = self._span
        # A period is wholly out only if all its rows lie to one side.
        late, early = (np.bincount(period, within(times, s)) for s in ((start, None), (None, end)))
        is_inside = np.bincount(period, inside) == np.bincount(period)
        if (~is_inside & (late > 0) & (early > 0)).any():
            raise self._cut_by_span()
        return np.asarray(is_inside[calendar_codes(starts, every, self._first)])

    def lay_out(self, evidence: StoredEvidence, days: ByUnit | None = None) -> Layout:
        slots, is_reference, referenced, _, _ = self.place(evidence.contents.segments)
        periods = evidence.regrouped(lambda segments: self.place(segments).in_slots, days)
        reference = evidence.regrouped(lambda segments: self.place(segments).in_reference, days)
        facing = self.references_of(slots, referenced)
        correlate: Correlations = uncorrelated
        if evidence.settings.clustered:
            correlate = partial(correlations, facing.reference_of)
        by_day = partial(self._by_day, evidence)
        return Layout(periods, slots, reference, *facing, is_reference, correlate, by_day)

    def _by_day(self, evidence: StoredEvidence) -> Layout | None:
        """The finer units are made of stored periods if those are short enough."""
        if not (unit := finer_unit(self._every)):
            return None
        contents, are_short = evidence.contents, is_made_of(unit, self._stored_every)
        days = contents.by_period if are_short else contents.by_calendar or contents.by_period
        *keys, since_start = days.segments.keys
        steps = since_start.to_numpy().astype(f"m8[{CALENDAR_UNITS[unit]}]")
        starts = unit_starts(self._starts_of(days.segments) + steps, unit)
        segments = Segments([*keys, starts], days.segments.rows)
        return self.lay_out(evidence, replace(days, segments=segments))


def _require_answerable(state: State, time: Any, every: Any, reference: Any) -> None:
    stored = state.settings.every
    if stored is None:
        raise InputError(
            "This state keeps no periods. For drift, accumulate with time= and every=, or pass the "
            "rows themselves."
        )
    if state.distributions is None:
        raise InputError("There are no rows to evaluate: none was accumulated. Check the batches.")
    if time is not None and not (
        isinstance(time, str) and time == state.settings.under("by")[PERIOD]
    ):
        raise InputError("time cannot be set here, since the state has its periods. Leave it out.")
    if not is_made_of(every, stored):
        raise InputError(
            f"The state keeps each {stored}, and every={every!r} is not made of whole ones. Ask "
            "for periods that are, or accumulate shorter ones."
        )
    if outside_of(reference):
        raise InputError(
            "The reference of a state is a span of its own periods. Accumulate the reference's "
            "rows too, and give their first and last date."
        )


class StateDistributions(Distributions):
    def __init__(self, timeline: StateTimeline, state: State, with_targets: bool) -> None:
        assert state.distributions is not None
        self._timeline, self._by_slot = timeline, state.distributions.by_slot
        self.shared_slots = [(slot, slot) for slot in self._by_slot if slot != _TARGETS]
        cells = self._by_slot[_TARGETS].cells if with_targets else state.distributions.of_all_rows
        placed = timeline.place(cells)
        self.slots, self.rows = placed.slots, np.bincount(placed.in_slots, cells.rows)
        self.reference_of, self.has_reference = timeline.references_of(
            placed.slots, placed.referenced
        )

    def _samples(self, distribution: Distribution, values: Array) -> Samples:
        placed, rows = self._timeline.place(distribution.cells), distribution.cells.rows

        def sample(groups: Array, chosen: Array) -> Sample:
            groups, mass = groups[chosen], distribution.mass[chosen]
            return Sample(groups, mass, np.bincount(groups, rows[chosen]), values[chosen])

        inside = placed.in_reference < len(placed.referenced)
        return Samples(sample(placed.in_slots, rows > 0), sample(placed.in_reference, inside))

    def of_classes(self, slot: Slot, reference_slot: Slot) -> tuple[list[Any], Samples]:
        coded = self._by_slot[slot].values.dictionary_encode()
        seen = list(map(plain, coded.dictionary.to_pylist()))
        code_of = {label: code for code, label in enumerate(sorted_labels(seen))}
        codes = np.array([code_of[label] for label in seen])[coded.indices.to_numpy()]
        return list(code_of), self._samples(self._by_slot[slot], codes)

    def of_numbers(self, slot: Slot, reference_slot: Slot) -> tuple[Array, Array]:
        distribution = self._by_slot[slot]
        samples = self._samples(distribution, distribution.values.to_numpy(zero_copy_only=False))
        mass, reference_mass = (np.bincount(side.groups, side.mass) for side in samples)
        shift = NumericShift(mass, reference_mass, self.reference_of)
        shift.add(*samples)
        return shift.stability_index(self.rows, samples.reference.rows), shift.distance
