"""A state as the bytes of its file, and back. docs/reference/state-file.md has the format."""

import hashlib
import json
import math
import re
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, explained
from fastevals.binding.weights import MOST_COUNTED_ROWS
from fastevals.columns.periods import Times
from fastevals.columns.slots import Slot
from fastevals.reading.paths import Location
from fastevals.states.components import SummaryName
from fastevals.states.distributions import Distribution, Distributions
from fastevals.states.facts import StoredFacts
from fastevals.states.intake import require_servable
from fastevals.states.item_keys import ItemKeys
from fastevals.states.migrations import MIGRATIONS, Arrays
from fastevals.states.segments import Segments
from fastevals.states.settings import Settings
from fastevals.states.state import Contents, State
from fastevals.states.table import CLUSTER_BUCKETS, Table
from fastevals.summaries.merging import KINDS, Stored, require

VERSION = 3
# Enough for the start of any schema, so that a large foreign file is not read whole.
START_BYTES = 1 << 16
_MARK = re.compile(rb"fastevals-state/(?P<version>[0-9]{1,9})/sha256:(?P<checksum>[0-9a-f]{64})")
_TASKS = ("classification", "regression", "outcome", "ranking")
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def to_bytes(state: State) -> bytes:
    arrays: dict[str, Any] = {}
    header: dict[str, Any] = {
        "settings": state.settings.record(),
        "dropped": state.dropped,
        "keys": sorted(state.keys),
        "ids": sorted(state.ids),
        "draws": sorted(state.draws),
    }
    if contents := state.contents:
        tables = {name: _write_table(name, t, arrays) for name, t in contents.tables.items()}
        header |= {"task": contents.task, "seen": contents.facts.record(), "tables": tables}
    if state.distributions:
        header["distributions"] = _write_distributions(state.distributions, arrays)
    if state.items:
        header["items"], of_items = state.items.stored()
        arrays |= {f"items/{name}": pa.array(array) for name, array in of_items.items()}
    columns = {name: pa.LargeListArray.from_arrays([0, len(a)], a) for name, a in arrays.items()}
    header_column = pa.array([json.dumps(header)], pa.large_string())
    return sealed(pa.table({"header": header_column, **columns}))


def _write_segments(folder: str, segments: Segments, arrays: Arrays) -> None:
    arrays |= {f"{folder}/keys/{number}": keys for number, keys in enumerate(segments.keys)}
    arrays[f"{folder}/rows"] = pa.array(segments.rows)


def _write_table(folder: str, table: Table, arrays: Arrays) -> dict[str, Any]:
    """Add to `arrays`, and return what the header says of them."""
    _write_segments(folder, table.segments, arrays)
    parts = []
    for number, (role, summary) in enumerate(table.summaries.items()):
        facts, its_arrays = summary.stored()
        parts.append({"role": role, "kind": summary.kind, "facts": facts})
        for name, array in its_arrays.items():
            arrays[f"{folder}/parts/{number}/{name}"] = pa.array(array.ravel())
    weights = {"weighted": table.weighted, "weight_scale": table.weight_scale}
    return weights | {"buckets": table.buckets, "parts": parts}


def _write_distributions(distributions: Distributions, arrays: Arrays) -> dict[str, Any]:
    columns = []
    for number, (slot, distribution) in enumerate(distributions.by_slot.items()):
        _write_segments(f"distributions/{number}", distribution.cells, arrays)
        arrays[f"distributions/{number}/mass"] = pa.array(distribution.mass)
        columns.append([*slot, distribution.shift])
    for name, column in distributions.times._asdict().items() if distributions.times else ():
        arrays[f"distributions/times/{name}"] = pa.array(column.view(np.int64))
    return {"task": distributions.task, "columns": columns}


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


def _require_mark(start: bytes, name: str) -> re.Match[bytes]:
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


def read_bytes(location: Location) -> bytes:
    reading = explained(f"Cannot read {location.name}", "Check your access.", OSError)
    with reading, location.open() as file:
        _require_mark(start := bytes(file.read(START_BYTES)), location.name)
        return start + bytes(file.read())


def from_bytes(data: bytes, name: str) -> State:
    with laid_out(name), np.errstate(all="ignore"):
        return checked(part_from_bytes(data, name))


def laid_out(name: str) -> AbstractContextManager[None]:
    """Whatever goes wrong in here shows a file that we did not write."""
    problem = f"{name} has a valid checksum, but not the layout of a state file"
    return explained(problem, "Accumulate its rows again.", *_MALFORMED, pa.ArrowException, OSError)


def part_from_bytes(data: bytes, name: str) -> State:
    """It is safe to merge. Many can then be `checked` at once, which is the slow part."""
    mark = _require_mark(data, name)
    version = int(mark["version"])
    if _checksum(_with_mark(data, mark.group(), _mark(version))) != mark["checksum"]:
        raise InputError(
            f"{name} is damaged: it was cut short or altered after it was saved. "
            "Copy it again, or accumulate its rows again."
        )
    with laid_out(name):
        # Each column is too short to pay for a thread.
        options = pa.ipc.IpcReadOptions(use_threads=False)
        row = pa.ipc.open_file(data, options=options).get_batch(0)
        row.validate(full=True)
        header, *columns = row.columns
        record = json.loads(header[0].as_py())
        arrays = {name: c.values for name, c in zip(row.schema.names[1:], columns, strict=True)}
        for older in range(version, VERSION):
            record, arrays = MIGRATIONS[older](record, arrays)
        return _state(record, arrays)


def checked(state: State) -> State:
    """With its segments in order, as a merge leaves them, and its tables known to agree."""
    if not state.contents:
        return state
    contents = Contents.merge([state.contents], state.settings)
    groups, *of_units = (table.segments for table in contents.tables.values())
    for units in of_units:
        union, (_, places) = Segments.union([groups, units], [""] * len(groups.keys))
        same_rows = np.array_equal(np.bincount(places, units.rows), groups.rows)
        require(same_rows and len(union) == len(groups), "its groups and its units")
    return replace(state, contents=contents)


@lru_cache(maxsize=4)
def _settings(record: str) -> Settings:
    """Files of one job share theirs, which then need no comparing."""
    require_servable(settings := Settings.from_record(json.loads(record)))
    return settings


def _state(header: Any, arrays: Arrays) -> State:
    settings, contents, distributions = _settings(json.dumps(header["settings"])), None, None
    folders: dict[str, Arrays] = {}
    for path, array in arrays.items():
        folder, _, name = path.rpartition("/")
        folders.setdefault(folder, {})[name] = array
    if "tables" in header:
        contents = _contents(header, folders, settings)
    if "distributions" in header:
        distributions = _distributions(header["distributions"], folders, settings)
    keys, ids = (frozenset(map(str, header[name])) for name in ("keys", "ids"))
    draws = frozenset(map(int, header["draws"]))
    items = None
    if "items" in header:
        of_items = {name: array.to_numpy() for name, array in folders["items"].items()}
        items = ItemKeys.restored(Stored(header["items"], of_items))
    return State(settings, contents, int(header["dropped"]), keys, ids, distributions, draws, items)


def _contents(header: Any, folders: dict[str, Arrays], settings: Settings) -> Contents:
    tables = {name: _table(name, t, folders, settings) for name, t in header["tables"].items()}
    by_unit, by_calendar = tables.get("units"), tables.get("calendar")
    require(header["task"] in _TASKS, "its settings")
    require(settings.clustered == bool(by_unit) or (by_unit and by_unit.buckets), "its units")
    require(settings.calendar_unit or not by_calendar, "its periods and its units")
    facts = StoredFacts.from_record(header["seen"], settings)
    return Contents(header["task"], facts, tables["groups"], by_unit, by_calendar)


def _table(folder: str, record: Any, folders: dict[str, Arrays], settings: Settings) -> Table:
    buckets, scale = int(record["buckets"]), float(record["weight_scale"])
    most_buckets = 0 if settings.clustering else CLUSTER_BUCKETS
    require(0 < scale < math.inf and 0 <= buckets <= most_buckets, "its settings")
    by_unit = folder != "groups"
    of_unit = 1 if buckets else len(settings.under("cluster")) or 1
    segments = _segments(folder, folders, len(settings.under("by")) + of_unit * by_unit)
    table = Table(segments, {}, bool(record["weighted"]), scale, buckets)
    retention = settings.unit_retention if by_unit else settings.retention
    design, retention = table.pooled(segments.rows), retention._replace(weighted=table.weighted)
    for number, part in enumerate(record["parts"]):
        arrays = folders[f"{folder}/parts/{number}"]
        stored = Stored(part["facts"], {name: array.to_numpy() for name, array in arrays.items()})
        summary = KINDS[part["kind"]].restored(stored, design, retention)
        table.summaries[SummaryName(*part["role"])] = summary
    return table


def _segments(folder: str, folders: dict[str, Arrays], columns: int) -> Segments:
    rows = folders[folder]["rows"].to_numpy().astype(float, copy=False)
    require(rows.min() >= 1 and rows.sum() < MOST_COUNTED_ROWS, "its numbers of rows")
    keys = [folders[f"{folder}/keys"][str(number)] for number in range(columns)]
    require(all(len(column) == len(rows) for column in keys), "its groups")
    return Segments(keys, rows)


def _distributions(record: Any, folders: dict[str, Arrays], settings: Settings) -> Distributions:
    by_slot, times = {}, None
    for number, (keyword, model, label, shift) in enumerate(record["columns"]):
        folder = f"distributions/{number}"
        cells = _segments(folder, folders, len(settings.under("by")) + 1)
        mass = folders[folder]["mass"].to_numpy()
        require(len(mass) == len(cells) and 0 <= shift < 64, "its distributions")
        by_slot[Slot(keyword, model, label)] = Distribution(cells, mass, int(shift))
    if of_times := folders.get("distributions/times"):
        clock, offsets = (of_times[name].to_numpy() for name in Times._fields)
        times = Times(clock.view("M8[us]"), offsets.view("m8[us]"))
        require(len(times.clock) == len(clock) == len(offsets) > 0, "its times")
    return Distributions(str(record["task"]), by_slot, times)
