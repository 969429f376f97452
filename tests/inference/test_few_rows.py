"""The allowances for few rows, against references that add or remove the rows themselves."""

import pickle

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as reference

import fastevals as fe
from tests.checks import assert_close
from tests.samples import assert_same, columns

CLASS_METRICS = {
    "precision": reference.precision_score,
    "f1": reference.f1_score,
    "mcc": reference.matthews_corrcoef,
    "balanced_accuracy": reference.balanced_accuracy_score,
}


def logit_interval(estimate, rows):
    slope = 1 / (estimate.value * (1 - estimate.value))
    centre, error = special.logit(estimate.value), estimate.std_error * slope
    return special.expit(stats.t.interval(0.95, rows - 1, centre, error))


def accumulated(rows, metrics):
    state = fe.Accumulator(metrics=metrics)
    for half in (slice(None, 50), slice(50, None)):
        state.update(**{name: column[half] for name, column in rows.items()})
    return fe.evaluate(pickle.loads(pickle.dumps(state)))


def test_average_precision_allows_for_half_a_negative_above_every_row():
    y, score = columns("scores").values()
    estimate = fe.evaluate(y_true=y, y_score=score, metrics="average_precision")[
        "average_precision"
    ]
    weight = np.append(np.ones(len(y)), 0.5)
    outranked = reference.average_precision_score([*y, 0], [*score, 2], sample_weight=weight)
    lower, upper = logit_interval(estimate, len(y))
    assert_close([estimate.lower, estimate.upper], [lower - (estimate.value - outranked), upper])


def test_macro_f1_allows_for_the_bias_that_leaving_out_each_row_implies():
    random, rows = np.random.default_rng(0), 150
    y = np.arange(rows) % 10
    predicted = np.where(random.random(rows) < 0.5, y, (y + random.integers(1, 10, rows)) % 10)

    def f1_macro(kept):
        true, called = (np.eye(10)[side[kept]] for side in (y, predicted))
        return np.mean(2 * (true * called).sum(axis=0) / (true + called).sum(axis=0))

    estimate = fe.evaluate(y_true=y, y_pred=predicted, metrics="f1_macro")["f1_macro"]
    without_each = [f1_macro(np.arange(rows) != row) for row in range(rows)]
    bias = (rows - 1) * (np.mean(without_each) - estimate.value)
    lower, upper = logit_interval(estimate, rows)
    assert bias < -0.001
    assert_close([estimate.lower, estimate.upper], [lower, upper - bias])


@pytest.mark.parametrize("metric", CLASS_METRICS)
def test_a_comparison_adds_half_a_row_to_each_way_of_disagreeing(metric):
    y = columns("scores")["y_true"]
    old, new = (columns("scores", noise_seed=seed)["y_score"] > 0.5 for seed in (1, 2))
    gain = fe.compare(y_true=y, y_pred={"old": old * 1, "new": new * 1}, metrics=metric)[metric]

    def effect(predicted, truth, call, step=1e-5):
        weight, score = np.append(np.ones(len(y)), step), CLASS_METRICS[metric]
        with_row = score([*y, truth], [*predicted, call], sample_weight=weight)
        return (with_row - score(y, predicted)) / step

    gaps = np.array([effect(new, t, c) - effect(old, t, 1 - c) for t in (0, 1) for c in (0, 1)])
    spread = stats.t(len(y) - 1, gain.value, np.sqrt(gain.std_error**2 + np.sum(gaps**2) / 2))
    p_value = 2 * min(spread.cdf(0), spread.sf(0))
    assert_close([gain.lower, gain.upper, gain.p_value], [*spread.interval(0.95), p_value], 1e-5)


def test_supposed_rows_do_not_make_three_clusters_significant():
    y, cluster = np.arange(300) % 2, np.arange(300) // 100
    models = {"old": 1 - y, "new": y}
    gain = fe.compare(y_true=y, y_pred=models, cluster=cluster, metrics="recall")["recall"]
    assert (gain.value, gain.p_value) == (1, 0.25)


@pytest.mark.parametrize(("changed", "noted"), [(0, False), (5, True), (1000, False)])
def test_a_difference_in_auc_that_rests_on_few_rows_allows_for_another(changed, noted):
    y, old = columns("scores", 1000).values()
    new = np.where(np.arange(1000) < changed, columns("scores", 1000, 0, 1)["y_score"], old)
    gain = fe.compare(y_true=y, y_score={"old": old, "new": new}, metrics="roc_auc")["roc_auc"]
    unseen = (1 / y.sum() ** 2 + 1 / (1000 - y.sum()) ** 2) / 6 if noted else 0
    by_delong = 1.959964 * np.sqrt(gain.std_error**2 + unseen)
    by_agreement = 1 - 0.05 ** (1 / y.sum())
    assert gain.upper - gain.value == pytest.approx(by_delong if changed else by_agreement)


def test_bands_of_a_perfect_ranking_reach_wilsons_bound():
    y = np.arange(420) >= 400
    sweep = fe.sweep(y_true=y, y_score=np.arange(420.0))
    roc, pr = (sweep.bands(kind, interval=fe.Bootstrap(64)).to_pandas() for kind in ("roc", "pr"))
    of_20, of_10 = (stats.binomtest(n, n).proportion_ci(method="wilson") for n in (20, 10))
    assert_close(roc[np.isclose(roc["fpr"], 0.5)][["lower", "upper"]], [of_20])
    assert_close(pr[np.isclose(pr["recall"], 0.5)][["lower", "upper"]], [of_10], rtol=0.01)


@pytest.mark.parametrize(("last", "words"), [(0.9, ""), (1.0, "are 0 or 1"), (0.0, "clipped")])
def test_log_loss_notes_a_certain_probability_from_rows_and_states(last, words):
    y, score = columns("scores").values()
    rows = {"y_true": np.append(y, 1), "y_score": np.append(score, last)}
    report = fe.evaluate(**rows, metrics="log_loss")
    assert words in report["log_loss"].note
    assert bool(report["log_loss"].note) == bool(words)
    assert_same(accumulated(rows, "log_loss"), report)


@pytest.mark.parametrize(("last", "noted"), [([0.5, 0.4, 0.1], False), ([0.5, 0.5, 0], True)])
def test_log_loss_notes_a_class_that_is_ruled_out(last, noted):
    y, chances = np.arange(90) % 3, np.random.default_rng(0).dirichlet([5, 5, 5], 90)
    y[-1], chances[-1] = 0, last
    estimate = fe.evaluate(y_true=y, y_proba=chances, labels=[0, 1, 2], metrics="log_loss")[
        "log_loss"
    ]
    assert_close(estimate.value, reference.log_loss(y, chances))
    assert ("are 0 or 1" in estimate.note) == noted


@pytest.mark.parametrize(("degrees", "noted"), [(1000, False), (3, True)])
def test_pearson_notes_tails_that_are_heavy_on_both_sides(degrees, noted):
    random = np.random.default_rng(0)
    scale = np.sqrt(degrees / random.chisquare(degrees, 1000))
    truth, error = random.normal(size=(2, 1000)) * scale
    rows = {"y_true": truth, "y_pred": truth + error}
    for report in (fe.evaluate(**rows, metrics="pearson"), accumulated(rows, "pearson")):
        assert ("large losses" in report["pearson"].note) == noted


@pytest.mark.parametrize(("sigma", "noted"), [(0.1, False), (1.5, True)])
def test_a_sample_size_is_as_unsure_as_the_skew_of_the_loss_implies(sigma, noted):
    loss = np.random.default_rng(0).lognormal(0, sigma, 500)
    needed = fe.sample_size(y_true=np.zeros(500), y_pred=loss, metrics="mae", margin=0.001)
    (row,) = needed.to_arrow().to_pylist()
    factor = np.exp(stats.norm.ppf(0.975) * np.sqrt(2 / 499 + 2 * stats.skew(loss) ** 2 / 500))
    ends = np.ceil([row["rows"] / factor, row["rows"] * factor * max(factor / 1.5, 1) ** 2])
    assert_close([row["rows_lower"], row["rows_upper"]], ends)
    assert ("rows_upper" in row["note"]) == noted


def test_a_sample_size_against_a_baseline_reads_the_kurtosis_of_the_difference():
    gaps = np.tile(np.append([1.0, -1.0], np.zeros(98)), 5)
    models = {"old": np.full(500, 2.0), "new": 2 + gaps}
    keywords = {"metrics": "mae", "baseline": "old", "margin": 0.001, "task": "regression"}
    (row,) = fe.sample_size(y_true=np.zeros(500), y_pred=models, **keywords).to_arrow().to_pylist()
    factor = np.exp(stats.norm.ppf(0.975) * np.sqrt(stats.kurtosis(gaps, fisher=False) / 500))
    assert_close(row["rows_upper"], np.ceil(row["rows"] * factor**3 / 1.5**2))
