"""Sums over each group's rows and over all the others, for slices and their rests."""

from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.ranking.ordering import Ordering
from fastevals.runtime.jit import Out, helper, kernel

_ROUNDING_OF_PAIRS, _ROUNDING_OF_SPREAD = 1e-13, 1e-10


@kernel
def _add_others(sums: Array, after: Out, others: Out) -> None:
    last = len(sums) - 1
    for group in range(last):
        for j in range(len(after)):
            others[group + 1, j] = others[group, j] + sums[group, j]
    for step in range(last):
        for j in range(len(after)):
            after[j] += sums[last - step, j]
            others[last - step - 1, j] += after[j]


def of_others(sums: Array) -> Array:
    """Along the first axis. From the sums before and after each group, so that nothing cancels."""
    table = np.ascontiguousarray(sums, float).reshape(len(sums), -1)
    others = np.zeros(table.shape)
    _add_others(table, np.zeros(table.shape[1]), others)
    return others.reshape(sums.shape)


class Places(NamedTuple):
    """Each is groups by classes, and is named for the product that it sums over the items.

    An item has the mass m and the sum of squared weights v. Its place p is the mass of the other
    class above it, with ties counting half.
    """

    m: Array
    mp: Array
    rows: Array
    cubes: Array
    v: Array
    vp: Array
    vpp: Array

    @property
    def spread(self) -> Array:
        """Σv (p − mean)², which is 0 where all the scores tie."""
        mean = self.mp / self.m
        spread = np.maximum(self.vpp - mean * (2 * self.vp - mean * self.v), 0)
        return np.asarray(spread * (spread > _ROUNDING_OF_SPREAD * self.vpp).any(1, keepdims=True))


class Walk(NamedTuple):
    """An item's place is p in its own group, q among all, and so q − p in the rest of a group.

    `by_unit` is (m, mp, mq) by units by classes.
    """

    own: Places
    rests: Places
    rests_among_all: Places
    by_unit: Array


# A group's sums for one class, of which the last five are kept only under weights.
_ABOVE, _BY_V, _BY_V_SQUARED, _BY_VQ, _VPP, _VPQ, _VQQ, _ROWS, _CUBES, _V, _VP, _VQ = range(12)
# Those of the items so far, whatever their group.
_ALL_M, _ALL_V, _ALL_VQ = range(3)


@helper
def _place(
    i: Any, weight: float, powers: Array | None, unit: Any, group: Any, by_unit: Array,
    by_group: Array, so_far: Array,
) -> None:  # fmt: skip
    one = np.uint64(1)
    side, p = group & one, by_group[group ^ one, _ABOVE]
    q, v = so_far[side ^ one, _ALL_M], weight if powers is None else powers[1, i]
    by_unit[unit, 0] += weight
    by_unit[unit, 1] += weight * p
    by_unit[unit, 2] += weight * q
    by_group[group, _VPP] += v * p * p
    by_group[group, _VPQ] += v * p * q
    by_group[group, _VQQ] += v * q * q
    so_far[side, _ALL_V] += v
    so_far[side, _ALL_VQ] += v * q
    if powers is not None:
        by_group[group, _ROWS] += powers[0, i]
        by_group[group, _CUBES] += powers[2, i]
        by_group[group, _V] += v
        by_group[group, _VP] += v * p
        by_group[group, _VQ] += v * q


@helper
def _pass(weight: float, group: Any, by_group: Array, so_far: Array) -> None:
    """It raises the place of all items but the earlier ones, whose part is kept to be taken off."""
    side, above = group & np.uint64(1), by_group[group, _ABOVE]
    v, vq = so_far[side ^ np.uint64(1), _ALL_V], so_far[side ^ np.uint64(1), _ALL_VQ]
    by_group[group, _ABOVE] = above + weight
    by_group[group, _BY_V] += weight * v
    by_group[group, _BY_V_SQUARED] += weight * (2 * above + weight) * v
    by_group[group, _BY_VQ] += weight * vq
    so_far[side, _ALL_M] += weight


@kernel
def _walk(
    ordering: Ordering, mass: Array | None, powers: Array | None, units: Array, group_of: Array,
    by_unit: Out, by_group: Out, so_far: Out,
) -> None:  # fmt: skip
    """The tables have two rows for each unit or group, the negatives' first."""
    one, start = np.uint64(1), np.uint64(0)
    for i in range(np.uint64(len(units))):
        if not ordering.ends_tie[i]:
            continue
        if i == start:
            side, weight = np.uint64(ordering.positive[i]), 1.0 if mass is None else mass[i]
            unit, group = units[i] << one | side, group_of[units[i]] << one | side
            _place(i, weight, powers, unit, group, by_unit, by_group, so_far)
            _pass(weight, group, by_group, so_far)
        else:
            for step in range(3):  # a tie's items are placed once half of its weight is passed
                for j in range(start, i + one):
                    side, weight = np.uint64(ordering.positive[j]), 1.0 if mass is None else mass[j]
                    unit, group = units[j] << one | side, group_of[units[j]] << one | side
                    if step == 1:
                        _place(j, weight, powers, unit, group, by_unit, by_group, so_far)
                    else:
                        _pass(weight / 2, group, by_group, so_far)
        start = i + one


def walk(
    ordering: Ordering, mass: Array | None, powers: Array | None, units: Array, group_of: Array
) -> Walk:
    """Once down the scores. `powers` is (rows, Σw², Σw³) by items, or None without weights.

    `units` has each sorted item's, and `group_of` each unit's group, in ascending order.
    """
    groups, so_far = int(group_of[-1]) + 1, np.zeros((2, 3))
    by_unit, by_group = np.zeros((2 * len(group_of), 3)), np.zeros((2 * groups, _VQ + 1))
    _walk(ordering, mass, powers, units, group_of.astype(np.uint32), by_unit, by_group, so_far)
    of_units, sums = (table.T.reshape(table.shape[1], -1, 2) for table in (by_unit, by_group))
    m, mp, mq = np.add.reduceat(of_units, group_of.searchsorted(np.arange(groups)), axis=1)
    rows, cubes, v, vp, vq = (m, m, m, mp, mq) if powers is None else sums[_ROWS:]
    (vpp, vpq, vqq), (other, by_v, by_v_squared, by_vq) = sums[_VPP:_ROWS], sums[:_VPP, :, ::-1]
    others = Places(*of_others(np.stack([m, mq, rows, cubes, v, vq, vqq], axis=1)).swapaxes(0, 1))
    # Sums over the other groups' items, each placed as if it were in this one.
    totals, (_, all_v, all_vq) = m.sum(axis=0), so_far.T
    others_vp, others_vpq = other * all_v - by_v - vp, other * all_vq - by_vq - vpq
    others_vpp = other * other * all_v - by_v_squared - vpp
    pairs = others.mp - (m * totals[::-1] - mq)[:, ::-1] + mp
    pairs *= (pairs > _ROUNDING_OF_PAIRS * totals.prod()) & others.m.all(axis=1, keepdims=True)
    squares = others.vpp - 2 * others_vpq + others_vpp
    rests = others._replace(mp=pairs, vp=others.vp - others_vp, vpp=squares)
    return Walk(Places(m, mp, rows, cubes, v, vp, vpp), rests, others, of_units)
