"""Drift from states that keep periods, and the gate on its result."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastevals as fe
from tests.batch import write_calendar
from tests.batch.cases import table
from tests.batch.write_version_2 import WRITTEN
from tests.checks import assert_close
from tests.samples import assert_same, numbers

ROWS = table(2400).to_pandas()
ROWS["date"] = pd.Timestamp("2024-01-20") + pd.to_timedelta(np.arange(2400), "h")
ROWS["y"] = ROWS["y"].astype(float).mask(ROWS["date"] > "2024-04-20")
ROWS.loc[5, "date"] = pd.NaT
MODELS = {
    "scores": {"y_true": "y", "y_score": ["p", "q"]},
    "classes": {"y_true": "animal", "y_pred": "guess", "metrics": ["accuracy", "f1_macro"]},
    "numbers": {"y_true": "amount", "y_pred": "estimate", "metrics": ["mse", "wape"]},
    "probabilities": {
        "y_true": "animal",
        "y_proba": {name: name for name in ("cat", "dog", "emu")},
    },
    "outcomes": {"outcome": "p", "direction": "lower"},
}
DESIGNS = [{}, {"sample_weight": "weight", "by": "site"}, {"count": "count"}, {"cluster": "day"}]
UNTESTED = ["change_lower", "change_upper", "p_value", "p_adjusted"]


def stored(folder, rows=ROWS, every="day", **options):
    for number, part in enumerate(np.array_split(np.arange(len(rows)), 5)):
        total = fe.Accumulator(time="date", every=every, missing="drop", **options)
        total.update(rows.iloc[part])
        total.save(folder / f"{number}.arrow")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: "".join(design))
@pytest.mark.parametrize("kind", MODELS)
def test_states_give_what_the_rows_do(kind, design, tmp_path):
    states = stored(tmp_path, **MODELS[kind], **design)
    for question in (
        {"every": "month"},
        {"every": "week", "reference": ("2024-01-22", "2024-02-11")},
    ):
        expected = fe.drift(ROWS, time="date", missing="drop", **MODELS[kind], **design, **question)
        periods = fe.drift(states, **question)
        assert_same(periods, expected, 1e-6, undefined=[*UNTESTED, "no rows"])
        assert_same(periods.shift, expected.shift, undefined=["value"])
        assert np.isfinite(numbers(periods, UNTESTED)).mean() > 0.5
        assert np.isfinite(numbers(periods.shift, ["value"])).mean() > 0.9


@pytest.mark.parametrize(
    ("keywords", "tolerance"),
    [
        ({"metrics": "brier"}, 0.05),
        ({"metrics": "brier", "by": "site", "count": "count"}, 0.05),
        ({"metrics": ["roc_auc", "f1"], "cluster": "day"}, 1e-6),
    ],
)
def test_a_reference_may_have_some_days_of_a_month(keywords, tolerance, tmp_path):
    keywords = {"y_true": "y", "y_score": "p", **keywords}
    question = {"every": "month", "reference": ("2024-01-25", "2024-02-20")}
    stored_days = fe.drift(stored(tmp_path, **keywords), **question)
    rows = fe.drift(ROWS, time="date", missing="drop", **keywords, **question)
    widths = [np.diff(numbers(drift, UNTESTED[:2])) for drift in (stored_days, rows)]
    assert_close(*widths, tolerance)


def test_a_reference_may_be_other_rows(tmp_path):
    reference = fe.Predictions(ROWS[:600], y_true="amount", y_pred="estimate")
    question = {"every": "month", "reference": reference}
    periods = fe.drift(stored(tmp_path, ROWS[600:], **MODELS["numbers"]), **question)
    expected = fe.drift(ROWS[600:], time="date", **MODELS["numbers"], **question)
    assert_same(periods, expected, 1e-6)
    assert_same(periods.shift, expected.shift)


def test_other_verbs_pool_the_periods(tmp_path):
    states, dated = stored(tmp_path, **MODELS["scores"]), ROWS.dropna(subset="date")
    expected = fe.evaluate(dated, missing="drop", **MODELS["scores"])
    assert_close(numbers(fe.evaluate(states)), numbers(expected), 1e-9)
    assert len(fe.evaluate(states, by="period", metrics="brier")) == 2 * 92


def test_a_state_without_targets_serves_the_shift(tmp_path):
    states = stored(tmp_path, y_score="q")
    expected = fe.drift(ROWS, y_score="q", time="date", every="month", missing="drop")
    assert_same(fe.drift(states, every="month").shift, expected.shift)
    assert fe.Accumulator.load(states).rows == len(ROWS) - 1
    with pytest.raises(fe.InputError, match="no targets"):
        fe.evaluate(states)


def test_binned_predictions_say_so_and_stay_close(tmp_path):
    shift = fe.drift(
        stored(tmp_path, every="month", y_score="q", max_scores=800), every="month"
    ).shift
    expected = fe.drift(ROWS, y_score="q", time="date", every="month", missing="drop").shift
    assert_close(numbers(shift, ["value"]), numbers(expected, ["value"]), atol=0.015)
    assert "has binned the predictions" in str(shift)
    assert "binned" not in str(expected)


@pytest.mark.parametrize(
    ("every", "question", "message"),
    [
        ("week", {"every": "month"}, "not made of whole ones"),
        ("day", {"every": "hour"}, "not made of whole ones"),
        ("day", {"every": 100}, "not made of whole ones"),
        ("month", {"every": "month", "reference": ("2024-02-01", "2024-02-10")}, "cuts through"),
        ("day", {"every": "day", "reference": ("2020-02-01", "2020-02-10")}, "no usable rows"),
        ("day", {"every": "day", "time": "other"}, "time cannot be set"),
        ("day", {"every": "day", "by": "site"}, "cannot be split"),
    ],
)
def test_what_a_state_cannot_tell_is_refused(every, question, message, tmp_path):
    with pytest.raises(fe.InputError, match=message):
        fe.drift(stored(tmp_path, every=every, **MODELS["numbers"]), **question)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "date"}, "both time"),
        ({"time": "date", "every": "fortnight"}, "every"),
        ({"time": "date", "every": "day"}, "missing values"),
        ({"time": "day", "every": "day"}, "must hold dates"),
    ],
)
def test_bad_periods_are_refused(options, message):
    with pytest.raises(fe.InputError, match=message):
        fe.Accumulator(**MODELS["numbers"], **options).update(ROWS)


def test_states_of_unlike_periods_do_not_merge():
    days, weeks = (fe.Accumulator(y_score="p", time="date", every=each) for each in ("day", "week"))
    with pytest.raises(fe.InputError, match="differ in every"):
        days.merge(weeks)


def test_the_gate_holds_changes_and_picks_rows():
    losses = {
        "old": np.tile([0.0, 1], 600),
        "new": np.tile([0.0, 1], 600) + (np.arange(1200) > 800),
    }
    periods = fe.drift(outcome=losses, direction="lower", every=400)
    gate = periods.check("change(mean) <= 0.1").to_arrow()
    assert gate["verdict"].to_pylist() == ["pass", "pass", "pass", "fail"]
    assert_close(gate["upper"], periods.to_arrow()["change_upper"][2:])
    for rule in (
        "change(mean)[model=old]",
        "change(mean[model=old])",
        "change(mean)[model=new, period=1]",
    ):
        assert periods.check(f"{rule} <= 0.1").verdict == "pass"
    assert periods.check("mean[model='new', period=2] <= 1").verdict == "fail"
    first = fe.drift(outcome=losses, direction="lower", every=5000)
    assert first.check("change(mean) <= 9").verdict == "inconclusive"
    with pytest.raises(fe.InputError, match="No row has model='newer'"):
        periods.check("mean[model=newer] <= 1")
    with pytest.raises(fe.InputError, match="one column twice"):
        periods.check("mean[model=new, model=old] <= 1")
    with pytest.raises(fe.InputError, match="for the result of drift"):
        fe.evaluate(outcome=losses).check("change(mean) <= 1")


def test_a_metrics_own_brackets_are_not_a_pick():
    odd = fe.metrics.mean_of("loss[a=b]", lambda outcome: outcome)
    assert fe.evaluate(outcome=np.arange(9), metrics=odd).check("loss[a=b] <= 99")


def test_a_file_with_days_and_zones_opens_whole():
    """Never rewrite this file."""
    span = ("2023-12-31T15:00Z", "2024-01-07T14:59Z")
    expected = fe.drift(write_calendar.rows_of_weeks(), **write_calendar.KEYWORDS, reference=span)
    periods = fe.drift(write_calendar.PATH, every="week", reference=span)
    assert_same(periods, expected, 1e-6, undefined=UNTESTED)
    assert all(row.method.startswith("clustered") for row in periods if row.model == "p")


def test_a_file_without_them_keeps_its_rows_as_units_beside_later_days(tmp_path):
    old = fe.Accumulator.load(Path(__file__).with_name("version_2") / "periods.arrow")
    keywords, rows = WRITTEN["periods"], write_calendar.rows_of_weeks()
    later = fe.Accumulator(**keywords)
    later.update(
        {"y": rows["y"], "p": rows["p"], "date": (46 + np.arange(840) % 21).astype("M8[D]")}
    )
    old.merge(later).save(tmp_path / "both.arrow")
    alone, both = (fe.drift(each, every="week") for each in (old, tmp_path / "both.arrow"))
    assert_close(numbers(both)[: len(alone)], numbers(alone))
    assert list(both)[-2].method.startswith("clustered")
    with pytest.raises(fe.InputError, match="without a zone"):
        fe.drift(old, every="week", reference=("1970-01-05T00:00Z", None))
