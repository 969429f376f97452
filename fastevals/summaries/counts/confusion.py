"""Confusion matrices of any number of groups and replicates, and what a formula reads of them."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastevals._estimates import Notes
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import HIT_OR_MISS
from fastevals.design.leverage import Leverage, WeightSums
from fastevals.kernels.coding.codes import compact
from fastevals.summaries.base import Statistic
from fastevals.summaries.counts.cells import FN, FP, TN, TP, Cells, Copies
from fastevals.summaries.derivatives import slopes_of

_MOST_TABLE_ENTRIES, _MOST_ENTRIES_AT_ONCE = 40_000_000, 1 << 18
_MOST_CLASSES_WITH_EVERY_CELL = 4
FEW_CLASSES = 32  # trying heavy rows for each of more would take time by their square
_STRONGEST_ROWS = 12
_ROUNDING = 1e-9


@dataclass(eq=False)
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
        return np.asarray((self.table[TP] + self.table[FN]).sum(axis=1))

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
    def weight_powers(self) -> Array:
        """Σw² and Σw³ of the units' whole weights, by groups by 1 by replicates."""
        weights = np.broadcast_to(self.cells.unit_weights, self.copies.squares.shape)
        return self.cells.powers(weights, self.copies)

    @lazy
    def leverage(self) -> Leverage:
        second, third = self.weight_powers
        return Leverage.of(
            WeightSums(self.total[:, None], second, third, self.copies.units[:, None])
        )

    def against_rest(self, chosen: slice | Array) -> "Confusion":
        """Independent weighted rows, with a group of two classes for each chosen class of each."""
        assert self.row_copies is not None
        mass, squares, cubes = (
            np.moveaxis(self.cells.table(sums)[[TN, FP, FN, TP]][:, :, chosen], 0, 2)
            for sums in (self.mass, *self.row_copies[:2])
        )
        shape, rows = (-1, mass.shape[-1]), self.rows.repeat(mass.shape[1], axis=0)
        copies = Copies(squares.reshape(shape), cubes.reshape(shape), rows)
        cells = Cells(np.arange(4 * len(rows)), HIT_OR_MISS, len(rows))
        return Confusion(cells, mass.reshape(shape), rows, copies, copies)

    @lazy
    def heavy_rows(self) -> "HeavyRows | None":
        """Each weighs Σw² / Σw of its true class less a mean weight, so equal weights give None."""
        if (copies := self.row_copies) is None or (sums := self.weights_by_truth) is None:
            return None
        cells, size, of_class = self.cells, len(self.cells.classes), self.unseen_weights[TP]
        mean_of_class = (
            sums.second[TP] ** 3 / sums.first[TP] ** 2 / sums.third[TP]
        )  # as in Leverage
        mean = np.fmin((self.total / self.rows)[:, None], mean_of_class)
        heavy = np.where(sums.first[TP] > 0, of_class - mean, 0)
        if not (heavy > _ROUNDING * of_class).any():
            return None
        true, predicted = _cells_to_try(of_class.sum(axis=2))
        groups = np.arange(cells.groups)[:, None]
        heavy, tried = np.fmax(heavy, 0)[groups, true], (groups * size + true) * size + predicted
        keys, places = compact(np.append(cells.keys, tried), cells.groups * size**2)
        seen, tried = places[: len(cells.keys)], places[len(cells.keys) :].reshape(tried.shape)
        extended = np.zeros((3, len(keys), self.mass.shape[1]))
        extended[:, seen] = self.mass, copies.squares, copies.cubes
        # A heavy row that was seen may as well have been missed.
        changes = np.concatenate([heavy, -heavy * (extended[1, tried] >= heavy**2)], axis=1)
        changed = np.broadcast_to(np.tile(tried, 2)[..., None], changes.shape)
        return HeavyRows(
            Cells(keys, cells.classes, cells.groups), extended, self.rows, changed, changes
        )


@dataclass(frozen=True, eq=False)
class HeavyRows:
    """Under unequal weights, a cell may lack the one heavy row that moves it.

    Each alternative has half a heavy row more or less in one cell of each group: the cells that are
    `changed` and the rows' signed `weights` are groups by alternatives by replicates. `sums` is
    (Σw, Σw², Σw³) by cells by replicates.
    """

    cells: Cells
    sums: Array
    rows: Array
    changed: Array
    weights: Array

    @property
    def with_a_trace_of_each(self) -> Confusion:
        """No cell is empty here, so each has a slope."""
        mass = np.maximum(self.sums[0], _ROUNDING * self.weights.max())
        return Confusion(self.cells, mass, self.rows)

    def strongest(self, effects: Array) -> "HeavyRows":
        """The few rows more, and the few less, that most raise or lower a value to first order."""
        groups, _, replicates = self.weights.shape
        moves = effects[self.changed, np.arange(replicates)] * self.weights
        order = moves.reshape(groups, 2, -1, replicates).argsort(axis=2)
        order[:, 1] += order.shape[2]
        ends = order[:, :, np.r_[-_STRONGEST_ROWS:_STRONGEST_ROWS]].reshape(groups, -1, replicates)
        changed, weights = (np.take_along_axis(a, ends, 1) for a in (self.changed, self.weights))
        return replace(self, changed=changed, weights=weights)

    def confusions(self) -> Iterator[Confusion]:
        """Some alternatives at a time, side by side within each replicate."""
        alternatives, table_size = self.weights.shape[1], self.rows.size * len(self.cells.classes)
        if table_size * alternatives > _MOST_TABLE_ENTRIES:
            return
        step = max(_MOST_ENTRIES_AT_ONCE // (self.sums[0].size + 4 * table_size), 1)
        if step >= alternatives:
            yield self._all_at_once
            return
        for first in range(0, alternatives, step):
            yield self._with(slice(first, first + step))

    @lazy
    def _all_at_once(self) -> Confusion:
        """Kept, so that all the metrics share its table."""
        return self._with(slice(None))

    def _with(self, alternatives: slice) -> Confusion:
        changed, weights = self.changed[:, alternatives], self.weights[:, alternatives]
        _, number, replicates = weights.shape
        sums = self.sums[..., None].repeat(number, axis=-1)
        halves = np.array([weights, weights * np.abs(weights), weights * weights * weights]) / 2
        sums[:, changed, np.arange(replicates), np.arange(number)[:, None]] += halves
        (mass, squares, cubes), rows = (
            sums.reshape(*sums.shape[:2], -1),
            self.rows.repeat(number, 1),
        )
        copies = Copies(squares, cubes, rows)
        return Confusion(self.cells, mass, rows, copies, copies)


@dataclass(frozen=True, eq=False, kw_only=True)
class CellFormula(Statistic):
    """What a summary asks of a statistic of classes.

    `is_mean` marks the mean of a loss per row, whose variance takes n - 1.
    """

    is_mean: bool = False

    @abstractmethod
    def trials_in(self, kish_size: Callable[["CellFormula"], Array]) -> Array: ...

    @abstractmethod
    def value(self, confusion: Confusion) -> Array: ...

    @abstractmethod
    def effects(self, confusion: Confusion, label: int) -> Array:
        """Cells by replicates: the change in the value per unit of weight in a cell."""

    def notes(self, confusion: Confusion) -> Notes:
        return {}

    def bias(self, confusion: Confusion) -> Array | None:
        """An estimate of it, where it can rival the standard error."""
        return None

    def powers(self, confusion: Confusion) -> Array:
        """Σu² and Σu³ over each group's units."""
        of_units = confusion.cells.unit_effects(self.effects(confusion, 0))
        return confusion.cells.powers(of_units, confusion.copies)

    def with_heavy_rows(self, confusion: Confusion) -> Iterator[tuple["CellFormula", Confusion]]:
        """The alternatives that its interval must allow for, and what to read off those."""
        if (heavy := confusion.heavy_rows) and len(confusion.cells.classes) > FEW_CLASSES:
            heavy = heavy.strongest(self.effects(heavy.with_a_trace_of_each, 0))
        return ((self, alternatives) for alternatives in (heavy.confusions() if heavy else ()))

    def slopes(self, confusion: Confusion) -> Array:
        """The value's slope by each entry of the classes' tables, where it has that form."""
        return np.zeros(confusion.table.shape)

    def _finite_slopes(self, confusion: Confusion) -> Array:
        return np.nan_to_num(self.slopes(confusion), posinf=0, neginf=0)

    def outcome_effects(self, confusion: Confusion) -> Array:
        """Those of an unseen row, with the axes of `Influence.outcome_effects`.

        A class's false alarm is another's miss, and so on. That other is the mean of the rest.
        Where it is the row's true class, the row has its weight.
        """
        slopes, weights = self._finite_slopes(confusion), confusion.unseen_weights
        excess, others = slopes - slopes[TN], max(len(confusion.cells.classes) - 1, 1)

        def of_another(by_class: Array) -> Array:
            return np.asarray((by_class.sum(axis=1, keepdims=True) - by_class) / others)

        effects = (slopes[TN].sum(axis=1, keepdims=True) + excess) * weights
        effects[FN] += of_another(excess[FP]) * weights[FN]
        effects[FP] += of_another(excess[FN] * weights[FN])
        effects[TN] += of_another(excess[TP] * weights[TP])
        return np.asarray(np.moveaxis(effects, 2, -1)[:, :, None])

    def unseen_variance(self, confusion: Confusion) -> Array:
        """The variance from one row in each empty tp, fp and fn, which the rows alone miss."""
        empty = confusion.table[:TN] == 0
        if not empty.any():
            return np.zeros(1)
        squared_weights = empty * confusion.unseen_weights[:TN] ** 2
        return self._row_effects(confusion, self._finite_slopes(confusion), squared_weights)

    def leverage(self, confusion: Confusion) -> Leverage:
        return confusion.leverage

    def _row_effects(self, confusion: Confusion, slopes: Array, entries: Array) -> Array:
        """The sum of the squared effects of a unit of weight, times `entries`."""
        effects = slopes[:TN] - slopes[TN] + slopes[TN].sum(axis=1, keepdims=True)
        return np.asarray((entries * effects**2).sum(axis=(0, 2))[:, None])


class OfClassSums(NamedTuple):
    """`combine` of the sums over the classes of the `terms` of a table's four entries."""

    terms: Callable[[Any], Sequence[Array]]
    combine: Callable[..., Array]

    def sums(self, table: Array) -> list[Array]:
        return [term.sum(axis=1, keepdims=True) for term in self.terms(table)]

    def value(self, table: Array) -> Array:
        return self.combine(*self.sums(table))

    def slopes(self, table: Array) -> Array:
        outer = slopes_of(self.combine, self.sums(table))

        def linearised(*entries: Array) -> Any:
            return sum(slope * term for slope, term in zip(outer, self.terms(entries), strict=True))

        return slopes_of(linearised, list(table))

    def jackknife_bias(self, table: Array, rows_in_entries: Array, rows: Array) -> Array:
        """Quenouille's (1956).

        The rows in one entry of a class's table change its terms alike, so one is left out for all.
        """
        terms = self.terms(table)
        sums = [term.sum(axis=1, keepdims=True) for term in terms]
        value = self.combine(*sums)
        bias = np.zeros(value.shape)
        for entry, count in enumerate(rows_in_entries):
            reduced = table.copy()
            reduced[entry] *= np.where(count > 1 + _ROUNDING, 1 - 1 / count, 0)
            changes = zip(sums, terms, self.terms(reduced), strict=True)
            without_row = self.combine(*(total - old + new for total, old, new in changes))
            bias += np.nansum(count * (without_row - value), axis=1, keepdims=True)
        return np.asarray(bias * (1 - 1 / rows))


def rows_by_entry(confusion: Confusion) -> Array:
    """Kish's number of rows, with the axes of the table."""
    if confusion.row_copies is None:
        return np.asarray(confusion.table * (confusion.rows / confusion.total)[:, None])
    squares = confusion.cells.table(confusion.row_copies.squares)
    return np.where(squares > 0, confusion.table**2 / squares, 0)


def _cells_to_try(weights: Array) -> tuple[Array, Array]:
    """From groups by classes, the true and the predicted class of each group's cells.

    Of many classes, each gets a hit, a miss, and a false alarm from the heaviest other class.
    """
    groups, size = weights.shape
    if size <= _MOST_CLASSES_WITH_EVERY_CELL:
        return np.divmod(np.broadcast_to(np.arange(size**2), (groups, size**2)), size)
    heaviest, second = np.argsort(-weights, axis=1, kind="stable").T[:2, :, None]
    own = np.broadcast_to(np.arange(size), weights.shape)
    another = np.where(own == heaviest, second, heaviest)
    return np.hstack([own, own, another]), np.hstack([own, another, own])
