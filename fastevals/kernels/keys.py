"""Integer keys that order numbers exactly, and the range of a column."""

from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.blocks import over_rows
from fastevals.kernels.jit import Out, helper, kernel


class Extent(NamedTuple):
    """The least and greatest key of a column, and their values. A NaN shows at one end."""

    low_key: int
    high_key: int
    low: Any
    high: Any


def key_bits(values: Array) -> tuple[Array, int]:
    """The column as signed integers, and the mask of a float's magnitude (0 for integers)."""
    if values.dtype.kind == "f":
        return values.view(f"i{values.itemsize}"), (1 << 8 * values.itemsize - 1) - 1
    return values, 0


@helper
def key_of(bits: Any, magnitude: int) -> Any:
    """Sign and magnitude become two's complement, so -0.0 ties with 0.0."""
    return -(bits & magnitude) if (bits < 0) & (magnitude != 0) else bits


@kernel
def _key_range(bits: Array, magnitude: int, out: Out) -> None:
    low = high = key_of(bits[0], magnitude)
    for i in range(len(bits)):
        key = key_of(bits[i], magnitude)
        low = key if key < low else low
        high = key if key > high else high
    out[0], out[1] = low, high


def extent(values: Array) -> Extent:
    bits, magnitude = key_bits(values)

    def scan(rows: slice) -> list[int]:
        ends = np.empty(2, np.int64)
        _key_range(bits[rows], magnitude, ends)
        return [int(ends[0]), int(ends[1])]

    def value_of(key: int) -> Any:
        if not magnitude:
            return key
        size = float(bits.dtype.type(min(abs(key), magnitude)).view(values.dtype))
        return -size if key < 0 else size

    ends = over_rows(scan, len(values))
    low, high = min(low for low, _ in ends), max(high for _, high in ends)
    return Extent(low, high, value_of(low), value_of(high))
