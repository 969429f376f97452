"""A state's segments: the groups, or the combinations of group and unit, that it has seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.columns.arrays import is_ordered, is_text
from fastevals.columns.column import columns_of
from fastevals.columns.decimals import is_decimal, nearest_floats
from fastevals.columns.encoding import ranked_together

_ANY_INTEGER = pa.decimal128(20, 0)


@dataclass(frozen=True, eq=False)
class Segments:
    """`keys` are the `by` columns and then any of the unit, sorted. With none, there is one."""

    keys: list[pa.Array]
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def types(self) -> list[pa.DataType]:
        return [keys.type for keys in self.keys]

    @classmethod
    def union(cls, parts: Sequence["Segments"], names: list[str]) -> tuple["Segments", list[Array]]:
        """The segments of all, and the places there of each one's."""
        rows = np.concatenate([segments.rows for segments in parts])
        columns = [
            concatenated_keys([segments.keys[number] for segments in parts], name)
            for number, name in enumerate(names)
        ]
        places, keys = ranks_of(columns, len(rows))
        ends = np.cumsum([len(segments) for segments in parts])
        return cls(keys, np.bincount(places, rows)), np.split(places, ends[:-1])


def ranks_of(columns: list[pa.Array], size: int) -> tuple[Array, list[pa.Array]]:
    """The rank of each combination of values, and the distinct ones in order."""
    if not columns:
        return np.zeros(size, np.int64), []
    ranks, keys = ranked_together([column.encoded for column in columns_of(columns)])
    return ranks.astype(np.int64), keys


def _beside_decimals(parts: list[pa.Array]) -> list[pa.Array]:
    """Left to itself, Arrow would round decimals twice, or find them too short for integers."""
    if any(pa.types.is_floating(keys.type) for keys in parts):
        return [_as_floats(keys) if is_decimal(keys) else keys for keys in parts]
    return [keys.cast(_ANY_INTEGER) if pa.types.is_integer(keys.type) else keys for keys in parts]


def _as_floats(decimals: pa.Array) -> pa.Array:
    return pa.array(nearest_floats(pa.chunked_array([decimals])), from_pandas=True)


def _beside_padded_numbers(parts: list[pa.Array]) -> list[pa.Array]:
    """Read alone, shard=007 is text and shard=100 a number. Together both are text.

    A number that is shorter than the padding, such as 7, may be a key that lost its zeros.
    """
    import pyarrow.compute as pc

    texts = pa.chunked_array([keys.cast(pa.string()) for keys in parts if is_text(keys.type)])
    if pc.any(pc.match_substring_regex(texts, r"^\d+\.\d*0$")).as_py():  # release=1.10 and 1.1
        return [keys.cast(pa.string()) for keys in parts]
    padded = texts.filter(pc.match_substring_regex(texts, r"^0\d+$"))
    if not len(padded):
        return parts
    least_unpadded = 10 ** (pc.max(pc.binary_length(padded)).as_py() - 1)
    return [
        keys.cast(pa.string())
        if pa.types.is_integer(keys.type) and pc.min(keys).as_py() >= least_unpadded
        else keys
        for keys in parts
    ]


def concatenated_keys(parts: list[pa.Array], name: str) -> pa.Array | pa.ChunkedArray:
    if all(keys.type == parts[0].type for keys in parts):
        return pa.chunked_array(parts).combine_chunks()
    # A column of nothing but nulls has whatever type its source guessed.
    typed = [keys if keys.null_count < len(keys) else pa.nulls(len(keys)) for keys in parts]
    if len({keys.type for keys in typed} - {pa.null()}) > 1:  # an order holds if all declare it
        typed = [keys.dictionary_decode() if is_ordered(keys) else keys for keys in typed]
    if any(map(is_decimal, typed)):
        typed = _beside_decimals(typed)
    if 0 < sum(is_text(keys.type) for keys in typed) < len(typed):
        typed = _beside_padded_numbers(typed)
    try:
        tables = [pa.table({name: keys}) for keys in typed]
        return pa.concat_tables(tables, promote_options="permissive")[name]
    except pa.ArrowException as error:
        first, *_, last = dict.fromkeys(keys.type for keys in typed if keys.type != pa.null())
        raise InputError(
            f"The column {name!r} holds {first} in some rows and {last} in others. "
            "Give every batch one type."
        ) from error
