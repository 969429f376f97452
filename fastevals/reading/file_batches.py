"""Files that are listed and typed once, and then read in batches as often as needed."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals.columns.slots import Slot, column_names
from fastevals.reading.files import File, Files
from fastevals.reading.one_pass import Batches, Place, read_ahead, regrouped
from fastevals.runtime.progress import start_job

# Text takes several times the room of numbers, and typing it makes copies.
_MOST_TEXT_ROWS = 500_000


class FileBatches:
    def __init__(
        self, paths: list[str], slots: dict[Slot, str], keywords: Mapping[str, Any]
    ) -> None:
        self.names, self._slots = column_names(slots), slots
        self._files = Files(paths, self.names, keywords)
        self._files.schema(self.names)  # refuses an absent column now
        self._stamps = [location.stamp() for location in self._files.locations]
        self._text_schema: pa.Schema | None = None

    def read(self, names: list[str], rows: int, doing: str = "Reading") -> Batches:
        """One or more tables of at most `rows` rows. `doing` titles the progress bar."""
        this_pass = _Pass(self._files, names)
        if self._files.untyped:
            batches = self._typed(this_pass, rows, self._types_of_text(rows))
        else:
            batches = this_pass.batches(rows)
        return Batches(self._watched(batches, doing), this_pass.place_of)

    def require_unchanged(self) -> None:
        for location, stamp in zip(self._files.locations, self._stamps, strict=True):
            if location.stamp() != stamp:
                raise InputError(
                    f"{location.name} changed while it was being read. "
                    "Wait until it is written, or use a copy of it."
                )

    @lazy
    def _length(self) -> int:
        return self._files.length()

    def _watched(self, batches: Iterator[pa.Table], doing: str) -> Iterator[pa.Table]:
        self.require_unchanged()
        advance = start_job(doing, self._length)
        try:
            for batch in read_ahead(batches):
                yield batch
                advance(len(batch))
        except InputError:
            self.require_unchanged()  # a file that is being written looks damaged
            raise
        self.require_unchanged()

    def _types_of_text(self, rows: int) -> pa.Schema:
        from fastevals.reading.text_batches import choose_schema

        if self._text_schema is None:
            text = _Pass(self._files, self.names).batches(min(rows, _MOST_TEXT_ROWS))
            stored = self._files.schema(self.names)
            watched = self._watched(text, "Choosing types")
            self._text_schema = choose_schema(watched, stored, self._slots)
        return self._text_schema

    def _typed(self, this_pass: "_Pass", rows: int, types: pa.Schema) -> Iterator[pa.Table]:
        from fastevals.reading.text_batches import typed_batch

        schema = pa.schema(map(types.field, this_pass.names))
        with Batches(this_pass.batches(min(rows, _MOST_TEXT_ROWS)), this_pass.place_of) as text:
            yield from regrouped((typed_batch(batch, schema) for batch in text), rows, schema)


class _Pass:
    """One reading of the files as they are stored, which notes where each begins."""

    def __init__(self, files: Files, names: list[str]) -> None:
        self._files, self.names = files, names
        self._starts: dict[File, int] = {}

    def batches(self, rows: int) -> Iterator[pa.Table]:
        return regrouped(self._pieces(rows), rows, self._files.schema(self.names))

    def _pieces(self, rows: int) -> Iterator[pa.Table]:
        start = 0
        for file, piece in self._files.pieces(self.names, rows):
            self._starts.setdefault(file, start)
            start += len(piece)
            yield piece

    def place_of(self, row: int) -> Place:
        files, starts = zip(*self._starts.copy().items(), strict=True)  # the reader may add one
        position = bisect_right(starts, row) - 1
        return Place(files[position].location.name, row - starts[position])
