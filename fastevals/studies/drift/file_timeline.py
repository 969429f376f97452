"""The timeline of files that are too long to read whole."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.binding import NoRows, bind_predictions
from fastevals.columns.keywords import Columns
from fastevals.columns.periods import finer_unit
from fastevals.columns.slots import column_names, named_slots
from fastevals.evidence.dataset import Dataset
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.metrics._metric import Definition
from fastevals.passes.evidence import StreamedEvidence
from fastevals.passes.groups import StreamedGroups
from fastevals.passes.influence_sums import ClusterTotals
from fastevals.passes.passes import Located
from fastevals.passes.shared_units import SharedClusters, SharedRows, Sides
from fastevals.passes.slotted import (
    DAY,
    IN_SPAN,
    REFERENCE,
    SLOT,
    SlottedFiles,
    WithReference,
    visit_batches,
)
from fastevals.passes.source import Rereadable
from fastevals.results.context import Context
from fastevals.states.intake import Batch
from fastevals.studies._in_batches import batch_settings
from fastevals.studies.drift.calendar_units import LEAST_DAYS
from fastevals.studies.drift.changes import Layout, uncorrelated
from fastevals.studies.drift.timeline import NO_REFERENCE_ROWS, Timeline, outside_by_day, outside_of


@dataclass
class Census:
    """The rows that can be used. Arrays are by slot, and then one entry for undated rows.

    `example` is one batch, which has the models and the task of all.
    """

    rows: Array
    mass: Array
    rows_in_span: Array
    mass_in_span: Array
    dropped: int = 0
    clusters: int = 0
    example: Dataset | None = None

    @property
    def slots(self) -> Array:
        return np.flatnonzero(self.rows[:-1])


class FileTimeline(Timeline):
    """`time` and `by` name columns."""

    def __init__(
        self,
        paths: list[str],
        columns: Columns,
        time: str | None,
        every: Any,
        reference: Any,
        by: dict[str, str],
    ) -> None:
        outside = outside_of(reference)
        self.columns, self._span = columns, None if outside else reference
        self._time, self._unit = time, finer_unit(every)
        self.files = SlottedFiles(columns, paths, time, by, every, self._span)
        self.files.survey(column_names(named_slots(columns, None))[0])
        keys = dict(zip(by, self.files.groups.keys, strict=True))
        super().__init__(keys, self.files.starts, by or None, outside)

    def visit(
        self,
        source: Rereadable,
        with_targets: bool,
        visit: Callable[[Dataset], None],
        doing: str,
    ) -> int:
        """Hand over each batch that has usable rows, and count the rows dropped."""
        dropped, used, columns = 0, False, self.columns

        def bind(batch: pa.Table) -> None:
            nonlocal dropped, used
            try:
                rows = batch if with_targets else bind_predictions(batch, columns)
                dataset = Dataset(rows, columns, partial=True)
            except NoRows as nothing:
                dropped += nothing.dropped
                return
            dataset.require_present()
            visit(dataset)
            dropped, used = dropped + dataset.dropped, True

        visit_batches(source, bind, column_names(named_slots(columns, None)), doing)
        if not used:
            raise NoRows(
                f"There are no rows to evaluate: {dropped:,} were dropped as missing or ignored, "
                "and any others have no weight. Check for a column that is empty."
            )
        return dropped

    def census(self, with_targets: bool, count_clusters: bool = False) -> Census:
        rows, mass, rows_in_span, mass_in_span = np.zeros((4, self.size + 1))
        census, clusters = Census(rows, mass, rows_in_span, mass_in_span), ClusterTotals([], 1)

        def count(dataset: Dataset) -> None:
            frame, task = dataset.grouped(), dataset.problem.task_without_targets()
            slot, in_span = added_column(dataset, SLOT), added_column(dataset, IN_SPAN)
            counts = np.ones(len(slot)) if frame.design.count is None else frame.design.count
            masses = masses_of(dataset)
            for totals, values in (
                (rows, counts),
                (mass, masses),
                (rows_in_span, counts * in_span),
                (mass_in_span, masses * in_span),
            ):
                totals += np.bincount(slot, values, len(totals))
            if census.example is None or task == "regression":
                census.example = dataset
            if count_clusters and dataset.binding.under("cluster"):
                clusters.add(Located(Batch(dataset, frame, task, {}), np.arange(1), ""))

        census.dropped = self.visit(self.files, with_targets, count, "Counting the periods' rows")
        census.clusters = len(clusters.tally.keys)
        return census

    def reference_of_slots(self, census: Census) -> Array:
        """Each slot's group if its rows in the span are of the reference, or else one past all."""
        slots = census.slots if not self.outside else np.empty(0, np.int64)
        if self._span is None:
            slots = slots[np.unique(slots // self.period_count, return_index=True)[1]]
        slots = slots[census.rows_in_span[slots] > 0]
        if not len(census.slots) or not (len(slots) or self.outside):
            raise InputError(NO_REFERENCE_ROWS)
        reference = np.full(self.size + 1, self.group_count)
        reference[slots] = slots // self.period_count
        return reference

    def context_without_targets(self, census: Census, by: tuple[str, ...]) -> Context:
        assert census.example
        return Context(
            census.example.problem.task_without_targets(),
            int(census.rows.sum()),
            census.dropped,
            by,
            weighted=self.columns.get("sample_weight") is not None,
            clusters=census.clusters,
        )

    def lay_out(
        self, census: Census, metrics: list[Definition] | None, request: Request
    ) -> tuple[StreamedEvidence, Layout]:
        def by_day() -> Layout | None:
            most_days, is_against_first = self.files.most_days, not (self.outside or self._span)
            if not most_days or (is_against_first and most_days < LEAST_DAYS):
                return None  # which spares the passes
            return self._laid_out(census, metrics, request, by_day=True)[1]

        evidence, layout = self._laid_out(census, metrics, request, by_day=False)
        return evidence, layout._replace(by_day=by_day)

    def _laid_out(
        self, census: Census, metrics: list[Definition] | None, request: Request, by_day: bool
    ) -> tuple[StreamedEvidence, Layout]:
        """Undated rows are one more period, and the rows outside the references one more of those.

        Neither is reported or set against anything.
        """
        reference_of_slot = self.reference_of_slots(census)
        source = WithReference(self.files, reference_of_slot)
        columns: Columns = {**self.columns, "cluster": DAY} if by_day else self.columns

        def evidence_by(column: str) -> StreamedEvidence:
            return StreamedEvidence(source, batch_settings(columns, metrics, column, request))

        evidence = evidence_by(SLOT)
        periods = StreamedGroups(evidence)
        slots = periods.keys[SLOT].to_numpy()
        overlaps = reference_of_slot[slots] < self.group_count
        is_reference = overlaps & (census.rows_in_span == census.rows)[slots]
        if self.outside:
            frame, occupied = self.outside_groups(self.outside)
            if by_day and self._unit:
                frame = outside_by_day(self.outside, frame, self._time, self._unit)
            facing = self.references_of(slots, occupied)
            return evidence, Layout(periods, slots, frame, *facing, is_reference, uncorrelated)
        references = StreamedGroups(evidence_by(REFERENCE))
        keys = references.keys[REFERENCE].to_numpy()
        facing = self.references_of(slots, keys[keys < self.group_count])
        clustered = evidence.settings.clustered

        def correlations(measures: list[Measure], of_reference: list[Measure]) -> list[Any]:
            correlations = uncorrelated(measures, of_reference)
            if request.interval is None or not (clustered or (overlaps & ~is_reference).any()):
                return correlations
            of_periods, of_references = periods.row_influences(), references.row_influences()
            places = sorted(of_periods.keys() & of_references.keys())
            influences = ([side[place] for place in places] for side in (of_periods, of_references))
            sides = Sides(next(influences), next(influences), REFERENCE, keys, facing.reference_of)
            new_sink = partial(SharedClusters if clustered else SharedRows, sides)
            (shared,) = evidence.scan([new_sink], "Pairing periods with the reference")
            ends = np.cumsum([each.labels for each in sides.of_groups], dtype=int)
            for place, of_labels in zip(
                places, np.split(shared.correlations(), ends), strict=False
            ):
                correlations[place] = of_labels.T[..., None]
            return correlations

        return evidence, Layout(periods, slots, references, *facing, is_reference, correlations)


def added_column(dataset: Dataset, name: str) -> Array:
    """On the rows that are used."""
    return np.asarray(dataset.binding.further("by", name)[name].values)


def masses_of(dataset: Dataset) -> Array:
    """Each row's count times its weight, in the user's scale, which all batches share."""
    design = dataset.grouped().design
    return np.ones(design.size) if design.mass is None else design.mass * design.weight_scale
