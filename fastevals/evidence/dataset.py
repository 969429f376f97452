"""Bound columns, ready for the verbs."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.binding import Binding, bind
from fastevals.binding.classes import distinct, warn_of_lookalikes
from fastevals.binding.inputs import CLASSES, Reads
from fastevals.binding.models import Models
from fastevals.binding.weights import checked_counts, scaled_weights
from fastevals.columns.arrays import is_string
from fastevals.columns.column import Column
from fastevals.columns.keywords import Columns, require_known
from fastevals.columns.slots import COUNTS, WEIGHTS, Slot
from fastevals.design.dependence import Dependence, IndependentRows
from fastevals.design.design import Design
from fastevals.evidence.base import Evidence
from fastevals.evidence.frame import Frame
from fastevals.evidence.grouping import Codes, Grouping, Rows, T
from fastevals.metrics._metric import Definition, plain_metrics


class Dataset(Evidence):
    """Checks that would cost a pass over the predictions wait for the kernel that reads them."""

    # A pass numbers its batches, and says where shuffled rows stood.
    place = (0, 0)
    shuffled_from: Array | None = None

    def __init__(
        self, data: Any, keywords: Columns, partial: bool = False, pools: bool = False
    ) -> None:
        """One that `pools` the like elements of masks is used through `serving` or `by_element`."""
        require_known(keywords)
        self._keywords, self._partial = keywords, partial
        self.binding = data if isinstance(data, Binding) else bind(data, keywords, pools=pools)
        elements = self.binding.elements
        self._is_pooled = elements is not None and elements.pooled is not None
        self._data = data if self._is_pooled else None
        self.models = Models(self.binding, keywords, partial)
        self.problem, self.dropped = self.models.problem, self.binding.dropped
        if self.problem.has_proxy and not partial:
            from fastevals.binding.proxies import require_true_values

            require_true_values(self.binding)
        self.design, self.kept = self._design(), self.binding.kept
        further, named = self.binding.values_of, functools.partial(self.binding.further, "by")
        self._whole = Frame(self.design, self.models.inputs, further=further, named=named)
        self.models.facts.cross = self.design.crossed
        # Not in the whole frame's memory: groups refer to it, and a cycle would delay freeing.
        self._groupings: dict[tuple[str, ...], Frame] = {}

    def serving(self, metrics: list[Definition] | None, further: list[Any]) -> "Dataset":
        """Pooled elements serve metrics of classes alone, beside `further` columns by entry."""
        if not self._is_pooled:
            return self
        for statistic in (metric.statistic for metric in plain_metrics(metrics or [])):
            if statistic.reads != CLASSES or statistic.reduce:
                return self.by_element
        try:
            for columns in further:
                if not isinstance(columns, list) or columns:
                    self.further("by", columns)
            self.require_inputs(self.problem.models[0], CLASSES)
        except InputError:  # if it is a fault, the elements can say where it lies
            return self.by_element
        return self

    @property
    def by_element(self) -> "Dataset":
        return self._unpooled if self._is_pooled else self

    @lazy
    def _unpooled(self) -> "Dataset":
        return Dataset(self._data, self._keywords, self._partial)

    @property
    def arrival(self) -> Array:
        (partition, rows_before), gathered = self.place, self.binding.gathered
        first = (partition << 32) + rows_before
        if not gathered:
            return np.arange(first, first + self.binding.size)
        rows = (
            first + np.arange(gathered.rows) if self.shuffled_from is None else self.shuffled_from
        )
        rows = rows if gathered.complete is None else rows[gathered.complete]
        earliest = rows[gathered.gathering.first_rows]
        np.minimum.at(earliest, gathered.gathering.item_of_row, rows)
        return np.asarray(earliest[gathered.items])

    @property
    def columns(self) -> dict[Slot, Column]:
        return self.binding.columns

    def further(self, keyword: str, argument: Any, whole: bool = False) -> dict[str, Column]:
        return self.binding.further(keyword, argument, whole)

    def fold(self, of_batch: Callable[[Rows], T], join: Callable[[T, T], T], doing: str) -> T:
        return of_batch(self)

    def rows_with(self, slot: Slot | None) -> "Dataset":
        return self if slot is None or slot.keyword == "y_true" else self._without_targets

    @lazy
    def _without_targets(self) -> "Dataset":
        dataset = Dataset(self.binding.without_targets(), self._keywords, self._partial)
        dataset.place, dataset.shuffled_from = self.place, self.shuffled_from
        dataset.require_present()
        return dataset

    def require_present(self) -> None:
        self.models.require_present()

    def require_inputs(self, model: str, reads: Reads) -> None:
        self._whole.inputs(model, reads)

    def _design(self) -> Design:
        columns = self.models.facts.columns
        weight, scale = scaled_weights(columns[WEIGHTS]) if WEIGHTS in columns else (None, 1.0)
        count = checked_counts(columns[COUNTS]) if COUNTS in columns else None
        size = self.binding.size if self.binding.kept is None else len(self.binding.kept)
        masks = self.problem.has_proxy or (self.problem.shape.masks and self.problem.ignored)
        if weight is None and self._partial and masks:
            weight = np.ones(size)  # as other batches may have, even if this one masks nothing
        return Design(np.array([0, size]), weight, count, scale, self._dependence())

    def _dependence(self) -> Dependence:
        if not (clusters := self.binding.under("cluster").values()):
            return IndependentRows()
        for column in clusters:
            column.require_present()
        if self._partial:  # a cluster may go on in other batches, so whoever joins those totals it
            return IndependentRows()
        from fastevals.evidence.clustering import clusters_of

        return clusters_of(list(clusters), self._keywords.get("cluster"))

    def expect_groups(self) -> None:
        """Spare the search for the classes from also counting them over all the rows."""
        self.models.facts.cross = lambda true, predicted: None

    def grouped(self, by: Any = None) -> Frame:
        """Groupings by column name are remembered, with their summaries."""
        if by is None:
            return self._whole
        if isinstance(by, Grouping):
            return self._in_groups(by)
        names = tuple(by) if isinstance(by, list | tuple) and self.binding.source else (by,)
        if not all(isinstance(name, str) for name in names):
            return self._grouped(by)
        return self._groupings.get(names) or self._groupings.setdefault(names, self._grouped(by))

    def _grouped(self, by: Any) -> Frame:
        columns = self.binding.further("by", by)
        for column in columns.values():
            if column.dtype is None and is_string(column.values):
                warn_of_lookalikes(distinct(column), "groups", "Spell each one way.")
        frame = self._whole.grouped(columns)
        self.models.facts.cross = (frame.design.unsorted or frame.design).crossed
        return frame

    def _in_groups(self, grouping: Grouping) -> Frame:
        frame = self._whole
        if grouping.names_units:
            from fastevals.evidence.clustering import clusters_of

            design = replace(frame.design, dependence=clusters_of([grouping.units(self)], None))
            frame = replace(frame, design=design, make_inputs=frame.inputs)
        return frame.in_groups(grouping.codes(self))

    def kept_columns(self, design: Design) -> dict[str, Array]:
        names = (slot.name for slot in self.binding.columns_by_row if slot.keyword == "columns")
        values = {name: self.binding.values_of(name) for name in names}
        return {name: design.arranged(v) for name, v in values.items() if v.dtype.kind in "biuf"}

    def strata(self, columns: Any) -> Array:
        return Codes.of_columns(self.further("strata", columns)).of_row
