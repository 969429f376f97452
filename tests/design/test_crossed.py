"""Two-way clusters: against R, against one-way clusters, and against weights written out."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import fastevals as fe
from fastevals.design.crossed import CrossedClusters
from fastevals.design.design import Design
from fastevals.design.sampler import sampler_for
from fastevals.kernels.resampling.draws import weights_of
from tests.checks import assert_close, assert_equal
from tests.passes.test_passes import Partitions
from tests.samples import SMOOTH, columns

REFERENCE = Path(__file__).parents[1] / "reference"
FROM_R = json.loads((REFERENCE / "crossed.json").read_text())
ROWS = pd.read_csv(REFERENCE / "crossed.csv").eval("zero = 0.0\nup = y > 0\nsaid_up = a > 0")
CROSSED = fe.Crossed("day", "route")
MAE = {"y_true": "y", "y_pred": "a", "metrics": "mae"}
CALLS = {
    "mae": (fe.evaluate, MAE),
    "noise": (fe.evaluate, MAE | {"y_pred": "zero"}),
    "accuracy": (fe.evaluate, {"y_true": "up", "y_pred": "said_up", "metrics": "accuracy"}),
    "difference": (fe.compare, MAE | {"y_pred": ["a", "b"]}),
}


def column(result, name):
    return result.to_arrow()[name].to_numpy()


@pytest.mark.parametrize("case", FROM_R)
def test_variances_match_sandwich_and_survey(case):
    in_r, (verb, keywords) = FROM_R[case], CALLS[case.removeprefix("weighted ")]
    weight = "weight" if case.startswith("weighted") else None
    (by_day,) = verb(ROWS, **keywords, sample_weight=weight, cluster="day")
    (crossed,) = verb(ROWS, **keywords, sample_weight=weight, cluster=CROSSED)
    assert_close([by_day.value, crossed.value], in_r["mean"], rtol=1e-12)
    assert_close(by_day.std_error**2, [in_r["day"], in_r["survey_day"]], rtol=1e-10)
    assert_close(crossed.std_error**2, max(in_r["two_way"], in_r["day"], in_r["route"]), 1e-10)


def test_the_reference_has_each_branch_of_the_maximum():
    largest = {max(["two_way", "day", "route"], key=case.get) for case in FROM_R.values()}
    assert largest == {"two_way", "day", "route"}
    assert min(case["two_way"] for case in FROM_R.values()) < 0


@pytest.mark.parametrize("kind", ["classes", "scores", "numbers"])
def test_every_metric_in_every_group_joins_its_one_way_variances(kind):
    rows = columns(kind)
    first, second, group = np.random.default_rng(0).integers(
        [[11], [7], [2]], size=(3, len(rows["y_true"]))
    )

    def variance(cluster):
        report = fe.evaluate(**rows, metrics=SMOOTH[kind], cluster=cluster, by=group)
        return column(report, "std_error") ** 2

    a, b, both = variance(first), variance(second), variance(7 * first + second)
    expected = np.max([a + b - both, a, b], axis=0)
    assert_close(variance(fe.Crossed(first, second)), expected, atol=1e-20)


def test_equal_clusters_take_t_on_the_smaller_number():
    day, route = np.divmod(np.arange(12 * 5), 5)
    rows = ROWS.head(60).assign(day=day, route=route)
    (gap,) = fe.compare(rows, **CALLS["difference"][1], cluster=CROSSED)
    assert_close(gap.upper - gap.value, stats.t.ppf(0.975, 4) * gap.std_error)
    assert gap.method == "two-way clustered paired t"
    assert "only 5 clusters" in gap.note


@pytest.mark.parametrize("verb", [fe.evaluate, fe.compare])
def test_a_nested_column_leaves_the_outer_ones_interval(verb):
    rows, keywords = ROWS.assign(row=range(len(ROWS))), MAE | {"y_pred": ["a", "b"]}
    crossed = verb(rows, **keywords, cluster=fe.Crossed("row", "route"), sample_weight="weight")
    one_way = verb(rows, **keywords, cluster="route", sample_weight="weight")
    assert_close(column(crossed, "std_error"), column(one_way, "std_error"))
    for end in ("lower", "upper"):
        assert_close(column(crossed, end), column(one_way, end), atol=2e-3)


@pytest.mark.parametrize("interval", ["analytic", fe.Bootstrap(100)])
def test_one_value_of_a_column_gives_no_interval(interval):
    report = fe.evaluate(ROWS, **MAE, cluster=CROSSED, by="route", interval=interval)
    assert np.isnan(column(report, "lower")).all()
    assert all("one cluster gives no interval" in estimate.note for estimate in report)


@pytest.mark.parametrize("scheme", ["multinomial", "poisson"])
def test_replicates_weigh_each_row_by_a_product_of_its_two_values(scheme):
    day, route = (codes.astype(np.uint32) for codes in np.divmod(np.arange(300) % 120, 10))
    design = Design(np.array([0, 300]), dependence=CrossedClusters.of(day, route))
    draws = sampler_for(design.dependence, design, 64, 3, scheme, None).draws(0, 64)
    weights = weights_of(draws, design.units.of_row).T.astype(float)
    assert_equal(np.linalg.matrix_rank(weights[:, :120].reshape(64, 12, 10)), 1)

    report = fe.evaluate(
        y_true=ROWS.up,
        y_score=ROWS.a,
        threshold=0,
        metrics=["roc_auc", "accuracy"],
        cluster=fe.Crossed(day, route),
        interval=fe.Bootstrap(64, seed=3, scheme=scheme, method="percentile"),
    )
    areas = [roc_auc_score(ROWS.up, ROWS.a, sample_weight=each) for each in weights]
    hits = ROWS.up.eq(ROWS.a >= 0).to_numpy()
    assert_close(report["roc_auc"].replicates, areas)
    assert_close(report["accuracy"].replicates, weights @ hits / weights.sum(axis=1))


@pytest.mark.parametrize("scheme", ["multinomial", "poisson"])
@pytest.mark.parametrize("noise", [0, 10])
def test_the_bootstrap_has_the_variance_of_both_columns(scheme, noise):
    random = np.random.default_rng(0)
    day, route = np.divmod(np.arange(50 * 50), 50)
    loss = 10 + random.normal(size=50)[day] + random.normal(size=50)[route]
    loss += noise * random.exponential(size=len(day))
    rows = {"y_true": loss, "y_pred": 0 * loss, "cluster": fe.Crossed(day, route), "metrics": "mae"}
    (drawn,) = fe.evaluate(**rows, interval=fe.Bootstrap(2000, scheme=scheme))
    assert_close(drawn.std_error, fe.evaluate(**rows)["mae"].std_error, rtol=0.06)


def test_drift_cancels_what_the_periods_share():
    """A change is a mean of signed losses, whose two-way variance can be written out."""
    random = np.random.default_rng(0)
    day, route = np.divmod(np.arange(400 * 200), 200)
    of_route = np.repeat([-3.0, 3.0], 100)[route]
    loss = 20 + random.normal(size=400)[day] + of_route + random.normal(size=len(day))
    rows = {"y_true": loss, "y_pred": 0 * loss, "cluster": fe.Crossed(day, route), "metrics": "mae"}
    _, later = fe.drift(**rows, every=len(day) // 2, interval="wald")

    halves = loss.reshape(2, -1)
    signed = ((halves - halves.mean(axis=1, keepdims=True)) * [[-1], [1]]).ravel() / halves[0].size
    a, b = (np.square(np.bincount(codes, signed)).sum() for codes in (day, route))
    error = np.sqrt(max(a + b - np.square(signed).sum(), a, b))
    assert_close(later.change_upper - later.change, 1.97 * error, rtol=0.01)
    assert error < later.std_error / 2


def test_curves_and_calibration_allow_for_both_columns():
    random = np.random.default_rng(0)
    day, route = np.divmod(np.arange(40 * 40), 40)
    truth = random.random(40)[route] > random.random(1600)
    scores = stats.norm.cdf(truth * random.normal(1, 2, 40)[route] + random.normal(size=1600))

    def widths(cluster):
        rows = fe.Predictions(y_true=truth, y_score=scores, cluster=cluster)
        results = fe.calibration(rows, bins=4), fe.sweep(rows).bands()
        return np.array([np.nanmean(column(r, "upper") - column(r, "lower")) for r in results])

    assert (widths(fe.Crossed(day, route)) > 1.5 * widths(day)).all()


def test_the_title_counts_each_columns_values():
    text = " ".join(str(fe.evaluate(ROWS, **MAE, cluster=CROSSED)).split())
    assert "in 14 by 9 crossed clusters" in text
    assert "if rows that share neither value are independent" in text


def test_what_needs_one_kind_of_cluster_is_refused():
    with pytest.raises(fe.InputError, match="sample_size varies one number of clusters"):
        fe.sample_size(ROWS, **MAE, cluster=CROSSED, margin=0.1)
    with pytest.raises(fe.InputError, match="subsample varies one number of clusters"):
        fe.subsample(ROWS, **MAE, cluster=CROSSED)
    with pytest.raises(fe.InputError, match="Leave strata out"):
        fe.evaluate(ROWS, **MAE, cluster=CROSSED, interval=fe.Bootstrap(100, strata="up"))


def grid(routes, route_effect):
    random, (day, route) = np.random.default_rng(0), np.divmod(np.arange(60 * routes) // 2, routes)
    value = route_effect * random.normal(size=routes)[route] + random.normal(size=len(day))
    return pa.table({"day": day, "week": day // 7, "route": route.astype(str), "value": value})


def test_a_list_of_columns_that_prove_crossed_gets_their_interval_from_every_source():
    table, keywords = grid(20, 1), {"outcome": "value", "cluster": ["day", "route"]}
    (crossed,) = fe.evaluate(table, outcome="value", cluster=CROSSED)
    state = fe.Accumulator(**keywords)
    state.update(table)
    reports = fe.evaluate(table, **keywords), fe.evaluate(Partitions(table), **keywords)
    for (found,) in (*reports, fe.evaluate(state)):
        assert found.method == "clustered hall, widened for crossed clusters"
        assert found.std_error < crossed.std_error / 3
        assert_close(found.upper - found.lower, crossed.upper - crossed.lower, 0.03)
        assert_close(found.lower, reports[0]["mean"].lower, 1e-9)


@pytest.mark.parametrize("interval", ["analytic", fe.Bootstrap(400)])
@pytest.mark.parametrize(
    ("cluster", "routes", "effect", "is_widened", "is_noted"),
    [
        (["day", "route"], 20, 1, True, False),
        (["day", "route"], 20, 0, False, False),
        (["day", "route"], 4, 1, False, True),
        (["week", "day", "route"], 20, 1, False, True),
        (["week", "day"], 20, 1, False, False),
    ],
)
def test_a_list_is_widened_or_noted_only_if_it_may_be_crossed(
    cluster, routes, effect, is_widened, is_noted, interval
):
    (found,) = fe.evaluate(
        grid(routes, effect), outcome="value", cluster=cluster, interval=interval
    )
    assert (found.upper - found.lower > 6 * found.std_error) == is_widened
    assert ("fe.Crossed" in found.note) == is_noted
