import numpy as np
import pytest
from scipy import stats

import fastevals as fe
from tests.checks import assert_close
from tests.samples import KINDS, SMOOTH, assert_alike, columns


def test_unequal_clusters_widen_a_comparison_and_leave_its_standard_error():
    sizes = np.array([40, 10, 5, 5, 3, 2, 2, 1])
    cluster = np.arange(len(sizes)).repeat(sizes)
    gaps = np.random.default_rng(0).normal(size=len(cluster))
    models = {"old": np.zeros(len(gaps)), "new": gaps}
    keywords = {"metrics": "bias", "task": "regression", "cluster": cluster}
    gain = fe.compare(y_true=np.zeros(len(gaps)), y_pred=models, **keywords)["bias"]

    totals, h = np.bincount(cluster, gaps - gaps.mean()) / len(gaps), sizes / sizes.sum()
    std_error = np.sqrt(8 / 7 * np.sum(totals**2))
    error = std_error * (7 / 8) / (1 - np.sum(h**3) / np.sum(h**2))
    expected = stats.t.interval(0.95, 1 / np.sum(h**2) - 1, gaps.mean(), error)
    assert_close([gain.std_error, gain.lower, gain.upper], [std_error, *expected])
    assert "count as about 3" in gain.note


@pytest.mark.parametrize("kind", KINDS)
def test_equal_weights_change_no_interval(kind):
    rows, metrics = columns(kind), [name for name in SMOOTH[kind] if name != "sse"]
    weighted = fe.evaluate(**rows, metrics=metrics, sample_weight=np.full(len(rows["y_true"]), 0.3))
    assert_alike(weighted, fe.evaluate(**rows, metrics=metrics))


@pytest.mark.parametrize("cluster", [None, np.arange(400) % 200])
def test_a_precision_without_a_heavy_false_alarm_passes_no_gate(cluster):
    y, predicted = np.repeat([[1, 1, 0], [1, 0, 0]], [100, 280, 20], axis=1)
    keywords = {"sample_weight": np.where(y, 1, 50), "cluster": cluster}
    report = fe.evaluate(y_true=y, y_pred=predicted, metrics="precision", **keywords)
    assert report["precision"].value == 1
    assert report.check("precision >= 0.9").verdict == "inconclusive"


@pytest.mark.parametrize("classes", [3, 7])
@pytest.mark.parametrize("verb", [fe.evaluate, fe.compare])
def test_weights_by_class_leave_balanced_accuracy_alone(verb, classes):
    """Neither model ever misses the lightest class, so that count is empty."""
    random, truth = np.random.default_rng(classes), np.arange(900) % classes
    models = {name: truth * (random.random(900) < 0.8) for name in ("old", "new")}
    plain, weighted = (
        [
            (row.lower, row.upper)
            for row in verb(
                y_true=truth, y_pred=models, sample_weight=weights, metrics="balanced_accuracy"
            )
        ]
        for weights in (None, np.geomspace(1, 1000, classes)[truth])
    )
    assert np.abs(np.subtract(weighted, plain)).max() < 0.003


def test_an_empty_count_beside_a_near_perfect_value_costs_what_wilsons_interval_says():
    truth = np.arange(5000) < 40
    found = fe.evaluate(y_true=truth, y_pred=np.arange(5000) < 41, metrics="balanced_accuracy")
    least_recall = stats.binomtest(40, 40).proportion_ci(method="wilson").low
    assert abs(found["balanced_accuracy"].lower - (least_recall + 1) / 2) < 0.01
