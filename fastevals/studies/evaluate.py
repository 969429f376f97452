"""How good is each model?"""

from typing import Any, Unpack

from fastevals.columns.keywords import Columns
from fastevals.inference.estimation import estimate, require_room_to_resample
from fastevals.inference.options import ANALYTIC, Interval
from fastevals.inference.plan import plan
from fastevals.metrics._lookup import Metrics
from fastevals.results.call import recorded
from fastevals.results.report import Report
from fastevals.studies._running import running
from fastevals.studies._subject import open_evidence
from fastevals.studies._tidy import EstimateRows, context_of


class EvaluateKeywords(Columns, total=False):
    """The keywords of `evaluate`."""

    metrics: Metrics
    by: Any
    interval: Interval
    level: float
    threads: int | None
    progress: bool | None


@recorded
def evaluate(
    data: Any = None,
    *,
    metrics: Metrics = None,
    by: Any = None,
    interval: Interval = ANALYTIC,
    level: float = 0.95,
    threads: int | None = None,
    progress: bool | None = None,
    **columns: Unpack[Columns],
) -> Report:
    """Each model's metrics, with confidence intervals.

    Args:
        data: A frame, a dict of columns or the path of files, as for `Predictions`; a Dask or Spark
            frame; a `Predictions`; or a state, which is an `Accumulator` or its files.
        metrics: Names, or objects from `fastevals.metrics`. By default, the usual ones.
        by: One or more columns, whose groups are each evaluated on their own.
        interval: "analytic" (the best closed form), "wald" (value ± z × standard error),
            "bootstrap", a `Bootstrap`, or None.
        level: The intervals' confidence level.
        threads: By default FASTEVALS_THREADS, or else the usable CPUs.
        progress: By default, a bar on a terminal or in a notebook once work passes a second.
        **columns: The keywords of `Predictions`, such as `y_true`, `y_score` and `cluster`.

    >>> import fastevals as fe
    >>> y, scores = [0, 0, 1, 0, 1, 1] * 50, [0.1, 0.2, 0.3, 0.4, 0.8, 0.9] * 50
    >>> fe.evaluate(y_true=y, y_score=scores)["roc_auc"]
    0.889 [0.848, 0.920]
    """
    with running(threads, progress):
        evidence, definitions, request = open_evidence(data, columns, metrics, by, interval, level)
        # Groups come first, so that the pass that finds the classes can count them by group.
        groups, planned = evidence.grouped(by), plan(evidence.problem, definitions)
        require_room_to_resample(planned.wanted, groups.design.groups, request)
        measures = groups.measures(planned.wanted)
        rows = EstimateRows(measures, estimate(measures, request))
        return rows.report(context_of(evidence, groups, planned), groups.keys, request.shown_level)
