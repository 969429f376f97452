"""What the rows stand for: their groups, weights, counts and dependence."""

from dataclasses import dataclass, field, replace

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.dependence import Dependence
from fastevals.design.independent import IndependentRows, PooledRows
from fastevals.design.leverage import Leverage, WeightSums
from fastevals.design.units import Units
from fastevals.kernels.classes.confusion import weight_powers
from fastevals.kernels.coding.codes import take
from fastevals.kernels.means.moments import power_sums
from fastevals.runtime.blocks import segment_of_each


@dataclass(frozen=True, eq=False)
class Design:
    """Rows lie group after group, at `offsets`, and no group is empty.

    `weight` is the user's divided by `weight_scale`, and `count` says how many rows each stands
    for. Where those had unequal weights, `weight` is their mean, and `unevenness` is rows by
    (mean w² / weight², mean w³ / weight³). `origins` are the rows' numbers before any `take`.
    """

    offsets: Array
    weight: Array | None = None
    count: Array | None = None
    weight_scale: float = 1.0
    dependence: Dependence = field(default=IndependentRows())
    unevenness: Array | None = None
    origins: Array | None = None

    @property
    def size(self) -> int:
        return int(self.offsets[-1])

    @property
    def groups(self) -> int:
        return len(self.offsets) - 1

    @property
    def group_of_row(self) -> Array | None:
        """None where all rows are of one group."""
        return None if self.groups == 1 else segment_of_each(self.offsets)

    @lazy
    def units(self) -> Units:
        return self.dependence.units_of(self)

    @property
    def plain(self) -> bool:
        """Whether rows are independent and of equal weight, though perhaps counted."""
        return self.weight is None and self.dependence.rows_are_units

    @lazy
    def mass(self) -> Array | None:
        """Each row's weight times its count."""
        if self.weight is None or self.count is None:
            return self.count if self.weight is None else self.weight
        return np.asarray(self.weight * self.count)

    @lazy
    def rows_per_group(self) -> Array:
        return np.rint(self.group_totals(self.count))

    @lazy
    def unit_weight_sums(self) -> Array:
        """(Σw, Σw², Σw³) by groups, over the units' whole weights."""
        units = self.units
        if units.members is not None:
            weights = weight_powers(units.members, len(units), self.mass, None, 1)[:, 0]
            return power_sums(weights, units.offsets, None)
        if self.weight is None:
            return np.array([self.rows_per_group] * 3)
        if self.unevenness is None:
            return power_sums(self.weight, self.offsets, self.count)
        return np.array([self.group_totals(self.mean_weight(p) * self.count) for p in (1, 2, 3)])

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
        )

    def of_groups(self) -> "Design":
        """One counted row for each group, for when only their sums are kept."""
        return pooled_design(self.rows_per_group, self.weight is not None, self.weight_scale)

    def arranged(self, column: Array) -> Array:
        """A column of the original rows, in this design's order."""
        return column if self.origins is None else take(column, self.origins)

    def group_totals(self, column: Array | None) -> Array:
        """The sum of `column` by group, where None stands for ones."""
        if column is None:
            return (self.offsets[1:] - self.offsets[:-1]).astype(float)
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
        weight = self.weight if power else None
        return weight_powers(codes, size, weight, self.count_for(power), max(power, 1))[:, -1]

    def weight_powers(self, codes: Array, size: int) -> Array:
        """Codes by (Σw, Σw², Σw³), in one pass. Without weights, one column serves for all."""
        if self.unevenness is not None:
            return np.column_stack([self.weight_sums(codes, size, power) for power in (1, 2, 3)])
        return weight_powers(codes, size, self.weight, self.count, 1 if self.weight is None else 3)


def pooled_design(rows: Array, weighted: bool, weight_scale: float) -> Design:
    """Groups of one counted row each, which stands for so many `rows` that are gone."""
    weight = np.ones(len(rows)) if weighted else None
    return Design(np.arange(len(rows) + 1), weight, rows, weight_scale, PooledRows())
