"""Where named columns come from: frames, dicts, Arrow streams and files."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from fastevals._errors import InputError, listing, suggestion
from fastevals.columns.files import File, open_files


@dataclass(frozen=True)
class Source:
    """`untyped` marks a text file, whose columns are text until their use gives them a type."""

    names: Sequence[Any]
    fetch: Callable[[list[str]], Any]
    untyped: bool = False

    def read(self, names: list[str]) -> dict[str, Any]:
        names = list(dict.fromkeys(names))
        _require_columns(names, self.names, "the data")
        table = self.fetch(names) if names else {}
        return {name: table[name] for name in names}


def _require_columns(wanted: list[str], present: Sequence[Any], where: str) -> None:
    for name in wanted:
        if name not in present:
            near = suggestion(name, map(str, present))
            raise InputError(
                f"There is no column {name!r} in {where}.{near} "
                f"The columns are {listing(present, 20)}."
            )
        if list(present).count(name) > 1:
            raise InputError(f"There are two columns called {name!r} in {where}. Rename one.")


def open_source(data: Any) -> Source:
    paths = data if isinstance(data, list | tuple) else [data]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return _from_files(open_files([os.path.expanduser(path) for path in paths]))
    if isinstance(data, Mapping):
        return Source(list(data), lambda _: data)
    if hasattr(data, "columns") and (hasattr(data, "iloc") or hasattr(data, "get_column")):
        # A pandas or Polars frame would convert every column to Arrow, even those that cannot be.
        return Source(list(data.columns), lambda _: data)
    if hasattr(data, "__arrow_c_stream__"):
        try:
            table = pa.table(data)
        except (pa.ArrowException, TypeError) as error:
            raise InputError(f"data must be a table with named columns: {error}") from error
        return Source(table.column_names, lambda _: table)
    raise InputError(
        f"data must be a frame, a dict of columns or a path, not {type(data).__name__}. "
        "To pass arrays, name them: y_true=..., y_pred=..."
    )


def _from_files(files: list[File]) -> Source:
    untyped = {file.format == "csv" for file in files}
    if len(untyped) > 1:
        raise InputError("CSV files cannot be read together with typed files. Use one format.")

    def fetch(names: list[str]) -> pa.Table:
        for file in files:
            _require_columns(names, file.names, file.path)
        try:
            return pa.concat_tables(
                [file.read(names) for file in files], promote_options="permissive"
            )
        except pa.ArrowException as error:
            raise InputError(
                f"The files' columns differ in type: {error}. Make them agree."
            ) from error

    return Source(files[0].names, fetch, untyped.pop())
