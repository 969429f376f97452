"""Clusters that lie in order, such as days, where each resembles those near it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Likeness, Remark, Unit
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.clusters import LEAST_CHECKED_CLUSTERS, MOST_CHECKED_CLASSES, Clusters
from fastevals.design.dependence import Spread
from fastevals.design.design import Design
from fastevals.design.influence import Influence
from fastevals.design.leverage import Leverage
from fastevals.design.sampler import Sampler, Urns, Widening, sampler_for
from fastevals.design.units import Units

_NORMAL_90TH_PERCENTILE = 1.282
_FEW_INDEPENDENT_DATES = 20  # by simulation
_BISECTIONS = 60


class DatedClusters(Clusters):
    """Dates or times. They count as independent, except where neighbours prove to be alike."""

    in_order = True

    def copied(self, copy: Array) -> Clusters:
        """Copies of a date would pass for its neighbours."""
        return Clusters(self.codes).copied(copy)

    def spread(self, influence: Influence) -> Spread:
        plain = super().spread(influence)
        totals = influence.table() if influence.passes_for_table <= MOST_CHECKED_CLASSES else None
        if totals is None:
            return plain
        correlation = lag_one_correlation(totals, influence.design.units)[..., None]
        alike = correlation > _NORMAL_90TH_PERCENTILE / np.sqrt(plain.units)
        alike &= plain.units >= LEAST_CHECKED_CLUSTERS
        if not alike.any():
            return plain
        serial = SerialClusters(self.codes).spread(influence)
        independent_dates = plain.units * (1 - correlation) / (1 + correlation)
        doubts = {Remark.FEW_DATES: alike & (independent_dates < _FEW_INDEPENDENT_DATES)}
        return plain.allowing_for(serial, alike, Likeness.NEAR_DATES)._replace(doubts=doubts)


class SerialClusters(Clusters):
    """`codes` rise with time. A group's units are taken as evenly spaced, whatever their gaps."""

    unit = Unit.SERIAL_CLUSTER
    from_squares = False
    in_order = True

    def degrees(self, units: Array) -> Array:
        return cosines_for(units)

    def effective_degrees(self, units: Array, leverage: Leverage) -> Array:
        """Few cosines and unequal units each make the variance noisy, and the two noises add."""
        effective_units = np.maximum(units * leverage.share, np.minimum(units, 2))
        lost_to_leverage = 1 / (effective_units - 1) - 1 / (units - 1)
        return np.asarray(np.maximum(1 / (1 / self.degrees(units) + lost_to_leverage), 1))

    def spread(self, influence: Influence) -> Spread:
        """The equal-weighted cosine variance of Lazarus, Lewis, Stock and Watson (2018)."""
        totals = influence.table()
        assert totals is not None
        variance = cosine_variance(totals, influence.design.units)
        return super().spread(influence)._replace(variance=variance[..., None])

    def require_scattered_draws(self) -> None:
        raise InputError(
            "subsample draws clusters at random, which parts the neighbours that fe.Serial allows "
            "for, so its spread would be too small. Use fe.sample_size, or a plain cluster."
        )

    def units_allowing_for_t(self, units: Array, normal_quantile: float) -> Array:
        """The degrees of freedom grow slowly with the units, so the answer is searched for."""
        from scipy.special import ndtr, stdtrit

        def needed_with(count: Array) -> Array:
            quantile = stdtrit(self.degrees(count), ndtr(normal_quantile))
            return np.asarray(units * (quantile / normal_quantile) ** 2)

        too_few, enough = np.floor(units), np.ceil(needed_with(units))
        for _ in range(_BISECTIONS):
            middle = np.ceil((too_few + enough) / 2)
            serves = middle >= needed_with(middle)
            too_few, enough = np.where(serves, too_few, middle), np.where(serves, middle, enough)
        return np.asarray(enough)


@sampler_for.register
def _sampler(
    _: SerialClusters, design: Design, replicates: int, seed: int, scheme: str, strata: Array | None
) -> Sampler:
    if scheme == "poisson" or strata is not None:
        raise InputError(
            "With fe.Serial the bootstrap draws a few long blocks of clusters, which suit "
            "neither strata nor Poisson weights. Leave out strata and scheme."
        )
    return BlockSampler(design, replicates, seed)


def lag_one_correlation(totals: Array, units: Units) -> Array:
    """From influence values as labels by units, which sum to 0 in a group, as groups by labels."""
    starts, with_previous = units.offsets[:-1], totals * np.roll(totals, 1, axis=1)
    with_previous[:, starts] = 0
    products, squares = (
        np.add.reduceat(terms, starts, axis=1) for terms in (with_previous, totals**2)
    )
    return np.asarray(products / squares).T


def cosines_for(units: Array) -> Array:
    """⌊0.4 G^⅔⌋, and at least one. The nudge keeps a whole number from being rounded down."""
    return np.asarray(np.maximum(np.floor(0.4 * np.cbrt(np.square(units, dtype=float)) + 1e-9), 1))


def cosine_variance(totals: Array, units: Units) -> Array:
    """From influence values as labels by units, the variance of their sum, as groups by labels."""
    from scipy.fft import dct

    lengths = np.diff(units.offsets)
    variance = np.full((len(lengths), len(totals)), np.nan)
    for length in np.unique(lengths[lengths > 1]):  # groups of one length share a transform
        groups = np.flatnonzero(lengths == length)
        series = totals[:, units.offsets[groups, None] + np.arange(length)]
        slowest = dct(series, norm="ortho")[..., 1 : 1 + int(cosines_for(length))]
        variance[groups] = length * np.square(slowest).mean(axis=-1).T
    return variance


@dataclass(frozen=True, eq=False)
class BlockSampler(Sampler):
    """Each group's units are cut into a few blocks, as equal as can be."""

    @lazy
    def _degrees(self) -> Array:
        """One less than the blocks, which lose the likeness across their edges and so are few."""
        cosines = self.design.dependence.degrees(self.design.units.per_group)
        return np.asarray(np.ceil(2 * cosines / 3)[:, None, None])

    @lazy
    def _urns(self) -> Urns:
        """Groups with as many units, from the same first to the same last, draw together."""
        units = self.design.units
        assert units.ids is not None
        starts, lengths = units.offsets[:-1], np.diff(units.offsets)
        spans = np.column_stack([units.ids[starts], units.ids[starts + lengths - 1], lengths])
        urn_of_group = np.unique(spans, axis=0, return_inverse=True)[1].ravel()
        blocks = self._degrees.ravel().astype(np.int64) + 1
        place = np.arange(len(units)) - starts[units.group]
        block = place * blocks[units.group] // lengths[units.group]
        return Urns.of_clusters(urn_of_group[units.group], block)

    def widening(self, influence: Callable[[], Influence | None]) -> Widening:
        widening = Widening.of(self.design.leverage.inflation, self._degrees)
        return widening._replace(error_factor=np.sqrt(1 + 1 / self._degrees))
