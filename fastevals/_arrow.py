"""Arrow arrays straight from buffers, and back.

`pa.array`, `pa.scalar` and `to_numpy` import pandas wherever that is installed, which would be a
third of a short job's time. So does any call that hands Arrow a list or a NumPy array.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._types import Array

_SHORT = 16
_NUMBERS = "bool i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8"
# `to_pandas_dtype` imports pandas in older releases of PyArrow.
_TYPES = {dtype: pa.from_numpy_dtype(dtype) for dtype in map(np.dtype, _NUMBERS.split())}
_DTYPES = {kind: dtype for dtype, kind in _TYPES.items()}


def is_number_array(values: object) -> bool:
    """Whether it is a NumPy array of numbers or booleans."""
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf"


def numbers_array(values: Array) -> pa.Array:
    kind = _TYPES.get(values.dtype) or pa.from_numpy_dtype(values.dtype)
    flat = _bits(values) if values.dtype.kind == "b" else pa.py_buffer(values.ravel())
    return pa.Array.from_buffers(kind, len(values), [None, flat])


def with_nulls(values: pa.Array, absent: Array) -> pa.Array:
    """For an array that was made here."""
    return pa.Array.from_buffers(values.type, len(values), [_bits(~absent), *values.buffers()[1:]])


def _bits(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def numbers_in(column: pa.Array | pa.ChunkedArray) -> Array:
    """Of numbers or booleans without nulls. Arrow's own conversion is also slow on bits."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    dtype = _DTYPES[column.type]
    if not len(column):
        return np.empty(0, dtype)
    _validity, data = column.buffers()
    if dtype.kind != "b":
        return np.frombuffer(data, dtype, len(column), column.offset * dtype.itemsize)
    first_byte, first_bit = divmod(column.offset, 8)
    packed = np.frombuffer(data, np.uint8)[first_byte:]
    bits = np.unpackbits(packed, count=first_bit + len(column), bitorder="little")
    return bits[first_bit:].view(bool)


def times_in(column: pa.ChunkedArray) -> Array:
    """The dates or timestamps that are not null."""
    kind = column.type
    unit = getattr(kind, "unit", "D" if kind == pa.date32() else "ms")
    ticks = column.drop_null().cast(pa.int32() if unit == "D" else pa.int64())
    return numbers_in(ticks).astype(f"M8[{unit}]")


def taken(values: Any, rows: Array) -> Any:
    """These rows of an array or a table."""
    return values.take(numbers_array(rows))


def text_array(texts: Sequence[str] | Array) -> pa.Array:
    listed = texts.tolist() if isinstance(texts, np.ndarray) else texts
    return _short_text_array(tuple(listed)) if len(listed) <= _SHORT else _text_array(listed)


@lru_cache(maxsize=256)
def _short_text_array(texts: tuple[str, ...]) -> pa.Array:
    """Small calls repeat the same few names and methods, and Arrow's arrays never change."""
    return _text_array(texts)


def _text_array(texts: Sequence[str]) -> pa.Array:
    joined = np.frombuffer("\0".join(["", *texts, ""]).encode(), np.uint8)
    marks = np.flatnonzero(is_mark := joined == 0)
    if len(marks) > len(texts) + 1:  # a text holds the mark itself
        return pa.array(texts, pa.string())
    offsets = (marks - np.arange(len(marks))).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(joined[~is_mark])]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def repeated_text(text: str, times: int) -> pa.Array:
    """As `pa.repeat`, in a third of its time."""
    encoded = np.frombuffer(text.encode(), np.uint8)
    if not len(encoded) or len(encoded) * (times + 1) >= 2**31:
        return pa.repeat(text_array([text])[0], times)
    offsets = np.arange(0, len(encoded) * (times + 1), len(encoded), dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(encoded.tobytes() * times)]
    return pa.Array.from_buffers(pa.string(), times, buffers)


def table_of(columns: dict[str, Any]) -> pa.Table:
    """Columns are Arrow's or NumPy's, or lists. Ordered categories become plain text."""
    return pa.Table.from_arrays(list(map(_plain, columns.values())), list(columns))


def _plain(column: Any) -> Any:
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return numbers_array(column)
    is_ordered = isinstance(column, pa.DictionaryArray) and column.type.ordered
    return column.dictionary_decode() if is_ordered else column
