"""Every metric against a naive reference, scikit-learn, SciPy, R and worked examples."""

from functools import partial

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

import fastevals as fe
from tests import naive
from tests.samples import AT_A_CUT, KINDS, SMOOTH, R, columns, numbers, reference

close = partial(pytest.approx, rel=1e-9, abs=1e-12)


def values(report, metric, column="value"):
    return [getattr(row, column) for row in report if row.metric == metric]


def ends(estimate):
    return [estimate.lower, estimate.upper]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_values_match_the_naive_reference(kind, weighted):
    given = columns(kind)
    weight = np.random.default_rng(1).exponential(size=120) if weighted else None
    report = fe.evaluate(**given, sample_weight=weight, metrics=KINDS[kind], interval=None)
    for name in KINDS[kind]:
        expected = naive.METRICS[name](*given.values(), weight if weighted else np.ones(120))
        assert values(report, name) == close(np.atleast_1d(expected)), name


@pytest.mark.parametrize("kind", KINDS)
def test_standard_errors_match_numerical_influence_values(kind):
    given, rng = columns(kind, 60), np.random.default_rng(1)
    weight, cluster = rng.uniform(0.2, 3, 60), rng.integers(0, 12, 60)
    names = [name for name in SMOOTH[kind] if name not in ("sse", *AT_A_CUT)]
    clustered = fe.evaluate(**given, sample_weight=weight, cluster=cluster, metrics=names)
    independent = fe.evaluate(**given, sample_weight=weight, metrics=names)
    y = given["y_true"]
    rows = {"classes": np.inf, "scores": np.bincount(y.astype(int))[y.astype(int)], "numbers": 60}[
        kind
    ]
    for name in names:
        effects = naive.influence(naive.METRICS[name], *given.values(), weight)
        assert values(clustered, name, "std_error") == pytest.approx(
            naive.clustered_error(effects, cluster), rel=1e-6
        ), name
        means = ("log_loss", "brier", "cost(fp=1, fn=4)", "ece(bins=4)", "observed_to_expected")
        units = 60 if name in (*means, "calibration_slope", "perplexity") else rows
        units = np.inf if name == "share_below" else units
        expected = np.sqrt((effects.T**2 / (1 - 1 / units)).sum(axis=1))
        assert values(independent, name, "std_error") == pytest.approx(expected, rel=1e-6), name


def averages(name, function):
    return {
        name + suffix: partial(function, average=average)
        for suffix, average in [
            ("", None),
            ("_macro", "macro"),
            ("_micro", "micro"),
            ("_weighted", "weighted"),
        ]
    }


PEERS = {
    "classes": {
        "accuracy": sk.accuracy_score,
        "error_rate": sk.zero_one_loss,
        "balanced_accuracy": sk.balanced_accuracy_score,
        "fbeta(beta=2)": partial(sk.fbeta_score, beta=2, average=None),
        "hamming_loss": sk.hamming_loss,
        **averages("jaccard", sk.jaccard_score),
        "mcc": sk.matthews_corrcoef,
        "kappa": sk.cohen_kappa_score,
        **averages("precision", sk.precision_score),
        **averages("recall", sk.recall_score),
        **averages("f1", sk.f1_score),
    },
    "scores": {
        "roc_auc": sk.roc_auc_score,
        "average_precision": sk.average_precision_score,
        "log_loss": sk.log_loss,
        "brier": sk.brier_score_loss,
        "partial_auc(max_fpr=0.31)": partial(sk.roc_auc_score, max_fpr=0.31),
        "ks": lambda y, s: stats.ks_2samp(s[y == 1], s[y == 0], method="asymp").statistic,
    },
    "numbers": {
        "mse": sk.mean_squared_error,
        "rmse": sk.root_mean_squared_error,
        "mae": sk.mean_absolute_error,
        "r2": sk.r2_score,
        "mape": sk.mean_absolute_percentage_error,
        "explained_variance": sk.explained_variance_score,
        "pinball(quantile=0.8)": partial(sk.mean_pinball_loss, alpha=0.8),
        "rmsle": sk.root_mean_squared_log_error,
        "poisson_deviance": sk.mean_poisson_deviance,
        "gamma_deviance": sk.mean_gamma_deviance,
        "tweedie_deviance(power=1.5)": partial(sk.mean_tweedie_deviance, power=1.5),
        "max_error": sk.max_error,
        "median_ae": sk.median_absolute_error,
        "pearson": lambda y, p: stats.pearsonr(y, p).statistic,
        "spearman": lambda y, p: stats.spearmanr(y, p).statistic,
    },
}


@pytest.mark.parametrize("rows", [51, 150_000])
@pytest.mark.parametrize("kind", PEERS)
def test_values_match_scikit_learn_and_scipy(kind, rows):
    given = columns(kind, rows)
    report = fe.evaluate(**given, metrics=PEERS[kind], interval=None)
    for name, peer in PEERS[kind].items():
        assert values(report, name) == close(np.atleast_1d(peer(*given.values()))), name


def test_the_fused_default_regression_matches_the_general_kernel():
    given = columns("numbers", 100_000)
    general = fe.evaluate(**given, metrics=["mse", "rmse", "mae", "r2", "bias"])
    assert numbers(fe.evaluate(**given)) == close(numbers(general)[:4])


def test_worked_example_of_classes():
    on, late, off = "on time", "delayed", "cancelled"
    pairs = (
        [(on, late)] * 2
        + [(on, on)] * 3
        + [(late, late)] * 2
        + [(late, off), (off, on), (off, off)]
    )
    true, predicted = zip(*pairs, strict=True)
    flights = fe.Predictions(y_true=true, y_pred=predicted, labels=[on, late, off])
    assert fe.confusion(flights).matrix.tolist() == [[3, 2, 0], [0, 2, 1], [1, 0, 1]]
    expected = {
        "accuracy": [0.6],
        "recall": [3 / 5, 2 / 3, 1 / 2],
        "precision": [3 / 4, 1 / 2, 1 / 2],
        "balanced_accuracy": [53 / 90],
        "harmonic_class_accuracy": [18 / 31],
    }
    report = fe.evaluate(flights, metrics=expected)
    assert {name: values(report, name) for name in expected} == {
        k: close(v) for k, v in expected.items()
    }


def test_worked_example_of_numbers():
    report = fe.evaluate(
        y_true=[34, -6, 3, 9], y_pred=[15, -9, 2, 8], metrics=["sse", "mse", "mae", "r2"]
    )
    assert [row.value for row in report] == close([372, 93, 6, 1 - 372 / 882])


@pytest.mark.parametrize("positives", [1, 30, 95])
@pytest.mark.parametrize("guessed", [10, 70])
def test_guessing_lies_on_the_diagonal(positives, guessed):
    count = np.outer([100 - positives, positives], [100 - guessed, guessed]).ravel()
    report = fe.evaluate(
        y_true=[0, 0, 1, 1], y_score=[0, 1, 0, 1], count=count, metrics=["recall", "fpr", "roc_auc"]
    )
    assert [row.value for row in report] == close([guessed / 100, guessed / 100, 0.5])


@pytest.mark.parametrize("score", ["score_a", "score_b"])
def test_auc_matches_r(score):
    expected = R["binary"][score]
    scores = fe.Predictions(reference("binary"), y_true="y", y_score=score)
    report = fe.evaluate(scores)
    auc = report["roc_auc"]
    assert (auc.value, auc.std_error**2) == close((expected["auc"], expected["delong_var"]))
    both = np.array([expected["logit_delong_ci95_formula"], expected["newcombe_ci95_formula"]])
    assert ends(auc) == close([both.min(), both.max()])
    assert report["average_precision"].value == close(R["binary"]["average_precision"][score])
    for level in (90, 95):
        wald = fe.evaluate(scores, interval="wald", level=level / 100)["roc_auc"]
        assert ends(wald) == close(expected[f"delong_ci{level}"])


def test_counted_and_perfect_auc_match_r():
    auc = fe.evaluate(reference("binary"), y_true="y", y_score="score_a", count="freq")["roc_auc"]
    expected = R["binary"]["frequency_weighted"]
    assert (auc.n, auc.value, auc.std_error**2) == close(
        (expected["n"], expected["score_a"]["auc"], expected["score_a"]["delong_var"])
    )
    perfect = fe.evaluate(y_true=[0] * 15 + [1] * 15, y_score=range(30))["roc_auc"]
    assert ends(perfect) == close(R["perfect_auc"]["newcombe_ci95_formula"])


def test_large_classes_take_the_logit_interval_alone():
    auc = fe.evaluate(**columns("scores", 1000))["roc_auc"]
    logit, reach = np.log(auc.value / (1 - auc.value)), stats.norm.ppf(0.975) * auc.std_error
    assert ends(auc) == close(
        stats.logistic.cdf(logit + np.array([-1, 1]) * reach / auc.value / (1 - auc.value))
    )


def test_binary_classes_match_r():
    expected = R["binary"]["pred_a"]
    report = fe.evaluate(reference("binary"), y_true="y", y_pred="pred_a", metrics=KINDS["classes"])
    for name in ("accuracy", "recall", "precision", "specificity"):
        assert ends(report[name]) == close(expected[name]["wilson95"])
    for name in ("f1", "mcc", "balanced_accuracy", "kappa"):
        assert report[name].value == close(expected[name])
    assert ends(report["f1"]) == close(expected["f1_wilson95_formula"])
    assert report["kappa"].std_error ** 2 == close(expected["kappa_var"])


@pytest.mark.parametrize("edge", R["proportion_edges"], ids=lambda edge: f"{edge['x']}/{edge['n']}")
def test_wilson_at_the_edges_matches_r(edge):
    report = fe.evaluate(y_true=[1] * edge["n"], y_pred=np.arange(edge["n"]) < edge["x"])
    assert ends(report["accuracy"]) == close(edge["wilson95"])
    assert ends(report["recall"]) == close(edge["wilson95"])


def test_several_classes_match_r():
    expected, rows = (
        R["multiclass"],
        fe.Predictions(reference("multiclass"), y_true="y", y_pred="pred"),
    )
    names = [
        "accuracy",
        "kappa",
        "mcc",
        "f1_macro",
        "f1_weighted",
        "recall_macro",
        "precision_macro",
    ]
    assert [row.value for row in fe.evaluate(rows, metrics=names)] == close(
        [expected[n] for n in names]
    )
    assert ends(fe.evaluate(rows, metrics="kappa", interval="wald")["kappa"]) == close(
        expected["kappa_ci95"]
    )
    assert fe.confusion(rows).matrix.tolist() == expected["confusion_rows_true"]


def test_regression_matches_r():
    expected = R["regression"]["pred_a"]
    report = fe.evaluate(
        reference("regression"), y_true="y", y_pred="pred_a", metrics=SMOOTH["numbers"]
    )
    for name in ("mse", "rmse", "mae", "r2"):
        assert report[name].value == close(expected[name])
    for name in ("pearson", "spearman"):
        assert report[name].value == close(
            R["regression"]["correlation_y_pred_a"][name]["estimate"]
        )
    assert report["mse"].std_error == close(expected["mse_se"])
    assert ends(report["mse"]) == close(expected["mse_hall_ci95_formula"])
    assert ends(report["rmse"]) == close(np.sqrt(expected["mse_hall_ci95_formula"]))
    assert ends(report["sse"]) == close(np.multiply(200, expected["mse_hall_ci95_formula"]))
    assert ends(report["mae"]) == close(expected["mae_hall_ci95_formula"])
    # R's is the jackknife of the same statistic, which the delta method approximates.
    assert ends(report["r2"]) == pytest.approx(expected["r2_log_jackknife_ci95_formula"], abs=0.003)


@pytest.mark.parametrize("rate", [0.005, 0.5])
@pytest.mark.parametrize("confidence", [0.05, 1, 6, -1])
def test_the_calibration_slope_matches_a_logistic_regression(rate, confidence):
    rng = np.random.default_rng(0)
    logit = rng.normal(np.log(rate / (1 - rate)), 1, 20_000)
    y, claimed = rng.random(20_000) < special.expit(logit), confidence * (logit - logit.mean())
    peer = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(claimed[:, None], y)
    report = fe.evaluate(y_true=y, y_score=special.expit(claimed), metrics="calibration_slope")
    assert report["calibration_slope"].value == pytest.approx(peer.coef_.item(), rel=1e-6)
