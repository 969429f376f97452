"""Turning whatever holds a column into a flat NumPy array of numbers or an Arrow column."""

from datetime import date, datetime, timedelta
from itertools import compress, repeat
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import pyarrow as pa

from fastevals._arrow import is_number_array, numbers_array, numbers_in, taken
from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.columns.decimals import plainest
from fastevals.columns.keywords import OR_DENSE
from fastevals.columns.pandas_types import (
    as_printed,
    first_object,
    is_missing,
    periods_or_intervals,
)
from fastevals.columns.tensors import is_tensor, untensored, without_tensors
from fastevals.columns.time_zones import zone_for_arrow
from fastevals.kernels.coding.chunks import Chunks, concatenated, whole_of

Values: TypeAlias = Any
"""A contiguous, native NumPy array of numbers or booleans, or else a `pa.ChunkedArray`.

Decimals stay exact, until `Column.rounded` takes them for numbers.
"""

_CONVERSION_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)
# NumPy's units of time that Arrow lacks, and what stands in for each.
_ARROW_TIME_TYPES = {"Y": "M8[D]", "M": "M8[D]", "W": "M8[D]", "h": "M8[s]", "m": "M8[s]"}
_USUAL_TYPES = frozenset(map(np.dtype, (bool, np.int64, np.float32, np.float64)))
_LEAST_CHUNK_ROWS = 1 << 15  # shorter ones cost less to join than to read one by one
_NUMBERS = (int, float, np.number, np.bool_)
_HEX_OF_BYTE = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)
_KINDS_OF_TIME = (datetime, date, timedelta)  # in this order, since a datetime is also a date


def is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return is_text(kind.value_type)
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_string(values: Values) -> bool:
    return not isinstance(values, np.ndarray) and is_text(values.type)


def is_ordered(values: Values) -> bool:
    """Whether these are categories of text with a declared order."""
    return is_string(values) and pa.types.is_dictionary(values.type) and values.type.ordered


def as_values(source: Any, name: str) -> Values:
    return whole_of(as_stored(source, name))


def as_stored(source: Any, name: str) -> Values | Chunks:
    """As `as_values`, but numbers in long chunks are left where they lie."""
    try:
        return _from_anything(source, name)
    except InputError:
        raise
    except _CONVERSION_ERRORS as error:
        raise InputError(
            f"{name} has a type that cannot be read ({error}). Convert it to numbers, booleans, "
            "text or dates."
        ) from error


def as_arrow(values: Values) -> pa.Array:
    return numbers_array(values) if isinstance(values, np.ndarray) else values.combine_chunks()


def select(values: pa.ChunkedArray, rows: Array) -> Values:
    if values.type == pa.string_view():
        values = values.cast(pa.large_string())  # Arrow cannot take from views
    return whole_of(_from_arrow(taken(values, rows), ""))


def missing_rows(values: Values) -> Array | None:
    """Which rows are null or NaN, if any is."""
    if isinstance(values, np.ndarray):
        mask = np.isnan(values) if values.dtype.kind == "f" else None
    else:
        mask = numbers_in(values.is_null(nan_is_null=True)) if values.null_count else None
    return mask if mask is not None and mask.any() else None


def _from_anything(source: Any, name: str) -> Values:
    if type(source) is np.ndarray and source.ndim and is_number_array(source):
        return native(_one_column(source, name))
    if (labelled := periods_or_intervals(source)) is not None:
        return _from_arrow(as_printed(labelled), name)
    source = without_tensors(source)
    dtype = getattr(source, "dtype", None)
    if hasattr(dtype, "fill_value"):  # a sparse column of pandas, which Arrow refuses
        return _from_numpy(np.asarray(source), name)
    if isinstance(source, np.ndarray) and isinstance(source, np.ma.MaskedArray):  # a slow import
        return _from_masked(_one_column(source, name), name)
    if isinstance(source, pa.Array | pa.ChunkedArray):
        return _from_arrow(source, name)
    if isinstance(source, list | tuple | range):
        return _from_objects(source, name)
    if not isinstance(dtype, np.dtype):  # NumPy would lose its nulls or its categories
        if str(dtype) == "Object":  # Polars would export the objects' addresses
            return _from_objects(source.to_list(), name)
        if hasattr(source, "factorize") and np.ndim(source) == 1:  # any column of pandas
            return _from_arrow(pa.array(source), name)
        if hasattr(source, "__arrow_c_stream__"):
            return _from_arrow(pa.chunked_array(source), name)
        if hasattr(source, "__arrow_c_array__") or hasattr(source, "__arrow_array__"):
            return _from_arrow(pa.array(source), name)
    if hasattr(source, "__array__") and np.ndim(source) > 0:
        return _from_numpy(np.asarray(source), name)
    raise InputError(
        f"{name} must be a column of values, such as an array, a Series or a list, "
        f"not {type(source).__name__}."
    )


def _from_masked(masked: Any, name: str) -> Values:
    values = _from_numpy(np.asarray(masked.data), name)
    if not np.ma.is_masked(masked):
        return values
    rows_or_null = pa.array(np.arange(len(masked)), mask=masked.mask)
    return pa.chunked_array([as_arrow(values).take(rows_or_null)])


def _from_numpy(array: Array, name: str) -> Values:
    array = _one_column(array, name)
    if array.dtype.kind == "M":
        unit, _multiple = np.datetime_data(array.dtype)  # Arrow would read M8[10s] as M8[s]
        array = array.astype(_ARROW_TIME_TYPES.get(unit, f"M8[{unit}]"))
    if array.dtype.kind in "SU" and _has_inner_zeros(array):
        array = array.astype(object)  # Arrow would end each at its first zero, merging digests
    return native(array) if is_number_array(array) else _from_objects(array, name)


def _has_inner_zeros(strings: Array) -> bool:
    characters = np.ascontiguousarray(strings).view("u1" if strings.dtype.kind == "S" else "u4")
    return bool(np.count_nonzero(characters) < np.strings.str_len(strings).sum())


def _from_objects(objects: Any, name: str) -> Values:
    if isinstance(first := first_object(objects), UUID):
        objects = [None if is_missing(value) else str(value) for value in objects]
    elif isinstance(first, _NUMBERS):
        objects = _promoted(objects)
    try:
        array = pa.array(objects, from_pandas=True)  # which reads NaN as null
    except _CONVERSION_ERRORS as error:
        if any(is_tensor(value) and not value.ndim for value in objects):
            return _from_objects(list(map(untensored, objects)), name)
        types = sorted({type(value).__name__ for value in objects if value is not None})
        if len(types) > 1:
            raise InputError(
                f"{name} mixes values of the types {', '.join(types)}. Convert them to one type: "
                "all text or all numbers."
            ) from error
        raise
    are_objects = not isinstance(objects, np.ndarray) or objects.dtype == object
    if are_objects and pa.types.is_temporal(array.type):
        present = compress(objects, array.is_valid().to_numpy(zero_copy_only=False))
        _require_one_kind_of_time(list(present), name)
    return _from_arrow(array, name)


def _promoted(numbers: Any) -> Any:
    """Beside integers, Arrow cuts the fraction off a float16, and refuses Python's booleans."""
    types = set(map(type, numbers))
    if np.float16 in types and len(types) > 1:
        return [float(number) if type(number) is np.float16 else number for number in numbers]
    if bool in types and any(issubclass(kind, int | np.integer) for kind in types - {bool}):
        return [int(number) if type(number) is bool else number for number in numbers]
    return numbers


def _require_one_kind_of_time(times: list[Any], name: str) -> None:
    """Arrow forces all into the type of the first, and so drops a time of day or a zone."""
    types = set(map(type, times))
    kinds = {next((kind for kind in _KINDS_OF_TIME if issubclass(own, kind)), own) for own in types}
    if len(kinds) > 1:
        raise InputError(
            f"{name} mixes values of the types {', '.join(sorted(t.__name__ for t in types))}. "
            "Convert them to one type."
        )
    zone_types = set(map(type, map(getattr, times, repeat("tzinfo"), repeat(None))))
    if type(None) in zone_types and len(zone_types) > 1:
        raise InputError(f"{name} mixes times with and without a zone. Give all a zone, or none.")


def _from_arrow(column: pa.Array | pa.ChunkedArray, name: str) -> Values:
    """Each type is unwrapped or cast to a plainer one, until it is one that the engine takes."""
    column = unwrapped(column)
    kind = column.type
    if kind == pa.binary_view() or (kind == pa.string_view() and column.null_count):
        # Arrow's encoder turns a null view into the empty string.
        return column.cast(pa.large_string() if is_text(kind) else pa.large_binary())
    if pa.types.is_struct(kind) and kind.num_fields == 1:
        return _from_arrow(column.flatten()[0], name)
    if pa.types.is_nested(kind):
        return _from_numpy(_matrix(column, name), name)
    if pa.types.is_dictionary(kind):
        has_null_category = any(chunk.dictionary.null_count for chunk in column.chunks)
        if has_null_category or not is_text(kind):
            return _from_arrow(decoded(column), name)
    if pa.types.is_decimal(kind):
        column = plainest(column)
        kind = column.type
    if pa.types.is_timestamp(kind) and kind.tz:
        return column.cast(pa.timestamp(kind.unit, zone_for_arrow(kind.tz)))
    if kind in (pa.float16(), pa.null()):
        return _from_arrow(column.cast(pa.float64()), name)
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    if numeric and not column.null_count:
        chunks = column.chunks or [column.combine_chunks()]  # an empty one may have no chunk
        parts = [numbers_in(chunk) for chunk in chunks]
        if 1 < len(parts) <= len(column) // _LEAST_CHUNK_ROWS:
            return Chunks([native(part) for part in parts])
        return native(concatenated(parts))
    return column


def unwrapped(column: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """Without an extension type or runs around the values."""
    if isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        storage = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        if kind.extension_name == "arrow.uuid":
            return pa.chunked_array(list(map(_uuids_as_text, storage.chunks)), pa.large_string())
        is_boolean = kind.extension_name == "arrow.bool8"
        return storage.cast(pa.bool_()) if is_boolean else unwrapped(storage)
    if pa.types.is_run_end_encoded(kind):
        import pyarrow.compute as pc

        return unwrapped(pc.run_end_decode(column))
    return column


def _uuids_as_text(uuids: pa.FixedSizeBinaryArray) -> pa.Array:
    """As they print, and as text files and Spark hold them."""
    stored = np.frombuffer(uuids.buffers()[1] or b"", np.uint8, 16 * len(uuids), 16 * uuids.offset)
    digits = _HEX_OF_BYTE[stored].view(np.uint8).reshape(-1, 32)
    text = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).ravel()
    is_valid = np.packbits(uuids.is_valid().to_numpy(zero_copy_only=False), bitorder="little")
    buffers = [pa.py_buffer(is_valid), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.binary(36), len(uuids), buffers).cast(pa.large_string())


def _one_column(array: Any, name: str) -> Any:
    if array.ndim == 1:
        return array
    if array.shape[1:] == (1,):
        return array[:, 0]
    raise InputError(
        f"{name} has shape {array.shape}, but must be one column. Pick one, such as [:, 1] for "
        f"the positive class, or give several models as a dict of name to column. {OR_DENSE}"
    )


def native(array: Array) -> Array:
    """Contiguous, aligned, in this machine's byte order and, if floats, of 32 or 64 bits."""
    if array.dtype in _USUAL_TYPES and (flags := array.flags).c_contiguous and flags.aligned:
        return array.view(np.ndarray)
    dtype = array.dtype.newbyteorder("=")
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        dtype = np.dtype(np.float32 if dtype.itemsize < 4 else np.float64)
    # A view keeps its shape and type, whatever the user does to the array's.
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"]).view()


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = pa.large_string() if is_text(column.type) else column.type.value_type
    chunks = [chunk.dictionary.cast(kind).take(chunk.indices) for chunk in column.chunks]
    return pa.chunked_array(chunks, kind)


def _matrix(column: pa.ChunkedArray, name: str) -> Array:
    try:
        return np.array(column.to_pylist(), float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} holds nested values ({column.type}), but must be one flat column."
        ) from error
