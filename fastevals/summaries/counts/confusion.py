"""Confusion matrices, for any number of groups and replicates at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.leverage import Leverage, WeightSums
from fastevals.kernels.coding.codes import sum_by
from fastevals.summaries.counts.cells import FN, FP, TN, TP, Cells


class Copies(NamedTuple):
    """How many times each unit's squared and cubed effects count, as units by replicates.

    `units` is their number, as groups by replicates.
    """

    squares: Array
    cubes: Array
    units: Array


@dataclass(frozen=True, eq=False)
class Confusion:
    """`mass` is cells by replicates, and `rows` groups by replicates."""

    cells: Cells
    mass: Array
    rows: Array
    known_copies: Copies | None = None
    row_copies: Copies | None = None  # by cell, as if weighted rows were the units

    @property
    def copies(self) -> Copies:
        assert self.known_copies is not None
        return self.known_copies

    @lazy
    def table(self) -> Array:
        """(tp, fp, fn, tn) by groups by classes by replicates."""
        return self.cells.table(self.mass)

    @lazy
    def total(self) -> Array:
        return self.cells.by_group(self.mass)

    @lazy
    def weights_by_truth(self) -> WeightSums | None:
        """Of the weighted rows of each entry's true side, with the axes of `table`."""
        if (copies := self.row_copies) is None:
            return None
        tables = self.table, self.cells.table(copies.squares), self.cells.table(copies.cubes)
        first, second, third = (table + table[[FN, TN, TP, FP]] for table in tables)
        return WeightSums(first, second, third, self.rows[:, None])

    @lazy
    def unseen_weights(self) -> Array:
        """What a further row in each entry of `table` would weigh: Σw² / Σw of its true side."""
        mean = (self.total / self.rows)[:, None]
        if (sums := self.weights_by_truth) is None:
            return np.broadcast_to(mean, self.table.shape)
        return np.where(sums.first > 0, sums.second / sums.first, mean)

    @lazy
    def leverage(self) -> Leverage:
        cells, copies = self.cells, self.copies
        weights = cells.unit_effects(np.ones((len(cells.keys), 1)))
        second, third = (
            sum_by(cells.unit_group, times * weights**power, cells.groups)
            for times, power in ((copies.squares, 2), (copies.cubes, 3))
        )
        sums = self.total, second, third, copies.units
        return Leverage.of(WeightSums(*(each[:, None] for each in sums)))
