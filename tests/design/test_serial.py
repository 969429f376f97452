"""`fe.Serial` against sums written out, and plain dates that prove to need it."""

import math

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from scipy.signal import lfilter

import fastevals as fe
from tests.checks import assert_close
from tests.passes.test_passes import Partitions

DAYS, ROWS_A_DAY = 125, 4
RANDOM = np.random.default_rng(0)
DAY = RANDOM.permutation(np.arange(DAYS).repeat(ROWS_A_DAY))
ERROR = lfilter([1], [1, -0.7], RANDOM.normal(size=DAYS))[DAY] + RANDOM.normal(size=len(DAY))
DATE = np.datetime64("2024-01-01") + DAY
NUMBERS = {"y_true": np.zeros(len(DAY)), "y_pred": ERROR, "metrics": "bias"}
LABEL = RANDOM.random(len(DAY)) < 0.4
SCORE = stats.norm.cdf(LABEL + ERROR / 2)


def naive_error(effects, day):
    """From each row's influence value: the standard error, and its degrees of freedom."""
    totals = [effects[day == each].sum() for each in sorted(set(day))]
    days = len(totals)
    cosines = max([1] + [count for count in range(days) if 125 * count**3 <= 8 * days**2])
    transforms = [
        sum(u * math.cos(math.pi * j * (t + 0.5) / days) for t, u in enumerate(totals))
        for j in range(1, cosines + 1)
    ]
    return math.sqrt(2 * np.mean(np.square(transforms))), cosines


def of_mean(values, weights=None):
    weights = np.ones(len(values)) if weights is None else weights
    return weights * (values - np.average(values, weights=weights)) / weights.sum()


def bias(**keywords):
    return fe.evaluate(**NUMBERS, **keywords)["bias"]


def test_groups_with_gaps_and_weights_match_the_naive_sums():
    site = np.where(DAY % 11 == 0, 0, np.where(DAY < 3, 1, RANDOM.integers(2, 4, len(DAY))))
    weights = RANDOM.lognormal(size=len(DAY))
    report = fe.evaluate(**NUMBERS, cluster=fe.Serial(DAY), by=site, sample_weight=weights)
    expected = [
        naive_error(of_mean(ERROR[rows], weights[rows]), DAY[rows])[0]
        for rows in site == np.arange(4)[:, None]
    ]
    assert [row.std_error for row in report] == pytest.approx(expected)


def test_shares_and_the_auc_match_the_naive_sums():
    wins = SCORE[LABEL, None] > SCORE[~LABEL]
    of_auc = np.empty(len(DAY))
    of_auc[LABEL], of_auc[~LABEL] = of_mean(wins.mean(axis=1)), of_mean(wins.mean(axis=0))
    effects = {"roc_auc": of_auc, "accuracy": of_mean((SCORE >= 0.5) == LABEL)}
    report = fe.evaluate(y_true=LABEL, y_score=SCORE, metrics=[*effects], cluster=fe.Serial(DAY))
    for metric, each in effects.items():
        assert report[metric].std_error == pytest.approx(naive_error(each, DAY)[0])
    assert report["accuracy"].method == "serially clustered wilson"
    assert "in 125 serial clusters" in str(report)


def test_a_comparison_is_a_t_test_on_the_cosines():
    models = {"baseline": np.full(len(DAY), 1.3), "model": ERROR}
    keywords = NUMBERS | {"y_pred": models, "metrics": "mae"}
    (row,) = fe.compare(**keywords, cluster=fe.Serial(DAY))
    gaps = np.abs(ERROR) - 1.3
    error, degrees = naive_error(of_mean(gaps), DAY)
    assert degrees == 10
    assert row.p_value == pytest.approx(2 * stats.t.sf(abs(gaps.mean()) / error, degrees))


def test_dates_are_ordered_by_time_however_they_are_written():
    hours = np.datetime64("2024-01-01T00:00") + 60 * DAY
    ahead = np.char.add((hours + 300).astype(str), "+05:00")
    zoned = np.where(DAY % 2, ahead, np.char.add(hours.astype(str), "Z"))
    text = pa.array(DATE.astype(str))
    expected = naive_error(of_mean(ERROR), DAY)[0]
    for column in (DATE, text, text.dictionary_encode(), zoned, DAY**2 - 50.5):
        assert bias(cluster=fe.Serial(column)).std_error == pytest.approx(expected)


def test_text_with_no_known_order_is_refused():
    with pytest.raises(fe.InputError, match="not an ISO date"):
        bias(cluster=fe.Serial([f"day {day}" for day in DAY]))


@pytest.mark.parametrize("interval", ["analytic", fe.Bootstrap(200)])
def test_few_days_get_a_note(interval):
    alone, few = (bias(cluster=fe.Serial(DAY % days), interval=interval) for days in (1, 3))
    assert math.isnan(alone.lower)
    assert "one cluster" in alone.note
    assert few.lower < few.value < few.upper
    assert "only 3 clusters" in few.note


def test_the_bootstrap_is_a_t_interval_on_the_blocks():
    blocks, rows = 7, DAY < 119  # 9 cosines, so 7 blocks of 17 days
    means = np.bincount(DAY[rows] // 17, ERROR[rows]) / (17 * ROWS_A_DAY)
    estimate = fe.evaluate(
        y_true=np.zeros(rows.sum()),
        y_pred=ERROR[rows],
        metrics="bias",
        cluster=fe.Serial(DAY[rows]),
        interval=fe.Bootstrap(20_000, method="percentile"),
    )["bias"]
    assert estimate.std_error == pytest.approx(stats.sem(means), rel=0.02)
    width = 2 * stats.t.ppf(0.975, blocks - 1) * stats.sem(means)
    assert estimate.upper - estimate.lower == pytest.approx(width, rel=0.04)


def test_groups_of_the_same_days_share_their_blocks():
    twice = {"y_true": np.zeros(2 * len(DAY)), "y_pred": np.tile(ERROR, 2), "metrics": "bias"}
    options = {"cluster": fe.Serial(np.tile(DAY, 2)), "interval": fe.Bootstrap(50)}
    first, second = fe.evaluate(**twice, **options, by=np.arange(2).repeat(len(DAY)))
    assert first.replicates == pytest.approx(second.replicates)


def test_sample_size_is_the_fewest_days_whose_t_interval_is_narrow_enough():
    error, _ = naive_error(of_mean(ERROR), DAY)

    def margin_with(days):
        cosines = max(int(0.4 * days ** (2 / 3) + 1e-9), 1)
        return stats.t.ppf(0.975, cosines) * error * math.sqrt(DAYS / days)

    for margin in (0.2, 1.5):
        table = fe.sample_size(**NUMBERS, cluster=fe.Serial(DAY), margin=margin).to_pandas()
        (days,) = table["clusters"]
        assert margin_with(days) <= margin < margin_with(days - 1)


def test_draws_that_would_part_the_days_are_refused():
    with pytest.raises(fe.InputError, match="parts the neighbours"):
        fe.subsample(**NUMBERS, cluster=fe.Serial(DAY))
    for interval in (fe.Bootstrap(scheme="poisson"), fe.Bootstrap(strata=DAY % 2)):
        with pytest.raises(fe.InputError, match="long blocks"):
            bias(cluster=fe.Serial(DAY), interval=interval)


@pytest.mark.parametrize("interval", ["analytic", fe.Bootstrap(50)])
def test_only_plain_dates_whose_neighbours_are_alike_are_widened(interval):
    def is_widened(cluster):
        found = bias(cluster=cluster, interval=interval)
        is_wide = found.upper - found.lower > 1.4 * 2 * 1.98 * found.std_error
        assert is_wide == ("widened for serial dependence" in found.method)
        return is_wide

    assert is_widened(DATE)
    assert is_widened(DATE.astype(str))
    assert not is_widened(DAY)
    assert not is_widened(DATE.min() + np.random.default_rng(0).permutation(DAYS)[DAY])


@pytest.mark.parametrize("verb", [fe.evaluate, fe.compare])
@pytest.mark.parametrize("dates", [DATE, DATE.astype(str)], ids=["dates", "text"])
def test_like_dates_get_the_serial_interval_and_the_plain_error_from_every_source(verb, dates):
    table = pa.table({"zero": 0 * ERROR, "a": ERROR / 3, "b": ERROR, "date": dates, "day": DAY})
    keywords = {"y_true": "zero", "y_pred": ["a", "b"], "metrics": "bias"}
    *_, plain = verb(table, **keywords, cluster="day")
    *_, serial = verb(table, **keywords, cluster=fe.Serial("day"))
    state = fe.Accumulator(**keywords, cluster="date")
    state.update(table)
    keywords["cluster"] = "date"
    for *_, found in (verb(table, **keywords), verb(state), verb(Partitions(table), **keywords)):
        expected = [serial.lower, serial.upper, plain.std_error]
        assert_close([found.lower, found.upper, found.std_error], expected, 1e-9)
        if verb is fe.compare:
            assert_close(found.p_value, serial.p_value)


def test_the_widening_begins_at_the_stated_correlation():
    totals = np.random.default_rng(1).normal(size=(300, 40))
    centred = totals - totals.mean(axis=1, keepdims=True)
    correlation = (centred[:, 1:] * centred[:, :-1]).sum(axis=1) / (centred**2).sum(axis=1)
    trial, day = np.divmod(np.arange(totals.size), 40)
    columns = {"y_true": np.zeros(totals.size), "y_pred": totals.ravel()}
    report = fe.evaluate(**columns, metrics="bias", cluster=DATE.min() + day, by=trial)
    widened = ["serial" in row.method for row in report]
    assert any(widened)
    assert widened == list(correlation > 1.282 / math.sqrt(40))


def test_curves_and_calibration_widen_where_days_drift():
    scores = {"y_true": LABEL, "y_score": stats.norm.cdf(LABEL + np.sin(DAY / 15) + ERROR / 9)}

    def widths(cluster):
        sweep = fe.sweep(**scores, cluster=cluster)
        best = sweep.best("f1", interval=fe.Bootstrap(200))
        assert best.threshold_lower <= best.threshold <= best.threshold_upper
        results = sweep.at(0.5), sweep.bands("roc"), fe.calibration(**scores, cluster=cluster)
        tables = [result.to_pandas() for result in results]
        return np.array([(table["upper"] - table["lower"]).mean() for table in tables])

    assert (widths(fe.Serial(DAY)) > widths(DAY)).all()


def test_like_dates_need_about_as_many_rows_as_serial_ones():
    dated, serial, plain = (
        fe.sample_size(**NUMBERS, cluster=cluster, margin=0.02).to_arrow()["rows"][0].as_py()
        for cluster in (DATE, fe.Serial(DATE), DAY)
    )
    assert_close(dated, serial, 0.05)
    assert dated > 2 * plain
