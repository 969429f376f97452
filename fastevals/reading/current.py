"""What paths hold now: lake tables in the place of their files, and no file left uncommitted.

A job of Spark that failed leaves its files behind, and its retry writes the same rows again.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import unquote

from fastevals._errors import InputError, explained
from fastevals.reading.lakes import ICEBERG_METADATA, LakeTable, kind_of_table
from fastevals.reading.paths import (
    URI,
    Location,
    contents_of,
    is_hidden,
    location_of,
    opening,
    walk,
    without_repeats,
)

_NO_ACCESS = re.compile(r"denied|forbidden|permission|not authorized|\b403\b", re.IGNORECASE)
_STREAM_LOG = "_spark_metadata"
_BATCH = re.compile(r"(?P<number>\d+)(?P<compact>\.compact)?")
_JOB_OF_PART = re.compile(r"-tid-(\d+)-")


class _Root(NamedTuple):
    """The folder of a lake table or, with no `table`, of Spark's streaming file sink."""

    folder: Location
    table: type[LakeTable] | None

    def path_to(self, entry: Location) -> str:
        path = _real(entry).path if entry.is_folder else _real(entry.parent).path
        inner = PurePath(path).relative_to(self.folder.path)
        return (inner if entry.is_folder else inner / entry.base_name).as_posix()


def _root_around(known: dict[Hashable, _Root | None], entry: Location) -> _Root | None:
    """`known` keeps the answer for each folder, since a remote one is slow to look into."""
    folder = entry if entry.is_folder else entry.parent
    if (identity := folder.identity()) in known:
        return known[identity]
    folder = _real(folder)
    try:
        if (table := kind_of_table(folder)) or folder.has_folder(_STREAM_LOG):
            return known.setdefault(identity, _Root(folder, table))
    except OSError as error:  # access to a folder does not imply access to those above it
        if not _NO_ACCESS.search(str(error)):
            raise
    # A hidden folder, such as _change_data, is reached only by a user who names it.
    is_top = folder.parent.path in (folder.path, ".") or is_hidden(folder.base_name)
    above = replace(folder, name=folder.path).parent if folder.is_local else folder.parent
    return known.setdefault(identity, None if is_top else _root_around(known, above))


def current_contents(paths: list[str]) -> tuple[list[Location], list[LakeTable]]:
    """The plain files, and the tables. One file that is named alone is read as it is."""
    root_around, files = partial(_root_around, {}), []
    chosen: dict[_Root, dict[str, Location]] = defaultdict(dict)
    for path in paths:
        entries = contents_of(path, stays_whole=root_around)
        is_alone = len(paths) == len(entries) == 1 and entries[0] == location_of(path)
        if is_alone and not ICEBERG_METADATA.fullmatch(entries[0].base_name):
            return entries, []
        with opening(path):
            for entry in entries:
                if not (root := root_around(entry)):
                    files.append(entry)
                elif root.table and (uri := URI.fullmatch(path)) and uri["options"]:
                    raise InputError(
                        f"{root.folder.name} is a lake table, whose library takes no options in "
                        "a URI. Set them in its environment, or pass its scan as the data."
                    )
                else:
                    chosen[root][root.path_to(entry)] = entry
    with opening(", ".join(paths)):
        folders = {file.parent for file in files if _JOB_OF_PART.search(file.base_name)}
        disowned = {file for folder in folders for file in _disowned_by_markers(folder)}
        files = [file for file in files if file.path not in disowned]
        for stream in (root for root in chosen if not root.table):
            files += _committed_by_stream(stream.folder, chosen[stream])
        tables = [root.table(root.folder, set(chosen[root])) for root in chosen if root.table]
    if not files and not tables:
        raise InputError(
            f"Spark has removed, or never committed, the files of {paths[0]}. Run its job again, "
            "or copy them to another folder."
        )
    return list(without_repeats(files)), tables


def _real(folder: Location) -> Location:
    path = PurePath(os.path.realpath(folder.path)).as_posix() if folder.is_local else folder.path
    return replace(folder, name=folder.name or ".", path=path)


def _committed_by_stream(root: Location, chosen: dict[str, Location]) -> Iterator[Location]:
    """The files at or under these paths from the root. A folder must have all that is logged."""
    logged = _logged_by_stream(root)
    for inner, entry in chosen.items():
        files = {file.base_name: file for file in walk(entry) if file.base_name in logged}
        for name in sorted(logged.keys() - files.keys()) if entry.is_folder else ():
            if inner == "." or f"/{inner}/" in logged[name]:
                raise InputError(f"{root.name} lacks its file {name}. Copy it all again.")
        yield from files.values()


def _logged_by_stream(root: Location) -> dict[str, str]:
    """Where a file sink wrote each file, by its base name: the folder may since have moved."""
    batches, first = {}, 0
    for file in root.child(_STREAM_LOG).children():
        if name := _BATCH.fullmatch(file.base_name):
            batches[int(name["number"])] = file
            if name["compact"]:  # which stands for all before it
                first = max(first, int(name["number"]))
    actions = {}
    for number in range(first, max(batches, default=-1) + 1):
        if number not in batches:
            raise InputError(f"{root.name} lacks batch {number} of its log. Copy it all again.")
        with _parsing(batches[number]):
            lines = batches[number].open().read().removeprefix(b"v1").strip().splitlines()
            for entry in map(json.loads, lines):
                actions[unquote(entry["path"])] = entry["action"]
    return {PurePath(path).name: path for path, action in actions.items() if action == "add"}


def _disowned_by_markers(folder: Location) -> set[str]:
    """The paths that a job of Databricks removed, or wrote and did not add. Old markers lapse."""
    files = {file.base_name: file for file in folder.children()}
    added, removed = set(), set()
    for name in (name for name in files if name.startswith("_committed_")):
        with _parsing(files[name]):
            changes = json.load(files[name].open())
            added.update(changes["added"])
            removed.update(changes["removed"])
    marked = {
        name
        for name in files
        if (job := _JOB_OF_PART.search(name))
        and (f"_started_{job[1]}" in files or f"_committed_{job[1]}" in files)
    }
    return {folder.child(name).path for name in removed | (marked - added)}


def _parsing(log: Location) -> AbstractContextManager[None]:
    problem = f"{log.name} is a log that cannot be read"
    fix = "Wait until its job has ended, or read the folder with Spark and pass the frame."
    return explained(problem, fix, ValueError, KeyError, TypeError)
