"""Spearman's correlation, which needs the rows themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.inputs import NUMBERS, Reads
from fastevals.design.influence import Influence, KnownInfluence, by_group
from fastevals.kernels.ranking.ordering import Ordering, order_descending
from fastevals.kernels.ranking.ranks import centred_ranks, rank_correlations
from fastevals.kernels.resampling.draws import Draws, weights_of
from fastevals.runtime.blocks import LEAST_TASK_ROWS
from fastevals.runtime.pool import run
from fastevals.summaries.base import Items, Replicates, Resampler, Statistic, Summary


@dataclass(frozen=True, eq=False, kw_only=True)
class RankCorrelation(Statistic):
    reads: Reads = NUMBERS

    def summarise(self, items: Items, statistics: Sequence[Self]) -> "Ranks":
        return Ranks(items)


class _Ranked(NamedTuple):
    ordering: Ordering
    ranks: Array

    @property
    def varies(self) -> Array:
        """By group."""
        rows, offsets = self.ordering.rows, self.ordering.offsets
        return np.asarray(self.ranks[rows[offsets[:-1]]] != self.ranks[rows[offsets[1:] - 1]])


class Ranks(Summary[RankCorrelation]):
    """The centred mid-ranks x of the targets and y of the predictions."""

    def __init__(self, items: Items) -> None:
        super().__init__(items)
        self.inputs.verify()
        long = self.design.size > LEAST_TASK_ROWS
        self._x, self._y = run(self._ranked, self.inputs.columns, in_parallel=long)

    def _ranked(self, column: Array) -> _Ranked:
        ordering = order_descending(column, self.design.offsets)
        return _Ranked(ordering, centred_ranks(ordering, self.design.mass))

    def _weighted(self, values: Array) -> Array:
        return values if self.design.mass is None else values * self.design.mass

    def _at_each_row(self, values: Array) -> Array:
        return np.repeat(values, np.diff(self.design.offsets))

    @lazy
    def _products(self) -> tuple[Array, Array, Array]:
        (_, x), (_, y), total = self._x, self._y, self.design.group_totals
        xx, yy, xy = (total(self._weighted(u * v)) for u, v in ((x, x), (y, y), (x, y)))
        return xx, yy, np.where(self._x.varies & self._y.varies, xy, np.nan)

    def value(self, statistic: RankCorrelation) -> Array:
        xx, yy, xy = self._products
        return by_group(xy / np.sqrt(xx * yy))

    def influence(self, statistic: RankCorrelation) -> Influence:
        """A row adds its own product of ranks, and shifts the ranks of all the others."""
        (by_x, x), (by_y, y), (xx, yy, xy) = self._x, self._y, self._products

        def shifts(ordering: Ordering, ranks: Array) -> Array:
            return centred_ranks(ordering, self._weighted(ranks))

        on_xy = x * y - shifts(by_x, y) - shifts(by_y, x)
        on_xx, on_yy = x * x - 2 * shifts(by_x, x), y * y - 2 * shifts(by_y, y)
        at, design = self._at_each_row, self.design
        effects = on_xy - at(xy / xx / 2) * on_xx - at(xy / yy / 2) * on_yy
        return KnownInfluence.of_rows(effects / at(np.sqrt(xx * yy)), design)

    def resampler(
        self, statistics: Sequence[RankCorrelation], with_influence: bool
    ) -> Resampler[Replicates[RankCorrelation]]:
        units, size = self.design.units, self.design.size

        def resample(draws: Draws) -> Replicates[RankCorrelation]:
            drawn = weights_of(draws, units.of_row)
            values = rank_correlations(self._x.ordering, self._y.ordering, units.row_weight, drawn)
            return Replicates(lambda _: values[:, None])

        # Lanes are read one at a time, so few of them keep the rows in cache.
        return Resampler(resample, 64 * size, 16 * size)
