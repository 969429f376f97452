"""Default intervals where a few rows decide a metric, against references written out here."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score, matthews_corrcoef

import fastevals as fe
from tests.checks import assert_close


def only(report):
    (row,) = report
    return row


@pytest.mark.parametrize(("top", "misses"), [(3, 1), (20, 1), (20, 2), (100, 3)])
def test_a_nearly_pure_top_reaches_about_the_exact_end(top, misses):
    truth = np.arange(10 * top) < 5 * top
    truth[:misses] = False
    asked = {"y_score": -np.arange(10 * top), "metrics": fe.metrics.precision_top(0.1)}
    exact = stats.binomtest(top - misses, top).proportion_ci(0.9).high
    upper = only(fe.evaluate(y_true=truth, **asked)).upper
    assert exact - 0.03 / top < upper < exact + 0.1 / top
    assert_close(only(fe.evaluate(y_true=~truth, **asked)).lower, 1 - upper)


def scores(rows, base_rate, seed):
    random = np.random.default_rng(seed)
    logits = random.normal(special.logit(base_rate), 1.5, rows)
    return random.random(rows) < special.expit(logits), logits


@pytest.mark.parametrize(("base_rate", "seed"), [(0.5, 0), (0.5, 1), (0.04, 5)])
def test_a_slope_takes_hc3_or_most_of_the_variance_that_its_fit_implies(base_rate, seed):
    truth, logits = scores(40, base_rate, seed)
    fit = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(
        logits[:, None], truth
    )
    fitted, x = fit.predict_proba(logits[:, None])[:, 1], np.column_stack([np.ones(40), logits])
    noise = fitted * (1 - fitted)
    bread = np.linalg.inv(x.T * noise @ x)
    residuals = (truth - fitted) / (1 - noise * (x @ bread * x).sum(axis=1))
    hc3 = bread @ (x.T * residuals**2 @ x) @ bread
    reach = stats.t.ppf(0.975, 39) * np.sqrt(max(hc3[1, 1], 0.8 * bread[1, 1]))
    found = only(
        fe.evaluate(y_true=truth, y_score=special.expit(logits), metrics="calibration_slope")
    )
    assert_close([found.lower, found.upper], fit.coef_[0, 0] + np.array([-reach, reach]), rtol=1e-5)


def test_a_slope_of_counted_rows_is_that_of_repeated_ones_at_any_scale_of_weights():
    (truth, logits), count = scores(30, 0.2, 3), np.tile([1, 2, 3], 10)
    rows = {"y_true": truth, "y_score": special.expit(logits), "sample_weight": 3.0 - 2 * truth}
    repeated = {name: column.repeat(count) for name, column in rows.items()}
    repeated["sample_weight"] *= 70
    first = only(fe.evaluate(**rows, count=count, metrics="calibration_slope"))
    second = only(fe.evaluate(**repeated, metrics="calibration_slope"))
    assert_close([first.lower, first.upper], [second.lower, second.upper])


@pytest.mark.parametrize(
    ("metric", "of"), [("mcc", matthews_corrcoef), ("kappa", cohen_kappa_score)]
)
def test_few_hits_raise_the_upper_end_by_what_one_more_would_add(metric, of):
    truth, prediction, counts = [1, 0, 1, 0], [1, 1, 0, 0], np.array([2, 11, 7, 300])
    found = only(fe.evaluate(y_true=truth, y_pred=prediction, count=counts, metrics=metric))
    gain = of(truth, prediction, sample_weight=counts + np.array([1, 0, 0, 0])) - found.value
    # Without it, the ends would lie equally far from the value on Fisher's scale.
    assert_close(np.arctanh([found.lower, found.upper - gain]).mean(), np.arctanh(found.value))


@pytest.mark.parametrize("design", [{}, {"cluster": np.arange(400) // 4}])
@pytest.mark.parametrize(("certain", "wrong"), [(1, 1), (50, 3)])
def test_certain_rows_that_are_all_right_might_have_been_wrong(certain, wrong, design):
    truth, logits = scores(400, 0.5, 4)
    is_certain = np.arange(400) < certain
    nearly = np.where(is_certain, np.abs(truth - 1e-13), special.expit(logits))
    rows = {"y_true": truth, "y_score": np.where(is_certain, truth, nearly), **design}
    plain = only(fe.evaluate(**rows | {"y_score": nearly}, metrics="log_loss"))
    state = fe.Accumulator(metrics="log_loss")
    state.update(**rows)
    expected = [plain.lower, plain.upper - wrong * np.log(np.finfo(float).eps) / 400]
    for found in only(fe.evaluate(**rows, metrics="log_loss")), only(fe.evaluate(state)):
        assert_close([found.lower, found.upper], expected, rtol=1e-8)


def test_a_mild_excess_of_variance_moves_only_the_lower_end_of_a_correlation():
    random = np.random.default_rng(1)
    truth = random.normal(size=400)
    found = only(
        fe.evaluate(y_true=truth, y_pred=truth + random.laplace(size=400) / 3, metrics="pearson")
    )
    error = found.std_error / (1 - found.value**2)
    excess = 400 * error**2
    assert 1.1 < excess < 1.8
    reaches = stats.t.ppf(0.975, 399) * error * np.array([-1 - 0.3 * (excess - 1.1), 1])
    assert_close([found.lower, found.upper], np.tanh(np.arctanh(found.value) + reaches))
