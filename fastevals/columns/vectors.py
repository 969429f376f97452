"""A column that has a vector in each row: lists, or the vectors of Spark ML."""

from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._arrow import is_number_array
from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.columns.arrays import as_values, is_string, unwrapped
from fastevals.columns.column import Column
from fastevals.columns.pandas_types import first_object, is_missing
from fastevals.columns.tensors import untensored

# The struct that stores Spark's VectorUDT. A dense vector has only its type and its values.
_SPARK_VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)
_SPARK_FIELDS = {field.name for field in _SPARK_VECTOR}
_SPARSE = 0
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_LIST_VIEWS = (pa.ListViewType, pa.LargeListViewType)


def vectors_in(source: Any, name: str) -> pa.ChunkedArray | None:
    """The column in Arrow's form, or None if it does not hold vectors."""
    if is_number_array(source):
        return None
    try:
        column = _in_arrow(source)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"{name} cannot be read ({error}). Give every row a number, or a list of numbers."
        ) from error
    if column is None:
        return None
    kind = column.type
    is_spark = pa.types.is_struct(kind) and {field.name for field in kind} == _SPARK_FIELDS
    return column if is_spark or isinstance(kind, _LISTS + _LIST_VIEWS) else None


def refuse_printed_vectors(column: Column) -> None:
    values = column.values
    if is_string(values) and len(values) and (values[0].as_py() or "").startswith(("[", "{")):
        raise InputError(
            f"{column.name} holds lists that were turned into text, such as "
            f"{values[0].as_py()!r:.60}. Keep them as lists, as Parquet does. For Dask, set "
            "dataframe.convert-string to False before making the frame."
        )


def matrix_of(
    vectors: pa.ChunkedArray, name: str, width: int, fix: str, as_floats: bool = True
) -> Array:
    """Rows by entries, with NaN for what is null. `fix` is for a vector of another `width`."""
    import pyarrow.compute as pc

    present = vectors.is_valid().to_numpy()
    is_spark = pa.types.is_struct(vectors.type)
    lists = pc.struct_field(vectors, "values") if is_spark else vectors
    lengths = widths = _lengths(lists)
    if is_spark:
        is_sparse = pc.struct_field(vectors, "type").to_numpy() == _SPARSE
        widths = np.where(is_sparse, pc.struct_field(vectors, "size").to_numpy(), lengths)
    if (misfit := present & (widths != width)).any():
        fault = f"vectors whose length is not {width}"
        Column(name, vectors).refuse(misfit, fault, fix)
    entries = _entries(lists, name)
    is_full = len(entries) == len(vectors) * width and not is_spark
    if entries.dtype.kind != "f" and (as_floats or not is_full):
        entries = entries.astype(float)
    if is_full:
        return entries.reshape(-1, width)
    matrix = np.zeros((len(vectors), width), entries.dtype)
    matrix[~present] = np.nan
    rows = np.arange(len(vectors)).repeat(lengths)
    places = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
    if is_spark and is_sparse.any():
        indices = pc.struct_field(vectors, "indices").filter(is_sparse)
        listed = pc.list_flatten(indices).to_numpy()
        is_paired = np.array_equal(_lengths(indices), lengths[is_sparse])
        if not is_paired or not ((listed >= 0) & (listed < width)).all():
            raise InputError(
                f"{name} has sparse vectors whose indices do not fit their values or their size. "
                "Export the column again."
            )
        places[is_sparse[rows]] = listed
    matrix[rows, places] = entries
    return matrix


def width_of(vectors: pa.ChunkedArray) -> int | None:
    """That of the first vector, if there is one."""
    first = next((vector.as_py() for vector in vectors if vector.is_valid), None)
    if isinstance(first, dict):
        return int(first["size"] if first["type"] == _SPARSE else len(first["values"]))
    return None if first is None else len(first)


def _lengths(lists: pa.ChunkedArray) -> Array:
    import pyarrow.compute as pc

    return np.asarray(pc.list_value_length(lists).fill_null(0).to_numpy())


def _entries(lists: pa.ChunkedArray, name: str) -> Array:
    """Those of all the lists, end to end."""
    flat = pa.chunked_array([chunk.flatten() for chunk in lists.chunks], lists.type.value_type)
    entries = np.asarray(Column(name, as_values(flat, name)).rounded().values)
    if entries.dtype.kind not in "biuf":
        raise InputError(f"{name} holds lists of {flat.type}. Convert them to lists of numbers.")
    return entries


def _in_arrow(source: Any) -> pa.ChunkedArray | None:
    """None for what plainly holds no vectors, and for a matrix, which is not one column."""
    if isinstance(source, pa.Array | pa.ChunkedArray):
        return unwrapped(source)
    first = first_object(source)
    if hasattr(first, "toArray"):  # PySpark's own objects
        return pa.chunked_array([[None if is_missing(row) else row.toArray() for row in source]])
    if isinstance(first, dict) and first.keys() == _SPARK_FIELDS:
        return pa.chunked_array([pa.array(source, _SPARK_VECTOR, from_pandas=True)])
    if np.ndim(first) == 1 and not isinstance(source, list | tuple):
        return pa.chunked_array([pa.array(list(map(untensored, source)), from_pandas=True)])
    dtype = str(getattr(source, "dtype", "")).lower()
    is_nested = any(word in dtype for word in ("list", "array", "struct", "extension"))
    if is_nested and hasattr(source, "__arrow_c_stream__"):
        return unwrapped(pa.chunked_array(source))
    if is_nested and hasattr(getattr(source, "array", source), "__arrow_array__"):  # pandas 2.2
        return unwrapped(pa.array(source))
    return None
