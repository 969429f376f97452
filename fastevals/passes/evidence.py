"""A source that can be read again, as the verbs see it."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, cast

import numpy as np

from fastevals._errors import InputError, NoRows
from fastevals._types import Array
from fastevals.binding.inputs import Reads
from fastevals.columns.slots import TARGETS, Slot
from fastevals.evidence.base import Evidence, Groups, Measured
from fastevals.evidence.clustering import Coarsening
from fastevals.evidence.dataset import Dataset
from fastevals.evidence.grouping import By, Grouping, Rows, Source, T, Within, outer_key
from fastevals.inference.combining import Hooks, Operand, Subgroups
from fastevals.inference.estimation import is_resampled, is_resampled_in_pairs
from fastevals.inference.measures import Derived, Measure
from fastevals.inference.operands import Split, combined, operands_by_split
from fastevals.inference.options import Request
from fastevals.inference.plan import Wanted
from fastevals.inference.sides import correlations
from fastevals.metrics._lookup import grouping_columns
from fastevals.metrics._metric import Definition, OfEstimates
from fastevals.passes.accumulation import first_sink, group_sink, unit_sink
from fastevals.passes.groups import (
    Findings,
    correlations_of_rows,
    derived_measures,
    paired,
    summed,
    totalled,
)
from fastevals.passes.own_passes import FirstFolds, first_sinks, summaries_from_passes
from fastevals.passes.passes import BoundRows, JoinedSink, KnownGroups, Reader
from fastevals.passes.source import Rereadable
from fastevals.states.components import components_of, measures_of
from fastevals.states.facts import problem_without_targets
from fastevals.states.settings import Settings
from fastevals.states.state import State
from fastevals.states.stored import StoredEvidence
from fastevals.summaries.composites import Composite

ModelPairs = Sequence[tuple[str, str]]


@dataclass(eq=False)
class _GroupSums:
    """A grouping after its first pass, which `stored` all that merges exactly.

    It remembers what later passes gave: the findings for what was last wanted, and its whole state.
    """

    known: KnownGroups
    stored: Groups
    first_folds: FirstFolds
    wanted: list[Wanted] | None = None
    findings: Findings | None = None
    state: StoredEvidence | None = None

    @property
    def coarsening(self) -> Coarsening | None:
        return self.findings.coarsening if self.findings else None

    def subgroups(self, inner: KnownGroups, columns: tuple[str, ...]) -> Subgroups | None:
        if inner is self.known:
            return None
        groups, own = (
            inner.design.groups,
            {name: inner.keys[outer_key(name)] for name in self.known.keys},
        )
        parent = self.known.numbers_of(own, groups) if own else np.zeros(groups, np.int64)
        return Subgroups(self.known.design, parent, {name: inner.keys[name] for name in columns})


class StreamedEvidence(Evidence):
    """The first pass is made at once. It settles the problem, and sums all that merges exactly.

    `further` names the columns that groupings will read, besides those of the settings.
    """

    def __init__(self, source: Rereadable, settings: Settings, further: Sequence[str] = ()) -> None:
        self.reader = reader = Reader(source, settings, further)
        self.settings, self.most_bytes = settings, source.most_bytes
        self._request = Request(settings.interval, level=0.95)
        self._groupings: dict[int, _GroupSums] = {}
        if not settings.has_targets:
            slots, is_numeric = self.fold(_predictions_in, _predictions_in_both, "Reading")
            self.problem = problem_without_targets(slots, is_numeric, settings)
            self.dropped = reader.dropped
            return
        by, early = By(settings.under("by")) if settings.under("by") else None, first_sinks(reader)
        new_sink = partial(first_sink, settings, KnownGroups(by))
        of_groups, *sinks = reader.scan([new_sink, *early.values()], "Reading")
        state = of_groups.state()
        self.dropped = reader.dropped + state.dropped  # a merge drops items that a model lacks
        self._stored = StoredEvidence(replace(state, dropped=self.dropped))
        self.problem = self._stored.problem
        reader.settle(self.problem, self._stored.contents.task)
        first_folds = {key: sink.fold for key, sink in zip(early, sinks, strict=True)}
        self._own = self._sums_of(by, self._stored, first_folds)

    def fold(self, of_batch: Callable[[Rows], T], join: Callable[[T, T], T], doing: str) -> T:
        return self.rows_with(TARGETS).fold(of_batch, join, doing)

    def rows_with(self, slot: Slot | None) -> Source:
        return _RowsWith(self.reader, slot)

    def require_inputs(self, model: str, reads: Reads) -> None:
        self._stored.require_inputs(model, reads)

    def grouped(self, by: Any = None) -> Groups:
        return _StreamedGroups(self, self._grouping(by), pairs=None)

    def paired(self, pairs: list[tuple[str, str]], by: Any = None) -> Groups:
        return _StreamedGroups(self, self._grouping(by), pairs)

    def measures(self, wanted: list[Wanted], groupings: Sequence[Grouping]) -> Iterator[Measured]:
        measured = self.measured(self._in_groups(groupings), wanted)
        for grouping, found in zip(groupings, measured, strict=True):
            yield Measured(grouping, found.known.keys, found.design, found.measures)

    def correlations(self, first: Measured, second: Measured, facing: Array) -> list[Any]:
        ours, theirs = (self._grouping(side.grouping).findings for side in (first, second))
        assert ours
        assert theirs
        if not ours.known.clustering:
            return correlations_of_rows(self.reader, ours, theirs, facing)
        # Not those that were resampled, whose states each number the units in their own way.
        return correlations(facing, ours.measures, theirs.measures)

    def in_detail(self, groupings: Sequence[Grouping]) -> list[Groups]:
        states = self._states(of_groups := self._in_groups(groupings))
        return [
            state.grouped(self._own_keys(s)) for state, s in zip(states, of_groups, strict=True)
        ]

    def measured(
        self, groupings: Sequence[_GroupSums], wanted: list[Wanted], pairs: ModelPairs | None = None
    ) -> Iterator[Findings]:
        """All share each pass. With `pairs`, if only an empty list, the models are paired."""
        self._find([sums for sums in groupings if sums.wanted != wanted], wanted)
        findings = {sums: cast(Findings, sums.findings) for sums in groupings}
        by_unit = {
            sums: {
                p for p, m in enumerate(found.exact) if self._needs_units(found, m.metric, pairs)
            }
            for sums, found in findings.items()
        }
        self._states([sums for sums, places in by_unit.items() if places])
        for sums in groupings:
            found, places = findings[sums], by_unit[sums]
            if pairs is not None and not found.known.clustering:
                found = paired(self.reader, found, sorted(found.formulas.keys() - places), pairs)
            if sums.state and places:
                groups = sums.state.paired([], self._own_keys(sums))
                found = found.with_units(groups.measures(wanted), places)
            yield found

    def _needs_units(self, found: Findings, metric: Definition, pairs: ModelPairs | None) -> bool:
        """Whether the interval takes more of the units than their influence, so needs a state."""
        if pairs is not None:
            return is_resampled_in_pairs(metric, self._request)
        if found.known.clustering and metric.rises_with_noise:
            return self._request.interval is not None
        by_unit = found.known.clustering or isinstance(metric.statistic, Composite | OfEstimates)
        return bool(by_unit) and is_resampled(metric, self._request)

    def _find(self, groupings: Sequence[_GroupSums], wanted: list[Wanted]) -> None:
        findings = self._findings(groupings, wanted, closed=self._request.interval is not None)
        for sums, (found, _) in zip(groupings, findings, strict=True):
            sums.wanted, sums.findings = list(wanted), found

    def _findings(
        self, groupings: Sequence[_GroupSums], wanted: list[Wanted], closed: bool
    ) -> list[tuple[Findings, list[Wanted]]]:
        """For each grouping, with what each of its measures was wanted as."""
        plain = self._plain(groupings, [one for one in wanted if not one.operands])
        of_groups, origins = [], []
        for sums, read, operands in zip(
            groupings, plain, self._operands(groupings, wanted), strict=True
        ):
            hooks = Hooks(partial(summed, self.reader, sums.known))
            for one in (one for one in wanted if one.operands):
                read[one] = [(m, one) for m in combined(one, sums.known.design, operands, hooks)]
            of_groups.append(
                Findings.of(sums.known, (m for one in wanted for m in read[one]), closed)
            )
            origins.append([one for one in wanted for _ in read[one]])
        return list(zip(totalled(self.reader, of_groups), origins, strict=True))

    def _operands(
        self, groupings: Sequence[_GroupSums], wanted: list[Wanted]
    ) -> list[dict[Wanted, list[Operand]]]:
        measured: list[dict[Wanted, list[Operand]]] = [{} for _ in groupings]
        for split, operands in operands_by_split(wanted).items():
            inner = self._split(groupings, split)
            findings = self._findings(inner, operands, closed=True)
            for outer, (found, origins), own in zip(groupings, findings, measured, strict=True):
                within = outer.subgroups(found.known, split.columns)
                for place, (one, measure) in enumerate(zip(origins, found.measures, strict=True)):
                    of_rows = found.known, found.formulas.get(place)
                    own.setdefault(one, []).append(Operand(measure, within, of_rows))
        return measured

    def _split(self, groupings: Sequence[_GroupSums], split: Split) -> Sequence[_GroupSums]:
        """A grouping that has no row on one side of a proxy serves as it is, with masks."""
        if split == Split():
            return groupings
        keeps = None if split.model is None else partial(_on_side, split.model, split.is_labelled)
        inner = [Within(sums.known.grouping or By(), split.columns, keeps) for sums in groupings]
        return [own or outer for own, outer in zip(self._summed(inner), groupings, strict=True)]

    def _plain(
        self, groupings: Sequence[_GroupSums], wanted: list[Wanted]
    ) -> list[dict[Wanted, list[tuple[Measure, Wanted]]]]:
        """For each grouping, the measures of each that is wanted, with what each of those reads."""
        for one in wanted:
            self.require_inputs(one.model, one.reads)
        components = [components_of(asked, self.problem) for asked in wanted]
        from_passes = summaries_from_passes(
            self.reader,
            self.problem,
            chain.from_iterable(components),
            [(sums.known, sums.first_folds) for sums in groupings],
            resampled=any(is_resampled(asked.metric, self._request) for asked in wanted),
        )

        def read(
            stored: Groups, own: Mapping[Hashable, Any], asked: Wanted, parts: list[Wanted]
        ) -> list[tuple[Measure, Wanted]]:
            """A summary made its `own` passes, or else the first did."""
            found = [own.get(p.summary_key) or stored.measures([p])[0].summary for p in parts]
            measures = measures_of(asked, self.problem, list(zip(parts, found, strict=True)))
            # A composite is one measure of all its parts, and reads no items of its own.
            return [(m, p._replace(metric=m.metric)) for m, p in zip(measures, parts, strict=False)]

        return [
            {
                asked: read(sums.stored, own, asked, parts)
                for asked, parts in zip(wanted, components, strict=True)
            }
            for sums, own in zip(groupings, from_passes, strict=True)
        ]

    def _grouping(self, by: Any) -> _GroupSums:
        return self._in_groups([by])[0] if isinstance(by, Grouping) else self._own

    def _in_groups(self, groupings: Sequence[Grouping]) -> list[_GroupSums]:
        new = [grouping for grouping in groupings if id(grouping) not in self._groupings]
        for by, sums in zip(new, self._summed(new), strict=True):
            self._groupings[id(by)] = cast(_GroupSums, sums)
        return [self._groupings[id(grouping)] for grouping in groupings]

    def _summed(self, groupings: Sequence[Grouping]) -> list[_GroupSums | None]:
        """From one pass. None for a grouping that chooses no row."""
        new_sinks = [partial(group_sink, self.reader.settings, KnownGroups(by)) for by in groupings]
        return [
            sink.result and self._sums_of(by, self._as_stored(sink.result), {})
            for by, sink in zip(
                groupings, self.reader.scan(new_sinks, "Summing by group"), strict=True
            )
        ]

    def _sums_of(
        self, by: Grouping | None, stored: StoredEvidence, folds: FirstFolds
    ) -> _GroupSums:
        groups = stored.grouped()
        clustering = "unit" if by and by.names_units else self.settings.keywords.get("cluster")
        return _GroupSums(KnownGroups(by, groups.keys, groups.design, clustering), groups, folds)

    def _states(self, groupings: Sequence[_GroupSums]) -> list[StoredEvidence]:
        new, settings = [sums for sums in groupings if not sums.state], self.reader.settings
        new_sinks = [
            partial(unit_sink, settings, self._for_state(s.known), s.coarsening) for s in new
        ]
        for sums, sink in zip(new, self.reader.scan(new_sinks, "Keeping the units"), strict=True):
            sums.state = self._as_stored(sink.state())
        return [cast(StoredEvidence, sums.state) for sums in groupings]

    def _for_state(self, known: KnownGroups) -> KnownGroups:
        """A state keeps apart the groups that formulas read, too."""
        if not (columns := tuple(grouping_columns(self.settings.metrics))):
            return known
        (sums,) = self._summed([Within(known.grouping or By(), columns)])
        return cast(_GroupSums, sums).known

    def _own_keys(self, sums: _GroupSums) -> list[str] | None:
        """A grouping's, among those of its state."""
        is_finer = grouping_columns(self.settings.metrics)
        return list(map(outer_key, sums.known.keys)) if is_finer else None

    def _as_stored(self, state: State) -> StoredEvidence:
        stored = StoredEvidence(replace(state, dropped=self.dropped))
        stored.problem = self.problem  # which all the rows settled, chosen or not
        return stored


class _StreamedGroups(Groups):
    """With clusters, `design` has their units once there are measures."""

    def __init__(
        self, evidence: StreamedEvidence, sums: _GroupSums, pairs: ModelPairs | None
    ) -> None:
        self._evidence, self._sums, self._pairs = evidence, sums, pairs
        self.keys, self.design = sums.stored.keys, sums.stored.design

    def measures(self, wanted: list[Wanted]) -> list[Measure]:
        (found,) = self._evidence.measured([self._sums], wanted, self._pairs)
        self.design = found.design
        return found.measures

    def derived(self, derived: Sequence[Derived]) -> list[Measure]:
        reader, known = self._evidence.reader, self._sums.known
        of_groups = Findings.of(known, derived_measures(reader, known, derived), closed=True)
        return totalled(reader, [of_groups])[0].measures


class _RowsWith(Source):
    def __init__(self, reader: Reader, slot: Slot | None) -> None:
        self._reader, self._slot, self.most_bytes = reader, slot, reader.source.most_bytes

    def fold(self, of_batch: Callable[[Rows], T], join: Callable[[T, T], T], doing: str) -> T:
        new_sink = partial(JoinedSink, partial(_of_rows, self._slot, of_batch), join)
        (sink,) = self._reader.scan([new_sink], doing)
        if sink.result is None:
            raise InputError(
                f"There are no rows to evaluate: {self._reader.dropped:,} were dropped."
            )
        return cast(T, sink.result)


def _on_side(model: str, is_labelled: bool, rows: Dataset) -> Array:
    return rows.grouped().on_side(model, is_labelled)


def _of_rows(slot: Slot | None, of_rows: Callable[[Rows], T], batch: BoundRows) -> T | None:
    try:
        return of_rows(batch.dataset.rows_with(slot) if batch.dataset else batch.bind(slot))
    except NoRows:
        return None


def _predictions_in(rows: Any) -> tuple[list[Slot], bool]:
    """The columns, and whether they hold quantities. Whole numbers alone would pass for classes."""
    return rows.problem.slots, rows.problem.task_without_targets() == "regression"


def _predictions_in_both(*both: tuple[list[Slot], bool]) -> tuple[list[Slot], bool]:
    (slots, is_numeric), (later_slots, is_numeric_later) = both
    return list(dict.fromkeys(slots + later_slots)), is_numeric or is_numeric_later
