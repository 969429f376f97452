"""What the rows stand for: their groups, weights, counts and dependence."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from fastevals._lazy import deferrable, lazy
from fastevals._types import Array
from fastevals.design.dependence import Dependence, IndependentRows, PooledRows
from fastevals.design.leverage import Leverage, WeightSums
from fastevals.design.units import Units
from fastevals.kernels.classes.confusion import Crossed, cross_integers
from fastevals.kernels.coding.codes import group_rows, joined, take
from fastevals.kernels.means.moments import power_sums
from fastevals.kernels.means.scattering import Layout, tally, totals_by
from fastevals.runtime.blocks import offsets_of


@dataclass(eq=False)
class Design:
    """Rows lie group after group, at `offsets`, and no group is empty.

    `weight` is the user's divided by `weight_scale`, and `count` says how many rows each stands
    for. Where those had unequal weights, `weight` is their mean, and `unevenness` is rows by
    (mean w² / weight², mean w³ / weight³). `origins` are the rows' numbers before any `take`.

    Groups are made without moving a row: such a design sorts a column when that is first read.
    Sums need no order, and read its `unsorted` form, whose groups are `scattered`.
    """

    offsets: deferrable[Array] = deferrable()
    weight: deferrable[Array | None] = deferrable(None)
    count: deferrable[Array | None] = deferrable(None)
    weight_scale: float = 1.0
    dependence: Dependence = field(default=IndependentRows())
    unevenness: deferrable[Array | None] = deferrable(None)
    origins: deferrable[Array | None] = deferrable(None)
    scattered: Layout | None = None

    # No field, so that a design with other fields does not inherit it.
    unsorted: ClassVar["Design | None"] = None

    @lazy
    def layout(self) -> Layout:
        """Of the rows in their groups."""
        return self.scattered or Layout.of_offsets(self.offsets)

    @lazy
    def size(self) -> int:
        return (self.unsorted or self).layout.rows

    @lazy
    def groups(self) -> int:
        return (self.unsorted or self).layout.size

    @property
    def group_of_row(self) -> Array | None:
        """None where all rows are of one group."""
        return self.layout.cell_of_row

    @property
    def cells(self) -> Layout:
        """Of the rows in their units or, where rows are the units, in their groups."""
        if self.dependence.rows_are_units:
            return self.layout
        return Layout.of_codes(self.units.of_row, len(self.units))

    @lazy
    def units(self) -> Units:
        if (unsorted := self.unsorted) is None:
            return self.dependence.units_of(self)
        units, later = unsorted.units, unsorted._later
        ids = unsorted._origins_at if units.members is None else units.ids
        weight, count, members = map(later, (units.row_weight, units.count, units.members))
        return replace(units, row_weight=weight, count=count, members=members, ids=ids)

    @property
    def weighted(self) -> bool:
        return (self.unsorted or self).weight is not None

    @property
    def plain(self) -> bool:
        """Whether rows are independent and of equal weight, though perhaps counted."""
        return not self.weighted and self.dependence.rows_are_units

    @lazy
    def mass(self) -> Array | None:
        """Each row's weight times its count."""
        if self.weight is None or self.count is None:
            return self.count if self.weight is None else self.weight
        return np.asarray(self.weight * self.count)

    @lazy
    def rows_per_group(self) -> Array:
        if self.unsorted:
            return self.unsorted.rows_per_group
        rows = self.group_totals(self.count)
        return rows if self.count is None else np.rint(rows)

    def note_rows(self, rows_per_group: Array) -> None:
        """A summary counts scattered rows as it sums them, which spares a pass of their own."""
        vars(self)["rows_per_group"] = np.rint(rows_per_group)
        if self.count is None:
            self.offsets = offsets_of(rows_per_group)

    @lazy
    def unit_weight_sums(self) -> Array:
        """(Σw, Σw², Σw³) by groups, over the units' whole weights."""
        if self.unsorted:
            return self.unsorted.unit_weight_sums
        if not self.dependence.rows_are_units:
            return power_sums(tally(self.cells, self.mass)[:, 0], self.units.offsets, None)
        if self.weight is None:
            return np.array([self.rows_per_group] * 3)
        return self.powers_by(self.layout)[:, 1:].T

    @property
    def leverage(self) -> Leverage:
        """Each is groups by 1 by 1."""
        sums = np.vstack([self.unit_weight_sums, self.units.per_group])
        return Leverage.of(WeightSums(*sums[..., None, None]))

    def take(self, rows: Array, offsets: Array) -> "Design":
        """These rows, in groups at `offsets`."""
        return self._arranged_by(partial(take, index=rows), offsets, self._origins_at(rows))

    def in_groups(self, codes: Array, groups: int) -> "Design":
        """All the rows, in the stable order of their `codes`, every one of which occurs."""
        layout = Layout.of_codes(*joined((codes, groups)))  # in the type that kernels expect
        unsorted = replace(self, offsets=layout.sorted_offsets, scattered=layout)
        offsets = partial(getattr, unsorted, "offsets")
        design = self._arranged_by(unsorted._later, offsets, unsorted._origins_at)
        vars(design)["unsorted"] = unsorted
        return design

    def _arranged_by(self, arrange: Callable[[Array], Any], offsets: Any, origins: Any) -> "Design":
        weight, count, unevenness = (
            None if column is None else arrange(column)
            for column in (self.weight, self.count, self.unevenness)
        )
        dependence = self.dependence.arranged(arrange)
        return Design(offsets, weight, count, self.weight_scale, dependence, unevenness, origins)

    @lazy
    def order(self) -> Array:
        """Scattered rows, group after group."""
        return group_rows(self.layout.codes, self.groups)[0]

    def sorted(self, column: Array) -> Array:
        """A column of these rows, group after group."""
        return take(column, self.order) if self.scattered else column

    def _later(self, column: Array | None) -> Any:
        return None if column is None else partial(self.sorted, column)

    def _origins_at(self, rows: Array | None = None) -> Array:
        """By default, of all the rows in their `order`."""
        rows = self.order if rows is None else rows
        return rows if self.origins is None else take(self.origins, rows)

    def of_groups(self) -> "Design":
        """One counted row for each group, for when only their sums are kept."""
        return pooled_design(self.rows_per_group, self.weighted, self.weight_scale)

    def arranged(self, column: Array) -> Array:
        """A column of the original rows, in this design's order."""
        return column if self.origins is None else take(column, self.origins)

    def group_totals(self, column: Array | None) -> Array:
        """The sum of `column` by group, where None stands for ones."""
        if column is None:
            return (self.offsets[1:] - self.offsets[:-1]).astype(float)
        if self.scattered:
            return tally(self.scattered, column)[:, 0]
        return np.add.reduceat(column, self.offsets[:-1], dtype=float)

    def rows_in(self, chosen: Array) -> Array:
        """By group, how many rows the chosen ones stand for."""
        return self.group_totals(chosen if self.count is None else chosen * self.count)

    def count_for(self, power: int) -> Array | None:
        """How many times each row counts in a sum of this power of the weights."""
        if self.unevenness is None or power < 2:
            return self.count
        return np.asarray(self.count * self.unevenness[:, power - 2])

    def mean_weight(self, power: int) -> Array:
        """For each row, this power of the weight, averaged over the rows that it stands for."""
        raised = np.ones(self.size) if self.weight is None else self.weight**power
        if self.unevenness is None or power < 2:
            return raised
        return np.asarray(raised * self.unevenness[:, power - 2])

    def powers_by(self, cells: Layout, *sides: Any) -> Array:
        """By cell, the rows and, with weights, Σw, Σw² and Σw³. The `sides` are as for `tally`."""
        table = tally(cells, self.weight, self.count, True, *sides)
        for power in () if self.unevenness is None else (2, 3):
            uneven = tally(cells, self.weight, self.count_for(power), True, *sides)
            table[:, power] = uneven[:, power]
        return table

    def crossed(self, true: Any, predicted: Any) -> Crossed | None:
        """As `cross_integers`, in these rows' cells."""
        pairs = cross_integers(true, predicted, self.cells, self.weight, self.count)
        return pairs and pairs._replace(design=self)

    def weight_sums(self, codes: Array, size: int, power: int) -> Array:
        """By code, the rows for power 0, and their weight for 1."""
        return totals_by(codes, size, self.weight if power else None, self.count)

    def weight_powers(self, codes: Array, size: int) -> Array:
        """Codes by (Σw, Σw², Σw³). Without weights, one column serves for all."""
        return self.powers_by(Layout.of_codes(codes, size))[:, -3:]


def pooled_design(rows: Array, weighted: bool, weight_scale: float) -> Design:
    """Groups of one counted row each, which stands for so many `rows` that are gone."""
    weight = np.ones(len(rows)) if weighted else None
    return Design(np.arange(len(rows) + 1), weight, rows, weight_scale, PooledRows())
