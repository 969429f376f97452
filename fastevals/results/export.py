"""Tables as flat numbers, JSON and CSV, and writing files whole."""

import json
import math
import os
import re
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from fastevals._arrow import text_array
from fastevals._drafts import draft_in
from fastevals._errors import InputError
from fastevals.results.rounding import UNNAMED_MODEL, key_text

_REFUSED_BY_TRACKERS = re.compile(r"[(),= ]+")
# The columns after `model` that say which row this is. The values of the second kind need a title.
_NAMES = ("baseline", "period", "metric", "label", "test", "rule")
_TITLED = ("true", "predicted", "bin", "size", "repeat", "run", "fold", "row")
# A spreadsheet would run text that starts like this, unless it is just a number.
_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[-+]?\d+(\.\d+)?$"


def metric_key(metric: str) -> str:
    return _REFUSED_BY_TRACKERS.sub("_", metric).rstrip("_")


def add_numbers(flat: dict[str, float], numbers: dict[str, float]) -> None:
    if shared := numbers.keys() & flat.keys():
        raise InputError(f"Two rows would share the key {min(shared)!r}. Use to_arrow() instead.")
    flat |= numbers


def keys_of(table: pa.Table) -> list[str]:
    """The columns that say which row this is."""
    columns = table.column_names
    leading = columns[: columns.index("model") + 1] if "model" in columns else []
    return [column for column in columns if column in (*leading, *_NAMES, *_TITLED)]


def flat_numbers(table: pa.Table) -> dict[str, float]:
    rows, keys = table.to_pylist(), keys_of(table)
    paths = [path_of(row, keys, _TITLED) for row in rows]
    rows_per_path = Counter(paths)
    numbered: Counter[tuple[str, ...]] = Counter()
    flat: dict[str, float] = {}
    for row, path in zip(rows, paths, strict=True):
        place = [f"point_{numbered[path]}"] if rows_per_path[path] > 1 else []
        numbered[path] += 1
        name = "/".join([*path, *place])
        numbers = {
            _number_key(name, column): number
            for column, number in row.items()
            if column not in keys and isinstance(number, int | float)
        }
        add_numbers(flat, numbers)
    return flat


def path_of(row: dict[str, Any], keys: list[str], titled: Sequence[str] = ()) -> tuple[str, ...]:
    parts = []
    for key in keys:
        if (key, row[key]) not in (("model", UNNAMED_MODEL), ("label", None)):
            part = metric_key(row[key]) if key == "metric" else key_text(row[key])
            parts.append(f"{key}_{part}" if key in titled else part)
    return tuple(parts)


def _number_key(row_name: str, column: str) -> str:
    if not row_name:
        return metric_key(column)
    return row_name if column == "value" else f"{row_name}.{metric_key(column)}"


def as_json(table: pa.Table) -> str:
    """A list of rows. JSON has no NaN or infinity: they become null, "inf" and "-inf"."""

    def safe(value: Any) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        return _spelled(value) if isinstance(value, bytes) else value

    rows = ({name: safe(value) for name, value in row.items()} for row in table.to_pylist())
    return "[" + ",\n ".join(json.dumps(row, ensure_ascii=False, default=str) for row in rows) + "]"


def _spelled(key: bytes) -> str:
    """Bytes that are not text, such as a digest, are written in hexadecimal."""
    try:
        return key.decode()
    except UnicodeDecodeError:
        return f"0x{key.hex()}"


def _defused(column: Any) -> Any:
    """Text that looks like a formula gets a leading quote."""
    import pyarrow.compute as pc

    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if not any(word in str(kind) for word in ("string", "binary")):
        return column
    if "binary" in str(kind):
        column = pa.array([key if key is None else _spelled(key) for key in column.to_pylist()])
    column = column.cast(pa.string())
    risky = pc.and_not(
        pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _NUMBER)
    )
    quote, nothing = text_array(["'", ""])
    return pc.if_else(risky, pc.binary_join_element_wise(quote, column, nothing), column)


def as_csv(table: pa.Table) -> str:
    from pyarrow import csv

    names = _defused(text_array(table.column_names)).to_pylist()
    sink = pa.BufferOutputStream()
    csv.write_csv(pa.table([_defused(column) for column in table.columns], names=names), sink)
    return str(sink.getvalue().to_pybytes().decode())


def write_arrow(table: pa.Table, file: Path) -> None:
    """As `write_feather`, which imports pandas."""
    options = pa.ipc.IpcWriteOptions(compression="lz4", unify_dictionaries=True)
    with pa.ipc.new_file(file, table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=2**16)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_whole(path, lambda draft: draft.write_text(text, "utf-8", "replace", newline=""))


def write_whole(path: str | os.PathLike[str], write: Callable[[Path], object]) -> None:
    """Let `write` fill a draft, and only then put that in the file's place, or down the pipe."""
    target = Path(path).expanduser()
    try:
        if is_stream(target):
            _send(target, write)
        else:
            _replace(Path(os.path.realpath(target)), write)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(
            f"Cannot write {path}: {reason}. Check the file and its folder."
        ) from error


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device, or an open descriptor such as /dev/stdout."""
    if not os.path.exists(path) or path.is_dir():
        return False
    # A descriptor may lead to a plain file, which its holder would lose if that were replaced.
    descriptor_folders = ("/dev", os.path.realpath("/dev/fd"))
    return not path.is_file() or os.path.realpath(path.parent) in descriptor_folders


def _send(stream: Path, write: Callable[[Path], object]) -> None:
    """Through a draft, since some formats' writers seek."""
    with stream.open("ab") as sink, draft_in(Path(tempfile.gettempdir()), stream.suffix) as draft:
        draft.touch(0o600)
        write(draft)
        with draft.open("rb") as written:
            shutil.copyfileobj(written, sink)


def _replace(file: Path, write: Callable[[Path], object]) -> None:
    try:
        with file.open("rb+") as existing:  # a rename would get past its write protection
            previous = os.fstat(existing.fileno())
    except FileNotFoundError:
        previous = None
        file.parent.mkdir(parents=True, exist_ok=True)
    with draft_in(file.parent, file.suffix) as draft:
        draft.touch(0o600 if previous else 0o666)  # private until it has the previous mode
        write(draft)
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if previous:
            _copy_access(previous, draft)
        draft.replace(file)


def _copy_access(previous: os.stat_result, draft: Path) -> None:
    """As far as this user and this file system allow."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(draft, -1, previous.st_gid)
            os.chown(draft, previous.st_uid, -1)
    with suppress(OSError):
        draft.chmod(stat.S_IMODE(previous.st_mode))
