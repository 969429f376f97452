"""A file or a folder on any of Arrow's filesystems."""

import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import pyarrow as pa

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

Partitions = Mapping[str, str | None]


class Location(NamedTuple):
    """`name` is the file as the user would write it, and `path` as its `filesystem` does.

    `partitions` has the text of the key=value folders that it lies in.
    """

    name: str
    filesystem: Any
    path: str
    partitions: Partitions

    @property
    def base_name(self) -> str:
        return PurePath(self.path).name

    @property
    def parent(self) -> "Location":
        name, path = self.name.rstrip("/").rpartition("/")[0], PurePath(self.path).parent.as_posix()
        keys = self.partitions.keys() & partitions_in(path).keys()
        return Location(name, self.filesystem, path, {key: self.partitions[key] for key in keys})

    @property
    def is_local(self) -> bool:
        return bool(self.filesystem.type_name == "local")

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def stamp(self) -> tuple[int | None, int | None]:
        """Its size and time of change, which are None once it is gone."""
        info = self.filesystem.get_file_info(self.path)
        return info.size, info.mtime_ns

    def exists(self) -> bool:
        """A link exists even if what it points to does not, so that reading it is an error."""
        return os.path.lexists(self.path) if self.is_local else self._kind() != "NotFound"

    def is_folder(self) -> bool:
        return os.path.isdir(self.path) if self.is_local else self._kind() == "Directory"

    def identity(self) -> Hashable:
        """What is the same for every spelling of it, and every link to it."""
        if not self.is_local:
            return urlsplit(self.name).scheme, urlsplit(self.name).netloc, self.path
        status = os.stat(self.path)
        if not status.st_ino:  # some mounts do not number their files
            return os.path.realpath(self.path)
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns

    def child(self, base_name: str, is_folder: bool = False) -> "Location":
        name = f"{self.name.rstrip('/')}/{base_name}" if self.name else base_name
        partitions = {**self.partitions, **partitions_in(base_name if is_folder else "")}
        return Location(name, self.filesystem, f"{self.path.rstrip('/')}/{base_name}", partitions)

    def listing(self) -> "Listing":
        from pyarrow.fs import FileSelector, FileType

        if self.is_local:  # Arrow would leave out a link to nothing
            is_folder = {entry.name: entry.is_dir() for entry in os.scandir(self.path)}
        else:
            entries = self.filesystem.get_file_info(FileSelector(self.path))
            is_folder = {entry.base_name: entry.type == FileType.Directory for entry in entries}
        return Listing(
            self,
            files=[self.child(name) for name in sorted(is_folder) if not is_folder[name]],
            folders=[self.child(name, True) for name in sorted(is_folder) if is_folder[name]],
        )

    def _kind(self) -> str:
        return str(self.filesystem.get_file_info(self.path).type.name)


class Listing(NamedTuple):
    folder: Location
    files: list[Location]
    folders: list[Location]


def partitions_in(folders: str) -> Partitions:
    """Arrow's discovery of Hive keys would merge 01 with 1, and fails on a key that is all null."""
    pairs = (folder.partition("=") for folder in PurePath(os.path.normpath(folders)).parts)
    return {
        unquote(key): None if value == _HIVE_NULL else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def is_hidden(base_name: str) -> bool:
    """Spark's rule for markers, checksums and unfinished work. A folder _key=value has data."""
    is_marked = base_name.startswith("_") and "=" not in base_name
    return is_marked or base_name.startswith(".") or base_name.endswith("._COPYING_")


def listings_under(
    folder: Location,
    skips: Callable[[Location], bool] = lambda _: False,
    above: tuple[Hashable, ...] = (),
) -> Iterator[Listing]:
    """Of it and the folders in it at any depth, but for hidden ones and links that lead back up."""
    if (identity := folder.identity()) in above or skips(folder):
        return
    yield (listing := folder.listing())
    for child in listing.folders:
        if not is_hidden(child.base_name):
            yield from listings_under(child, skips, (*above, identity))


def files_under(
    folder: Location, skips: Callable[[Location], bool] = lambda _: False
) -> list[Location]:
    """Those that are not hidden, at any depth, in the order of their paths."""
    files = (file for listing in listings_under(folder, skips) for file in listing.files)
    visible = (file for file in files if not is_hidden(file.base_name))
    return sorted(visible, key=lambda file: file.path)
