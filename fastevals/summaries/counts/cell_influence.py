"""Influence on class statistics. Rows that share a cell share an effect, so none is visited."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastevals._types import Array
from fastevals.design.design import Design, pooled_design
from fastevals.design.influence import Alternatives, Difference, Influence, Squares, by_group
from fastevals.design.leverage import NO_LEVERAGE, Leverage
from fastevals.kernels.coding.codes import take
from fastevals.summaries.counts.confusion import Confusion

if TYPE_CHECKING:
    from fastevals.summaries.counts.class_statistics import ClassStatistic
    from fastevals.summaries.counts.summary import Counts


class CellInfluence(Influence):
    """That of a confusion matrix alone, which is all that a replicate has."""

    def __init__(self, statistic: "ClassStatistic", confusion: Confusion, design: Design) -> None:
        super().__init__(design, len(statistic.labels(confusion.cells.classes)))
        self.statistic, self.confusion = statistic, confusion

    def values(self, label: int) -> Array | None:
        return None

    def _correction(self, rows: Array) -> Array | float:
        return self.design.dependence.row_correction(rows) if self.statistic.is_mean else 1.0

    def squares(self) -> Squares:
        squares, cubes = self.statistic.powers(self.confusion)
        squares, units = np.maximum(squares, 0), self.confusion.copies.units[:, None]
        return Squares(squares * self._correction(units), cubes / squares**1.5, units)

    def leverage(self) -> Leverage:
        return self.statistic.leverage(self.confusion)

    def with_unseen_rows(self) -> Iterator[Alternatives]:
        for statistic, confusion in self.statistic.with_heavy_rows(self.confusion):
            design = pooled_design(confusion.rows[:, 0], weighted=True, weight_scale=1.0)
            influence = _WithHeavyRow(statistic, confusion, design)
            yield Alternatives(statistic.value(confusion), influence)

    def trials(self) -> Sequence[Array]:
        return [self.statistic.trials_in(self._kish_size)]

    def _kish_size(self, trials: "ClassStatistic") -> Array:
        return np.asarray(trials.value(self.confusion) ** 2 / trials.powers(self.confusion)[0])

    def possible_bias(self) -> Array | None:
        return self.statistic.bias(self.confusion)

    def outcome_effects(self) -> Array:
        return self.statistic.outcome_effects(self.confusion)

    def unseen_variance(self) -> Array:
        return self.statistic.unseen_variance(self.confusion)


class _WithHeavyRow(CellInfluence):
    """That row is itself the allowance for heavy weights."""

    def leverage(self) -> Leverage:
        return NO_LEVERAGE

    def possible_bias(self) -> None:
        return None

    def with_unseen_rows(self) -> Iterator[Alternatives]:
        return iter(())


class CountsInfluence(CellInfluence):
    """That of the items themselves, whose cells are known."""

    def __init__(self, statistic: "ClassStatistic", counts: "Counts") -> None:
        super().__init__(statistic, counts.confusion, counts.design)
        self.counts = counts

    def effects(self, label: int) -> Array:
        """By cell, the influence of a unit of weight."""
        effects = self.statistic.effects(self.confusion, label)
        scale = np.sqrt(self._correction(self.design.rows_per_group[:, None]))
        return np.asarray(effects * (scale[self.confusion.cells.group] if scale.ndim else scale))

    def values(self, label: int) -> Array:
        if not self.design.dependence.rows_are_units:
            return self.confusion.cells.unit_effects(self.effects(label))[:, 0]
        return self.design.units.totals(take(self.effects(label).ravel(), self.counts.cell_of_item))

    def minus(self, baseline: Influence) -> Influence:
        if isinstance(baseline, CountsInfluence) and self.design.dependence.rows_are_units:
            return _CellDifference(self, baseline)
        return super().minus(baseline)


class _CellDifference(Difference):
    """Rows that share a cell in both models share an effect on the difference too."""

    def __init__(self, model: CountsInfluence, baseline: CountsInfluence) -> None:
        super().__init__(model, baseline)
        self._model, self._baseline = model, baseline

    def _squares_of(self, label: int) -> Squares:
        cell, baseline_cell, powers = self._model.counts.crossed_with(self._baseline.counts)
        gaps = self._model.effects(label)[cell, 0] - self._baseline.effects(label)[baseline_cell, 0]
        _, square_copies, cube_copies = np.broadcast_to(powers, (len(cell), 3)).T
        group = self._model.confusion.cells.group[cell]
        squares = np.bincount(group, square_copies * gaps**2)
        cubes = np.bincount(group, cube_copies * gaps**2 * gaps)
        return Squares.of_powers(*map(by_group, (squares, cubes, self.design.rows_per_group)))
