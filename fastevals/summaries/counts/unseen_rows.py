"""Under unequal weights, a cell of a confusion matrix may lack the one heavy row that moves it."""

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.codes import compact
from fastevals.summaries.counts.cells import TP, Cells
from fastevals.summaries.counts.confusion import Confusion, Copies

_MOST_TABLE_ENTRIES = 40_000_000
_MOST_CLASSES_WITH_EVERY_CELL = 4
_ROUNDING = 1e-9


def with_heavy_rows(confusion: Confusion) -> Confusion | None:
    """Independent rows, with half a heavy one more or less in each cell in turn, as replicates.

    The row weighs Σw² / Σw of its true class, less a mean weight, so equal weights add nothing.
    With too many classes for that, or no weights, None.
    """
    if (copies := confusion.row_copies) is None or (sums := confusion.weights_by_truth) is None:
        return None
    cells, size = confusion.cells, len(confusion.cells.classes)
    mean, of_class = (confusion.total / confusion.rows)[:, None], confusion.unseen_weights[TP]
    mean_of_class = sums.second[TP] ** 3 / sums.first[TP] ** 2 / sums.third[TP]  # as in Leverage
    heavy = np.where(sums.first[TP] > 0, of_class - np.fmin(mean, mean_of_class), 0)
    true, predicted = _cells_to_try(of_class.sum(axis=2))
    groups, alternatives = np.arange(cells.groups)[:, None], 2 * true.shape[1]
    if heavy.size * alternatives > _MOST_TABLE_ENTRIES or not (heavy > _ROUNDING * of_class).any():
        return None
    heavy, tried = np.fmax(heavy, 0)[groups, true], (groups * size + true) * size + predicted
    keys, places = compact(np.append(cells.keys, tried), cells.groups * size**2)
    seen, supposed = places[: len(cells.keys)], places[len(cells.keys) :].reshape(tried.shape)

    def among_supposed(sums: Array) -> Array:
        extended = np.zeros((len(keys), sums.shape[1]))
        extended[seen] = sums
        return extended

    # A heavy row that was seen may as well have been missed.
    is_there = among_supposed(copies.squares)[supposed] >= heavy**2
    changes = np.concatenate([heavy, -heavy * is_there], axis=1)

    def with_half_a_row(sums: Array, power: int) -> Array:
        extended = among_supposed(sums)[:, :, None].repeat(alternatives, axis=2)
        half = np.sign(changes) * np.abs(changes) ** power / 2
        extended[np.tile(supposed, 2), :, np.arange(alternatives)] += half
        return extended.reshape(len(keys), -1)

    rows = confusion.rows.repeat(alternatives, axis=1)
    squares, cubes = with_half_a_row(copies.squares, 2), with_half_a_row(copies.cubes, 3)
    supposed_cells, of_rows = Cells(keys, cells.classes, cells.groups), Copies(squares, cubes, rows)
    return Confusion(supposed_cells, with_half_a_row(confusion.mass, 1), rows, of_rows, of_rows)


def _cells_to_try(weights: Array) -> tuple[Array, Array]:
    """From groups by classes, the true and the predicted class of each group's cells.

    Of many classes, each gets a hit, a miss, and a false alarm from the heaviest other class.
    """
    groups, size = weights.shape
    if size <= _MOST_CLASSES_WITH_EVERY_CELL:
        return np.divmod(np.broadcast_to(np.arange(size**2), (groups, size**2)), size)
    heaviest, second = np.argsort(-weights, axis=1, kind="stable").T[:2, :, None]
    own = np.broadcast_to(np.arange(size), weights.shape)
    another = np.where(own == heaviest, second, heaviest)
    return np.hstack([own, own, another]), np.hstack([own, another, own])
