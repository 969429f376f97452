"""How many test rows do I need?"""

import math
from statistics import NormalDist
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from fastevals._errors import require_between
from fastevals._types import Array
from fastevals.columns.keywords import Columns
from fastevals.inference.estimation import estimate
from fastevals.inference.formulas import normal_quantile
from fastevals.inference.measures import measure, plan, require_per_row
from fastevals.inference.paired import contrast
from fastevals.metrics._catalogue import Metrics
from fastevals.results.result import Result
from fastevals.results.rounding import percent
from fastevals.studies._contrasts import contrasts_of, model_pairs
from fastevals.studies._running import running
from fastevals.studies._subject import require_paired, subject_of
from fastevals.studies._tidy import Rows, context_of, with_groups

_SMALL = 100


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
    baseline's. The result has a row per metric,
    with `rows` null where these rows cannot tell. Other arguments as for `evaluate`.

    >>> import fastevals as fe
    >>> coin = fe.Predictions(y_true=[1] * 100, y_pred=[1, 0] * 50)
    >>> needed = fe.sample_size(coin, metrics="accuracy", margin=0.01)
    >>> needed.to_arrow()["rows"].to_pylist()
    [9604]
    """
    margin = require_between("margin", margin, 0, math.inf)
    power = require_between("power", power, 0.5 - 1e-9, 1)
    with running(threads, progress):
        dataset, definitions, request = subject_of(
            data, columns, metrics, by, "analytic", level, streams=baseline is None
        )
        planned, frame = plan(dataset.models, definitions), dataset.frame(by)
        require_per_row(planned, "sample_size")
        measures = measure(frame, planned.wanted)
        z, baselines, scales = normal_quantile(level), None, measures
        meaning = f"rows gives a {percent(level)} interval of about ± margin, on data like these."
        if baseline is None:
            rows = Rows(measures, estimate(measures, request))
        else:
            require_paired(dataset)
            pairs = contrasts_of(
                measures,
                model_pairs(dataset.models.names, baseline, False),
                definitions is not None,
            )
            rows = Rows(
                [own.model for own in pairs], [found for found, _ in contrast(pairs, request, None)]
            )
            baselines, scales = [baseline] * len(pairs), [own.baseline for own in pairs]
            z += NormalDist().inv_cdf(power)
            meaning = (
                f"rows detects a difference of margin {percent(power)} of the time, "
                f"in one test at the {percent(level)} level."
            )

        margins = [margin * (np.abs(own.value()) if relative else np.ones(1)) for own in scales]
        units, sizes = [], []
        for measured, found, wanted in zip(rows.measures, rows.estimates, margins, strict=True):
            design = measured.summary.design
            have = design.units_per_group[:, None, None]
            # Clustered intervals use t, which costs about z²/2 clusters more (Guenther, 1981).
            needed = np.ceil(
                have * (z * found.std_error / wanted) ** 2
                + design.clustered * normal_quantile(level) ** 2 / 2
            )
            unknown = ~(found.std_error > 0) | ~(needed < 2**53)
            found.note(
                unknown & ~np.isnan(found.lower), "no size follows from a spread or margin of 0"
            )
            found.note(
                ~unknown & (needed < _SMALL), "so few that the normal approximation is rough"
            )
            units.append(np.where(unknown, np.nan, needed))
            sizes.append(np.ceil(units[-1] * (design.rows_per_group[:, None, None] / have)))

        known = rows.columns(level)
        answer = {name: known[name] for name in ("value", "std_error", "n")}
        answer |= {
            "margin": rows.flat(margins),
            "level": known["level"],
            "rows": _whole(rows.flat(sizes)),
        }
        clusters = rows.flat(units) * (1 if frame.design.clustered else np.nan)
        answer |= {"clusters": _whole(clusters), "note": known["note"]}
        table = with_groups(frame, rows.index(0).ravel(), rows.keys(baselines) | answer)
        return Result(table, context_of(dataset, frame, planned, table).title(), [meaning])


def _whole(numbers: Array) -> pa.Array:
    return pa.array(np.nan_to_num(numbers).astype(np.int64), mask=np.isnan(numbers))
