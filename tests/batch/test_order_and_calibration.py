"""Quantiles, `ece` and the calibration slope from states."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit, softmax

import fastevals as fe
from tests.checks import assert_close

ERRORS, CHANCES = {"y_true": "amount", "y_pred": "guess"}, {"y_true": "yes", "y_score": "chance"}
CASES = {
    "errors": (ERRORS, ["median_ae"]),
    "outcomes": ({"outcome": "amount"}, ["median", "quantile(0.9)"]),
    "whole outcomes": ({"outcome": "user"}, ["median"]),
    "ece": (CHANCES, ["ece(10)", "ece(3)"]),
    "top class": ({"y_true": "class", "y_proba": {k: f"p{k}" for k in range(3)}}, ["ece(5)"]),
    "slope": (CHANCES, ["calibration_slope"]),
}
DESIGNS = {
    "plain": {},
    "groups and weights": {"by": "site", "sample_weight": "weight"},
    "counts": {"count": "copies"},
    "weighted clusters": {"by": "site", "cluster": "user", "sample_weight": "weight"},
}


def rows(size, seed=0):
    rng = np.random.default_rng(seed)
    user = rng.integers(60, size=size)
    signal = rng.normal(size=size) + 0.5 * rng.normal(size=60)[user]
    chances = softmax(rng.normal(size=(3, size)), axis=0)
    return pa.table(
        {
            "user": user,
            "site": rng.integers(3, size=size),
            "weight": rng.lognormal(0, 0.5, size),
            "copies": rng.integers(1, 4, size),
            "amount": signal,
            "guess": signal * rng.normal(1, 0.5, size),
            "yes": rng.random(size) < expit(signal),
            "chance": expit(1.4 * signal - 0.2),
            "class": rng.integers(3, size=size),
            **{f"p{k}": chances[k] for k in range(3)},
        }
    )


def state_of(table, tmp_path=None, **keywords):
    state = fe.Accumulator(**keywords)
    for batch in table.to_batches(len(table) // 3 + 1):
        state.update(batch)
    if tmp_path is None:
        return state
    state.save(tmp_path / "rows.state")
    return fe.Accumulator.load(tmp_path / "rows.state")


def numbers(result):
    table = result.to_arrow()
    return np.array([table[name].to_numpy() for name in ("value", "std_error", "lower", "upper")])


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
@pytest.mark.parametrize(("columns", "metrics"), CASES.values(), ids=CASES)
def test_a_saved_state_gives_what_the_rows_do(columns, metrics, design, tmp_path):
    table, keywords = rows(600), {**columns, **design, "metrics": metrics}
    expected = fe.evaluate(table, **keywords)
    actual = fe.evaluate(state_of(table, tmp_path, **keywords))
    assert_close(numbers(actual), numbers(expected), 1e-8)
    assert actual.to_arrow()["note"] == expected.to_arrow()["note"]


def test_ece_needs_no_bins_of_scores():
    table = rows(3000)
    state = state_of(table, **CHANCES, metrics="ece(4)", max_scores=16)
    chance, yes = table["chance"].to_numpy(), table["yes"].to_numpy()
    gaps = np.histogram(chance, np.linspace(0, 1, 5), weights=chance - yes)[0]
    estimate = fe.evaluate(state)["ece"]
    assert_close(estimate.value, np.abs(gaps).sum() / len(table))
    assert "binned" not in estimate.note


@pytest.mark.parametrize("most", [500, 2000])
@pytest.mark.parametrize("design", ["plain", "groups and weights"])
@pytest.mark.parametrize("case", ["errors", "outcomes", "slope"])
def test_an_interval_from_bins_holds_that_of_the_rows(case, design, most):
    (columns, metrics), table = CASES[case], rows(6000)
    keywords = {**columns, **DESIGNS[design], "metrics": metrics}
    report = fe.evaluate(state_of(table, **keywords, max_scores=most))
    value, _, lower, upper = numbers(report)
    exact, _, exact_lower, exact_upper = numbers(fe.evaluate(table, **keywords))
    assert all("moves this by at most" in note for note in report.to_arrow()["note"].to_pylist())
    assert (value != exact).all()
    assert (lower <= exact_lower).all()
    assert (upper >= exact_upper).all()
    if most == 2000:
        assert (upper - lower < 2 * (exact_upper - exact_lower)).all()


@pytest.mark.parametrize("case", ["errors", "outcomes", "slope"])
def test_coarse_bins_by_cluster_keep_the_design_effect(case):
    (columns, metrics), table = CASES[case], rows(20_000)
    keywords = {**columns, "cluster": "user", "metrics": metrics}
    report = fe.evaluate(state_of(table, **keywords, max_scores=20_000 - 1))
    value, error, lower, upper = numbers(report)
    exact, exact_error, exact_lower, exact_upper = numbers(fe.evaluate(table, **keywords))
    assert_close(value, exact, 1e-3)
    assert_close(error, exact_error, 0.1)
    assert_close(upper - lower, exact_upper - exact_lower, 0.1)


@pytest.mark.parametrize("noise", [0.003, 0.3])
def test_paired_medians_vary_as_much_as_those_of_the_rows(noise):
    """Models that differ by less than a coarse bin's width are the hard case."""
    table, rng = rows(200_000), np.random.default_rng(1)
    amount, guess = table["amount"].to_numpy(), table["guess"].to_numpy()
    table = table.append_column(
        "other", [amount + (guess - amount) * rng.lognormal(0, noise, len(table))]
    )
    keywords = {"y_true": "amount", "y_pred": ["guess", "other"], "metrics": "median_ae"}
    options = {"interval": fe.Bootstrap(400, method="percentile")}
    actual = fe.compare(state_of(table, **keywords), **options).to_arrow()
    expected = fe.compare(table, **keywords, **options).to_arrow()
    assert_close(actual["value"], expected["value"])
    assert_close(actual["std_error"], expected["std_error"], 0.25)


def test_replicates_of_ece_keep_the_spread_within_a_bin():
    """With no positive and one bin, the probabilities' own spread is all that there is."""
    chance = np.random.default_rng(2).uniform(0, 0.5, 2000)
    table = pa.table({"yes": np.zeros(2000, bool), "chance": chance})
    state = state_of(table, **CHANCES, metrics="ece(1)")
    estimate = fe.evaluate(state, interval=fe.Bootstrap(2000))["ece"]
    assert "bootstrap" in estimate.method
    assert_close(estimate.std_error, chance.std() / np.sqrt(2000), 0.06)


@pytest.mark.parametrize("design", ["groups and weights", "counts", "weighted clusters"])
@pytest.mark.parametrize("case", ["errors", "ece", "slope"])
def test_replicates_vary_as_those_of_the_rows(case, design):
    (columns, metrics), table = CASES[case], rows(900)
    keywords = {**columns, **DESIGNS[design], "metrics": metrics}
    state, interval = state_of(table, **keywords), fe.Bootstrap(800)
    _, error, _, _ = numbers(fe.evaluate(state, interval=interval))
    _, expected, _, _ = numbers(fe.evaluate(table, **keywords, interval=interval))
    assert_close(error, expected, 0.15)
