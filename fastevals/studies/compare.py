"""Is this model better than that one?"""

from functools import partial
from typing import Any, Unpack

import pyarrow as pa

from fastevals.columns.keywords import Columns
from fastevals.inference.measures import measure, plan
from fastevals.inference.options import ANALYTIC, Interval
from fastevals.inference.paired import contrast
from fastevals.inference.verdicts import holm_within, require_direction, verdicts
from fastevals.metrics._catalogue import Metrics
from fastevals.results.comparison import Comparison
from fastevals.studies._agreement import agreement
from fastevals.studies._contrasts import contrasts_of, model_pairs
from fastevals.studies._running import running
from fastevals.studies._subject import require_paired, subject_of
from fastevals.studies._tidy import Rows, context_of, with_groups
from fastevals.studies.evaluate import strata_of


def compare(
    data: Any = None,
    *,
    baseline: str | None = None,
    all_pairs: bool = False,
    metrics: Metrics = None,
    by: Any = None,
    interval: Interval = ANALYTIC,
    level: float = 0.95,
    threads: int | None = None,
    progress: bool | None = None,
    **columns: Unpack[Columns],
) -> Comparison:
    """Each model minus the baseline on the same rows, with a paired test and a verdict.

    `baseline` is the first model by default; `all_pairs` compares each with every earlier one.
    `p_adjusted` is Holm's, over all the rows of a metric. Other arguments as for `evaluate`.

    >>> import fastevals as fe
    >>> y = [0, 1] * 50
    >>> found = fe.compare(y_true=y, y_pred={"old": [0] * 100, "new": y[:90] + [1] * 10})
    >>> round(found["accuracy"].value, 2), found["accuracy"].method, found["accuracy"].verdict
    (0.45, 'mcnemar mid-p', 'better')
    """
    with running(threads, progress):
        dataset, definitions, request = subject_of(
            data, columns, metrics, by, interval, level, streams=False
        )
        for metric in definitions or []:
            require_direction(metric)
        pairs = model_pairs(dataset.models.names, baseline, all_pairs)
        require_paired(dataset)
        planned, frame = plan(dataset.models, definitions), dataset.frame(by)
        contrasts = contrasts_of(measure(frame, planned.wanted), pairs, definitions is not None)
        estimates, p_values = zip(
            *contrast(contrasts, request, strata_of(dataset, frame, request)), strict=True
        )
        adjusted = holm_within([own.model.metric.name for own in contrasts], p_values)
        judged = [
            verdicts(own.model.metric.direction, own.model.value(), own.baseline.value(), p, level)
            for own, p in zip(contrasts, adjusted, strict=True)
        ]
        rows = Rows([own.model for own in contrasts], estimates)
        found = rows.keys([own.baseline.model for own in contrasts]) | rows.columns(
            request.shown_level
        )
        found |= {"p_value": rows.flat(p_values), "p_adjusted": rows.flat(adjusted)}
        found |= {"verdict": pa.array(rows.flat(judged), pa.string())}
        table = with_groups(frame, rows.index(0).ravel(), found)
        context = context_of(dataset, frame, planned, table)
        alike = partial(agreement, dataset, frame, pairs, context, level, threads)
        return Comparison(table, context, rows.deviations(), rows.replicates(), alike)
