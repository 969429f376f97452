"""How many test rows do I need?"""

import math
from functools import reduce
from statistics import NormalDist
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from fastevals._arrow import (
    numbers_array,
    with_nulls,
)
from fastevals._errors import require_between
from fastevals._estimates import Estimates, Remark
from fastevals._types import Array
from fastevals.columns.keywords import Columns
from fastevals.design.design import Design
from fastevals.inference.estimation import estimate
from fastevals.inference.formulas import normal_quantile, t_quantile
from fastevals.inference.measures import Measure
from fastevals.inference.paired import model_pairs, paired_tests, pairings_of
from fastevals.inference.plan import plan, require_per_row
from fastevals.metrics._lookup import Metrics
from fastevals.results.result import Result
from fastevals.results.wording import sample_size_meaning
from fastevals.studies._running import running
from fastevals.studies._subject import open_evidence
from fastevals.studies._tidy import EstimateRows, context_of, with_keys

_FEW_UNITS = 100
# Past this ratio of rows_upper to rows, the pilot hardly knows its variance.
_UNSURE = 1.5
# The excess kurtosis over the squared skewness: 1.5 for a gamma, and more for a lognormal.
_KURTOSIS_PER_SQUARED_SKEW = 2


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
) -> Result:
    """The rows, and clusters, that an interval of ± `margin` needs, judging by these rows.

    With `baseline`, those needed for `compare` to detect a difference of `margin` from that model,
    with probability `power`. `relative` reads the margin as a share of the metric's value, or the
    baseline's. The result has a row per metric, with `rows` null where these rows cannot tell.
    `rows_lower` and `rows_upper` are an interval on it. Other arguments as for `evaluate`.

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
        z = normal_quantile(level)
        if baseline is None:
            rows = EstimateRows(measures, estimate(measures, request))
            baselines, relative_to = None, measures
            errors = [variance_error(measure) for measure in measures]
        else:
            pairs = pairings_of(measures, names, definitions is not None)
            differences = [tested.estimates for tested in paired_tests(pairs, request)]
            rows = EstimateRows([pair.model for pair in pairs], differences)
            baselines, relative_to = [baseline] * len(pairs), [pair.baseline for pair in pairs]
            errors = [variance_error(pair.model, pair.baseline) for pair in pairs]
            z += NormalDist().inv_cdf(power)

        margins = [margin * (np.abs(m.value()) if relative else np.ones(1)) for m in relative_to]
        if relative:
            errors = list(map(np.hypot, errors, map(_squared_margin_error, relative_to)))
        units, sizes = [], []
        for measured, estimates, target in zip(rows.measures, rows.estimates, margins, strict=True):
            design = measured.design
            needed = _units_needed(estimates, design, target, z, level)
            rows_per_unit = (design.rows_per_group / _pilot_units(design))[:, None, None]
            units.append(needed)
            sizes.append(np.ceil(needed * rows_per_unit))

        factors = [np.exp(normal_quantile(level) * error) for error in errors]
        for estimates, size, factor in zip(rows.estimates, sizes, factors, strict=True):
            estimates.note(Remark.UNSURE_SAMPLE_SIZE, (factor > _UNSURE) & ~np.isnan(size))

        # A pilot that lacks the largest losses understates the doubt as well as the variance.
        upward = [factor * np.clip(factor / _UNSURE, 1, 3) ** 2 for factor in factors]

        pilot, dependence = rows.columns(level), groups.design.dependence
        in_rows = dependence.rows_are_units or dependence.bucketed
        answer = {name: pilot[name] for name in ("value", "std_error", "n")} | {
            "margin": rows.flat(margins),
            "level": pilot["level"],
            "rows": _whole(rows.flat(sizes)),
            "clusters": _whole(rows.flat(units) * (np.nan if in_rows else 1)),
            "note": pilot["note"],
            "rows_lower": _whole(np.ceil(rows.flat(list(map(np.divide, sizes, factors))))),
            "rows_upper": _whole(np.ceil(rows.flat(list(map(np.multiply, sizes, upward))))),
        }
        table = with_keys(groups.keys, rows.index(0).ravel(), rows.keys(baselines) | answer)
        meaning = sample_size_meaning(level, None if baseline is None else power)
        return Result(table, context_of(evidence, groups, planned, table).title(), [meaning])


def _squared_margin_error(measure: Measure) -> Array:
    """The relative standard error of the square of a margin that is a share of this value."""
    influence = measure.influence()
    variance = np.nan if influence is None else influence.spread().variance
    return np.asarray(2 * np.sqrt(variance) / np.abs(measure.value()))


def _pilot_units(design: Design) -> Array:
    """More rows would not fill more buckets, so with buckets the answer is in rows."""
    return design.rows_per_group if design.dependence.bucketed else design.units.per_group


def _units_needed(pilot: Estimates, design: Design, margin: Array, z: float, level: float) -> Array:
    """The rows or clusters at which `z` standard errors make `margin`. Doubts go in the notes."""
    pilot_units = _pilot_units(design)[:, None, None]
    # Where the clusters proved alike, only the interval shows it.
    of_interval = (pilot.upper - pilot.lower) / 2 / t_quantile(level, pilot.degrees)
    error = np.where(pilot.likeness, np.fmax(of_interval, pilot.std_error), pilot.std_error)
    by_normal = pilot_units * (z * error / margin) ** 2
    needed = np.ceil(design.dependence.units_allowing_for_t(by_normal, normal_quantile(level)))
    unknown = ~(pilot.std_error > 0) | ~(needed < 2**53)  # negated, so that NaN is unknown too
    pilot.note(Remark.NO_SAMPLE_SIZE, unknown & ~np.isnan(pilot.lower))
    pilot.note(Remark.ROUGH_SAMPLE_SIZE, ~unknown & (needed < _FEW_UNITS))
    return np.where(unknown, np.nan, needed)


def _whole(numbers: Array) -> pa.Array:
    known = numbers < 2**63
    return with_nulls(numbers_array(np.where(known, numbers, 0).astype(np.int64)), ~known)


def variance_error(measure: Measure, baseline: Measure | None = None) -> Array:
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
