"""A state file's outside: one row of Arrow IPC, with a version and a checksum of every byte."""

import hashlib
import re

import pyarrow as pa

from fastevals._errors import InputError

VERSION = 1
_MARK = re.compile(rb"fastevals-state/([0-9]{1,9})/sha256:([0-9a-f]{64})")
# The mark is in the schema, which an IPC file holds at its start and again in its footer.
_BLANK = f"fastevals-state/{VERSION}/sha256:{'0' * 64}".encode()


def _marked(data: bytes, old: bytes, new: bytes) -> bytes:
    start, _, rest = data.partition(old)
    middle, _, end = rest.rpartition(old)
    return new.join([start, middle, end])


def sealed(table: pa.Table) -> bytes:
    table, sink = table.replace_schema_metadata({"format": _BLANK}), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    data = sink.getvalue().to_pybytes()
    return _marked(data, _BLANK, _BLANK[:-64] + hashlib.sha256(data).hexdigest().encode())


def require_mark(start: bytes, name: str) -> re.Match[bytes]:
    mark = _MARK.search(start)
    if mark is None:
        raise InputError(
            f"{name} is not a fastevals state file, or its start is damaged. If it holds "
            "predictions, name its columns: y_true, and y_pred, y_score or y_proba."
        )
    if int(mark[1]) > VERSION:
        raise InputError(
            f"{name} is a state file of version {int(mark[1])}, and this release reads up to "
            f"version {VERSION}. Upgrade fastevals."
        )
    return mark


def require_intact(data: bytes, name: str) -> None:
    mark = require_mark(data, name)
    if hashlib.sha256(_marked(data, mark[0], _BLANK)).hexdigest().encode() != mark[2]:
        raise InputError(
            f"{name} is damaged: it was cut short or altered after it was saved. "
            "Copy it again, or accumulate its rows again."
        )
