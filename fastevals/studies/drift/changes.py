"""Each period's metrics, set against those of its reference."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._estimates import Remark, Unit, Verdict
from fastevals._types import Array
from fastevals.design.influence import by_group
from fastevals.evidence.base import Evidence, Measured
from fastevals.inference.contrast import Uncertain
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.plan import Wanted, plan
from fastevals.inference.sides import Gap, gap_columns, leeway_against_reference, undefined_labels
from fastevals.inference.verdicts import holm_in_sequence
from fastevals.results.joint import Uncertainty
from fastevals.studies._tidy import EstimateRows
from fastevals.studies.drift.calendar_units import (
    LEAST_DAYS,
    DayEffects,
    Estimated,
    excess_of_days,
    excess_of_neighbours,
)
from fastevals.studies.drift.timeline import OTHER_KIND, Layout


class Changes(NamedTuple):
    """The table's `columns` on every slot, and the occupied ones as they were measured."""

    periods: Measured
    rows: EstimateRows
    columns: dict[str, Any]
    uncertainty: Uncertainty
    is_reference: Array


class _Sides(NamedTuple):
    """One measure in the periods and in their references, with one kind of unit."""

    periods: Estimated
    reference: Estimated
    correlation: Any


@dataclass(frozen=True)
class DriftTest:
    """Of the periods in a `layout` of the `evidence`."""

    evidence: Evidence
    layout: Layout
    request: Request
    tolerance: float
    monitor: bool

    def changes(self, wanted: list[Wanted]) -> Changes:
        periods, reference, *by_day = self._measured(wanted)
        request, outside = self.request, self.layout.outside
        of_reference = outside.dataset.stratified(request) if outside else request
        as_given = self._sides(periods, reference, request, of_reference)
        if by_day:
            request = request._replace(strata=None)  # a day has rows of every stratum
            of_days = self._sides(by_day[0], by_day[1], request, request)
        else:
            of_days = [_as_one_day(sides) for sides in as_given]
        changes, by_days = map(list, zip(*map(self._change, as_given, of_days), strict=True))
        return self._laid_out(periods, changes, by_days)

    @property
    def _most_days(self) -> int:
        """Of a period. There are none to allow for if the user named the units."""
        keywords = self.evidence.problem.keywords
        is_clustered = keywords.get("cluster") is not None or keywords.get("dense")
        return 0 if is_clustered or self.request.interval is None else self.layout.most_days

    def _measured(self, wanted: list[Wanted]) -> list[Measured]:
        """The periods and their references, and then both by day, if either may have enough."""
        layout, outside = self.layout, self.layout.outside and self.layout.outside.dataset
        groupings = [layout.timeline, layout.reference]
        is_against_first = not outside and layout.timeline.span is None
        if self._most_days >= (LEAST_DAYS if is_against_first else 1):
            groupings += layout.by_day()
        if not outside:
            return list(self.evidence.measures(wanted, groupings))
        periods = self.evidence.measures(wanted, groupings[::2])
        counterparts = _counterparts(wanted, self.evidence, outside)
        references = outside.measures(counterparts, groupings[1::2])
        return [side for pair in zip(periods, references, strict=True) for side in pair]

    def _sides(self, periods: Measured, reference: Measured, *requests: Request) -> list[_Sides]:
        of_periods, of_reference = map(Estimated.all_in, (periods, reference), requests)
        correlations: list[Any] = [0.0] * len(periods.measures)
        share_units = self.layout.is_cut or not periods.design.dependence.rows_are_units
        if share_units and not self.layout.outside and self.request.interval is not None:
            correlations = self.evidence.correlations(periods, reference, self.layout.reference_of)
        if self.request.bootstrap_method:
            correlations = [
                0.0 if measure.metric.is_order_statistic else correlation
                for measure, correlation in zip(periods.measures, correlations, strict=True)
            ]
        return list(map(_Sides, of_periods, of_reference, correlations))

    def _change(self, as_given: _Sides, by_day: _Sides) -> tuple[Gap, Array]:
        """In the occupied periods, and which of those have days as their units."""
        (periods, reference, _), (days, reference_days, _) = as_given, by_day
        layout, level, measure = self.layout, self.request.level, periods.measure
        facing = partial(_facing, reference.measure, measure, layout)
        own = periods.uncertain(level)
        other = Uncertain._make(map(facing, reference.uncertain(level)))
        in_reference = np.nan_to_num(facing(excess_of_days(reference, reference_days)))
        effects = self._day_effects(own, excess_of_days(periods, days), in_reference)
        estimates, takes_days = effects.wider(periods, days)
        correlation = as_given.correlation
        if effects.present.any():
            own = effects.allowed_for(own, days.uncertain(level), days.units, days.shows_spread)
            other = effects.allowed_for(
                other,
                Uncertain._make(map(facing, reference_days.uncertain(level))),
                reference_days.units[layout.reference_of],
                facing(reference_days.shows_spread) == 1,
            )
            is_by_day = effects.present & days.shows_spread
            correlation = np.where(is_by_day, by_day.correlation, correlation)
        contrast = own.minus(other, correlation)
        is_reference = by_group(layout.is_reference)
        estimates.note(Remark.IS_REFERENCE, is_reference)
        estimates.note(Remark.NO_REFERENCE, np.isnan(other.value) & ~np.isnan(estimates.value))
        lacking = undefined_labels(reference.measure, reference.estimates).max(1, keepdims=True)
        is_unlike = undefined_labels(measure, estimates) != lacking[layout.reference_of]
        leeway = leeway_against_reference(measure, reference.measure, layout.reference_of)
        change = Gap(
            measure, estimates, other.value, contrast, is_unlike, leeway, level, self.tolerance
        )
        change.ends[:, layout.is_reference] = change.p_value[layout.is_reference] = np.nan
        # The same rows, added up twice, may differ by rounding.
        reference_rows = reference.measure.design.rows_per_group[layout.reference_of]
        is_same = is_reference & by_group(layout.rows == reference_rows)
        change.value[is_same & ~np.isnan(change.value)] = 0
        return change, takes_days

    def _day_effects(
        self, periods: Uncertain, in_periods: Array, in_reference: Array
    ) -> DayEffects:
        layout, pooled = self.layout, partial(self.layout.pooled, so_far=self.monitor)
        excess = in_reference + list(map(pooled, in_periods * ~by_group(layout.is_reference)))
        if layout.timeline.every == "day" and self._most_days == 1:
            of_steps = excess_of_neighbours(periods, layout, self.monitor)
            excess = np.where(excess[0] > 0, excess, of_steps)
        return DayEffects.of(excess)

    def _laid_out(self, periods: Measured, changes: list[Gap], by_days: list[Array]) -> Changes:
        in_every_slot = self.layout.in_every_slot
        sizes = in_every_slot(by_group(periods.design.rows_per_group), 0)
        estimates = [change.estimates.rearranged(in_every_slot) for change in changes]
        for of_measure in estimates:
            of_measure.note(Remark.EMPTY_PERIOD, sizes == 0)
        rows = EstimateRows(periods.measures, estimates)

        def column(by_measure: list[Array], blank: Any = np.nan) -> Array:
            return rows.flat([in_every_slot(values, blank) for values in by_measure])

        columns = rows.keys() | rows.columns(self.request.shown_level, sizes)
        if (takes_days := column(by_days, False)).any():
            columns |= _worded_as_clusters(rows, columns, takes_days, sizes)
        adjusted = [_monitored(c.p_value, self.layout) for c in changes] if self.monitor else None
        tests = gap_columns("change", changes, self.request.level, adjusted)
        verdict = pa.array(column(tests.pop("verdict"), Verdict.UNCLEAR.value), pa.string())
        columns |= {name: column(values) for name, values in tests.items()} | {"verdict": verdict}
        units = [in_every_slot(by_group(periods.design.units.per_group), 0)] * len(changes)
        is_reference = column([by_group(self.layout.is_reference)] * len(changes), False)
        return Changes(periods, rows, columns, rows.uncertainty(units=units), is_reference)


def _as_one_day(sides: _Sides) -> _Sides:
    periods, reference = (side._replace(units=np.ones_like(side.units)) for side in sides[:2])
    return _Sides(periods, reference, sides.correlation)


def _worded_as_clusters(
    rows: EstimateRows, columns: dict[str, Any], where: Array, sizes: Array
) -> dict[str, Any]:
    """An `Estimates` has one kind of unit, so the words for the other kind are put in after."""
    import pyarrow.compute as pc

    estimates = [
        replace(
            by_row,
            unit=Unit.CLUSTER,
            resampling=by_row.resampling and by_row.resampling._replace(stratified=False),
        )
        for by_row in rows.estimates
    ]
    words = EstimateRows(rows.measures, estimates).columns(np.nan, sizes)
    return {name: pc.if_else(where, words[name], columns[name]) for name in ("method", "note")}


def _monitored(p_value: Array, layout: Layout) -> Array:
    """Each period is a look, whose tests are those of all its groups and labels."""
    looks = layout.by_period(p_value, np.nan).swapaxes(0, 1)
    adjusted = holm_in_sequence(looks.reshape(len(looks), -1)).reshape(looks.shape)
    return layout.by_slot(adjusted.swapaxes(0, 1))


def _counterparts(wanted: list[Wanted], evidence: Evidence, outside: Evidence) -> list[Wanted]:
    problem, parts = evidence.problem, (part for w in wanted for part in w.plain_parts)
    metrics = {part.metric.name: part.metric for part in parts}
    wanted = [w.of_model(problem.counterpart(w.model, outside.problem)) for w in wanted]
    offered = plan(outside.problem, list(metrics.values())).wanted
    own, of_reference = (
        {(part.model, part.reads, part.side) for w in side for part in w.plain_parts}
        for side in (wanted, offered)
    )
    if not own <= of_reference:
        raise InputError(OTHER_KIND)
    return wanted


def _facing(reference: Measure, measure: Measure, layout: Layout, of_reference: Array) -> Array:
    """The reference's number for each period and label of the measure, or NaN."""
    place = {label: code for code, label in enumerate(reference.labels)}
    labels = np.array([place.get(label, -1) for label in measure.labels])
    present = by_group(layout.has_reference) & (labels >= 0)[:, None]
    return np.where(present, of_reference.take(layout.reference_of, -3).take(labels, -2), np.nan)
