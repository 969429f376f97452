"""Is this model better than that one?"""

from dataclasses import replace
from itertools import repeat
from typing import Any, Unpack

from fastevals._arrow import text_array
from fastevals.columns.keywords import Columns
from fastevals.inference.contest import bounds_of_difference
from fastevals.inference.estimation import require_room_to_resample
from fastevals.inference.options import ANALYTIC, Interval
from fastevals.inference.paired import model_pairs, paired_tests, pairings_of
from fastevals.inference.plan import plan
from fastevals.inference.verdicts import holm_within, require_directions, verdicts_of_gain
from fastevals.metrics._lookup import Metrics
from fastevals.results.call import recorded
from fastevals.results.comparison import Comparison
from fastevals.studies._agreement import agreement_of
from fastevals.studies._running import running
from fastevals.studies._subject import open_evidence
from fastevals.studies._tidy import EstimateRows, context_of


@recorded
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

    Args:
        baseline: The model to compare with. By default the first. A long table's models are in the
            order of their names, so there `check` asks you to name it.
        all_pairs: Compare each model with every earlier one instead.
        data, metrics, by, interval, level, threads, progress, columns: As for `evaluate`.

    >>> import fastevals as fe
    >>> y = [0, 1] * 50
    >>> result = fe.compare(y_true=y, y_pred={"old": [0] * 100, "new": y[:90] + [1] * 10})
    >>> accuracy = result["accuracy"]
    >>> round(accuracy.value, 2), accuracy.method, accuracy.verdict
    (0.45, 'mcnemar mid-p', 'better')
    """
    with running(threads, progress):
        evidence, definitions, request = open_evidence(data, columns, metrics, by, interval, level)
        pairs = model_pairs(evidence.problem.models, baseline, all_pairs)
        planned, groups = plan(evidence.problem, definitions), evidence.paired(pairs, by)
        require_directions(planned, evidence.problem)
        require_room_to_resample(planned.wanted, groups.design.groups, request)
        pairings = pairings_of(groups.measures(planned.wanted), pairs, definitions is not None)
        estimates, p_values, gains, of_no_gain = zip(*paired_tests(pairings, request), strict=True)
        compared = [pairing.model.metric for pairing in pairings]
        adjusted = holm_within([metric.name for metric in compared], of_no_gain)
        rows = EstimateRows([pairing.model for pairing in pairings], estimates)
        keys = rows.keys([pairing.baseline.model for pairing in pairings])
        tests = {"p_value": rows.flat(p_values), "p_adjusted": rows.flat(adjusted)}
        judged = map(verdicts_of_gain, gains, adjusted, repeat(request.level))
        tests["verdict"] = text_array(rows.flat(list(judged)))
        table = rows.table(groups.keys, keys | rows.columns(request.shown_level) | tests)
        context = context_of(evidence, groups, planned, table)
        alike = agreement_of(evidence.problem, groups, pairs, context, level, threads)
        by_name = baseline is None and evidence.problem.in_order_of_names
        context = replace(context, baseline_by_name=by_name)
        uncertainty = rows.uncertainty(list(map(bounds_of_difference, compared)))
        return Comparison(table, context, uncertainty, rows.replicates(), agreement=alike)
