"""Cutting rows into periods of time, or into blocks."""

import datetime as dt
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.columns.arrays import as_values, is_ordered, is_text
from fastevals.columns.column import Column
from fastevals.columns.encoding import encode, ranked
from fastevals.columns.pandas_types import is_period

MOST_PERIODS = 100_000
CALENDAR_UNITS = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}
_FINER_UNITS = {"day": "hour", "week": "day", "month": "day", "year": "day"}
# NumPy's weeks start on Thursday, and ISO's on Monday.
_TO_THURSDAY = np.timedelta64(3, "D")
_NO_ZONE = np.timedelta64("NaT", "m")
_ZONE = r"(:\d\d(?:\.\d+)?) ?(Z|UTC|[-+]\d\d(:?\d\d)?)$"
_OFFSET = r"(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d*)$"
_ISO = r"^\d{4}-\d\d(-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d+)?)?)?)?)?$"


class Times(NamedTuple):
    """`clock` is numbers, or what the local clock showed, with NaN or NaT where missing.

    `offsets` are how far that clock was ahead of UTC: NaT for a time that names no zone, and None
    if none does.
    """

    clock: Array
    offsets: Array | None = None

    @property
    def instants(self) -> Array:
        """In UTC. A time that names no zone stays as it is."""
        if self.offsets is None:
            return self.clock
        return np.where(np.isnat(self.offsets), self.clock, self.clock - self.offsets)

    def to_cut(self, every: Any) -> Array:
        """Blocks of rows follow real time, and the calendar follows the clock."""
        return self.instants if isinstance(every, Integral) else self.clock


def clock_times(column: Column) -> Array:
    return times_of(column).clock


def times_of(column: Column) -> Times:
    import pyarrow.compute as pc

    values = column.values
    if isinstance(values, np.ndarray):
        return Times(values)
    if is_text(values.type):
        return _parsed_times(column)
    if pa.types.is_timestamp(values.type) and values.type.tz:
        clock = _microseconds(pc.local_timestamp(values))
        return Times(clock, clock - _microseconds(values))
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return Times(_microseconds(values))
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return Times(np.asarray(values.to_numpy()))
    raise InputError(
        f"{column.name} holds {values.type}, but must hold dates, timestamps, ISO text or numbers."
    )


def are_dates(values: pa.Array) -> bool:
    """Whether these are dates or timestamps, or text that spells them year first."""
    import pyarrow.compute as pc

    def are_iso(texts: pa.Array) -> bool:
        local = pc.replace_substring_regex(texts.cast(pa.string()), _ZONE, r"\1")
        return bool(pc.all(pc.match_substring_regex(local, _ISO)).as_py())

    if is_text(values.type):
        return are_iso(values[:1]) and are_iso(values)  # the first rules out millions of ids
    return bool(pa.types.is_timestamp(values.type) or pa.types.is_date(values.type))


def ranks_in_time(column: Column) -> Array:
    """Each row's rank among the distinct times. Text does not sort as the times that it spells."""
    values = column.values
    if not isinstance(values, np.ndarray) and (
        is_ordered(values) or pa.types.is_timestamp(values.type)
    ):
        return ranked(column.encoded)[0]  # in the declared order, or to the nanosecond
    instants = times_of(column.rounded()).instants
    return ranked(encode(instants.view(np.int64) if _is_datetime(instants) else instants))[0]


def _microseconds(times: pa.ChunkedArray) -> Array:
    return np.asarray(times.to_numpy().astype("M8[us]"))


def _parsed_times(column: Column) -> Times:
    """Each distinct text is parsed once."""
    import pyarrow.compute as pc

    encoded = column.encoded
    texts = pc.utf8_trim_whitespace(encoded.values)
    texts = pc.replace_substring_regex(texts, r"^(\d{4})[/.](\d\d?)[/.](\d\d?)\b", r"\1-0\2-0\3")
    texts = pc.replace_substring_regex(texts, r"^(\d{4})-0?(\d\d)-0?(\d\d)\b", r"\1-\2-\3")
    local = pc.replace_substring_regex(texts, _ZONE, r"\1")
    is_iso = pc.match_substring_regex(local, _ISO).fill_null(True).to_numpy(zero_copy_only=False)
    if not is_iso.all():
        column.refuse(
            encoded.recoded(is_iso, 2) == 0,
            "text that is not an ISO date",
            "Day and month can be told apart only as year-month-day: write 2013-04-03.",
        )
    try:
        times = np.array(local.fill_null("NaT").to_pylist(), "M8[us]")
    except ValueError as error:
        raise InputError(f"{column.name} has a date that does not exist: {error}") from error
    text_of_row = encoded.recoded(np.arange(len(times)), len(times))
    has_zone = pc.not_equal(texts, local).fill_null(False).to_numpy(zero_copy_only=False)
    if not has_zone.any():
        return Times(times[text_of_row])
    offsets = np.where(has_zone, _written_offsets(texts), _NO_ZONE)
    return Times(times[text_of_row], offsets[text_of_row])


def _written_offsets(texts: pa.Array) -> Array:
    """What each text ends in, such as -05:00, +0530 or +09. It is zero for Z and UTC."""
    import pyarrow.compute as pc

    signs, *digits = (part.fill_null("") for part in pc.extract_regex(texts, _OFFSET).flatten())
    hours, minutes = (pc.utf8_lpad(part, 1, "0").cast(pa.int64()).to_numpy() for part in digits)
    is_behind = pc.equal(signs, "-").to_numpy(zero_copy_only=False)
    return np.asarray(np.where(is_behind, -1, 1) * (60 * hours + minutes), "m8[m]")


def calendar_starts(extent: Array, every: str) -> pa.Array:
    """Those of all the periods from the first of two times to the second."""
    if not _is_datetime(extent):
        raise InputError(
            f"every={every!r} needs time= to hold dates. For blocks of rows, give every a number."
        )
    first, last = extent
    periods = every_code(int(calendar_codes(last, every, first)))
    return _starts(_later(_floors(first, every), periods), every)


def _starts(floors: Array, every: str) -> pa.Array:
    starts = floors.astype("M8[s]") - _TO_THURSDAY * (every == "week")
    return pa.array(starts if every == "hour" else starts.astype("M8[D]"))


def period_starts(column: Column, every: str) -> Column:
    """Each row's time as the start of its period."""
    if not _is_datetime(times := clock_times(column)):
        raise InputError(f"{column.name} must hold dates, to be cut into periods of a {every}.")
    return Column(column.name, pa.chunked_array([_starts(_floors(times, every), every)]))


def finer_unit(every: Any) -> str | None:
    """The unit of the calendar whose rows vary together within such a period, or block of rows."""
    return "day" if isinstance(every, Integral) else _FINER_UNITS.get(every)


def unit_starts(times: Array, unit: str) -> pa.Array | None:
    """Each time as the start of its day or hour, and all missing ones alike. None for numbers."""
    if not _is_datetime(times):
        return None
    return _starts(_floors(np.where(np.isnat(times), np.datetime64(0, "us"), times), unit), unit)


def units_into_period(times: Array, every: str) -> Array:
    """How many of the finer units lie between the start of each time's period and that time."""
    unit = _FINER_UNITS[every]
    starts = _floors(times, every).astype("M8[us]") - _TO_THURSDAY * (every == "week")
    return np.asarray((_floors(times, unit) - _floors(starts, unit)).astype(np.int64))


def last_moments(starts: Array, every: str) -> Array:
    """Those of the periods with these starts."""
    following = _starts(_later(_floors(starts, every), 1), every).to_numpy(zero_copy_only=False)
    return np.asarray(following.astype("M8[us]") - np.timedelta64(1, "us"))


def outer_times(parts: Sequence[Times], every: str) -> Times:
    """The first and the last time of each period in each zone. A span with both has them all."""
    clock = np.concatenate([times.clock for times in parts]).astype("M8[us]")
    offsets = np.concatenate(
        [np.broadcast_to(_NO_ZONE if t.offsets is None else t.offsets, len(t.clock)) for t in parts]
    ).astype("m8[us]")
    columns = {"period": _floors(clock, every), "offset": offsets, "clock": clock}
    ends = (
        pa.table({name: column.view(np.int64) for name, column in columns.items()})
        .group_by(["period", "offset"], use_threads=False)
        .aggregate([("clock", "min"), ("clock", "max")])
        .sort_by([("period", "ascending"), ("offset", "ascending")])
    )
    first_and_last = np.column_stack([ends["clock_min"], ends["clock_max"]]).ravel()
    return Times(first_and_last.view("M8[us]"), ends["offset"].to_numpy().repeat(2).view("m8[us]"))


def names_zone(span: Any, times: Array) -> bool:
    """Whether either end of a span of these times does."""
    ends = (end for end in span if end is not None and not is_period(end))
    return any(_moment(end, times).offsets is not None for end in ends)


def is_made_of(every: Any, shorter: str) -> bool:
    """Whether each period of `every` is so many whole `shorter` ones. Months are not of weeks."""
    units = list(CALENDAR_UNITS)
    return every in ([shorter] if shorter == "week" else units[units.index(shorter) :])


def calendar_codes(times: Array, every: str, first: Any) -> Array:
    """Each row's period, counted from that of the `first` time, or -1 where its time is missing."""
    codes = (_floors(times, every) - _floors(first, every)).astype(np.int64)
    return np.where(np.isnan(times), -1, codes)


def _floors(times: Array, every: str) -> Array:
    return (times + _TO_THURSDAY * (every == "week")).astype(f"M8[{CALENDAR_UNITS[every]}]")


def _later(floors: Array, periods: Array | int) -> Array:
    unit, _ = np.datetime_data(floors.dtype)
    return np.asarray(floors + np.asarray(periods, f"m8[{unit}]"))


def fitting_period(times: Array, most: int) -> str | None:
    """The shortest period of the calendar that gives about `most`, if these are dates.

    One day cannot tell its own weather from a change, so weeks are taken once there are two.
    """
    if _is_datetime(times) and len(times):
        has_weeks = np.ptp(times.astype("M8[D]")) >= np.timedelta64(13, "D")
        for name, unit in CALENDAR_UNITS.items():
            first, last = (end.astype(f"M8[{unit}]") for end in (times.min(), times.max()))
            if (last - first).astype(int) < most and not (name == "day" and has_weeks):
                return name
    return None


def every_code(last: int) -> Array:
    """The periods up to the last, with those that have no rows."""
    periods = int(last) + 1
    if periods > MOST_PERIODS:
        raise InputError(
            f"That makes {periods:,} periods, and the limit is {MOST_PERIODS:,}. "
            "Use longer ones, or look for a stray date."
        )
    return np.arange(periods)


def within(times: Times | None, span: Any) -> Array:
    """The rows from a start to an end, both included. An end that is a date includes its day."""
    if times is None or not isinstance(span, tuple | list) or len(span) != 2:
        raise InputError("reference is a Predictions or, with time=, a pair (start, end).")
    inside = ~np.isnan(times.clock)
    start, end = span
    if start is not None:
        moment = _moment(start.start_time if is_period(start) else start, times.clock)
        inside &= _on_clock_of(moment, times) >= moment.clock
    if end is not None:
        end = end.end_time if is_period(end) else end
        moment = _moment(end, times.clock)
        clock = _on_clock_of(moment, times)
        floors = clock.astype(f"M8[{_precision(end)}]") if _is_datetime(clock) else clock
        inside &= floors <= moment.clock
    return np.asarray(inside)


def _on_clock_of(moment: Times, times: Times) -> Array:
    """The times in the moment's zone. Where either names no zone, they stay as written."""
    if moment.offsets is None or times.offsets is None:
        return times.clock
    return np.where(np.isnat(times.offsets), times.clock, times.instants + moment.offsets)


def _precision(end: Any) -> str:
    """The unit of time that an end is written in."""
    if isinstance(end, str):
        return {len("2013-04"): "M", len("2013-04-03"): "D"}.get(len(end.strip()), "us")
    if isinstance(end, np.datetime64):
        return str(np.datetime_data(end.dtype)[0])
    return "us" if isinstance(end, dt.datetime) else "D"


def _moment(end: Any, times: Array) -> Times:
    """One end of a span, as one row like the `times`."""
    is_numeral = isinstance(end, str) and end.lstrip("-").replace(".", "", 1).isdecimal()
    if is_numeral and not _is_datetime(times):
        return Times(np.array([float(end)]))  # the command line passes text
    one_row = np.array([end]) if isinstance(end, np.generic) else [end]
    moment = times_of(Column("reference", as_values(one_row, "reference")).rounded())
    if _is_datetime(moment.clock) != _is_datetime(times):
        raise InputError(
            f"reference has {end!r}, which is not of the same kind as time. Write it alike."
        )
    return moment


def _is_datetime(times: Array) -> bool:
    return times.dtype.kind == "M"
