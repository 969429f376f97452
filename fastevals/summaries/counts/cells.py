"""The occupied cells of a confusion matrix, and each class's table of tp, fp, fn and tn."""

from typing import NamedTuple

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.kernels.classes.confusion import (
    FN,
    FP,
    TN,
    TP,
    Parts,
    Places,
    Touches,
    add_to_tables,
    cell_effects,
    correct_class_powers,
    find_places,
    lanes_of,
    sum_parts,
    touches_of,
    unit_powers,
)
from fastevals.kernels.coding.codes import sum_by
from fastevals.runtime.memory import empty

__all__ = ["FN", "FP", "TN", "TP", "Cells", "Copies", "Table"]

# What a subtraction from the total leaves of nothing.
_ROUNDING = 2.0**-49
# Below this share of the total, a subtraction from it has lost too many digits.
_SLIVER = 2.0**-12


class Table(NamedTuple):
    """Each class against the rest. `declared` classes count in averages even if unseen.

    `is_real` is false for a label that is ignored, which counts in no average.
    """

    tp: Array
    fp: Array
    fn: Array
    tn: Array
    declared: bool = False
    is_real: Array | bool = True


class Copies(NamedTuple):
    """How many times each unit's squared and cubed effects count, as units by replicates.

    `units` is their number, as groups by replicates.
    """

    squares: Array
    cubes: Array
    units: Array


class Cells:
    """Cells in order of (group, true, predicted). Without clusters each is its own unit."""

    def __init__(
        self, keys: Array, classes: Classes, groups: int, clusters: Parts | None = None
    ) -> None:
        self.keys, self.classes, self.groups, self.clusters = keys, classes, groups, clusters
        self._places = Places(*empty((3, len(keys)), np.int64))
        find_places(keys, len(classes), self._places)
        self.group, self.true, self.predicted = self._places

    @lazy
    def offsets(self) -> Array:
        return np.searchsorted(self.group, np.arange(self.groups + 1))

    @lazy
    def parts(self) -> Parts:
        if self.clusters:
            return self.clusters
        cells = np.arange(len(self.keys))
        return Parts(cells, cells, np.ones(len(cells)), self.offsets)

    def table(self, mass: Array) -> Array:
        """(tp, fp, fn, tn) by groups by classes by replicates, from cells by replicates."""
        table = np.zeros((4, self.groups, len(self.classes), mass.shape[1]))
        add_to_tables(self._places, np.ascontiguousarray(mass, float), lanes_of(mass), table)
        total = (table[TP] + table[FN]).sum(axis=1, keepdims=True)
        table[TN] = total - table[TP] - table[FP] - table[FN]
        if (cancelled := table[TN] < total * _SLIVER).any():
            table[TN] = np.where(cancelled, _true_negatives(table), table[TN])
        return table

    def by_group(self, values: Array) -> Array:
        return sum_by(self.group, values, self.groups)

    def effects(self, slopes: Array) -> Array:
        """Each cell's slope, given those of a sum over the classes' tables, in O(K + cells).

        `slopes` has the axes of `table`.
        """
        effects = empty((len(self.keys), slopes.shape[-1]))
        excess, all_negative = np.subtract(slopes, slopes[TN], order="C"), slopes[TN].sum(axis=1)
        cell_effects(self._places, excess, all_negative, lanes_of(slopes), effects)
        return effects

    def unit_effects(self, effects: Array) -> Array:
        """Units by replicates, from cells by replicates."""
        if self.clusters is None:
            return effects
        of_units = np.zeros((self.clusters.unit_offsets[-1], effects.shape[1]))
        sum_parts(self.clusters, np.ascontiguousarray(effects), lanes_of(effects), of_units)
        return of_units

    @lazy
    def unit_weights(self) -> Array:
        """Units by 1. A unit that is a cell stands for one of weight 1, in so many `Copies`."""
        return self.unit_effects(np.ones((len(self.keys), 1)))

    def powers(self, of_units: Array, copies: Copies) -> Array:
        """Σu² and Σu³, by groups by 1 by replicates, of values that are units by replicates."""
        powers = np.zeros((2, self.groups, of_units.shape[1]))
        offsets = self.clusters.unit_offsets if self.clusters else self.offsets
        values, squares, cubes = map(np.ascontiguousarray, (of_units, *copies[:2]))
        unit_powers(offsets, values, squares, cubes, lanes_of(of_units), powers)
        return powers[:, :, None]

    @lazy
    def _touches(self) -> Touches:
        return touches_of(self._places, self.parts, len(self.classes))

    def class_powers(self, slopes: Array, copies: Copies, weight_powers: Array) -> Array:
        """As `powers`, for the influence on each class, given the `powers` of the units' weights.

        This needs no table of units by classes: it sums as if every unit were all true negatives,
        and then corrects the classes that a unit touches.
        """
        squared, lanes = slopes[TN] * slopes[TN], slopes.shape[-1]
        powers = np.multiply([squared, squared * slopes[TN]], weight_powers, order="C")
        flat, squares, cubes = map(
            np.ascontiguousarray, (slopes.reshape(4, -1, lanes), *copies[:2])
        )
        weights, out = self.unit_weights[:, 0], powers.reshape(2, -1, lanes)
        correct_class_powers(self._touches, weights, flat, squares, cubes, lanes_of(slopes), out)
        return np.asarray(powers)


def _true_negatives(table: Array) -> Array:
    """From the other classes' smaller margin, which a class of overwhelming weight is not in."""
    margins = table[TP] + table[[FN, FP]]  # (true, predicted) by groups by classes by replicates
    # The classes before plus those after, since the total less this class would cancel.
    rest = np.zeros(margins.shape)
    rest[:, :, 1:] = margins[:, :, :-1].cumsum(axis=2)
    rest[:, :, :-1] += margins[:, :, :0:-1].cumsum(axis=2)[:, :, ::-1]
    negative, called_negative = rest
    tn = np.where(negative < called_negative, negative - table[FP], called_negative - table[FN])
    return np.where(tn > rest.min(axis=0) * _ROUNDING, tn, 0.0)
