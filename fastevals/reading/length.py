"""Whether data has too many rows to be read whole."""

from collections import deque
from itertools import chain
from typing import Any

import pyarrow as pa

from fastevals.columns.keywords import Columns
from fastevals.columns.slots import column_names, slots_with_groups
from fastevals.reading.files import Files
from fastevals.reading.paths import paths_of
from fastevals.reading.sources import is_stream, open_stream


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
