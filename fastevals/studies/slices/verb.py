"""Where does the model do worse?"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, require_whole
from fastevals._estimates import Estimates, Remark
from fastevals._types import Array
from fastevals.binding.classes import label_array
from fastevals.columns.keywords import Columns
from fastevals.inference.contrast import Uncertain
from fastevals.inference.leading import with_leading_metric
from fastevals.inference.measures import Measure
from fastevals.inference.options import Interval, Request, request_of
from fastevals.inference.plan import plan, require_per_row
from fastevals.inference.slice_gaps import SliceGaps, Slicer, disparity_of
from fastevals.inference.verdicts import holm_within, merit, require_directions, verdicts
from fastevals.metrics._lookup import Metrics, definitions_of
from fastevals.results.context import Context
from fastevals.results.joint import Uncertainty
from fastevals.results.slices import DISPARITY_COLUMNS, Disparities, Slices
from fastevals.studies._running import running
from fastevals.studies._subject import with_further_columns
from fastevals.studies._tidy import EstimateRows, ReplicatesByRow, context_of
from fastevals.studies.predictions import dataset_of
from fastevals.studies.slices.slicing import Partition, cut_of, partitions_of, require_few_slices


def slices(
    data: Any = None,
    *,
    by: Any,
    metrics: Metrics = None,
    depth: int = 1,
    min_rows: int = 30,
    interval: Interval = "analytic",
    level: float = 0.95,
    threads: int | None = None,
    progress: bool | None = None,
    **columns: Unpack[Columns],
) -> Slices:
    """Each slice of the rows against all the other rows, worst first.

    Args:
        by: One or more columns, each of whose values is a slice, as its missing ones are. Numbers
            with more than 12 distinct values are cut at their quartiles.
        metrics: By default, the first of the usual ones.
        depth: 2 also takes the combinations of every two columns.
        min_rows: Smaller slices are left out, and counted in `.too_small`.

    `p_adjusted` is Holm's, over all the slices of a model and metric. Other arguments as for
    `evaluate`.

    >>> import fastevals as fe
    >>> rows = {"right": [1] * 190 + [0, 1] * 55, "site": ["a"] * 100 + ["b"] * 100 + ["c"] * 100}
    >>> worst, *_ = fe.slices(rows, outcome="right", direction="higher", by="site")
    >>> worst.slice, round(worst.gap, 3), worst.verdict
    ('site=c', -0.475, 'worse')
    """
    request, definitions = request_of(interval, level), definitions_of(metrics)
    if require_whole("depth", depth, 1) > 2:
        raise InputError("depth is 1 or 2. For deeper slices, join columns into one first.")
    with running(threads, progress):
        dataset = dataset_of(data, with_further_columns(data, columns, definitions))
        planned, frame = plan(dataset.problem, definitions), dataset.grouped()
        planned = planned if definitions else with_leading_metric(planned, dataset.problem)
        require_directions(planned)
        require_per_row(planned, "slices")
        named = dataset.binding.further("by", by)
        cuts = {name: cut_of(name, column, frame.design) for name, column in named.items()}
        if not cuts:
            raise InputError("by must name one or more columns to slice by.")
        min_rows = require_whole("min_rows", min_rows, 1)
        require_few_slices(cuts, depth, frame.design, min_rows)
        partitions = partitions_of(cuts, depth, frame.design, min_rows)
        measures = frame.measures(planned.wanted)
        survey = _Survey.of(measures, partitions, dataset.stratified(request))
        if not survey.names:
            raise InputError(
                f"None of the {survey.too_small:,} slices has {min_rows:,} rows. Name columns with "
                "fewer values in by, or lower min_rows."
            )
        context = context_of(dataset, frame, planned, pa.table({}))
        return _result(measures, survey, request, context)


class _Survey(NamedTuple):
    """All the slices as groups. `spans` has each single column's, and `gaps` is by measure."""

    names: list[str]
    too_small: int
    spans: dict[str, slice]
    gaps: list[SliceGaps]

    @classmethod
    def of(
        cls, measures: list[Measure], partitions: Iterable[Partition], request: Request
    ) -> "_Survey":
        sharing: dict[Any, list[Measure]] = {}
        for measure in measures:
            sharing.setdefault(measure.summary, []).append(measure)
        slicers = [(alike, Slicer(alike, request)) for alike in sharing.values()]
        names: list[str] = []
        too_small, spans, sizes = 0, {}, []
        parts: dict[Measure, list[SliceGaps]] = {measure: [] for measure in measures}
        for partition in partitions:
            too_small, size = too_small + partition.too_small, len(partition.names)
            if len(partition.columns) == 1:
                spans[partition.columns[0]] = slice(len(names), len(names) + size)
            names += partition.names
            sizes += [size] * bool(size)
            for alike, slicer in slicers if size else ():
                gaps = slicer.gaps(partition.group_of_row, partition.groups, size)
                for measure, its_gaps in zip(alike, gaps, strict=True):
                    parts[measure].append(its_gaps)
        return cls(names, too_small, spans, [_joined(parts[m], sizes) for m in measures if names])


def _joined(parts: list[SliceGaps], sizes: list[int]) -> SliceGaps:
    """The first so many groups of each part."""

    def join(arrays: Sequence[Array]) -> Array:
        return np.concatenate([a[..., :n, :, :] for a, n in zip(arrays, sizes, strict=True)], -3)

    estimates, uncertain, *arrays = zip(*parts, strict=True)
    joined = Estimates.gathered(estimates, join)
    if all(each.replicates is not None for each in estimates):
        joined.replicates = join([each.replicates for each in estimates])
    return SliceGaps(
        joined, Uncertain._make(map(join, zip(*uncertain, strict=True))), *map(join, arrays)
    )


def _result(measures: list[Measure], survey: _Survey, request: Request, context: Context) -> Slices:
    gaps, directions = survey.gaps, [measure.metric.direction for measure in measures]
    families = [(measure.model, measure.metric.name) for measure in measures]
    adjusted = holm_within(families, [each.p_value for each in gaps])
    judged, gains = [], []
    for each, direction, p_adjusted in zip(gaps, directions, adjusted, strict=True):
        value = each.estimates.value
        each.estimates.note(Remark.NO_REST, np.isnan(each.rest) & ~np.isnan(value))
        judged.append(verdicts(direction, value, each.rest, p_adjusted, request.level))
        gains.append(merit(each.uncertain.value, direction) - merit(each.rest, direction))
    rows = EstimateRows(measures, [each.estimates for each in gaps])
    table = pa.table(
        {
            "slice": pa.array(survey.names, pa.string()).take(rows.index(0).ravel()),
            **rows.keys(),
            **rows.columns(request.shown_level, gaps[0].rows),
            "gap": rows.flat([each.estimates.value - each.rest for each in gaps]),
            "gap_lower": rows.flat([each.ends[0] for each in gaps]),
            "gap_upper": rows.flat([each.ends[1] for each in gaps]),
            "p_value": rows.flat([each.p_value for each in gaps]),
            "p_adjusted": rows.flat(adjusted),
            "verdict": pa.array(rows.flat(judged), pa.string()),
        }
    )
    metrics = list(dict.fromkeys(name for _, name in families))
    metric = rows.flat([np.array(metrics.index(name)) for _, name in families])
    order = np.lexsort([rows.flat(gains), metric])
    deviations = rows.flat([each.estimates.std_error * np.sqrt(each.units) for each in gaps])
    return Slices(
        table.take(order),
        context,
        rows.uncertainty_with(deviations).take(order),
        rows.replicates().reordered(order),
        looked_at=len(survey.names),
        too_small=survey.too_small,
        disparity=_disparities(measures, survey, request, context),
    )


def _disparities(
    measures: list[Measure], survey: _Survey, request: Request, context: Context
) -> Disparities:
    rows, labels = [], []
    for column, span in survey.spans.items():
        for measure, gaps in zip(measures, survey.gaps, strict=True):
            for place, label in enumerate(measure.labels):
                groups = Uncertain._make(each[..., span, place, 0] for each in gaps.uncertain)
                if widest := disparity_of(groups, gaps.leeway[span, 0, 0], request.level):
                    names, (low, high) = survey.names[span], measure.metric.bounds
                    labels.append(label)
                    rows.append(
                        widest._asdict()
                        | {"column": column, "model": measure.model, "metric": measure.metric.name}
                        | {"highest": names[widest.highest], "lowest": names[widest.lowest]}
                        | {"upper": min(widest.upper, high - low), "std_error": np.nan}
                        | {"level": request.shown_level, "method": "bonferroni over pairs"}
                        | {"n": int(gaps.rows[span].sum()), "note": ""}
                    )
    table = pa.Table.from_pylist(rows, DISPARITY_COLUMNS)
    table = table.set_column(table.column_names.index("label"), "label", label_array(labels))
    unbounded = np.full(len(rows), np.inf)
    uncertainty = Uncertainty(np.full(len(rows), np.nan), unbounded, -unbounded, unbounded)
    return Disparities(table, context, uncertainty, ReplicatesByRow([(1, None)]))
