"""What paths hold now: lake tables in the place of their files, and no file left uncommitted."""

import os
import re
from collections import defaultdict
from pathlib import PurePath

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals.reading.formats import TEXT_SUFFIXES
from fastevals.reading.lakes import ICEBERG_METADATA, LakeTable, kind_of_table
from fastevals.reading.locations import Location, files_under, is_hidden
from fastevals.reading.paths import (
    STANDARD_INPUT,
    URI,
    each_once,
    matches_of,
    opening,
    require_files,
)
from fastevals.reading.spark_commits import STREAM_LOG, disowned_by_markers, logged_by_stream

_NO_ACCESS = re.compile(r"denied|forbidden|permission|not authorized|\b403\b", re.IGNORECASE)


class _Folder:
    """`root` is that of the lake table or Spark's stream that it lies in, if any."""

    def __init__(self, location: Location, known: "dict[str, _Folder]") -> None:
        self.location = location
        self.root: _Folder | None = None
        self.table: type[LakeTable] | None = None
        try:
            self.table = kind_of_table(location)
            if self.table or location.child(STREAM_LOG).is_folder():
                self.root = self
        except OSError as error:  # access to a folder does not imply access to those above it
            if not _NO_ACCESS.search(str(error)):
                raise
        # A hidden folder, such as _change_data, is reached only by a user who names it.
        is_top = location.parent.path in (location.path, ".") or is_hidden(location.base_name)
        if not self.root and not is_top:
            self.root = _Folder.at(location.parent, known).root

    @staticmethod
    def at(folder: Location, known: "dict[str, _Folder]") -> "_Folder":
        if folder.is_local:
            path = PurePath(os.path.realpath(folder.path)).as_posix()
            folder = folder._replace(name=path, path=path)
        if folder.name not in known:
            known[folder.name] = _Folder(folder, known)
        return known[folder.name]

    def path_in_root(self, base_name: str = "") -> str:
        assert self.root
        inner = PurePath(self.location.path).relative_to(self.root.location.path)
        return (inner / base_name).as_posix()

    @lazy
    def logged(self) -> dict[str, str]:
        return logged_by_stream(self.location)

    @lazy
    def _disowned(self) -> set[str]:
        return disowned_by_markers(self.location)

    def has_committed(self, base_name: str) -> bool:
        if self.root and not self.root.table and base_name.startswith("part-"):
            return base_name in self.root.logged
        return "-tid-" not in base_name or base_name not in self._disowned


def current_contents(paths: list[str]) -> tuple[list[Location], list[LakeTable]]:
    """The plain files, and the tables. One file that is named alone is read as it is."""
    known: dict[str, _Folder] = {}
    chosen: dict[_Folder, set[str]] = defaultdict(set)
    files: list[Location] = []
    for path in paths:
        with opening(path):
            matches, uri = matches_of(path), URI.fullmatch(path)
            name = STANDARD_INPUT if path == "-" else uri["address"] if uri else path
            if len(paths) == 1 and any(file.name == name and _is_plain(file) for file in matches):
                return require_files(path, matches), []
            plain, in_tables = _divided(matches, known)
            for root, inner_path in in_tables:
                if uri and uri["options"]:
                    raise InputError(
                        f"{root.location.name} is a lake table, whose library takes no options in "
                        "a URI. Set them in its environment, or pass its scan as the data."
                    )
                chosen[root].add(inner_path)
            for file in require_files(path, plain) if plain or not in_tables else ():
                if _Folder.at(file.parent, known).has_committed(file.base_name):
                    files.append(file)
    if not files and not chosen:
        raise InputError(
            f"Spark has removed, or never committed, the files of {paths[0]}. Run its job again, "
            "or copy them to another folder."
        )
    tables = [root.table(root.location, chosen[root]) for root in chosen if root.table]
    return list(each_once(files)), tables


def _is_plain(match: Location) -> bool:
    return not match.is_folder() and not ICEBERG_METADATA.fullmatch(match.base_name)


def _divided(
    matches: list[Location], known: dict[str, _Folder]
) -> tuple[list[Location], list[tuple[_Folder, str]]]:
    """The files outside lake tables, and for the rest each table's root and a path from there."""
    files: list[Location] = []
    in_tables = []

    def is_in_table(folder: Location, base_name: str = "") -> bool:
        place = _Folder.at(folder, known)
        if place.root and place.root.table:
            in_tables.append((place.root, place.path_in_root(base_name)))
        return bool(place.root and place.root.table)

    for match in matches:
        if match.is_folder():
            files += (inside := files_under(match, skips=is_in_table))
            _require_all_logged(_Folder.at(match, known), inside, known)
        elif _is_text(match) or not is_in_table(match.parent, match.base_name):
            files.append(match)
    # Text that only happens to be kept in a table's folder is read if the table is not.
    roots = {root for root, _ in in_tables}
    return [file for file in files if _Folder.at(file.parent, known).root not in roots], in_tables


def _is_text(file: Location) -> bool:
    return _is_plain(file) and not set(TEXT_SUFFIXES).isdisjoint(PurePath(file.path).suffixes)


def _require_all_logged(folder: _Folder, files: list[Location], known: dict[str, _Folder]) -> None:
    """A folder must have all that the log of any stream in it, or round it, puts there."""
    present = {file.base_name for file in files}
    for root in {folder.root, *(_Folder.at(file.parent, known).root for file in files)}:
        if root and not root.table:
            inner = folder.path_in_root() if root is folder.root else "."
            for name, path in root.logged.items():
                if name not in present and (inner == "." or f"/{inner}/" in path):
                    raise InputError(
                        f"{root.location.name} lacks its file {name}. Copy it all again."
                    )
