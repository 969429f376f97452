"""Each period's metrics, set against those of its reference."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._estimates import Estimates, Remark, Unit, Verdict
from fastevals._types import Array
from fastevals.design.influence import by_group
from fastevals.evidence.base import Evidence, Groups
from fastevals.inference.absent_classes import leeway_against_reference
from fastevals.inference.contrast import Contrast, Uncertain
from fastevals.inference.estimation import estimate
from fastevals.inference.formulas import SIDES
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.plan import Plan, Wanted, plan
from fastevals.inference.sides import undefined_labels
from fastevals.inference.verdicts import holm_in_sequence, holm_within, verdicts
from fastevals.results.joint import Uncertainty
from fastevals.studies._tidy import EstimateRows
from fastevals.studies.drift.calendar_units import LEAST_DAYS, DayEffects, Estimated, excess_of_days

Correlations = Callable[[list[Measure], list[Measure]], list[Any]]
"""Of each measure with the reference's: groups by labels by 1, or one number for all."""


def uncorrelated(measures: list[Measure], references: list[Measure]) -> list[Any]:
    return [0.0] * len(measures)


class Layout(NamedTuple):
    """Groups that are the occupied `slots` of a timeline, and groups that are their references.

    `reference_of` is each period's place among the latter, where `has_reference`. A slot past the
    timeline's last is not reported. `by_day` gives the same groups with the calendar's finer units
    as clusters, if the rows' times have any.
    """

    periods: Groups
    slots: Array
    reference: Groups
    reference_of: Array
    has_reference: Array
    is_reference: Array
    correlations: Correlations
    by_day: "Callable[[], Layout | None]" = lambda: None


def in_every_slot(size: int, slots: Array, values: Array, blank: Any) -> Array:
    """Values of the occupied `slots`, on all `size` of them."""
    whole = np.full((size + 1, *values.shape[1:]), blank, values.dtype)
    whole[slots] = values
    return whole[:size]


class Changes(NamedTuple):
    rows: EstimateRows
    columns: dict[str, Any]
    uncertainty: Uncertainty
    is_reference: Array


class _Change(NamedTuple):
    """One measure in the occupied periods, some of which may have days as their units."""

    measure: Measure
    estimates: Estimates
    takes_days: Array
    reference: Array
    change: Array
    change_lower: Array
    change_upper: Array
    p_value: Array


def changes_along(
    layout: Layout,
    size: int,
    periods: int,
    monitor: bool,
    evidence: Evidence,
    outside: Evidence | None,
    planned: Plan,
    request: Request,
    tolerance: float,
) -> Changes:
    """On `size` slots. The reference is part of the `evidence`, unless it is an `outside` one.

    Each group has so many `periods`.
    """
    pooled = partial(_pooled, slots=layout.slots, size=size, periods=periods, so_far=monitor)
    changes = list(_changes(evidence, outside, layout, planned, request, tolerance, pooled))
    if not monitor:
        families = [(change.measure.model, change.measure.metric.name) for change in changes]
        adjusted = holm_within(families, [change.p_value for change in changes])
    else:
        adjusted = [_monitored(c.p_value, layout.slots, size, periods) for c in changes]
    judged = [
        verdicts(
            each.measure.metric.direction, each.estimates.value, each.reference, p, request.level
        )
        for each, p in zip(changes, adjusted, strict=True)
    ]

    def in_every_period(values: Array, blank: Any = np.nan) -> Array:
        return in_every_slot(size, layout.slots, values, blank)

    design = layout.periods.design
    sizes = in_every_period(by_group(design.rows_per_group), 0)
    estimates = [change.estimates.rearranged(in_every_period) for change in changes]
    for each in estimates:
        each.note(Remark.EMPTY_PERIOD, sizes == 0)
    rows = EstimateRows([change.measure for change in changes], estimates)
    columns = rows.keys() | rows.columns(request.shown_level, sizes)
    takes_days = rows.flat([in_every_period(change.takes_days, False) for change in changes])
    if takes_days.any():
        columns |= _worded_as_clusters(rows, columns, takes_days, sizes)
    for name in ("change", "change_lower", "change_upper", "p_value"):
        columns[name] = rows.flat([in_every_period(getattr(change, name)) for change in changes])
    columns["p_adjusted"] = rows.flat(list(map(in_every_period, adjusted)))
    verdict = rows.flat([in_every_period(each, Verdict.UNCLEAR.value) for each in judged])
    columns["verdict"] = pa.array(verdict, pa.string())
    units = in_every_period(by_group(design.units.per_group))
    deviations = rows.flat([each.std_error * np.sqrt(units) for each in estimates])
    is_reference = rows.flat([in_every_period(by_group(layout.is_reference), False)] * len(changes))
    return Changes(rows, columns, rows.uncertainty_with(deviations), is_reference)


def _worded_as_clusters(
    rows: EstimateRows, columns: dict[str, Any], where: Array, sizes: Array
) -> dict[str, Any]:
    """An `Estimates` has one kind of unit, so the words for the other kind are put in after."""
    import pyarrow.compute as pc

    estimates = [
        replace(
            each,
            unit=Unit.CLUSTER,
            resampling=each.resampling and each.resampling._replace(stratified=False),
        )
        for each in rows.estimates
    ]
    words = EstimateRows(rows.measures, estimates).columns(np.nan, sizes)
    return {name: pc.if_else(where, words[name], columns[name]) for name in ("method", "note")}


def _pooled(values: Array, slots: Array, size: int, periods: int, so_far: bool) -> Array:
    """Totals over each group's periods, or only those `so_far`, which no later one can change."""
    by_period = in_every_slot(size, slots, values, 0).reshape(size // periods, periods, -1)
    totals = by_period.cumsum(axis=1)
    totals = totals if so_far else totals[:, -1:].repeat(periods, axis=1)
    return np.asarray(totals.reshape(size, *values.shape[1:]).take(slots, axis=0, mode="clip"))


def _monitored(p_value: Array, slots: Array, size: int, periods: int) -> Array:
    """Each period is a look, whose tests are those of all its groups and labels."""
    by_period = in_every_slot(size, slots, p_value, np.nan).reshape(size // periods, periods, -1)
    looks = by_period.swapaxes(0, 1)  # periods by groups by labels
    adjusted = holm_in_sequence(looks.reshape(periods, -1)).reshape(looks.shape)
    by_slot = adjusted.swapaxes(0, 1).reshape(size, *p_value.shape[1:])
    return by_slot.take(slots, axis=0, mode="clip")  # a slot past the last is not reported


class _Sides(NamedTuple):
    """One measure in the periods and in their references, with one kind of unit."""

    periods: Estimated
    reference: Estimated
    correlation: Any


def _changes(
    evidence: Evidence,
    outside: Evidence | None,
    layout: Layout,
    planned: Plan,
    request: Request,
    tolerance: float,
    pooled: Callable[[Array], Array],
) -> Iterator[_Change]:
    level, wanted = (
        request.level,
        (planned.wanted, _counterparts(planned.wanted, evidence, outside)),
    )
    requests = evidence.stratified(request), (outside or evidence).stratified(request)
    as_given = _sides(layout, wanted, requests)
    by_day: Sequence[_Sides | None] = [None] * len(as_given)
    if request.interval is not None and (days := _layout_by_day(layout)):
        by_day = _sides(days, wanted, (request, request))  # a day has rows of every stratum
    for sides, of_days in zip(as_given, by_day, strict=True):
        (measure, _), (reference, of_reference), _ = sides
        estimates, takes_days, contrast, facing = _contrast(sides, of_days, layout, level, pooled)
        is_reference = by_group(layout.is_reference)
        estimates.note(Remark.IS_REFERENCE, is_reference)
        estimates.note(Remark.NO_REFERENCE, np.isnan(facing) & ~np.isnan(estimates.value))
        lacking = undefined_labels(reference, of_reference).max(axis=1, keepdims=True)
        is_unlike = undefined_labels(measure, estimates) != lacking[layout.reference_of]
        estimates.note(Remark.OTHER_LABELS, is_unlike & ~np.isnan(contrast.value))
        leeway = leeway_against_reference(measure, reference, layout.reference_of)
        ends = contrast.interval(level) + SIDES * leeway
        lower, upper = np.where(is_reference | is_unlike, np.nan, ends)
        p_value = np.where(np.isnan(lower + upper), np.nan, contrast.p_value(tolerance + leeway))
        yield _Change(measure, estimates, takes_days, facing, contrast.value, lower, upper, p_value)


def _layout_by_day(layout: Layout) -> Layout | None:
    """None if the user named the units, or if no period or reference has days enough."""
    if not layout.periods.design.dependence.rows_are_units or not (days := layout.by_day()):
        return None
    most = max(side.design.units.per_group.max() for side in (days.periods, days.reference))
    return days if most >= LEAST_DAYS else None


def _sides(
    layout: Layout, wanted: tuple[list[Wanted], list[Wanted]], requests: tuple[Request, Request]
) -> list[_Sides]:
    """`wanted` and `requests` are those of the periods, and then of the references."""
    measures, references = layout.periods.measures(wanted[0]), layout.reference.measures(wanted[1])
    of_periods = map(Estimated, measures, estimate(measures, requests[0]))
    of_references = map(Estimated, references, estimate(references, requests[1]))
    correlations = [
        0.0 if measure.metric.is_order_statistic and requests[0].bootstrap_method else correlation
        for measure, correlation in zip(
            measures, layout.correlations(measures, references), strict=True
        )
    ]
    return list(map(_Sides, of_periods, of_references, correlations))


class _Contrasted(NamedTuple):
    estimates: Estimates
    takes_days: Array
    contrast: Contrast
    reference: Array


def _contrast(
    as_given: _Sides,
    by_day: _Sides | None,
    layout: Layout,
    level: float,
    pooled: Callable[[Array], Array],
) -> _Contrasted:
    periods, reference, correlation = as_given
    facing = partial(_facing, reference.measure, periods.measure, layout)
    estimates, takes_days = periods.estimates, np.zeros(periods.estimates.value.shape, bool)
    own, other = periods.uncertain(level), Uncertain._make(map(facing, reference.uncertain(level)))
    if by_day:
        days, reference_days, _ = by_day
        in_tested = excess_of_days(periods, days) * ~by_group(layout.is_reference)
        in_reference = np.nan_to_num(facing(excess_of_days(reference, reference_days)))
        effects = DayEffects.of(in_reference + list(map(pooled, in_tested)))
        estimates, takes_days = effects.wider(periods, days)
        own = effects.allowed_for(own, days.uncertain(level), days.units, days.shows_spread)
        other = effects.allowed_for(
            other,
            Uncertain._make(map(facing, reference_days.uncertain(level))),
            reference_days.units[layout.reference_of],
            facing(reference_days.shows_spread) == 1,
        )
        correlation = np.where(effects.present & days.shows_spread, by_day.correlation, correlation)
    return _Contrasted(
        estimates, takes_days, Contrast.between(own, other, correlation), other.value
    )


def _counterparts(
    wanted: list[Wanted], evidence: Evidence, outside: Evidence | None
) -> list[Wanted]:
    if outside is None:
        return wanted
    problem, metrics = evidence.problem, {each.metric.name: each.metric for each in wanted}
    wanted = [w._replace(model=problem.counterpart(w.model, outside.problem)) for w in wanted]
    offered = plan(outside.problem, list(metrics.values())).wanted
    if not {(w.model, w.reads) for w in wanted} <= {(w.model, w.reads) for w in offered}:
        raise InputError(
            "The reference's predictions are of another kind. Bind the same keywords in both."
        )
    return wanted


def _facing(reference: Measure, measure: Measure, layout: Layout, of_reference: Array) -> Array:
    """The reference's number for each period and label of the measure, or NaN."""
    place = {label: code for code, label in enumerate(reference.labels)}
    labels = np.array([place.get(label, -1) for label in measure.labels])
    present = by_group(layout.has_reference) & (labels >= 0)[:, None]
    return np.where(present, of_reference.take(layout.reference_of, -3).take(labels, -2), np.nan)
