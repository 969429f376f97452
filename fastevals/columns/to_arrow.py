"""Arrow arrays straight from buffers.

`pa.array` imports pandas wherever that is installed, which would be a third of a short job's time.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._types import Array

# Texts are joined in Python only while they are few.
_MOST_JOINED = 1000

_SHORT = 16


def is_number_array(values: object) -> bool:
    """Whether it is a NumPy array of numbers or booleans."""
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf"


def numbers_array(values: Array) -> pa.Array:
    flat = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(flat))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def text_array(texts: Sequence[str] | Array) -> pa.Array:
    return _short_text_array(tuple(texts)) if len(texts) <= _SHORT else _text_array(texts)


@lru_cache(maxsize=256)
def _short_text_array(texts: tuple[str, ...]) -> pa.Array:
    """Small calls repeat the same few names and methods, and Arrow's arrays never change."""
    return _text_array(texts)


def _text_array(texts: Sequence[str] | Array) -> pa.Array:
    if len(texts) > _MOST_JOINED:
        return pa.array(texts, pa.string())
    encoded = [text.encode() for text in texts]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def repeated_text(text: str, times: int) -> pa.Array:
    """As `pa.repeat`, in a third of its time."""
    encoded = np.frombuffer(text.encode(), np.uint8)
    if not len(encoded) or len(encoded) * (times + 1) >= 2**31:
        return pa.repeat(text, times)
    offsets = np.arange(0, len(encoded) * (times + 1), len(encoded), dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(encoded.tobytes() * times)]
    return pa.Array.from_buffers(pa.string(), times, buffers)


def table_of(columns: dict[str, Any]) -> pa.Table:
    """Columns are Arrow's or NumPy's, or lists. Ordered categories become plain text."""
    return pa.Table.from_arrays(list(map(_plain, columns.values())), list(columns))


def _plain(column: Any) -> Any:
    if isinstance(column, pa.DictionaryArray) and column.type.ordered:
        return column.dictionary_decode()
    return numbers_array(column) if is_number_array(column) else column
