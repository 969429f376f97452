"""A quick, seeded part of the coverage study in benchmarks/."""

import numpy as np
import pytest

import fastevals as fe
from benchmarks.coverage import METRICS, WATCHED, coverage, drift_alarms, false_alarms
from benchmarks.populations import draw
from tests.checks import nonempty

pytestmark = pytest.mark.slow
ECE = "ece(10)"


@pytest.mark.parametrize("setting", ["balanced", "weighted", "clustered"])
@pytest.mark.parametrize("kind", METRICS)
def test_default_intervals_hold(kind, setting):
    metrics = [name for name in METRICS[kind] if name != ECE]
    for name, (held, _) in nonempty(
        coverage(kind, setting, 2000, metrics, 600, population=1_000_000).items()
    ):
        # 95, give or take 3.3 standard errors. KS allows for its bias at one end.
        assert 92 < held < (99.5 if name == "ks" else 98), name


@pytest.mark.parametrize("setting", ["balanced", "weighted", "clustered"])
def test_the_interval_of_ece_holds_and_is_wide_only_by_its_bias(setting):
    """It holds nearly always, so no share of trials could show that it is too wide."""
    ((held, _),) = coverage("scores", setting, 2000, [ECE], 600, population=1_000_000).values()
    sample = draw("scores", setting, 600, 2000, np.random.default_rng(0))
    table = fe.evaluate(**sample, by=np.arange(600).repeat(2000), metrics=ECE).to_pandas()
    assert held > 92
    assert 3.9 < (table["upper"] - table["lower"]).median() / table["value"].std() < 10


@pytest.mark.parametrize("method", ["percentile", "basic", "bca", "studentized"])
def test_bootstrap_intervals_hold(method):
    interval = fe.Bootstrap(400, method=method)
    found = coverage("numbers", "balanced", 200, ["mae", "bias"], 1000, interval, 1_000_000)
    assert all(92.5 < held < 97.5 for held, _ in nonempty(found.values()))


@pytest.mark.parametrize("setting", ["balanced", "clustered"])
@pytest.mark.parametrize("kind", WATCHED)
def test_false_alarms_are_rare(kind, setting):
    assert all(
        2 < rate < 8 for rate in nonempty(false_alarms(kind, setting, WATCHED[kind], 600).values())
    )
    assert all(
        rate < 8
        for rate in nonempty(drift_alarms(kind, setting, WATCHED[kind], 400, 5, 400).values())
    )
