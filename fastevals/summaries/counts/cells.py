"""The occupied cells of a confusion matrix, and each class's table of tp, fp, fn and tn."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.kernels.coding.codes import compact, sum_by
from fastevals.runtime.blocks import segment_of_each

TP, FP, FN, TN = range(4)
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


class Parts(NamedTuple):
    """How cells are made of units: a part is one unit's weight in one cell, in order of units."""

    unit: Array
    cell: Array
    mass: Array
    unit_offsets: Array


class _Touches(NamedTuple):
    """The (unit, class) pairs in which the unit has the class as a truth or a prediction."""

    unit: Array
    label: Array
    counts: Array  # (tp, fp, fn) by pairs by 1


@dataclass(frozen=True, eq=False)
class Cells:
    """Cells in order of (group, true, predicted). Without clusters each is its own unit."""

    keys: Array
    classes: Classes
    groups: int
    clusters: Parts | None = None

    @lazy
    def group(self) -> Array:
        return self.keys // len(self.classes) ** 2

    @lazy
    def true(self) -> Array:
        return np.asarray(self.keys // len(self.classes) % len(self.classes))

    @lazy
    def predicted(self) -> Array:
        return self.keys % len(self.classes)

    @lazy
    def offsets(self) -> Array:
        return np.searchsorted(self.group, np.arange(self.groups + 1))

    @lazy
    def parts(self) -> Parts:
        each = np.arange(len(self.keys))
        return self.clusters or Parts(each, each, np.ones(len(each)), self.offsets)

    @lazy
    def _slots(self) -> tuple[Array, Array]:
        """Where in a flat table a cell adds to its true class, and to its predicted one."""
        size, first = self.groups * len(self.classes), self.group * len(self.classes)
        as_true, as_predicted = _outcomes(self.true, self.predicted)
        return as_true * size + first + self.true, as_predicted * size + first + self.predicted

    def table(self, mass: Array) -> Array:
        """(tp, fp, fn, tn) by groups by classes by replicates, from cells by replicates."""
        shape = (4, self.groups, len(self.classes))
        flat = sum_by(np.concatenate(self._slots), np.concatenate([mass, mass]), math.prod(shape))
        table = flat.reshape(*shape, mass.shape[1])
        total = self.by_group(mass)[:, None]
        table[TN] = total - table[TP] - table[FP] - table[FN]
        if (cancelled := table[TN] < total * _SLIVER).any():
            table[TN] = np.where(cancelled, _true_negatives(table), table[TN])
        return table

    def by_group(self, values: Array) -> Array:
        return sum_by(self.group, values, self.groups)

    def effects(self, slopes: Array) -> Array:
        """Each cell's slope, given those of a sum over the classes' tables, in O(K + cells).

        `slopes` has the axes of `table`. A cell is a true negative of every class but its two.
        """
        all_negative = slopes[TN].sum(axis=1)[self.group]
        excess = (slopes - slopes[TN]).reshape(-1, slopes.shape[-1])
        as_true, as_predicted = self._slots
        return np.asarray(all_negative + excess[as_true] + excess[as_predicted])

    def unit_effects(self, effects: Array) -> Array:
        """Units by replicates, from cells by replicates."""
        if self.clusters is None:
            return effects
        unit, cell, mass, offsets = self.clusters
        return sum_by(unit, effects[cell] * mass[:, None], offsets[-1])

    @lazy
    def unit_group(self) -> Array:
        return segment_of_each(self.parts.unit_offsets)

    @lazy
    def _unit_mass(self) -> Array:
        return np.bincount(self.parts.unit, self.parts.mass)

    @lazy
    def _touches(self) -> _Touches:
        unit, cell, mass, offsets = self.parts
        size, true, predicted = len(self.classes), self.true[cell], self.predicted[cell]
        keys = np.concatenate([unit * size + true, unit * size + predicted])
        pairs, pair_of_key = compact(keys, int(offsets[-1]) * size)
        slots = np.concatenate(_outcomes(true, predicted)) * len(pairs) + pair_of_key
        counts = np.bincount(slots, np.tile(mass, 2), 4 * len(pairs)).reshape(4, -1, 1)
        return _Touches(pairs // size, pairs % size, counts[:TN])

    def class_powers(self, slopes: Array, copies: tuple[Array, Array]) -> list[Array]:
        """Σu² and Σu³ of the units' influences u on each class, as groups by classes by replicates.

        This needs no table of units by classes: it sums as if every unit were all true negatives,
        and then corrects the classes that a unit touches. `copies` is how many times each unit's
        square and cube count.
        """
        unit, label, counts = self._touches
        slot = self.unit_group[unit] * len(self.classes) + label
        flat = slopes.reshape(4, -1, slopes.shape[-1])
        if_negative = flat[TN].take(slot, axis=0) * self._unit_mass[unit, None]
        influence = if_negative + ((flat[:TN] - flat[TN]).take(slot, axis=1) * counts).sum(axis=0)
        bases = [slopes[TN], self._unit_mass[:, None], influence, if_negative]
        sums, powers = [], bases
        for times in copies:
            # Squares and then cubes, multiplied up since ** 3 calls pow for each number.
            powers = list(map(np.multiply, powers, bases))
            slope_power, mass_power, actual, assumed = powers
            masses = sum_by(self.unit_group, times * mass_power, self.groups)[:, None]
            correction = sum_by(slot, times[unit] * (actual - assumed), flat.shape[1])
            sums.append(slope_power * masses + correction.reshape(slope_power.shape))
        return sums


def _outcomes(true: Array, predicted: Array) -> tuple[Array, Array]:
    """What a cell is to its true class, and to its predicted one.

    A correct cell must count once, so its second entry goes to TN, where it has no effect.
    """
    correct = true == predicted
    return np.where(correct, TP, FN), np.where(correct, TN, FP)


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
