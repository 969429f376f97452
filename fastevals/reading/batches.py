"""Reading the named columns a batch at a time, so that the data need not fit in memory."""

from typing import Any

import pyarrow as pa

from fastevals.columns.keywords import Columns
from fastevals.columns.slots import column_names, named_slots
from fastevals.reading.file_batches import FileBatches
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
