from functools import partial

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import fastevals as fe
from benchmarks.populations import draw
from fastevals.inference.verdicts import holm
from tests import naive
from tests.checks import assert_close, nonempty
from tests.samples import (
    AT_A_CUT,
    KINDS,
    SMOOTH,
    R,
    assert_alike,
    columns,
    numbers,
    reference,
    rows_of,
)

close = partial(pytest.approx, rel=1e-9, abs=1e-12)
TESTED = ["value", "std_error", "lower", "upper", "p_value"]


def two_models(kind, rows=120):
    (_, y), (keyword, a) = columns(kind, rows).items()
    return {"y_true": y, keyword: {"a": a, "b": columns(kind, rows, noise_seed=1)[keyword]}}


@pytest.mark.parametrize("count", [None, "freq"])
def test_delong_matches_r(count):
    expected = (R["binary"]["frequency_weighted"] if count else R["binary"])["delong_a_minus_b"]
    found = fe.compare(
        reference("binary"), y_true="y", y_score=["score_b", "score_a"], count=count
    )["roc_auc"]
    assert [found.value / found.std_error, found.p_value, found.lower, found.upper] == close(
        [expected["z"], expected["p"], *expected["diff_ci95"]]
    )
    assert (found.model, found.baseline, found.method) == ("score_a", "score_b", "paired delong")


def test_mcnemar_matches_r():
    expected = R["binary"]["mcnemar"]
    found = fe.compare(reference("binary"), y_true="y", y_pred=["pred_b", "pred_a"])["accuracy"]
    assert found.value == close((expected["only_a_correct"] - expected["only_b_correct"]) / 300)
    assert found.p_value == close(expected["exact_p"] - stats.binom.pmf(23, 74, 0.5))
    assert (found.verdict, found.lower > 0) == ("better", True)


def test_the_paired_t_and_holm_match_r():
    expected = R["regression"]["paired_t_squared_error_a_minus_b"]
    found = fe.compare(
        reference("regression"), y_true="y", y_pred=["pred_a", "pred_b"], baseline="pred_b"
    )["mse"]
    assert [found.value, found.p_value, found.lower, found.upper] == close(
        [expected["mean_diff"], expected["p"], *expected["ci95"]]
    )
    for case in R["holm"].values():
        assert holm(np.array([*case["raw"], np.nan]))[:-1] == close(case["adjusted"])


@pytest.mark.parametrize("kind", KINDS)
def test_errors_match_differences_of_numerical_influence_values(kind):
    given, rng = two_models(kind, 60), np.random.default_rng(1)
    weight, cluster, (y, models) = rng.uniform(0.2, 3, 60), rng.integers(0, 12, 60), given.values()
    names = [name for name in SMOOTH[kind] if name not in ("sse", *AT_A_CUT)]
    found = fe.compare(
        **given, direction="higher", sample_weight=weight, cluster=cluster, metrics=names
    )
    for name in names:
        a, b = (naive.influence(naive.METRICS[name], y, own, weight) for own in models.values())
        errors = [row.std_error for row in found if row.metric == name]
        assert errors == pytest.approx(naive.clustered_error(b - a, cluster), rel=1e-6), name


@pytest.mark.parametrize("method", ["percentile", "basic", "bca", "studentized"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_bootstrap_agrees_with_closed_forms_and_with_its_own_interval(kind, method):
    given = two_models(kind, 3000)
    closed, resampled = (
        fe.compare(**given),
        fe.compare(**given, interval=fe.Bootstrap(3999, method=method)),
    )
    assert_alike(resampled, closed, ["std_error"], rtol=0.06)
    assert_close(numbers(resampled, ["p_value"]), numbers(closed, ["p_value"]), atol=0.08)
    row = min(resampled, key=lambda row: abs(row.p_value - 0.3))
    edge = fe.compare(
        **given, interval=fe.Bootstrap(3999, method=method), level=1 - row.p_value
    ).get(row.metric, label=row.label)
    assert min(abs(edge.lower), abs(edge.upper)) < 0.1 * row.std_error


@pytest.mark.parametrize("interval", ["analytic", "wald", fe.Bootstrap(100)])
@pytest.mark.parametrize("kind", KINDS)
def test_identical_models_are_unclear(kind, interval):
    (_, y), (keyword, own) = columns(kind).items()
    names = [name for name in KINDS[kind] if name != "max_error"]
    for row in nonempty(
        fe.compare(
            y_true=y,
            **{keyword: {"a": own, "b": own.copy()}},
            metrics=names,
            interval=interval,
            direction="higher",
        )
    ):
        assert (row.value, row.p_value, row.p_adjusted, row.verdict) == (0, 1, 1, "unclear"), (
            row.metric
        )
        assert row.lower <= 0 <= row.upper


def test_groups_equal_themselves_alone_and_share_one_adjustment():
    given, group = two_models("numbers"), np.arange(120) % 3
    found = fe.compare(**given, by=group, metrics="mae")
    alone = fe.compare(
        y_true=given["y_true"][group == 2],
        y_pred=rows_of(given["y_pred"], group == 2),
        metrics="mae",
    )
    assert numbers(found, TESTED)[2] == close(numbers(alone, TESTED)[0])
    adjusted, raw = numbers(found, ["p_adjusted", "p_value"]).T
    assert adjusted == close(holm(raw))


def test_verdicts_follow_each_metrics_direction():
    y = np.random.default_rng(0).normal(size=500)
    noise = np.random.default_rng(1).normal(size=(2, 500))
    models = {
        "poor": y + 1 + noise[0],
        "good": y + 0.3 + noise[1] / 2,
        "under": y - 1 - noise[0][::-1],
    }
    found = fe.compare(y_true=y, y_pred=models, metrics=["mse", "r2", "bias"], all_pairs=True)
    assert [(row.model, row.baseline) for row in found][::3] == [
        ("good", "poor"),
        ("under", "poor"),
        ("under", "good"),
    ]
    expected = ["better"] * 3 + ["unclear"] * 3 + ["worse"] * 3
    assert [row.verdict for row in found] == expected
    assert "better" in str(found)


def test_a_constant_difference_on_few_rows_is_no_proof():
    for rows, verdict in [(3, "unclear"), (30, "worse")]:
        y = np.arange(rows, dtype=float)
        assert fe.compare(y_true=y, y_pred={"a": y, "b": y + 1})["mae"].verdict == verdict


def test_agreement():
    given = two_models("scores")
    (y, models), found = given.values(), fe.compare(**given).agreement
    a, b = models.values()
    for name, (one, other) in {"predictions": (a, b), "errors": (a - y, b - y)}.items():
        assert found[f"pearson_{name}"].value == close(stats.pearsonr(one, other).statistic)
        assert found[f"spearman_{name}"].value == close(stats.spearmanr(one, other).statistic)
    for name, among in {
        "misclassifications": y >= 0,
        "false_positives": y == 0,
        "false_negatives": y == 1,
    }.items():
        one, other = (((score >= 0.5) != y) & among for score in (a, b))
        assert found[f"overlap_{name}"].value == close((one & other).sum() / (one | other).sum())
    assert np.array_equal(
        found.plot(ax=Figure().subplots()).collections[0].get_offsets(), np.c_[a, b]
    )
    assert [row.metric for row in fe.compare(**two_models("classes")).agreement] == [
        "overlap_misclassifications"
    ]


@pytest.mark.parametrize("setting", ["balanced", "clustered"])
def test_the_size_for_a_power_has_that_power(setting):
    def sample(trials, rows):
        found = draw("numbers", setting, trials, rows, np.random.default_rng(rows), models=2)
        found["y_pred"]["m1"] = (
            found["y_true"] + (found["y_pred"]["m1"] - found["y_true"]) * 1.1**0.5
        )
        return found | {"metrics": "mse"}

    (needed,) = (
        fe.sample_size(**sample(1, 200_000), baseline="m0", margin=0.1, relative=True)
        .to_arrow()
        .to_pylist()
    )
    rows = -(-needed["rows"] // 20) * 20
    p_values = numbers(fe.compare(**sample(600, rows), by=np.arange(600).repeat(rows)), ["p_value"])
    assert (p_values < 0.05).mean() == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y_pred": [0, 1]}, "two or more models"),
        ({"y_pred": {"a": [0, 1], "b": [1, 1]}, "baseline": "c"}, "not one of the models"),
        ({"y_pred": {"a": [0, 1]}, "y_score": {"b": [0.1, 1]}}, "same metrics"),
        (
            {"y_pred": {"a": [0, 1], "b": [1, 1]}, "metrics": fe.metrics.mean_of("m", np.subtract)},
            "direction",
        ),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(fe.InputError, match=message):
        fe.compare(y_true=[0, 1], **options)


def test_all_pairs_of_thousands_of_models_is_refused():
    models = {f"m{number}": [0, 1] for number in range(2000)}
    with pytest.raises(fe.InputError, match="2,000 models is past the limit of 500"):
        fe.compare(y_true=[0, 1], y_pred=models, all_pairs=True)
