"""Do the probabilities mean what they say?"""

from typing import Any, Literal, Unpack

import numpy as np
import pyarrow as pa

from fastevals._arrow import repeated_text
from fastevals._errors import InputError, require_choice, require_whole
from fastevals._estimates import Remark
from fastevals._types import Array
from fastevals.binding.classes import HIT_OR_MISS, label_array
from fastevals.binding.inputs import PROBABILITIES, SCORES, Inputs
from fastevals.columns.keywords import Columns
from fastevals.evidence.base import Evidence, Groups
from fastevals.inference.estimation import estimate
from fastevals.inference.measures import Measure
from fastevals.inference.options import ANALYTIC, Interval, Request
from fastevals.inference.plan import Wanted, plan
from fastevals.kernels.coding.codes import compact, group_rows, joined, take
from fastevals.kernels.ranking.curve import quantile_bins
from fastevals.metrics._catalogue import NAMED
from fastevals.results.calibration import Calibration
from fastevals.results.call import recorded
from fastevals.runtime.blocks import offsets_of, segment_of_each
from fastevals.studies._running import running
from fastevals.studies._subject import open_evidence
from fastevals.studies._tidy import EstimateRows, context_of, with_keys
from fastevals.summaries.base import Items
from fastevals.summaries.rankings.one_vs_rest import OneVsRest
from fastevals.summaries.rankings.stretched import Stretched
from fastevals.summaries.rankings.summary import Ranking
from fastevals.summaries.recentred import resolutions

MOST_BINS = 100_000


@recorded
def calibration(
    data: Any = None,
    *,
    bins: int = 10,
    strategy: Literal["quantile", "uniform"] = "quantile",
    by: Any = None,
    interval: Interval = ANALYTIC,
    level: float = 0.95,
    threads: int | None = None,
    progress: bool | None = None,
    **columns: Unpack[Columns],
) -> Calibration:
    """The observed share of positives in each bin of predicted probability, with its interval.

    Empty bins have no row. Class probabilities with no positive class give each class its own bins.

    Args:
        bins: The number of bins.
        strategy: "quantile" bins hold equal weights of rows and never split a tie, and a tie that
            fills a bin has it alone. "uniform" bins are equally wide and include their upper edge.
        data, by, interval, level, threads, progress, columns: As for `evaluate`.

    >>> import fastevals as fe
    >>> y, scores = [0, 0, 1, 0, 1, 1], [0.1, 0.2, 0.3, 0.7, 0.8, 0.9]
    >>> curve = fe.calibration(y_true=y, y_score=scores, bins=2)
    >>> curve.to_pandas()[["mean_score", "value"]].round(2).to_numpy().tolist()
    [[0.2, 0.33], [0.8, 0.67]]
    """
    if require_whole("bins", bins, 1) > MOST_BINS:
        raise InputError(f"bins={bins:,} is past the limit of {MOST_BINS:,}. Use fewer.")
    require_choice("strategy", strategy, ("quantile", "uniform"))
    with running(threads, progress):
        evidence, metrics, request = open_evidence(
            data, columns, "roc_auc", by, interval, level, every_score=True
        )
        evidence.problem.require_one_target("calibration")
        planned, groups = plan(evidence.problem, metrics), evidence.grouped(by)
        curves = [curve for one in planned.wanted for curve in _curves(evidence, groups, one)]
        labels, tables = label_array([label for _, label, _ in curves]), []
        for (model, _, ranking), label in zip(curves, labels, strict=True):
            group, of_bins = _binned(ranking, bins, strategy, request)
            keys = {
                "model": repeated_text(model, len(group)),
                "label": pa.repeat(label, len(group)),
            }
            tables.append(with_keys(groups.keys, group, keys | of_bins))
        table = pa.concat_tables(tables)
        return Calibration(table, context_of(evidence, groups, planned, table))


def _curves(evidence: Evidence, groups: Groups, wanted: Wanted) -> list[tuple[str, Any, Any]]:
    """The model, each class that it gives a probability, and the rows ranked by that."""
    measures = groups.measures([wanted])
    summaries: list[Any] = [measured.summary for measured in measures]
    if wanted.reads == SCORES:
        evidence.require_inputs(wanted.model, PROBABILITIES)
        return [(wanted.model, summaries[0].classes.labels[1], summaries[0])]
    rankings = summaries[0].rankings if isinstance(summaries[0], OneVsRest) else summaries
    labels = [label for measured in measures for label in measured.labels]
    return [(wanted.model, *curve) for curve in zip(labels, rankings, strict=True)]


def _uniform_bins(scores: Array, edges: Array) -> Array:
    """A score lies on an edge also if it is that edge as a float32, which may be a little above."""
    number = edges[1:-1].searchsorted(scores)
    return np.asarray(number - ((number > 0) & (scores == edges.astype(np.float32)[number])))


def _binned(
    summary: Any, bins: int, strategy: str, request: Request
) -> tuple[Array, dict[str, Any]]:
    """The group of each occupied bin, and the bins' columns."""
    ranking, by_unit = resolutions(summary)
    inputs, edges, uniform = ranking.inputs, np.arange(bins + 1) / bins, strategy == "uniform"
    if uniform:
        row_bin = _uniform_bins(inputs.prediction, edges)
    else:
        bin_of_point = quantile_bins(ranking.curve, ranking.design.rows_per_group, bins)
        row_bin = take(bin_of_point, ranking.point_of_row)
    of_groups = ranking.design.group_of_row, ranking.design.groups
    occupied, codes = compact(*joined(of_groups, (row_bin, bins)))
    group, number = np.divmod(occupied, bins)

    # Each occupied bin becomes a group of a new design.
    rows, offsets = group_rows(codes, len(occupied))
    measure = of_rows = _share_of_positives(ranking, rows, offsets)
    design, starts = measure.design, offsets[:-1]
    least = greatest = scores = take(inputs.prediction, rows)
    if ranking.binned:
        greatest, scores = (
            ranking.greatest_scores[rows],
            ranking.mean_probabilities[rows],
        )
    lower = np.minimum.reduceat(least, starts).astype(float).clip(0, 1)
    upper = np.maximum.reduceat(greatest, starts).astype(float).clip(0, 1)
    if by_unit is not ranking:
        coarse = _share_of_positives(by_unit, *_overlapping(by_unit, group, lower, upper))
        measure = measure._replace(summary=Stretched(measure.summary, coarse.summary))
    (shares,) = estimate([measure], request)
    shares.note_all({**ranking.caveats, Remark.BINS_AS_EDGES: ranking.binned})
    if uniform and not ranking.binned:
        lower, upper = edges[number], edges[number + 1]
    weighted_scores = scores.clip(0, 1) if design.mass is None else scores.clip(0, 1) * design.mass
    return group, {
        "bin": number,
        "bin_lower": lower,
        "bin_upper": upper,
        "mean_score": design.group_totals(weighted_scores) / design.group_totals(design.mass),
        **EstimateRows([of_rows], [shares]).columns(request.shown_level),
    }


def _share_of_positives(ranking: Ranking, rows: Array, offsets: Array) -> Measure:
    """That is the accuracy of calling every row positive."""
    outcomes, design = take(ranking.inputs.truth, rows), ranking.design.take(rows, offsets)
    all_positive = Inputs.of(outcomes, np.ones_like(outcomes), classes=HIT_OR_MISS)
    return Measure.of_items("", NAMED["accuracy"], Items(all_positive, design))


def _overlapping(ranking: Ranking, group: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """For each range of a group's scores, the items whose bins reach into it, and their offsets."""
    # Complex numbers sort by their real part and then their imaginary part.
    its_group, order = segment_of_each(ranking.design.offsets), ranking.row_order
    least, greatest = (
        s[order].clip(0, 1) for s in (ranking.inputs.prediction, ranking.greatest_scores)
    )
    first = (its_group - 1j * least).searchsorted(group - 1j * upper)
    sizes = (its_group - 1j * greatest).searchsorted(group - 1j * lower, "right") - first
    offsets = offsets_of(sizes)
    return order[np.arange(offsets[-1]) + (first - offsets[:-1]).repeat(sizes)], offsets
