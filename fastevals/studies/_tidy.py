"""Laying the engine's arrays out as tidy tables."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_array, table_of, text_array, with_nulls
from fastevals._estimates import Estimates, Unit
from fastevals._types import Array
from fastevals.binding.classes import label_array
from fastevals.binding.inputs import CLASSES
from fastevals.design.influence import by_group
from fastevals.evidence.base import Evidence, Groups, Measured
from fastevals.evidence.dataset import Dataset
from fastevals.inference.measures import Measure
from fastevals.inference.plan import Plan
from fastevals.results.call import described
from fastevals.results.context import Context
from fastevals.results.joint import Uncertainty
from fastevals.results.report import ReplicatesOfRow, Report
from fastevals.results.wording import method_texts, note_texts

_NUMBERS = ("value", "std_error", "lower", "upper")
_REPORT_COLUMNS = frozenset(["model", "metric", "label", *_NUMBERS, "level", "method", "n", "note"])


def with_keys(
    by: dict[str, pa.Array],
    group_of_row: Array,
    columns: dict[str, Any],
    reserved: Collection[str] = (),
) -> pa.Table:
    """The `by` columns, then `columns`. Names in related tables are `reserved`."""
    if not by:
        return table_of(columns)
    names = _by_names(by, {*columns, *reserved})
    keys = [values.take(numbers_array(group_of_row)) for values in by.values()]
    return table_of(dict(zip(names, keys, strict=True)) | columns)


def _by_names(given: Collection[str], taken: Collection[str]) -> list[str]:
    names: list[str] = []
    for name in given:
        free = name
        while free in taken or free in names or (free != name and free in given):
            free = f"by_{free}"
        names.append(free)
    return names


def context_of(
    evidence: Evidence, groups: Groups | Measured, plan: Plan, table: pa.Table | None = None
) -> Context:
    """Without a `table`, that of a report."""
    by = report_keys(groups.keys) if table is None else table.column_names[: len(groups.keys)]
    problem, design = evidence.problem, groups.design
    classes = problem.classes if plan.task == "classification" and plan.wanted else None
    classes = None if problem.outputs else classes
    read = [part for wanted in plan.wanted for part in wanted.plain_parts]
    of_classes = [wanted.model for wanted in read if wanted.reads == CLASSES]
    thresholded = list(filter(problem.is_thresholded, of_classes))
    return Context(
        plan.task,
        int(np.add.reduce(design.rows_per_group)),
        evidence.dropped,
        tuple(by),
        None if classes is None or classes.positive is None else classes.labels[classes.positive],
        (problem.threshold or problem.threshold_for(thresholded[0])) if thresholded else None,
        problem.keywords.get("sample_weight") is not None,
        design.dependence.clusters,
        evidence.binned and len(of_classes) < len(read),
        bucketed=design.dependence.bucketed,
        crossed=design.dependence.crossed,
        serial=design.dependence.unit is Unit.SERIAL_CLUSTER,
        noun=problem.noun,
        of_state=problem.held_by == "state",
        ignores=bool(problem.ignored),
        directions={wanted.metric.name: wanted.metric.direction for wanted in plan.wanted},
        spellings=tuple({w.metric.spelling or w.metric.name: None for w in plan.wanted}),
        **binding_of(evidence),
    )


def binding_of(evidence: Evidence) -> dict[str, Any]:
    """A context's `bound` and `has_data`. A state also brings its own kind of interval."""
    keywords: Mapping[str, Any] = evidence.problem.keywords
    has_data = not isinstance(evidence, Dataset) or evidence.binding.source is not None
    if settings := getattr(evidence, "settings", None):
        keywords = {**keywords, "interval": settings.interval}
    return {"bound": described(keywords, has_data), "has_data": has_data}


class _Heading(NamedTuple):
    """What a table needs of a measure. `rows` and `units` are by group."""

    model: str
    metric: str
    labels: Sequence[Any]
    undefined: str
    bounds: tuple[float, float]
    grows_with_rows: bool
    rows: Array
    units: Array

    @classmethod
    def of(cls, measure: Measure) -> "_Heading":
        metric, design, rows = measure.metric, measure.design, measure.design.rows_per_group
        units = rows if design.dependence.rows_are_units else design.units.per_group
        return cls(
            measure.model, metric.name, measure.labels, metric.undefined, metric.bounds,
            metric.grows_with_rows, rows, units,
        )  # fmt: skip


class EstimateRows:
    """Estimates as rows: by group, then measure, label and replicate."""

    def __init__(self, measures: Sequence[Measure], estimates: Sequence[Estimates]) -> None:
        self.measures, self.estimates = measures, estimates
        self._headings = list(map(_Heading.of, measures))
        self._places, labels = [], 0
        for of_measure in estimates:
            self._places.append(np.s_[:, labels : (labels := labels + of_measure.value.shape[1])])
        groups, _, replicates = estimates[0].value.shape if estimates else (0, 0, 0)
        self.shape = groups, labels, replicates

    def flat(self, arrays: Sequence[Array], dtype: Any = None) -> Array:
        """One array for each measure, which may leave out the axes that it does not vary over."""
        whole = np.empty(self.shape, dtype or arrays[0].dtype)
        for place, array in zip(self._places, arrays, strict=True):
            whole[place] = array
        return whole.ravel()

    def index(self, axis: int) -> Array:
        """Each row's group, label or replicate."""
        return np.broadcast_to(np.indices(self.shape, sparse=True)[axis], self.shape).flatten()

    def keys(self, baselines: Sequence[str] | None = None) -> dict[str, Any]:
        headings = self._headings
        names = {
            "model": [heading.model for heading in headings],
            **({} if baselines is None else {"baseline": baselines}),
            "metric": [heading.metric for heading in headings],
        }
        of_label = [k for k, heading in enumerate(headings) for _ in heading.labels]
        keys = {key: text_array([texts[k] for k in of_label]) for key, texts in names.items()}
        keys["label"] = label_array([label for heading in headings for label in heading.labels])
        if len(of_label) == math.prod(self.shape):
            return keys
        rows = numbers_array(self.index(1))
        return {key: values.take(rows) for key, values in keys.items()}

    def table(
        self, by: dict[str, pa.Array], columns: dict[str, Any], reserved: Collection[str] = ()
    ) -> pa.Table:
        return with_keys(by, self.index(0) if by else np.empty(0), columns, reserved)

    def report(self, context: Context, by: dict[str, pa.Array], level: float) -> Report:
        """This uses the rows up: the table waits until it is read, and must not keep the data."""
        self.measures = ()
        table = partial(self._report_table, by, level)
        return Report(table, context, self.uncertainty, self.replicates())

    def _report_table(self, by: dict[str, pa.Array], level: float) -> pa.Table:
        return self.table(by, self.keys() | self.columns(level))

    def columns(self, level: float, rows: Array | None = None) -> dict[str, Any]:
        """`rows`, groups by 1 by replicates, overrides the size of each group."""
        sizes = [by_group(heading.rows) if rows is None else rows for heading in self._headings]
        reasons = [heading.undefined for heading in self._headings]
        numbers = {
            column: self.flat([getattr(estimates, column) for estimates in self.estimates])
            for column in _NUMBERS
        }
        return numbers | {
            "level": np.array(level).repeat(len(numbers["value"])),
            "method": text_array(self.flat(list(map(method_texts, self.estimates)))),
            "n": self.flat(sizes, np.int64),
            "note": text_array(self.flat(list(map(note_texts, self.estimates, reasons)))),
        }

    def uncertainty(
        self, bounds: Sequence[tuple[float, float]] = (), units: Sequence[Array] = ()
    ) -> Uncertainty:
        """Each measure's range and number of units, if those are not its metric's and design's."""
        units, deviations = units or [by_group(heading.units) for heading in self._headings], []
        for heading, estimates, count in zip(self._headings, self.estimates, units, strict=True):
            rows = by_group(heading.rows) if heading.grows_with_rows else 1
            with np.errstate(all="ignore"):
                deviations.append(estimates.std_error * (np.sqrt(count) / rows))
        least, most = np.array(bounds or [heading.bounds for heading in self._headings], float).T
        degrees = [np.asarray(estimates.degrees, float) for estimates in self.estimates]
        return Uncertainty._make(map(self.flat, (deviations, degrees, list(least), list(most))))

    def replicates(self, order: Array | None = None) -> ReplicatesOfRow:
        """For the table's rows, or for those taken in this `order`."""
        blocks = [(estimates.value.shape[1], estimates.replicates) for estimates in self.estimates]
        return partial(_replicates_of, blocks, order)


def _replicates_of(
    blocks: list[tuple[int, Array | None]], order: Array | None, row: int
) -> Array | None:
    """`blocks` has each measure's number of labels and its replicates."""
    group, label = divmod(row if order is None else order[row], sum(width for width, _ in blocks))
    for width, replicates in blocks:
        if label < width:
            return None if replicates is None else np.array(replicates[group, label])
        label -= width
    raise IndexError(row)


def report_keys(by: Collection[str]) -> tuple[str, ...]:
    """What a report calls these `by` columns."""
    return tuple(_by_names(by, _REPORT_COLUMNS))


def whole_numbers(numbers: Array) -> pa.Array:
    """Null where they are NaN, or too large."""
    known = numbers < 2**63
    return with_nulls(numbers_array(np.where(known, numbers, 0).astype(np.int64)), ~known)
