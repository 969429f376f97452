"""Keeping the writers of one state file from undoing each other.

An accumulator remembers the files that its rows came from. If one has gained rows by the time that
it is saved over, the accumulator's other rows are added to what the file holds now.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from fastevals._errors import InputError, explained, listing
from fastevals.reading.paths import locate
from fastevals.results.export import is_stream, write_whole
from fastevals.states.file import (
    START_BYTES,
    checked,
    checksum_in,
    from_bytes,
    laid_out,
    part_from_bytes,
    read_bytes,
    to_bytes,
)
from fastevals.states.pile import Pile
from fastevals.states.state import State

# By real path, the checksum of this process's last save. A program may reuse a scratch file.
_saved_here: dict[str, bytes | None] = {}


class Version(NamedTuple):
    """What a file held. It `is_continued` if the state began by loading that file."""

    checksum: bytes | None
    keys: frozenset[str]
    ids: frozenset[str]
    rows: int
    is_continued: bool

    @classmethod
    def of(cls, state: State, data: bytes, is_continued: bool) -> "Version":
        return cls(checksum_in(data), state.keys, state.ids, state.rows, is_continued)


@dataclass(frozen=True)
class Lineage:
    """A state is the merge of these versions of `files`, by real path, and of the `others`."""

    files: dict[str, Version]
    others: Pile | None = None

    @property
    def other_states(self) -> tuple[State, ...]:
        return self.others.states if self.others else ()

    def adding(self, state: State) -> "Lineage":
        return replace(self, others=self.others.adding(state) if self.others else Pile(state))

    @classmethod
    def of_merge(cls, parts: Sequence[tuple[State, list["Lineage"]]]) -> list["Lineage"]:
        files: dict[str, Version] = {}
        others: list[State] = []
        for state, lineages in parts:
            if lineages and files.keys().isdisjoint(lineages[0].files):
                files |= lineages[0].files
                others += lineages[0].other_states
            else:
                others.append(state)
        return [cls(files, Pile.of(others) if others else None)] if files else []

    def with_rows_gained(self, state: State, file: str) -> State:
        """The `state`, with any rows that other writers have added to one of its files."""
        version, data = self.files[file], Path(file).read_bytes()
        now, is_ours = from_bytes(data, file), _saved_here.get(file) == checksum_in(data)
        is_marked = (now.keys, now.ids) != (version.keys, version.ids)
        if is_marked and _holds(state, now):
            return state
        if not _holds(now, version):
            if version.is_continued and state.rows > version.rows and not is_ours:
                raise InputError(
                    f"{file} was started again since it was loaded, and saving would undo that. "
                    "Load it again and add the new rows, or save to another file."
                )
            return state  # as any state may replace a file that it was not adding to
        rest = (self._read_again(path, file) for path in self.files if path != file)
        return Pile.of(chain([now], rest, self.other_states)).merged()

    def _read_again(self, path: str, saved_to: str) -> State:
        with suppress(OSError):
            if checksum_in(data := Path(path).read_bytes()) == self.files[path].checksum:
                return from_bytes(data, path)
        raise InputError(
            f"Both {saved_to} and {path} have changed since they were loaded. Merge them again."
        )


def _holds(whole: State, part: State | Version) -> bool:
    return whole.keys >= part.keys and whole.ids >= part.ids and whole.rows >= part.rows


def loaded(paths: list[str]) -> tuple[State, list[Lineage]]:
    lineage, locations = Lineage({}), locate(paths)
    has_local_files = any(location.is_local for location in locations)

    def states() -> Iterator[State]:
        nonlocal lineage
        for location in locations:
            state = part_from_bytes(data := read_bytes(location), location.name)
            if location.is_local:
                lineage.files[os.path.realpath(location.path)] = Version.of(state, data, True)
            elif has_local_files:
                lineage = lineage.adding(state)
            yield state

    name = locations[0].name if len(locations) == 1 else f"A file of {listing(paths)}"
    with laid_out(name):
        total = checked(Pile.of(states()).merged())
    return total, [lineage] if lineage.files else []


def saved(
    state: State, lineages: list[Lineage], path: str | os.PathLike[str]
) -> tuple[State, list[Lineage]]:
    """What the file holds afterwards, and that state's lineages."""
    file = os.path.realpath(os.path.expanduser(path))
    lineage = next((known for known in lineages if file in known.files), None)
    with _turn_at(path) as checksum:
        if lineage and checksum and checksum != lineage.files[file].checksum:
            whole = lineage.with_rows_gained(state, file)
            state, lineages = whole, lineages if whole is state else []
        data = to_bytes(state)
        write_whole(path, lambda draft: draft.write_bytes(data))
        _saved_here[file] = checksum_in(data)
    is_continued = lineage is not None and lineage.files[file].is_continued
    latest = Lineage({file: Version.of(state, data, is_continued)})
    # The first is kept too, so that a copy may be saved on the way back to the total.
    return state, [lineages[0], latest] if lineages and lineages[0] is not lineage else [latest]


def require_replaceable(path: str | os.PathLike[str]) -> None:
    with _turn_at(path):
        pass


@contextmanager
def _turn_at(path: str | os.PathLike[str]) -> Iterator[bytes | None]:
    """Keep other writers waiting, and give the checksum of the state that is there, if any."""
    file = Path(path).expanduser()
    while os.path.isfile(file) and not is_stream(file):
        with explained(f"Cannot write {path}", "Check the file.", OSError):
            held = file.open("rb+")
        with held:
            start = held.read(START_BYTES)
            if start and not checksum_in(start):
                raise InputError(
                    f"{path} is not a state file, and saving would replace it. Save to another "
                    "file, or delete this one first."
                )
            if sys.platform == "win32":
                held.close()  # an open file cannot be replaced there
            else:
                import fcntl

                with suppress(OSError):  # some mounts have no locks
                    fcntl.flock(held, fcntl.LOCK_EX)
                if not os.path.samestat(os.fstat(held.fileno()), file.stat()):
                    continue  # the writer before us put another file in its place
            yield checksum_in(start)
            return
    yield None
