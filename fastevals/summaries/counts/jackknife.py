"""The bias of an average over classes, which grows with the number of small ones."""

from collections.abc import Callable, Sequence

import numpy as np

from fastevals._types import Array
from fastevals.summaries.counts.confusion import Confusion

_ROUNDING = 1e-9


def jackknife_bias(
    table: Array,
    rows_in_entries: Array,
    rows: Array,
    terms_of: Callable[[Array], Sequence[Array]],
    combine: Callable[..., Array],
) -> Array:
    """Quenouille's (1956), for `combine` of the sums over classes of the terms of their tables.

    The rows in one entry of a class's table all change its terms alike, so one is left out for all.
    """
    terms = terms_of(table)
    sums = [term.sum(axis=1, keepdims=True) for term in terms]
    value = combine(*sums)
    bias = np.zeros(value.shape)
    for entry, count in enumerate(rows_in_entries):
        reduced = table.copy()
        reduced[entry] *= np.where(count > 1 + _ROUNDING, 1 - 1 / count, 0)
        changes = zip(sums, terms, terms_of(reduced), strict=True)
        without_row = combine(*(total - before + after for total, before, after in changes))
        bias += np.nansum(count * (without_row - value), axis=1, keepdims=True)
    return np.asarray(bias * (1 - 1 / rows))


def rows_by_entry(confusion: Confusion) -> Array:
    """Kish's number of rows, with the axes of the table."""
    if confusion.row_copies is None:
        return np.asarray(confusion.table * (confusion.rows / confusion.total)[:, None])
    squares = confusion.cells.table(confusion.row_copies.squares)
    return np.where(squares > 0, confusion.table**2 / squares, 0)
