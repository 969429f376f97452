"""Integer keys that order numbers exactly, and the range of a column."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.chunks import Chunks, over_spans
from fastevals.runtime.jit import Out, helper, kernel

_MAGNITUDE = (1 << 63) - 1


class Extent(NamedTuple):
    """The least and greatest key of a column, and their values. A NaN shows at both ends."""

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


@helper
def exact_key(score: float) -> Any:
    return key_of(np.float64(score).view(np.int64), _MAGNITUDE)


@helper
def score_of(key: Any) -> Any:
    """The inverse of `exact_key`."""
    return np.int64(key if key >= 0 else -key | ~_MAGNITUDE).view(np.float64)


@kernel
def _key_range(bits: Array, magnitude: int, ends: Out) -> None:
    low = high = np.int64(key_of(bits[0], magnitude))
    for i in range(len(bits)):
        key = np.int64(key_of(bits[i], magnitude))
        low, high = key if key < low else low, key if key > high else high
    ends[0], ends[1] = low, high


def extent(values: Array | Chunks) -> Extent:
    bits, magnitude = key_bits(values[:1])

    def key_range(rows: slice) -> Any:
        _key_range(values[rows].view(bits.dtype), magnitude, ends := np.empty(2, np.int64))
        return ends.tolist()

    lows, highs = zip(*over_spans(key_range, values), strict=True)
    keys = min(lows), max(highs)
    ends = [-key | ~magnitude if key < 0 and magnitude else key for key in keys]
    low, high = np.array(ends, bits.dtype).view(values.dtype).tolist()
    return Extent(*keys, *((low, high) if low <= high else (math.nan, math.nan)))
