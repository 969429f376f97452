"""Rows that vary together if they share their value in either of two columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Likeness, Notes, Remark, Unit
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.clusters import LEAST_CHECKED_CLUSTERS, MOST_CHECKED_CLASSES, Clusters
from fastevals.design.dependence import Spread, bessel
from fastevals.design.design import Design
from fastevals.design.influence import Influence, by_group
from fastevals.design.leverage import Leverage
from fastevals.design.sampler import Sampler, Widening, combinations_of, sampler_for
from fastevals.design.units import Units
from fastevals.kernels.resampling.draws import NO_IDS, Draws, weights_of
from fastevals.runtime.memory import aligned

_BY_CHANCE = 0.05


@dataclass(eq=False)
class CrossedUnits(Units):
    """A unit is a cell: the rows of a group that share both values.

    Each of the two `margins` has the cells for its rows, clustered by one column. Where cells are
    not independent, `per_group` is the number of clusters in the margin that has fewer.
    """

    margins: tuple[Design, ...] = ()


def _with_margins(cells: Units, design: Design, values_of_pair: Array) -> CrossedUnits:
    weight = np.bincount(cells.of_row, design.mass).astype(float)
    margins = tuple(
        Design(cells.offsets, weight, dependence=Clusters(values[cells.ids]))
        for values in values_of_pair
    )
    return CrossedUnits(
        cells.offsets, cells.per_group, cells.row_weight, None, cells.members, cells.ids, margins
    )


def margins_of(design: Design) -> tuple[Design, ...]:
    assert isinstance(design.units, CrossedUnits)
    return design.units.margins


def three_ways(by_cell: Influence) -> list[Influence]:
    """The influence by each column's clusters, and then by cell."""
    return [*map(by_cell.totalled_by, margins_of(by_cell.design)), by_cell]


def two_way(first: Array, second: Array, cells: Array) -> Array:
    """Cameron, Gelbach and Miller's (2011) variance, but no less than either column gives alone."""
    return np.asarray(np.maximum(first + second - cells, np.maximum(first, second)))


def cell_correction(design: Design) -> Array:
    return by_group(bessel(np.diff(design.units.offsets)))


@dataclass(frozen=True, eq=False)
class CrossedClusters(Clusters):
    """`codes` has each row's pair of values, and `values_of_pair` is the two columns by pairs."""

    values_of_pair: Array

    unit = Unit.CROSSED_CLUSTER
    from_squares = False

    @classmethod
    def of(cls, first: Array, second: Array) -> Self:
        """From each row's code in the two columns."""
        pairs = combinations_of(first, second)
        values_of_pair = np.empty((2, int(pairs.max()) + 1), np.uint32)
        values_of_pair[:, pairs] = first, second
        return cls(pairs, values_of_pair)

    @property
    def crossed(self) -> tuple[int, ...]:
        return tuple(int(values.max()) + 1 for values in self.values_of_pair)

    def require_one_size(self, verb: str) -> None:
        raise InputError(
            f"{verb} varies one number of clusters, and fe.Crossed has two: more values of one "
            "column do not shrink the other's part of the error. Give cluster= the one column "
            "of which you would collect more."
        )

    def units_of(self, design: Design) -> CrossedUnits:
        cells = _with_margins(super().units_of(design), design, self.values_of_pair)
        fewer = np.minimum(*(margin.units.per_group for margin in cells.margins))
        return replace(cells, per_group=fewer)

    def spread(self, influence: Influence) -> Spread:
        return _two_way_spread(influence)[0]


@sampler_for.register
def _sampler(
    _: CrossedClusters,
    design: Design,
    replicates: int,
    seed: int,
    scheme: str,
    strata: Array | None,
) -> Sampler:
    if strata is not None:
        raise InputError(
            "fe.Crossed resamples the values of two columns, so no draw can keep the sizes of "
            "strata. Leave strata out."
        )
    return _ProductSampler(design, replicates, seed, poisson=scheme == "poisson")


def _two_way_spread(influence: Influence) -> tuple[Spread, list[Spread]]:
    """With the two margins'. Each allows for its own leverage, and the fewer degrees count."""
    design, cells = influence.design, influence.squares()
    first, second = margins = [way.spread() for way in three_ways(influence)[:2]]
    of_cells = cells.total * cell_correction(design)
    variance = two_way(first.variance, second.variance, of_cells)
    inflated = [margin.variance * margin.leverage.inflation**2 for margin in margins]
    inflation = np.sqrt(two_way(inflated[0], inflated[1], of_cells) / variance)

    units = np.minimum(first.units, second.units)
    share = np.minimum(first.effective_units, second.effective_units) / units
    leverage = Leverage(share, np.where(np.isfinite(inflation), inflation, 1.0))
    degrees = np.minimum(first.degrees, second.degrees)
    skew = None
    if cells.skew is not None:  # as in the variance, both margins count what lies in a cell
        of_margins = sum(_third_moment(margin.skew, margin.variance) for margin in margins)
        skew = (of_margins - _third_moment(cells.skew, of_cells)) / variance**1.5
    return Spread(variance, skew, units, degrees, degrees, leverage), margins


def _third_moment(skew: Array | None, variance: Array) -> Array:
    assert skew is not None
    return np.where(variance > 0, skew * variance**1.5, 0)


class _ProductSampler(Sampler):
    """A cell's weight is the product of those drawn for its two values (Owen and Eckles, 2012)."""

    @lazy
    def _margins(self) -> list[Sampler]:
        # With one seed, the two columns' values of equal code would get equal weights.
        seeds = np.random.SeedSequence(self.seed).generate_state(2).tolist()
        return [
            Sampler(margin, self.replicates, seed, self.poisson)
            for margin, seed in zip(margins_of(self.design), seeds, strict=True)
        ]

    @property
    def bytes_per_lane(self) -> int:
        factors_and_product = 3 * len(self.design.units)
        return factors_and_product + sum(margin.bytes_per_lane for margin in self._margins)

    def widening(self, influence: Callable[[], Influence | None]) -> Widening:
        """A product of weights adds the cells' variance to the margins', and should subtract it."""
        if (by_cell := influence()) is None:
            return Widening.of(np.array(1.0), self.design.units.per_group[:, None, None] - 1)
        of_draws, spread = sum(way.squares().total for way in three_ways(by_cell)), by_cell.spread()
        factor = np.sqrt(spread.variance / of_draws)
        widening = Widening.of(spread.leverage.inflation, spread.degrees)
        return widening._replace(error_factor=np.where(factor > 0, factor, 1.0))

    def draws(self, first: int, lanes: int) -> Draws:
        by_first, by_second = (
            weights_of(margin.draws(first, lanes), margin.design.units.of_row)
            for margin in self._margins
        )
        table = np.multiply(by_first, by_second, out=aligned(by_first.shape, np.uint8))
        return Draws(self.keys(first, lanes), NO_IDS, table)


class UnnestedClusters(Clusters):
    """Combinations of columns of which none lies within the others, and so may be crossed."""

    def doubts(self, units: Array) -> Notes:
        return {**super().doubts(units), Remark.MAY_BE_CROSSED: True}


@dataclass(frozen=True, eq=False)
class PairedClusters(Clusters):
    """Pairs of values. They count as independent, except where sharing one proves to matter."""

    values_of_pair: Array

    def copied(self, copy: Array) -> Clusters:
        return Clusters(self.codes).copied(copy)

    def units_of(self, design: Design) -> CrossedUnits:
        return _with_margins(super().units_of(design), design, self.values_of_pair)

    def spread(self, influence: Influence) -> Spread:
        from scipy.special import chdtri

        plain = super().spread(influence)
        if influence.passes_for_table > MOST_CHECKED_CLASSES or influence.kept_values(0) is None:
            return plain
        crossed, margins = _two_way_spread(influence)
        first_matters, second_matters = (
            margin.variance / plain.variance > chdtri(margin.degrees, _BY_CHANCE) / margin.degrees
            for margin in margins
        )
        is_checked = crossed.units >= LEAST_CHECKED_CLUSTERS
        alike = is_checked & (first_matters | second_matters)
        widened = plain.allowing_for(crossed, alike, Likeness.EITHER_COLUMN)
        return widened._replace(doubts={Remark.MAY_BE_CROSSED: ~is_checked})
