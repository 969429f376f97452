"""Where does the model do worse?"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import product
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from fastevals._arrow import table_of, text_array
from fastevals._errors import InputError, require_whole
from fastevals._types import Array
from fastevals.binding.classes import label_array
from fastevals.columns.keywords import Columns
from fastevals.evidence.base import Evidence, Measured
from fastevals.evidence.dataset import Dataset
from fastevals.evidence.grouping import Grouping
from fastevals.inference.estimation import estimate, is_resampled
from fastevals.inference.measures import Measure
from fastevals.inference.options import Interval, Request
from fastevals.inference.plan import Wanted, plan, require_per_row, with_leading_metric
from fastevals.inference.sides import gap_columns
from fastevals.inference.slice_gaps import AgainstRests, rests_from_rows
from fastevals.inference.verdicts import merit, require_directions
from fastevals.metrics._lookup import Metrics
from fastevals.results.call import recorded
from fastevals.results.context import Context
from fastevals.results.joint import Uncertainty
from fastevals.results.report import ReplicatesOfRow
from fastevals.results.slices import DISPARITY_COLUMNS, Disparities, Slices
from fastevals.runtime.pool import run, thread_count
from fastevals.studies._running import running
from fastevals.studies._subject import open_evidence
from fastevals.studies._tidy import EstimateRows, context_of
from fastevals.studies.slices.slicing import Partition, partitions_of
from fastevals.summaries.complements import SortedScores, has_complements, is_area
from fastevals.summaries.rankings.summary import Ranking

_MOST_ROWS_AT_ONCE = 1 << 21
_BONFERRONI = "bonferroni over pairs"


@recorded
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
        data, interval, level, threads, progress, columns: As for `evaluate`.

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
        require_directions(planned, evidence.problem)
        require_per_row(planned, "slices")
        partitions = partitions_of(evidence, by, depth, min_rows)
        too_small = sum(len(partition.slices) - len(partition.names) for partition in partitions)
        if not (partitions := [partition for partition in partitions if partition.names]):
            raise InputError(
                f"None of the {too_small:,} slices has {min_rows:,} rows. Name columns with "
                "fewer values in by, or lower min_rows."
            )
        last, surveyed = _Surveyor(evidence, planned.wanted, request).survey(partitions)
        context = context_of(evidence, last, planned, pa.table({}))
        names = [name for partition in partitions for name in partition.names]
        table, *further = _worst_first(surveyed, names, request)
        disparity = _disparities(surveyed, partitions, request, context)
        return Slices(
            table, context, *further, looked_at=len(names), too_small=too_small, disparity=disparity
        )


class _Surveyor:
    """Takes each rest from the cheapest thing that can give it."""

    def __init__(self, evidence: Evidence, wanted: list[Wanted], request: Request) -> None:
        self._evidence, self._wanted, self._request = evidence, wanted, request
        self._surveyed: list[AgainstRests] = []
        self._sorted: dict[Hashable, SortedScores] = {}  # which all the groupings' AUCs share
        if isinstance(evidence, Dataset):
            for key, one in {one.summary_key: one for one in filter(self._walks, wanted)}.items():
                self._sorted[key] = SortedScores(Ranking(evidence.grouped().items(one)))

    def survey(self, partitions: list[Partition]) -> tuple[Measured, list[AgainstRests]]:
        """The last partition as it was measured, and each measure of all the slices."""
        evidence, request, surveyed = self._evidence, self._request, self._surveyed
        size = sum(len(partition.names) for partition in partitions)
        measured = self._measures(self._wanted, partitions)
        for partition, last in zip(partitions, measured, strict=True):
            surveyed += [AgainstRests(one, size, request) for one in last.measures[len(surveyed) :]]
            estimated = zip(surveyed, last.measures, estimate(last.measures, request), strict=True)
            for against, measure, estimates in estimated:
                against.add(partition.numbers, measure, estimates)
            if isinstance(evidence, Dataset):
                self._fill_from_rows(evidence, partition, last.measures)
        # Passes keep too little to give rests, so one more makes a state of each partition.
        wanted, lacks = self._lacking(lambda one: has_complements(one.metric.statistic))
        chosen = [partition for partition in partitions if lacks[partition.numbers].any()]
        for partition, groups in zip(chosen, evidence.in_detail(chosen), strict=False):
            self._fill(partition, groups.measures(wanted))
        # Each slice that is left is measured with its rest.
        wanted, lacks = self._lacking(lambda _: True)
        pairs = [p.against_rest(k) for p in partitions for k in lacks[p.numbers].nonzero()[0]]
        for pair, found in zip(pairs, self._measures(wanted, pairs), strict=False):
            self._fill(pair, found.measures)
        return last, surveyed

    def _of(self, measured: Iterable[Wanted | Measure]) -> list[AgainstRests]:
        names = set(map(_name, measured))
        return [against for against in self._surveyed if _name(against.measure) in names]

    def _lacking(self, counts: Callable[[Wanted], bool]) -> tuple[list[Wanted], Array]:
        """Those that count and lack some rest, and whether any lacks that of each slice."""
        names = {_name(against.measure) for against in self._surveyed if against.lacks_rest.any()}
        wanted = [one for one in self._wanted if _name(one) in names and counts(one)]
        lacks = [against.lacks_rest for against in self._of(wanted)]
        return wanted, np.any([np.zeros_like(self._surveyed[0].lacks_rest), *lacks], axis=0)

    def _fill(self, partition: Partition, measures: list[Measure]) -> None:
        for against, measure in zip(self._of(measures), measures, strict=True):
            against.fill_from_groups(partition.numbers, measure)

    def _fill_from_rows(self, rows: Dataset, partition: Partition, slices: list[Measure]) -> None:
        """In memory the rests of several slices are copied together, and keep their order."""
        wanted, lacks = self._lacking(lambda one: not self._walks(one))
        if not wanted:
            return
        whole, names = rows.grouped().measures(wanted), set(map(_name, wanted))
        slices = [measure for measure in slices if _name(measure) in names]
        groups, codes = np.flatnonzero(lacks[partition.numbers]), partition.codes(rows).of_row
        step = max(_MOST_ROWS_AT_ONCE // len(codes), 1)
        for some in np.split(groups, range(step, len(groups), step)):
            rests = rests_from_rows(whole, codes, some)
            for against, rest, own in zip(self._of(wanted), rests, slices, strict=True):
                against.fill(partition.numbers[some], rest, own, facing=some)

    def _measures(self, wanted: list[Wanted], groupings: list[Partition]) -> Iterator[Measured]:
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


def _name(measured: Wanted | Measure) -> tuple[str, str]:
    return measured.model, measured.metric.name


def _worst_first(
    surveyed: list[AgainstRests], names: list[str], request: Request
) -> tuple[pa.Table, Uncertainty, ReplicatesOfRow]:
    gaps = [against.gap() for against in surveyed]
    rows = EstimateRows([gap.measure for gap in gaps], [gap.estimates for gap in gaps])
    columns = {"slice": text_array(names).take(rows.index(0))} | rows.keys()
    columns |= rows.columns(request.shown_level, surveyed[0].own.rows[:, :1])
    columns |= {name: rows.flat(v) for name, v in gap_columns("gap", gaps, request.level).items()}
    columns["verdict"] = text_array(columns["verdict"])
    metrics, gains = [gap.measure.metric.name for gap in gaps], []
    for gap in gaps:
        best = gap.measure.metric.direction
        gain = merit(gap.estimates.value, best) - merit(gap.reference, best)
        gains.append(np.where(gap.is_unlike, np.nan, gain))
    order = np.lexsort([rows.flat(gains), rows.flat([np.array(metrics.index(m)) for m in metrics])])
    uncertainty = rows.uncertainty(units=[against.own.units for against in surveyed])
    return table_of(columns).take(order), uncertainty.take(order), rows.replicates(order)


def _disparities(
    surveyed: list[AgainstRests], partitions: list[Partition], request: Request, context: Context
) -> Disparities:
    rows, labels = [], []
    alike = {"std_error": np.nan, "level": request.shown_level, "method": _BONFERRONI, "note": ""}
    for partition, against in product((p for p in partitions if len(p.columns) == 1), surveyed):
        keys = dict(zip(("model", "metric"), _name(against.measure), strict=True))
        for place, label in enumerate(against.measure.labels):
            numbers = partition.numbers[: len(partition.names)]
            if widest := against.disparity(numbers, partition.names, place):
                labels.append(label)
                rows.append({"column": partition.columns[0]} | keys | widest | alike)
    table = pa.Table.from_pylist(rows, DISPARITY_COLUMNS)
    table = table.set_column(table.column_names.index("label"), "label", label_array(labels))
    return Disparities(table, context, Uncertainty(np.full(len(rows), np.nan)))
