"""Summaries of one statistic, which can be worked out again under any weights of the rows."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.dependence import bessel
from fastevals.design.design import Design
from fastevals.design.influence import Influence, KnownInfluence
from fastevals.kernels.resampling.draws import Draws, weights_of
from fastevals.runtime.blocks import segment_of_each
from fastevals.summaries.base import Items, Replicates, Resampler, RowInfluence, Summary

Effects = Callable[[Array, Array, Array], Array]
"""That of a unit of weight in each item, given its group and its two inputs. It must pickle."""


@dataclass(frozen=True)
class _RowEffects(RowInfluence):
    effects: Effects
    factors: Array  # by group

    def of(self, items: Items, groups: Array) -> Iterator[Array]:
        group = groups[segment_of_each(items.design.offsets)]
        effects = self.effects(group, *items.inputs.columns)
        yield effects * self.factors[group] * items.design.mean_weight(1)


def mass_of(design: Design) -> Array:
    """Rows by 1."""
    return np.ones((design.size, 1)) if design.mass is None else design.mass[:, None]


class Reweighted(Summary[Any]):
    @abstractmethod
    def value_under(self, weights: Array, draws: Draws | None = None) -> Array:
        """From rows by replicates, groups by replicates. Any `draws` are behind the weights."""

    @property
    @abstractmethod
    def _effects(self) -> Effects: ...

    def _item_influence(self, bias: Callable[[], Array | None] = lambda: None) -> Influence:
        effects = self._effects(self._group, *self.inputs.columns)
        return KnownInfluence.of_rows(effects, self.design, bias)

    def row_influence(self, statistic: Any, as_units: bool) -> RowInfluence:
        rows = self.design.rows_per_group
        return _RowEffects(self._effects, np.sqrt(bessel(rows)) if as_units else np.ones(len(rows)))

    @lazy
    def _group(self) -> Array:
        return segment_of_each(self.design.offsets)

    @lazy
    def _mass(self) -> Array:
        return mass_of(self.design)

    def _totals(self, by_row: Array) -> Array:
        return np.asarray(np.add.reduceat(by_row, self.design.offsets[:-1]))

    @lazy
    def _value(self) -> Array:
        return self.value_under(self._mass)

    def value(self, statistic: Any) -> Array:
        return self._value[:, None]

    def resampler(
        self, statistics: Sequence[Any], with_influence: bool
    ) -> Resampler[Replicates[Any]]:
        units = self.design.units

        def resample(draws: Draws) -> Replicates[Any]:
            drawn = weights_of(draws, units.of_row).astype(float)
            weights = drawn if units.row_weight is None else drawn * units.row_weight[:, None]
            values = self.value_under(weights, draws)[:, None]
            return Replicates(lambda _: values)

        return Resampler(resample, 8 * self.design.size, 32 * self.design.size)
