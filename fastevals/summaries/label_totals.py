"""The weight of the rows that have each label, by group and in replicates."""

from dataclasses import dataclass, replace

import numpy as np

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.design import Design
from fastevals.kernels.classes.marks import Marks, label_totals, row_totals
from fastevals.kernels.coding.codes import compact, group_rows, joined
from fastevals.kernels.resampling.draws import Draws
from fastevals.kernels.resampling.sums import resampled_sums
from fastevals.summaries.counts.summary import MOST_GROUPS_TIMES_CLASSES


def require_few_totals(groups: int, labels: int) -> None:
    if groups * labels > max(MOST_GROUPS_TIMES_CLASSES, labels):
        raise InputError(
            f"{groups:,} groups of {labels:,} labels are past the limit of "
            f"{MOST_GROUPS_TIMES_CLASSES:,} for groups times labels. Use fewer groups."
        )


def heeding(design: Design, heeded: Array | None) -> Design:
    """The same units, in which a row whose label is ignored weighs nothing."""
    if heeded is None:
        return design
    return replace(design, weight=heeded * (1.0 if design.weight is None else design.weight))


@dataclass(frozen=True, eq=False)
class LabelTotals:
    """Totals are groups by labels by replicates."""

    marks: Marks
    design: Design
    labels: int

    @classmethod
    def of_all_rows(cls, design: Design) -> "LabelTotals":
        """As if every row had one label."""
        starts = np.zeros(design.size, np.int64)
        return cls(Marks(starts, starts + 1, np.zeros(1, np.uint32)), design, 1)

    def of(self, by_row: Array | None) -> Array:
        """The totals of a column, where None stands for ones."""
        require_few_totals(self.design.groups, self.labels)
        return label_totals(self.marks, by_row, self.design.offsets, self.labels)[..., None]

    @lazy
    def totals(self) -> Array:
        return self.of(self.design.mass)

    def effects(self, slopes: Array) -> Array:
        """For each row, that of a unit of its weight on a value with these slopes by the totals."""
        return row_totals(self.marks, slopes[..., 0], self.design.offsets)

    @lazy
    def _by_cell(self) -> tuple[Array, Array, Array, Array]:
        """The occupied (group, label) cells, and their entries' weights, units and offsets."""
        (rows, places), design, units = self.marks.entries(), self.design, self.design.units
        groups = None if (group := design.group_of_row) is None else group[rows]
        cells, cell = compact(*joined((groups, design.groups), (places, self.labels)))
        order, offsets = group_rows(cell, len(cells))
        rows = rows[order]
        weights = np.ones(len(rows)) if units.row_weight is None else units.row_weight[rows]
        return cells, weights[None], units.of_row[rows].astype(np.uint32), offsets

    def resampled(self, draws: Draws) -> Array:
        totals = np.zeros((self.design.groups * self.labels, draws.lanes))
        if self.totals.any():
            cells, weights, units, offsets = self._by_cell
            totals[cells] = resampled_sums(weights, units, offsets, draws)[0]
        return totals.reshape(self.design.groups, self.labels, draws.lanes)
