"""How much does the metric move with the size of the test set?"""

from collections.abc import Iterable, Set
from numbers import Real
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, require_whole
from fastevals._estimates import Estimates
from fastevals._types import Array
from fastevals.columns.keywords import Columns
from fastevals.design.batches import require_room
from fastevals.design.design import Design
from fastevals.design.sampler import Sampler
from fastevals.evidence.frame import Frame
from fastevals.inference.options import Bootstrap, request_of
from fastevals.inference.plan import plan, require_per_row
from fastevals.inference.replicates import MOST_ROWS_WITHOUT_REPLACEMENT, results_of
from fastevals.inference.subsamples import evaluate_draws, rows_drawn
from fastevals.metrics._lookup import Metrics, definitions_of
from fastevals.results.call import recorded
from fastevals.results.subsample import Subsamples
from fastevals.results.wording import unit_text
from fastevals.studies._running import running
from fastevals.studies._subject import require_picked, with_further_columns
from fastevals.studies._tidy import EstimateRows, context_of
from fastevals.studies.predictions import dataset_of

MOST_RESULT_ROWS = 5_000_000
_DEFAULT_FRACTIONS = np.arange(1, 21) / 20
_REPLICATES_IN_A_DRAW = 200


class _Sizes(NamedTuple):
    """How much a draw takes, as groups by sizes. `units` is 0 where a group is too small."""

    fractions: Array
    units: Array


@recorded
def subsample(
    data: Any = None,
    *,
    metrics: Metrics = None,
    by: Any = None,
    fractions: float | Iterable[float] | None = None,
    sizes: int | Iterable[int] | None = None,
    repeats: int = 100,
    replace: bool = False,
    seed: int = 0,
    interval: Literal["analytic", "wald"] | None = "analytic",
    level: float = 0.95,
    threads: int | None = None,
    progress: bool | None = None,
    **columns: Unpack[Columns],
) -> Subsamples:
    """Evaluate many independent draws of the rows, at several sizes. Models share the draws.

    Args:
        fractions: Each draw takes floor(fraction × n) rows or, with `cluster`, whole clusters.
            By default 5%, 10%, ... 100%.
        sizes: Numbers of rows or clusters, instead of fractions.
        repeats: Draws of each size.
        replace: Draw with replacement, so that draws vary like fresh test sets.
        seed: The same rows and seed give the same draws.
        data, metrics, by, interval, level, threads, progress, columns: As for `evaluate`, but the
            rows must fit in memory, and there is no bootstrap.

    >>> import fastevals as fe
    >>> rows = fe.Predictions(y_true=range(100), y_pred=[50.0] * 100)
    >>> study = fe.subsample(rows, metrics="mse", fractions=[0.29, 1])
    >>> len(study), study.summary.to_arrow()["size"].to_pylist()
    (200, [29, 100])
    """
    repeats, seed = require_whole("repeats", repeats, 1), require_whole("seed", seed, 0)
    request, definitions = request_of(interval, level), definitions_of(metrics)
    if isinstance(request.interval, Bootstrap):
        raise InputError('subsample does not bootstrap its draws. Use interval="analytic".')
    request = request._replace(default=Bootstrap(_REPLICATES_IN_A_DRAW, seed=seed + 1))
    with running(threads, progress):
        dataset = dataset_of(data, with_further_columns(data, columns, definitions))
        require_picked(dataset, definitions)
        planned, frame = plan(dataset.problem, definitions), dataset.grouped(by)
        require_per_row(planned, "subsample")
        frame.design.dependence.require_one_size("subsample")
        steps = _sizes(frame.design, fractions, sizes, replace)
        frame.design.dependence.require_scattered_draws()
        measures, draws = frame.measures(planned.wanted), steps.units.shape[1] * repeats
        fix = "Use fewer repeats, sizes, groups or metrics in a call."
        require_room(results_of(measures), draws, "draws", fix, MOST_RESULT_ROWS)

        each_draw = _Sizes(*(values.repeat(repeats, axis=1) for values in steps))
        # An empty draw has no row in the result, but kernels need something to work on.
        never_empty = np.maximum(each_draw.units, 1)
        sampler = Sampler(frame.design, draws, seed, sizes=never_empty, replace=replace)
        rows = EstimateRows(measures, evaluate_draws(measures, sampler, request))
        results = {"repeat": rows.index(2) % repeats}
        results |= rows.columns(request.shown_level, rows_drawn(sampler)[:, None])
        per_size, statistics = _summary(frame.design, rows, steps, replace)
        table = _table(frame, rows, each_draw, results, reserved=statistics.keys())
        summary = _table(frame, per_size, steps, statistics, reserved=results.keys())
        return Subsamples(table, summary, context_of(dataset, frame, planned, table), not replace)


def _sizes(design: Design, fractions: Any, sizes: Any, replace: bool) -> _Sizes:
    units, unit = design.units.per_group[:, None], f"{unit_text(design.dependence.unit)}s"
    if fractions is not None and sizes is not None:
        raise InputError("Give fractions or sizes, not both.")
    if not replace and units.max() > MOST_ROWS_WITHOUT_REPLACEMENT:
        raise InputError(
            f"Drawing without replacement takes at most {MOST_ROWS_WITHOUT_REPLACEMENT:,} counted "
            "rows. Use replace=True."
        )
    if sizes is not None:
        whole = [require_whole("sizes", size, 1) for size in _listed("sizes", sizes)]
        wanted = np.array(whole, float)
        if wanted.max() > units.max():
            raise InputError(
                f"sizes asks for {wanted.max():,.0f} {unit}, but there are {units.max():,.0f}."
            )
        return _Sizes(wanted / units, np.where(wanted <= units, wanted, 0).astype(np.int64))
    shares = _DEFAULT_FRACTIONS if fractions is None else _listed("fractions", fractions)
    for share in shares:
        if not isinstance(share, Real) or not 0 < float(share) <= 1:
            raise InputError(
                f"fractions must lie in (0, 1], not {share!r}. For numbers of {unit}, use sizes."
            )
    exact = units * np.array(shares, float)
    drawn = np.floor(exact + 4 * np.spacing(exact)).clip(0, units)  # 0.29 × 100 is 28.99…
    if fractions is not None and not drawn.any(axis=0).all():
        raise InputError(
            f"The fraction {min(shares)} of {units.max():,.0f} {unit} draws none. Raise it."
        )
    return _Sizes(np.broadcast_to(np.array(shares, float), drawn.shape), drawn.astype(np.int64))


def _listed(option: str, values: Any) -> Any:
    values = values.tolist() if isinstance(values, np.ndarray) else values
    listed = list(values) if isinstance(values, Iterable) else [values]
    if not listed:
        raise InputError(f"{option} is empty. Give at least one.")
    return listed


def _table(
    frame: Frame, rows: EstimateRows, sizes: _Sizes, columns: dict[str, Any], reserved: Set[str]
) -> pa.Table:
    """The keys, the sizes and then `columns`, without the rows of empty draws."""
    fraction, size = (rows.flat([values[:, None]] * len(rows.measures)) for values in sizes)
    columns = rows.keys() | {"fraction": fraction, "size": size} | columns
    table = rows.table(frame.keys, columns, reserved)
    return table if size.all() else table.filter(size > 0)


def _mean(values: Array, defined: Array) -> Array:
    return np.asarray(np.where(defined, values, 0).sum(axis=-1) / defined.sum(axis=-1))


def _statistics(draws: Estimates, full_value: Array, shrinkage: Array) -> dict[str, Array]:
    """The summary's columns for one measure, as groups by labels by sizes."""
    groups, labels, _ = draws.value.shape
    value, std_error, lower, upper = (
        column.reshape(groups, labels, shrinkage.shape[-1], -1)  # the last axis is the repeats
        for column in (draws.value, draws.std_error, draws.lower, draws.upper)
    )
    defined = ~np.isnan(value)
    repeats = defined.sum(axis=-1)
    # Measured from the largest, equal values have a spread of exactly 0.
    shifted = value - np.fmax.reduce(value, axis=-1, keepdims=True)
    mean_square = _mean((shifted - _mean(shifted, defined)[..., None]) ** 2, defined)
    spread = np.sqrt(mean_square * repeats / (repeats - 1))
    # The full value is moved as far from each draw as the truth would be from a fresh sample.
    target = value + (full_value[..., None] - value) / shrinkage[..., None]
    rounding = 1e-12 * np.abs(target)
    covers = (lower <= target + rounding) & (target - rounding <= upper)
    no_interval = np.isnan(lower)
    is_known = ~no_interval.all(axis=-1) & ~np.isnan(full_value + shrinkage)
    return {
        "repeats": repeats,
        "full_value": full_value,
        "mean": _mean(value, defined),
        "spread": spread,
        "corrected_spread": spread / shrinkage,
        "mean_std_error": _mean(std_error, ~np.isnan(std_error)),
        "coverage": np.where(is_known, covers.mean(axis=-1), np.nan),
        "no_interval": no_interval.sum(axis=-1),
    }


def _summary(
    design: Design, rows: EstimateRows, sizes: _Sizes, replace: bool
) -> tuple[EstimateRows, dict[str, Array]]:
    # Draws without replacement vary less than fresh samples, by the finite population correction.
    left_out = 1 - (sizes.units / design.units.per_group[:, None])[:, None]
    shrinkage = np.where(replace, 1.0, np.where(left_out > 0, np.sqrt(left_out), np.nan))
    measured = zip(rows.measures, rows.estimates, strict=True)
    found = [_statistics(draws, measure.value(), shrinkage) for measure, draws in measured]
    per_size = EstimateRows(rows.measures, [Estimates.without_interval(s["mean"]) for s in found])
    return per_size, {name: per_size.flat([one[name] for one in found]) for name in found[0]}
