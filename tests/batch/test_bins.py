"""What comes from bins or buckets holds what the rows themselves give."""

import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import fastevals as fe
from tests.batch.cases import accumulated, streamable, thirds
from tests.batch.test_merging import merged_at_random
from tests.checks import nonempty
from tests.samples import assert_same

P = {"y_true": "y", "y_score": "p"}
RANKED = ["roc_auc", "average_precision"]


def scored(size, users=50, sharpness=1, offset=0, seed=0):
    rng = np.random.default_rng(seed)
    user = rng.integers(users, size=size)
    y = rng.random(size) < 0.3
    logit = y + rng.normal(size=size) + rng.normal(size=users)[user]
    p, q = expit(sharpness * logit + offset), expit(logit + rng.normal(size=size) / 2)
    return pa.table({"y": y, "p": p, "q": q, "user": user, "w": rng.integers(1, 9, size)})


@settings(max_examples=25)
@given(
    data=st.data(),
    most=st.integers(2, 60),
    shape=st.sampled_from([(1, 0), (8, 30), (8, -30), (1e-15, 0)]),
    design=st.sampled_from([{}, {"sample_weight": "w"}, {"count": "w"}, {"cluster": "user"}]),
)
def test_every_number_from_bins_is_within_its_bound(data, most, shape, design, tmp_path_factory):
    rows, metrics = scored(300, 50, *shape, seed=most), streamable("scores")
    keywords, folder = P | design, tmp_path_factory.mktemp("states")
    total = merged_at_random(data, rows, folder, max_scores=most, metrics=metrics, **keywords)
    binned = [*fe.evaluate(total), *fe.sweep(total).at(0.6, ["recall", "f1"])]
    exact = fe.evaluate(rows, metrics=metrics, **keywords)
    exact = [*exact, *fe.sweep(rows, **keywords).at(0.6, ["recall", "f1"])]
    for row, truth in nonempty(zip(binned, exact, strict=True)):
        bound = re.search(r"at most ([-.e\d]+)", row.note)
        allowed = (float(bound[1]) if bound else 0) + 1e-9
        assert row.value == pytest.approx(truth.value, rel=1e-12, abs=allowed), row.metric
        if bound:
            assert row.lower <= truth.value <= row.upper, row.metric


def test_an_average_over_binned_labels_is_within_its_bound():
    rows, options = scored(900), {"metrics": "roc_auc_macro"}
    options |= {"y_true": {"a": "y", "b": "y"}, "y_score": {"a": "p", "b": "q"}}
    (binned,) = fe.evaluate(accumulated(*thirds(rows), max_scores=40, **options))
    (exact,) = fe.evaluate(rows, **options)
    bound = float(re.search(r"at most ([-.e\d]+)", binned.note)[1])
    assert 0 < abs(binned.value - exact.value) <= bound < 0.5
    assert binned.lower < exact.lower < exact.upper < binned.upper


@pytest.mark.usefixtures("few_units")
def test_many_clusters_change_no_value_and_no_order_matters():
    rows, keywords = scored(30_000, 6000), P | {"cluster": "user", "metrics": RANKED}
    total = accumulated(rows[:500], rows[500:], max_scores=30_000, **keywords)
    report = fe.evaluate(total)
    assert "buckets of clusters" in repr(report)
    assert_same(report, fe.evaluate(accumulated(*thirds(rows), max_scores=30_000, **keywords)))
    for row, truth in nonempty(zip(report, fe.evaluate(rows, **keywords), strict=True)):
        assert row.value == pytest.approx(truth.value, rel=1e-12)
        assert row.std_error == pytest.approx(truth.std_error, rel=0.1)
    del keywords["metrics"]
    for verb in (fe.calibration, lambda *data, **named: fe.sweep(*data, **named).at(0.7)):
        state, exact = verb(total).to_pandas(), verb(rows, **keywords).to_pandas()
        assert state.value.tolist() == pytest.approx(exact.value.tolist())
        assert state.std_error.tolist() == pytest.approx(exact.std_error.tolist(), rel=0.15)
    curve = fe.sweep(total, interval=fe.Bootstrap(64))
    band, best = curve.bands(points=5).to_pandas(), curve.best("f1")
    assert ((band.lower <= band.tpr) & (band.tpr <= band.upper)).all()
    assert best.threshold == fe.sweep(rows, **P).best("f1").threshold


@pytest.mark.parametrize("design", [{}, {"count": "w"}, {"cluster": "user"}])
@pytest.mark.usefixtures("few_units")
def test_buckets_pair_the_models(design):
    rows = scored(20_000, 5000)
    keywords = P | design | {"y_score": ["p", "q"], "metrics": [*RANKED, "brier"]}
    state, exact = fe.compare(accumulated(*thirds(rows), **keywords)), fe.compare(rows, **keywords)
    for row, truth in nonempty(zip(state, exact, strict=True)):
        assert row.value == pytest.approx(truth.value, rel=1e-9)
        assert row.std_error == pytest.approx(truth.std_error, rel=0.2)


def test_a_confident_model_keeps_its_resolution_near_one():
    rows, keywords = scored(30_000, sharpness=3, offset=18), P | {"metrics": RANKED}
    state = fe.evaluate(accumulated(rows, max_scores=2000, **keywords))
    for row, truth in nonempty(zip(state, fe.evaluate(rows, **keywords), strict=True)):
        assert abs(row.value - truth.value) <= float(row.note.split()[-1]) < 0.003


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_calibration_is_exact_between_its_edges(strategy):
    rows = scored(5000)
    total = accumulated(*thirds(rows), max_scores=100, sample_weight="w", **P)
    y, p, w = (rows[name].to_numpy() for name in "ypw")
    for row in nonempty(fe.calibration(total, strategy=strategy).to_arrow().to_pylist()):
        weights = w * ((p >= row["bin_lower"]) & (p <= row["bin_upper"]))
        assert row["mean_score"] == pytest.approx(np.average(p, weights=weights), rel=1e-12)
        assert row["value"] == pytest.approx(np.average(y, weights=weights))


@pytest.mark.usefixtures("few_units")
def test_bins_too_coarse_for_a_variance_widen_the_interval():
    rows, keywords = scored(20_000, 5000), P | {"cluster": "user", "metrics": "roc_auc"}
    scores = 0.3 + rows["p"].to_numpy() * 1e-6
    scores[:2000] = np.logspace(-300, -1, 2000)  # these take all the bins
    rows = rows.set_column(1, "p", [scores])
    row, truth = fe.evaluate(accumulated(rows, **keywords)), fe.evaluate(rows, **keywords)
    row, truth = row["roc_auc"], truth["roc_auc"]
    assert row.value == pytest.approx(truth.value)
    assert row.lower < truth.lower < truth.upper < row.upper
    assert "too coarse" in row.note


def test_a_users_metric_inside_a_bin_decides_nothing():
    metric = fe.metrics.from_counts("hits", lambda tp, fp, fn, tn: tp / (tp + fn))
    report = fe.sweep(accumulated(scored(2000), max_scores=16, **P)).at(0.6, metric)
    assert "not known" in report["hits"].note
    assert report.check("hits >= 0").verdict == "inconclusive"


@pytest.mark.usefixtures("few_units")
def test_many_clusters_make_no_winner_of_a_model_on_another_scale():
    rows = scored(20_000, 10_000)
    rows = rows.set_column(2, "q", [0.9 + rows["p"].to_numpy() / 100])  # the same order
    keywords = P | {"y_score": ["p", "q"], "cluster": "user", "metrics": RANKED}
    for most in (20_000, 200):
        for row in nonempty(fe.compare(accumulated(*thirds(rows), max_scores=most, **keywords))):
            assert row.lower - 1e-12 <= 0 <= row.upper + 1e-12
            assert row.p_value >= 0.05


@pytest.mark.parametrize("metric", [*RANKED, "ks"])
def test_the_gate_allows_for_the_bins_of_scores_near_one(metric):
    rows, keywords = scored(30_000, sharpness=3, offset=18), P | {"metrics": metric}
    report = fe.evaluate(accumulated(rows, max_scores=8, **keywords))
    row, truth = report[metric], fe.evaluate(rows, **keywords)[metric]
    bound = float(re.search(r"at most ([-.e\d]+)", row.note)[1])
    assert 0 < abs(row.value - truth.value) <= bound
    between = (row.value + truth.value) / 2
    assert report.check(f"{metric} >= {between}").verdict == "inconclusive"


def test_the_best_threshold_of_bins_admits_that_it_has_no_bound():
    rows = scored(2000)
    assert "no bound" in repr(fe.sweep(accumulated(rows, max_scores=16, **P)).best("f1"))
    assert "no bound" not in repr(fe.sweep(accumulated(rows, **P)).best("f1"))


@pytest.mark.parametrize("design", [{}, {"cluster": "user"}])
def test_buckets_do_not_count_towards_the_limit_on_groups_times_classes(design):
    rng = np.random.default_rng(0)
    sizes = {"y": 300, "a": 300, "b": 300, "site": 40, "user": 5000}
    rows = pa.table({name: rng.integers(size, size=30_000) for name, size in sizes.items()})
    keywords = {"y_true": "y", "y_pred": ["a", "b"], "by": "site", "metrics": "accuracy"} | design
    total = fe.Accumulator(**keywords)
    for batch in thirds(rows):
        total.update(batch)
    for verb in (fe.evaluate, fe.compare):
        for row, truth in nonempty(zip(verb(total), verb(rows, **keywords), strict=True)):
            assert row.value == pytest.approx(truth.value)


def test_waiting_rows_of_many_clusters_fit_in_the_fewest_cells():
    rows, keywords = scored(3000, 5000), P | {"cluster": "user", "metrics": "roc_auc"}
    total = fe.Accumulator(max_scores=2, **keywords)
    for batch in rows.to_batches(100):
        total.update(batch)
    assert_same(fe.evaluate(total), fe.evaluate(accumulated(rows, max_scores=2, **keywords)))
