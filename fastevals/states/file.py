"""A state as the bytes of its file, and back. docs/state-file.md describes the format."""

import json
import math
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals.binding.weights import MOST_COUNTED_ROWS
from fastevals.columns.periods import Times
from fastevals.columns.slots import Slot
from fastevals.design.design import pooled_design
from fastevals.reading.locations import Location
from fastevals.states.by_unit import ByUnit, Summaries
from fastevals.states.distributions import Distribution, Distributions
from fastevals.states.envelope import intact_version, require_mark, sealed
from fastevals.states.intake import require_servable
from fastevals.states.roles import Role
from fastevals.states.seen import Seen, described_slots
from fastevals.states.segments import Segments, ranks_of
from fastevals.states.settings import Settings
from fastevals.states.state import Contents, State
from fastevals.summaries.counts.tallied import TalliedCounts
from fastevals.summaries.merging import Destination, Mergeable, Part, Retention, Stored, require
from fastevals.summaries.moments.largest_error import Peaks
from fastevals.summaries.moments.merged import MergedMoments
from fastevals.summaries.rankings.tallied import TalliedRanking

Arrays = dict[str, pa.Array]

# Enough for the start of any schema, so that a large foreign file is not read whole.
START_BYTES = 1 << 16
_DISTRIBUTIONS = "distributions/"
_TIMES = f"{_DISTRIBUTIONS}times/"
_SUMMARY_TYPES: list[type[Mergeable[Any]]] = [TalliedCounts, TalliedRanking, MergedMoments, Peaks]
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def to_bytes(state: State) -> bytes:
    header: dict[str, Any] = {
        "settings": state.settings.record(),
        "dropped": state.dropped,
        "keys": sorted(state.keys),
        "ids": sorted(state.ids),
    }
    header |= {"draws": sorted(state.draws)} if state.draws else {}
    arrays: dict[str, Any] = {}
    if contents := state.contents:
        header |= {
            "task": contents.task,
            "weight_scale": contents.weight_scale,
            "seen": [[*slot[:2], values] for slot, values in contents.seen.values.items()],
        }
        if order := contents.seen.order():
            header["class_order"] = order
        header["groups"] = _write("groups/", contents.segments, contents.summaries, arrays)
        if units := contents.by_unit:
            header["units"] = _write("units/", units.segments, units.summaries, arrays)
            header["bucketed"] = units.bucketed
        if days := contents.by_calendar:
            header["calendar"] = _write("calendar/", days.segments, days.summaries, arrays)
    if distributions := state.distributions:
        header["distributions"] = _write_distributions(distributions, arrays)
    columns = {name: pa.LargeListArray.from_arrays([0, len(a)], a) for name, a in arrays.items()}
    header_column = pa.array([json.dumps(header)], pa.large_string())
    return sealed(pa.table({"header": header_column, **columns}))


def _write(prefix: str, segments: Segments, summaries: Summaries, arrays: dict[str, Any]) -> Any:
    """Add to `arrays`, and return what the header says of the summaries."""
    arrays |= {f"{prefix}keys/{k}": keys for k, keys in enumerate(segments.keys)}
    arrays[f"{prefix}rows"] = pa.array(segments.rows)
    parts = []
    for number, (role, summary) in enumerate(summaries.items()):
        stored = summary.stored()
        parts.append([*role, stored.facts])
        for name, array in stored.arrays.items():
            arrays[f"{prefix}parts/{number}/{name}"] = pa.array(array.ravel())
    return parts


def _write_distributions(distributions: Distributions, arrays: dict[str, Any]) -> Any:
    columns = []
    for number, (slot, each) in enumerate(distributions.by_slot.items()):
        _write(f"{_DISTRIBUTIONS}{number}/", each.cells, {}, arrays)
        arrays[f"{_DISTRIBUTIONS}{number}/mass"] = pa.array(each.mass)
        columns.append([*slot, each.shift])
    if times := distributions.times:
        for name, column in times._asdict().items():
            arrays[f"{_TIMES}{name}"] = pa.array(column.view(np.int64))
    return {"task": distributions.task, "columns": columns}


def _distributions(record: Any, arrays: Arrays, settings: Settings) -> Distributions:
    by_slot = {}
    for number, (keyword, model, label, shift) in enumerate(record["columns"]):
        its_arrays = _under(f"{_DISTRIBUTIONS}{number}/", arrays)
        cells = _segments(its_arrays, "keys", len(settings.under("by")) + 1)
        mass = its_arrays["mass"].to_numpy()
        require(len(mass) == len(cells) and 0 <= shift < 64, "its distributions")
        by_slot[Slot(keyword, model, label)] = Distribution(cells, mass, int(shift))
    times = None
    if of_times := _under(_TIMES, arrays):
        clock, offsets = (of_times[name].to_numpy() for name in Times._fields)
        times = Times(clock.view("M8[us]"), offsets.view("m8[us]"))
        require(len(times.clock) == len(clock) == len(offsets) > 0, "its times")
    return Distributions(str(record["task"]), by_slot, times)


def read_bytes(location: Location) -> bytes:
    try:
        with location.open() as file:
            require_mark(file.read(START_BYTES), location.name)
            file.seek(0)
            return bytes(file.read())
    except OSError as error:
        raise InputError(f"Cannot read {location.name}: {error}. Check your access.") from error


def from_bytes(data: bytes, name: str) -> State:
    version = intact_version(data, name)
    try:
        table = pa.ipc.open_file(data).read_all()
        table.validate(full=True)
        with np.errstate(all="ignore"):
            return _state(table, version)
    except (*_MALFORMED, pa.ArrowException, OSError) as error:
        raise InputError(
            f"{name} has a valid checksum, but not the layout of a state file ({error!r:.200}). "
            "Accumulate its rows again."
        ) from error


def _state(table: pa.Table, version: int) -> State:
    header = json.loads(table["header"][0].as_py())
    settings = Settings.from_record(header["settings"])
    require_servable(settings)
    arrays = {name: table[name][0].values for name in table.column_names[1:]}
    spread_names = {name for name in arrays if name.startswith(_DISTRIBUTIONS)}
    read = _contents_of_format_1 if version == 1 else _contents
    contents = read(header, arrays, settings) if arrays.keys() - spread_names else None
    distributions = None
    if spread_names:
        distributions = _distributions(header["distributions"], arrays, settings)
    keys, ids = (frozenset(map(str, header[name])) for name in ("keys", "ids"))
    draws = frozenset(map(int, header.get("draws", [])))
    return State(settings, contents, int(header["dropped"]), keys, ids, distributions, draws)


def _contents(header: Any, arrays: Arrays, settings: Settings) -> Contents:
    task, seen, scale = _facts(header, header["seen"], settings)
    by, by_unit, by_calendar = len(settings.under("by")), None, None
    groups = _segments(_under("groups/", arrays), "keys", by)
    summaries = _summaries(
        header["groups"], _under("groups/", arrays), groups, settings.retention, scale
    )

    def units_under(name: str, unit_columns: int, bucketed: bool) -> ByUnit:
        its_arrays = _under(f"{name}/", arrays)
        units = _segments(its_arrays, "keys", by + unit_columns)
        of_units = _summaries(header[name], its_arrays, units, settings.unit_retention, scale)
        _, (places, unit_places) = Segments.union([groups, units], [""] * by)
        same_rows = np.array_equal(np.bincount(unit_places, units.rows), groups.rows)
        alike = (
            same_rows and len(groups) == places.max() + 1 and of_units.keys() == summaries.keys()
        )
        require(alike, "its groups and its units")
        return ByUnit(units, of_units, bucketed, scale)

    if settings.clustered or "units" in header:
        bucketed = bool(header["bucketed"])
        require(bucketed or settings.clustered, "its groups and its units")
        by_unit = units_under("units", 1 if bucketed else len(settings.under("cluster")), bucketed)
    if "calendar" in header:
        require(settings.calendar_unit, "its periods and its units")
        by_calendar = units_under("calendar", 1, bucketed=False)
    return Contents(task, seen, groups, scale, summaries, by_unit, by_calendar)


def _contents_of_format_1(header: Any, arrays: Arrays, settings: Settings) -> Contents:
    """It had one set of summaries: by unit if there were clusters, and otherwise by group."""
    task, seen, scale = _facts(header, header["witnesses"], settings)
    by = len(settings.under("by"))
    segments = _segments(arrays, "owners", by + len(settings.under("cluster")))
    summaries = _summaries(header["parts"], arrays, segments, settings.retention, scale)
    if not settings.clustered:
        return Contents(task, seen, segments, scale, summaries)
    groups, (places,) = Segments.union([segments], [""] * by)
    destination = Destination(pooled_design(groups.rows, settings.retention.weighted, scale))
    by_group = {
        role: summary.merge([Part(summary, places)], destination)
        for role, summary in summaries.items()
    }
    by_unit = ByUnit.merge([ByUnit(segments, summaries, False, scale)], by_group, settings)
    return Contents(task, seen, groups, scale, by_group, by_unit)


def _facts(header: Any, columns: Any, settings: Settings) -> tuple[str, Seen, float]:
    """The task, what was seen of the `columns`, and the scale of the weights."""
    seen = {Slot(keyword, model): values for keyword, model, values in columns}
    require(seen.keys() == set(described_slots(settings)), "its columns")
    for values in seen.values():
        require(isinstance(values[0], str | int | float) and values == sorted(values), "its labels")
    scale, task = float(header["weight_scale"]), header["task"]
    require(
        0 < scale < math.inf and task in ("classification", "regression", "outcome"), "its settings"
    )
    return task, Seen(seen, settings.slots, list(map(str, header.get("class_order", ())))), scale


def _segments(arrays: Arrays, name_of_keys: str, columns: int) -> Segments:
    rows = arrays["rows"].to_numpy().astype(float)
    require(rows.min() >= 1 and rows.sum() < MOST_COUNTED_ROWS, "its numbers of rows")
    keys = [arrays[f"{name_of_keys}/{k}"] for k in range(columns)]
    require(all(len(column) == len(rows) for column in keys), "its groups")
    require(np.array_equal(ranks_of(keys, len(rows))[0], np.arange(len(rows))), "its groups")
    return Segments(keys, rows)


def _summaries(
    parts: Any, arrays: Arrays, segments: Segments, retention: Retention, scale: float
) -> Summaries:
    design, summaries = pooled_design(segments.rows, retention.weighted, scale), {}
    type_of = {summary_type.kind: summary_type for summary_type in _SUMMARY_TYPES}
    for number, (model, kind, detail, facts) in enumerate(parts):
        its_arrays = _under(f"parts/{number}/", arrays)
        stored = Stored(facts, {name: array.to_numpy() for name, array in its_arrays.items()})
        summaries[Role(model, kind, detail)] = type_of[kind].restored(stored, design, retention)
    return summaries


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
