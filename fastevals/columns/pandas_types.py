"""The periods and intervals of pandas, which Arrow stores as bare numbers."""

from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError

_EXTENSIONS = ("pandas.period", "pandas.interval")


def with_pandas_type(column: Any, field: pa.Field) -> Any:
    """Until pandas has registered its types, Arrow leaves them as a note on the column's field."""
    extension = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    if extension not in _EXTENSIONS or isinstance(column.type, pa.BaseExtensionType):
        return column
    try:
        import pandas as pd
    except ImportError as error:
        raise InputError(
            f"The column {field.name!r} has the type {extension}, and reading it needs pandas. "
            "Install pandas, or save the column as dates or text."
        ) from error
    pa.array(pd.array([], "period[D]"))  # the first conversion registers them all
    kind = pa.ipc.read_schema(pa.schema([field]).serialize()).field(0).type
    return kind.wrap_array(column) if len(column) else pa.nulls(0, kind)  # Arrow needs a chunk


def periods_or_intervals(source: Any) -> Any:
    """As pandas holds them, or None if the column has other values."""
    if isinstance(source, pa.Array | pa.ChunkedArray):
        if pa.types.is_dictionary(source.type) and _is_of_pandas(source.type.value_type):
            whole = source.combine_chunks() if isinstance(source, pa.ChunkedArray) else source
            source = whole.dictionary_decode()
        if not _is_of_pandas(source.type):
            return None
        column = source if len(source) else pa.nulls(0, source.type)  # pandas needs a chunk
        return source.type.to_pandas_dtype().__from_arrow__(column)
    element = _element_type(source)
    if not isinstance(element, np.dtype) and str(element).startswith(("period", "interval")):
        return source
    if is_period(first_object(source)):
        import pandas as pd

        return pd.PeriodIndex(source)
    return None


def as_printed(labelled: Any) -> pa.DictionaryArray:
    """Periods or intervals as ordered categories, since their names do not sort as they do."""
    import pandas as pd

    categorical = pd.Categorical(labelled)
    if not categorical.ordered:
        categorical = categorical.reorder_categories(categorical.categories.sort_values())
    names = pa.array(categorical.categories.astype("string"), pa.large_string())
    codes = pa.array(categorical.codes, mask=categorical.codes < 0)
    return pa.DictionaryArray.from_arrays(codes, names.cast(pa.string()), ordered=True)


def with_periods_as_starts(source: Any) -> Any:
    """A column of periods as the times at which they start. Any other stays as it is."""
    periods = periods_or_intervals(source)
    if periods is None or not str(element := _element_type(periods)).startswith("period"):
        return source
    periods = periods.astype(element)
    return getattr(periods, "array", periods).to_timestamp().to_numpy()


def _is_of_pandas(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) in _EXTENSIONS


def _element_type(source: Any) -> Any:
    """The dtype of a column or, if it has categories, of those."""
    dtype = getattr(source, "dtype", None)
    return getattr(getattr(dtype, "categories", None), "dtype", dtype)


def is_period(value: Any) -> bool:
    return hasattr(value, "start_time") and hasattr(value, "freqstr")


def first_object(source: Any) -> Any:
    """The first value that is not missing, if this is a column of Python objects."""
    dtype = getattr(source, "dtype", None)
    holds_objects = isinstance(dtype, np.dtype) and dtype.kind == "O" and np.ndim(source) == 1
    if not holds_objects and not isinstance(source, list | tuple):
        return None
    return next((value for value in source if not is_missing(value)), None)


def is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float) and value != value
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")
