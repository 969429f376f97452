import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import fastevals as fe
from fastevals.inference.verdicts import holm
from tests.checks import assert_close, nonempty
from tests.samples import R, reference

CV = reference("cv")
FOLDS = pd.concat(
    CV.assign(model=name, run=CV.repetition, mse=CV[f"mse_{name}"]) for name in "ba"
).reset_index(drop=True)


def long(by="fold", **models):
    return pd.concat(
        pd.DataFrame({"model": name, by: range(len(values)), "accuracy": np.asarray(values)})
        for name, values in models.items()
    )


def compared(table, **options):
    return fe.compare_runs(table, metrics="accuracy", **options)


def diagnostic(result, test):
    return next(row for row in result.diagnostics.to_arrow().to_pylist() if row["test"] == test)


@pytest.mark.parametrize("dropped", [[], ["n_train", "n_test"]])
@pytest.mark.parametrize(("part", "runs"), [("repetition_1", 1), ("all", 10)])
@pytest.mark.parametrize(("test", "key"), [(None, "nadeau_bengio_formula"), ("t", "plain_t")])
def test_t_tests_over_shuffled_folds_match_r(test, key, part, runs, dropped):
    table = FOLDS[FOLDS.run <= runs].drop(columns=dropped).sample(frac=1, random_state=0)
    result, r = fe.compare_runs(table, metrics="mse", baseline="b", test=test)["mse"], R["cv"][part]
    assert [result.p_value, result.lower, result.upper] == pytest.approx(
        [r[key]["p"], *r[key]["ci95"]], rel=1e-8
    )


@pytest.mark.parametrize("rows", [10, 25, 100])
def test_paired_tests_match_r(rows):
    data, r = reference("paired")[:rows], R["paired"][f"first_{rows}"]
    plain = compared(long(b=data.b, a=data.a))
    # As float32 hundredths, subtraction alone would break the ties.
    tied = compared(long(b=np.float32(data.tied_b / 100), a=np.float32(data.tied_a / 100)))
    for row, expected in [
        (diagnostic(plain, "t"), r["t"]),
        (diagnostic(plain, "shapiro_wilk"), r["shapiro_diff"]),
        (diagnostic(plain, "wilcoxon"), r["wilcoxon_exact"]),
        (diagnostic(tied, "wilcoxon"), r["wilcoxon_tied"]["drop_zeros_normal_corrected"]),
    ]:
        assert [row["statistic"], row["p_value"]] == pytest.approx(
            [expected["statistic"], expected["p"]], rel=1e-6
        )
    assert ("wilcoxon" in plain["accuracy"].note) == (r["shapiro_diff"]["p"] < 0.05)


def test_the_signed_rank_interval_ends_where_the_test_starts_to_reject():
    gaps = np.random.default_rng(0).normal(1, 1, 12)
    result = compared(long(a=np.zeros(12), b=gaps), test="wilcoxon")["accuracy"]
    for end, outward in [(result.lower, -1e-9), (result.upper, 1e-9)]:
        assert (
            stats.wilcoxon(gaps - end - outward)[1] < 0.05 < stats.wilcoxon(gaps - end + outward)[1]
        )


def test_friedman_matches_r_and_holm_adjusts_within_a_metric():
    result = compared(long(**reference("friedman")), test="t")
    assert diagnostic(result, "friedman")["p_value"] == pytest.approx(R["friedman"]["all"]["p"])
    assert "optimistic" in repr(result.diagnostics)
    table = result.to_pandas().sort_values("p_value")
    assert_close(table.p_adjusted, np.maximum.accumulate(table.p_value * [3, 2, 1]))


@pytest.mark.parametrize("family", ["fixed", "pairwise_wilcoxon"])
def test_holm_matches_r(family):
    r = R["holm"][family]
    assert_close(holm(np.array(r["raw"])), r["adjusted"], rtol=1e-9)


def test_independent_runs_match_scipy():
    generator = np.random.default_rng(1)
    a, b = generator.normal(0, 1, 9), generator.normal(2, 2, 14)
    result = compared(long("run", a=a, b=b))
    for test, trim in [("welch", 0), ("iqm_difference", 0.25)]:
        row, expected = diagnostic(result, test), stats.ttest_ind(b, a, equal_var=False, trim=trim)
        assert [row["p_value"], row["lower"], row["upper"]] == pytest.approx(
            [expected.pvalue, *expected.confidence_interval()]
        )
    chance = diagnostic(result, "probability_of_improvement")
    assert chance["lower"] < chance["value"] == (b[:, None] > a).mean() < chance["upper"]
    assert result["accuracy"].verdict == "better"
    assert "Seeds alone" in repr(result)


def test_runs_that_all_lose_keep_an_interval():
    result = compared(long("run", a=[1, 2, 3], b=[7, 8, 9]), direction="lower")
    chance = diagnostic(result, "probability_of_improvement")
    assert (chance["value"], chance["lower"], result["accuracy"].verdict) == (0, 0, "worse")
    assert 0.2 < chance["upper"] < 0.6


@pytest.mark.parametrize("test", ["corrected_t", "t", "wilcoxon", "welch"])
def test_identical_models_are_unclear(test):
    table = long(
        "run" if test == "welch" else "fold", a=[0.3, 0.5], b=[0.1 + 0.2, 0.5], c=[0.3, 0.5]
    )
    for result in nonempty(compared(table, test=test)):
        assert (result.value, result.p_value, result.verdict) == (0, 1, "unclear")


@pytest.mark.parametrize("test", ["corrected_t", "t", "wilcoxon"])
def test_an_unchanged_procedure_passes_a_margin(test):
    folds = np.linspace(0.80, 0.84, 10)
    found = compared(long(a=folds, b=folds), test=test, baseline="a")
    assert_close(found["accuracy"].lower, -0.04 * stats.beta.ppf(0.95, 1, 10))
    assert found.check("accuracy >= -0.02").verdict == "pass"
    assert found.check("accuracy >= -0.005").verdict == "inconclusive"


def test_results_that_never_vary_give_no_verdict():
    result = compared(long("run", a=[0.1] * 3, b=[0.7] * 3))["accuracy"]
    assert result.verdict == "unclear"
    assert "no variation" in result.note


def test_a_single_model_prints_its_distribution():
    result = fe.compare_runs({"model": ["a"] * 5, "x": [1, 2, 3, 7, 100]}, metrics="x")
    row = result.distribution.to_arrow().to_pylist()[0]
    assert [row[name] for name in ("count", "min", "median", "max", "iqm")] == [5, 1, 3, 100, 4]
    assert len(result) == 0
    assert "median" in repr(result)
    assert "nothing to compare" in result.format()


@pytest.mark.parametrize("uncertainty", ["interval", "se", "sd"])
def test_format_speaks_of_folds(uncertainty):
    legend = fe.compare_runs(FOLDS, metrics="mse").format(uncertainty)
    assert "fold" in legend
    assert "row" not in legend


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (FOLDS.drop(index=113), {}, "'a' has no result for run 2, fold 4"),
        (pd.concat([FOLDS, FOLDS[:1]]), {}, "'b' has 2 results for run 1, fold 1"),
        (FOLDS.assign(mse=FOLDS.mse.mask(FOLDS.index == 2)), {}, "nan .* 'b' in run 1, fold 3"),
        (FOLDS.assign(mse="low"), {}, "not numbers"),
        (FOLDS.assign(n_test=0), {}, "positive number"),
        (FOLDS.assign(fold=None), {}, "'fold' has missing"),
        (FOLDS.drop(columns="n_test"), {}, "only n_train"),
        (FOLDS[:0], {}, "no rows"),
        (FOLDS.iloc[[0, 100]], {}, "one result"),
        (FOLDS, {"metrics": "mse_a"}, "which way is better for 'mse_a'"),
        (FOLDS, {"metrics": ["mse", "mse_a"], "direction": "higher"}, "reverse 'mse'"),
        (FOLDS, {"direction": {"mae": "lower"}}, "direction names 'mae'"),
        (FOLDS, {"baseline": "c"}, "not in the table"),
        (FOLDS, {"test": "welch"}, "independent runs"),
        (FOLDS[["model", "mse"]], {"test": "t"}, "pairs the results"),
    ],
)
def test_bad_input_is_named(table, options, message):
    with pytest.raises(fe.InputError, match=message):
        fe.compare_runs(table, **{"metrics": "mse"} | options)


def test_plots_draw_the_results():
    result, gaps = fe.compare_runs(FOLDS, metrics="mse"), np.sort(CV.mse_a - CV.mse_b)
    assert_close(result.plot().lines[0].get_xdata(), CV.mse_b)
    assert_close(result.plot("folds").lines[0].get_xydata(), CV[["mse_b", "mse_a"]])
    assert_close(result.plot("qq").lines[1].get_ydata(), gaps)
    pyplot.close("all")
    with pytest.raises(fe.InputError, match="paired"):
        compared(long("run", a=[1, 2], b=[2, 4])).plot("folds")


LOSSES = np.random.default_rng(5).uniform(2, 3, 8)
WORSE_THEN_BETTER = np.append(LOSSES + np.linspace(0.9, 1.1, 8), LOSSES)


def two_models(column, values):
    return {"model": ["old"] * 8 + ["new"] * 8, "fold": [*range(8)] * 2, column: values}


@pytest.mark.parametrize("column", ["rmse", "log_loss", "max_error", "test_neg_log_loss"])
def test_a_negated_loss_is_better_when_higher(column):
    gain = fe.compare_runs(two_models(column, -WORSE_THEN_BETTER), metrics=column)[column]
    assert (round(gain.value, 9), gain.verdict) == (1, "better")


def test_a_metric_that_can_be_negative_keeps_its_direction():
    assert (
        fe.compare_runs(two_models("r2", -WORSE_THEN_BETTER), metrics="r2")["r2"].verdict
        == "better"
    )
    mixed = two_models("r2", WORSE_THEN_BETTER - 3)
    assert fe.compare_runs(mixed, metrics="r2")["r2"].verdict == "worse"


def test_a_loss_of_both_signs_needs_a_direction():
    table = two_models("mae", WORSE_THEN_BETTER * np.repeat([1, -1], 8))
    with pytest.raises(fe.InputError, match=r"negated.*direction"):
        fe.compare_runs(table, metrics="mae")
    assert fe.compare_runs(table, metrics="mae", direction="lower")["mae"].verdict == "better"


def test_a_gate_does_not_take_its_baseline_from_a_table_sorted_by_name():
    table = pd.DataFrame(two_models("mae", WORSE_THEN_BETTER))
    assert fe.compare_runs(table, metrics="mae").check("mae <= 0")
    with pytest.raises(fe.InputError, match="baseline"):
        fe.compare_runs(table.sort_values("model"), metrics="mae").check("mae <= 0")


def searched(depths, **more):
    """Each candidate scores about a tenth of its depth."""
    scores = np.array(depths) / 10 + np.random.default_rng(6).normal(0, 0.001, (4, len(depths)))
    columns = {f"split{fold}_test_score": row for fold, row in enumerate(scores)}
    return {"params": [{"depth": d} for d in depths], "n_train": 3, "n_test": 1} | columns | more


def gains(results):
    return {row.model: round(row.value, 2) for row in fe.compare_runs(results, metrics="score")}


def test_a_setting_that_was_drawn_again_is_numbered():
    expected = {"{'depth': 5}": 0.3, "{'depth': 2} #2": 0, "{'depth': 5} #2": 0.3}
    assert gains(searched([2, 5, 2, 5])) == expected


def test_a_candidate_that_failed_is_left_out():
    results = searched([1, 2, 6])
    results["split2_test_score"][0] = np.nan
    with pytest.warns(UserWarning, match="'depth': 1.*left out"):
        assert gains(results) == {"{'depth': 6}": 0.4}


def test_a_halving_search_is_compared_in_its_last_round():
    rounds = {"iter": [0, 0, 0, 1, 1], "n_resources": [20, 20, 20, 60, 60]}
    assert gains(searched([1, 4, 6, 4, 6], **rounds)) == {"{'depth': 6}": 0.2}


@pytest.mark.parametrize("sign", [1, -1])
def test_the_exact_wilcoxon_p_value_keeps_its_digits_in_both_tails(sign):
    table = long(a=np.full(70, 0.5), b=0.5 + sign * np.arange(1, 71) / 200)
    assert_close(compared(table, test="wilcoxon")["accuracy"].p_value * 2**69, 1)


def test_friedman_ranks_results_as_they_were_before_rounding():
    exact = np.random.default_rng(7).integers(1, 5, (3, 15)) / 10
    rounded = exact * (1 + np.array([[0], [3e-16], [-3e-16]]))
    found = diagnostic(compared(long(**dict(zip("abc", rounded, strict=True)))), "friedman")
    assert_close(found["p_value"], stats.friedmanchisquare(*exact).pvalue)


@pytest.mark.parametrize(("metric", "ideal"), [("calibration_slope", 1), ("bias", 0)])
def test_a_run_improves_on_another_by_being_nearer_the_ideal(metric, ideal):
    old, new = np.random.default_rng(8).normal(0, [[0.5], [0.2]], (2, 9))
    runs = {"model": ["old"] * 9 + ["new"] * 9, metric: ideal + np.append(old, new)}
    found = diagnostic(fe.compare_runs(runs, metrics=metric), "probability_of_improvement")
    assert_close(found["value"], np.less.outer(abs(new), abs(old)).mean())
