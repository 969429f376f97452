"""What happens at each threshold?"""

from typing import Any, Literal, Unpack

from fastevals.columns.keywords import Columns
from fastevals.inference.options import ANALYTIC, Bootstrap
from fastevals.inference.plan import plan
from fastevals.studies._running import running
from fastevals.studies._subject import open_evidence
from fastevals.studies._tidy import context_of
from fastevals.studies.sweep.curves import Curves
from fastevals.studies.sweep.result import Sweep
from fastevals.summaries.recentred import resolutions


def sweep(
    data: Any = None,
    *,
    by: Any = None,
    interval: Literal["analytic", "wald", "bootstrap"] | Bootstrap | None = ANALYTIC,
    level: float = 0.95,
    threads: int | None = None,
    progress: bool | None = None,
    **columns: Unpack[Columns],
) -> Sweep:
    """Exact counts and rates at every distinct score, from +inf down.

    `interval` and `level` are the defaults of the result's `at`, `best`, `bands` and `plot`.
    Other arguments as for `evaluate`.

    >>> import fastevals as fe
    >>> curve = fe.sweep(y_true=[0, 0, 1, 0, 1], y_score=[0.1, 0.3, 0.4, 0.6, 0.9])
    >>> len(curve), curve.best("f1").threshold, curve.at(0.4)["recall"].value
    (6, 0.4, 1.0)
    """
    with running(threads, progress):
        evidence, metrics, request = open_evidence(
            data, columns, "roc_auc", by, interval, level, every_score=True
        )
        evidence.problem.require_one_target("sweep")
        planned, groups = plan(evidence.problem, metrics), evidence.grouped(by)
        evidence.problem.require_positive()
        measures = groups.measures(planned.wanted)
        rankings, by_unit = {}, {}
        for measure in measures:
            rankings[measure.model], by_unit[measure.model] = resolutions(measure.summary)
        curves = Curves(groups.keys, rankings, by_unit, request, threads, progress)
        table = curves.points()
        context = context_of(evidence, groups, planned, table)
        return Sweep(table, context, curves, evidence.stratified)
