"""How far distributions lie from their reference. These are effect sizes, not tests."""

from typing import Literal, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.codes import compact

_DECILES = 10
# Each decile has a bin for ordinary values and one for a heavy tie. The last lies past them all.
_PSI_BINS = 2 * _DECILES + 1
# By chance alone, a bin adds about 1 / rows to PSI. With this many rows each, all add under 0.05.
_LEAST_ROWS_EXPECTED = 20
_LEAST_POOLS = 4
# Keeps a share that rounding left just under an edge in the bin above it.
_NUDGE = 1e-7


class Sample(NamedTuple):
    """Each entry's group, value and weight."""

    groups: Array
    values: Array
    mass: Array

    def at(self, entries: Array) -> "Sample":
        return Sample._make(column[entries] for column in self)


def stability_index(actual: Array, expected: Array, rows: Array, reference_rows: Array) -> Array:
    """PSI of shares, as groups by classes. Rare classes are pooled with those about as rare."""
    order = np.argsort(-expected, axis=1, kind="stable")
    actual, expected = (np.take_along_axis(side, order, axis=1) for side in (actual, expected))
    return _index_of_shares(actual, expected, rows, reference_rows)


def _index_of_shares(actual: Array, expected: Array, rows: Array, reference_rows: Array) -> Array:
    """Shares are groups by bins. An empty bin gets half a row, or the other's share if less."""
    least = np.minimum(_LEAST_ROWS_EXPECTED / np.minimum(rows, reference_rows), 1 / _LEAST_POOLS)
    actual, expected = (_pooled(side, expected, least[:, None]) for side in (actual, expected))
    filled = np.where(actual > 0, actual, np.minimum(0.5 / rows[:, None], expected))
    expected = np.where(expected > 0, expected, np.minimum(0.5 / reference_rows[:, None], actual))
    terms = np.where(filled > 0, (filled - expected) * np.log(filled / expected), 0)
    return np.asarray(terms.sum(axis=1))


def _pooled(shares: Array, expected: Array, least: Array) -> Array:
    """Bins that expect less than the share `least` are joined in order, to have about that."""
    groups, bins = expected.shape
    small = expected < least * (1 - _NUDGE)
    small_before = np.cumsum(expected * small, axis=1) - expected * small
    pool = np.where(small, bins + (small_before / least + _NUDGE).astype(np.int64), np.arange(bins))
    cells = (np.arange(groups)[:, None] * 2 * bins + pool).ravel()
    return np.bincount(cells, shares.ravel(), groups * 2 * bins).reshape(groups, -1)


class _Steps:
    """The steps of the groups' distribution functions in one range of values, end to end.

    Values are ranks below `size`. Each group has a `total` mass, and an `earlier` share of it lies
    below the range.
    """

    def __init__(self, sample: Sample, ranks: Array, size: int, total: Array, earlier: Array):
        self._size, groups = size, len(total)
        self._keys = step_of_row = np.empty(0, np.int64)
        if len(ranks):
            self._keys, step_of_row = compact(sample.groups * np.int64(size) + ranks, groups * size)
        self.group, self.rank = np.divmod(self._keys, size)
        self.shares = np.bincount(step_of_row, sample.mass) / total[self.group]
        # One running sum serves all groups, each from its own origin.
        self._running = np.append(0, np.cumsum(self.shares))
        self._origin = self._running[self.group.searchsorted(np.arange(groups))] - earlier
        origin = self._origin[self.group]
        self.below, self.through = self._running[:-1] - origin, self._running[1:] - origin

    def share(self, group: Array, rank: Array, side: Literal["left", "right"]) -> Array:
        """The share of `group` below `rank` ("left"), or at or below it ("right")."""
        steps = self._keys.searchsorted(group * self._size + rank, side)
        return np.asarray(self._running[steps] - self._origin[group])

    def add_to(self, bins: Array, bin_of_step: Array) -> None:
        """`bins` is groups by bins."""
        cells = self.group * _PSI_BINS + bin_of_step
        bins += np.bincount(cells, self.shares, bins.size).reshape(bins.shape)


def _bin(below: Array, through: Array) -> Array:
    """A value's bin, from the shares of the reference below it and up to it."""
    decile = np.asarray(below * _DECILES + _NUDGE, np.int64).clip(0, _DECILES)
    is_heavy_tie = (through - below) * _DECILES + _NUDGE >= 1
    return np.asarray(np.minimum(2 * decile + is_heavy_tie, _PSI_BINS - 1))


class NumericShift:
    """PSI over the reference's deciles, and the Kolmogorov-Smirnov `distance`, by period.

    It is told each group's whole mass, and then takes one range of values after another, upwards.
    """

    def __init__(self, mass: Array, reference_mass: Array, reference_of: Array) -> None:
        self._mass, self._reference_mass, self._reference_of = mass, reference_mass, reference_of
        # Shares so far, as groups by bins.
        self._actual = np.zeros((len(mass), _PSI_BINS))
        self._expected = np.zeros((len(reference_mass), _PSI_BINS))
        self.distance = np.zeros(len(mass))

    def add(self, periods: Sample, reference: Sample) -> None:
        pooled = np.concatenate([periods.values, reference.values])
        order = np.argsort(pooled, kind="stable")  # which merges the two sides, if each ascends
        ascending, ranks = pooled[order], np.empty(len(pooled), np.int64)
        ranks[order] = np.append(0, ascending[1:] > ascending[:-1]).cumsum()
        (ranks, reference_ranks), size = np.split(ranks, [len(periods.values)]), len(pooled)
        actual = _Steps(periods, ranks, size, self._mass, self._actual.sum(axis=1))
        earlier = self._expected.sum(axis=1)
        expected = _Steps(reference, reference_ranks, size, self._reference_mass, earlier)

        # The widest gap lies just before or just after one of the period's steps.
        reference_group = self._reference_of[actual.group]
        below = expected.share(reference_group, actual.rank, "left")
        through = expected.share(reference_group, actual.rank, "right")
        gaps = np.maximum(np.abs(actual.below - below), np.abs(actual.through - through))
        np.maximum.at(self.distance, actual.group, gaps)
        actual.add_to(self._actual, _bin(below, through))
        expected.add_to(self._expected, _bin(expected.below, expected.through))

    def stability_index(self, rows: Array, reference_rows: Array) -> Array:
        # Values past the reference's last one join its last bin, unless that is a heavy tie's.
        actual, expected = self._actual.copy(), self._expected[self._reference_of]
        last = ((expected > 0) * np.arange(_PSI_BINS)).max(axis=1)
        joins = np.flatnonzero(last % 2 == 0)
        past, actual[joins, -1] = actual[joins, -1], 0
        actual[joins, last[joins]] += past
        return _index_of_shares(actual, expected, rows, reference_rows[self._reference_of])
