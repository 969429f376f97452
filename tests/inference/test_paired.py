"""The one paired test, through `compare` and `leaderboard`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastevals as fe
from tests.checks import assert_close, nonempty

ROWS = 1200
RANDOM = np.random.default_rng(5)
LABEL = RANDOM.random(ROWS) < 0.4
CHANCE = stats.norm.cdf(LABEL - 0.5 + RANDOM.normal(size=ROWS))
AMOUNT = RANDOM.normal(size=ROWS)
GUESS = AMOUNT + RANDOM.normal(size=ROWS) / 3
DAY = np.arange(ROWS) // 12


def twice(values):
    return {"old": values, "new": values.copy()}


UNCHANGED = {
    "scores": {
        "y_true": LABEL,
        "y_score": twice(CHANCE),
        "metrics": ["roc_auc", "average_precision", "log_loss", "brier", "f1", "accuracy", "ks"],
    },
    "numbers": {
        "y_true": AMOUNT,
        "y_pred": twice(GUESS),
        "metrics": ["mse", "rmse", "mae", "r2", "median_ae", "pearson", "spearman"],
    },
    "stars": {"outcome": twice(RANDOM.integers(1, 6, ROWS)), "direction": "higher"},
    "tied median": {
        "outcome": twice(np.arange(ROWS) % 5),
        "direction": "higher",
        "metrics": ["median", "quantile(0.1)"],
    },
    "faultless": {"y_true": AMOUNT, "y_pred": twice(AMOUNT), "metrics": ["mse", "r2", "median_ae"]},
    "full marks": {"outcome": twice(np.full(ROWS, 5)), "direction": "higher"},
    "constant": {"outcome": twice(np.full(ROWS, 0.5)), "direction": "higher"},
}


@pytest.mark.parametrize("interval", ["analytic", fe.Bootstrap(200)], ids=["closed", "resampled"])
@pytest.mark.parametrize("columns", UNCHANGED.values(), ids=UNCHANGED)
def test_an_unchanged_model_passes_a_margin_but_not_none(columns, interval):
    comparison = fe.compare(**columns, interval=interval)
    for row in nonempty(comparison):
        assert (row.value, row.p_value, row.verdict) == (0, 1, "unclear")
        assert comparison.check(f"{row.metric} >= -0.02").verdict == "pass"
        assert comparison.check(f"{row.metric} >= 0").verdict == "inconclusive"


@pytest.mark.parametrize(("cluster", "units"), [(None, ROWS), (DAY, 100)])
def test_agreement_bounds_the_difference_by_three_in_n_of_the_range(cluster, units):
    grades = np.linspace(10, 30, units).repeat(ROWS // units)
    (row,) = fe.compare(outcome=twice(grades), direction="higher", cluster=cluster)
    assert_close([row.lower, row.upper], [-3 * 20 / units, 3 * 20 / units], 0.02)


def test_a_state_bounds_an_unchanged_model_as_its_rows_do():
    keywords, rows = {"outcome": ["old", "new"], "direction": "higher"}, twice(AMOUNT)
    state = fe.Accumulator(**keywords)
    state.update(rows)
    assert_close(fe.compare(state)["mean"].upper, fe.compare(rows, **keywords)["mean"].upper, 0.05)


@pytest.mark.parametrize(("rows", "verdict"), [(5, "unclear"), (6, "better"), (200, "better")])
def test_a_constant_gain_has_the_interval_of_its_sign_test(rows, verdict):
    old = np.arange(rows) / 4
    (row,) = fe.compare(outcome={"old": old, "new": old + 0.125}, direction="higher")
    assert_close(row.p_value, stats.binomtest(rows, rows).pvalue, 1e-12)
    assert (row.verdict, row.lower > 0) == (verdict, verdict == "better")


@pytest.mark.parametrize("outlier", [1e7, 1e12])
@pytest.mark.parametrize(
    "design",
    [{}, {"cluster": DAY}, {"sample_weight": 1 + DAY % 3}],
    ids=["rows", "days", "weights"],
)
def test_an_outlier_that_the_models_share_changes_nothing(outlier, design):
    models = {"old": GUESS.copy(), "new": GUESS + np.cos(np.arange(ROWS)) / 5}
    options = {"y_true": AMOUNT, "y_pred": models, "metrics": ["mse", "mae"], **design}
    models["old"][40] = models["new"][40] = 0
    expected = fe.compare(**options)
    models["old"][40] = models["new"][40] = outlier
    for row, right in zip(nonempty(fe.compare(**options)), expected, strict=True):
        assert_close(
            [row.value, row.lower, row.p_value], [right.value, right.lower, right.p_value], 1e-6
        )
        assert row.verdict == "worse"
    assert [row.rank_upper for row in fe.leaderboard(**options)] == [1, 2, 1, 2]


@pytest.mark.parametrize(("wins", "losses"), [(1, 1), (5, 5), (7, 2), (0, 4)])
def test_mcnemars_mid_p_is_the_exact_one_less_the_observed_counts_chance(wins, losses):
    old, new = [0] * wins + [1] * losses + [1] * 30, [1] * wins + [0] * losses + [1] * 30
    (row,) = fe.compare(outcome={"old": old, "new": new}, direction="higher")
    observed = stats.binom.pmf(wins, wins + losses, 0.5) / (2 if wins == losses else 1)
    assert_close(row.p_value, stats.binomtest(wins, wins + losses).pvalue - observed, 1e-12)


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [(-0.5, 0.2, "better"), (-0.5, 0.49, "unclear"), (0.02, 0.01, "unclear"), (0.2, 0.5, "worse")],
)
def test_a_bias_is_better_only_if_surely_nearer_zero(old, new, verdict):
    noise = AMOUNT - AMOUNT.mean()
    errors = {"old": noise + old, "new": noise + new + np.cos(np.arange(ROWS)) / 100}
    options = {"y_true": np.zeros(ROWS), "y_pred": errors, "metrics": "bias"}
    assert fe.compare(**options)["bias"].verdict == verdict
    assert all(row.tied_for_best for row in fe.leaderboard(**options)) == (verdict == "unclear")


DATES = np.datetime64("2031-03-01") + DAY
DESIGNS = {
    "rows": {},
    "counts": {"count": 1 + DAY % 2},
    "dates": {"cluster": DATES},
    "few clusters": {"cluster": DAY % 6},
    "serial": {"cluster": fe.Serial(DAY)},
    "crossed": {"cluster": fe.Crossed(DAY, np.arange(ROWS) % 17)},
}


@pytest.mark.parametrize("interval", ["analytic", fe.Bootstrap(300)], ids=["closed", "resampled"])
@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_a_leaderboard_parts_just_the_models_that_compare_does(design, interval):
    random = np.random.default_rng(3)
    seasons = np.sin(DAY / random.uniform(5, 15, (12, 1))) / 6
    tails = random.lognormal(0, 1.2, (12, ROWS)) / 6
    grades = np.arange(12)[:, None] / 14 + seasons + tails + random.normal(size=(12, ROWS)) / 2
    options = {"outcome": dict(enumerate(grades)), "direction": "higher", "interval": interval}
    tests = list(fe.compare(**options, **design, all_pairs=True))
    beaten = [
        t.baseline if t.verdict == "better" else t.model for t in tests if t.verdict != "unclear"
    ]
    assert 0 < len(beaten) < len(tests)
    for row in nonempty(fe.leaderboard(**options, **design)):
        assert row.rank_lower == 1 + beaten.count(row.model)


@pytest.mark.parametrize("centre", [0, 7])
def test_means_that_differ_only_by_rounding_share_a_rank(centre):
    grades = np.r_[RANDOM.integers(1, 30, 40) / 10]
    grades = centre + np.r_[grades, -grades]
    models = {f"m{k}": RANDOM.permutation(grades) for k in range(8)} | {"last": grades - 1e-6}
    assert [row.rank for row in fe.leaderboard(outcome=models, direction="higher")] == [1] * 8 + [9]


def test_the_median_of_few_rows_can_be_clear_among_many_groups():
    errors = np.abs(AMOUNT[:100])
    models = {"old": np.tile(errors, 80), "new": np.tile(8 * errors, 80)}
    comparison = fe.compare(
        y_true=np.zeros(8000), y_pred=models, by=np.arange(8000) // 100, metrics="median_ae"
    )
    assert {row.verdict for row in comparison} == {"worse"}


def test_a_state_finds_a_heavy_tail_of_differences_as_its_rows_do():
    losses = np.linspace(0, 1, 4000)
    losses[:14] = 40  # a skewness of 16, which is heavy in 4,000 rows
    keywords = {"outcome": ["old", "new"], "direction": "lower"}
    state = fe.Accumulator(**keywords)
    state.update(rows := {"old": np.zeros(4000), "new": losses})
    for (row,) in (fe.compare(rows, **keywords), fe.compare(state)):
        assert_close((row.upper - row.value) / row.std_error, stats.norm.isf(0.0025), 0.02)


@pytest.mark.parametrize("verb", [fe.evaluate, fe.compare])
def test_passes_see_the_tails_of_clusters_as_the_rows_do(verb, tmp_path, monkeypatch):
    wild = np.where(DAY == 7, -4 * AMOUNT, GUESS)
    rows = pd.DataFrame({"y": AMOUNT, "old": wild, "new": wild, "day": DAY})
    rows.to_parquet(path := tmp_path / "rows.parquet")
    keywords = {"y_true": "y", "y_pred": ["old", "new"], "cluster": "day"}
    monkeypatch.setattr("fastevals.studies._subject.MOST_ROWS_READ_WHOLE", 10)
    in_memory, in_passes = (
        [(row.lower, row.upper) for row in verb(each, **keywords, metrics=["pearson", "r2"])]
        for each in (rows, path)
    )
    assert_close(in_passes, in_memory, 1e-6)
