import numpy as np
import pytest

import fastevals as fe
from fastevals.design.sampler import Sampler
from fastevals.evidence.dataset import Dataset
from fastevals.kernels.resampling.draws import weights_of
from tests import naive
from tests.checks import assert_close, nonempty
from tests.samples import (
    AT_A_CUT,
    KINDS,
    STEADY,
    R,
    assert_alike,
    columns,
    numbers,
    reference,
)

R_CASES = {
    "mse_pred_a": ("regression", "mse", {"y_pred": "pred_a"}, None),
    "r2_pred_a": ("regression", "r2", {"y_pred": "pred_a"}, None),
    "auc_score_a": ("binary", "roc_auc", {"y_score": "score_a"}, None),
    "auc_score_a_stratified": ("binary", "roc_auc", {"y_score": "score_a"}, "y"),
}


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
@pytest.mark.parametrize("case", R_CASES)
def test_intervals_match_r(case, method):
    (file, metric, model, strata), expected = R_CASES[case], R["bootstrap"][case]
    interval = fe.Bootstrap(100_000, method=method, strata=strata)
    found = fe.evaluate(reference(file), y_true="y", **model, metrics=metric, interval=interval)[
        metric
    ]
    misses = np.abs(np.subtract([found.lower, found.upper], expected[method]["ci95"]))
    assert (misses < 4 * np.sqrt(2) * np.array(expected[method]["mc_sd"])).all()
    assert found.std_error == pytest.approx(expected["se"], rel=0.015)


def design_of(name, rows):
    rng = np.random.default_rng(4)
    weight, count, cluster = (
        rng.uniform(0.1, 3, rows),
        rng.integers(1, 4, rows),
        rng.integers(0, rows // 5, rows),
    )
    return {
        "plain": {},
        "weights": {"sample_weight": weight},
        "counts": {"count": count},
        "weights and counts": {"sample_weight": weight, "count": count},
        "everything": {"sample_weight": weight, "count": count, "cluster": cluster},
    }[name]


each_design = pytest.mark.parametrize(
    "design", ["plain", "weights", "counts", "weights and counts", "everything"]
)
each_scheme = pytest.mark.parametrize("scheme", ["poisson", "multinomial"])


@each_design
@each_scheme
@pytest.mark.parametrize("kind", KINDS)
def test_each_replicate_is_the_naive_metric_under_its_weights(kind, design, scheme):
    given, extra = columns(kind, 150), design_of(design, 150)
    if kind == "classes" and "sample_weight" not in extra:
        extra["sample_weight"] = np.ones(150)  # or else cells are drawn instead of rows
    names = [name for name in KINDS[kind] if name not in ("max_error", "sse")]
    # One model's runs would be drawn instead of its rows.
    twice = (
        {"y_score": dict.fromkeys(["model", "twin"], given["y_score"])} if kind == "scores" else {}
    )
    interval = fe.Bootstrap(8, scheme=scheme, seed=3)
    report = fe.evaluate(**given | twice, **extra, metrics=names, interval=interval)
    rows = Dataset(None, given | extra).grouped().design
    drawn = weights_of(Sampler(rows, 8, 3, scheme == "poisson").draws(0, 16), rows.units.of_row)[
        :, :8
    ]
    carried = np.ones(150) if rows.units.row_weight is None else rows.units.row_weight
    for name in names:
        expected = [
            np.atleast_1d(naive.METRICS[name](*given.values(), carried * w)) for w in drawn.T
        ]
        replicates = [
            row.replicates for row in report if (row.model, row.metric) == ("model", name)
        ]
        assert_close(replicates, np.transpose(expected), rtol=1e-9, err_msg=name)


@pytest.mark.slow
@each_design
@each_scheme
@pytest.mark.parametrize("kind", KINDS)
def test_standard_errors_match_the_closed_forms(kind, design, scheme):
    given = (
        columns(kind, 2000)
        | design_of(design, 2000)
        | {"metrics": STEADY[kind], "by": np.arange(2000) % 2}
    )
    resampled = fe.evaluate(**given, interval=fe.Bootstrap(1500, scheme=scheme))
    assert_alike(resampled, fe.evaluate(**given), ["std_error"], rtol=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_long_columns_match_the_closed_forms(kind):
    # One prediction near 0 dominates the gamma deviance of these rows.
    names = [name for name in STEADY[kind] if name not in ("spearman", "gamma_deviance")]
    given = columns(kind, 100_000) | {"metrics": names}
    closed, resampled = fe.evaluate(**given), fe.evaluate(**given, interval=fe.Bootstrap(3000))
    assert_alike(resampled, closed, ["std_error"], rtol=0.05)
    misses = (numbers(resampled) - numbers(closed))[:, 2:] / numbers(closed, ["std_error"])
    assert np.abs(misses).max() < 0.25
    assert all("poisson, 3000" in row.method for row in nonempty(resampled))


@pytest.mark.parametrize("rows", [100, 50_000])
@pytest.mark.parametrize("kind", KINDS)
def test_models_share_their_draws(kind, rows):
    y, prediction = columns(kind, rows).items()
    other = np.roll(prediction[1], 1)
    models = {"a": prediction[1], "b": other, "twin": prediction[1].copy()}
    report = fe.evaluate(y_true=y[1], **{prediction[0]: models}, interval=fe.Bootstrap(64))
    a, b, twin = (np.array([row.replicates for row in report if row.model == m]) for m in models)
    assert np.array_equal(a, twin)
    assert not np.array_equal(a, b)


def test_seeds_share_no_replicates():
    one, again, two = (
        fe.evaluate(**columns("numbers"), interval=fe.Bootstrap(101, seed=seed))["r2"].replicates
        for seed in (1, 1, 2)
    )
    assert len(one) == 101
    assert np.array_equal(one, again)
    assert not np.intersect1d(one, two).size


@pytest.mark.parametrize("rows", [100, 50_000])
def test_strata_keep_their_sizes(rows):
    y = np.arange(rows) % 10 == 0
    given = {"y_true": y, "y_pred": np.ones(rows, bool), "metrics": "precision"}
    assert (
        np.ptp(fe.evaluate(**given, interval=fe.Bootstrap(50, strata=y))["precision"].replicates)
        == 0
    )
    assert np.ptp(fe.evaluate(**given, interval=fe.Bootstrap(50))["precision"].replicates) > 0


def test_strata_of_two_get_the_textbook_interval_of_a_stratified_mean():
    values = np.random.default_rng(0).normal(size=(300, 2)) + np.arange(300)[:, None]
    pairs = fe.Bootstrap(4000, strata=np.arange(600) // 2, method="percentile")
    mean = fe.evaluate(outcome=values.ravel(), interval=pairs)["mean"]
    error = np.sqrt(values.var(axis=1, ddof=1).sum() / 2) / 300
    assert mean.upper - mean.lower == pytest.approx(2 * 1.968 * error, rel=0.05)


def test_studentized_intervals_match_a_naive_bootstrap_t():
    given = columns("numbers", 40)
    loss = np.subtract(*given.values()) ** 2
    resamples = np.random.default_rng(0).choice(loss, (100_000, 40))
    pivots = (resamples.mean(1) - loss.mean()) / resamples.std(1, ddof=1)
    expected = loss.mean() - np.quantile(pivots, [0.975, 0.025]) * loss.std(ddof=1)
    found = fe.evaluate(
        **given, metrics="mse", interval=fe.Bootstrap(100_000, method="studentized")
    )["mse"]
    assert [found.lower, found.upper] == pytest.approx(expected, rel=0.01)


@pytest.mark.slow
@each_design
@pytest.mark.parametrize("kind", KINDS)
def test_studentized_intervals_approach_the_closed_forms(kind, design):
    given = (
        columns(kind, 3000)
        | design_of(design, 3000)
        | {"metrics": [n for n in STEADY[kind] if n != "spearman"]}
    )
    closed, resampled = (
        fe.evaluate(**given),
        fe.evaluate(**given, interval=fe.Bootstrap(1000, method="studentized")),
    )
    assert (
        np.abs((numbers(resampled) - numbers(closed))[:, 2:] / numbers(closed, ["std_error"])).max()
        < 0.45
    )
    for row in nonempty(resampled):
        lacking = ["average_precision", "calibration_slope"]
        lacking += ["roc_auc", "gini"] * (design not in ("plain", "counts"))
        assert ("studentized" in row.method) == (not row.metric.startswith(("partial", *lacking)))


@pytest.mark.parametrize(("positives", "falls_back"), [(2, True), (4, False)])
def test_undefined_replicates_are_nan_and_counted(positives, falls_back):
    given = {
        "y_true": np.arange(60) % 15 == 7 if positives == 4 else np.arange(60) % 30 == 7,
        "y_score": np.arange(60),
    }
    found = fe.evaluate(**given, interval="bootstrap")["roc_auc"]
    undefined = np.isnan(found.replicates).sum()
    assert undefined / 2000 == pytest.approx((1 - positives / 60) ** 60, rel=0.4)
    assert f"undefined in {undefined} of 2,000" in found.note
    assert (found.lower == fe.evaluate(**given)["roc_auc"].lower) == falls_back
    assert ("bootstrap" in found.method) != falls_back


@pytest.mark.parametrize("method", ["percentile", "basic", "bca", "studentized"])
def test_constant_data_is_never_certain_and_never_nan(method):
    interval = fe.Bootstrap(200, method=method)
    right = fe.evaluate(y_true=[0, 1] * 15, y_pred=[0, 1] * 15, interval=interval)["accuracy"]
    assert (right.lower, right.method) == (
        pytest.approx(R["proportion_edges"][3]["wilson95"][0]),
        "wilson",
    )
    for row in nonempty(
        fe.evaluate(
            y_true=range(30), y_pred=range(2, 32), metrics=["mae", "median_ae"], interval=interval
        )
    ):
        assert (row.lower, row.upper) == (2, 2)
        assert "certain" in row.note


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"interval": fe.Bootstrap(0)}, "replicates"),
        (lambda: {"interval": fe.Bootstrap(10**9)}, "limit"),
        (lambda: {"interval": fe.Bootstrap(method="bc")}, "percentile"),
        (lambda: {"interval": fe.Bootstrap(seed=-1)}, "seed"),
        (lambda: {"interval": fe.Bootstrap(scheme="poisson", strata="y")}, "multinomial"),
        (lambda: {"interval": fe.Bootstrap(10**6), "by": np.arange(120)}, "limit is 100,000,000"),
        (
            lambda: {
                "interval": fe.Bootstrap(strata=np.arange(120) % 2),
                "cluster": np.arange(120) // 2,
            },
            "stratum",
        ),
        (lambda: {"interval": "exact"}, "analytic"),
        (lambda: {"level": 95}, "level"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(fe.InputError, match=message):
        fe.evaluate(**columns("numbers"), **options())


@each_design
def test_errors_at_a_cut_and_of_ece_match_the_bootstraps(design):
    given = columns("scores", 20_000) | design_of(design, 20_000)
    given["metrics"] = [*AT_A_CUT, "ece(bins=4)"]
    resampled = fe.evaluate(**given, interval=fe.Bootstrap(1000))
    assert_alike(resampled, fe.evaluate(**given), ["std_error"], rtol=0.15)


@pytest.mark.parametrize("interval", ["analytic", fe.Bootstrap(200, method="percentile")])
def test_a_calibrated_models_error_reaches_zero(interval):
    rng = np.random.default_rng(0)
    chance, trial = rng.beta(2, 5, 100_000), np.arange(100_000) // 1000
    y = rng.random(100_000) < chance
    report = fe.evaluate(y_true=y, y_score=chance, by=trial, metrics="ece(10)", interval=interval)
    assert sum(row.lower == 0 < row.value for row in report) >= 88
