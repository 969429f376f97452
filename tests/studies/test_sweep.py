import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

import fastevals as fe
from fastevals.design.sampler import Sampler
from fastevals.evidence.dataset import Dataset
from fastevals.kernels.resampling.draws import weights_of
from tests import naive
from tests.checks import assert_close, nonempty
from tests.samples import R, assert_alike, columns, numbers, reference, rows_of

WEIGHT = np.random.default_rng(0).exponential(40, 120)


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_curves_equal_scikit_learn_in_each_group(weight):
    (y, score), group = columns("scores").values(), np.arange(120) % 2
    table = fe.sweep(
        y_true=y, y_score={"a": score, "b": -score}, sample_weight=weight, by=group
    ).to_pandas()
    assert table["tp"].dtype == (np.int64 if weight is None else float)
    for (model, g), own in nonempty(table.groupby(["model", "by"])):
        rows = group == g
        given = y[rows], score[rows] * (1 if model == "a" else -1)
        w = np.ones(60) if weight is None else weight[rows]
        expected = sk.roc_curve(*given, sample_weight=w, drop_intermediate=False)
        assert_close(own[["fpr", "tpr", "threshold"]].T, expected)
        assert_close(
            own["precision"][1:], sk.precision_recall_curve(*given, sample_weight=w)[0][-2::-1]
        )
        tp, fp = naive.curve(*given, w)
        assert_close(own[["tp", "fp", "fn", "tn"]].T, [tp, fp, tp[-1] - tp, fp[-1] - fp], atol=1e-9)


@pytest.mark.parametrize("score", ["score_a", "score_b"])
def test_curve_partial_area_and_youden_equal_r(score):
    rows, expected = (
        fe.Predictions(reference("binary"), y_true="y", y_score=score),
        R["binary"][score],
    )
    sweep = fe.sweep(rows)
    assert_close(numbers(sweep, ["fpr", "tpr"]).T, list(expected["curve"].values()), atol=1e-12)
    best, (youden,) = sweep.best("youden"), expected["youden"]
    assert (best.threshold, best.value) == pytest.approx(
        (youden["threshold_observed_ge"], youden["j"])
    )
    for most in (0.1, 0.2):
        areas = fe.evaluate(
            rows,
            metrics=[fe.metrics.partial_auc(most, standardized) for standardized in (False, True)],
        )
        assert [row.value for row in areas] == pytest.approx(
            list(expected[f"pauc_fpr_0_to_{most}"].values()), rel=1e-9
        )


GOALS = {
    "f1": lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn),
    "mcc": lambda tp, fp, fn, tn: (
        (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    ),
    "cost(fp=1, fn=4)": lambda tp, fp, fn, tn: -(fp + 4 * fn),
    "profit({(1, 1): 5, (0, 1): -2, (7, 7): 1})": lambda tp, fp, fn, tn: 5 * tp - 2 * fp,
    fe.metrics.from_counts(
        "gap", lambda tp, fp, fn, tn: abs(fp - fn), direction="lower"
    ): lambda tp, fp, fn, tn: -abs(fp - fn),
}


@pytest.mark.parametrize("goal", GOALS, ids=str)
@given(
    rows=st.lists(
        st.tuples(st.integers(0, 1), st.integers(0, 9), st.integers(1, 3)), min_size=1, max_size=25
    ),
    least=st.sampled_from([None, 0.5, 0.8]),
)
def test_best_equals_a_brute_force_search(goal, rows, least):
    y, score, count = np.array(rows).T
    merits, counts = {}, {}
    for threshold in [np.inf, *np.unique(score)[::-1]]:
        tn, fp, fn, tp = np.bincount(2 * y + (score >= threshold), count, 4)
        with np.errstate(all="ignore"):
            if np.isfinite(merit := GOALS[goal](tp, fp, fn, tn)) and (
                not least or tp / (tp + fp) >= least
            ):
                merits[threshold], counts[threshold] = round(merit, 10), (tp, fp)
    sweep, rule = fe.sweep(y_true=y, y_score=score, count=count), least and f"precision >= {least}"
    if not merits:
        with pytest.raises(fe.InputError, match="threshold"):
            sweep.best(goal, subject_to=rule)
        return
    best = sweep.best(goal, subject_to=rule)
    tied = {t: counts[t] for t, merit in merits.items() if merit == max(merits.values())}
    unbeaten = {
        t: tp / (tp + fp) if least else 0
        for t, (tp, fp) in tied.items()
        if not any(tied[u][0] >= tp and tied[u][1] <= fp for u in tied if u != t)
    }
    assert best.threshold == max(unbeaten, key=unbeaten.get)
    assert best.value == pytest.approx(next(iter(sweep.at(best.threshold, goal))).value)


def test_of_equals_it_takes_the_one_that_loses_nothing():
    y = np.array([1, 1, 0, 1, 1, 0, 0, 0])  # a precision of 2/3 at three rows, and at six
    sweep = fe.sweep(y_true=y, y_score=[9, 9, 9, 5, 5, 5, 1, 1])
    assert sweep.best("precision", subject_to="recall >= 0.2").threshold == 5
    assert sweep.best("precision", subject_to="fpr <= 0.6").threshold == 9
    untied = fe.sweep(y_true=y, y_score=-np.arange(8))
    assert untied.best("precision").threshold == untied.best("specificity").threshold == -1
    assert untied.best("precision", subject_to="recall <= 0.9").threshold == -1


@pytest.mark.parametrize("rule", [None, "precision >= 0.55"])
@pytest.mark.parametrize(("goal", "sign"), [("f1", 1), ("cost(fp=1, fn=2)", -1)])
def test_the_correction_is_made_by_default_and_never_flatters(goal, sign, rule):
    sweep = fe.sweep(**columns("scores"), cluster=np.arange(120) // 10)
    default = sweep.best(goal, rule)
    assert sign * default.corrected_value < sign * default.value
    assert default.threshold_lower <= default.threshold <= default.threshold_upper
    for seed in range(10):
        best = sweep.best(goal, rule, interval=fe.Bootstrap(4, seed=seed))
        assert sign * best.corrected_value <= sign * best.value
    assert "corrected_value" not in sweep.best(goal, rule, interval=None).to_arrow().column_names


@pytest.mark.slow
def test_the_corrected_value_is_what_new_rows_give():
    rng, y, errors = np.random.default_rng(0), np.arange(100) % 2, []
    for _ in range(300):
        best = fe.sweep(y_true=y, y_score=y + rng.normal(size=100)).best("accuracy")
        truth = (stats.norm.cdf(best.threshold) + stats.norm.sf(best.threshold - 1)) / 2
        errors.append([best.value - truth, best.corrected_value - truth])
    plain, corrected = np.mean(errors, axis=0)
    assert plain > 0.03
    assert abs(corrected) < plain / 2


@pytest.mark.parametrize("prevalence", [0.02, 0.5, 0.9])
def test_guessing_lands_on_the_diagonal(prevalence):
    rng = np.random.default_rng(0)
    sweep = fe.sweep(y_true=rng.random(200_000) < prevalence, y_score=rng.random(200_000))
    assert np.abs(np.diff(numbers(sweep, ["fpr", "tpr"]))).max() < 0.03


def test_at_equals_evaluate_and_groups_equal_themselves_alone():
    given = columns("scores") | {"cluster": np.arange(120) // 3, "sample_weight": WEIGHT}
    group, names = np.arange(120) % 2, ["f1", "mcc"]
    sweep = fe.sweep(**given, by=group)
    assert_alike(sweep.at(0.4, names), fe.evaluate(**given, by=group, threshold=0.4, metrics=names))
    best, alone = sweep.best("f1", group=1), fe.sweep(**rows_of(given, group == 1)).best("f1")
    assert (best.by, best.threshold, best.value) == (1, alone.threshold, pytest.approx(alone.value))


def test_thresholds_stay_exact_for_huge_integers_and_infinity():
    assert fe.sweep(y_true=[0, 1], y_score=[2**60, 2**60 + 1]).best("f1").threshold == 2**60 + 1
    sweep = fe.sweep(y_true=[0, 1], y_score=[np.inf, 0])
    assert np.isnan(sweep.to_arrow()["threshold"][0].as_py())
    assert sweep.best("fpr").value == 1


def assert_holds_stretched(band, name, percentiles):
    """Widened for 60 clusters of WEIGHT, they are the band wherever Wilson's is no wider."""
    h = WEIGHT.reshape(60, 2).sum(axis=1) / WEIGHT.sum()
    inflation = (59 / 60) / (1 - np.sum(h**3) / np.sum(h**2))
    stretch = inflation * stats.t.ppf(0.975, 1 / np.sum(h**2) - 1) / stats.norm.ppf(0.975)
    value, *ends = numbers(band, [name, "lower", "upper"]).T
    beyond = (ends - np.clip(value + (percentiles - value) * stretch, 0, 1)) * [[-1], [1]]
    assert beyond.min() > -1e-7
    assert np.sum((beyond < 1e-7) & (percentiles % 1 > 0)) >= 3


@pytest.mark.parametrize("scheme", ["poisson", "multinomial"])
def test_bands_and_optimism_equal_a_naive_bootstrap_of_the_same_draws(scheme):
    given = columns("scores") | {"cluster": np.arange(120) // 2, "sample_weight": WEIGHT}
    (y, score), design = columns("scores").values(), Dataset(None, given).grouped().design
    drawn = (
        weights_of(Sampler(design, 79, 0, scheme == "poisson").draws(0, 80), design.units.of_row).T[
            :79
        ]
        * WEIGHT
    )
    sweep = fe.sweep(**given, interval=fe.Bootstrap(79, scheme=scheme))
    curves = [np.round(naive.curve(y, score, w), 8) for w in drawn]
    grid = np.linspace(0, 1, 11)
    roc = np.sort([np.interp(grid, fp / fp[-1], tp / tp[-1]) for tp, fp in curves], axis=0)
    assert_holds_stretched(sweep.bands("roc", 11), "tpr", roc[[1, 77]])
    hits = [grid[1:] * tp[-1] for tp, _ in curves]
    pr = np.sort(
        [
            h / (h + np.interp(-h, -tp[::-1], fp[::-1]))
            for h, (tp, fp) in zip(hits, curves, strict=True)
        ],
        axis=0,
    )
    assert_holds_stretched(sweep.bands("pr", 11), "precision", pr[[1, 77]])

    thresholds = np.unique(score)[::-1]

    def f1(w):
        return np.array([naive.METRICS["f1"](y, score >= t, w)[1] for t in thresholds])

    original, resampled = f1(WEIGHT), np.array([f1(w) for w in drawn])
    chosen, best = resampled.round(12).argmax(axis=1), sweep.best("f1")
    gained_there = resampled.max(axis=1) - resampled[:, original.argmax()]
    lost_here = original.max() - original[chosen]
    assert best.corrected_value == pytest.approx(original.max() - np.mean(gained_there + lost_here))
    widened = Sampler(design, 79, 0, scheme == "poisson").widened(original.argmax(), chosen)
    ends = np.sort(widened.ravel())[[77, 1]].round().astype(int)
    assert [best.threshold_lower, best.threshold_upper] == thresholds[ends].tolist()


def test_bands_on_long_curves_match_the_binomial_error_and_widen_with_clusters():
    rng = np.random.default_rng(0)
    y, score = rng.random(40_000) < 0.5, rng.random(40_000)

    def width(**more):
        found = fe.sweep(**{"y_true": y, "y_score": score} | more).bands(
            points=3, interval=fe.Bootstrap(1000)
        )
        return np.diff(numbers(found, ["lower", "upper"]))[1, 0]

    assert width() == pytest.approx(2 * 1.96 * np.sqrt(2 * 0.25 / 20_000), rel=0.1)
    copies = {
        "y_true": y[:2500].repeat(16),
        "y_score": score[:2500].repeat(16),
        "cluster": np.arange(40_000) // 16,
    }
    assert width(**copies) == pytest.approx(4 * width(), rel=0.15)


@pytest.mark.parametrize("points", [10, 200])
def test_a_thinned_curve_keeps_its_shape(points):
    rng = np.random.default_rng(0)
    y = rng.random(50_000) < 0.01
    score = rng.normal(size=50_000) + 2 * y
    sweep = fe.sweep(y_true=y, y_score=np.where(abs(score - 1) < 0.5, 1, score))
    whole, thin = (numbers(own, ["fpr", "tpr"]) for own in (sweep, sweep.thinned(points)))
    assert len(thin) <= points
    assert thin[[0, -1]].tolist() == [[0, 0], [1, 1]]
    assert np.abs(whole[::20, None] - thin).max(axis=2).min(axis=1).max() < 7 / points
    assert "A selection of" in str(sweep)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("recall", "precision > 1", "a"), "the nearest is 1"),
        (("recall", ["recall >= 1", "fpr <= 0"], "a"), "all the constraints"),
        (("recall", "precision is high", "a"), "Cannot read the rule"),
        (("roc_auc", None, "a"), "class metric"),
        ((fe.metrics.from_counts("m", lambda tp, fp, fn, tn: tp), None, "a"), "direction"),
        (("f1",), "Choose one with model="),
    ],
)
def test_bad_requests_for_the_best_threshold(arguments, message):
    y, score = columns("scores").values()
    with pytest.raises(fe.InputError, match=message):
        fe.sweep(y_true=y, y_score={"a": score, "b": score}).best(*arguments)
