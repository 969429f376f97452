"""Dictionary encoding: a column as small integer codes and its distinct values."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_array, numbers_in, taken, text_array
from fastevals._types import Array
from fastevals.columns.arrays import Values, as_arrow, is_text
from fastevals.kernels.coding.chunks import Chunks, concatenated, whole_of
from fastevals.kernels.coding.codes import compact, joined, narrow_codes, shifted_codes, take
from fastevals.kernels.coding.strings import code_strings
from fastevals.runtime.memory import empty

# With fewer rows a chunk for each code, Arrow's encoder is done before a kernel has been set up.
_LEAST_ROWS_A_CODE = 16
_STRING_CODES = (256, np.uint8), (4096, np.uint32)


class Encoded(NamedTuple):
    """Rows with the code `used[k]` hold `values[k]`. `values` is a NumPy or an Arrow array.

    `declared` has all the categories, if they are ordered. The values are then in that order.
    """

    codes: Array
    used: Array
    values: Any
    declared: pa.Array | None = None

    def recoded(self, new_codes: Any, size: int) -> Array:
        """The rows with `values[k]` coded as `new_codes[k]`, which is less than `size`."""
        kind = np.uint8 if size <= 256 else np.uint32
        if self.codes.dtype == kind and (self.used == new_codes).all():
            return self.codes
        lookup = np.zeros(self.used.max() + 1, kind)
        lookup[self.used] = new_codes
        return take(lookup, self.codes)


def encode(values: Values | Chunks) -> Encoded:
    """Null is a value like any other. Unused categories are left out."""
    if isinstance(values, np.ndarray | Chunks):
        return (
            _encode_booleans(whole_of(values)) if values.dtype == bool else _encode_numbers(values)
        )
    if pa.types.is_dictionary(values.type):
        return _encode_categories(values)
    if is_text(values.type):
        for most, kind in _STRING_CODES:
            if encoded := _encode_few_strings(values, most, kind):
                return encoded
    return _encode_by_hashing(values)


def _encode_booleans(values: Array) -> Encoded:
    # Any byte but 0 is true, and a code must be exactly 1.
    codes = np.not_equal(values.view(np.uint8), 0, out=empty(len(values), bool))
    trues = np.count_nonzero(codes)
    used = np.arange(trues == len(codes), 1 + (trues > 0))
    return Encoded(codes.view(np.uint8), used, used.astype(bool))


def _encode_numbers(values: Array | Chunks) -> Encoded:
    """Whole numbers that lie close together need no hashing."""
    coded = narrow_codes(values)
    if coded is None and np.can_cast(values.dtype, np.int64):
        coded = shifted_codes(values)
    if coded is None:
        return _encode_by_hashing(pa.chunked_array([numbers_array(whole_of(values))]))
    codes, used, distinct = coded
    return Encoded(codes, used, distinct.astype(values.dtype))


def _encode_by_hashing(column: pa.ChunkedArray) -> Encoded:
    if pa.types.is_floating(column.type):
        floats = column.to_numpy() + 0.0  # -0.0 becomes 0.0
        column = pa.chunked_array([pa.array(floats, from_pandas=True)])  # NaN becomes null
    chunks = column.dictionary_encode(null_encoding="encode").chunks
    codes = concatenated([numbers_in(chunk.indices).view(np.uint32) for chunk in chunks])
    distinct = chunks[-1].dictionary  # they all share it
    if is_text(distinct.type):
        distinct = distinct.cast(pa.string())
    return Encoded(codes, np.arange(len(distinct)), distinct)


def _encode_few_strings(column: pa.ChunkedArray, most: int, kind: type) -> Encoded | None:
    """The kernel codes each part of a chunk afresh, so its codes are then made to agree."""
    if column.null_count or len(column) < _LEAST_ROWS_A_CODE * most * column.num_chunks:
        return None
    codes, start = empty(len(column), kind), 0
    code_of: dict[str, int] = {}
    for chunk in filter(len, column.chunks):
        chunk_codes = codes[start : start + len(chunk)]
        start += len(chunk)
        parts = code_strings(*_string_buffers(chunk), chunk_codes, most)
        if parts is None:
            return None
        for rows, first_rows in parts:
            strings = [chunk[row].as_py() for row in first_rows.tolist()]
            agreed = [code_of.setdefault(string, len(code_of)) for string in strings]
            if len(code_of) > most:
                return None
            if agreed != list(range(len(agreed))):
                chunk_codes[rows] = take(np.array(agreed, kind), chunk_codes[rows])
    return Encoded(codes, np.arange(len(code_of)), text_array(list(code_of)))


def _string_buffers(chunk: pa.Array) -> tuple[Array, Array]:
    """Offsets and bytes. A view's 16 bytes stand in for its string, which they determine."""
    if chunk.type == pa.string_view():
        _validity, views, *_strings = chunk.buffers()
        offsets = np.arange(16 * chunk.offset, 16 * (chunk.offset + len(chunk) + 1), 16)
        return offsets, np.frombuffer(views, np.uint8)
    _validity, bounds, data = chunk.buffers()
    dtype = np.dtype(np.int32 if chunk.type == pa.string() else np.int64)
    offsets = np.frombuffer(bounds, dtype, len(chunk) + 1, chunk.offset * dtype.itemsize)
    return offsets, np.frombuffer(data or b"", np.uint8)


def _encode_categories(column: pa.ChunkedArray) -> Encoded:
    """A dictionary may repeat a value or leave one unused, so its entries are encoded in turn."""
    whole = column.cast(pa.dictionary(pa.uint32(), pa.string())).combine_chunks()
    entries = _encode_by_hashing(pa.chunked_array([whole.dictionary, pa.nulls(1, pa.string())]))
    null_entry = numbers_array(np.array([len(whole.dictionary)], np.uint32))[0]
    codes = take(entries.codes, numbers_in(whole.indices.fill_null(null_entry)))
    is_used = np.zeros(len(entries.used), bool)
    is_used[codes] = True
    used = np.flatnonzero(is_used)
    # Entries are coded in the order in which they first occur, and null comes last.
    declared = entries.values.drop_null() if column.type.ordered else None
    return Encoded(codes, used, entries.values.filter(numbers_array(is_used)), declared)


def ranked(encoded: Encoded) -> tuple[Array, pa.Array]:
    """Each row's rank among the distinct values, and those in order: declared, or else sorted.

    Null comes last. Ordered categories stay such, so that they are ranked alike once merged.
    """
    import pyarrow.compute as pc

    if encoded.declared is not None:
        places = pc.index_in(encoded.values, encoded.declared)
        categories = pa.DictionaryArray.from_arrays(places, encoded.declared, ordered=True)
        return encoded.recoded(np.arange(len(places)), len(places)), categories
    values = as_arrow(encoded.values) if isinstance(encoded.values, np.ndarray) else encoded.values
    order = numbers_in(pc.sort_indices(values))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    return encoded.recoded(ranks, len(order)), taken(values, order)


def ranked_together(columns: list[Encoded]) -> tuple[Array, list[pa.Array]]:
    """Each row's rank among the combinations that occur, and each column's value in those."""
    ranks, values = ranked(columns[0])
    keys = [values]
    for column in columns[1:]:
        column_ranks, values = ranked(column)
        pairs, ranks = compact(*joined((ranks, len(keys[0])), (column_ranks, len(values))))
        earlier, latest = np.divmod(pairs, len(values))
        keys = [*(key.take(earlier) for key in keys), values.take(latest)]
    return ranks, keys
