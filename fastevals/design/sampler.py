"""Drawing batches of replicates of a design's units."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import singledispatch
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Likeness, Notes
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.dependence import ONLY_POISSON, Dependence, PooledRows
from fastevals.design.design import Design
from fastevals.design.influence import Influence
from fastevals.design.units import Units
from fastevals.kernels.coding.codes import compact, group_rows, joined
from fastevals.kernels.resampling.draws import (
    MOST_KEYED_COUNT,
    NO_COUNTS,
    NO_IDS,
    Draws,
    keys_by_size,
    poisson_draws,
    replicate_keys,
    stretches_of,
)
from fastevals.kernels.resampling.sized_draws import draw_counted, draw_sizes, draw_subsets
from fastevals.runtime.blocks import offsets_of
from fastevals.runtime.intrinsics import WIDTH
from fastevals.runtime.memory import aligned

# Poisson weights vary a resample's size by 1/√n, which no longer matters past this many units.
_MANY_UNITS = 5000
_MOST_TABLE_UNITS = 2_000_000
# They add about 1/n to a variance. That is worth it far sooner where the rows of all groups make a
# table that is slow to draw.
_MANY_ROWS_OF_A_GROUP, _MANY_ROWS_IN_ALL = 200, 100_000
# A generator draws about so many counts: enough to hide Python, and few beside a batch's.
_COUNTS_OF_A_GENERATOR = 1 << 16


# Past these an allowance would move an end by under 2%, and the textbook interval is kept.
_MANY_DEGREES, _LEAST_INFLATION = 100, 1.005
_MOST_CHI_SQUARES = 4096


class Widening(NamedTuple):
    """Each broadcasts to groups by labels by 1.

    `error_factor` is what the replicates' standard deviation lacks, where the draws misstate it.
    Intervals and tests also take `inflation`, and the tails of a t on `degrees`. `likeness` and
    `doubts` are as in `Spread`.
    """

    error_factor: Array
    inflation: Array
    degrees: Array
    likeness: Array = np.array(Likeness.NONE)
    doubts: Notes = MappingProxyType({})

    @classmethod
    def of(cls, inflation: Array, degrees: Array) -> "Widening":
        inflation = np.where((inflation > _LEAST_INFLATION) & (inflation < np.inf), inflation, 1.0)
        degrees = np.where(degrees < _MANY_DEGREES, np.fmax(np.rint(degrees), 1), np.inf)
        return cls(np.array(1.0), inflation, degrees)

    def applied(self, value: Array, replicates: Array) -> Array:
        """Replicates to take quantiles of. They are groups by labels by replicates."""
        stretch = self.error_factor * self.inflation * self._to_t(replicates.shape[-1])
        if (stretch == 1).all():
            return replicates
        return np.where(stretch == 1, replicates, value + stretch * (replicates - value))

    def _to_t(self, replicates: int) -> Array:
        """√(ν / χ²) turns a normal into a t. Replicates come in no order, so χ² need not."""
        if np.isinf(self.degrees).all():
            return np.array(1.0)
        from scipy.special import chdtri

        distinct, places = np.unique(self.degrees[..., 0], return_inverse=True)
        steps, degrees = min(replicates, _MOST_CHI_SQUARES), distinct[:, None]
        to_t = np.sqrt(degrees / chdtri(degrees, (np.arange(steps) + 0.5) / steps))
        to_t = np.where(np.isinf(degrees), 1, to_t)[:, np.arange(replicates) * steps // replicates]
        return np.asarray(to_t[places.reshape(self.degrees.shape[:-1])])


class Urns(NamedTuple):
    """What draws of a fixed size are made from. Balls lie urn after urn, at `offsets`.

    `ball_of_unit` is empty where the urns are the groups, and `counts` are the balls' copies.
    """

    offsets: Array
    ball_of_unit: Array
    counts: Array | None

    @classmethod
    def of_units(cls, urn_of_unit: Array, counts: Array | None) -> "Urns":
        """A ball for each unit."""
        order, offsets = group_rows(urn_of_unit, int(urn_of_unit.max()) + 1)
        ball_of_unit = np.empty(len(order), np.uint32)
        ball_of_unit[order] = np.arange(len(order))
        return cls(offsets, ball_of_unit, None if counts is None else counts[order])

    @classmethod
    def of_clusters(cls, urn_of_unit: Array, cluster_of_unit: Array) -> "Urns":
        """A ball for each cluster, which stands for its units in all the groups."""
        ball_of_unit = combinations_of(urn_of_unit, cluster_of_unit)
        urn_of_ball = np.empty(ball_of_unit.max() + 1, np.int64)
        urn_of_ball[ball_of_unit] = urn_of_unit
        return cls(urn_of_ball.searchsorted(range(urn_of_ball[-1] + 2)), ball_of_unit, None)

    @property
    def sizes(self) -> Array:
        if self.counts is None:
            return np.diff(self.offsets)
        return np.add.reduceat(self.counts, self.offsets[:-1]).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Sampler:
    """Resamples of `design`'s units, each stratum on its own. `strata` has a code for each row.

    A cluster gets one weight in all of its groups, which keeps their estimates correlated. With
    `sizes`, groups by replicates, each group instead draws that number of its units, and the draws
    of one size do not depend on the other sizes. The `small_groups` keep their size although the
    others take `poisson` weights.
    """

    design: Design
    replicates: int
    seed: int
    poisson: bool = False
    strata: Array | None = None
    sizes: Array | None = None
    replace: bool = True
    small_groups: Array | None = None
    _scratch: threading.local = field(default_factory=threading.local, init=False)

    @property
    def poisson_groups(self) -> Array:
        """Whether each group takes Poisson weights."""
        small = self.small_groups
        return np.full(self.design.groups, self.poisson) if small is None else ~small

    @lazy
    def _of_small_groups(self) -> "tuple[Sampler, Array] | None":
        """Their sampler, and each unit's id, which is a row of its table or lies past them."""
        if not self.poisson or self.small_groups is None:
            return None
        sizes = np.diff(self.design.offsets)
        is_small = self.small_groups.repeat(sizes)
        design = self.design.take(np.flatnonzero(is_small), offsets_of(sizes[self.small_groups]))
        if design.count is not None and design.count.max() == 1:
            design = replace(design, count=None)
        ids = np.where(is_small, is_small.cumsum() - 1, design.size + np.arange(len(is_small)))
        return Sampler(design, self.replicates, self.seed + 2**64), ids.astype(np.uint32)

    @lazy
    def _all_keys(self) -> Array:
        """With some to spare, for the lanes that fill up the last vector."""
        if self.sizes is None:
            return replicate_keys(self.seed, self.replicates + WIDTH)
        return np.append(keys_by_size(self.seed, self.sizes), replicate_keys(self.seed, WIDTH))

    def keys(self, first: int, lanes: int) -> Array:
        return self._all_keys[first : first + lanes]

    def widening(self, influence: Callable[[], Influence | None]) -> Widening:
        """The closed form's allowances. A stratum of m units shows (m - 1) / m of its variance."""
        design, units = self.design, self.design.units.per_group[:, None, None]
        bessel, lost_degrees = np.sqrt(units / (units - self._strata)), self._strata - 1
        if design.plain:
            return Widening.of(bessel, units - self._strata)
        if (known := influence()) is None:
            leverage = design.leverage
            degrees = design.dependence.effective_degrees(units, leverage)
            return Widening.of(bessel * leverage.inflation, degrees - lost_degrees)
        spread = known.spread()
        widening = Widening.of(bessel * spread.leverage.inflation, spread.degrees - lost_degrees)
        return widening._replace(likeness=spread.likeness, doubts=spread.doubts)

    def widened(self, value: Array, replicates: Array) -> Array:
        """Replicates to take quantiles of, for a statistic without influence values."""
        return self.widening(lambda: None).applied(value, replicates)

    @lazy
    def _strata(self) -> Array:
        """How many each group has, as groups by 1 by 1."""
        if self.stratum_of_unit is None:
            return np.array(1)
        units = self.design.units
        stratum = combinations_of(units.group, self.stratum_of_unit).astype(np.int64)
        return np.diff(np.maximum.reduceat(stratum, units.offsets[:-1]), prepend=-1)[:, None, None]

    @property
    def _cluster_ids(self) -> Array | None:
        """A row lies in one group, so only units of several rows can recur in another."""
        units = self.design.units
        return None if units.members is None else units.ids

    @lazy
    def stratum_of_unit(self) -> Array | None:
        if self.strata is None:
            return None
        units = self.design.units
        strata = np.empty(len(units), np.int64)
        strata[units.of_row] = self.strata
        if (strata[units.of_row] != self.strata).any():
            raise InputError(
                "A cluster lies in more than one stratum, and whole clusters are resampled. "
                "Use strata that do not vary within a cluster, or none."
            )
        return strata

    @lazy
    def _urns(self) -> Urns:
        units, ids, strata = self.design.units, self._cluster_ids, self.stratum_of_unit
        shared = ids is not None and self.sizes is None and np.bincount(ids).max() > 1
        if strata is None and not shared:
            return Urns(units.offsets, NO_IDS, units.count)
        urn_of_unit = _linked_groups(units)[units.group] if shared else units.group
        if strata is not None:
            urn_of_unit = combinations_of(urn_of_unit, strata)
        if ids is not None and shared:
            return Urns.of_clusters(urn_of_unit, ids)
        return Urns.of_units(urn_of_unit, units.count)

    @lazy
    def _keyed_counts(self) -> Array:
        """The units' counts as bytes, if keyed weights can draw them."""
        counts = self.design.units.count
        if not self.poisson or counts is None or counts.max() > MOST_KEYED_COUNT:
            return NO_COUNTS
        return counts.astype(np.uint8)

    @property
    def bytes_per_lane(self) -> int:
        if self.design.units.count is not None and not len(self._keyed_counts):
            return 48 * len(self.design.units)
        if self.poisson:
            return self._of_small_groups[0].bytes_per_lane if self._of_small_groups else 0
        return self._table_rows + 12 * len(self._urns.offsets)

    @property
    def _table_rows(self) -> int:
        """Draws without replacement are bits, eight to a row."""
        balls = int(self._urns.offsets[-1])
        return balls if self.replace else -(-balls // 8)

    def _table(self, lanes: int) -> Array:
        """This thread's table, reused: fresh pages cost as much to clear as to fill."""
        size = self._table_rows * lanes
        if len(getattr(self._scratch, "table", ())) < size:
            self._scratch.table = aligned((size,), np.uint8)
        return np.asarray(self._scratch.table[:size].reshape(-1, lanes))

    def draws(self, first: int, lanes: int) -> Draws:
        """Replicates from `first` on. Valid until this thread asks again."""
        keys, counts = self.keys(first, lanes), self.design.units.count
        if not self.poisson:
            return self._draws_of_fixed_size(keys, first, lanes)
        ids = NO_IDS if self._cluster_ids is None else self._cluster_ids
        draws = poisson_draws(keys, ids, self._keyed_counts)
        if self._of_small_groups:
            of_small, ids = self._of_small_groups
            draws = draws._replace(ids=ids, table=of_small.draws(first, lanes).table)
        if counts is None or len(self._keyed_counts):
            return draws
        drawn = np.random.default_rng(keys[:2]).poisson(counts[:, None], (len(counts), lanes))
        drawn[np.flatnonzero(ids < len(draws.table))] = draws.table
        return Draws(keys, NO_IDS, drawn.astype(float))

    def _draws_of_fixed_size(self, keys: Array, first: int, lanes: int) -> Draws:
        (offsets, ball_of_unit, counts), sizes = self._urns, self._sizes_in(first, first + lanes)
        if counts is None:
            draw = draw_sizes if self.replace else draw_subsets
            table = draw(keys, offsets, sizes, self._table(lanes))
        else:
            table = self._counted(counts, first, first + lanes)
        group_sizes = None if len(ball_of_unit) else sizes.astype(float)
        return Draws(keys, ball_of_unit, table, group_sizes, counts is None and not self.replace)

    def _sizes_in(self, first: int, stop: int) -> Array:
        """Urns by lanes."""
        if self.sizes is None:
            return np.repeat(self._urns.sizes[:, None], stop - first, axis=1)
        return self.sizes.take(np.arange(first, stop), axis=1, mode="clip")

    def _counted(self, counts: Array, first: int, stop: int) -> Array:
        """A generator's lanes depend on each other, so `sizes` have theirs cut by their keys.

        A stretch that straddles two batches is drawn whole for both.
        """
        cuts = np.array([first, stop])
        if self.sizes is not None:
            cuts = stretches_of(self._all_keys, max(_COUNTS_OF_A_GENERATOR // len(counts), 1))
            cuts = cuts[cuts.searchsorted(first, "right") - 1 : cuts.searchsorted(stop) + 1]
        low, high = cuts[0], cuts[-1]
        keys, sizes = self._all_keys[low:high], self._sizes_in(low, high)
        table = draw_counted(keys, cuts - low, counts, self._urns.offsets, sizes, self.replace)
        return np.ascontiguousarray(table[:, first - low : stop - low])


class _UnevenSampler(Sampler):
    """Draws of sums of unequal weights, with the mean, variance and skew of draws of the rows."""

    @lazy
    def _quadrature(self) -> tuple[Array, Array]:
        """Gauss's two weights with the rows' first three moments, and how many rows have each.

        Both are rows by 2, and the weights are relative to the mean.
        """
        assert self.design.unevenness is not None
        assert self.design.count is not None
        square, cube = self.design.unevenness.T
        varies = square - 1 > 1e-12 * square
        deviation = np.sqrt(np.where(varies, square - 1, 0))
        skew = np.nan_to_num((cube - 3 * square + 2) / deviation**3) * varies
        high = np.exp(np.arcsinh(skew / 2))
        share = np.where(varies, 1 / (1 + high * high), 1)
        weights = np.column_stack([1 + deviation * high, np.maximum(1 - deviation / high, 0)])
        return weights, self.design.count[:, None] * np.column_stack([share, 1 - share])

    def draws(self, first: int, lanes: int) -> Draws:
        keys, (weights, rows) = self.keys(first, lanes), self._quadrature
        drawn = np.random.default_rng(keys[:2]).poisson(rows[..., None], (*rows.shape, lanes))
        return Draws(keys, NO_IDS, (weights[..., None] * drawn).sum(axis=1))


@singledispatch
def sampler_for(
    dependence: Dependence, design: Design, replicates: int, seed: int, scheme: str,
    strata: Array | None,
) -> Sampler:  # fmt: skip
    """The bootstrap's draws, with `scheme` as in `Bootstrap`. A dependence may register its own."""
    if isinstance(dependence, PooledRows):
        if scheme == "multinomial":
            raise InputError(ONLY_POISSON)
        kind = Sampler if design.unevenness is None else _UnevenSampler
        return kind(design, replicates, seed, poisson=True)
    if scheme != "auto" or strata is not None:
        return Sampler(design, replicates, seed, scheme == "poisson", strata)
    units = design.units
    small = units.per_group < _MANY_ROWS_OF_A_GROUP
    by_group = dependence.rows_are_units and len(units) >= _MANY_ROWS_IN_ALL
    if by_group and units.per_group[small].sum() <= _MOST_TABLE_UNITS:
        mixed = small if small.any() else None
        return Sampler(design, replicates, seed, not small.all(), small_groups=mixed)
    many = units.per_group.min() >= _MANY_UNITS or len(units) > _MOST_TABLE_UNITS
    return Sampler(design, replicates, seed, bool(many))


def combinations_of(outer: Array, inner: Array) -> Array:
    """The pairs of codes that occur, numbered in order."""
    return compact(*joined((outer, int(outer.max()) + 1), (inner, int(inner.max()) + 1)))[1]


def _linked_groups(units: Units) -> Array:
    """A code for each group, the same for all that a chain of shared clusters links."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    assert units.ids is not None
    groups, one_group_of_cluster = len(units.per_group), np.zeros(units.ids.max() + 1, np.int64)
    one_group_of_cluster[units.ids] = units.group
    ends = units.group, one_group_of_cluster[units.ids]
    links = coo_array((np.ones(len(units)), ends), shape=(groups, groups))
    return np.asarray(connected_components(links, directed=False)[1])
