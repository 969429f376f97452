"""Timestamps that Spark has labelled with its session's zone."""

import datetime as dt

import pyarrow as pa
import pytest

import fastevals as fe
from fastevals.columns.arrays import as_values
from fastevals.columns.column import Column
from fastevals.columns.periods import clock_times

NOON = dt.datetime(2026, 7, 5, 12)
HOURS_AHEAD = {
    **dict.fromkeys(["GMT+8", "UTC+08:00", "UT+8", "+8", "+0800", "+08:00:00", "CTT"], 8),
    "GMT-3:30": -3.5,
    "UTC+0545": 5.75,
    "Z": 0,
    "PST": -7,
    "IST": 5.5,
    "Etc/GMT+8": -8,
}


@pytest.mark.parametrize("zone", HOURS_AHEAD)
def test_the_clock_is_that_of_javas_zone(zone):
    times = pa.array([NOON] * 2, pa.timestamp("us")).cast(pa.timestamp("us", zone))
    local = NOON + dt.timedelta(hours=HOURS_AHEAD[zone])
    assert clock_times(Column("at", as_values(times, "at"))).tolist() == [local] * 2
    (estimate,) = fe.evaluate(y_true=[0, 1], y_pred=[1, 1], by={"at": times}, metrics="accuracy")
    assert estimate.at.replace(tzinfo=None) == local
