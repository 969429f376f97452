"""A state as the verbs see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_in
from fastevals._errors import InputError, listing, warn
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.inputs import Input, Reads
from fastevals.binding.problem import Problem
from fastevals.columns.column import TO_PROBABILITIES, Column, columns_of
from fastevals.columns.periods import CALENDAR_UNITS, clock_times, is_made_of
from fastevals.columns.slots import MASK, Slot
from fastevals.design.clusters import ClusterBuckets, Clusters, RowBuckets
from fastevals.design.design import Design
from fastevals.design.influence import by_group
from fastevals.evidence.base import Evidence, Groups, Measured
from fastevals.evidence.clustering import clusters_of
from fastevals.evidence.grouping import By, Codes, Grouping, Rows, Source, T, Within
from fastevals.inference.combining import Hooks, Operand, Subgroups
from fastevals.inference.measures import Measure
from fastevals.inference.operands import combined, operands_by_split
from fastevals.inference.plan import Wanted
from fastevals.states.components import SummaryName, components_of, measures_of
from fastevals.states.facts import problem_without_targets
from fastevals.states.item_keys import MOST_KEYS
from fastevals.states.segments import Segments
from fastevals.states.settings import PERIOD, Settings
from fastevals.states.state import State
from fastevals.states.table import Table
from fastevals.summaries.base import Statistic, Summary
from fastevals.summaries.composites import Composite
from fastevals.summaries.counts.tallied import TalliedCounts
from fastevals.summaries.merging import LEFT_OUT, Destination, Part
from fastevals.summaries.rankings.stretched import InRowBuckets, QuantilesByUnit, Stretched


@dataclass(frozen=True, eq=False)
class KeyTable(Source):
    """The `Rows` of a state: each of its segments is one counted row, with its keys for columns.

    A segment's time is the start of its period or, given `steps`, of that finer unit within it.
    """

    settings: Settings
    segments: Segments
    place: tuple[int, int]
    columns: Mapping[Slot, Column] = field(default_factory=dict)
    mass: Array | None = None
    steps: Array | None = None

    kept = None

    @property
    def arrival(self) -> Array:
        return np.arange(len(self.segments))

    @lazy
    def design(self) -> Design:
        rows = self.segments.rows
        return Design(
            np.array([0, len(rows)]), None if self.mass is None else self.mass / rows, rows
        )

    @lazy
    def _keys(self) -> dict[str, Column]:
        return dict(zip(self.settings.under("by"), columns_of(self.segments.keys), strict=False))

    def fold(self, of_batch: Callable[[Rows], T], join: Callable[[T, T], T], doing: str) -> T:
        return of_batch(self)

    def further(self, keyword: str, argument: Any, whole: bool = False) -> dict[str, Column]:
        if keyword != "time":
            return self._by(argument)
        name, starts = self.settings.under("by")[PERIOD], self._keys[PERIOD]
        if self.steps is None or not (unit := self.settings.calendar_unit):
            return {name: starts}
        times = clock_times(starts) + self.steps.astype(f"m8[{CALENDAR_UNITS[unit]}]")
        return {name: Column(starts.name, pa.chunked_array([times]))}

    def _by(self, by: Any) -> dict[str, Column]:
        """The state's own `by` columns, or those of them that were asked for."""
        names = self.settings.groups if by is None else by if isinstance(by, list | tuple) else [by]
        if not all(isinstance(name, str) and name in self._keys for name in names):
            kept = f"grouped by {listing(list(self._keys))}" if self._keys else "not grouped"
            raise InputError(
                f"This state is {kept}, and cannot be split by anything else. "
                "Accumulate the rows again with that column in by."
            )
        return {name: self._keys[name] for name in names}


class StoredEvidence(Evidence):
    def __init__(self, state: State, needs_targets: bool = True) -> None:
        self.settings, self.dropped = state.settings, state.dropped
        self._distributions = distributions = state.distributions
        if distributions:
            self.has_binned_predictions = any(d.shift for d in distributions.by_slot.values())
        if distributions and not state.contents and not needs_targets:
            is_numeric = distributions.task == "regression"
            self.problem = problem_without_targets(distributions.by_slot, is_numeric, self.settings)
            return
        if state.settings.every and not state.settings.has_targets:
            raise InputError(
                "This state has no targets, so it serves only drift's .shift. Once they arrive, "
                "accumulate the rows again with y_true."
            )
        if state.contents is None:
            raise InputError(
                f"There are no rows to evaluate: {state.dropped:,} were dropped as missing or "
                "ignored, and no others were accumulated. Check the batches."
            )
        if state.items and state.items.was_sampled:
            warn(
                f"This state has over {MOST_KEYS:,} items or queries, so only some were checked "
                "for rows in more than one update. One that has counts once for each."
            )
        self.contents = state.contents
        counts = {
            name.model: summary
            for name, summary in self.contents.by_group.summaries.items()
            if isinstance(summary, TalliedCounts) and not name.detail and name.label is None
        }
        facts = replace(self.contents.facts, counts=counts)
        self.problem = Problem(self.settings.slots, self.settings.keywords, facts)
        self.binned = any(summary.caveats for summary in self.contents.by_group.summaries.values())

    def require_inputs(self, model: str, reads: Reads) -> None:
        facts, scores = self.contents.facts, Slot("y_score", model)
        self.problem.classes_in(model, reads)
        if Input.PREDICTED_CLASS in reads and self.problem.is_thresholded(model):
            self.problem.threshold_for(model)
        needs_probabilities = Input.PROBABILITY in reads and scores in facts.values
        if needs_probabilities and not facts.holds_probabilities(scores):
            raise InputError(
                f"{facts.name(scores)} has values outside [0, 1], which are not probabilities, in "
                f"some of the accumulated rows. {TO_PROBABILITIES}"
            )

    @lazy
    def key_tables(self) -> dict[Table, KeyTable]:
        def of(number: int, table: Table) -> KeyTable:
            is_calendar = table is self.contents.by_calendar
            steps = numbers_in(table.segments.keys[-1]) if is_calendar else None
            return KeyTable(self.settings, table.segments, (0, number), steps=steps)

        return {t: of(number, t) for number, t in enumerate(self.contents.tables.values())}

    def fold(self, of_batch: Callable[[Rows], T], join: Callable[[T, T], T], doing: str) -> T:
        if not self.problem.has_targets:
            return self.rows_with(None).fold(of_batch, join, doing)
        return of_batch(self.key_tables[self.contents.by_calendar or self.contents.by_group])

    def rows_with(self, slot: Slot | None) -> Source:
        if not (distributions := self._distributions):
            return self
        if slot is None:
            return KeyTable(self.settings, distributions.of_all_rows, (2, 0))
        column = distributions.by_slot[slot]
        columns = {slot: columns_of([column.values])[0]}
        columns[MASK._replace(label=slot.label)] = Column("ignore", column.mass == 0)
        place = 3, list(distributions.by_slot).index(slot)
        return KeyTable(self.settings, column.cells, place, columns, column.mass)

    def calendar(self, time: Any, every: Any, span: Any) -> tuple[Any, Any]:
        if not (stored := self.settings.every) or not self._distributions:
            raise InputError(
                "This state keeps no periods. For drift, accumulate with time= and every=, or pass "
                "the rows themselves."
            )
        name = self.settings.under("by")[PERIOD]
        if time is not None and not (isinstance(time, str) and time == name):
            raise InputError(
                "time cannot be set here, since the state has its periods. Leave it out."
            )
        if not is_made_of(every, stored):
            raise InputError(
                f"The state keeps each {stored}, and every={every!r} is not made of whole ones. "
                "Ask for periods that are, or accumulate shorter ones."
            )
        return name, None if span is None else self._distributions.whole_periods_in(span, stored)

    def grouped(self, by: Any = None) -> Groups:
        return _StoredGroups(self, by, self.settings.clustered and bool(self.contents.by_unit))

    def paired(self, pairs: list[tuple[str, str]], by: Any = None) -> Groups:
        return _StoredGroups(self, by, by_unit=True)

    def units_for(self, grouping: Grouping) -> tuple[Table, Clusters]:
        """A table by unit, and how its segments vary together."""
        if not grouping.names_units:
            return self._own_units

        def units_in(keys: KeyTable) -> Clusters:
            return clusters_of([grouping.units(keys)], None)

        # The table by group has the finer bins, and serves unless the units split its periods.
        if days := self.contents.by_calendar:
            clusters = units_in(self.key_tables[days])
            at_start = units_in(replace(self.key_tables[days], place=(1, 0), steps=None))
            if not np.array_equal(clusters.codes, at_start.codes):
                return days, clusters
        return self.contents.by_group, units_in(self.key_tables[self.contents.by_group])

    @lazy
    def _own_units(self) -> tuple[Table, Clusters]:
        table, settings = self.contents.by_unit, self.settings
        if not table:
            raise InputError(
                "This needs to know how the models, or the classes, did on the same units. Some of "
                "this state's rows have only their totals, as in a file of format 1 or where the "
                "metric was not named. Accumulate those rows again, with these metrics."
            )
        if table.buckets:
            kind = ClusterBuckets if settings.clustered else RowBuckets
            return table, kind(np.unique(table.segments.keys[-1], return_inverse=True)[1])
        columns = columns_of(table.segments.keys[len(settings.under("by")) :])
        return table, clusters_of(columns, settings.keywords.get("cluster"))

    def correlations(self, first: Measured, second: Measured, facing: Array) -> list[Any]:
        """Independent rows are gone, so those in common are taken to vary as the others do."""
        if not first.design.dependence.rows_are_units:
            return super().correlations(first, second, facing)
        ours, theirs = (
            _StoredGroups(self, side.grouping, False).groups for side in (first, second)
        )
        is_common = (ours.places != LEFT_OUT) & (facing[ours.places] == theirs.places)
        common = np.bincount(
            ours.places[is_common], ours.table.segments.rows[is_common], len(facing)
        )
        sizes = first.design.rows_per_group * second.design.rows_per_group[facing]
        return [by_group(common / np.sqrt(sizes))] * len(first.measures)


@dataclass(frozen=True, eq=False)
class _Regrouping:
    """`design` has a counted row for each group or unit, and `places` is each segment's row."""

    table: Table
    design: Design
    places: Array

    @classmethod
    def of_groups(cls, table: Table, codes: Codes) -> "_Regrouping":
        chosen = slice(None) if codes.chosen is None else codes.chosen
        places = np.full(len(table.segments), LEFT_OUT)
        places[chosen] = codes.of_row
        rows = np.bincount(places[chosen], table.segments.rows[chosen])
        return cls(table, table.pooled(rows), places)

    @classmethod
    def of_units(cls, table: Table, codes: Codes, clusters: Clusters) -> "_Regrouping":
        """`clusters` has each segment's, so that they have the same ids in every grouping."""
        chosen = np.arange(len(table.segments)) if codes.chosen is None else codes.chosen
        group, size = codes.of_row.astype(np.int64), int(clusters.codes.max()) + 1
        distinct, example, unit = np.unique(
            group * size + clusters.codes[chosen], return_index=True, return_inverse=True
        )
        units = cls.of_groups(table, Codes(unit, {}, chosen))
        offsets = distinct.searchsorted(np.arange(group.max() + 2) * size)
        dependence = clusters.take(chosen[example])
        return replace(units, design=replace(units.design, offsets=offsets, dependence=dependence))


class _StoredGroups(Groups):
    """Regrouping is a merge, of the segments that the grouping puts together.

    Unless all its measures are `by_unit`, the units are made only for a composite.
    """

    def __init__(self, evidence: StoredEvidence, by: Any, by_unit: bool) -> None:
        self.evidence, self._grouping = evidence, by if isinstance(by, Grouping) else By(by)
        self.by_unit, table = by_unit or self._grouping.names_units, evidence.contents.by_group
        codes = self._grouping.codes(evidence.key_tables[table])
        self.keys, self.groups = codes.keys, _Regrouping.of_groups(table, codes)
        self.design = (self._units if self.by_unit else self.groups).design
        self._summaries: dict[tuple[SummaryName, bool], Summary[Statistic]] = {}

    @lazy
    def _units(self) -> _Regrouping:
        table, clusters = self.evidence.units_for(self._grouping)
        codes = self._grouping.codes(self.evidence.key_tables[table])
        return _Regrouping.of_units(table, codes, clusters)

    def measures(self, wanted: list[Wanted]) -> list[Measure]:
        return [measure for asked in wanted for measure in self._measures(asked)]

    def _measures(self, wanted: Wanted) -> list[Measure]:
        if wanted.operands:
            return self._of_function(wanted)
        problem = self.evidence.problem
        components = components_of(wanted, problem)

        def read(by_unit: bool) -> list[Measure]:
            summaries = [(part, self._summary(part, by_unit)) for part in components]
            return measures_of(wanted, problem, summaries)

        measures = read(by_unit := self.by_unit or isinstance(wanted.metric.statistic, Composite))
        if not by_unit or not isinstance(self._units.design.dependence, RowBuckets):
            return measures
        return [
            measure._replace(summary=InRowBuckets(measure.summary, of_rows.summary))
            for measure, of_rows in zip(measures, read(by_unit=False), strict=True)
        ]

    def _of_function(self, wanted: Wanted) -> list[Measure]:
        """One operand needs no units, as its groups are unrelated. A proxy's sides are masked."""
        first, *others = set(wanted.operands)
        has_parts = others or first.operands or isinstance(first.metric.statistic, Composite)
        if has_parts and not self.by_unit:
            return self._by_unit._of_function(wanted)
        measured = {}
        for split, operands in operands_by_split([wanted]).items():
            groups, within = self._split(split.columns) if split.columns else (self, None)
            for one in operands:
                measured[one] = [Operand(measure, within) for measure in groups._measures(one)]
        return combined(wanted, self.design, measured, Hooks())

    @lazy
    def _by_unit(self) -> "_StoredGroups":
        return _StoredGroups(self.evidence, self._grouping, by_unit=True)

    def _split(self, columns: tuple[str, ...]) -> "tuple[_StoredGroups, Subgroups]":
        inner = _StoredGroups(self.evidence, Within(self._grouping, columns), self.by_unit)
        parent, chosen = np.empty(inner.design.groups, np.int64), inner.groups.places != LEFT_OUT
        parent[inner.groups.places[chosen]] = self.groups.places[chosen]
        return inner, Subgroups(self.design, parent, {name: inner.keys[name] for name in columns})

    def _summary(self, component: Wanted, by_unit: bool) -> Summary[Statistic]:
        (model, metric, reads, *_), name = component, SummaryName.of(component)
        self.evidence.require_inputs(model, reads)
        if (key := (name, by_unit)) not in self._summaries and name in self.groups.table.summaries:
            self._summaries[key] = self._regrouped(component, by_unit)
        if key not in self._summaries or not self._summaries[key].serves([metric.statistic]):
            raise InputError(
                f"This state does not hold what {metric.name!r} needs. "
                "Accumulate the rows again with that metric, or with a formula that has it."
            )
        return self._summaries[key]

    def _regrouped(self, component: Wanted, by_unit: bool) -> Summary[Statistic]:
        model, metric, reads, *_ = component
        classes, reduce = self.evidence.problem.classes_in(model, reads), metric.statistic.reduce
        classes = reduce.classes(classes) if reduce else classes
        regrouping = self._units if by_unit else self.groups
        part = Part(regrouping.table.summaries[SummaryName.of(component)], regrouping.places)
        merged = part.summary.merge([part], Destination(regrouping.design, classes))
        summary = metric.statistic.of_merged(merged)
        if by_unit and summary.caveats:  # or else the units have lost nothing
            joined: Callable[..., Summary[Any]] = (
                QuantilesByUnit if metric.is_order_statistic else Stretched
            )
            return joined(self._summary(component, by_unit=False), summary)
        return summary
