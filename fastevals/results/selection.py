"""Finding rows of a result by their keys."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_in, taken
from fastevals._errors import InputError, listing, suggestion
from fastevals._rules import is_spelled
from fastevals._types import Array

# So few are read sooner than Arrow encodes them, and without the import of its compute functions.
_FEW_ROWS = 16


class Spelled(str):
    """A value as it was written in a rule."""


def group_keys(group: Any, by: Sequence[str]) -> dict[str, Any]:
    """A group given as its value, a tuple of values or a dict, by column."""
    if group is None:
        return {}
    if isinstance(group, Mapping):
        return {
            f"by_{name}" if f"by_{name}" in by else name: value for name, value in group.items()
        }
    values = group if isinstance(group, tuple) else (group,)
    if len(values) != len(by):
        grouped = f"by {listing(by)}" if by else "by nothing"
        raise InputError(f"group={group!r} does not fit a result that is grouped {grouped}.")
    return dict(zip(by, values, strict=True))


def matching(table: pa.Table, *conditions: Mapping[str, Any]) -> Array:
    """The numbers of the rows that have all these values, of which there is at least one."""
    rows = np.arange(table.num_rows)
    for name, wanted in (pair for where in conditions for pair in where.items()):
        if name not in table.column_names:
            raise InputError(
                f"The result has no column {name!r}.{suggestion(name, table.column_names)}"
            )
        values, codes = _coded(table[name])
        codes = codes[rows]
        hits = np.array([_same(value, wanted) for value in values], bool)[codes]
        if not hits.any():
            present = list(dict.fromkeys(values[code] for code in np.unique(codes)))
            raise InputError(
                f"No row has {name}={wanted!r}.{suggestion(wanted, map(str, present))} "
                f"The choices are {listing(present, 12)}."
            )
        rows = rows[hits]
    return rows


def _coded(column: pa.ChunkedArray) -> tuple[list[Any], Array]:
    """Values, and each row's place among them."""
    if len(column) <= _FEW_ROWS:
        return column.to_pylist(), np.arange(len(column))
    coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return coded.dictionary.to_pylist(), numbers_in(coded.indices)


def distinct(column: pa.ChunkedArray) -> list[Any]:
    """In the order in which they first occur."""
    values = column if len(column) <= _FEW_ROWS else column.unique()
    return list(dict.fromkeys(values.to_pylist()))


def rows_of_metric(table: pa.Table, name: Any) -> pa.Table:
    """Without a name, those of the first metric."""
    return taken(table, matching(table, {"metric": name or table["metric"][0].as_py()}))


def _same(value: Any, wanted: Any) -> bool:
    """A date also answers to its text, and any value to its text in a rule."""
    if isinstance(wanted, Spelled):
        return is_spelled(value, wanted)
    dated = hasattr(value, "isoformat") and wanted in (value.isoformat(), str(value))
    return bool(dated or value == wanted)


def require_one(table: pa.Table, rows: Array, keys: Sequence[str], by: Sequence[str]) -> None:
    """Refuse rows that differ in any of the columns `keys`, saying how to choose."""
    for name in keys:
        values = taken(table[name], rows).unique().to_pylist() if len(rows) > 1 else []
        if len(values) > 1:
            option = "group" if name in by else name
            null = " (the null group is group=(None,))" if name in by and None in values else ""
            raise InputError(
                f"Several rows match, with {name} being {listing(values)}. "
                f"Choose one with {option}={null}."
            )
