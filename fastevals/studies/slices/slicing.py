"""Cutting the rows into named slices, by each column and by each pair of columns."""

import math
from collections.abc import Iterator, Mapping
from itertools import accumulate, combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.classes import plain, warn_of_lookalikes
from fastevals.columns.column import Column
from fastevals.columns.encoding import ranked
from fastevals.design.design import Design
from fastevals.kernels.coding.codes import compact, joined, take

MOST_SLICES = 100_000
_MOST_UNCUT_NUMBERS = 12
_QUARTILES = (0.25, 0.5, 0.75)
_MISSING = "(missing)"


class Cut(NamedTuple):
    """One column as each row's code, and each code's name."""

    codes: Array
    names: list[str]


def cut_of(name: str, column: Column, design: Design) -> Cut:
    codes, values = ranked(column.rounded().encoded)
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    numbers = values.drop_null().to_numpy(zero_copy_only=False) if is_number else np.empty(0)
    if len(numbers) <= _MOST_UNCUT_NUMBERS:
        listed = values.to_pylist()
        warn_of_lookalikes(listed, "slices", "Spell each one way.")
        return Cut(codes, [f"{name}={_MISSING if v is None else plain(v)}" for v in listed])
    # Each range starts with the value after a quartile, and is named by its least and greatest.
    up_to = design.weight_sums(codes, len(values), power=0)[: len(numbers)].cumsum()
    cuts = up_to.searchsorted(up_to[-1] * np.array(_QUARTILES)) + 1
    starts = np.unique(np.append(0, cuts.clip(max=len(numbers) - 1)))
    ends = np.append(starts[1:], len(numbers))
    texts = _told_apart(numbers[np.column_stack([starts, ends - 1]).ravel()])
    ranges = (dict.fromkeys(texts[2 * k : 2 * k + 2]) for k in range(len(starts)))
    names = [f"{name}={' to '.join(each)}" for each in ranges] + [f"{name}={_MISSING}"]
    code_of_value = np.append(np.arange(len(starts)).repeat(ends - starts), len(starts))
    return Cut(take(code_of_value.astype(np.uint8), codes), names)


def _told_apart(numbers: Array) -> list[str]:
    """With the fewest digits that keep unequal numbers apart."""
    if (numbers == np.floor(numbers)).all() and np.isfinite(numbers).all():
        return [str(plain(number)) for number in numbers]
    for digits in range(3, 18):
        texts = [f"{number:.{digits}g}" for number in numbers.tolist()]
        if len(set(texts)) == len(set(numbers.tolist())):
            break
    return texts


class Partition(NamedTuple):
    """The slices of one or two `columns`, as groups.

    Those with too few rows, `too_small` in number, make one last group that has no name.
    """

    columns: tuple[str, ...]
    names: list[str]
    too_small: int
    group_of_row: Array

    @property
    def groups(self) -> int:
        return len(self.names) + bool(self.too_small)


def _combinations(cuts: Mapping[str, Cut], depth: int) -> list[tuple[str, ...]]:
    return [columns for size in range(depth) for columns in combinations(cuts, size + 1)]


def _cells(parts: list[Cut], design: Design, least_rows: int) -> tuple[Array, Array, Array]:
    """The combinations of codes that occur, each row's, and which have enough rows."""
    cells, cell_of_row = compact(*joined(*((part.codes, len(part.names)) for part in parts)))
    return cells, cell_of_row, design.weight_sums(cell_of_row, len(cells), power=0) >= least_rows


def require_few_slices(
    cuts: Mapping[str, Cut], depth: int, design: Design, least_rows: int
) -> None:
    """So that a refusal does not wait for any slice to be measured."""
    crossings = [[cuts[column] for column in columns] for columns in _combinations(cuts, depth)]
    if sum(math.prod(len(part.names) for part in parts) for parts in crossings) <= MOST_SLICES:
        return
    counts = (np.count_nonzero(_cells(parts, design, least_rows)[-1]) for parts in crossings)
    if any(so_far > MOST_SLICES for so_far in accumulate(counts)):
        raise InputError(f"There are over {MOST_SLICES:,} slices. Raise min_rows.")


def partitions_of(
    cuts: Mapping[str, Cut], depth: int, design: Design, least_rows: int
) -> Iterator[Partition]:
    """One at a time, since each has a code for every row."""
    for columns in _combinations(cuts, depth):
        parts = [cuts[column] for column in columns]
        sizes = [len(part.names) for part in parts]
        cells, cell_of_row, is_large = _cells(parts, design, least_rows)
        codes = zip(
            *(each.tolist() for each in np.unravel_index(cells[is_large], sizes)), strict=True
        )
        names = [
            " & ".join(part.names[code] for part, code in zip(parts, its_codes, strict=True))
            for its_codes in codes
        ]
        if too_small := len(cells) - len(names):
            group_of_cell = np.where(is_large, is_large.cumsum() - 1, len(names))
            cell_of_row = take(group_of_cell.astype(np.uint32), cell_of_row)
        yield Partition(columns, names, too_small, cell_of_row)
