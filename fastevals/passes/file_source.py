"""Files as data that can be read again."""

from typing import Any

from fastevals.columns.keywords import Columns
from fastevals.columns.slots import named_slots
from fastevals.passes.source import Rereadable, Result, Scan
from fastevals.reading.file_batches import FileBatches

_ROWS_PER_BATCH = 2**20


class FileSource(Rereadable):
    """All the files are one partition."""

    most_bytes = 500_000_000
    notices_changes = True

    def __init__(self, paths: list[str], keywords: Columns, by: Any) -> None:
        self._files = FileBatches(paths, named_slots(keywords, by), keywords)

    def scan(self, scan: Scan[Result], names: list[str], doing: str) -> Result:
        with self._files.read(names, _ROWS_PER_BATCH, doing) as batches:
            return scan.of_partition(0, batches)
