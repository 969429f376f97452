"""Kinds of fault that metric libraries have had, through the drop-in and through `evaluate`."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastevals as fe
import fastevals.sklearn as drop_in

FUNCTIONS = {
    "accuracy": drop_in.accuracy_score,
    "average_precision": drop_in.average_precision_score,
    "brier": drop_in.brier_score_loss,
    "f1": drop_in.f1_score,
    "log_loss": drop_in.log_loss,
    "mae": drop_in.mean_absolute_error,
    "mcc": drop_in.matthews_corrcoef,
    "mse": drop_in.mean_squared_error,
    "r2": drop_in.r2_score,
    "roc_auc": drop_in.roc_auc_score,
}


def by_evaluate(metric, true, predicted, sample_weight=None):
    role = (
        "y_score" if metric in ("roc_auc", "average_precision", "brier", "log_loss") else "y_pred"
    )
    columns = {"y_true": true, role: predicted, "sample_weight": sample_weight}
    return fe.evaluate(metrics=metric, **columns)[metric].value


def by_drop_in(metric, true, predicted, sample_weight=None):
    return FUNCTIONS[metric](true, predicted, sample_weight=sample_weight)


def categories(codes, names):
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int8()), names)


A = np.array
CELLS = [300_000, 100_000, 100_000, 300_000]
VALUES = {
    "a float32 sum stalls": (
        "mae",
        lambda: (np.ones(2**24 + 999, "f4"), np.zeros(2**24 + 999, "f4")),
        1,
    ),
    "a float16 square overflows": ("mse", lambda: (A([512, 0], "f2"), A([0, 0], "f2")), 2**17),
    "float32 weights swallow rows": (
        "accuracy",
        lambda: (
            np.ones(1001, int),
            np.append(1, np.zeros(1000, int)),
            np.append(2**25, np.ones(1000)).astype("f4"),
        ),
        Fraction(2**25, 2**25 + 1000),
    ),
    "margins multiply past int64": (
        "mcc",
        lambda: (np.repeat([0, 0, 1, 1], CELLS), np.repeat([0, 1, 0, 1], CELLS)),
        0.5,
    ),
    "pairs count past uint32": (
        "roc_auc",
        lambda: (np.repeat([0, 0, 1, 1], CELLS), np.repeat([0, 1, 0, 1], CELLS)),
        0.75,
    ),
    "byte labels wrap in a cell number": (
        "accuracy",
        lambda: (np.arange(250, dtype="u1"), np.arange(250, dtype="u1") // 2 * 2),
        0.5,
    ),
    "unsigned differences wrap": ("mae", lambda: (A([1, 200], "u1"), A([5, 0], "u1")), 102),
    "integer squares wrap": ("mse", lambda: (A([2**33, 0]), A([0, 0])), 2**65),
    "unsigned scores are negated": ("roc_auc", lambda: ([0, 1, 1], A([0, 200, 255], "u1")), 1),
    "all scores tie": ("roc_auc", lambda: ([1, 1, 0], [4, 4, 4]), 0.5),
    "a tie is split": ("average_precision", lambda: ([1, 0, 1, 0], [2, 2, 1, 1]), 0.5),
    "the zeros are told apart": ("roc_auc", lambda: ([0, 1], [-0.0, 0.0]), 0.5),
    "neighbouring floats merge": ("roc_auc", lambda: ([0, 1], [0.5, np.nextafter(0.5, 1)]), 1),
    "large logits saturate": ("roc_auc", lambda: ([0, 1, 0, 1], [-999.0, -998, 800, 801]), 0.75),
    "a far target cancels": ("r2", lambda: (3e9 + A([0.0, 2, 4]), 3e9 + A([1.0, 2, 3])), 0.75),
    "a heavy class cancels the rest": (
        "mcc",
        lambda: ([0, 0, 1, 1], [0, 1, 0, 1], [1e18, 1, 1, 3]),
        0.75,
    ),
    "a heavy mistake does": ("mcc", lambda: ([0, 0, 1, 1], [0, 1, 0, 1], [1, 1e18, 3, 1]), -0.75),
    "one class has no AUC": ("roc_auc", lambda: ([0, 0], [0.1, 0.7]), math.nan),
    "one class flips the positive": ("brier", lambda: ([1, 1], [0.5, 1]), 0.125),
    "the top row has no weight": (
        "average_precision",
        lambda: ([0, 1, 0], [3, 2, 1], [0, 1, 1]),
        1,
    ),
    "booleans meet floats": (
        "f1",
        lambda: (pd.Series([True, True, False], dtype="boolean"), [1.0, 0.0, 1.0]),
        0.5,
    ),
    "categories are ordered apart": (
        "accuracy",
        lambda: (pd.Categorical(["x", "y"], ["x", "y"]), pd.Categorical(["x", "y"], ["y", "x"])),
        1,
    ),
    "chunks have their own dictionaries": (
        "accuracy",
        lambda: (pa.chunked_array([categories([0], ["x"]), categories([0], ["y"])]), ["x", "y"]),
        1,
    ),
    "a slice has an offset": (
        "roc_auc",
        lambda: (pa.array([None, True, False, True])[2:], pa.array([None, 9.0, 1, 2])[2:]),
        1,
    ),
    "bytes are swapped and strided": (
        "mae",
        lambda: (A([1, 0, 3, 0], ">f8")[::2], A([4, 2], ">i2")[::-1]),
        1,
    ),
    "rows align by index": ("mae", lambda: (pd.Series([1.0, 5], [1, 7]), pd.Series([1.0, 5])), 0),
    "a column broadcasts": ("mse", lambda: (A([1.0, 5]), A([[1.0], [3]])), 2),
    "certainty gives NaN": ("log_loss", lambda: ([1, 0, 1], [1, 0, 0.125]), math.log(2)),
    "labels index an array": ("accuracy", lambda: ([-9, 10**17], [-9, 10**17 + 1]), 0.5),
}
REFUSALS = {
    "no rows": ("mae", (A([], float), A([], float)), "no rows|empty"),
    "no weight": ("mse", ([1.0], [2.0], [0]), "zero in every row"),
    "NaN score": ("roc_auc", ([0, 1], [0.2, math.nan]), "missing"),
    "null integer": ("mse", (pa.array([1, None]), [1, 2]), "missing"),
    "null text": ("accuracy", (pl.Series(["x", None]), ["x", "y"]), "missing"),
    "masked value": ("mae", (np.ma.array([1.0, 2], mask=[0, 1]), [1, 2]), "missing"),
    "infinity": ("r2", ([1.0, 2], [1, math.inf]), "infinite"),
    "digits against numbers": ("accuracy", (["0", "1"], [0, 1]), "Text cannot match"),
    "probabilities as classes": ("f1", ([0, 1], [0.4, 0.8]), "continuous"),
    "one prediction for all": ("mae", ([1.0, 2], [1.0]), "one length"),
    "logits": ("log_loss", ([0, 1], [-3.0, 3]), "not probabilities"),
}
routes = pytest.mark.parametrize("route", [by_evaluate, by_drop_in])


@routes
@pytest.mark.filterwarnings("ignore:Only one class")
@pytest.mark.parametrize("fault", VALUES)
def test_values(route, fault):
    metric, columns, expected = VALUES[fault]
    assert route(metric, *columns()) == pytest.approx(float(expected), rel=1e-12, nan_ok=True)


@routes
@pytest.mark.parametrize("fault", REFUSALS)
def test_refusals(route, fault):
    metric, columns, message = REFUSALS[fault]
    with pytest.raises(fe.InputError, match=message):
        route(metric, *columns)


def test_a_drop_in_pairs_one_index_in_two_orders_by_position():
    assert by_drop_in("mae", pd.Series([1.0, 5], [1, 0]), pd.Series([1.0, 5])) == 0


def test_a_constant_target_whose_mean_rounds():
    columns = "r2", np.full(7, 0.3), np.arange(7.0)
    assert by_drop_in(*columns) == 0
    assert math.isnan(by_evaluate(*columns))


@pytest.mark.parametrize("max_fpr", [0.001, 0.07, 0.3, 0.9])
@pytest.mark.parametrize("weights", [None, np.linspace(0.1, 3, 70)])
def test_a_perfect_partial_auc_is_exactly_its_best(max_fpr, weights):
    scores = np.arange(70.0)
    true = scores > 40
    assert drop_in.roc_auc_score(true, scores, max_fpr=max_fpr, sample_weight=weights) == 1
    metrics = [fe.metrics.partial_auc(max_fpr, standardized=way) for way in (True, False)]
    report = fe.evaluate(y_true=true, y_score=scores, sample_weight=weights, metrics=metrics)
    assert [report[metric].value for metric in metrics] == [1, max_fpr]


def test_huge_integer_weights_do_not_wrap_round():
    matrix = drop_in.confusion_matrix([0, 1, 1], [0, 1, 1], sample_weight=np.full(3, 2**62))
    assert matrix.tolist() == [[2**62, 0], [0, 2**63]]


@pytest.mark.parametrize("container", [list, np.array])
def test_bytes_are_refused_with_a_type_error(container):
    with pytest.raises(TypeError, match="Decode") as caught:
        drop_in.roc_curve(container([b"a", b"b"]), [0, 1], pos_label=b"a")
    assert isinstance(caught.value, fe.InputError)


def test_one_against_one_without_an_average_is_not_implemented():
    with pytest.raises(NotImplementedError, match="needs an average") as caught:
        drop_in.roc_auc_score([0, 1, 2], np.eye(3), multi_class="ovo", average=None)
    assert isinstance(caught.value, fe.InputError)
