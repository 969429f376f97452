"""Our metrics as scorers, against scikit-learn's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import metrics as theirs
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_validate
from sklearn.naive_bayes import GaussianNB

import fastevals as fe
from fastevals.sklearn import scorer
from tests.checks import assert_close

X, Y = make_classification(300, n_informative=4, flip_y=0.2, random_state=0)
X3, Y3 = make_classification(300, n_informative=4, n_classes=3, random_state=0)
TEXT, TEXT3 = np.array(["ok", "fraud"])[Y], np.array(["dog", "cat", "eel"])[Y3]
RNG = np.random.default_rng(0)
WEIGHT, AMOUNT = RNG.uniform(0.1, 3, 300), RNG.lognormal(size=300)
NUMBER = X[:, 0] + RNG.normal(size=300)
GRID = {"C": [0.001, 1]}

OF_CLASSES = {name: name for name in ("accuracy", "balanced_accuracy", "f1_macro")}
OF_CLASSES |= {"mcc": "matthews_corrcoef", "log_loss": "neg_log_loss"}
OF_TWO = OF_CLASSES | {"roc_auc": "roc_auc"}
OF_ONES = OF_TWO | {name: name for name in ("f1", "recall", "average_precision")}
OF_ONES |= {"brier": "neg_brier_score", "roc_auc_macro": "roc_auc"}
OF_THREE = OF_CLASSES | {"roc_auc_macro": "roc_auc_ovr", "top_k_accuracy(2)": "top_k_accuracy"}
OF_NUMBERS = {"mse": "neg_mean_squared_error", "mae": "neg_mean_absolute_error", "r2": "r2"}
OF_LABELS = {"f1_micro": "f1_micro", "roc_auc_macro": "roc_auc"}
CASES = {
    "binary": (LogisticRegression(), X, Y, OF_ONES),
    "no margins": (GaussianNB(), X, Y.astype(bool), OF_ONES),
    "no probabilities": (RidgeClassifier(), X, 2 * Y - 1, {"roc_auc": "roc_auc", "f1": "f1"}),
    "text": (LogisticRegression(), pd.DataFrame(X), pd.Series(TEXT), OF_TWO),
    "three classes": (LogisticRegression(), X3, TEXT3, OF_THREE),
    "numbers": (Ridge(), X, NUMBER, OF_NUMBERS),
    "outputs": (Ridge(), X, np.c_[NUMBER, AMOUNT], {"r2_macro": "r2"}),
    "labels": (
        RandomForestClassifier(5, random_state=0),
        *make_multilabel_classification(300, random_state=0),
        OF_LABELS,
    ),
}


def squared(y, p):
    return (y - p) ** 2


def missed(y, p, amount):
    return y * (1 - p) * amount


@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
@pytest.mark.parametrize("case", CASES)
def test_scores_are_those_of_scikit_learn(case, weight):
    estimator, features, targets, names = CASES[case]
    fitted = sklearn.clone(estimator).fit(features[:150], targets[:150])
    for ours, name in names.items():
        expected = get_scorer(name)(fitted, features, targets, sample_weight=weight)
        copy = pickle.loads(pickle.dumps(scorer(ours)))
        assert_close(copy(fitted, features, targets, sample_weight=weight), expected, 1e-9)


@pytest.mark.parametrize("positive", ["fraud", "ok"])
@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB()])
def test_either_class_can_be_positive(estimator, positive):
    fitted = estimator.fit(X, TEXT)
    chances = fitted.predict_proba(X)[:, list(fitted.classes_).index(positive)]
    is_positive = positive == TEXT
    fpr, tpr, _ = theirs.roc_curve(is_positive, chances, drop_intermediate=False)
    for metric, expected in {
        "average_precision": theirs.average_precision_score(is_positive, chances),
        "brier": -theirs.brier_score_loss(is_positive, chances),
        "top_k_accuracy(1)": fitted.score(X, TEXT),
        "fbeta(2)": theirs.fbeta_score(TEXT, fitted.predict(X), beta=2, pos_label=positive),
        "recall_at_fpr(0.1)": np.interp(0.1, fpr, tpr),
        "observed_to_expected": -abs(is_positive.sum() / chances.sum() - 1),
    }.items():
        assert_close(scorer(metric, positive=positive)(fitted, X, TEXT), expected, 1e-9, atol=1e-12)


def test_one_of_three_classes_is_set_against_the_rest():
    fitted = GaussianNB().fit(X3, TEXT3)
    auc = theirs.roc_auc_score(TEXT3 == "dog", fitted.predict_proba(X3)[:, 1])
    assert_close(scorer("roc_auc", positive="dog")(fitted, X3, TEXT3), auc)
    recall = np.mean(fitted.predict(X3)[TEXT3 == "dog"] == "dog")
    assert_close(scorer("recall", positive="dog")(fitted, X3, TEXT3), recall)


def test_labels_name_the_classes_that_a_fold_lacks():
    fitted, fold = GaussianNB().fit(X3, TEXT3), TEXT3 != "cat"
    with pytest.raises(fe.InputError, match=r"knows 3 classes.*labels="):
        scorer("log_loss")(fitted, X3[fold], TEXT3[fold])
    loss = theirs.log_loss(TEXT3[fold], fitted.predict_proba(X3[fold]), labels=fitted.classes_)
    listed = scorer("log_loss", labels=["eel", "dog", "cat"])
    assert_close(listed(fitted, X3[fold], TEXT3[fold]), -loss)


def test_a_weighted_search_in_two_processes_agrees_and_pickles():
    own = fe.metrics.mean_of("own", squared, takes="scores", direction="lower")

    def search(n_jobs, **scoring):
        found = GridSearchCV(LogisticRegression(), GRID, scoring=scoring, refit="a", n_jobs=n_jobs)
        found = pickle.loads(pickle.dumps(found.fit(X, Y, sample_weight=WEIGHT)))
        return [found.cv_results_[f"mean_test_{name}"] for name in scoring]

    ours = search(2, a=scorer("roc_auc"), b=scorer(own), c=scorer(fe.metrics.fbeta(1)))
    assert_close(ours, search(1, a="roc_auc", b="neg_brier_score", c="f1"), 1e-9)


def test_a_users_function_keeps_its_own_meaning_under_one_of_our_names():
    own = fe.metrics.from_function("mse", lambda y, p: np.abs(y - p).max())
    fitted = Ridge().fit(X, NUMBER)
    worst = get_scorer("neg_max_error")(fitted, X, NUMBER)
    assert_close(scorer(own, direction="lower")(fitted, X, NUMBER), worst)
    bias = np.mean(fitted.predict(X[:50]) - NUMBER[:50])
    assert_close(scorer("bias")(fitted, X[:50], NUMBER[:50]), -abs(bias))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        (scorer("f1", positive="fraud"), make_scorer(theirs.f1_score, pos_label="fraud")),
        (scorer("mcc"), "matthews_corrcoef"),  # which is undefined at the lowest threshold
        (
            scorer("cost(fp=1, fn=5)", positive="fraud"),
            make_scorer(
                lambda y, p, pos_label: -np.mean((y != p) * np.where(y == pos_label, 5, 1)),
                pos_label="fraud",
            ),
        ),
    ],
)
def test_a_tuned_threshold_is_the_same(ours, expected):
    found, wanted = (
        TunedThresholdClassifierCV(LogisticRegression(), scoring=scoring, thresholds=20).fit(
            X, TEXT
        )
        for scoring in (ours, expected)
    )
    assert found.best_threshold_ == wanted.best_threshold_
    assert_close(found.best_score_, wanted.best_score_)


def test_a_metrics_further_column_is_routed_to_each_fold():
    loss = fe.metrics.mean_of("loss", missed, columns=["amount"], takes="classes")
    ours = scorer(loss, direction="lower")
    with pytest.raises(fe.InputError, match="enable_metadata_routing"):
        ours(GaussianNB().fit(X, Y), X, Y)
    with sklearn.config_context(enable_metadata_routing=True):
        plain = make_scorer(lambda y, p, amount: -missed(y, p, amount).mean())
        scoring = {"ours": ours, "plain": plain.set_score_request(amount=True)}
        folds = cross_validate(GaussianNB(), X, Y, scoring=scoring, params={"amount": AMOUNT})
    assert_close(folds["test_ours"], folds["test_plain"])


def test_a_ranking_gets_its_queries():
    grades, fitted = RNG.integers(4, size=300), Ridge().fit(X, NUMBER)
    expected = theirs.ndcg_score(grades.reshape(-1, 10), fitted.predict(X).reshape(-1, 10))
    with sklearn.config_context(enable_metadata_routing=True):
        assert_close(scorer("ndcg")(fitted, X, grades, query=np.arange(300) // 10), expected)


def test_undefined_classes_score_the_worst_and_undefined_scores_nan():
    never = DummyClassifier(strategy="constant", constant=0).fit(X, Y)
    with pytest.warns(UndefinedMetricWarning, match="counts as 0"):
        assert scorer("precision")(never, X, Y) == 0
    with pytest.warns(UndefinedMetricWarning, match="counts as 1"):
        assert scorer("fnr")(never, X[Y == 0], Y[Y == 0]) == -1
    with pytest.warns(UndefinedMetricWarning, match="counts as nan"):
        assert np.isnan(scorer("roc_auc")(never, X[Y == 0], Y[Y == 0]))


@pytest.mark.parametrize(
    ("metric", "options", "targets", "message"),
    [
        ("f1", {}, TEXT, "positive="),
        ("f1", {}, TEXT3, "f1_macro"),
        ("roc_auc", {}, TEXT3, "roc_auc_macro"),
        ("recall_at_fpr(0.1)", {}, TEXT, "positive="),
        ("mean", {}, Y, "already scored"),
        ("f1", {"direction": "lower"}, Y, "of its own"),
        (fe.metrics.mean_of("own", squared), {}, Y, "direction="),
        (fe.metrics.mean_of("own", squared, direction="lower"), {}, Y, "takes="),
    ],
)
def test_what_has_no_one_score_is_refused(metric, options, targets, message):
    with pytest.raises(fe.InputError, match=message):
        scorer(metric, **options)(GaussianNB().fit(X, targets), X, targets)


@pytest.mark.parametrize("metric", ["cost(fp=2, fn='amount')", fe.metrics.cost(fp=2, fn="amount")])
def test_a_threshold_is_tuned_to_a_cost_by_row(metric):
    def loss(y, p, amount, pos_label):
        return np.mean((y != p) * np.where(y == pos_label, amount, 2))

    ours = pickle.loads(pickle.dumps(scorer(metric, positive="fraud")))
    with sklearn.config_context(enable_metadata_routing=True):
        plain = make_scorer(loss, greater_is_better=False, pos_label="fraud")
        found, wanted = (
            TunedThresholdClassifierCV(GaussianNB(), scoring=scoring, thresholds=20).fit(
                X, TEXT, amount=AMOUNT
            )
            for scoring in (ours, plain.set_score_request(amount=True))
        )
    assert found.best_threshold_ == wanted.best_threshold_
    assert_close(found.best_score_, wanted.best_score_)
