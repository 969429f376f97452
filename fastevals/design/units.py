"""Units: what influence values are totalled by, and what a bootstrap gives a weight to."""

from dataclasses import dataclass

import numpy as np

from fastevals._lazy import deferrable, lazy
from fastevals._types import Array
from fastevals.kernels.means.scattering import totals_by
from fastevals.runtime.blocks import segment_of_each


@dataclass(eq=False)
class Units:
    """Units lie group after group, at `offsets`, and `per_group` is their number, counts included.

    `row_weight` is each row's weight within its unit, and `count` says how many identical units
    each stands for. `members` is each row's unit, or None where each row is one. `ids` name the
    units alike in every design that is cut from the same rows; None stands for their numbers.
    """

    offsets: Array
    per_group: Array
    row_weight: deferrable[Array | None] = deferrable()
    count: deferrable[Array | None] = deferrable(None)
    members: deferrable[Array | None] = deferrable(None)
    ids: deferrable[Array | None] = deferrable(None)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @lazy
    def of_row(self) -> Array:
        return np.arange(len(self), dtype=np.uint32) if self.members is None else self.members

    @lazy
    def group(self) -> Array:
        return segment_of_each(self.offsets)

    def at_each(self, by_group: Array) -> Array:
        """A value per group, repeated for each of its units."""
        return by_group if len(by_group) == 1 else np.repeat(by_group, np.diff(self.offsets))

    def totals(self, by_row: Array) -> Array:
        """The rows' values times their weights, summed by unit."""
        if self.members is not None:
            return totals_by(self.members, len(self), by_row, self.row_weight)
        return by_row if self.row_weight is None else by_row * self.row_weight
