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
_DECIMAL = r"^-?((0|[1-9]\d{0,17})(\.\d*)?|\.\d+)([eE][-+]?\d+)?$"
_ANY_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_BOOLEAN = r"(?i)^(true|false)$"


def _blank_to_null(text: pa.ChunkedArray, also: list[str]) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(["", *also])), None, text)


def _all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, pattern), min_count=0).as_py())


def as_numbers(column: Column) -> Column:
    text = _blank_to_null(column.values, _MISSING)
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


def as_labels(columns: list[Column]) -> list[Column]:
    """Columns whose values are compared with one another become numbers together or not at all.

    Among numbers NA is a missing value, and among other text it is a label.
    """
    distinct = [_blank_to_null(pc.unique(column.values), _MISSING) for column in columns]
    if all(_all_match(text, _DECIMAL) or _all_match(text, _BOOLEAN) for text in distinct):
        return [as_numbers(column) for column in columns]
    return [
        # 1 and 1.0 are one label here too.
        replace(
            column,
            values=pc.replace_substring_regex(
                _blank_to_null(column.values, []), r"^(-?(?:0|[1-9]\d*))\.0+$", r"\1"
            ),
        )
        for column in columns
    ]
