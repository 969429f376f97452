"""What the rows stand for: their groups, weights, counts and dependence."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from fastevals._lazy import deferrable, lazy
from fastevals._types import Array
from fastevals.design.dependence import Dependence
from fastevals.design.independent import IndependentRows, PooledRows
from fastevals.design.leverage import Leverage, WeightSums
from fastevals.design.units import Units
from fastevals.kernels.coding.codes import group_rows, joined, take
from fastevals.kernels.means.moments import power_sums
from fastevals.kernels.means.scattering import Layout, tally, totals_by
from fastevals.runtime.blocks import offsets_of, segment_of_each


@dataclass(frozen=True, eq=False)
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
    def size(self) -> int:
        return (self.unsorted or self).layout.rows

    @lazy
    def groups(self) -> int:
        return (self.unsorted or self).layout.size

    @property
    def codes(self) -> Array | None:
        """Each row's group, if the rows do not lie group after group."""
        return None if self.scattered is None else self.scattered.codes

    @property
    def group_of_row(self) -> Array | None:
        """None where all rows are of one group."""
        if self.groups == 1:
            return None
        return segment_of_each(self.offsets) if self.codes is None else self.codes

    @lazy
    def layout(self) -> Layout:
        """Of the rows in their groups."""
        return self.scattered or Layout.of_offsets(self.offsets)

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
        return replace(
            units,
            row_weight=later(units.row_weight),
            count=later(units.count),
            members=later(units.members),
            ids=unsorted._sorted_origins if units.members is None else units.ids,
        )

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
        return np.rint(self.group_totals(self.count))

    def note_rows(self, rows_per_group: Array) -> None:
        """A summary counts scattered rows as it sums them, which spares a pass of their own."""
        vars(self)["rows_per_group"] = np.rint(rows_per_group)
        if self.count is None:
            object.__setattr__(self, "offsets", offsets_of(rows_per_group))

    @lazy
    def unit_weight_sums(self) -> Array:
        """(Σw, Σw², Σw³) by groups, over the units' whole weights."""
        if self.unsorted:
            return self.unsorted.unit_weight_sums
        if not self.dependence.rows_are_units:
            return power_sums(tally(self.cells, self.mass)[:, 0], self.units.offsets, None)
        if self.weight is None:
            return np.array([self.rows_per_group] * 3)
        if self.unevenness is not None:
            return np.array(
                [self.group_totals(self.mean_weight(p) * self.count) for p in (1, 2, 3)]
            )
        if self.codes is None:
            return power_sums(self.weight, self.offsets, self.count)
        return tally(self.layout, self.weight, self.count, powers=True)[:, 1:].T

    @property
    def leverage(self) -> Leverage:
        """Each is groups by 1 by 1."""
        sums = np.vstack([self.unit_weight_sums, self.units.per_group])
        return Leverage.of(WeightSums(*sums[..., None, None]))

    def take(self, rows: Array, offsets: Array) -> "Design":
        """These rows, in groups at `offsets`."""
        weight, count, unevenness = (
            None if column is None else take(column, rows)
            for column in (self.weight, self.count, self.unevenness)
        )
        return replace(
            self,
            offsets=offsets,
            weight=weight,
            count=count,
            dependence=self.dependence.take(rows),
            unevenness=unevenness,
            origins=rows if self.origins is None else take(self.origins, rows),
            scattered=None,
        )

    def in_groups(self, codes: Array, groups: int) -> "Design":
        """All the rows, in the stable order of their `codes`, every one of which occurs."""
        codes, _ = joined((codes, groups))  # in the one type that the kernels are compiled for
        layout = Layout.of_codes(codes, groups)
        unsorted = replace(self, offsets=partial(_offsets_of, layout), scattered=layout)
        later = unsorted._later
        design = Design(
            partial(getattr, unsorted, "offsets"),
            later(self.weight),
            later(self.count),
            self.weight_scale,
            self.dependence.reordered(later),
            later(self.unevenness),
            unsorted._sorted_origins,
        )
        object.__setattr__(design, "unsorted", unsorted)
        return design

    @lazy
    def order(self) -> Array:
        """The rows of an unsorted design, group after group."""
        assert self.codes is not None
        return group_rows(self.codes, self.groups)[0]

    def sorted(self, column: Array) -> Array:
        """A column of these rows, group after group."""
        return column if self.codes is None else take(column, self.order)

    def _later(self, column: Array | None) -> Any:
        return None if column is None else partial(self.sorted, column)

    def _sorted_origins(self) -> Array:
        return self.order if self.origins is None else self.sorted(self.origins)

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
        if self.codes is not None:
            return totals_by(self.codes, self.groups, column)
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

    def weight_sums(self, codes: Array, size: int, power: int) -> Array:
        """By code, the sum of this power of the rows' weights. Power 0 counts the rows."""
        if self.weight is None or not power:
            return totals_by(codes, size, self.count)
        layout, count = Layout.of_codes(codes, size), self.count_for(power)
        return tally(layout, self.weight, count, powers=True)[:, power]

    def weight_powers(self, codes: Array, size: int) -> Array:
        """Codes by (Σw, Σw², Σw³), in one pass. Without weights, one column serves for all."""
        if self.unevenness is not None:
            return np.column_stack([self.weight_sums(codes, size, power) for power in (1, 2, 3)])
        return tally(Layout.of_codes(codes, size), self.weight, self.count, powers=True)[:, -3:]


def _offsets_of(groups: Layout) -> Array:
    return offsets_of(tally(groups)[:, 0])


def pooled_design(rows: Array, weighted: bool, weight_scale: float) -> Design:
    """Groups of one counted row each, which stands for so many `rows` that are gone."""
    weight = np.ones(len(rows)) if weighted else None
    return Design(np.arange(len(rows) + 1), weight, rows, weight_scale, PooledRows())
