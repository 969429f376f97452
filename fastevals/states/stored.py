"""A state as the verbs see it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, listing
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.binding.inputs import Input, Reads
from fastevals.binding.problem import Problem
from fastevals.columns.column import TO_PROBABILITIES
from fastevals.columns.slots import Slot
from fastevals.design.buckets import ClusterBuckets, RowBuckets
from fastevals.design.design import Design, pooled_design
from fastevals.design.plain_clusters import plain_clusters
from fastevals.evidence.base import Evidence, Groups
from fastevals.inference.measures import Measure
from fastevals.inference.plan import Wanted
from fastevals.states.by_unit import ByUnit, Summaries
from fastevals.states.roles import Kept, Role, kept_forms
from fastevals.states.segments import Segments, ranks_of
from fastevals.states.settings import NO_STRATA, Settings
from fastevals.states.state import State
from fastevals.summaries.base import Statistic, Summary
from fastevals.summaries.counts.tallied import TalliedCounts
from fastevals.summaries.merging import Destination, Mergeable, Part
from fastevals.summaries.rankings.stretched import Stretched


class StoredEvidence(Evidence):
    def __init__(self, state: State) -> None:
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
        self.settings, self.contents, self.dropped = state.settings, state.contents, state.dropped
        counts = {
            role.model: summary
            for role, summary in self.contents.summaries.items()
            if isinstance(summary, TalliedCounts) and not role.detail
        }
        seen = replace(self.contents.seen, counts=counts)
        self.problem = Problem(self.settings.slots, self.settings.keywords, seen)
        self.binned = any(summary.caveats for summary in self.contents.summaries.values())

    def strata(self, columns: Any) -> Array:
        raise InputError(NO_STRATA)

    def require_inputs(self, model: str, reads: Reads) -> None:
        seen, scores = self.contents.seen, Slot("y_score", model)
        self.problem.classes_in(model, reads)
        if Input.PREDICTED_CLASS in reads and self.problem.is_thresholded(model):
            self.problem.threshold_for(model)
        needs_probabilities = Input.PROBABILITY in reads and scores in seen.values
        if needs_probabilities and not seen.holds_probabilities(scores):
            raise InputError(
                f"{seen.name(scores)} has values outside [0, 1], which are not probabilities, in "
                f"some of the accumulated rows. {TO_PROBABILITIES}"
            )

    def grouped(self, by: Any = None) -> Groups:
        return self._grouped(by, self.contents.by_unit if self.settings.clustered else None)

    def paired(self, pairs: list[tuple[str, str]], by: Any = None) -> Groups:
        if self.contents.by_unit is None:
            raise InputError(
                "A comparison needs to know how the models did on the same units, and this state "
                "holds rows from a file of format 1, which has only each model's totals. "
                "Accumulate those rows again."
            )
        return self._grouped(by, self.contents.by_unit)

    def _grouped(self, by: Any, by_unit: ByUnit | None) -> Groups:
        """In the state's own groups, or in those of some of its `by` columns."""
        known, names = list(self.settings.under("by")), kept_columns(self.settings, by)

        def groups_of(segments: Segments) -> tuple[Array, list[pa.Array]]:
            return ranks_of([segments.keys[known.index(name)] for name in names], len(segments))

        keys = dict(zip(names, groups_of(self.contents.segments)[1], strict=True))
        return self._regrouped(keys, lambda segments: groups_of(segments)[0], by_unit)

    def regrouped(self, group_of: Callable[[Segments], Array], days: ByUnit | None) -> Groups:
        """`group_of` numbers the groups of some segments from 0, by their `by` columns."""
        return self._regrouped(
            {}, group_of, self.contents.by_unit if self.settings.clustered else days
        )

    def _regrouped(
        self,
        keys: dict[str, pa.Array],
        group_of: Callable[[Segments], Array],
        by_unit: ByUnit | None,
    ) -> Groups:
        contents, weighted = self.contents, self.settings.retention.weighted
        group = group_of(contents.segments)
        rows = np.bincount(group, contents.segments.rows)
        design = pooled_design(rows, weighted, contents.weight_scale)
        by_group = _Regrouping(contents.summaries, design, group)
        units = self._units_in(group_of(by_unit.segments), by_unit) if by_unit else None
        return _StoredGroups(keys, self, by_group, units)

    def _units_in(self, group: Array, by_unit: ByUnit) -> "_Regrouping":
        """`group` is that of each segment."""
        segments, settings = by_unit.segments, self.settings
        unit, keys = ranks_of(segments.keys[len(settings.under("by")) :], len(segments))
        units = int(unit.max()) + 1
        distinct, places = np.unique(group * units + unit, return_inverse=True)
        rows = np.bincount(places, segments.rows)
        buckets = ClusterBuckets if settings.clustered else RowBuckets
        codes = distinct % units
        design = replace(
            pooled_design(rows, settings.retention.weighted, by_unit.weight_scale),
            offsets=distinct.searchsorted(np.arange(group.max() + 2) * units),
            dependence=buckets(codes) if by_unit.bucketed else plain_clusters(codes, keys),
        )
        return _Regrouping(by_unit.summaries, design, places)


def kept_columns(settings: Settings, by: Any) -> list[str]:
    """The state's own `by` columns, or those of them that were asked for."""
    known = list(settings.under("by"))
    names = settings.groups if by is None else list(by) if isinstance(by, list | tuple) else [by]
    if not all(isinstance(name, str) and name in known for name in names):
        kept = f"grouped by {listing(known)}" if known else "not grouped"
        raise InputError(
            f"This state is {kept}, and cannot be split by anything else. "
            "Give the Accumulator that column in by."
        )
    return names


class _Regrouping(NamedTuple):
    """`design` has a counted row for each group or unit, and `places` is each segment's row."""

    summaries: Summaries
    design: Design
    places: Array

    def summary(self, role: Role, classes: Classes) -> Mergeable[Statistic]:
        stored = self.summaries[role]
        return stored.merge([Part(stored, self.places)], Destination(self.design, classes))


@dataclass(eq=False)
class _StoredGroups(Groups):
    keys: dict[str, pa.Array]
    evidence: StoredEvidence
    by_group: _Regrouping
    by_unit: _Regrouping | None = None
    _summaries: dict[Role, Summary[Statistic]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.design = (self.by_unit or self.by_group).design

    def measures(self, wanted: list[Wanted]) -> list[Measure]:
        return [
            Measure(each.model, kept.wanted.metric, self._summary(kept), kept.label)
            for each in wanted
            for kept in kept_forms(each, self.evidence.problem)
        ]

    def _summary(self, kept: Kept) -> Summary[Statistic]:
        (model, metric, reads, _), role, evidence = kept.wanted, kept.role, self.evidence
        evidence.require_inputs(model, reads)
        if role in self.by_group.summaries and role not in self._summaries:
            classes, reduce = evidence.problem.classes_in(model, reads), metric.statistic.reduce
            self._summaries[role] = self._regrouped(
                role, reduce.classes(classes) if reduce else classes
            )
        if role not in self._summaries or not self._summaries[role].serves([metric.statistic]):
            raise InputError(
                f"This state does not hold what {metric.name!r} needs. "
                f"Give the Accumulator metrics=[{metric.name!r}, ...]."
            )
        return self._summaries[role]

    def _regrouped(self, role: Role, classes: Classes) -> Summary[Statistic]:
        summary = (self.by_unit or self.by_group).summary(role, classes)
        if self.by_unit and summary.caveats:  # or else the units have lost nothing
            return Stretched(self.by_group.summary(role, classes), summary)
        return summary
