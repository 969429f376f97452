"""Sums over each group's rows and over all the others, for slices and their rests."""

from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.ranking.ordering import Ordering
from fastevals.runtime.jit import Out, helper, kernel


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


class SortedItems(NamedTuple):
    """`powers` is (rows, Σw², Σw³) by items, or None without weights."""

    ordering: Ordering
    mass: Array | None
    powers: Array | None


class PlaceSums(NamedTuple):
    """Sums by class, with m an item's mass, v its Σw², p its place in its group and q among all.

    A place is the weight of the other class above the item, with ties counting half. `by_unit` has
    (m, mp, mq). `by_group` has (vp², vq²), and with weights also (v, vp, vq, rows, Σw³).
    """

    by_unit: Array
    by_group: Array


@helper
def _add(
    weight: float, powers: Array | None, i: Any, own: float, among_all: float, by_unit: Array,
    unit: Any, by_group: Array, group: Any,
) -> None:  # fmt: skip
    by_unit[unit, 0] += weight
    by_unit[unit, 1] += weight * own
    by_unit[unit, 2] += weight * among_all
    square = weight if powers is None else powers[1, i]
    by_group[group, 0] += square * own * own
    by_group[group, 1] += square * among_all * among_all
    if powers is not None:
        by_group[group, 2] += square
        by_group[group, 3] += square * own
        by_group[group, 4] += square * among_all
        by_group[group, 5] += powers[0, i]
        by_group[group, 6] += powers[2, i]


@kernel
def _walk(
    ordering: Ordering, mass: Array | None, powers: Array | None, units: Array, group_of: Array,
    above: Out, by_unit: Out, by_group: Out,
) -> None:  # fmt: skip
    """The tables have two rows for each unit or group, the negatives' first."""
    one, start, negatives, positives = np.uint64(1), np.uint64(0), 0.0, 0.0
    for i in range(np.uint64(len(units))):
        if i == start and ordering.ends_tie[i]:
            side, weight = np.uint64(ordering.positive[i]), 1.0 if mass is None else mass[i]
            unit = np.uint64(units[i]) << one | side
            group = np.uint64(group_of[units[i]]) << one | side
            among_all = negatives if side else positives
            _add(weight, powers, i, above[group ^ one], among_all, by_unit, unit, by_group, group)
            above[group] += weight
            negatives, positives = negatives + weight * (side ^ one), positives + weight * side
            start = i + one
        elif ordering.ends_tie[i]:
            for half in range(2):  # a tie's rows are placed once half of its weight is above
                for j in range(start, i + one):
                    side, weight = (
                        np.uint64(ordering.positive[j]),
                        0.5 if mass is None else mass[j] / 2,
                    )
                    above[np.uint64(group_of[units[j]]) << one | side] += weight
                    negatives += weight * (side ^ one)
                    positives += weight * side
                for j in range(start, start if half else i + one):
                    side, weight = np.uint64(ordering.positive[j]), 1.0 if mass is None else mass[j]
                    unit = np.uint64(units[j]) << one | side
                    group = np.uint64(group_of[units[j]]) << one | side
                    own, among_all = above[group ^ one], negatives if side else positives
                    _add(weight, powers, j, own, among_all, by_unit, unit, by_group, group)
            start = i + one


def place_sums(items: SortedItems, units: Array, group_of: Array) -> PlaceSums:
    """`units` has each sorted item's, and `group_of` each unit's group, in ascending order."""
    groups, width = int(group_of[-1]) + 1, 2 if items.powers is None else 7
    by_unit, by_group = np.zeros((2 * len(group_of), 3)), np.zeros((2 * groups, width))
    _walk(*items, units, group_of.astype(np.uint32), np.zeros(2 * groups), by_unit, by_group)
    return PlaceSums(by_unit.reshape(-1, 2, 3), by_group.reshape(-1, 2, width))
