"""Typing the batches of text files as their whole columns would be typed, in two passes."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from fastevals.columns.arrays import as_arrow
from fastevals.columns.column import Column
from fastevals.columns.slots import NUMBER_OR_LABEL_KEYWORDS, NUMERIC_KEYWORDS, Slot
from fastevals.reading.text import as_type, deciding_values, types_by_use

# Whether outcomes are mostly fractions is judged by this many distinct values of each.
_MOST_OUTCOMES = 100_000


def choose_schema(
    batches: Iterable[pa.Table], stored: pa.Schema, names: dict[Slot, str]
) -> pa.Schema:
    """The first pass. A column that has several uses is typed as an outcome, or else a number."""
    lists = [field for field in stored if field.type != pa.string()]
    names = {slot: name for slot, name in names.items() if stored.field(name) not in lists}
    outcomes = {
        name: slot for slot, name in names.items() if slot.keyword in NUMBER_OR_LABEL_KEYWORDS
    }
    numbers = {name: slot for slot, name in names.items() if slot.keyword in NUMERIC_KEYWORDS}
    main_use = {name: slot for slot, name in names.items()} | numbers | outcomes
    # Keys have no limit, since any two of them might become the same number.
    limits = dict.fromkeys(numbers, 0) | dict.fromkeys(outcomes, _MOST_OUTCOMES)
    samples = dict.fromkeys(main_use, pa.array([], pa.string()))
    for batch in batches:
        for name, sample in samples.items():
            samples[name] = _extended(sample, batch[name], limits.get(name))
    columns = {
        slot: Column(f"The column {name!r}", pa.chunked_array([samples[name]]))
        for slot, name in names.items()
    }
    types = types_by_use(columns)
    return pa.schema([*lists, *((name, types[slot]) for name, slot in main_use.items())])


def typed_batch(batch: pa.Table, schema: pa.Schema) -> pa.Table:
    """The work of every later pass."""
    columns = [
        as_type(Column(f"The column {field.name!r}", batch[field.name]), field.type)
        for field in schema
    ]
    return pa.table([as_arrow(column.values) for column in columns], schema.names)


def _extended(sample: pa.Array, more: pa.ChunkedArray, limit: int | None) -> pa.Array:
    """The distinct values of both or, past the first `limit`, only those that decide the type."""
    values = pa.chunked_array([sample, *more.chunks], pa.string())
    if limit is None or len(sample) < limit:
        values = pa.chunked_array([pc.unique(values)])
    if limit is None or len(values) <= limit:
        return values.combine_chunks()
    return pa.concat_arrays([values[:limit].combine_chunks(), deciding_values(values[limit:])])
