"""Where an interval ends when units are few, skewed or of very unequal weight."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import optimize, stats

import fastevals as fe
from tests.checks import assert_close, nonempty


def ends(estimate):
    return [estimate.lower, estimate.upper]


@given(st.lists(st.integers(-50, 50), min_size=12, max_size=40), st.sampled_from([1, 2, 3]))
def test_the_mean_of_a_dozen_rows_or_more_has_its_ends_among_them(values, power):
    values = np.array(values, float) ** power
    assume(np.ptp(values) > 1)
    mean = fe.evaluate(outcome=values)["mean"]
    slack = 1e-9 * np.ptp(values)
    assert values.min() - slack <= mean.lower < mean.value < mean.upper <= values.max() + slack


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 40)), min_size=2, max_size=12))
def test_a_mean_of_shares_never_leaves_their_range(clusters):
    quarters, sizes = np.array(clusters).T
    table = pa.table(
        {"vote": quarters.repeat(sizes) / 4, "id": np.arange(len(sizes)).repeat(sizes)}
    )
    state = fe.Accumulator(outcome="vote", cluster="id")
    state.update(table)
    mean = fe.evaluate(table, outcome="vote", cluster="id")["mean"]
    assert 0 <= mean.lower < mean.upper <= 1
    assert_close(ends(fe.evaluate(state)["mean"]), ends(mean), 1e-6)


def test_one_poor_rating_does_not_throw_the_lower_end_to_the_worst():
    mean = fe.evaluate(outcome=[5] * 8 + [4, 1])["mean"]
    assert 1.2 < mean.lower < stats.ttest_1samp([5] * 8 + [4, 1], 0).confidence_interval().low


def halls_end(values, tail):
    """Where Hall's cubic of t reaches the quantile, found by a search."""
    n, error = len(values), stats.sem(values)
    skew = stats.skew(values) / np.sqrt(n)

    def cubic(t):
        return t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6 - stats.t.ppf(tail, n - 1)

    return values.mean() - error * optimize.brentq(cubic, -100, 100)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_heavy_tail_has_its_end_at_a_tenth_of_the_error_rate(sign):
    values = sign * np.random.default_rng(2).lognormal(0, 2, 400)
    tails = (0.975, 0.0025) if sign > 0 else (0.9975, 0.025)
    assert_close(
        ends(fe.evaluate(outcome=values)["mean"]), [halls_end(values, t) for t in tails], 1e-8
    )


def test_a_light_tail_keeps_halls_ends():
    values = np.random.default_rng(2).exponential(size=400)
    expected = [halls_end(values, tail) for tail in (0.975, 0.025)]
    assert_close(ends(fe.evaluate(outcome=values)["mean"]), expected, 1e-8)


@pytest.mark.parametrize("others", [3, 600])
@pytest.mark.parametrize(("metric", "label"), [("recall", True), ("specificity", False)])
def test_a_rate_of_one_class_ignores_the_weights_of_the_other(metric, label, others):
    random = np.random.default_rng(1)
    is_read = np.arange(500 + others) < 500
    truth = is_read == label
    flags = {
        "old": truth ^ (random.random(len(truth)) < 0.2),
        "new": truth ^ (random.random(len(truth)) < 0.1),
    }
    weights = np.where(is_read, 1, random.uniform(200, 900, len(truth)))
    for verb in (fe.evaluate, fe.compare):
        plain = verb(y_true=truth, y_pred=flags, metrics=metric)
        weighted = verb(y_true=truth, y_pred=flags, metrics=metric, sample_weight=weights)
        for row, right in zip(nonempty(weighted), plain, strict=True):
            assert_close(ends(row), ends(right), 1e-4)


@pytest.mark.parametrize("light", [2, 6])
def test_an_unseen_false_alarm_weighs_what_the_heavy_class_does(light):
    truth = np.repeat(range(light + 1), [300] * light + [40])
    weights = np.where(truth == light, 100, 1)
    report = fe.evaluate(
        y_true=truth, y_pred=truth, metrics=["precision", "recall"], sample_weight=weights
    )
    assert report.get("precision", label=0).lower < 0.8
    assert report.get("recall", label=0).lower > 0.98


@pytest.mark.parametrize("method", ["percentile", "bca", "basic", "studentized"])
def test_few_replicates_reach_a_far_quantile(method):
    values = np.random.default_rng(4).normal(size=(60, 300))
    interval = fe.Bootstrap(30, method=method)
    by = np.arange(values.size) // 300
    report = fe.evaluate(outcome=values.ravel(), by=by, interval=interval, level=0.999)
    widths = [row.upper - row.lower for row in report]
    assert_close(np.mean(widths), 2 * stats.t.ppf(0.9995, 299) / np.sqrt(300), 0.1)


def test_a_p_value_past_the_replicates_is_about_that_of_t():
    gaps = np.random.default_rng(4).normal(size=500)
    gaps += 5.5 * stats.sem(gaps) - gaps.mean()
    interval = fe.Bootstrap(1000, method="percentile")
    (row,) = fe.compare(outcome={"a": 0 * gaps, "b": gaps}, direction="higher", interval=interval)
    assert_close(stats.norm.isf(row.p_value / 2), 5.5, 0.12)


@pytest.mark.parametrize(
    "sizes", [[30] * 4, [30] * 8, [300] + [20] * 30], ids=["4", "8", "unequal"]
)
def test_a_bootstrap_of_few_or_unequal_clusters_takes_their_leverage_and_their_t(sizes):
    random, cluster = np.random.default_rng(6), np.arange(len(sizes)).repeat(sizes)
    values = random.normal(size=(80, len(sizes)))[:, cluster] + random.normal(
        size=(80, len(cluster))
    )
    trial = np.arange(80).repeat(len(cluster))
    report = fe.evaluate(
        outcome=values.ravel(),
        cluster=np.tile(cluster, 80) + 100 * trial,
        by=trial,
        interval=fe.Bootstrap(500, method="percentile"),
    )
    share, count = np.array(sizes) / sum(sizes), len(sizes)
    inflation = np.sqrt(count / (count - 1)) * (1 - 1 / count) / (1 - sum(share**3) / sum(share**2))
    expected = 2 * stats.t.ppf(0.975, 1 / sum(share**2) - 1) * inflation
    assert_close(np.median([(r.upper - r.lower) / r.std_error for r in report]), expected, 0.1)
