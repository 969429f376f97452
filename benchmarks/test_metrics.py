"""Metrics with their default intervals, beside the fastest peers that we know of."""

from functools import partial

import numpy as np
import polars as pl
import polars_ds
import pyarrow as pa
import pytest
import scors
from scipy.special import expit
from sklearn import metrics as sklearn

import fastevals as fe
from benchmarks import by_hand, data
from benchmarks.data import MILLION
from benchmarks.sides import Peer, against

pytestmark = pytest.mark.ratios
LABELS = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


def _frame(*columns):
    return (pl.DataFrame(dict(zip(["y", "p", "group"], columns, strict=False))),)


def _scors_auc(y, score):
    return {"roc_auc": scors.roc_auc(y.view(np.uint8), score)}


def _polars_grouped_auc(frame):
    areas = frame.group_by("group").agg(roc_auc=polars_ds.query_roc_auc("y", "p"))
    return areas.sort("group").drop("group").to_dict()


def _polars_regression(frame, engine="streaming"):
    error = pl.col("p") - pl.col("y")
    mse, rows = (error * error).mean(), frame.lazy()
    wanted = {"mse": mse, "mae": error.abs().mean(), "r2": 1 - mse / pl.col("y").var(0)}
    if "group" in frame:
        rows = rows.group_by("group").agg(**wanted).sort("group")
    else:
        rows = rows.select(**wanted)
    return rows.select(list(wanted)).collect(engine=engine).to_dict()


def _polars_accuracy(frame):
    counts = frame.group_by("y", "p").len()
    return {"accuracy": counts.filter(pl.col("y") == pl.col("p"))["len"].sum() / len(frame)}


@against(
    Peer("NumPy", by_hand.auc),
    Peer("NumPy with two searches", by_hand.auc_by_two_searches),
    Peer("scors", _scors_auc),
)
@pytest.mark.parametrize("kind", ["1M rows", "2% positives", "2% positives, crowded at 0"])
def test_auc(measure, kind):
    y, score = data.scores(MILLION, 0.3 if kind == "1M rows" else 0.02)
    if "crowded" in kind:
        score = expit(3 * score - 9)
    ours = partial(fe.evaluate, y_true=y, y_score=score, metrics="roc_auc")
    measure(f"AUC, {kind}", ours, y, score, rows=MILLION)


@against(Peer("NumPy", by_hand.score_report))
def test_score_report(measure):
    y, chance = data.chances()
    ours = partial(fe.evaluate, y_true=y, y_score=chance)
    measure("AUC, average precision, log loss and Brier, 1M rows", ours, y, chance, rows=MILLION)


@against(Peer("NumPy", by_hand.ks))
def test_ks(measure):
    y, score = data.scores()
    ours = partial(fe.evaluate, y_true=y, y_score=score, metrics="ks")
    measure("KS, 1M rows", ours, y, score, rows=MILLION)


@against(
    Peer("NumPy", by_hand.grouped_auc),
    Peer(
        "NumPy with two searches", partial(by_hand.grouped_auc, area=by_hand.area_by_two_searches)
    ),
    Peer("polars-ds", _polars_grouped_auc, _frame),
)
def test_grouped_auc(measure):
    (y, score), group = data.scores(), data.codes(MILLION, 1000)
    ours = partial(fe.evaluate, y_true=y, y_score=score, metrics="roc_auc", by=group)
    measure("AUC by 1,000 groups, 1M rows", ours, y, score, group, rows=MILLION)


@against(
    Peer("NumPy", by_hand.paired_auc),
    Peer("NumPy with two searches", partial(by_hand.paired_auc, auc=by_hand.auc_by_two_searches)),
)
def test_paired_auc(measure):
    (y, old), (_, new) = data.scores(), data.scores(seed=1)
    ours = partial(fe.compare, y_true=y, y_score={"old": old, "new": new}, metrics="roc_auc")
    measure("Two models' AUC, paired, 1M rows", ours, y, old, new, rows=MILLION)


@against(Peer("NumPy", lambda y, score: by_hand.sweep(y, score)[0]))
def test_sweep(measure):
    y, score = data.scores()

    def ours():
        rows = fe.Predictions(y_true=y, y_score=score)
        return [fe.evaluate(rows, metrics=["roc_auc", "average_precision"]), fe.sweep(rows)]

    case = "AUC, average precision and the full sweep, 1M rows"
    measure(case, ours, y, score, rows=MILLION, read=lambda tables: tables[0]["value"])


@against(Peer("NumPy", by_hand.top_5_and_log_loss, tolerance=1e-5))
def test_wide_matrix(measure):
    y, matrix = data.class_probabilities(MILLION // 20, 1000)
    options = {"labels": list(range(1000)), "metrics": ["top_k_accuracy(5)", "log_loss"]}
    ours = partial(fe.evaluate, y_true=y, y_proba=matrix, **options)
    case = "Top-5 accuracy and log loss, 50,000 x 1,000 float32"
    measure(case, ours, y, matrix, rows=len(y), read=lambda table: table["value"])


@against(
    Peer("NumPy in blocks", by_hand.class_report),
    Peer("one np.bincount", partial(by_hand.class_report, size=10 * MILLION)),
)
def test_class_report(measure):
    true, predicted = data.classes(10 * MILLION)
    ours = partial(fe.evaluate, y_true=true, y_pred=predicted)
    measure("Class report, 10M int64 labels", ours, true, predicted, rows=len(true))


@against(
    Peer("NumPy in blocks", by_hand.grouped_class_report),
    Peer("one np.bincount", partial(by_hand.grouped_class_report, size=10 * MILLION)),
)
def test_grouped_class_report(measure):
    (true, predicted), group = data.classes(10 * MILLION), data.codes(10 * MILLION, 1000)
    options = {"metrics": ["accuracy", "f1_macro"], "by": group}
    ours = partial(fe.evaluate, y_true=true, y_pred=predicted, **options)
    case = "Accuracy and macro F1 by 1,000 groups, 10M rows"
    measure(case, ours, true, predicted, group, rows=len(true))


@against(Peer("Polars", _polars_accuracy, _frame))
def test_text_report(measure):
    true, predicted = (pa.array(LABELS).take(codes) for codes in data.classes(MILLION))
    ours = partial(fe.evaluate, y_true=true, y_pred=predicted)
    measure("Class report, 1M Arrow strings", ours, true, predicted, rows=MILLION)


@against(
    Peer("NumPy in blocks", by_hand.regression),
    Peer("NumPy in small blocks", partial(by_hand.regression, size=by_hand.ONE_THREAD)),
    Peer("NumPy on whole arrays", by_hand.regression_of_whole_arrays),
    Peer("Polars", _polars_regression, _frame),
)
def test_regression(measure):
    true, predicted = data.numbers(10 * MILLION)
    ours = partial(fe.evaluate, y_true=true, y_pred=predicted)
    measure("MSE, RMSE, MAE, R², 10M rows", ours, true, predicted, rows=len(true))


@against(
    Peer("NumPy in blocks", by_hand.grouped_regression),
    Peer("Polars, streaming", _polars_regression, _frame),
    Peer("Polars in memory", partial(_polars_regression, engine="in-memory"), _frame),
)
def test_grouped_regression(measure):
    (true, predicted), group = data.numbers(10 * MILLION), data.codes(10 * MILLION, 1000)
    ours = partial(fe.evaluate, y_true=true, y_pred=predicted, by=group)
    case = "MSE, RMSE, MAE, R² by 1,000 groups, 10M rows"
    measure(case, ours, true, predicted, group, rows=len(true))


@against(Peer("NumPy", by_hand.median_error))
def test_median_error(measure):
    true, predicted = data.numbers(MILLION)
    ours = partial(fe.evaluate, y_true=true, y_pred=predicted, metrics="median_ae")
    measure("Median absolute error, 1M rows", ours, true, predicted, rows=MILLION)


@against(
    Peer("NumPy", by_hand.spearman),
    Peer(
        "Polars",
        lambda f: f.select(spearman=pl.corr("y", "p", method="spearman")).to_dict(),
        _frame,
    ),
)
def test_spearman(measure):
    true, predicted = data.numbers(MILLION)
    ours = partial(fe.evaluate, y_true=true, y_pred=predicted, metrics="spearman", interval=None)
    measure("Spearman, 1M rows, no interval", ours, true, predicted, rows=MILLION)


@against(
    Peer("NumPy", by_hand.auc),
    Peer("scikit-learn", lambda *columns: {"roc_auc": sklearn.roc_auc_score(*columns)}),
)
def test_small_auc(measure):
    y, score = data.scores(1000)
    ours = partial(fe.evaluate, y_true=y, y_score=score, metrics="roc_auc")
    measure("AUC, 1,000 rows", ours, y, score, rows=1000)


@against(
    Peer("NumPy", by_hand.f1),
    Peer("scikit-learn", lambda *columns: {"f1": sklearn.f1_score(*columns)}),
)
def test_small_f1(measure):
    true, predicted = data.classes(1000, 2)
    ours = partial(fe.evaluate, y_true=true, y_pred=predicted, metrics="f1")
    measure("F1, 1,000 rows", ours, true, predicted, rows=1000)


@against(
    Peer("NumPy", by_hand.mse),
    Peer("scikit-learn", lambda *columns: {"mse": sklearn.mean_squared_error(*columns)}),
)
def test_small_mse(measure):
    true, predicted = data.numbers(1000)
    ours = partial(fe.evaluate, y_true=true, y_pred=predicted, metrics="mse")
    measure("MSE, 1,000 rows", ours, true, predicted, rows=1000)
