"""Delta, Iceberg and Hudi tables, each read at one version by its makers' library.

Their folders also hold rows that were replaced, deleted or never committed.
"""

import os
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from fastevals._errors import InputError, explained
from fastevals.reading.formats import File, Piece
from fastevals.reading.paths import Location

ICEBERG_METADATA = re.compile(r"(v(?P<version>\d+)|\d+-[\w-]+)(\.gz)?\.metadata\.json(\.gz)?")
_BYTES_A_ROW = 16  # a guess, for files whose writer did not count their rows


class Part(NamedTuple):
    """The least that a library can read alone. `paths` lead to its files from the table's root."""

    paths: list[str]
    rows: int
    handle: Any


class LakeTable(File):
    """`chosen` are the paths of the folders and files in it to read, with "." for all of it."""

    kind: str
    package: str

    def __init__(self, location: Location, chosen: set[str]) -> None:
        self.location, self._title = location, f"the {self.kind} table {location.name}"
        self._uri = location.path if location.is_local else location.name
        self._is_whole = "." in chosen
        if not find_spec(self.package):
            raise InputError(
                f"Reading {self._title} needs the package {self.package}: "
                f"pip install {self.package}"
            )
        with self._explained():
            parts = sorted(self._load(), key=lambda part: part.paths)
        super().__init__(location, self.stored)
        self._parts = [part for part in parts if self._is_whole or self._is_among(part, chosen)]
        if not self._parts and not self._is_whole:
            raise InputError(
                f"{min(chosen)} has no current rows of {self._title}. Name the table's folder, or "
                "copy the files out of it."
            )

    @abstractmethod
    def _load(self) -> Iterator[Part]:
        """Those of the current version. It also sets `stored`."""

    @abstractmethod
    def _batches(self, columns: list[str]) -> Iterator[Piece]: ...

    def length(self, enough: int) -> int:
        return sum(part.rows for part in self._parts)

    def _stored_pieces(self, names: list[str], rows: int | None) -> Iterator[Piece]:
        with self._explained():
            yield from self._batches(self._outer(names))

    def _is_among(self, part: Part, chosen: set[str]) -> bool:
        paths = map(PurePosixPath, part.paths)
        found = [not chosen.isdisjoint(map(str, [path, *path.parents])) for path in paths]
        if any(found) and not all(found):
            raise InputError(
                f"The path leaves out {part.paths[found.index(False)]}, but only whole partitions "
                f"of {self._title} can be read. Name the folder of the table or of a partition."
            )
        return any(found)

    def _explained(self) -> AbstractContextManager[None]:
        """The libraries' own errors have no other base in common."""
        return explained(f"{self.package} cannot read {self._title}", "", Exception)


class Delta(LakeTable):
    kind, package = "Delta", "deltalake"

    def _load(self) -> Iterator[Part]:
        from deltalake import DeltaTable

        self._lake = DeltaTable(self._uri)
        self.stored = pa.schema(self._lake.schema().to_arrow())
        actions = pa.table(self._lake.get_add_actions())
        used = {"path", "num_records", "size_bytes", "partition"}.intersection(actions.schema.names)
        partitions = defaultdict(list)
        for file in actions.select(list(used)).to_pylist():
            conditions = (_condition(*pair) for pair in (file.get("partition") or {}).items())
            partitions[" AND ".join(conditions)].append(file)
        for predicate, files in partitions.items():
            rows = sum(file["num_records"] or file["size_bytes"] // _BYTES_A_ROW for file in files)
            yield Part([unquote(file["path"]) for file in files], rows, predicate or None)

    def _batches(self, columns: list[str]) -> Iterator[Piece]:
        in_one_order = {"datafusion.execution.target_partitions": "1"}  # on every reading
        for predicate in [None] if self._is_whole else [part.handle for part in self._parts]:
            scan = self._lake.scan(columns, predicate, session_config=in_one_order)
            yield from pa.RecordBatchReader.from_stream(scan)


def _condition(column: str, value: Any) -> str:
    """The SQL that picks one value of a partition's column."""
    name, text = column.replace('"', '""'), str(value).replace("'", "''")
    literal = "NULL" if value is None else text if isinstance(value, bool) else f"'{text}'"
    return f'("{name}" IS NOT DISTINCT FROM {literal})'


class Iceberg(LakeTable):
    """A file of metadata among the chosen paths stands for the table at that version."""

    kind, package = "Iceberg", "pyiceberg"

    def __init__(self, location: Location, chosen: set[str]) -> None:
        files = iceberg_metadata(location)
        named = [file for file in files if f"metadata/{file.base_name}" in chosen]
        self._candidates = named if len(named) == len(chosen) == 1 else files
        super().__init__(location, {"."} if self._candidates is named else chosen)

    def _load(self) -> Iterator[Part]:
        from pyiceberg.table import StaticTable

        self._lake = StaticTable.from_metadata(self._current_metadata())
        self.stored, home = self._lake.schema().as_arrow(), self._lake.location().rstrip("/")
        path = re.sub(r"^\w+:(//)?", "", home)
        if self.location.is_local and os.path.realpath(path) != self.location.path:
            raise InputError(
                f"The metadata of {self._title} lead to the files in {home}. Read it there."
            )
        for task in self._lake.scan().plan_files():
            yield Part([task.file.file_path.removeprefix(f"{home}/")], task.file.record_count, task)

    def _current_metadata(self) -> str:
        """A catalog commits after the file is written, but naming one v1, v2... is the commit."""
        names = [file.base_name for file in self._candidates]
        numbered = {
            int(match["version"]): name
            for name in names
            if (match := ICEBERG_METADATA.fullmatch(name)) and match["version"]
        }
        if len(numbered) == len(names) or len(names) == 1:
            return f"{self._uri}/metadata/{numbered[max(numbered)] if numbered else names[0]}"
        if self.location.child("metadata").child("version-hint.text").found():
            return self._uri
        raise InputError(
            f"Only its catalog knows the current version of {self._title}, since a commit that "
            "failed leaves its metadata too. Name the file that pyiceberg gives as the table's "
            f"metadata_location. If no commit failed, that is {self._candidates[-1].name}"
        )

    def _batches(self, columns: list[str]) -> Iterator[Piece]:
        from pyiceberg.expressions import AlwaysTrue
        from pyiceberg.io.pyarrow import ArrowScan

        table = self._lake
        scan = ArrowScan(table.metadata, table.io, table.schema().select(*columns), AlwaysTrue())
        for part in self._parts:  # given all the files, it would read them all ahead
            yield from scan.to_record_batches([part.handle])


def iceberg_metadata(root: Location) -> list[Location]:
    files = root.child("metadata").children() if root.has_folder("metadata") else []
    return [file for file in files if ICEBERG_METADATA.fullmatch(file.base_name)]


class Hudi(LakeTable):
    kind, package = "Hudi", "hudi"

    def _load(self) -> Iterator[Part]:
        from hudi import HudiTable

        self._lake = HudiTable(self._uri)
        self.stored = self._lake.get_schema_with_meta_fields()
        # A pattern could miss a slice that has only logs, which are hidden, so none is read alone.
        partitions = defaultdict(list)
        for group in sorted(self._lake.get_file_slices(), key=lambda group: group.file_id):
            partitions[group.partition_path].append(group)
        for groups in partitions.values():
            paths = [g.base_file_relative_path() or g.log_files_relative_paths()[0] for g in groups]
            rows = sum(g.num_records or g.total_size_bytes() // _BYTES_A_ROW for g in groups)
            yield Part(paths, rows, groups)

    def _batches(self, columns: list[str]) -> Iterator[Piece]:
        from hudi import HudiReadOptions

        options = HudiReadOptions(projection=columns)
        reader = self._lake.create_file_group_reader_with_options(options)
        for group in (group for part in self._parts for group in part.handle):
            yield from reader.read_file_slice_stream(group, options)


def kind_of_table(folder: Location) -> type[LakeTable] | None:
    """That of the table whose root this is."""
    if folder.has_folder("_delta_log"):
        return Delta
    if folder.has_folder(".hoodie"):
        return Hudi
    return Iceberg if iceberg_metadata(folder) else None
