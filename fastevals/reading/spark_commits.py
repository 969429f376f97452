"""The files that Spark's jobs committed, by a stream's log or by Databricks' markers.

A job that failed leaves its files behind, and its retry writes the same rows again.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from urllib.parse import unquote

from fastevals._errors import InputError
from fastevals.reading.locations import Location

STREAM_LOG = "_spark_metadata"
_BATCH = re.compile(r"(?P<number>\d+)(?P<compact>\.compact)?")
_JOB_OF_PART = re.compile(r"-tid-(\d+)-")


def logged_by_stream(root: Location) -> dict[str, str]:
    """Where a file sink wrote each file, by its base name: the folder may since have moved."""
    batches, first = {}, 0
    for file in root.child(STREAM_LOG).listing().files:
        if name := _BATCH.fullmatch(file.base_name):
            batches[int(name["number"])] = file
            if name["compact"]:  # which stands for all before it
                first = max(first, int(name["number"]))
    actions = {}
    for number in range(first, max(batches, default=-1) + 1):
        if number not in batches:
            raise InputError(f"{root.name} lacks batch {number} of its log. Copy it all again.")
        with _text_of(batches[number]) as text:
            for entry in map(json.loads, text.removeprefix(b"v1").strip().splitlines()):
                actions[unquote(entry["path"])] = entry["action"]
    return {PurePosixPath(path).name: path for path, action in actions.items() if action == "add"}


def disowned_by_markers(folder: Location) -> set[str]:
    """The base names that a job removed, or wrote and did not add. Old markers are cleared away."""
    files = {file.base_name: file for file in folder.listing().files}
    added, removed = set(), set()
    for name in (name for name in files if name.startswith("_committed_")):
        with _text_of(files[name]) as text:
            changes = json.loads(text)
            added.update(changes["added"])
            removed.update(changes["removed"])
    marked = {
        name
        for name in files
        if (job := _JOB_OF_PART.search(name))
        and (f"_started_{job[1]}" in files or f"_committed_{job[1]}" in files)
    }
    return removed | (marked - added)


@contextmanager
def _text_of(record: Location) -> Iterator[bytes]:
    try:
        yield record.open().read()
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{record.name} is a log that cannot be read ({error}). Wait until its job has "
            "ended, or read the folder with Spark and pass the frame as the data."
        ) from error
