from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import model_selection as selection
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeClassifier

import fastevals as fe
from tests.checks import assert_close

X, Y = make_classification(90, 5, flip_y=0.2, random_state=0)
NUMBERS, WORDS = X[:, 0] + Y, np.array(["no", "yes"])[Y]
GROUPS = np.arange(90) // 6


@pytest.mark.parametrize(
    "cv",
    [
        selection.ShuffleSplit(1, test_size=0.3, random_state=0),
        selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
        selection.GroupKFold(3),
        selection.TimeSeriesSplit(3),
        fe.BootstrapSplit(4),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_folds_match_scikit_learn(cv):
    groups = GROUPS if isinstance(cv, selection.GroupKFold) else None
    models, metrics = [GaussianNB(), RidgeClassifier()], ["roc_auc", "f1"]
    folds = fe.cross_validate(models, X, Y, cv=cv, groups=groups, metrics=metrics).to_pandas()
    for metric in metrics:
        expected = [
            selection.cross_val_score(model, X, Y, cv=cv, groups=groups, scoring=metric)
            for model in models
        ]
        assert_close(folds[metric], np.concatenate(expected))


def test_several_classes_give_a_column_each():
    y, cv = np.array(["a", "b", "c"])[Y + (X[:, 1] > 0)], selection.StratifiedKFold(3)
    result = fe.cross_validate({"nb": GaussianNB(), "lr": LogisticRegression()}, X, y, cv=cv)
    expected = selection.cross_val_score(GaussianNB(), X, y, cv=cv, scoring="neg_log_loss")
    assert_close(result.folds.to_pandas().log_loss[:3], -expected)
    assert fe.compare_runs(result.folds, metrics="recall[b]")["recall[b]"].n == 3


def test_either_class_can_be_positive():
    no, yes = (
        fe.cross_validate([RidgeClassifier(), GaussianNB()], X, WORDS, cv=3, positive=positive)
        for positive in ("no", "yes")
    )
    assert_close(no.to_pandas().roc_auc, yes.to_pandas().roc_auc)


def test_leave_one_out_is_pooled():
    x, y, cv = X[:30], Y[:30], selection.LeaveOneOut()
    result = fe.cross_validate(GaussianNB(), x, y, cv=cv, metrics="roc_auc")
    scores = selection.cross_val_predict(GaussianNB(), x, y, cv=cv, method="predict_proba")
    (fold,) = result.folds.to_arrow().to_pylist()
    assert (fold["n_train"], fold["n_test"]) == (29, 30)
    assert fold["roc_auc"] == pytest.approx(roc_auc_score(y, scores[:, 1]))


def test_an_estimator_needs_only_fit_and_predict():
    class Mean:
        def fit(self, X, y):
            self.mean = y.mean()

        def predict(self, X):
            return np.full(len(X), self.mean)

    result = fe.cross_validate(Mean(), X, NUMBERS, cv=[(range(60), range(60, 90))])
    expected = np.abs(NUMBERS[60:] - NUMBERS[:60].mean()).mean()
    assert result.report["mae"].value == pytest.approx(expected)


def test_models_share_the_folds_of_an_unseeded_splitter():
    cv = selection.KFold(4, shuffle=True)
    result = fe.cross_validate({"a": Ridge(), "b": Ridge()}, X, NUMBERS, cv=cv)
    assert fe.compare_runs(result, metrics="mse")["mse"].value == 0


def test_refitting_the_same_models_adds_no_certainty():
    once, thrice = (
        fe.cross_validate([Ridge(9), LinearRegression()], X, NUMBERS, cv=4, runs=runs)
        for runs in (1, 3)
    )
    a, b = (fe.compare_runs(cv.folds, metrics="mse")["mse"] for cv in (once, thrice))
    assert (b.n, b.p_value) == (4, pytest.approx(a.p_value))
    a, b = (cv.report.get("mse", model="Ridge") for cv in (once, thrice))
    assert b.std_error == pytest.approx(a.std_error, rel=0.01)
    assert "270 held-out predictions for 90 rows" in repr(thrice)


def test_runs_reseed_nested_estimators_the_same_way_in_parallel():
    models = {"tree": make_pipeline(ExtraTreeClassifier(random_state=1)), "nb": GaussianNB()}
    options = {"cv": selection.ShuffleSplit(1, test_size=40, random_state=0), "runs": 5}
    serial, parallel = (
        fe.cross_validate(models, X, Y, metrics="accuracy", n_jobs=n, **options) for n in (1, 2)
    )
    assert serial.to_arrow() == parallel.to_arrow()
    assert serial.to_pandas().accuracy[:5].nunique() > 1
    assert fe.compare_runs(serial.folds, metrics="accuracy")["accuracy"].method == "Welch's t"


@pytest.mark.parametrize("cv", [3, fe.BootstrapSplit(3)])
def test_groups_are_held_out_whole(cv):
    result = fe.cross_validate(GaussianNB(), X, Y, cv=cv, groups=GROUPS, metrics="accuracy")
    assert set(result.held_out.to_pandas().groupby(["fold", "group"]).size()) == {6}


def test_the_632_estimate():
    cv = fe.BootstrapSplit(5)
    result = fe.cross_validate(GaussianNB(), X, Y, cv=cv, metrics="accuracy").point632
    out_of_bag = selection.cross_val_score(GaussianNB(), X, Y, cv=cv).mean()
    expected = 0.368 * GaussianNB().fit(X, Y).score(X, Y) + 0.632 * out_of_bag
    assert result.to_pandas().value[0] == pytest.approx(expected)


def test_a_resample_always_leaves_a_row_out():
    assert {len(test) for _, test in fe.BootstrapSplit(20).split([0, 1])} == {1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": GaussianNB}, "not an estimator"),
        ({"estimators": [Ridge(), Ridge()]}, "its own name"),
        ({"estimators": [Ridge(), GaussianNB()]}, "mixes"),
        ({"estimators": RidgeClassifier(), "y": WORDS, "metrics": "roc_auc"}, "gives none"),
        ({"y": Y[:5]}, "y has 5 rows but X has 90"),
        ({"y": [None, *Y[1:]]}, "missing values"),
        ({"y": NUMBERS}, "not classes"),
        ({"metrics": "mse"}, "no metric for classifiers"),
        ({"cv": 500}, "cannot split"),
        ({"cv": [([0, 1], [1, 2])]}, "none in both"),
        ({"positive": 7}, "not in y"),
        ({"runs": 0}, "at least 1"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(fe.InputError, match=message):
        fe.cross_validate(**{"estimators": GaussianNB(), "X": X, "y": Y, "cv": 3} | options)


@pytest.mark.parametrize("metric", ["average_precision", "f1"])
def test_targets_of_minus_one_and_one_imply_the_positive_class(metric):
    signed, cv = 2.0 * Y - 1, selection.StratifiedKFold(3)
    folds = fe.cross_validate(RidgeClassifier(), X, signed, cv=cv, metrics=metric).folds
    expected = selection.cross_val_score(RidgeClassifier(), X, signed, cv=cv, scoring=metric)
    assert_close(folds.to_pandas()[metric], expected)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table])
def test_several_numbers_a_row_are_named_by_their_columns(form):
    targets, cv = {"height": NUMBERS, "width": X[:, 1] ** 2}, selection.KFold(3)
    found = fe.cross_validate(Ridge(), X, form(targets), cv=cv, metrics=["mae", "r2_macro"])
    folds, matrix = found.folds.to_pandas(), np.column_stack([*targets.values()])
    score = partial(selection.cross_val_score, Ridge(), X, cv=cv)
    assert_close(folds["r2_macro"], score(matrix, scoring="r2"))
    assert_close(folds["mae[width]"], -score(matrix[:, 1], scoring="neg_mean_absolute_error"))


@pytest.mark.parametrize(
    "model", [KNeighborsClassifier(), OneVsRestClassifier(GaussianNB()), RidgeClassifier()]
)
def test_several_labels_a_row_are_scored_as_in_scikit_learn(model):
    tags, cv = np.column_stack([Y, X[:, 0] > 0, X[:, 3] > 0.5]), selection.KFold(3)
    scorers = {"f1_macro": "f1_macro", "roc_auc_macro": "roc_auc", "subset_accuracy": "accuracy"}
    folds = fe.cross_validate(model, X, tags, cv=cv, metrics=list(scorers)).folds.to_pandas()
    expected = selection.cross_validate(model, X, tags, cv=cv, scoring=scorers)
    for metric in scorers:
        assert_close(folds[metric], expected[f"test_{metric}"])


def test_several_labels_take_the_default_folds_and_metrics():
    tags = np.column_stack([Y, X[:, 0] > 0]).tolist()
    folds = fe.cross_validate(KNeighborsClassifier(), X, tags, cv=3).folds.to_pandas()
    assert folds["n_test"].tolist() == [30] * 3
    assert {"f1_micro", "roc_auc_macro"} <= set(folds)


def test_a_metric_of_ones_own_gets_what_it_takes():
    own, cv = partial(fe.metrics.from_function, "own", roc_auc_score), selection.KFold(3)
    found = fe.cross_validate(GaussianNB(), X, Y, cv=cv, metrics=own(takes="scores"))
    expected = selection.cross_val_score(GaussianNB(), X, Y, cv=cv, scoring="roc_auc")
    assert_close(found.folds.to_pandas()["own"], expected)
    with pytest.raises(fe.InputError, match="takes="):  # before a fit, which would fail
        fe.cross_validate(GaussianNB(var_smoothing=-1), X, Y, metrics=own())


@pytest.mark.parametrize("classes", [[0, 1, -1], [0, 1, -100], ["a", "b", "B"]])
def test_what_the_models_learned_are_classes(classes):
    y = np.array(classes)[np.where(np.arange(90) % 10 == 0, 2, Y)]
    model, cv = RidgeClassifier(alpha=1000), selection.KFold(3)
    report = fe.cross_validate(model, X, y, cv=cv, metrics="accuracy").report
    hits = selection.cross_val_predict(model, X, y, cv=cv) == y
    assert_close(report["accuracy"].value, hits.mean())
