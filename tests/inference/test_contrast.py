import numpy as np
import pytest
from scipy import stats

import fastevals as fe
from fastevals.inference.contrast import Uncertain
from tests.checks import assert_close


def mean_of(values):
    return Uncertain.symmetric(values.mean(), stats.sem(values), np.array(len(values) - 1))


def test_a_contrast_of_unrelated_means_is_welchs_test():
    random = np.random.default_rng(0)
    a, b = random.normal(0.5, 1, 7), random.normal(0, 3, 19)
    contrast, welch = mean_of(a).minus(mean_of(b)), stats.ttest_ind(a, b, equal_var=False)
    assert_close(contrast.p_value(), welch.pvalue)
    assert_close(contrast.interval(0.9), welch.confidence_interval(0.9))


@pytest.mark.parametrize("name", ["accuracy", "error_rate"])
def test_a_metric_gets_no_test_for_its_name(name):
    random = np.random.default_rng(1)
    y, old, new = random.normal(size=(3, 60))
    loss = fe.metrics.mean_of(name, lambda y, p: abs(y - p), direction="lower")
    difference = fe.compare(y_true=y, y_pred={"old": old, "new": new}, metrics=loss)[name]
    assert difference.method == "paired t"
    assert_close(difference.p_value, stats.ttest_rel(abs(y - new), abs(y - old)).pvalue)


@pytest.mark.parametrize("clusters", [3, 5])
def test_wald_drift_over_few_clusters_is_welchs_test_of_their_means(clusters):
    errors = np.random.default_rng(2).normal(size=(2, clusters, 10))
    rows = {"y_true": np.zeros(errors.size), "y_pred": errors.ravel(), "metrics": "bias"}
    day = np.arange(errors.size) // 10
    _, change = fe.drift(**rows, cluster=day, every=10 * clusters, interval="wald")
    welch = stats.ttest_ind(*errors.mean(axis=2)[::-1], equal_var=False)
    assert_close(change.p_value, welch.pvalue)
    assert_close([change.change_lower, change.change_upper], welch.confidence_interval())


def test_wald_drift_on_steady_data_seldom_raises_an_alarm():
    random, trials, days, rows = np.random.default_rng(3), 2000, 8, 5
    errors = random.normal(size=(trials, days, 1)) + random.normal(size=(trials, days, rows))
    trial, day, _ = np.indices(errors.shape).reshape(3, -1)
    changes = fe.drift(
        y_true=np.zeros(errors.size),
        y_pred=errors.ravel(),
        metrics="bias",
        by=trial,
        cluster=day,
        time=np.datetime64("2024-01-28") + day,
        every="month",
        interval="wald",
    )
    p_values = changes.to_arrow()["p_value"].to_numpy()[1::2]
    assert len(p_values) == trials
    assert 0.02 < np.mean(p_values < 0.05) < 0.065


def test_a_bootstrap_test_ignores_the_unit_of_measurement():
    y, old, new = np.random.default_rng(4).normal(size=(3, 200))

    def p_value(unit):
        models = {"old": unit * (y + old), "new": unit * (y + 0.9 * new)}
        gain = fe.compare(y_true=unit * y, y_pred=models, metrics="mse", interval="bootstrap")
        return gain["mse"].p_value

    assert 0.002 < p_value(1.0) < 0.9
    assert p_value(2.0**-30) == p_value(1.0)
