"""Finding the files that paths, globs, folders and URIs stand for."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import lru_cache
from itertools import chain
from mmap import ACCESS_READ, mmap
from pathlib import Path, PurePath
from typing import Any, BinaryIO
from urllib.parse import quote

import pyarrow as pa

from fastevals._errors import InputError
from fastevals.reading.locations import (
    Location,
    files_under,
    is_hidden,
    listings_under,
    partitions_in,
)

STANDARD_INPUT = "standard input"
# A question mark is a wildcard unless option=value follows it.
URI = re.compile(r"(?P<address>[A-Za-z][A-Za-z0-9+.-]+://.*?)(?P<options>\?\w+=.*)?")
_WILDCARD = re.compile(r"[*?[]")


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
    files = []
    for path in paths:
        with opening(path):
            found = (files_under(each) if each.is_folder() else [each] for each in matches_of(path))
            files += require_files(path, list(chain.from_iterable(found)))
    return list(each_once(files))


@contextmanager
def opening(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot open {path}: {error}. Check the path and your access.") from error


def matches_of(path: str) -> list[Location]:
    """The file or the folder of that name or, failing that, those that fit it as a pattern."""
    if not path:  # as an unset shell variable gives, which must not mean the current folder
        raise InputError("The path is empty. Name a file, a folder or a pattern.")
    if path == "-":
        return [Location(STANDARD_INPUT, _Spool(sys.stdin.buffer), path, {})]
    named = _location(path)
    return [named] if named.exists() else sorted(_matches(named), key=lambda match: match.path)


def require_files(path: str, files: list[Location]) -> list[Location]:
    if not files:
        raise InputError(
            f"There is no file {path}, nor a folder of that name with data in it. Check the path."
        )
    for file in files:
        if file.is_local and not os.path.exists(file.path):
            raise InputError(
                f"{file.name} is a link to a file that is not there. Fetch it, or remove the link."
            )
    return files


def _location(path: str) -> Location:
    from pyarrow import fs

    if uri := URI.fullmatch(path):
        name = uri["address"]
        escaped = re.sub(r"[][?]", lambda wildcard: quote(wildcard[0]), name)
        filesystem, full_path = fs.FileSystem.from_uri(escaped + (uri["options"] or ""))
        location, spelled = Location(name, filesystem, full_path, {}), full_path
    else:
        location = Location(path, fs.LocalFileSystem(), Path(path).absolute().as_posix(), {})
        spelled = path
    folders = spelled if location.is_folder() else os.path.dirname(spelled)
    return location._replace(partitions=partitions_in(folders))


def _matches(pattern: Location) -> list[Location]:
    """Listing starts at the last folder above the first wildcard."""
    is_uri = bool(URI.match(pattern.name))
    parts = PurePath(pattern.path if is_uri else pattern.name).parts
    first = next((depth for depth, part in enumerate(parts) if _WILDCARD.search(part)), None)
    if first is None:
        return []
    above, wild_parts = os.path.join("", *parts[:first]), parts[first:]
    name = pattern.name.rstrip("/").rsplit("/", len(wild_parts))[0] if is_uri else above
    path = PurePath(pattern.path).parents[len(wild_parts) - 1].as_posix()
    start = Location(name, pattern.filesystem, path, partitions_in(above))
    if not start.is_folder():
        return []
    wants_folders = pattern.name.endswith("/")
    return [each for each in _expand(start, wild_parts) if not wants_folders or each.is_folder()]


def _expand(folder: Location, parts: tuple[str, ...]) -> Iterator[Location]:
    if not parts:
        yield folder
        return
    part, rest = parts[0], parts[1:]
    if part == "**":
        folders = [listing.folder for listing in listings_under(folder)] if rest else [folder]
    elif _WILDCARD.search(part):
        listing = folder.listing()
        folders = [child for child in listing.folders if _fits(child.base_name, part, True)]
        for file in listing.files:
            # A link to nothing may have been one to a folder, and is reported.
            is_candidate = not rest or (file.is_local and not os.path.exists(file.path))
            if is_candidate and _fits(file.base_name, part, bool(rest)):
                yield file
    elif (child := folder.child(part, is_folder=True)).is_folder():
        folders = [child]
    else:
        folders = []
        if not rest and child.exists():
            yield folder.child(part)
    for child in folders:
        yield from _expand(child, rest)


def _fits(base_name: str, pattern: str, is_folder: bool) -> bool:
    """What is hidden fits only a pattern that spells out its mark, or is a file such as _a.csv."""
    has_suffix = not is_folder and base_name.startswith("_") and "." in base_name
    is_visible = not is_hidden(base_name) or is_hidden(pattern) or has_suffix
    return is_visible and fnmatch(base_name, pattern)


def each_once(files: list[Location]) -> Iterator[Location]:
    """Links to one file under different values of a key give different rows, so each counts."""
    spellings: dict[Hashable, list[Location]] = {}
    for file in files:
        earlier = spellings.setdefault(file.identity(), [])
        if all(_differ_in_a_key(file, spelling) for spelling in earlier):
            earlier.append(file)
            yield file


def _differ_in_a_key(first: Location, second: Location) -> bool:
    shared = first.partitions.keys() & second.partitions.keys()
    return any(first.partitions[key] != second.partitions[key] for key in shared)
