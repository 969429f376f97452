import gc
import weakref

import numpy as np
import pytest
from sklearn.metrics import mean_squared_error, roc_auc_score

import fastevals as fe
from tests.samples import assert_alike, columns

RNG = np.random.default_rng(0)
DESIGNS = [
    {},
    {"sample_weight": RNG.exponential(size=120), "by": RNG.integers(0, 2, 120)},
    {"count": RNG.integers(1, 4, 120), "cluster": RNG.integers(0, 20, 120)},
]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("interval", ["analytic", fe.Bootstrap(200, method="studentized")])
def test_a_mean_of_losses_equals_the_built_in(design, interval):
    own = fe.metrics.mean_of("own", lambda y, p: (y - p) ** 2, bounds=(0, None))
    given = columns("numbers") | design | {"interval": interval}
    assert_alike(fe.evaluate(**given, metrics=own), fe.evaluate(**given, metrics="mse"))


@pytest.mark.parametrize("design", DESIGNS)
def test_a_formula_with_abs_equals_the_built_in(design):
    own = fe.metrics.from_counts(
        "own", lambda tp, fp, fn, tn: abs(tp / (tp + fn) - fp / (fp + tn)), bounds=(-1, 1)
    )
    given = columns("classes") | design
    assert_alike(
        fe.evaluate(**given, metrics=own), fe.evaluate(**given, metrics="youden"), rtol=1e-7
    )


def test_a_formula_of_totals_sees_row_counts_whatever_the_weights():
    hits = fe.metrics.from_counts("hits", lambda tp, fp, fn, tn: tp)
    found = fe.evaluate(
        y_true=[1] * 30 + [0] * 70, y_pred=[1] * 100, sample_weight=[0.01] * 100, metrics=hits
    )[hits]
    assert (found.value, found.std_error) == pytest.approx((30, np.sqrt(100 * 0.3 * 0.7)))


@pytest.mark.parametrize("design", DESIGNS)
def test_a_function_gets_the_same_resamples_as_the_built_in(design):
    own = fe.metrics.from_function("own", mean_squared_error)
    given = columns("numbers") | design | {"interval": fe.Bootstrap(40, method="percentile")}
    assert_alike(fe.evaluate(**given, metrics=own), fe.evaluate(**given, metrics="mse"))


def test_functions_see_labels_and_scores_and_are_bootstrapped_by_default():
    elms = fe.metrics.mean_of("elms", lambda y, p: p == "elm")
    assert (
        fe.evaluate(y_true=["ash", "elm"] * 2, y_pred=["elm"] * 3 + ["ash"], metrics=elms)[
            elms
        ].value
        == 0.75
    )
    auc = fe.metrics.from_function(
        "auc", lambda y, s: np.mean(np.sign(s[y == 1, None] - s[y == 0]) + 1) / 2
    )
    report = fe.evaluate(**columns("scores"), metrics=[auc, "roc_auc"])
    assert report[auc].value == pytest.approx(roc_auc_score(*columns("scores").values()))
    assert report[auc].std_error == pytest.approx(report["roc_auc"].std_error, rel=0.06)
    assert "bootstrap" in report[auc].method


def test_a_function_cannot_change_the_input():
    given = columns("numbers")
    vandal = fe.metrics.mean_of("vandal", lambda y, p: np.subtract(y, p, out=y))
    fe.evaluate(**given, metrics=vandal)
    assert np.array_equal(given["y_true"], columns("numbers")["y_true"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fe.metrics.mean_of("m", lambda y, p: 1.0), "one number per row"),
        (lambda: fe.metrics.from_function("m", lambda y, p, sample_weight: y - p), "one number"),
        (lambda: fe.metrics.from_function("m", lambda y, p: 1.0), "sample_weight"),
        (lambda: fe.metrics.from_counts("m", lambda tp, fp, fn, tn: tp.sum()), "same shape"),
        (lambda: fe.metrics.mean_of("m", np.subtract, direction="up"), "direction"),
        (lambda: fe.metrics.mean_of("m", np.subtract, bounds=(1, 0)), "bounds"),
        (lambda: [fe.metrics.mean_of("f1", np.subtract), "f1"], "Two metrics"),
        (lambda: np.mean, "from_function"),
    ],
)
def test_mistakes_in_a_metric_are_named(make, message):
    with pytest.raises(fe.InputError, match=message):
        fe.evaluate(**columns("classes"), sample_weight=np.ones(120), metrics=make())


def test_a_group_that_a_function_refuses_spoils_no_other():
    strict = fe.metrics.from_function("strict", lambda y, s: 1 / len(s[y == 0]))
    given = {"y_true": [0, 1, 1], "y_score": [0.1, 0.2, 0.3], "metrics": strict, "interval": None}
    assert [str(row.value) for row in fe.evaluate(**given, by=[0, 0, 1])] == ["1.0", "nan"]
    with pytest.raises(ZeroDivisionError):
        fe.evaluate(**given | {"y_true": [1, 1, 1]})


def test_a_threshold_gives_functions_classes_and_bounds_are_checked():
    wrong = fe.metrics.mean_of("wrong", lambda y, p: 3 * (y != p), takes="classes", bounds=(0, 1))
    assert (
        fe.evaluate(y_true=[0, 1, 1], y_score=[0.1, 0.2, 0.7], threshold=0.5, metrics=wrong)[
            wrong
        ].value
        == 1
    )
    with pytest.raises(fe.InputError, match="outside its bounds"):
        fe.evaluate(y_true=[0, 1], y_pred=[1, 0], metrics=wrong)


@pytest.mark.parametrize("by", [None, "group"])
@pytest.mark.parametrize("make", [fe.metrics.mean_of, fe.metrics.from_function])
def test_predictions_keep_nothing_of_a_users_metric(make, by):
    data = {"y": np.arange(40.0), "p": np.arange(40.0) ** 0.9, "group": np.arange(40) % 2}
    predictions = fe.Predictions(data, y_true="y", y_pred="p")

    def function(y, p):
        return abs(y - p) if make is fe.metrics.mean_of else abs(y - p).mean()

    report = fe.evaluate(predictions, metrics=make("gap", function), by=by, interval=None)
    assert next(iter(report)).value > 0
    survivor = weakref.ref(function)
    del function, report
    gc.collect()
    assert survivor() is None


def test_a_loss_may_close_over_its_own_array():
    amount, group = np.arange(1.0, 9), np.arange(8) % 2
    loss = fe.metrics.mean_of("loss", lambda y, p: amount * abs(y - p), direction="lower")
    rows = {"y": np.zeros(8), "p": np.full(8, 0.5), "group": group, "day": np.arange(8) // 2}
    keywords = {"y_true": "y", "y_pred": "p", "task": "regression", "metrics": loss, "by": "group"}
    total = fe.Accumulator(**keywords, cluster="day")
    total.update(rows)
    assert [row.value for row in fe.evaluate(rows, **keywords)] == [2, 2.5]
    assert [row.value for row in fe.evaluate(total)] == [2, 2.5]
    assert [row.value for row in fe.drift(rows, **keywords, every=4)] == [1, 3, 1.5, 3.5]


def test_a_function_that_closes_over_an_array_gets_a_note():
    amount, rows = np.arange(1.0, 41), {"y_true": np.zeros(40), "y_pred": np.linspace(0.1, 3, 40)}
    functions = {"closed": lambda y, p: (amount * p).mean(), "plain": lambda y, p: p.mean()}
    metrics = [fe.metrics.from_function(*named) for named in functions.items()]
    report = fe.evaluate(**rows, metrics=metrics, task="regression", interval=fe.Bootstrap(20))
    assert "rows' order" in report["closed"].note
    assert "rows' order" not in report["plain"].note
