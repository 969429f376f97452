"""Where does the model do worse?"""

from collections.abc import Hashable, Iterator, Sequence, Set
from functools import partial
from itertools import compress
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, require_whole
from fastevals.binding.classes import label_array
from fastevals.columns.keywords import Columns
from fastevals.evidence.base import Evidence, Measured
from fastevals.evidence.dataset import Dataset
from fastevals.evidence.grouping import Grouping, Source
from fastevals.inference.contrast import Uncertain
from fastevals.inference.estimation import estimate, is_resampled
from fastevals.inference.leading import with_leading_metric
from fastevals.inference.measures import Measure
from fastevals.inference.options import Interval, Request
from fastevals.inference.plan import Wanted, plan, require_per_row
from fastevals.inference.slice_gaps import AgainstRests, SliceGaps, disparity_of, rests_from_rows
from fastevals.inference.verdicts import holm_within, merit, require_directions, verdicts
from fastevals.metrics._lookup import Metrics
from fastevals.results.context import Context
from fastevals.results.joint import Uncertainty
from fastevals.results.slices import DISPARITY_COLUMNS, Disparities, Slices
from fastevals.runtime.pool import run, thread_count
from fastevals.studies._running import running
from fastevals.studies._subject import open_evidence
from fastevals.studies._tidy import EstimateRows, ReplicatesByRow, context_of
from fastevals.studies.slices.slicing import Partition, SliceAndRest, partitions_of
from fastevals.summaries.complements import SortedScores, has_complements, is_area
from fastevals.summaries.rankings.summary import Ranking

_MOST_ROWS_AT_ONCE = 1 << 21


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
            with more than 12 distinct values are cut at their quartiles. Of a state, they must be
            among its own `by`.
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
    if require_whole("depth", depth, 1) > 2:
        raise InputError("depth is 1 or 2. For deeper slices, join columns into one first.")
    min_rows = require_whole("min_rows", min_rows, 1)
    with running(threads, progress):
        evidence, asked, request = open_evidence(
            data, columns, metrics, None, interval, level, further=by
        )
        planned = plan(evidence.problem, asked)
        planned = planned if asked else with_leading_metric(planned, evidence.problem)
        require_directions(planned)
        require_per_row(planned, "slices")
        assert isinstance(evidence, Source)
        partitions = partitions_of(evidence, by, depth, min_rows)
        too_small = sum(len(partition.slices) - len(partition.names) for partition in partitions)
        if not (partitions := [partition for partition in partitions if partition.names]):
            raise InputError(
                f"None of the {too_small:,} slices has {min_rows:,} rows. Name columns with "
                "fewer values in by, or lower min_rows."
            )
        last, gaps = _Surveyor(evidence, planned.wanted, request).gaps(partitions)
        context = context_of(evidence, last, planned, pa.table({}))
        return _result(last.measures, gaps, partitions, too_small, request, context)


_Name = tuple[str, str]


def _name(measured: Wanted | Measure | AgainstRests) -> _Name:
    return measured.model, measured.metric.name


class _Surveyor:
    """Takes each rest from the cheapest thing that can give it."""

    def __init__(self, evidence: Evidence, wanted: list[Wanted], request: Request) -> None:
        self._evidence, self._wanted, self._request = evidence, wanted, request
        self._slices: dict[Partition, list[AgainstRests]] = {}
        self._sorted: dict[Hashable, SortedScores] = {}  # which all the groupings' AUCs share
        if isinstance(evidence, Dataset):
            for key, one in {one.summary_key: one for one in filter(self._walks, wanted)}.items():
                self._sorted[key] = SortedScores(Ranking(evidence.grouped().items(one)))

    def gaps(self, partitions: list[Partition]) -> tuple[Measured, list[SliceGaps]]:
        """The last partition as it was measured, and each measure's gaps."""
        measured = self._measures(self._wanted, partitions)
        for partition, last in zip(partitions, measured, strict=True):
            estimated = zip(last.measures, estimate(last.measures, self._request), strict=True)
            self._slices[partition] = [AgainstRests(*both, self._request) for both in estimated]
            for against, measure in zip(self._slices[partition], last.measures, strict=True):
                against.fill_from_groups(measure)
            if isinstance(self._evidence, Dataset):
                self._fill_from_rows(self._evidence, partition, last.measures)
        self._fill_from_detail()
        self._fill_from_pairs()
        sizes = [len(partition.names) for partition in partitions]
        by_measure = zip(*self._slices.values(), strict=True)
        return last, [SliceGaps.joined([a.gaps() for a in parts], sizes) for parts in by_measure]

    def _fill_from_rows(self, rows: Dataset, partition: Partition, slices: list[Measure]) -> None:
        """In memory the rests of several slices are copied together, and keep their order."""
        by_measure, size = self._slices[partition], len(partition.names)
        lacks = np.array([against.lacks_rest[:size] for against in by_measure])
        left = [k for k in np.flatnonzero(lacks.any(axis=1)) if not self._walks(self._wanted[k])]
        if not left:
            return
        whole = rows.grouped().measures([self._wanted[k] for k in left])
        groups, codes = np.flatnonzero(lacks[left].any(axis=0)), partition.codes(rows).of_row
        step = max(_MOST_ROWS_AT_ONCE // len(codes), 1)
        for some in np.split(groups, range(step, len(groups), step)):
            for k, rests in zip(left, rests_from_rows(whole, codes, some), strict=True):
                by_measure[k].fill(some, rests, slices[k], facing=some)

    def _fill_from_detail(self) -> None:
        """Passes keep too little to give rests, so one more makes a state of each partition."""
        names = {_name(one) for one in self._wanted if has_complements(one.metric.statistic)}
        lacking = [p for p in self._slices if any(a.lacks_rest.any() for a in self._of(p, names))]
        for partition, groups in zip(lacking, self._evidence.in_detail(lacking), strict=False):
            measures = groups.measures(self._asking_for(names))
            for against, measure in zip(self._of(partition, names), measures, strict=True):
                against.fill_from_groups(measure)

    def _fill_from_pairs(self) -> None:
        """Each slice that is left is measured with its rest, for all the metrics that lack that."""
        left: dict[frozenset[_Name], list[SliceAndRest]] = {}
        for partition, by_measure in self._slices.items():
            lacks = np.array([against.lacks_rest[: len(partition.names)] for against in by_measure])
            for number in np.flatnonzero(lacks.any(axis=0)).tolist():
                names = frozenset(map(_name, compress(by_measure, lacks[:, number])))
                left.setdefault(names, []).append(SliceAndRest(partition, number))
        for names, pairs in left.items():
            measured = self._measures(self._asking_for(names), pairs)
            for pair, (*_, measures) in zip(pairs, measured, strict=True):
                for against, measure in zip(self._of(pair.slices, names), measures, strict=True):
                    against.fill_from_pair(pair.number, measure)

    def _asking_for(self, names: Set[_Name]) -> list[Wanted]:
        return [one for one in self._wanted if _name(one) in names]

    def _of(self, partition: Partition, names: Set[_Name]) -> list[AgainstRests]:
        return [against for against in self._slices[partition] if _name(against) in names]

    def _measures(self, wanted: list[Wanted], groupings: Sequence[Grouping]) -> Iterator[Measured]:
        if not isinstance(self._evidence, Dataset):
            yield from self._evidence.measures(wanted, groupings)
            return
        # A walk down the scores takes one thread, so several are made side by side.
        step = thread_count() if all(map(self._walks, wanted)) else 1
        in_memory = partial(self._in_memory, self._evidence, wanted)
        for start in range(0, len(groupings), step):
            yield from run(in_memory, groupings[start : start + step])

    def _walks(self, wanted: Wanted) -> bool:
        """Whether one walk down the sorted scores measures both the slices and their rests."""
        return is_area(wanted.metric.statistic) and not is_resampled(wanted.metric, self._request)

    def _in_memory(self, dataset: Dataset, wanted: list[Wanted], grouping: Grouping) -> Measured:
        codes, whole, measures = grouping.codes(dataset), dataset.grouped(), {}
        for place, one in enumerate(wanted):
            if self._walks(one):
                areas = self._sorted[one.summary_key].in_groups(codes.of_row, codes.groups)
                measures[place] = Measure(one.model, one.metric, areas, one.label)
        if left := [place for place in range(len(wanted)) if place not in measures]:
            of_groups = whole.in_groups(codes).measures([wanted[place] for place in left])
            measures |= zip(left, of_groups, strict=True)
        return Measured(grouping, {}, whole.design, [measures[k] for k in range(len(wanted))])


def _result(
    measures: list[Measure],
    gaps: list[SliceGaps],
    partitions: list[Partition],
    too_small: int,
    request: Request,
    context: Context,
) -> Slices:
    """`gaps` is by measure, and has the slices of all the `partitions` as its groups."""
    names = [name for partition in partitions for name in partition.names]
    directions = [measure.metric.direction for measure in measures]
    families = list(map(_name, measures))
    adjusted = holm_within(families, [each.p_value for each in gaps])
    judged, gains = [], []
    for each, direction, p_adjusted in zip(gaps, directions, adjusted, strict=True):
        judged.append(
            verdicts(direction, each.estimates.value, each.rest, p_adjusted, request.level)
        )
        gains.append(merit(each.uncertain.value, direction) - merit(each.rest, direction))
    rows = EstimateRows(measures, [each.estimates for each in gaps])
    table = pa.table(
        {
            "slice": pa.array(names, pa.string()).take(rows.index(0).ravel()),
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
        looked_at=len(names),
        too_small=too_small,
        disparity=_disparities(measures, gaps, partitions, request, context),
    )


def _disparities(
    measures: list[Measure],
    by_measure: list[SliceGaps],
    partitions: list[Partition],
    request: Request,
    context: Context,
) -> Disparities:
    rows, labels, span = [], [], slice(0)
    for partition in partitions:
        column, *crossed = partition.columns
        if crossed:
            break
        span = slice(span.stop, span.stop + len(partition.names))
        for measure, gaps in zip(measures, by_measure, strict=True):
            for place, label in enumerate(measure.labels):
                groups = Uncertain._make(each[..., span, place, 0] for each in gaps.uncertain)
                if widest := disparity_of(groups, gaps.leeway[span, 0, 0], request.level):
                    names, (low, high) = partition.names, measure.metric.bounds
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
