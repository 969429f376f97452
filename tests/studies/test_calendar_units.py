"""Drift takes days as its units where they vary, from every source."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastevals as fe
from fastevals.studies import _subject
from tests.checks import assert_close
from tests.samples import assert_same, numbers

UNTESTED = ["change_lower", "change_upper", "p_value", "p_adjusted"]
LOSSES = {"outcome": "loss", "direction": "lower"}
MONDAY = "2024-01-01"


def stream(units, effect=1.0, start=MONDAY, unit="D", rows=20, seed=0):
    """Each day's or hour's rows share an effect, and lie a minute apart."""
    random = np.random.default_rng(seed)
    shared = effect * random.normal(size=units).repeat(rows)
    starts = pd.date_range(start, periods=units, freq=unit).repeat(rows)
    loss, y = shared + random.normal(size=units * rows), random.random(units * rows) < 0.4
    when = starts + pd.to_timedelta(np.tile(np.arange(rows), units), "min")
    p = stats.norm.cdf(loss * (2 * y - 1) + 0.5 * y)
    return pd.DataFrame({"when": when, "unit": starts, "loss": loss, "y": y, "p": p})


def accumulated(rows, every, **columns):
    halves = [fe.Accumulator(time="when", every=every, **columns) for _ in range(2)]
    halves[0].update(rows[::2])
    halves[1].update(rows[1::2])
    return halves[0].merge(halves[1])


@pytest.mark.parametrize(
    ("every", "unit", "start", "sizes"),
    [
        ("day", "h", MONDAY, [24, 24, 24]),
        ("week", "D", MONDAY, [7, 7, 7]),
        ("month", "D", MONDAY, [31, 29]),
        ("year", "D", "2023-12-20", [12, 10]),
        (200, "D", MONDAY, [10, 10, 10]),
    ],
)
def test_a_periods_error_is_that_of_its_finer_units(every, unit, start, sizes):
    rows = stream(sum(sizes), 3, start, unit)
    means = np.split(rows.groupby("unit")["loss"].mean().to_numpy(), np.cumsum(sizes)[:-1])
    periods = fe.drift(rows, **LOSSES, time="when", every=every)
    assert_close([row.std_error for row in periods], list(map(stats.sem, means)))
    assert all(row.method.startswith("clustered") for row in periods)
    assert not any("clusters" in row.note for row in periods)


def test_the_change_is_welchs_test_of_the_days():
    rows = stream(14, 3)
    first, second = rows.groupby("unit")["loss"].mean().to_numpy().reshape(2, 7)
    *_, week = fe.drift(rows, **LOSSES, time="when", every="week", interval="wald")
    assert week.p_value == pytest.approx(stats.ttest_ind(second, first, equal_var=False).pvalue)


def test_days_that_vary_no_more_than_their_rows_leave_the_rows_interval():
    rows = stream(28, effect=0)
    rows["loss"] -= 0.5 * rows.groupby("unit")["loss"].transform("mean")
    weeks = fe.drift(rows, **LOSSES, time="when", every="week")
    by_hand = fe.evaluate(rows, **LOSSES, by=np.arange(len(rows)) // 140)
    assert_close(numbers(weeks), numbers(by_hand))


def test_a_period_of_few_days_keeps_its_rows_but_its_weather_is_no_change():
    rows = stream(43, start="2023-12-31")
    rows.loc[:19, "loss"] += 1 - rows["loss"][:20].mean()
    sunday, *weeks = fe.drift(rows, **LOSSES, time="when", every="week")
    assert sunday.std_error == pytest.approx(stats.sem(rows["loss"][:20]))
    assert {week.verdict for week in weeks} == {"unclear"}
    rows.loc[:19, "loss"] += 6
    _, *weeks = fe.drift(rows, **LOSSES, time="when", every="week")
    assert {week.verdict for week in weeks} == {"better"}


def test_single_days_are_judged_by_the_spread_of_their_references_days():
    rows = stream(40, 2).assign(when=lambda rows: rows["unit"])
    rows.loc[780:, "loss"] += 15
    options = {"every": "day", "reference": (MONDAY, "2024-01-30")}
    days = fe.drift(rows, **LOSSES, time="when", **options)
    assert [day.verdict for day in days][30:] == ["unclear"] * 9 + ["worse"]
    assert_same(fe.drift(accumulated(rows, "day", **LOSSES), **options), days, 1e-6, UNTESTED)


def test_a_named_cluster_is_left_alone():
    rows = stream(14, 3).assign(user=np.arange(280) % 20)
    weeks = fe.drift(rows, **LOSSES, time="when", every="week", cluster="user")
    by_hand = fe.evaluate(rows, **LOSSES, by=np.arange(280) // 140, cluster="user")
    assert_close(numbers(weeks), numbers(by_hand))


def test_later_weeks_change_nothing_that_is_monitored():
    rows = pd.concat([stream(21, 0.1), stream(21, 3, "2024-01-22")])
    early, late = (
        numbers(fe.drift(part, **LOSSES, time="when", every="week", monitor=True), UNTESTED)
        for part in (rows[:420], rows)
    )
    assert_close(late[1:3], early[1:])


def test_a_reference_of_other_rows_has_its_own_days():
    rows, options = stream(42), {**LOSSES, "time": "when", "every": "week"}
    spanned = fe.drift(rows, **options, reference=(MONDAY, "2024-01-14"))
    apart = fe.drift(rows[280:], **options, reference=fe.Predictions(rows[:280], **LOSSES))
    assert_close(numbers(apart, UNTESTED), numbers(spanned, UNTESTED)[2:])


def test_a_bootstrap_resamples_the_days():
    rows, interval = stream(22, 3), fe.Bootstrap(400, strata="y")
    blocks = fe.drift(rows, **LOSSES, time="when", every=220, interval=interval)
    by_days = map(stats.sem, rows.groupby("unit")["loss"].mean().to_numpy().reshape(2, 11))
    assert_close([row.std_error for row in blocks], list(by_days), 0.15)
    assert_close([np.std(row.replicates) for row in blocks], [r.std_error for r in blocks], 0.1)
    assert not any("stratified" in row.method for row in blocks)


SCORES = {"y_true": "y", "y_score": "p", "metrics": ["roc_auc", "brier", "f1"]}


@pytest.mark.parametrize(
    ("stored", "every", "unit"),
    [
        ("hour", "day", "h"),
        ("day", "day", "h"),
        ("hour", "week", "D"),
        ("day", "month", "D"),
        ("week", "week", "D"),
        ("month", "month", "D"),
        ("month", "year", "D"),
    ],
)
def test_states_keep_the_units(stored, every, unit, tmp_path):
    rows = stream(72, start="2023-12-04", unit=unit)
    accumulated(rows, stored, **SCORES).save(tmp_path / "state.arrow")
    expected = fe.drift(rows, **SCORES, time="when", every=every)
    assert_same(fe.drift(tmp_path / "state.arrow", every=every), expected, 1e-6, UNTESTED)
    assert any(row.method.startswith("clustered") for row in expected)


@pytest.mark.parametrize("every", ["week", 300])
@pytest.mark.parametrize("is_outside", [False, True])
def test_long_files_have_the_units(every, is_outside, tmp_path, monkeypatch):
    rows = stream(42)
    rows.loc[3, "when"] = pd.NaT
    rows.to_parquet(tmp_path / "rows.parquet")
    reference = fe.Predictions(stream(9, seed=1), y_true="y", y_score="p") if is_outside else None
    options = SCORES | {"time": "when", "every": every, "missing": "drop", "reference": reference}
    expected = fe.drift(rows, **options)
    monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", 10)
    assert_same(fe.drift(tmp_path / "rows.parquet", **options), expected, 1e-6, UNTESTED)
    assert any(row.method.startswith("clustered") for row in expected)


@pytest.mark.parametrize("as_text", [False, True])
def test_a_states_reference_may_name_a_zone(as_text, tmp_path):
    """The clocks go back on the 27th, so that day has two offsets."""
    rows = stream(120, start=pd.Timestamp("2024-10-25", tz="Europe/Berlin"), unit="h", rows=4)
    rows["when"] = rows["when"].astype(str) if as_text else rows["when"]
    accumulated(rows, "day", **LOSSES).save(path := tmp_path / "days.arrow")
    span = ("2024-10-25T22:00Z", "2024-10-27T22:59:59Z")
    days = list(fe.drift(path, every="day", reference=span))
    assert days[-1].change == pytest.approx(days[-1].value - rows["loss"][96:292].mean())
    for cut in (("2024-10-26T00:00Z", span[1]), ("2024-10-26T03:00Z", "2024-10-26T05:00Z")):
        with pytest.raises(fe.InputError, match="cuts through"):
            fe.drift(path, every="day", reference=cut)


@pytest.mark.parametrize("time", [None, "tied"])
def test_blocks_take_items_as_they_came(time):
    ids, loss = np.array([5, 3, 4, 0, 2, 1]).repeat(2), np.arange(12.0) ** 2
    rows = {"id": ids, "loss": loss, "tied": np.zeros(12)}
    blocks = fe.drift(rows, **LOSSES, item="id", time=time, every=2)
    assert_close([row.value for row in blocks], loss.reshape(3, 4).mean(axis=1))


def test_the_page_takes_weeks_once_there_are_two(tmp_path):
    fe.report(stream(28), **LOSSES, time="unit").write(path := tmp_path / "page.html")
    page = path.read_text(encoding="utf-8")
    assert "No period is clearly better or worse than the first" in page
    assert "2024-01-08" in page
    assert "2024-01-09" not in page


def dated_days(days, effect, streams=60):
    """Rows that have only a date, in several steady streams."""
    rows = stream(days * streams, effect, seed=days)
    place = np.arange(len(rows)) // 20
    return rows.assign(when=np.datetime64(MONDAY) + place % days, trial=place // days)


@pytest.mark.parametrize("monitor", [False, True])
def test_the_weather_of_single_days_is_told_from_the_steps_between_them(monitor):
    rows = dated_days(30, effect=1)
    options = {**LOSSES, "time": "when", "every": "day", "by": "trial", "monitor": monitor}
    steady = fe.drift(rows, **options).to_pandas().dropna(subset="p_value")
    assert 0.01 < (steady["p_value"] < 0.05).mean() < 0.08
    rows["loss"] += 10 * (rows["when"] > "2024-01-20")
    shifted = fe.drift(rows, **options).to_pandas()
    assert (shifted["p_value"][shifted["period"].astype(str) > "2024-01-20"] < 0.01).mean() > 0.95


def test_a_few_single_days_are_judged_by_their_rows_unless_more_are_to_come():
    rows = dated_days(3, effect=0, streams=1)
    rows.loc[40:, "loss"] += 4
    options = {**LOSSES, "time": "when", "every": "day"}
    *_, last = fe.drift(rows, **options, interval="wald")
    welch = stats.ttest_ind(rows["loss"][40:], rows["loss"][:20], equal_var=False)
    assert last.p_value == pytest.approx(welch.pvalue)
    assert list(fe.drift(rows, **options, monitor=True))[-1].verdict == "unclear"


def test_a_state_allows_for_days_in_an_average_over_outputs():
    """Its rows' error comes from buckets of rows, which are no days."""
    rows = stream(28, 3).assign(zero=0.0)
    outputs = {"y_true": {"a": "loss", "b": "p"}, "y_pred": {"a": "zero", "b": "zero"}}
    options = {**outputs, "metrics": "mae_macro"}
    weeks = fe.drift(accumulated(rows, "week", **options), every="week")
    assert_same(weeks, fe.drift(rows, **options, time="when", every="week"), 1e-6, UNTESTED)
    assert all(row.method.startswith("clustered") for row in weeks)
