"""A state file's outside: one row of Arrow IPC, with a version and a checksum of every byte."""

import hashlib
import re

import pyarrow as pa

from fastevals._errors import InputError

VERSION = 2
_MARK = re.compile(rb"fastevals-state/(?P<version>[0-9]{1,9})/sha256:(?P<checksum>[0-9a-f]{64})")


def _mark(version: int, checksum: bytes = b"0" * 64) -> bytes:
    """The checksum is of the file as it stands with zeros in its place."""
    return f"fastevals-state/{version}/sha256:".encode() + checksum


def _checksum(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def _with_mark(data: bytes, old: bytes, new: bytes) -> bytes:
    """The mark is in the schema, which an IPC file holds at its start and again in its footer."""
    start, _, rest = data.partition(old)
    middle, _, end = rest.rpartition(old)
    return new.join([start, middle, end])


def sealed(table: pa.Table, version: int = VERSION) -> bytes:
    table, sink = table.replace_schema_metadata({"format": _mark(version)}), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    data = sink.getvalue().to_pybytes()
    return _with_mark(data, _mark(version), _mark(version, _checksum(data)))


def checksum_in(start: bytes) -> bytes | None:
    """The one that a state file claims. None for any other file."""
    mark = _MARK.search(start)
    return mark["checksum"] if mark else None


def require_mark(start: bytes, name: str) -> re.Match[bytes]:
    mark = _MARK.search(start)
    if mark is None:
        raise InputError(
            f"{name} is not a fastevals state file, or its start is damaged. If it holds "
            "predictions, name its columns: y_true, and y_pred, y_score or y_proba."
        )
    if (version := int(mark["version"])) > VERSION:
        raise InputError(
            f"{name} is a state file of version {version}, and this release reads up to "
            f"version {VERSION}. Upgrade fastevals."
        )
    return mark


def intact_version(data: bytes, name: str) -> int:
    """The version of the format, if the checksum holds."""
    mark = require_mark(data, name)
    version = int(mark["version"])
    if _checksum(_with_mark(data, mark.group(), _mark(version))) != mark["checksum"]:
        raise InputError(
            f"{name} is damaged: it was cut short or altered after it was saved. "
            "Copy it again, or accumulate its rows again."
        )
    return version
