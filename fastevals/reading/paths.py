"""Finding the files that paths, globs, folders and URIs stand for, on any of Arrow's systems."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import lru_cache
from mmap import ACCESS_READ, mmap
from operator import attrgetter
from pathlib import Path, PurePath
from typing import Any, BinaryIO
from urllib.parse import quote, unquote, urlsplit

import pyarrow as pa

from fastevals._errors import InputError, explained
from fastevals._lazy import lazy

STANDARD_INPUT = "standard input"
# A question mark is a wildcard unless option=value follows it.
URI = re.compile(r"(?P<address>[A-Za-z][A-Za-z0-9+.-]+://.*?)(?P<options>\?\w+=.*)?")
_WILDCARD = re.compile(r"[*?[]")
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_BY_PATH = attrgetter("path")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Location:
    """A file or a folder. `name` is as the user would write it, and `path` as `filesystem` does."""

    name: str
    filesystem: Any = field(compare=False)
    path: str
    is_folder: bool = False

    @lazy
    def base_name(self) -> str:
        return PurePath(self.path).name

    @lazy
    def suffix(self) -> str:
        return os.path.splitext(self.base_name)[1].lower()

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(self.suffix)

    @lazy
    def parent(self) -> "Location":
        name, path = os.path.dirname(self.name.rstrip("/")), PurePath(self.path).parent.as_posix()
        return Location(name, self.filesystem, path, is_folder=True)

    @property
    def is_local(self) -> bool:
        return bool(self.filesystem.type_name == "local")

    @lazy
    def partitions(self) -> dict[str, str | None]:
        """The text of its key=value folders. Arrow's discovery would merge 01 with 1."""
        folder = self if self.is_folder else self.parent
        spelled = folder.path if URI.match(folder.name) else os.path.normpath(folder.name)
        pairs = (part.partition("=") for part in PurePath(spelled).parts)
        return {
            unquote(key): None if value == _HIVE_NULL else unquote(value)
            for key, equals, value in pairs
            if key and equals
        }

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def stamp(self) -> tuple[int | None, int | None]:
        """Its size and time of change, which are None once it is gone."""
        info = self.filesystem.get_file_info(self.path)
        return info.size, info.mtime_ns

    def found(self) -> "Location | None":
        """It, if it is there. A link to nothing is, so that reading it is an error."""
        if self.is_local:
            exists, is_folder = os.path.lexists(self.path), os.path.isdir(self.path)
        else:
            kind = self.filesystem.get_file_info(self.path).type.name
            exists, is_folder = kind != "NotFound", kind == "Directory"
        return replace(self, is_folder=is_folder) if exists else None

    def identity(self) -> Hashable:
        """What is the same for every spelling of it, and every link to it."""
        if not self.is_local:
            return urlsplit(self.name).scheme, urlsplit(self.name).netloc, self.path
        if self.is_folder or not (status := os.stat(self.path)).st_ino:  # as on some mounts
            return os.path.realpath(self.path)
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns

    def child(self, base_name: str, is_folder: bool = False) -> "Location":
        name = f"{self.name.rstrip('/')}/{base_name}" if self.name else base_name
        return Location(name, self.filesystem, f"{self.path.rstrip('/')}/{base_name}", is_folder)

    def has_folder(self, base_name: str) -> bool:
        return bool((child := self.child(base_name).found()) and child.is_folder)

    def children(self) -> list["Location"]:
        from pyarrow.fs import FileSelector

        if self.is_local:  # Arrow would leave out a link to nothing
            entries = [(entry.name, entry.is_dir()) for entry in os.scandir(self.path)]
        else:
            listed = self.filesystem.get_file_info(FileSelector(self.path))
            entries = [(entry.base_name, not entry.is_file) for entry in listed]
        return [self.child(*entry) for entry in sorted(entries)]


@lru_cache(1)
class _Spool:
    """A filesystem whose one file is a stream, copied to disk once so that it can be read again."""

    type_name = "spool"

    def __init__(self, stream: BinaryIO) -> None:
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.flush()
            self._bytes = mmap(copy.fileno(), 0, access=ACCESS_READ) if copy.tell() else b""

    def open_input_file(self, path: str) -> pa.NativeFile:
        return pa.BufferReader(pa.py_buffer(self._bytes))

    def get_file_info(self, path: str) -> Any:
        from pyarrow.fs import FileInfo

        return FileInfo(path, size=len(self._bytes))


def paths_of(data: Any) -> list[str]:
    """The paths that `data` is, or none if it is something else."""
    paths = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        return []
    return [os.path.expanduser(path) for path in paths]


def locate(paths: list[str]) -> list[Location]:
    """The files of all the paths, each once."""
    return list(without_repeats(file for path in paths for file in contents_of(path)))


def contents_of(
    path: str, stays_whole: Callable[[Location], object] = lambda _: False
) -> list[Location]:
    """Its files at any depth, in order. A folder that `stays_whole` stands for its own."""
    with opening(path):
        matches = sorted(_matches(location_of(path), is_whole_pattern=True), key=_BY_PATH)
        found = [
            _followed(entry)
            for match in matches
            if match.is_folder or not path.endswith("/")
            for entry in sorted(walk(match, stays_whole), key=_BY_PATH)
            if not entry.is_folder or stays_whole(entry)
        ]
    if not found:
        raise InputError(
            f"There is no file {path}, nor a folder of that name with data in it. Check the path."
        )
    return found


def opening(path: str) -> AbstractContextManager[None]:
    fix = "Check the path and your access."
    return explained(f"Cannot open {path}", fix, pa.ArrowException, OSError)


def location_of(path: str) -> Location:
    from pyarrow import fs

    if not path:  # as an unset shell variable gives, which must not mean the current folder
        raise InputError("The path is empty. Name a file, a folder or a pattern.")
    if path == "-":
        return Location(STANDARD_INPUT, _Spool(sys.stdin.buffer), path)
    if uri := URI.fullmatch(path):
        escaped = re.sub(r"[][?]", lambda wildcard: quote(wildcard[0]), uri["address"])
        return Location(uri["address"], *fs.FileSystem.from_uri(escaped + (uri["options"] or "")))
    return Location(str(Path(path)), fs.LocalFileSystem(), Path(path).absolute().as_posix())


def _matches(pattern: Location, is_whole_pattern: bool = False) -> list[Location]:
    """The file or the folder of that name or, failing that, those that fit it as a pattern."""
    if (named := pattern.found()) or not _WILDCARD.search(pattern.name):
        return [named] if named else []
    folders = [above for above in map(_followed, _matches(pattern.parent)) if above.is_folder]
    if (part := pattern.base_name) == "**":
        inside = (entry for folder in folders for entry in walk(folder) if entry.is_folder)
        return folders if is_whole_pattern else list(inside)
    if not _WILDCARD.search(part):
        return [child for folder in folders if (child := folder.child(part).found())]
    return [child for folder in folders for child in folder.children() if _fits(child, part)]


def _fits(entry: Location, pattern: str) -> bool:
    """What is hidden fits only a pattern that spells out its mark, or is a file such as _a.csv."""
    name = entry.base_name
    has_suffix = not entry.is_folder and name.startswith("_") and "." in name
    return (not is_hidden(name) or is_hidden(pattern) or has_suffix) and fnmatch(name, pattern)


def _followed(entry: Location) -> Location:
    if entry.is_local and not os.path.exists(entry.path):
        raise InputError(
            f"{entry.name} is a link to a file that is not there. Fetch it, or remove the link."
        )
    return entry


def is_hidden(base_name: str) -> bool:
    """Spark's rule for markers, checksums and unfinished work. A folder _key=value has data."""
    is_marked = base_name.startswith("_") and "=" not in base_name
    return is_marked or base_name.startswith(".") or base_name.endswith("._COPYING_")


def walk(
    top: Location,
    stays_whole: Callable[[Location], object] = lambda _: False,
    above: tuple[Hashable, ...] = (),
) -> Iterator[Location]:
    """It and all that is in it, but for what is hidden and links that lead back up."""
    yield top
    if top.is_folder and not stays_whole(top) and (identity := top.identity()) not in above:
        for child in top.children():
            if not is_hidden(child.base_name):
                yield from walk(child, stays_whole, (*above, identity))


def without_repeats(files: Iterable[Location]) -> Iterator[Location]:
    """Links to one file under different values of a key give different rows, so each counts."""
    seen: dict[Hashable, list[dict[str, str | None]]] = {}
    for file in files:
        keys, earlier = file.partitions, seen.setdefault(file.identity(), [])
        if all(any(other.get(k, keys[k]) != keys[k] for k in keys) for other in earlier):
            earlier.append(keys)
            yield file
