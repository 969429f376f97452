"""Arrays for kernels to fill."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._types import Array

_LARGE_BYTES = 1 << 18
_FEW_ENTRIES = _LARGE_BYTES // 8
_CACHE_LINE = 64


def empty(shape: Any, dtype: Any = np.float64) -> Array:
    """Large arrays come from Arrow's pool, which reuses pages: fresh ones cost more than a pass."""
    entries = math.prod(shape) if isinstance(shape, tuple) else shape
    if entries < _FEW_ENTRIES or (size := entries * np.dtype(dtype).itemsize) < _LARGE_BYTES:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, pa.allocate_buffer(int(size)))


def copied(array: Array) -> Array:
    copy = empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def release_unused() -> None:
    """Give the pool's free pages back, where arrays of ever new sizes would not reuse them."""
    pa.default_memory_pool().release_unused()


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """Zeros that start on a cache line: split vector loads would halve a kernel's speed."""
    padded = np.zeros(math.prod(shape) + _CACHE_LINE, dtype)
    return np.ndarray(shape, dtype, padded, -pa.py_buffer(padded).address % _CACHE_LINE)
