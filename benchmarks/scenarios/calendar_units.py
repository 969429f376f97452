"""Drift without a cluster, where the rows of a day vary together."""

from functools import partial

import numpy as np

import fastevals as fe
from benchmarks.scenarios.serial import MEASURED, SCORES, UNRELATED, day_sizes, drawn
from benchmarks.scenarios.trials import Scenario, flights, outcome, true_values

MONDAY, SATURDAY, NEW_YEAR = np.array(["2013-01-07", "2013-01-05", "2013-01-01"], "M8[h]")
DAY, HOUR = np.timedelta64(24, "h"), np.timedelta64(1, "h")


def steady(trials, days, rows_a_day, start, step=DAY, alike=True):
    """Real days in a random order, one each `step`. Unless `alike`, each row has its own day."""
    draws, rows_each = (days, rows_a_day) if alike else (days * rows_a_day, 1)
    rows = drawn(UNRELATED, trials, draws, rows_each)
    place = np.arange(len(rows["trial"])) // rows_a_day % days
    return rows | {"date": (start + place * step).astype("M8[s]")}


def periods_of(rows, every, **options):
    return fe.drift(rows, **options, time="date", every=every, by="trial", progress=False)


def judged(stream, every, trials):
    """The own interval of every period but the reference, which always has a note."""
    truths = true_values(fe.evaluate, MEASURED, sample_weight=1 / day_sizes()[flights()["day"]])
    table = periods_of(stream(trials), every, **MEASURED).to_pandas()
    later = table[table["period"] > table["period"].min()]
    return {
        metric: outcome(rows["lower"], rows["upper"], truths[metric], rows["note"])
        for metric, rows in later.groupby("metric", sort=False)
    }


def without_false_alarms(stream, every, trials, monitor=False):
    """The width is that of a period's change."""
    periods = periods_of(stream(trials), every, **SCORES, metrics="brier", monitor=monitor)
    table = periods.to_pandas().dropna(subset="p_value")
    # The verdicts allow for all the trials at once, so each one's adjustment is made here.
    by_trial = table.groupby("trial")["p_value"]
    look = by_trial.cumcount() + 1
    factor = look * (look + 1) if monitor else by_trial.transform("count")
    alarmed = (table["p_value"] * factor < 0.05).groupby(table["trial"]).any()
    tally = outcome(np.zeros(trials), np.zeros(trials), alarmed.to_numpy(int), [""] * trials)
    return {"brier": tally._replace(width=(table["change_upper"] - table["change_lower"]).median())}


def without_false_alarms_in_blocks(trials):
    """A block takes its rows from all the trials."""
    return without_false_alarms(MONTHS, 400 * trials, trials)


MONTHS = partial(steady, days=181, rows_a_day=20, start=NEW_YEAR)
WEEKS = partial(steady, days=84, rows_a_day=40, start=MONDAY)
DAYS = partial(steady, days=30, rows_a_day=100, start=MONDAY)
HOURS = partial(steady, days=144, rows_a_day=20, start=NEW_YEAR, step=HOUR)
SCENARIOS = [
    Scenario("6 months of real days: a month's interval", partial(judged, MONTHS, "month")),
    Scenario("12 weeks of real days: a week's interval", partial(judged, WEEKS, "week")),
    Scenario(
        "2 weeks, with 10 rows a day: a week's interval",
        partial(judged, partial(WEEKS, days=14, rows_a_day=10), "week"),
    ),
    Scenario("6 days of unlike hours: a day's interval", partial(judged, HOURS, "day")),
    Scenario("6 months: no false alarm", partial(without_false_alarms, MONTHS, "month")),
    Scenario("12 weeks: no false alarm", partial(without_false_alarms, WEEKS, "week")),
    Scenario(
        "The same, where the reference is a weekend",
        partial(without_false_alarms, partial(WEEKS, start=SATURDAY), "week"),
    ),
    Scenario(
        "12 weeks, monitored: no false alarm",
        partial(without_false_alarms, WEEKS, "week", monitor=True),
    ),
    Scenario("30 days, dates only: no false alarm", partial(without_false_alarms, DAYS, "day")),
    Scenario(
        "30 days, dates only, monitored: no false alarm",
        partial(without_false_alarms, DAYS, "day", monitor=True),
    ),
    Scenario("Blocks of 400 rows: no false alarm", without_false_alarms_in_blocks),
    Scenario(
        "Independent rows, by month",
        partial(judged, partial(MONTHS, alike=False), "month"),
        ordinary=True,
    ),
    Scenario(
        "Independent rows, by week",
        partial(judged, partial(WEEKS, alike=False), "week"),
        ordinary=True,
    ),
    Scenario(
        "Independent rows, by week: no false alarm",
        partial(without_false_alarms, partial(WEEKS, alike=False), "week"),
        ordinary=True,
    ),
]
