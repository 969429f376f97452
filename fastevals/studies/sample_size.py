"""How many test rows do I need?"""

import math
from functools import partial, reduce
from statistics import NormalDist
from typing import Any, Unpack

import numpy as np

from fastevals._errors import require_between
from fastevals._estimates import Estimates, Remark
from fastevals._types import Array
from fastevals.columns.keywords import Columns
from fastevals.design.influence import by_group
from fastevals.inference.estimation import estimate
from fastevals.inference.formulas import normal_quantile, t_quantile
from fastevals.inference.measures import Measure
from fastevals.inference.paired import model_pairs, paired_tests, pairings_of
from fastevals.inference.plan import plan, require_per_row
from fastevals.metrics._lookup import Metrics
from fastevals.results.call import recorded
from fastevals.results.result import Evaluation
from fastevals.results.wording import sample_size_meaning
from fastevals.studies._running import running
from fastevals.studies._subject import open_evidence
from fastevals.studies._tidy import EstimateRows, context_of, whole_numbers

_FEW_UNITS = 100
# Past this ratio of rows_upper to rows, the pilot hardly knows its variance.
_UNSURE = 1.5
# The excess kurtosis over the squared skewness: 1.5 for a gamma, and more for a lognormal.
_KURTOSIS_PER_SQUARED_SKEW = 2


@recorded
def sample_size(
    data: Any = None,
    *,
    margin: float,
    relative: bool = False,
    baseline: str | None = None,
    power: float = 0.8,
    metrics: Metrics = None,
    by: Any = None,
    level: float = 0.95,
    threads: int | None = None,
    progress: bool | None = None,
    **columns: Unpack[Columns],
) -> Evaluation:
    """The rows, and clusters, that an interval of ± `margin` needs, judging by these rows.

    The result has a row per metric, with `rows` null where these rows cannot tell. `rows_lower` and
    `rows_upper` are an interval on it.

    Args:
        margin: Half the width that the interval should have.
        relative: Read `margin` as a share of the metric's value, or of the baseline's.
        baseline: Give the rows that `compare` needs to detect a difference of `margin` from this
            model instead.
        power: The chance of detecting that difference.
        data, metrics, by, level, threads, progress, columns: As for `evaluate`.

    >>> import fastevals as fe
    >>> coin = fe.Predictions(y_true=[1] * 100, y_pred=[1, 0] * 50)
    >>> needed = fe.sample_size(coin, metrics="accuracy", margin=0.01)
    >>> needed.to_arrow()["rows"].to_pylist()
    [9604]
    """
    margin = require_between("margin", margin, 0, math.inf)
    power = require_between("power", power, 0.5 - 1e-9, 1)
    with running(threads, progress):
        evidence, definitions, request = open_evidence(
            data, columns, metrics, by, "analytic", level
        )
        planned = plan(evidence.problem, definitions)
        require_per_row(planned, "sample_size")
        names = [] if baseline is None else model_pairs(evidence.problem.models, baseline, False)
        groups = evidence.paired(names, by) if names else evidence.grouped(by)
        measures = groups.measures(planned.wanted)
        groups.design.dependence.require_one_size("sample_size")
        z, of_baselines = normal_quantile(level), list[Measure | None]([None] * len(measures))
        if baseline is None:
            rows = EstimateRows(measures, estimate(measures, request))
        else:
            pairs = pairings_of(measures, names, definitions is not None)
            differences = [tested.estimates for tested in paired_tests(pairs, request)]
            rows = EstimateRows([pair.model for pair in pairs], differences)
            z, of_baselines = z + NormalDist().inv_cdf(power), [pair.baseline for pair in pairs]
        needs = partial(_needs, margin=margin, relative=relative, z=z, level=level)
        by_measure = map(needs, rows.measures, of_baselines, rows.estimates)
        margins, units, sizes, lower, upper = map(rows.flat, zip(*by_measure, strict=True))
        pilot, dependence = rows.columns(level), groups.design.dependence
        in_rows = dependence.rows_are_units or dependence.bucketed
        answer = {name: pilot[name] for name in ("value", "std_error", "n")} | {
            "margin": margins,
            "level": pilot["level"],
            "rows": whole_numbers(sizes),
            "clusters": whole_numbers(units * (np.nan if in_rows else 1)),
            "note": pilot["note"],
            "rows_lower": whole_numbers(lower),
            "rows_upper": whole_numbers(upper),
        }
        keys = rows.keys(None if baseline is None else [baseline] * len(of_baselines))
        table = rows.table(groups.keys, keys | answer)
        meaning = sample_size_meaning(level, None if baseline is None else power)
        return Evaluation(table, context_of(evidence, groups, planned, table), [meaning])


def _needs(
    measure: Measure, baseline: Measure | None, pilot: Estimates,
    margin: float, relative: bool, z: float, level: float,
) -> tuple[Array, ...]:  # fmt: skip
    """The margin, the units and rows at which `z` standard errors make it, and the rows' interval.

    Doubts go in the pilot's notes.
    """
    design, target, doubt = measure.design, np.full(1, margin), _variance_error(measure, baseline)
    if relative:  # so the square of the margin is in doubt too
        size, influence = np.abs((baseline or measure).value()), (baseline or measure).influence()
        variance = np.nan if influence is None else influence.spread().variance
        target, doubt = margin * size, np.hypot(doubt, 2 * np.sqrt(variance) / size)
    # More rows would not fill more buckets, so with buckets the answer is in rows.
    pilot_rows = by_group(design.rows_per_group)
    pilot_units = pilot_rows if design.dependence.bucketed else by_group(design.units.per_group)
    # Where the clusters proved alike, only the interval shows it.
    of_interval = (pilot.upper - pilot.lower) / 2 / t_quantile(level, pilot.degrees)
    error = np.where(pilot.likeness, np.fmax(of_interval, pilot.std_error), pilot.std_error)
    by_normal = pilot_units * (z * error / target) ** 2
    needed = np.ceil(design.dependence.units_allowing_for_t(by_normal, normal_quantile(level)))
    unknown = ~(pilot.std_error > 0) | ~(needed < 2**53)  # negated, so that NaN is unknown too
    pilot.note(Remark.NO_SAMPLE_SIZE, unknown & ~np.isnan(pilot.lower))
    pilot.note(Remark.ROUGH_SAMPLE_SIZE, ~unknown & (needed < _FEW_UNITS))
    units, factor = np.where(unknown, np.nan, needed), np.exp(normal_quantile(level) * doubt)
    pilot.note(Remark.UNSURE_SAMPLE_SIZE, ~unknown & (factor > _UNSURE))
    # A pilot that lacks the largest losses understates the doubt as well as the variance.
    upward = factor * np.clip(factor / _UNSURE, 1, 3) ** 2
    rows = np.ceil(units * (pilot_rows / pilot_units))
    return target, units, rows, np.ceil(rows / factor), np.ceil(rows * upward)


def _variance_error(measure: Measure, baseline: Measure | None = None) -> Array:
    """The relative standard error of the variance of a measure, or of its lead over a baseline.

    That is √((kurtosis − 1) / n). States keep no fourth powers, so a measure's kurtosis is judged
    from its skew. That would not do for a difference, which is often symmetric.
    """
    influence, of_baseline = measure.influence(), baseline.influence() if baseline else None
    if influence is None:
        return np.full(measure.value().shape, np.nan)
    if of_baseline:
        influence = influence.minus(of_baseline)
    spread = influence.spread()
    skews = (np.abs(skew) for skew in (spread.skew, influence.tail_skew()) if skew is not None)
    skew = reduce(np.fmax, skews, np.zeros(spread.variance.shape))
    variance = 2 / spread.degrees + _KURTOSIS_PER_SQUARED_SKEW * skew**2
    if of_baseline:
        variance = np.fmax(variance, influence.concentration())
    return np.asarray(np.sqrt(variance))
