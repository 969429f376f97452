"""Reading the named columns of files."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from fastevals._errors import InputError, listing

_FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "ipc",
    ".feather": "ipc",
    ".ipc": "ipc",
    ".csv": "csv",
}


def _format_of(path: str) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise InputError(
            f"Cannot tell the format of {path} from its name. Use one of {listing(_FORMATS)}, "
            "or read the file yourself and pass the frame."
        )
    return _FORMATS[suffix]


def _expand(path: str) -> list[str]:
    if os.path.isfile(path):
        return [path]
    found = sorted(glob.glob(path, recursive=True))
    if not found:
        raise InputError(f"There is no file {path}. Check the path.")
    return found


class File:
    def __init__(self, path: str) -> None:
        self.path, self.format = path, _format_of(path)
        with self._reading():
            self.names: list[str] = self._schema().names

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(
                f"Cannot read {self.path} as {self.format}: {error} "
                "The file may be damaged, cut short or of another format; export it again."
            ) from error

    def _schema(self) -> pa.Schema:
        if self.format == "parquet":
            import pyarrow.parquet as pq

            return pq.read_schema(self.path)
        if self.format == "ipc":
            with pa.ipc.open_file(self.path) as reader:
                return reader.schema
        from pyarrow import csv

        with csv.open_csv(
            self.path, parse_options=csv.ParseOptions(newlines_in_values=True)
        ) as reader:
            return reader.schema

    def read(self, names: list[str]) -> pa.Table:
        with self._reading():
            if self.format == "parquet":
                import pyarrow.parquet as pq

                return pq.ParquetFile(self.path).read(names)
            if self.format == "ipc":
                from pyarrow import feather

                table = feather.read_table(self.path, names, memory_map=False)
                table.validate(full=True)
                return table
            from pyarrow import csv

            options: dict[str, Any] = {
                "include_columns": names,
                "column_types": dict.fromkeys(names, pa.string()),
            }
            return csv.read_csv(
                self.path,
                parse_options=csv.ParseOptions(newlines_in_values=True),
                convert_options=csv.ConvertOptions(**options),
            )


def open_files(paths: list[str]) -> list[File]:
    return [File(file) for path in paths for file in _expand(path)]
