"""Giving types to the columns of a text file, by what each column is for.

Arrow's own inference would merge the labels 01 and 1, turn a class called NA into null, and fail
when integers become decimals late in a file. So text files are read as text, and typed here.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastevals.columns.arrays import as_values
from fastevals.columns.column import Column

_MISSING = ["na", "n/a", "nan", "null", "none", "#n/a"]
# Read as numbers, these would lose their identity.
_CODE = r"^[-+]?(0\d+|\d{19,})$"
_FRACTION = r"^[-+]?\d*\.\d*[1-9]"
_ANY_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_BOOLEAN = r"(?i)^(true|false)$"


def _blank_to_null(text: pa.ChunkedArray, also: list[str]) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(["", *also])), None, text)


def _matches(text: pa.Array, pattern: str) -> int:
    return int(pc.sum(pc.match_substring_regex(text, pattern), min_count=0).as_py())


def _numeric(distinct: pa.Array) -> bool:
    numbers = _matches(distinct, _ANY_NUMBER) - _matches(distinct, _CODE)
    return len(distinct) in (numbers, _matches(distinct, _BOOLEAN))


def _distinct(column: Column) -> pa.Array:
    return pc.unique(_blank_to_null(pc.unique(column.values), _MISSING)).drop_null()


def _as_text(column: Column) -> Column:
    """With 1.0 as 1, which is the same label."""
    text = _blank_to_null(column.values, [])
    return replace(
        column, values=pc.replace_substring_regex(text, r"^(-?(?:0|[1-9]\d*))\.0+$", r"\1")
    )


def as_numbers(column: Column) -> Column:
    text = pc.ascii_ltrim(_blank_to_null(column.values, _MISSING), "+")
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        try:
            return replace(column, values=as_values(text.cast(kind), column.name))
        except pa.ArrowInvalid:
            continue
    readable = pc.match_substring_regex(text, _ANY_NUMBER).fill_null(True)
    return column.refuse(
        np.logical_not(readable.to_numpy()),
        "text that is not a number",
        "Write numbers like 1234.5, and leave missing ones empty.",
    )


def as_outcomes(columns: list[Column]) -> list[Column]:
    """Targets and predictions become numbers together or not at all.

    Among numbers NA is a missing value, and among other text it is a label. Columns of mostly
    fractions are numbers whatever else is in them, so that a stray word is reported.
    """
    distinct = [_distinct(column) for column in columns]
    fractions = sum(_matches(text, _FRACTION) for text in distinct)
    if 2 * fractions > sum(map(len, distinct)) or (fractions and all(map(_numeric, distinct))):
        return [as_numbers(column) for column in columns]
    if not all(map(_numeric, distinct)):
        return [_as_text(column) for column in columns]
    long = any(_matches(text, r"\d{16}") for text in distinct)  # too long to pass through float
    return [as_numbers(_as_text(column) if long else column) for column in columns]


def as_keys(column: Column) -> Column:
    """Groups and clusters become numbers, unless that would merge two of them."""
    column = _as_text(column)
    if not _numeric(distinct := _distinct(column)):
        return column
    numbers = as_numbers(replace(column, values=pa.chunked_array([distinct]))).values
    return as_numbers(column) if len(np.unique(numbers)) == len(distinct) else column
