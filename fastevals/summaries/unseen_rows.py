"""Under unequal weights, a cell of a confusion matrix may lack the one heavy row that moves it."""

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.codes import compact
from fastevals.summaries.cells import TP, Cells
from fastevals.summaries.confusion import Confusion, Copies

_MOST_TABLE_ENTRIES = 40_000_000
_ROUNDING = 1e-9


def with_heavy_rows(confusion: Confusion) -> Confusion | None:
    """Independent rows, with half a heavy one more or less in each cell in turn, as replicates.

    The row weighs Σw² / Σw of its true class, less a mean weight, so equal weights add nothing.
    Each class gets a hit, a miss and a false alarm, which comes from the heaviest other class.
    With too many classes for that, or no weights, None.
    """
    if (copies := confusion.row_copies) is None or (sums := confusion.weights_by_truth) is None:
        return None
    cells, size = confusion.cells, len(confusion.cells.classes)
    mean, of_class = (confusion.total / confusion.rows)[:, None], confusion.unseen_weights[TP]
    mean_of_class = sums.second[TP] ** 3 / sums.first[TP] ** 2 / sums.third[TP]  # as in Leverage
    heavy = np.where(sums.first[TP] > 0, of_class - np.fmin(mean, mean_of_class), 0)
    kinds = 3 if size > 2 else 2  # of two classes, one's miss is the other's false alarm
    too_many = heavy.size * 2 * kinds * size > _MOST_TABLE_ENTRIES
    if too_many or not (heavy > _ROUNDING * of_class).any():
        return None
    by_weight = np.argsort(-of_class.sum(axis=2), axis=1, kind="stable")
    own = np.broadcast_to(np.arange(size), by_weight.shape)
    another = np.where(own == by_weight[:, :1], by_weight[:, [min(1, size - 1)]], by_weight[:, :1])
    true, predicted = np.hstack([own, own, another][:kinds]), np.hstack([own, another, own][:kinds])
    groups, candidates = np.arange(cells.groups)[:, None], kinds * size
    added = (groups * size + true) * size + predicted  # groups by candidates
    heavy = np.fmax(heavy, 0)[groups, true]
    keys, places = compact(np.append(cells.keys, added), cells.groups * size**2)
    seen, supposed = places[: len(cells.keys)], places[len(cells.keys) :].reshape(added.shape)

    def among_supposed(sums: Array) -> Array:
        extended = np.zeros((len(keys), sums.shape[1]))
        extended[seen] = sums
        return extended

    # A heavy row that was seen may as well have been missed.
    is_there = among_supposed(copies.squares)[supposed] >= heavy**2
    changes = np.concatenate([heavy, -heavy * is_there], axis=1)

    def with_half_a_row(sums: Array, power: int) -> Array:
        extended = among_supposed(sums)[:, :, None].repeat(2 * candidates, axis=2)
        half = np.sign(changes) * np.abs(changes) ** power / 2
        extended[np.tile(supposed, 2), :, np.arange(2 * candidates)] += half
        return extended.reshape(len(keys), -1)

    rows = confusion.rows.repeat(2 * candidates, axis=1)
    squares, cubes = with_half_a_row(copies.squares, 2), with_half_a_row(copies.cubes, 3)
    supposed_cells = Cells(keys, cells.classes, cells.groups)
    return Confusion(
        supposed_cells, with_half_a_row(confusion.mass, 1), rows, Copies(squares, cubes, rows)
    )
