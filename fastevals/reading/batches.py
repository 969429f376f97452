"""Reading the named columns a batch at a time, so that the data need not fit in memory."""

from collections import deque
from itertools import chain
from typing import Any

import pyarrow as pa

from fastevals.columns.keywords import Columns
from fastevals.columns.slots import column_names, named_slots, slots_with_groups
from fastevals.reading.file_batches import FileBatches
from fastevals.reading.files import Files
from fastevals.reading.one_pass import Batches, Place, regrouped
from fastevals.reading.paths import paths_of
from fastevals.reading.sources import is_stream, open_stream


def batches_of(data: Any, keywords: Columns, by: Any, rows: int = 4_000_000) -> Batches:
    """One or more tables of at most `rows` rows, typed alike. Data in memory comes as it is."""
    if paths := paths_of(data):
        files = FileBatches(paths, named_slots(keywords, by), keywords)
        return files.read(files.names, rows)
    if not is_stream(data):
        return Batches([data], place_of=None)
    # Not read ahead, since a stream may wrap a cursor that is bound to this thread.
    reader = open_stream(data, column_names(named_slots(keywords, by)))
    tables = regrouped(map(pa.table, reader), rows, reader.schema)
    return Batches(tables, lambda row: Place("the stream", row))


def beyond(data: Any, keywords: Columns, by: Any, most_rows: int) -> tuple[Any, bool]:
    """The data to use from now on, and whether it has over `most_rows` rows to read in batches.

    The length of a text file is estimated. A stream is used up, and what takes its place has
    only the named columns.
    """
    paths = paths_of(data)
    if not paths and not is_stream(data):
        return data, False
    slots = slots_with_groups(keywords, by)
    if not all(isinstance(column, str) for column in slots.values()):
        return data, False  # one column is in memory already, and pairs with the whole data
    if paths:
        return data, Files(paths, column_names(slots), keywords).longer_than(most_rows)
    reader, rows = open_stream(data, column_names(slots)), 0
    counted: deque[pa.RecordBatch] = deque()
    for batch in reader:
        counted.append(batch)
        if (rows := rows + len(batch)) > most_rows:
            replayed = (counted.popleft() for _ in range(len(counted)))  # popping frees them
            return pa.RecordBatchReader.from_batches(reader.schema, chain(replayed, reader)), True
    return pa.Table.from_batches(counted, reader.schema), False
