"""Copies of small batches, which wait to be summarised together."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals.columns.arrays import Values, as_values, decoded, is_ordered
from fastevals.columns.decimals import is_decimal, nearest_floats
from fastevals.columns.matrix import Entry
from fastevals.columns.slots import NUMERIC_KEYWORDS, Slot
from fastevals.reading.paths import paths_of
from fastevals.reading.sources import is_stream, open_source
from fastevals.states.precedent import Precedent
from fastevals.states.settings import Settings

MOST_ROWS_OF_A_SMALL_BATCH = 1 << 16
MOST_BYTES = 1 << 24
_BYTES_OF_AN_EMPTY_ARRAY = 150
_WEIGHTS, _COUNTS = Slot("sample_weight"), Slot("count")
# Arrays of these types need no conversion.
_PLAIN_TYPES = frozenset(np.dtype(code) for code in ("?", "i4", "i8", "f4", "f8"))


class Buffer:
    """Takes only batches that its precedent covers. `rows` is what they will add to the state's."""

    def __init__(self, precedent: Precedent) -> None:
        self._precedent, self._room = precedent, precedent.most_rows
        self._batches: list[dict[Slot, Values]] = []
        self.rows = self._bytes = 0

    def emptied(self) -> "Buffer":
        return Buffer(replace(self._precedent, most_rows=self._room))

    def take(self, columns: dict[Slot, Values]) -> bool:
        """Whether the batch now waits here."""
        size = len(next(iter(columns.values())))
        if size > self._room or self._bytes > MOST_BYTES or not self._precedent.covers(columns):
            return False
        if not (rows := _rows_counted(columns, size)):
            return False
        for values in columns.values():
            # Older Arrow has no nbytes for views.
            self._bytes += (
                values.nbytes if isinstance(values, np.ndarray) else values.get_total_buffer_size()
            )
            self._bytes += _BYTES_OF_AN_EMPTY_ARRAY
        self._room -= size
        self.rows += rows
        self._batches.append(columns)
        return True

    def columns(self) -> dict[Slot, Values]:
        return {
            slot: _joined([batch[slot] for batch in self._batches]) for slot in self._batches[0]
        }


def copies_if_small(columns: Mapping[Slot, Any]) -> dict[Slot, Values] | None:
    """None for a batch that is large, empty or unreadable."""
    copies = {}
    try:
        for slot, column in columns.items():
            if not 0 < len(column) <= MOST_ROWS_OF_A_SMALL_BATCH:
                return None
            copies[slot] = _copy(column)
            if slot.keyword in NUMERIC_KEYWORDS and is_decimal(copies[slot]):
                copies[slot] = nearest_floats(copies[slot])  # so that their range is checked
    except (InputError, TypeError):
        return None
    return copies


def columns_in_memory(data: Any, settings: Settings) -> dict[Slot, Any]:
    """Those of a frame or a dict. There are none for files, streams or whatever lacks one."""
    if not paths_of(data) and not is_stream(data):
        with suppress(InputError):
            names = list(settings.slots.values())
            columns = open_source(data, names, None).read(names)
            return {slot: columns[name] for slot, name in settings.slots.items()}
    return {}


def _copy(column: Any) -> Values:
    column = column.values if isinstance(column, Entry) else column
    is_plain = type(column) is np.ndarray and column.ndim == 1 and column.dtype in _PLAIN_TYPES
    values = column if is_plain else as_values(column, "")
    if isinstance(values, np.ndarray):
        return values.copy()
    if is_ordered(values):  # whose groups come in the declared order
        return pa.chunked_array([pa.concat_arrays(values.unify_dictionaries().chunks)])
    if pa.types.is_dictionary(values.type):  # each batch may have other categories
        values = decoded(values)
    # Arrow's arrays can lie in the caller's memory too, and a slice keeps its whole parent alive.
    return pa.chunked_array([pa.concat_arrays(values.chunks)])


def _joined(parts: list[Values]) -> Values:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return pa.chunked_array([part.chunk(0) for part in parts])


def _rows_counted(columns: dict[Slot, Values], size: int) -> int:
    """A row of no weight is left out."""
    weights, counts = columns.get(_WEIGHTS), columns.get(_COUNTS)
    if counts is None:
        return size if weights is None else int(np.count_nonzero(weights))
    return int((counts if weights is None else counts[weights > 0]).sum(dtype=float))
