from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import fastevals as fe
from tests import naive
from tests.samples import SMOOTH, assert_alike, columns, rows_of

RNG = np.random.default_rng(0)
Y = RNG.choice(3, 90, p=[0.5, 0.3, 0.2])
ODDS = RNG.integers(1, 4, (90, 3)) + 2 * np.eye(3)[Y] * RNG.integers(0, 2, (90, 1))
GIVEN = {"y_true": Y, "y_proba": ODDS / ODDS.sum(axis=1, keepdims=True)}
WEIGHT = RNG.uniform(0.2, 3, 90)
PEERS = {
    "log_loss": sk.log_loss,
    "brier": lambda y, p, sample_weight: np.average(
        ((p - np.eye(3)[y]) ** 2).sum(axis=1), weights=sample_weight
    ),
    "top_k_accuracy(k=2)": partial(sk.top_k_accuracy_score, k=2),
    "f1_macro": lambda y, p, sample_weight: sk.f1_score(
        y, p.argmax(axis=1), average="macro", sample_weight=sample_weight
    ),
}
for average in (None, "macro", "weighted", "micro"):
    suffix = f"_{average}" * bool(average)
    PEERS[f"roc_auc{suffix}"] = partial(sk.roc_auc_score, multi_class="ovr", average=average)
    PEERS[f"average_precision{suffix}"] = partial(sk.average_precision_score, average=average)


def evaluate(given=GIVEN, **options):
    return fe.evaluate(**given, **{"labels": [0, 1, 2], "metrics": PEERS} | options)


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_values_match_scikit_learn(weight):
    report = evaluate(sample_weight=weight)
    for name, peer in PEERS.items():
        expected = np.atleast_1d(peer(*GIVEN.values(), sample_weight=weight))
        assert [row.value for row in report if row.metric == name] == pytest.approx(expected), name


@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
@pytest.mark.parametrize("name", ["roc_auc", "average_precision"])
def test_errors_of_averages_match_numerical_influence_values(name, average):
    def metric(y, p, w):
        if average == "micro":
            return naive.METRICS[name](np.eye(3)[y].ravel(), p.ravel(), w.repeat(3))
        each = [naive.METRICS[name](1 * (y == k), p[:, k], w) for k in range(3)]
        return np.average(each, weights=np.bincount(y, w) if average == "weighted" else None)

    effects, cluster, full = (
        naive.influence(metric, *GIVEN.values(), WEIGHT),
        np.arange(90) % 13,
        f"{name}_{average}",
    )
    found = evaluate(sample_weight=WEIGHT, cluster=cluster, metrics=full)[full]
    assert found.std_error == pytest.approx(naive.clustered_error(effects, cluster)[0], rel=1e-6)
    found = evaluate(sample_weight=WEIGHT, metrics=full)[full]
    assert found.std_error == pytest.approx(np.sqrt((effects**2).sum()), rel=0.02)


def test_counts_groups_the_bootstrap_and_subsampling():
    count = np.arange(90) % 5 + 8
    counted = evaluate(count=count)
    assert_alike(counted, evaluate(rows_of(GIVEN, np.arange(90).repeat(count))))
    assert_alike(
        counted, evaluate(count=count, interval=fe.Bootstrap(1500)), ["std_error"], rtol=0.08
    )
    halves = evaluate(by=np.arange(90) // 45)
    assert [r.upper for r in halves if r.by] == pytest.approx(
        [r.upper for r in evaluate(rows_of(GIVEN, slice(45, 90)))]
    )
    assert_alike(
        evaluate(), fe.subsample(**GIVEN, labels=[0, 1, 2], metrics=PEERS, fractions=1, repeats=1)
    )


def test_columns_bind_by_name():
    names = np.array(["x", "y", "z"])
    frame = pd.DataFrame(GIVEN["y_proba"], columns=names)[["z", "x", "y"]]
    assert_alike(evaluate(), fe.evaluate(y_true=names[Y], y_proba=frame, metrics=PEERS))
    models = {"m": {name: name for name in "yzx"}}
    assert_alike(evaluate(), fe.evaluate(frame, y_true=names[Y], y_proba=models, metrics=PEERS))


def test_two_classes_equal_scores():
    y, score = columns("scores").values()
    names = [*SMOOTH["scores"], "f1"]
    both = fe.evaluate(y_true=y, y_proba={1: score, 0: 1 - score}, threshold=0.3, metrics=names)
    assert_alike(both, fe.evaluate(y_true=y, y_score=score, threshold=0.3, metrics=names))


def test_a_class_that_never_occurs():
    report = evaluate(
        rows_of(GIVEN, Y < 2), metrics=["roc_auc", "roc_auc_macro", "roc_auc_weighted"]
    )
    assert np.isnan(report.get("roc_auc", label=2).value)
    present = [report.get("roc_auc", label=label).value for label in (0, 1)]
    assert report["roc_auc_macro"].value == pytest.approx(np.mean(present))
    assert "leaves out 1 of the classes" in report["roc_auc_macro"].note
    assert report["roc_auc_weighted"].lower < report["roc_auc_weighted"].value


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"y_proba": np.full((2, 2), 0.5)}, "labels must list"),
        ({"y_proba": [0.5, 0.5]}, "as y_score"),
        ({"y_proba": {0: [0.5, 0.5], 1: [0.5, 0.48]}}, "total other than 1.*0.98 at row 1"),
        ({"y_proba": {0: [1.5, 0.5], 1: [-0.5, 0.5]}}, "outside"),
        ({"y_proba": {0: [0.5, None], 1: [0.5, 0.5]}}, "missing"),
        ({"y_proba": {0: [0.5, 0.5], 2: [0.5, 0.5]}}, "one column for each class"),
        ({"y_proba": {"0": [0.5, 0.5], "1": [0.5, 0.5]}}, "Text cannot match"),
        ({"y_score": [0.5, 0.5], "metrics": "top_k_accuracy(2)"}, "as y_proba"),
    ],
)
def test_bad_probabilities_are_refused(given, message):
    with pytest.raises(fe.InputError, match=message):
        fe.evaluate(y_true=[0, 1], **given)
