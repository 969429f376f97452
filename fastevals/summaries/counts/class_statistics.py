"""The forms that a formula over confusion counts can take, each with its derivative."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from fastevals._errors import InputError, listing
from fastevals._estimates import Notes, Remark
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.binding.inputs import CLASSES, Reads
from fastevals.design.leverage import Leverage, WeightSums
from fastevals.summaries.base import Items
from fastevals.summaries.counts.cells import FN, FP, TN, TP, Table
from fastevals.summaries.counts.confusion import (
    FEW_CLASSES,
    CellFormula,
    Confusion,
    OfClassSums,
    rows_by_entry,
)
from fastevals.summaries.counts.summary import Counts
from fastevals.summaries.derivatives import slopes_of
from fastevals.summaries.merging import Mergeable

Formula = Callable[[Array, Array, Array, Array], Array]
"""Of tp, fp, fn and tn."""

KishSize = Callable[[CellFormula], Array]
"""Gives the effective size of a sum of cells: its square over the sum of its units' squares."""

_DIFFERENCE_STEP = 1e-5
_SMALL_COUNT = 9.5  # clear of the rounding of whole counts
_ANY_TABLE = np.reshape([7.0, 2, 3, 11], (4, 1, 1, 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassStatistic(CellFormula):
    reads: Reads = CLASSES

    takes_any_order: ClassVar[bool] = True

    def summarise(self, items: Items, statistics: Sequence[Self]) -> Counts:
        return Counts(items)

    @property
    def mergeable(self) -> type[Mergeable[Any]]:
        from fastevals.summaries.counts.tallied import TalliedCounts

        return TalliedCounts

    def trials_in(self, kish_size: KishSize) -> Array:
        """A cautious number of trials: the effective size of the rarest true class."""
        sizes = kish_size(PerClass(lambda tp, fp, fn, tn: tp + fn, every_class=True))
        return np.asarray(np.fmin.reduce(sizes, axis=1, keepdims=True))


def average_terms(values: Array, weights: Array) -> list[Array]:
    """The average over classes is the sum of the first over the sum of the second.

    A class whose value is undefined counts as 0, as in scikit-learn.
    """
    return [weights * np.where(np.isnan(values) | (weights == 0), 0, values), weights]


def _only_occupied(slopes: Array, table: Array) -> Array:
    """No row lies in an empty entry, so its slope, which may be undefined, does not matter."""
    return np.where((table > 0) & np.isfinite(slopes), slopes, 0.0)


@dataclass(frozen=True, eq=False)
class PerClass(ClassStatistic):
    """A formula of the positive class or, without one, of each class against the rest."""

    formula: Formula
    trials: Formula | None = None
    every_class: bool = False

    def _chosen(self, classes: Classes) -> slice | Array:
        if classes.positive is None or self.every_class:
            return classes.real if classes.ignored else slice(0, len(classes))
        return slice(classes.positive, classes.positive + 1)

    def labels(self, classes: Classes) -> Sequence[Any]:
        chosen = self._chosen(classes)
        if isinstance(chosen, slice):
            return classes.labels[chosen]
        return [classes.labels[code] for code in chosen]

    def value(self, confusion: Confusion) -> Array:
        return self.formula(*confusion.table[:, :, self._chosen(confusion.cells.classes)])

    def _slopes(self, confusion: Confusion, table: Array) -> Array:
        return slopes_of(self.formula, list(table))

    def slopes(self, confusion: Confusion) -> Array:
        """Each class's own formula by its own table."""
        return self._slopes(confusion, confusion.table)

    def outcome_effects(self, confusion: Confusion) -> Array:
        effects = self._finite_slopes(confusion) * confusion.unseen_weights
        return np.asarray(effects[:, :, self._chosen(confusion.cells.classes), :, None])

    def leverage(self, confusion: Confusion) -> Leverage:
        """Rows of a true class that the formula ignores cannot pull it, however heavy they are."""
        if confusion.cells.clusters or (sums := confusion.weights_by_truth) is None:
            return confusion.leverage
        slopes = self._slopes(confusion, np.ones(confusion.table.shape) * _ANY_TABLE)
        reads_positives, reads_negatives = slopes[[TP, FN]].any(), slopes[[FP, TN]].any()
        if reads_positives == reads_negatives:
            return confusion.leverage
        side, chosen = TP if reads_positives else TN, self._chosen(confusion.cells.classes)
        first, second, third = (power[side][:, chosen] for power in sums[:3])
        return Leverage.of_part(WeightSums(first, second, third, sums.units))

    def _row_effects(self, confusion: Confusion, slopes: Array, entries: Array) -> Array:
        squares = (entries * slopes[:TN] ** 2).sum(axis=0)
        return np.asarray(squares[:, self._chosen(confusion.cells.classes)])

    def effects(self, confusion: Confusion, label: int) -> Array:
        classes = confusion.cells.classes
        code = np.arange(len(classes))[self._chosen(classes)][label]
        slopes, table = np.zeros(confusion.table.shape), confusion.table[:, :, code : code + 1]
        slopes[:, :, code : code + 1] = _only_occupied(self._slopes(confusion, table), table)
        return confusion.cells.effects(slopes)

    def powers(self, confusion: Confusion) -> Array:
        if len(self.labels(confusion.cells.classes)) == 1:
            return super().powers(confusion)
        slopes = _only_occupied(self.slopes(confusion), confusion.table)
        powers = confusion.cells.class_powers(slopes, confusion.copies, confusion.weight_powers)
        return powers[:, :, self._chosen(confusion.cells.classes)]

    def with_heavy_rows(self, confusion: Confusion) -> Iterator[tuple[CellFormula, Confusion]]:
        """Of many classes, each needs only the rows that could move its own table."""
        classes = confusion.cells.classes
        if len(classes) <= FEW_CLASSES or confusion.row_copies is None:
            return super().with_heavy_rows(confusion)
        of_one = replace(self, every_class=False)
        return of_one.with_heavy_rows(confusion.against_rest(self._chosen(classes)))

    def trials_in(self, kish_size: KishSize) -> Array:
        if self.trials is None:
            return super().trials_in(kish_size)
        return kish_size(replace(self, formula=self.trials))


@dataclass(frozen=True, eq=False)
class UserFormula(PerClass):
    """A formula that may be neither analytic nor free of scale.

    It sees counts that add up to the number of rows, whatever the weights' scale, and is
    differentiated by central differences, since a complex step gives 0 through `abs`.
    """

    def _apply(self, confusion: Confusion, table: Array) -> Array:
        scaled = table * (confusion.rows[:, None] / table.sum(axis=0))
        try:
            values = np.asarray(self.formula(*scaled), float)
            if values.shape != scaled.shape[1:]:
                raise ValueError(f"it returned the shape {values.shape}")
        except (TypeError, ValueError) as error:
            raise InputError(
                "A formula for from_counts gets arrays and must return numbers of the same shape. "
                f"Use elementwise operations, such as np.maximum for max ({error})."
            ) from error
        return values

    def value(self, confusion: Confusion) -> Array:
        return self._apply(confusion, confusion.table[:, :, self._chosen(confusion.cells.classes)])

    def _slopes(self, confusion: Confusion, table: Array) -> Array:
        row = table.sum(axis=0) / confusion.rows[:, None]
        up, down = _DIFFERENCE_STEP * np.where(table > 0, table, row), _DIFFERENCE_STEP * table
        directions = np.eye(4).reshape(4, 4, 1, 1, 1)
        above = self._apply(confusion, table[:, None] + directions * up[:, None])
        below = self._apply(confusion, table[:, None] - directions * down[:, None])
        return np.asarray((above - below) / (up + down))


@dataclass(frozen=True, eq=False)
class Pooled(ClassStatistic):
    """`combine` of sums over the classes of `terms`. In this form a derivative costs O(K).

    `of_rows` marks a share of all rows. `caveat` has a remark, and finds the classes it is about.
    `averages_classes` marks a mean of the classes' own values, whose biases do not average out.
    """

    terms: Callable[[Table], Sequence[Array]]
    combine: Callable[..., Array] = np.divide
    of_rows: bool = False
    caveat: tuple[Remark, Callable[[Table], Array]] | None = None
    averages_classes: bool = False

    def _table(self, confusion: Confusion, entries: Any) -> Table:
        classes, (tp, fp, fn, tn) = confusion.cells.classes, entries[:4]
        is_real = (
            np.isin(np.arange(len(classes)), classes.real)[:, None] if classes.ignored else True
        )
        return Table(tp, fp, fn, tn, classes.declared, is_real)

    def _form(self, confusion: Confusion) -> OfClassSums:
        return OfClassSums(lambda table: self.terms(self._table(confusion, table)), self.combine)

    def value(self, confusion: Confusion) -> Array:
        return self._form(confusion).value(confusion.table)

    def formula(self, tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
        """Its value where there are just two classes."""
        tables = Table(tp, fp, fn, tn, declared=True), Table(tn, fn, fp, tp, declared=True)
        of_classes = zip(*map(self.terms, tables), strict=True)
        return self.combine(*(1.0 * first + second for first, second in of_classes))

    def bias(self, confusion: Confusion) -> Array | None:
        if not self.averages_classes:
            return self._bias_of_small_counts(confusion)
        rows = rows_by_entry(confusion), confusion.rows[:, None]
        return self._form(confusion).jackknife_bias(confusion.table, *rows)

    def _bias_of_small_counts(self, confusion: Confusion) -> Array | None:
        """Against the value of two classes with one more hit in any that has few.

        A count that is low by chance also understates its own variance.
        """
        if self.of_rows or len(confusion.cells.classes.real) != 2:
            return None
        rows = rows_by_entry(confusion)
        is_small = (rows > 0) & (rows < _SMALL_COUNT)
        is_small[[FP, FN]] = False
        if not is_small.any():
            return None
        smoothed = self._form(confusion).value(
            confusion.table * np.where(is_small, 1 + 1 / rows, 1)
        )
        return np.asarray(self.value(confusion) - smoothed)

    def slopes(self, confusion: Confusion) -> Array:
        return self._form(confusion).slopes(confusion.table)

    def effects(self, confusion: Confusion, label: int) -> Array:
        return confusion.cells.effects(_only_occupied(self.slopes(confusion), confusion.table))

    def trials_in(self, kish_size: KishSize) -> Array:
        if not self.of_rows:
            return super().trials_in(kish_size)
        return kish_size(Pooled(lambda t: [t.tp + t.fn], np.positive))

    def notes(self, confusion: Confusion) -> Notes:
        if self.caveat is None:
            return {}
        remark, find = self.caveat
        return {remark: find(self._table(confusion, confusion.table)).sum(axis=1, keepdims=True)}


@dataclass(frozen=True, eq=False)
class Payoff(ClassStatistic):
    """The mean over rows of what their cell pays."""

    payoffs: dict[tuple[Any, ...], float]
    is_mean: bool = field(default=True, kw_only=True)

    @property
    def _listed(self) -> dict[Any, None]:
        return {label: None for cell in self.payoffs for label in cell}

    def _paid(self, confusion: Confusion) -> Array:
        """Cells by 1."""
        cells, index = confusion.cells, confusion.cells.classes.index
        require_comparable(self._listed, cells.classes)
        size = len(index)
        payoff_at = {
            index[true] * size + index[predicted]: payoff
            for (true, predicted), payoff in self.payoffs.items()
            if true in index and predicted in index
        }
        payoff_at[size**2] = 0.0  # past every cell, so that each search lands somewhere
        places, payoffs = map(np.array, zip(*sorted(payoff_at.items()), strict=True))
        cell_places = cells.keys % size**2
        nearest = places.searchsorted(cell_places)
        return np.where(places[nearest] == cell_places, payoffs[nearest], 0.0)[:, None]

    def value(self, confusion: Confusion) -> Array:
        paid = confusion.cells.by_group(self._paid(confusion) * confusion.mass)
        return np.asarray((paid / confusion.total)[:, None])

    def effects(self, confusion: Confusion, label: int) -> Array:
        group = confusion.cells.group
        above_mean = self._paid(confusion) - self.value(confusion)[group, 0]
        return np.asarray(above_mean / confusion.total[group])

    def notes(self, confusion: Confusion) -> Notes:
        return {Remark.UNPAID_CLASSES: len(confusion.cells.classes.index.keys() - self._listed)}


def require_comparable(listed: Iterable[Any], classes: Classes) -> None:
    """`listed` are the classes that have payoffs."""
    if not _textness(listed) <= _textness(classes.labels):
        raise InputError(
            f"The payoffs are for {listing(dict.fromkeys(listed))}, but the classes are "
            f"{listing(classes.labels)}. Text cannot match numbers, so write them alike."
        )


def _textness(labels: Iterable[Any]) -> set[bool]:
    return {isinstance(label, str) for label in labels}
