"""Reading the named columns of files, as one table or a piece at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from fastevals._errors import InputError, listing, suggestion
from fastevals.columns.formats import FORMATS, Csv, Format
from fastevals.columns.paths import Location, locate


def require_columns(wanted: list[str], present: Sequence[Any], where: str) -> None:
    for name in wanted:
        if name not in present:
            near = suggestion(name, map(str, present))
            raise InputError(
                f"There is no column {name!r} in {where}.{near} "
                f"The columns are {listing(present, 20)}."
            )
        if list(present).count(name) > 1:
            raise InputError(f"There are two columns called {name!r} in {where}. Rename one.")


def _format_of(location: Location) -> Format:
    suffix = PurePath(location.path).suffix.lower()
    if suffix not in FORMATS:
        raise InputError(
            f"Cannot tell the format of {location.name} from its name. Use one of "
            f"{listing(FORMATS, len(FORMATS))}, or read the file yourself and pass the frame."
        )
    return FORMATS[suffix]


class File:
    """`partitions` are the columns that its folders give, unless it stores them itself."""

    def __init__(self, location: Location) -> None:
        self.location, self.format = location, _format_of(location)
        with self._opened() as file:
            self._stored = self.format.schema(file)
            stored = self._stored.names
        self.partitions: dict[str, pa.Scalar] = {
            key: pa.scalar(value, pa.string())
            for key, value in location.partitions.items()
            if key not in stored
        }
        self.names: list[str] = [*stored, *self.partitions]

    @contextmanager
    def _opened(self) -> Iterator[pa.NativeFile]:
        try:
            # It closes with its last reference: Arrow's threads may still be reading ahead.
            yield self.location.open()
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(
                f"Cannot read {self.location.name} as {self.format.name}: {error} "
                "The file may be damaged, cut short or of another format; export it again."
            ) from error

    def schema(self, names: list[str]) -> pa.Schema:
        types = {key: value.type for key, value in self.partitions.items()}
        return pa.schema(
            (name, types[name] if name in types else self._stored.field(name).type)
            for name in names
        )

    def length(self, enough: int) -> int:
        with self._opened() as file:
            return self.format.length(file, enough)

    def read(self, names: list[str]) -> pa.Table:
        with self._opened() as file:
            return self._completed(self.format.read(file, self._to_read(names)), names)

    def pieces(self, names: list[str], rows: int) -> Iterator[pa.Table]:
        with self._opened() as file:
            for piece in self.format.pieces(file, self._to_read(names), rows):
                yield self._completed(piece, names)

    def _to_read(self, names: list[str]) -> list[str]:
        """At least one column, which tells how many rows share the partitions' values."""
        return [name for name in names if name not in self.partitions] or self.names[:1]

    def _completed(self, stored: pa.Table | pa.RecordBatch, names: list[str]) -> pa.Table:
        known, rows = self.partitions, stored.num_rows
        columns = [pa.repeat(known[n], rows) if n in known else stored[n] for n in names]
        return pa.Table.from_arrays(columns, names)


class Files:
    """Files that are one table. If `untyped`, its columns are text until used."""

    def __init__(self, paths: list[str]) -> None:
        self._files = [File(location) for path in paths for location in locate(path)]
        self.names = self._files[0].names
        untyped = {isinstance(file.format, Csv) for file in self._files}
        if len(untyped) > 1:
            raise InputError("CSV files cannot be read together with typed files. Use one format.")
        self.untyped = untyped.pop()
        if not self.untyped:
            for key in {key for file in self._files for key in file.partitions}:
                _type_partition(key, [file for file in self._files if key in file.partitions])

    def schema(self, names: list[str]) -> pa.Schema:
        """The types that hold these columns of every file."""
        for file in self._files:
            require_columns(names, file.names, file.location.name)
        with _agreeing():
            schemas = [file.schema(names) for file in self._files]
            return pa.unify_schemas(schemas, promote_options="permissive")

    def longer_than(self, rows: int) -> bool:
        return any((rows := rows - file.length(rows)) < 0 for file in self._files)

    def read(self, names: list[str]) -> pa.Table:
        schema = self.schema(names)
        return pa.concat_tables(_conformed(file.read(names), schema) for file in self._files)

    def pieces(self, names: list[str], rows: int) -> Iterator[pa.Table]:
        schema = self.schema(names)
        for file in self._files:
            for piece in file.pieces(names, rows):
                yield _conformed(piece, schema)


def _type_partition(key: str, files: list[File]) -> None:
    """Give a key's values one type, as a text file's column of groups would get."""
    from fastevals.columns.column import Column
    from fastevals.columns.text import as_keys

    text = pa.chunked_array([[file.partitions[key].as_py() for file in files]], pa.string())
    values = as_keys(Column(key, text)).values
    typed = values if isinstance(values, pa.ChunkedArray) else pa.array(values)
    for file, value in zip(files, typed, strict=True):
        file.partitions[key] = value


@contextmanager
def _agreeing() -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise InputError(f"The files' columns differ in type: {error}. Make them agree.") from error


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    with _agreeing():
        return table if table.schema == schema else table.cast(schema)
