"""Integer codes: making, translating, grouping and summing by them."""

import math
from functools import reduce
from itertools import accumulate
from operator import or_
from typing import Any

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.chunks import Chunks, over_spans
from fastevals.runtime.blocks import BLOCK_ROWS, LEAST_TASK_ROWS, offsets_of, over_rows
from fastevals.runtime.intrinsics import prefetch
from fastevals.runtime.jit import Out, kernel
from fastevals.runtime.memory import empty
from fastevals.runtime.pool import run, thread_count

_NARROW_SPAN = 64
_CACHED_BYTES = 1 << 22
_ROWS_AHEAD = 32
_FIRST_ROWS = 1 << 14


@kernel
def _narrow(values: Array, limit: float | None, codes: Out) -> Any:
    """Returns a bit for each code seen, or 0 unless all values are whole and from -1 to 62.

    Floats need a `limit`, past which they have no integer.
    """
    strays, seen, whole = np.int64(0), np.int64(0), True
    for i in range(len(values)):
        value = np.int64(values[i] if limit is None or abs(values[i]) < limit else _NARROW_SPAN)
        whole &= value == values[i]
        strays |= value + 1
        seen |= 1 << (value & (_NARROW_SPAN - 1))
        codes[i] = value & (_NARROW_SPAN - 1)
    return seen if whole and 0 <= strays < _NARROW_SPAN else 0


def narrow_codes(values: Array | Chunks) -> tuple[Array, Array, Array] | None:
    """Byte codes, the codes used and their values, for small whole numbers, as most labels are."""
    if len(values) > 4096 and narrow_codes(values[:1024]) is None:  # give up early
        return None
    codes, limit = empty(len(values), np.uint8), 2.0**62 if values.dtype.kind == "f" else None
    masks = over_spans(lambda rows: _narrow(values[rows], limit, codes[rows]), values)
    if not all(masks):
        return None
    seen = reduce(or_, masks)
    used = np.array([v for v in range(-1, _NARROW_SPAN - 1) if seen >> v % _NARROW_SPAN & 1])
    return codes, used % _NARROW_SPAN, used.astype(values.dtype)


@kernel
def _shift(values: Array, low: int, codes: Out, ends: Out) -> None:
    least = greatest = np.int64(low)
    for i in range(len(values)):
        value = np.int64(values[i])
        least, greatest, codes[i] = min(least, value), max(greatest, value), value - low
    ends[0], ends[1] = least, greatest


def shifted_codes(values: Array | Chunks) -> tuple[Array, Array, Array] | None:
    """As `narrow_codes`, for integers whose span is not much more than their number.

    The least is guessed from the first rows, and the rows are coded again if one was less.
    """
    first, codes = values[:_FIRST_ROWS], empty(len(values), np.uint32)
    low, high = int(first.min()), int(first.max())

    def shift(rows: slice) -> Any:
        _shift(values[rows], low, codes[rows], ends := np.empty(2, np.int64))
        return ends.tolist()

    def is_narrow() -> bool:
        return high - low <= min(2 * len(values) + 1024, 2**32 - 1)

    for _attempt in range(2):  # more would be needed only if the values changed meanwhile
        if not is_narrow():
            return None
        lows, highs = zip(*over_spans(shift, values), strict=True)
        guess, low, high = low, min(lows), max(highs)
        if low == guess and is_narrow():
            used = np.flatnonzero(_seen(codes, high - low + 1))
            return codes, used, used + low
    return None


@kernel
def _take(table: Array, index: Array, out: Out) -> None:
    with_prefetch = max(len(index) - _ROWS_AHEAD, 0) if table.nbytes > _CACHED_BYTES else 0
    ahead = index[_ROWS_AHEAD:]
    for i in range(with_prefetch):
        prefetch(table, ahead[i])
        out[i] = table[np.uint64(index[i])]
    for j in range(np.uint64(with_prefetch), np.uint64(len(index))):
        out[j] = table[np.uint64(index[j])]


def take(table: Array, index: Array, out: Array | None = None) -> Array:
    """`table[index]` on all threads, for indices known to be in range."""
    if len(index) < 1 << 12 or table.ndim > 1:
        return table.take(index, axis=0, out=out)
    out = empty(len(index), table.dtype) if out is None else out
    raw = f"u{table.itemsize}"  # one compilation serves every type of a size
    over_rows(lambda rows: _take(table.view(raw), index[rows], out.view(raw)[rows]), len(index))
    return out


def joined(*digits: tuple[Array | None, int]) -> tuple[Array, int]:
    """Columns of codes, each with its number of codes, as one key, and the number of keys.

    The key is in mixed radix, with the first column the most significant. None stands for zeros.
    """
    size = math.prod(base for _, base in digits)
    (leading, _), *later = [(codes, base) for codes, base in digits if codes is not None]
    kind = np.uint32 if size < 1 << 32 else np.int64
    if not later and leading.dtype == kind and leading.flags.c_contiguous:
        return leading, size
    keys = empty(len(leading), kind)

    def join(rows: slice) -> None:
        for start in range(rows.start, rows.stop, BLOCK_ROWS):
            block = slice(start, min(start + BLOCK_ROWS, rows.stop))
            key = keys[block]
            key[:] = leading[block]
            for codes, base in later:
                key *= base
                np.add(key, codes[block], out=key, dtype=key.dtype, casting="unsafe")

    over_rows(join, len(keys))
    return keys, size


@kernel
def _mark(codes: Array, seen: Out) -> None:
    for i in range(len(codes)):
        if not seen[codes[i]]:  # threads share `seen`, and writes would fight over its lines
            seen[codes[i]] = True


def _seen(codes: Array, size: int) -> Array:
    seen = np.zeros(size, bool)
    if len(codes) < LEAST_TASK_ROWS:
        seen[codes] = True
        return seen
    first, later = np.split(codes, [len(codes) // 32])
    over_rows(lambda rows: _mark(first[rows], seen), len(first))
    if not seen.all():  # in a long column, the first rows often have every code
        over_rows(lambda rows: _mark(later[rows], seen), len(later))
    return seen


def compact(keys: Array, size: int) -> tuple[Array, Array]:
    """The distinct keys in order, and each key's rank among them. Keys lie in [0, size)."""
    if size > 4 * len(keys) + 1024:
        distinct, ranks = np.unique(keys, return_inverse=True)
        return distinct.astype(np.int64), ranks.astype(np.uint32)
    seen = _seen(keys, size)
    if keys.dtype == np.uint32 and seen.all():
        return np.arange(size), keys
    return np.flatnonzero(seen), take(np.cumsum(seen, dtype=np.uint32) - 1, keys)


@kernel
def _count(codes: Array, sizes: Out) -> None:
    for i in range(len(codes)):
        sizes[codes[i]] += 1


@kernel
def _deal(codes: Array, first_row: int, next_place: Out, order: Out) -> None:
    for i in range(len(codes)):
        place = next_place[codes[i]]
        next_place[codes[i]] = place + 1
        order[np.uint64(place)] = first_row + i
        prefetch(order, place + _ROWS_AHEAD)  # the CPU cannot follow so many streams by itself


def group_rows(codes: Array, groups: int) -> tuple[Array, Array]:
    """A counting sort: row numbers in stable order of their codes, and each code's offset."""
    rows, order = len(codes), empty(len(codes), np.uint32)
    most_parts = rows // max(2 * LEAST_TASK_ROWS, 16 * groups)
    parts = min(most_parts, thread_count()) if most_parts > 1 else 1
    edges = [rows * part // parts for part in range(parts + 1)]

    def count(part: int) -> Array:
        sizes = np.zeros(groups, np.int64)
        _count(codes[edges[part] : edges[part + 1]], sizes)
        return sizes

    def deal(part: int) -> None:
        _deal(codes[edges[part] : edges[part + 1]], edges[part], starts[part], order)

    sizes = run(count, range(parts))
    offsets = offsets_of(reduce(np.add, sizes))
    starts = list(accumulate(sizes[:-1], initial=offsets[:-1].copy()))
    run(deal, range(parts))
    return order, offsets


@kernel
def _add_rows(codes: Array, values: Array, out: Out) -> None:
    for i in range(len(codes)):
        total, value = out[codes[i]], values[i]
        for j in range(len(total)):
            total[j] += value[j]


def sum_by(codes: Array, values: Array, size: int) -> Array:
    """Add up the rows of a matrix by code."""
    if values.shape[1] == 1:
        return np.bincount(codes, values[:, 0], size).astype(float, copy=False)[:, None]
    out = np.zeros((size, values.shape[1]))
    _add_rows(codes.astype(np.int64, copy=False), np.ascontiguousarray(values), out)
    return out
