"""Counts past 2³², against Python's exact integers."""

import math
from fractions import Fraction

import pytest

import fastevals as fe

TN, FP, FN, TP = 2**40 + 1, 2**33 + 3, 2**34 + 5, 2**36 + 7
TOTAL = TN + FP + FN + TP
DATA = {"y": [0, 0, 1, 1], "s": [0.25, 0.75] * 2, "n": [TN, FP, FN, TP]}
EXACT = {
    "accuracy": Fraction(TP + TN, TOTAL),
    "f1": Fraction(2 * TP, 2 * TP + FP + FN),
    "mcc": (TP * TN - FP * FN) / math.sqrt((TP + FP) * (TP + FN) * (TN + FP) * (TN + FN)),
    "roc_auc": Fraction(2 * TP * TN + TP * FP + FN * TN, 2 * (TP + FN) * (TN + FP)),
    "brier": Fraction(TP + TN + 9 * (FP + FN), 16 * TOTAL),
}
COLUMNS = {"y_true": "y", "y_score": "s", "count": "n", "threshold": 0.5}


@pytest.fixture(params=["rows", "state"])
def subject(request, tmp_path):
    if request.param == "rows":
        return fe.Predictions(DATA, **COLUMNS)
    total = fe.Accumulator(**COLUMNS)
    total.update(DATA)
    total.save(tmp_path / "state.arrow")
    return fe.Accumulator.load(tmp_path / "state.arrow")


@pytest.mark.parametrize("metric", EXACT)
def test_values_and_sizes(subject, metric):
    found = fe.evaluate(subject, metrics=metric)[metric]
    assert found.value == pytest.approx(float(EXACT[metric]), rel=1e-14)
    assert found.n == TOTAL


def test_cells_are_exact(subject):
    assert fe.confusion(subject).matrix.tolist() == [[TN, FP], [FN, TP]]
    points = fe.sweep(subject).to_arrow().to_pydict()
    assert (points["tp"], points["tn"]) == ([0, TP, TP + FN], [TN + FP, TN, 0])


@pytest.mark.parametrize("scheme", ["poisson", "multinomial"])
def test_the_standard_error_is_the_binomial_one(subject, scheme):
    share = float(EXACT["accuracy"])
    error = math.sqrt(share * (1 - share) / TOTAL)
    for interval, closeness in (("analytic", 1e-9), (fe.Bootstrap(scheme=scheme), 0.06)):
        found = fe.evaluate(subject, metrics="accuracy", interval=interval)["accuracy"]
        assert found.std_error == pytest.approx(error, rel=closeness)
